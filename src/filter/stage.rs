//! The interface between a filter and the pipeline.

use anyhow::Result;

use crate::analysis::motion::{BlockGrid, Tracks};
use crate::analysis::noise::FilterNoise;
use crate::picture::{PictureLayout, PictureRing, PlaneGroup, WindowSlots};
use crate::runtime::{Buffer, DeviceInfo, DeviceQueue};

/// The pictures of one shot that a stage reads around its anchor picture.
#[derive(Clone, Copy, Debug)]
pub struct TemporalWindow {
    /// The number of pictures before the anchor, away from the ends of the shot.
    pub before: usize,
    pub length: usize,
    /// Whether it moves inward at the ends of a shot, instead of being truncated.
    pub slides: bool,
}

impl TemporalWindow {
    pub const ANCHOR_ONLY: Self = Self::new_centred(1, false);

    pub const fn new_centred(length: usize, slides: bool) -> Self {
        Self { before: length / 2, length, slides }
    }

    /// The largest distance from the window's start to the anchor.
    pub fn get_max_before(&self) -> u64 {
        (if self.slides { self.length - 1 } else { self.before }) as u64
    }

    /// The exclusive end of the window of `anchor`, in an endless shot that starts at `shot_start`.
    pub fn get_end(&self, anchor: u64, shot_start: u64) -> u64 {
        let end = anchor + (self.length - self.before) as u64;
        if self.slides { end.max(shot_start + self.length as u64) } else { end }
    }
}

/// What the scheduler needs to know about a filter.
#[derive(Clone, Copy, Debug)]
pub struct FilterSpec {
    pub window: TemporalWindow,
    /// Whether it contributes to the residual of every picture in its window, and not only the anchor's.
    pub writes_whole_window: bool,
}

/// The pictures and the analysis results for one anchor.
pub struct FilterInput<'a> {
    pub layout: &'a PictureLayout,
    /// The source pictures, to which the residual is added.
    pub pictures: &'a PictureRing,
    /// The previous stage's output. For the first stage, the configured guide or else the source pictures.
    pub guides: &'a PictureRing,
    pub window: WindowSlots,
    /// A bit for each member whose residual a stage that writes its whole window contributes to.
    pub member_mask: u32,
    /// The index of the window's first picture. Duplicate frames are not counted.
    pub first_picture_index: u64,
    /// Shifts the block grids from one picture to the next.
    pub grid_phase: u64,
    pub tracks: &'a Tracks,
    pub noise: FilterNoise<'a>,
}

impl FilterInput<'_> {
    /// Without a map, a buffer to bind in its place, which kernels must not read.
    pub fn get_noise_map(&self) -> &Buffer {
        self.noise.map.map_or(&self.pictures.samples, |map| &map.words)
    }
}

/// A configured filter, before it has device memory.
pub trait FilterFactory {
    fn get_spec(&self) -> FilterSpec;
    /// The size of the stage's largest buffer, which determines the strip count.
    fn get_max_buffer_bytes(&self, layout: &PictureLayout, device: &DeviceInfo) -> usize;
    fn create_stage(&self, queue: &mut DeviceQueue, layout: &PictureLayout) -> Result<Box<dyn FilterStage>>;
}

/// A filter with its device memory for one strip. Its spatial support must be under the strip margin of 64 rows.
pub trait FilterStage: Send + Sync {
    /// The luma blocks whose tracks [`FilterInput::tracks`] must hold.
    fn get_track_grid(&self, luma: &PlaneGroup, _grid_phase: u64) -> BlockGrid {
        BlockGrid::new(luma, 0, 0)
    }

    /// Writes the anchor's residual, unless the stage leaves that to [`Self::enqueue_resolve`].
    fn enqueue_filter(&self, queue: &mut DeviceQueue, input: &FilterInput, residual: &Buffer);

    /// Called for each picture in order, after the last [`Self::enqueue_filter`] that contributes to it.
    fn enqueue_resolve(
        &self,
        _: &mut DeviceQueue,
        _: &PictureLayout,
        _picture_index: u64,
        _noise: &FilterNoise,
        _residual: &Buffer,
    ) {
    }

    /// Discards any unresolved pictures.
    fn enqueue_reset(&self, _queue: &mut DeviceQueue) {}
}
