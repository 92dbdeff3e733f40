//! The two stages of the collaborative filter: their memory and their launches.

use anyhow::Result;

use super::aggregate::Accumulator;
use super::group::Groups;
use super::shrink::ThresholdProfile;
use super::{merge, shrink};
use crate::analysis::motion::BlockGrid;
use crate::analysis::noise::FilterNoise;
use crate::filter::stage::{FilterFactory, FilterInput, FilterSpec, FilterStage, TemporalWindow};
use crate::options::CollabConfig;
use crate::picture::{PictureLayout, PlaneGroup};
use crate::runtime::{Buffer, DeviceInfo, DeviceQueue};

/// The offsets of a frame's grids from its first. Each power-of-two prefix is evenly spaced.
const GRID_OFFSETS: [(u64, u64); 8] = [(0, 0), (4, 4), (4, 0), (0, 4), (2, 2), (6, 6), (6, 2), (2, 6)];
const MERGE_GRID_COUNT: usize = 4;

/// Grids shift with `grid_phase`, so that block edges never coincide in consecutive frames.
fn get_grid(plane: &PlaneGroup, grid_phase: u64, grid_index: usize) -> BlockGrid {
    let (x, y) = GRID_OFFSETS[grid_index];
    BlockGrid::new(plane, ((grid_phase * 3 + x) % 8) as u32, ((grid_phase * 5 + grid_phase / 8 + y) % 8) as u32)
}

fn iter_noisy_planes<'a>(input: &'a FilterInput) -> impl Iterator<Item = &'a PlaneGroup> {
    input.layout.planes.iter().filter(|plane| input.noise.has_noise_in(plane))
}

pub struct ShrinkageFactory(pub CollabConfig);

struct ShrinkageStage {
    config: CollabConfig,
    group_size: usize,
    /// For luma and for chroma.
    block_positions: Vec<Buffer>,
    accumulator: Accumulator,
}

impl FilterFactory for ShrinkageFactory {
    fn get_spec(&self) -> FilterSpec {
        let frame_count = self.0.frame_count;
        FilterSpec { window: TemporalWindow::new_centred(frame_count, true), writes_whole_window: frame_count > 1 }
    }

    fn get_max_buffer_bytes(&self, layout: &PictureLayout, _: &DeviceInfo) -> usize {
        4 * self.0.frame_count * layout.get_sample_count()
    }

    fn create_stage(&self, queue: &mut DeviceQueue, layout: &PictureLayout) -> Result<Box<dyn FilterStage>> {
        let Self(config) = *self;
        // The groups of a single picture consist of spatial matches.
        let group_size = if config.frame_count == 1 { 8 } else { config.frame_count };
        let allocate_positions = |plane: &PlaneGroup| {
            queue.allocate_zeroed(BlockGrid::get_max_cell_count(plane) * plane.layers as usize * group_size)
        };
        let block_positions = layout.planes.iter().map(allocate_positions).collect::<Result<_>>()?;
        let accumulator = Accumulator::new(queue, layout, config.frame_count, shrink::get_synthesis_window())?;
        Ok(Box::new(ShrinkageStage { config, group_size, block_positions, accumulator }))
    }
}

impl FilterStage for ShrinkageStage {
    fn get_track_grid(&self, luma: &PlaneGroup, grid_phase: u64) -> BlockGrid {
        get_grid(luma, grid_phase, 0)
    }

    fn enqueue_filter(&self, queue: &mut DeviceQueue, input: &FilterInput, _: &Buffer) {
        let (size, picture_count) = (self.group_size, input.window.count as usize);
        // A short window gives each sample few overlapping blocks, so it needs more grids.
        let grid_count = self.config.grid_count * if picture_count == size { 1 } else { (4 / picture_count).max(1) };
        let is_pilot = self.config.merge_frame_count.is_some();
        let profile = match picture_count {
            1 => ThresholdProfile::Still,
            _ if is_pilot => ThresholdProfile::Pilot,
            _ => ThresholdProfile::Video,
        };
        queue.enqueue_concurrent(iter_noisy_planes(input), |queue, &plane| {
            let positions = &self.block_positions[plane.component as usize];
            let replaces_failed_tracks = self.config.replaces_failed_tracks && (plane.component == 0 || is_pilot);
            for grid_index in 0..grid_count {
                let groups = Groups { positions, plane, grid: get_grid(&plane, input.grid_phase, grid_index), size };
                groups.enqueue_search(queue, input, replaces_failed_tracks);
                shrink::enqueue_shrink(queue, input, &groups, &self.accumulator, profile);
            }
        });
    }

    fn enqueue_resolve(
        &self,
        queue: &mut DeviceQueue,
        layout: &PictureLayout,
        picture_index: u64,
        noise: &FilterNoise,
        residual: &Buffer,
    ) {
        self.accumulator.enqueue_resolve(queue, layout, picture_index, noise, residual);
    }

    fn enqueue_reset(&self, queue: &mut DeviceQueue) {
        self.accumulator.enqueue_reset(queue);
    }
}

pub struct TemporalMergeFactory {
    pub frame_count: usize,
}

struct TemporalMergeStage {
    accumulator: Accumulator,
}

impl FilterFactory for TemporalMergeFactory {
    fn get_spec(&self) -> FilterSpec {
        FilterSpec { window: TemporalWindow::new_centred(self.frame_count, true), writes_whole_window: false }
    }

    fn get_max_buffer_bytes(&self, layout: &PictureLayout, _: &DeviceInfo) -> usize {
        4 * layout.get_sample_count()
    }

    fn create_stage(&self, queue: &mut DeviceQueue, layout: &PictureLayout) -> Result<Box<dyn FilterStage>> {
        let accumulator = Accumulator::new(queue, layout, 1, merge::get_synthesis_window())?;
        Ok(Box::new(TemporalMergeStage { accumulator }))
    }
}

impl FilterStage for TemporalMergeStage {
    fn get_track_grid(&self, luma: &PlaneGroup, grid_phase: u64) -> BlockGrid {
        get_grid(luma, grid_phase, 0)
    }

    fn enqueue_filter(&self, queue: &mut DeviceQueue, input: &FilterInput, residual: &Buffer) {
        queue.enqueue_concurrent(iter_noisy_planes(input), |queue, plane| {
            for grid_index in 0..MERGE_GRID_COUNT {
                let grid = get_grid(plane, input.grid_phase, grid_index);
                merge::enqueue_merge(queue, input, *plane, grid, &self.accumulator);
            }
        });
        self.accumulator.enqueue_resolve(queue, input.layout, 0, &input.noise, residual);
    }
}
