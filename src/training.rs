//! Runs the analysis kernels on training shots, so that the noise network is trained on what it later receives.

use std::io::{BufRead, Write};

use anyhow::Result;

use crate::analysis::motion::{BlockGrid, FlowEstimator, TrackSource, Tracks};
use crate::analysis::noise::{CellLayout, FEATURE_WORDS_PER_CELL, enqueue_features};
use crate::device::{find_candidates, open_first_working};
use crate::format::Format;
use crate::frame::Planes;
use crate::options::{DeviceKind, Options};
use crate::picture::{MAX_SAD_WORDS, PictureLayout, PictureRing, WindowSlots, enqueue_unpack};
use crate::pipeline::Transfer;

const FRAME_COUNT: usize = 8;

/// Reads shots until the end of `input`: a byte with the frame count, 1 or 8, then the frames in 8-bit 4:2:0.
///
/// Writes the features of a still, or those of frames 2 to 5 and the tracks of frame 4, as floats.
pub fn export_features(width: u32, height: u32, mut input: impl BufRead, mut output: impl Write) -> Result<()> {
    let candidates = find_candidates(DeviceKind::Auto, None, None);
    let (mut queue, ()) = open_first_working(candidates, &Options::default(), DeviceKind::Auto, |_| Ok(()))?;
    let (queue, format) = (&mut queue, Format::yuv420(width, height));
    let (layout, transfer) = (PictureLayout::from_format(&format), Transfer::new(&format, false)?);
    let (ring, luma) = (PictureRing::new(queue, &layout, FRAME_COUNT)?, layout.luma());
    let mut flow = FlowEstimator::new(queue, luma, FRAME_COUNT, false)?;
    let mut tracks = Tracks::new(queue, &luma, FRAME_COUNT, true)?;
    let max_sad = queue.allocate_zeroed(MAX_SAD_WORDS as usize)?;
    let unit_gains = queue.allocate_zeroed(2 * FRAME_COUNT)?;
    let feature_bytes = 4 * (CellLayout::new(&layout).cell_count * FEATURE_WORDS_PER_CELL) as usize;
    let (luma_bytes, stride) = ((width * height) as usize, width as usize);
    let (mut frame, mut frame_count, mut grid_phase) = (vec![0; luma_bytes * 3 / 2], [0], 0);

    while input.read(&mut frame_count)? > 0 {
        let slots: Vec<u32> = (0..frame_count[0].into()).collect();
        for &slot in &slots {
            input.read_exact(&mut frame)?;
            let (y, (u, v)) = (&frame[..luma_bytes], frame[luma_bytes..].split_at(luma_bytes / 4));
            let planes = Planes::new([(y, stride), (u, stride / 2), (v, stride / 2)]);
            let source = transfer.enqueue_upload(queue, planes.into(), false, |_| Ok(()))?.get_device_frame(queue)?;
            enqueue_unpack(queue, &source, &layout, &ring, [slot; 2], &unit_gains, &max_sad);
            flow.enqueue_estimate(queue, &ring, slot, slot > 0);
        }
        let mut readbacks = Vec::new();
        for window in slots.windows(slots.len().min(5)) {
            let (features, window) = (queue.acquire_buffer(feature_bytes)?, WindowSlots::new(window, window.len() / 2));
            grid_phase += 1;
            enqueue_features(queue, (&ring, &layout), Some(&flow), window, grid_phase, &features);
            readbacks.push(queue.enqueue_readback(&features)?);
        }
        if slots.len() == FRAME_COUNT {
            let (source, grid) = (TrackSource { ring: &ring, luma, is_denoised: false }, BlockGrid::new(&luma, 0, 0));
            tracks.enqueue_track(queue, source, &flow, WindowSlots::new(&slots, FRAME_COUNT / 2), grid);
            let track_bytes = 16 * FRAME_COUNT * (grid.columns * grid.rows) as usize;
            readbacks.push(queue.enqueue_readback(&tracks.vectors.slice_bytes(0, track_bytes))?);
        }
        queue.finish()?;
        for readback in &readbacks {
            output.write_all(bytemuck::cast_slice(queue.get_readback_data(readback)))?;
        }
    }
    Ok(output.flush()?)
}
