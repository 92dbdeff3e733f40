//! Fits an AV1 film grain table to the removed noise, so that a decoder can synthesize it.

mod ar_model;
mod file;
mod residual;
mod scaling;
mod segment;
mod segment_list;
#[cfg(test)]
mod tests;
mod timestamp;

use std::path::Path;

use anyhow::Result;

use crate::format::Format;
use crate::frame::Properties;
use crate::runtime::DeviceQueue;
use file::TableFile;
pub use residual::ResidualPatches;
use scaling::IntensityHistogram;
use segment::SegmentEstimator;
use segment_list::SegmentList;
use timestamp::TimestampConverter;

/// Divides a stream into segments of constant grain, and writes them when it ends or is dropped.
pub struct GrainTable {
    file: TableFile,
    timestamps: TimestampConverter,
    list: SegmentList,
    /// The open segment; `None` before a stream's first frame, and after a save.
    current: Option<SegmentEstimator>,
    has_unsaved_segments: bool,
    is_stream_started: bool,
}

impl GrainTable {
    /// An invalid `path` fails here, before any frame is processed. The file is unchanged until [`Self::save`].
    pub fn create(path: &Path, format: &Format) -> Result<Self> {
        let timestamps = TimestampConverter::new(format.time_base)?;
        let (file, list) = (TableFile::open(path)?, SegmentList::default());
        Ok(Self { file, timestamps, list, current: None, has_unsaved_segments: false, is_stream_started: false })
    }

    /// Frames must be added in order, each after its batch has completed. Discarded frames are left out.
    pub fn add(&mut self, queue: &DeviceQueue, residual: &ResidualPatches, properties: &Properties, scene_cut: bool) {
        let time = self.timestamps.convert_to_ticks(properties);
        if properties.discarded {
            return;
        }
        let add_histogram = |patches| (IntensityHistogram::from_patches(patches), patches);
        let components: Vec<_> = residual.get_components(queue).map(add_histogram).collect();
        let is_first = !std::mem::replace(&mut self.is_stream_started, true);
        if is_first && !self.has_unsaved_segments {
            self.list = self.file.load();
        }
        if is_first && self.list.latest.is_none_or(|latest| time <= latest) {
            // This stream does not continue the one in the file.
            self.list = SegmentList::new(time);
        }
        let previous = self.list.latest.unwrap_or(time);
        let starts_segment =
            |estimator: &SegmentEstimator| time > previous && (scene_cut || !estimator.is_similar(&components));
        if self.current.as_ref().is_none_or(starts_segment) {
            self.close_segment();
            // Halfway between frames, so that a container's timestamp rounding cannot move a frame to another
            // segment.
            let start = previous.midpoint(time).saturating_sub(self.list.origin);
            self.current = Some(SegmentEstimator::new(start as u64, components.len()));
        }
        self.current.iter_mut().for_each(|estimator| estimator.add(&components));
        self.list.add_to_totals(&components);
        self.list.latest = Some(time.max(previous));
    }

    /// The next frame continues the table only if its time is later.
    pub fn end_stream(&mut self) {
        self.is_stream_started = false;
    }

    /// Drops the table without writing it.
    pub fn discard(mut self) {
        (self.current, self.has_unsaved_segments) = (None, false);
    }

    /// Ends the open segment, and writes the file if any frame has been added since the last successful write.
    pub fn save(&mut self) -> Result<()> {
        self.close_segment();
        if self.has_unsaved_segments {
            self.file.write(&self.list)?;
            self.has_unsaved_segments = false;
        }
        Ok(())
    }

    fn close_segment(&mut self) {
        let Some(estimator) = self.current.take() else { return };
        let segment = estimator.build_segment();
        if let Some(last) = self.list.segments.last_mut() {
            last.end_time = segment.start_time;
        }
        self.list.segments.push(segment);
        self.has_unsaved_segments = true;
    }
}

impl Drop for GrainTable {
    fn drop(&mut self) {
        // Closing cannot report an error. A caller that needs the result saves first.
        let _ = self.save();
    }
}
