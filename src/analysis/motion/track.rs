//! Tracks a grid of the anchor's blocks through the other pictures of its window.

use anyhow::Result;
use cubecl::prelude::*;

use super::block_match::{MatchResult, ReferenceBlock, RefineParams, make_vec4};
use super::smooth::{SmoothParams, enqueue_smooth};
use super::{FlowEstimator, FlowLayout, MotionVector};
use crate::kernel_math::lane_group::{LANE_GROUP_SIZE, get_group_index, get_lane_index};
use crate::picture::{PictureRing, PlaneGroup, WindowSlots};
use crate::runtime::{Buffer, DeviceQueue, Read, Write, launch, parameters};

parameters! {
    /// 8x8 blocks that cover a plane, starting up to 7 samples before its corner.
    pub struct BlockGrid {
        shift_x: u32,
        shift_y: u32,
        columns: u32,
        rows: u32,
    }
}

impl BlockGrid {
    pub fn new(plane: &PlaneGroup, shift_x: u32, shift_y: u32) -> Self {
        let (columns, rows) = ((plane.width + shift_x).div_ceil(8), (plane.height + shift_y).div_ceil(8));
        Self { shift_x, shift_y, columns, rows }
    }

    /// The maximum over all shifts.
    pub fn get_max_cell_count(plane: &PlaneGroup) -> usize {
        let grid = Self::new(plane, 7, 7);
        (grid.columns * grid.rows) as usize
    }
}

#[cube]
impl BlockGrid {
    /// The corner of a cell's block, clamped to the plane.
    pub fn get_corner(&self, plane: &PlaneGroup, column: u32, row: u32) -> (u32, u32) {
        let x = min(max(column * 8, self.shift_x) - self.shift_x, plane.width - 8);
        let y = min(max(row * 8, self.shift_y) - self.shift_y, plane.height - 8);
        (x, y)
    }

    /// The vector to `member`, in samples of `plane`, of the block on this luma grid that contains (`x`, `y`).
    pub fn read_track(
        &self,
        tracks: &[MotionVector],
        plane: &PlaneGroup,
        window: &WindowSlots,
        member: u32,
        x: u32,
        y: u32,
    ) -> MotionVector {
        let column = min((u32::cast_from(f32::cast_from(x) * plane.scale_x) + self.shift_x) / 8, self.columns - 1);
        let row = min((u32::cast_from(f32::cast_from(y) * plane.scale_y) + self.shift_y) / 8, self.rows - 1);
        let vector = tracks[((member * self.rows + row) * self.columns + column) as usize];
        // The anchor's entries can be stale, because a prefilter does not run the tracker.
        let moves = f32::cast_from(member != window.anchor);
        vector * make_vec4(moves / plane.scale_x, moves / plane.scale_y, moves, moves)
    }
}

/// The pictures that blocks are tracked through.
pub struct TrackSource<'a> {
    pub ring: &'a PictureRing,
    pub luma: PlaneGroup,
    /// Whether they have been denoised, so that even a small cost reduction is significant.
    pub is_denoised: bool,
}

/// For each member of a window, the vector of every block of a grid.
pub struct Tracks {
    pub vectors: Buffer,
    pub grid: BlockGrid,
    pub(super) results: Buffer,
    follows_motion: bool,
}

impl Tracks {
    /// Without `follows_motion`, displacements are zero and only the mismatch is measured.
    pub fn new(
        queue: &mut DeviceQueue,
        luma: &PlaneGroup,
        max_window_length: usize,
        follows_motion: bool,
    ) -> Result<Self> {
        let words = max_window_length * BlockGrid::get_max_cell_count(luma) * 4;
        let (vectors, results) = (queue.allocate_zeroed(words)?, queue.allocate_zeroed(2 * words)?);
        Ok(Self { vectors, grid: BlockGrid::new(luma, 0, 0), results, follows_motion })
    }

    pub fn enqueue_track(
        &mut self,
        queue: &mut DeviceQueue,
        pictures: TrackSource,
        flow: &FlowEstimator,
        window: WindowSlots,
        grid: BlockGrid,
    ) {
        let TrackSource { ring, luma, is_denoised } = pictures;
        self.grid = grid;
        let (max_cost_ratio, predictor_precision) = if is_denoised { (1.0, 0.01) } else { (0.75, 0.12) };
        let max_steps = self.follows_motion.into();
        let params = RefineParams { max_steps, max_cost_ratio, subpixel_tolerance: 0.02, predictor_precision };
        self.enqueue_match(queue, ring, luma, flow, window, params);
        let params =
            SmoothParams { columns: grid.columns, rows: grid.rows, spacing: 1, outlier_weight: 0.3, output_start: 0 };
        enqueue_smooth(queue, &self.results, &self.vectors, params, window.count);
    }

    /// Fills `results` with the unsmoothed matches.
    pub(super) fn enqueue_match(
        &self,
        queue: &mut DeviceQueue,
        ring: &PictureRing,
        luma: PlaneGroup,
        flow: &FlowEstimator,
        window: WindowSlots,
        params: RefineParams,
    ) {
        let grid = self.grid;
        launch!(
            queue,
            Track,
            [grid.columns * LANE_GROUP_SIZE, grid.rows, 2],
            track_blocks {
                samples: Read(&ring.samples),
                flow: Read(flow.vectors()),
                results: Write(&self.results),
                plane: luma,
                flow_layout: flow.layout(),
                grid,
                window,
                params,
                motion_scale: f32::from(u8::from(self.follows_motion)),
            }
        );
    }
}

/// A lane group chains the flow from the anchor in one direction, and refines the vector at each member.
#[cube]
fn track_blocks(
    samples: &[u32],
    flow: &[MotionVector],
    results: &mut [MotionVector],
    plane: PlaneGroup,
    flow_layout: FlowLayout,
    grid: BlockGrid,
    window: WindowSlots,
    params: RefineParams,
    motion_scale: f32,
) {
    let (column, row, forward) = (min(get_group_index(), grid.columns - 1), CUBE_POS_Y, CUBE_POS_Z == 1);
    let is_writer = get_lane_index() == 0 && get_group_index() < grid.columns;
    let (x, y) = grid.get_corner(&plane, column, row);
    let block = ReferenceBlock::read(samples, &plane, window.get_slot(window.anchor), x as i32, y as i32);
    let cell_count = window.count * grid.rows * grid.columns;
    if is_writer && forward {
        let identity = MatchResult { vector: MotionVector::new(0.0), precision: make_vec4(1.0, 0.0, 1.0, 0.0) };
        identity.store(results, (window.anchor * grid.rows + row) * grid.columns + column, cell_count);
    }

    let mut dx = 0.0f32;
    let mut dy = 0.0f32;
    let mut member = window.anchor;
    for _ in 0..select(forward, window.count - 1 - window.anchor, window.anchor) {
        let (step_x, step_y) =
            flow_layout.get_displacement(flow, &window, member, forward, block.x + 4.0 + dx, block.y + 4.0 + dy);
        member = select(forward, member + 1, member - 1);
        dx += step_x * motion_scale;
        dy += step_y * motion_scale;
        let result = block.match_block(samples, &plane, window.get_slot(member), dx, dy, &params);
        let vector = result.vector * make_vec4(motion_scale, motion_scale, 1.0, 1.0);
        let result = MatchResult { vector, precision: result.precision };
        if is_writer {
            result.store(results, (member * grid.rows + row) * grid.columns + column, cell_count);
        }
        dx = result.vector.extract(0usize);
        dy = result.vector.extract(1usize);
    }
}
