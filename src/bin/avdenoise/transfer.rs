//! Reads, denoises and writes frames, each on its own thread.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use avdenoise::{Denoiser, ErrorKind, OutputFrame, Properties, Pulled};

use crate::inputs::{Frame, InputPair, Inputs};
use crate::signals::is_interrupted;
use crate::stream::is_closed_pipe;
use crate::writer::Y4mWriter;

/// The number of frames buffered on each side of the denoiser.
const QUEUE_DEPTH: usize = 3;
/// The interval at which output is polled while no input arrives.
const POLL_TIMEOUT: Duration = Duration::from_millis(10);

/// `None` at the end of the input.
type ReadResult = Result<Option<Frame>>;

/// The outer error means that the output is incomplete. The inner one is of the input or of the grain table, and then
/// every complete frame has been written.
pub fn run(denoiser: Denoiser, mut inputs: Inputs, output: Y4mWriter, kept_frames: Range<u64>) -> Result<Result<()>> {
    let has_reference = inputs.has_reference();
    let (to_reader, empty) = mpsc::channel();
    let (filled, from_reader) = mpsc::channel();
    // Never joined: after a failure elsewhere it may be blocked on input indefinitely.
    spawn_thread(move || empty.into_iter().try_for_each(|buffers| filled.send(inputs.read(buffers)).ok()))?;

    let (to_writer, denoised) = mpsc::sync_channel::<(Vec<u8>, OutputFrame)>(QUEUE_DEPTH);
    let writer = spawn_thread(move || denoised.into_iter().try_for_each(|(line, frame)| output.write(&line, &frame)))?;

    let frame_lines = VecDeque::new();
    let mut transfer_loop =
        TransferLoop { denoiser, has_reference, to_reader, to_writer, frame_lines, kept_frames, pushed_count: 0 };
    let result = transfer_loop.run(&from_reader, || writer.is_finished());
    let mut denoiser = transfer_loop.into_denoiser();
    // A failure of the writer is the cause of any in the transfer loop.
    let result = writer.join().map_err(|_| anyhow!("the writer failed"))?.and(result);
    if result.as_ref().is_err_and(|error| !is_closed_pipe(error)) {
        denoiser.discard_grain_table();
    }
    let table_result = denoiser.save_grain_table();
    match result {
        Ok(input_result) => Ok(table_result.and(input_result)),
        Err(error) => table_result.and(Err(error)),
    }
}

fn spawn_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<JoinHandle<T>> {
    thread::Builder::new().spawn(work).context("can't start a thread")
}

struct TransferLoop {
    denoiser: Denoiser,
    has_reference: bool,
    to_reader: Sender<InputPair>,
    to_writer: SyncSender<(Vec<u8>, OutputFrame)>,
    /// Of the frames inside the denoiser.
    frame_lines: VecDeque<Vec<u8>>,
    kept_frames: Range<u64>,
    pushed_count: u64,
}

impl TransferLoop {
    /// The inner result is the input's.
    fn run(&mut self, from_reader: &Receiver<ReadResult>, has_writer_exited: impl Fn() -> bool) -> Result<Result<()>> {
        (0..QUEUE_DEPTH).try_for_each(|_| self.request_frame())?;
        let input_result = loop {
            match from_reader.recv_timeout(POLL_TIMEOUT) {
                _ if is_interrupted() => break Ok(()),
                Ok(Ok(Some(frame))) => self.push(frame)?,
                Ok(end) => break end.map(drop),
                Err(RecvTimeoutError::Timeout) if has_writer_exited() => return Ok(Ok(())),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => break Err(anyhow!("the reader failed")),
            }
            while self.forward_frame(false)? {}
        };
        match self.drain() {
            // The table is written after the last frame, and the caller reports it.
            Err(error) if ErrorKind::of(&error) != ErrorKind::Io => Err(error),
            _ => Ok(input_result),
        }
    }

    /// Closes the channels, which ends the writer.
    fn into_denoiser(self) -> Denoiser {
        self.denoiser
    }

    fn drain(&mut self) -> Result<()> {
        self.denoiser.flush()?;
        while self.forward_frame(true)? {}
        Ok(())
    }

    fn request_frame(&mut self) -> Result<()> {
        let main = self.denoiser.input_frame()?;
        let reference = self.has_reference.then(|| self.denoiser.input_frame()).transpose()?;
        self.to_reader.send(InputPair { main, reference }).ok().context("the reader failed")
    }

    fn push(&mut self, Frame { buffers, line, is_interlaced }: Frame) -> Result<()> {
        while !self.denoiser.can_push()? {
            self.forward_frame(true)?;
        }
        let (pts, discarded) = (Some(self.pushed_count as i64), !self.kept_frames.contains(&self.pushed_count));
        let properties = Properties { pts, duration: 1, interlaced: is_interlaced, discarded, ..Properties::default() };
        self.denoiser.push(buffers.main.into(), buffers.reference.map(Into::into), properties)?;
        self.frame_lines.push_back(line);
        self.pushed_count += 1;
        self.request_frame()
    }

    /// Sends a denoised frame to the writer; false if there is none.
    fn forward_frame(&mut self, wait: bool) -> Result<bool> {
        let Pulled::Frame(frame) = self.denoiser.pull(wait)? else { return Ok(false) };
        let line = self.frame_lines.pop_front().expect("every frame that leaves was pushed");
        if !frame.properties.discarded {
            self.to_writer.send((line, frame)).ok().context("the writer failed")?;
        }
        Ok(true)
    }
}
