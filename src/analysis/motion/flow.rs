//! Bidirectional flow between consecutive pictures, estimated coarse to fine on luma.
//!
//! On every level a cell covers 4x4 samples and is matched on 8x8. Tracks refine it at full resolution.

use anyhow::Result;
use cubecl::prelude::*;

use super::MotionVector;
use super::block_match::{COST_FLOOR, ReferenceBlock, RefineParams};
use super::smooth::{SmoothParams, enqueue_smooth};
use crate::kernel_math::lane_group::{LANE_GROUP_SIZE, get_group_index, get_lane_index};
use crate::picture::{PictureRing, PlaneGroup, WindowSlots, pack_sample_pair, read_row};
use crate::runtime::{Buffer, DeviceQueue, Read, Write, launch, parameters};

/// A block and its margin must fit in every level.
const MIN_LEVEL_SIZE: u32 = 10;
/// The pyramid ends at the first level whose width and height are at most this.
const COARSEST_SIZE: u32 = 64;

parameters! {
    /// The layout of the flow buffer: for each slot, a grid of backward vectors to the previous picture, then a grid
    /// of forward vectors from that picture.
    pub struct FlowLayout {
        columns: u32,
        rows: u32,
        /// Luma samples per sample of the level.
        scale: f32,
    }
}

#[cube]
impl FlowLayout {
    /// The displacement of the luma point (`x`, `y`) from `member` to the next or the previous member.
    pub fn get_displacement(
        &self,
        flow: &[MotionVector],
        window: &WindowSlots,
        member: u32,
        forward: bool,
        x: f32,
        y: f32,
    ) -> (f32, f32) {
        let direction = u32::cast_from(forward);
        let grid = window.get_slot(member + direction) * 2 + direction;
        let vector = self.read_vector(flow, grid, x / (4.0 * self.scale), y / (4.0 * self.scale));
        (vector.extract(0usize) * self.scale, vector.extract(1usize) * self.scale)
    }

    fn read_vector(&self, flow: &[MotionVector], grid: u32, column: f32, row: f32) -> MotionVector {
        let x = u32::cast_from(clamp(column, 0.0, f32::cast_from(self.columns - 1)));
        let y = u32::cast_from(clamp(row, 0.0, f32::cast_from(self.rows - 1)));
        flow[((grid * self.rows + y) * self.columns + x) as usize]
    }
}

struct PyramidLevel {
    plane: PlaneGroup,
    flow_layout: FlowLayout,
    /// The current and the previous picture, double-buffered.
    samples: Buffer,
    vectors: Buffer,
}

pub struct FlowEstimator {
    luma: PlaneGroup,
    slots: usize,
    is_quarter_resolution: bool,
    /// Finest first.
    levels: Vec<PyramidLevel>,
    /// The index of the finest level that is searched.
    finest: usize,
    results: Buffer,
    /// The predictors of the coarsest level.
    zero_vectors: Buffer,
    current_slot: u32,
}

impl FlowEstimator {
    /// The finest level searched has half resolution, or a quarter if `is_quarter_resolution`.
    pub fn new(queue: &mut DeviceQueue, luma: PlaneGroup, slots: usize, is_quarter_resolution: bool) -> Result<Self> {
        let downsample_plane = |plane: &PlaneGroup| {
            PlaneGroup::new_single_layer((plane.width / 2).max(MIN_LEVEL_SIZE), (plane.height / 2).max(MIN_LEVEL_SIZE))
        };
        let can_halve = |plane: &PlaneGroup| {
            plane.width.max(plane.height) > COARSEST_SIZE && plane.width.min(plane.height) >= 2 * MIN_LEVEL_SIZE
        };
        let get_coarser = |plane: &PlaneGroup| can_halve(plane).then(|| downsample_plane(plane));
        let planes: Vec<_> = std::iter::successors(Some(downsample_plane(&luma)), get_coarser).collect();
        let finest = usize::from(is_quarter_resolution).min(planes.len() - 1);
        let mut levels = Vec::new();
        for (index, plane) in planes.into_iter().enumerate() {
            let (columns, rows) = (plane.width.div_ceil(4), plane.height.div_ceil(4));
            let flow_layout = FlowLayout { columns, rows, scale: (2 << index) as f32 };
            // A level that is not smoothed stores its match results, precisions included, in this buffer.
            let grids = 2 * if index == finest { slots } else { 2 };
            let vectors = queue.allocate_zeroed(grids * (columns * rows) as usize * 4)?;
            let samples = queue.allocate_zeroed(plane.picture_step as usize)?;
            levels.push(PyramidLevel { plane, flow_layout, samples, vectors });
        }
        let FlowLayout { columns, rows, .. } = levels[finest].flow_layout;
        let results = queue.allocate_zeroed(2 * (columns * rows) as usize * 8)?;
        Ok(Self {
            luma,
            slots,
            is_quarter_resolution,
            levels,
            finest,
            results,
            zero_vectors: queue.allocate_zeroed(8)?,
            current_slot: 0,
        })
    }

    /// An estimator with the same settings, for pictures of another size.
    pub fn new_for_plane(&self, queue: &mut DeviceQueue, luma: PlaneGroup) -> Result<Self> {
        Self::new(queue, luma, self.slots, self.is_quarter_resolution)
    }

    pub fn layout(&self) -> FlowLayout {
        self.levels[self.finest].flow_layout
    }

    pub fn vectors(&self) -> &Buffer {
        &self.levels[self.finest].vectors
    }

    /// Builds the pyramid of the picture in `slot`, and estimates its flow if `has_previous`.
    pub fn enqueue_estimate(&mut self, queue: &mut DeviceQueue, ring: &PictureRing, slot: u32, has_previous: bool) {
        self.current_slot ^= 1;
        let mut finer = (&ring.samples, self.luma, slot);
        for level in &self.levels {
            let picture = (&level.samples, level.plane, self.current_slot);
            enqueue_downsample(queue, finer, picture);
            finer = picture;
        }
        if has_previous {
            (self.finest..self.levels.len()).rev().for_each(|index| self.enqueue_search(queue, index, slot));
        }
    }

    fn enqueue_search(&self, queue: &mut DeviceQueue, index: usize, slot: u32) {
        let level = &self.levels[index];
        let coarser = self.levels.get(index + 1);
        let FlowLayout { columns, rows, .. } = level.flow_layout;
        // The half-resolution level is the most expensive, so it only refines the coarser level's vectors.
        let only_refines = index == 0 && coarser.is_some();
        let search = SearchParams {
            current_slot: self.current_slot,
            spread: if coarser.is_some() { 0.0 } else { 3.0 },
            predictor_count: if only_refines { 1 } else { 9 },
            neighbour_distance: 1.7,
            distance_penalty: 0.08,
        };
        // Downsampling has removed most of the noise from coarser levels.
        let is_smoothed = index == self.finest || index < 3;
        let params = RefineParams {
            max_steps: if only_refines { 1 } else { 2 },
            max_cost_ratio: 1.0,
            subpixel_tolerance: 0.14,
            predictor_precision: 0.15,
        };
        launch!(
            queue,
            Flow,
            [columns * LANE_GROUP_SIZE, rows, 2],
            search_cells {
                samples: Read(&level.samples),
                coarser_vectors: Read(coarser.map_or(&self.zero_vectors, |coarser| &coarser.vectors)),
                results: Write(if is_smoothed { &self.results } else { &level.vectors }),
                plane: level.plane,
                flow_layout: level.flow_layout,
                coarser: coarser.map_or(FlowLayout { columns: 1, rows: 1, scale: 0.0 }, |coarser| coarser.flow_layout),
                search,
                params,
            }
        );
        let output_start = if index == self.finest { slot * 2 * columns * rows } else { 0 };
        let params = SmoothParams { columns, rows, spacing: 2, outlier_weight: 0.5, output_start };
        if is_smoothed {
            enqueue_smooth(queue, &self.results, &level.vectors, params, 2);
        }
    }
}

/// A buffer of pictures, their layout, and the slot of one.
type LevelPicture<'a> = (&'a Buffer, PlaneGroup, u32);

pub(super) fn enqueue_downsample(queue: &mut DeviceQueue, finer: LevelPicture, coarser: LevelPicture) {
    let ((source, finer_plane, finer_slot), (destination, plane, slot)) = (finer, coarser);
    let (finer_samples, samples) = (Read(source), Write(destination));
    launch!(
        queue,
        Flow,
        [plane.stride / 2, plane.height, 1],
        downsample_level { finer_samples, samples, finer_plane, finer_slot, plane, slot }
    );
}

#[cube]
fn downsample_level(
    finer_samples: &[u32],
    samples: &mut [u32],
    finer_plane: PlaneGroup,
    finer_slot: u32,
    plane: PlaneGroup,
    slot: u32,
) {
    let (x, y) = (ABSOLUTE_POS_X * 2, CUBE_POS_Y);
    if x < plane.stride {
        let (finer_x, finer_y) = (min(2 * x, finer_plane.stride - 4), min(2 * y, finer_plane.height - 2));
        let index = finer_plane.get_index(finer_slot, 0, finer_x, finer_y);
        let upper = read_row(finer_samples, index, 4usize);
        let lower = read_row(finer_samples, index + finer_plane.stride, 4usize);
        let left = upper[0] + upper[1] + lower[0] + lower[1];
        let right = upper[2] + upper[3] + lower[2] + lower[3];
        samples[(plane.get_index(slot, 0, x, y) / 2) as usize] = pack_sample_pair(left / 4.0, right / 4.0);
    }
}

parameters! {
    pub(super) struct SearchParams {
        current_slot: u32,
        /// The spacing of the predictors on the coarsest level.
        spread: f32,
        /// Predictors are the coarser level's co-located cell, then its edge neighbours, then its corner neighbours.
        predictor_count: u32,
        /// The distance of those neighbours, in coarser cells.
        neighbour_distance: f32,
        /// The relative cost of each pixel of distance from the first predictor.
        distance_penalty: f32,
    }
}

/// One axis of the neighbours' offsets, plus one, in two bits each.
fn pack_neighbour_offsets(axis: usize) -> u32 {
    let offsets = [[0, 0], [-1, 0], [1, 0], [0, -1], [0, 1], [-1, -1], [1, -1], [-1, 1], [1, 1]];
    offsets.iter().rev().fold(0, |bits, offset: &[i32; 2]| bits << 2 | (offset[axis] + 1) as u32)
}

#[cube]
pub(super) fn search_cells(
    samples: &[u32],
    coarser_vectors: &[MotionVector],
    results: &mut [MotionVector],
    plane: PlaneGroup,
    flow_layout: FlowLayout,
    coarser: FlowLayout,
    search: SearchParams,
    params: RefineParams,
) {
    let (column, row, direction) = (min(get_group_index(), flow_layout.columns - 1), CUBE_POS_Y, CUBE_POS_Z);
    let other = search.current_slot ^ direction ^ 1;
    let block = ReferenceBlock::read(samples, &plane, other ^ 1, column as i32 * 4 - 2, row as i32 * 4 - 2);
    let (coarse_x, coarse_y) = (f32::cast_from(column) / 2.0 + 0.25, f32::cast_from(row) / 2.0 + 0.25);

    let first = coarser.read_vector(coarser_vectors, direction, coarse_x, coarse_y);
    let (first_x, first_y) = (first.extract(0usize) * 2.0, first.extract(1usize) * 2.0);
    let (mut best_x, mut best_y) = (first_x, first_y);
    let mut best = block.get_cost(samples, &plane, other, first_x, first_y) + COST_FLOOR;
    // Iteration 0 would repeat the first predictor, so it tests the zero vector.
    for predictor in 0..search.predictor_count {
        let offset_x = f32::cast_from((comptime![pack_neighbour_offsets(0)] >> (2 * predictor)) & 3) - 1.0;
        let offset_y = f32::cast_from((comptime![pack_neighbour_offsets(1)] >> (2 * predictor)) & 3) - 1.0;
        let neighbour_x = coarse_x + offset_x * search.neighbour_distance;
        let neighbour_y = coarse_y + offset_y * search.neighbour_distance;
        let vector = coarser.read_vector(coarser_vectors, direction, neighbour_x, neighbour_y);
        let x = select(predictor == 0, 0.0, vector.extract(0usize) * 2.0 + offset_x * search.spread);
        let y = select(predictor == 0, 0.0, vector.extract(1usize) * 2.0 + offset_y * search.spread);
        let distance = f32::abs(x - first_x) + f32::abs(y - first_y);
        // Refinement reaches nearer predictors anyway.
        if plane_any(distance > 1.0) {
            let cost = (block.get_cost(samples, &plane, other, x, y) + COST_FLOOR)
                * (1.0 + search.distance_penalty * min(distance + 2.0, 6.0));
            if distance > 1.0 && cost < best {
                best = cost;
                best_x = x;
                best_y = y;
            }
        }
    }
    let result = block.match_block(samples, &plane, other, best_x, best_y, &params);
    if get_lane_index() == 0 && get_group_index() < flow_layout.columns {
        let cell = (direction * flow_layout.rows + row) * flow_layout.columns + column;
        result.store(results, cell, 2 * flow_layout.rows * flow_layout.columns);
    }
}
