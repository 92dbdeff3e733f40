//! Writes Y4M frames directly from the library's download buffers, and shows the progress.

use std::io::IoSlice;

use anyhow::Result;
use avdenoise::OutputFrame;
use indicatif::{ProgressBar, ProgressFinish, ProgressState, ProgressStyle};

use crate::stream::Stream;

pub struct Y4mWriter {
    stream: Stream,
    progress: ProgressBar,
}

impl Y4mWriter {
    pub fn start(stream: Stream, header_line: &str, frames: Option<u64>, is_quiet: bool) -> Result<Self> {
        let progress = if is_quiet { ProgressBar::hidden() } else { build_progress_bar(frames)? };
        stream.write_all_vectored(&mut [IoSlice::new(header_line.as_bytes())])?;
        Ok(Self { stream, progress })
    }

    pub fn write(&self, frame_line: &[u8], frame: &OutputFrame) -> Result<()> {
        let rows = (0..frame.format().planes().len()).flat_map(|plane| frame.rows(plane));
        self.stream
            .write_all_vectored(&mut [frame_line].into_iter().chain(rows).map(IoSlice::new).collect::<Vec<_>>())?;
        self.progress.inc(1);
        Ok(())
    }
}

/// Drawn only where standard error is a terminal.
fn build_progress_bar(frames: Option<u64>) -> Result<ProgressBar> {
    let (bar, template) = match frames {
        Some(frames) => (ProgressBar::new(frames), "{pos}/{len} frames {wide_bar} {rate} frames/s, {eta} left"),
        None => (ProgressBar::no_length(), "{pos} frames, {rate} frames/s"),
    };
    let rate = |state: &ProgressState, text: &mut dyn std::fmt::Write| {
        let _ = write!(text, "{:.1}", state.per_sec());
    };
    let style = ProgressStyle::with_template(template)?.with_key("rate", rate);
    Ok(bar.with_style(style).with_finish(ProgressFinish::Abandon))
}
