//! Holds pushed frames until their field layout is known, which the scheduler needs with each frame.

use std::collections::VecDeque;

use anyhow::Result;

use super::transfer::SourceFrame;
use crate::analysis::scene::{enqueue_find_combing, is_combed};
use crate::frame::Properties;
use crate::options::FrameSettings;
use crate::picture::DeviceFrame;
use crate::runtime::{DeviceQueue, Readback};

pub struct PushedFrame {
    pub source: SourceFrame,
    pub reference: Option<DeviceFrame>,
    pub properties: Properties,
    pub settings: FrameSettings,
}

pub struct InputQueue {
    /// Oldest first. A frame without a readback keeps the layout of its flag.
    frames: VecDeque<(PushedFrame, Option<Readback>)>,
    /// The number of frames after a combed one that stay interlaced; `None` if flags are followed.
    history_length: Option<usize>,
    /// The number of the following frames that are still within that history.
    remaining_count: usize,
    pub is_flushed: bool,
}

impl InputQueue {
    pub fn new(history_length: Option<usize>) -> Self {
        Self { frames: VecDeque::new(), history_length, remaining_count: 0, is_flushed: false }
    }

    pub fn get_frame_count(&self) -> usize {
        self.frames.len()
    }

    pub fn push_frame(&mut self, queue: &mut DeviceQueue, frame: PushedFrame) -> Result<()> {
        let mut combing = None;
        if frame.source.interlaced && self.history_length.is_some() {
            let source = frame.source.get_device_frame(queue)?;
            combing = queue.enqueue_async(|queue| enqueue_find_combing(queue, &source))?;
        }
        self.frames.push_back((frame, combing));
        Ok(())
    }

    /// The oldest frame, with its final layout, once that is known.
    pub fn take_frame(&mut self, queue: &DeviceQueue) -> Option<PushedFrame> {
        let (mut frame, combing) = self
            .frames
            .pop_front_if(|(_, combing)| combing.as_ref().is_none_or(|flags| queue.is_complete(flags.batch)))?;
        if let (Some(flags), Some(history_length)) = (combing, self.history_length) {
            if is_combed(queue.get_readback_data(&flags)) {
                self.remaining_count = history_length + 1;
            }
            frame.source.interlaced = self.remaining_count > 0;
            frame.reference.iter_mut().for_each(|reference| reference.interlaced = frame.source.interlaced);
        }
        self.remaining_count = self.remaining_count.saturating_sub(1);
        Some(frame)
    }
}
