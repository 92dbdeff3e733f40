//! The input of the noise network: the spectra of each sampled block and of its motion-compensated differences.
//!
//! The weights are trained on this kernel's output, so any change to it needs a new training run.

use cubecl::prelude::*;

use super::cells::{BLOCKS_PER_CELL, CellGrid, CellLayout};
use crate::analysis::motion::{FlowEstimator, FlowLayout, MotionVector};
use crate::kernel_math::block::{dot_blocks, scale_row, subtract_scaled};
use crate::kernel_math::dct::transform_block;
use crate::kernel_math::lane_group::{
    LANE_GROUP_SIZE, get_group_index, get_lane_index, reduce_min, reduce_sum, shuffle_relative,
};
use crate::picture::{PictureLayout, PictureRing, PlaneGroup, SampleGrid, WindowSlots, read_column};
use crate::runtime::{Buffer, DeviceQueue, Read, Write, launch};

/// A block's features are stored as this many rows with one value for each lane.
pub const FEATURE_ROWS: u32 = 10;
pub const FEATURE_WORDS_PER_CELL: u32 = BLOCKS_PER_CELL * FEATURE_ROWS * LANE_GROUP_SIZE;
/// Added to an energy before its logarithm. A quarter of the variance of rounding to 8 bits.
pub(super) const ENERGY_FLOOR: f32 = 0.02;
/// Regularizes the fit of a temporal difference to a gradient, in units of the difference's variance.
pub(super) const GRADIENT_FLOOR: f32 = 650.0;
/// The horizontal distance, in luma samples, from a block to the position whose flow vector it uses.
pub(super) const VECTOR_OFFSET: f32 = 18.0;

/// Measures the centre of a window of 1, 3 or 5 pictures. Only a window of 1 may lack `flow`.
pub fn enqueue_features(
    queue: &mut DeviceQueue,
    (ring, layout): (&PictureRing, &PictureLayout),
    flow: Option<&FlowEstimator>,
    window: WindowSlots,
    grid_phase: u64,
    features: &Buffer,
) {
    for &plane in &layout.planes {
        let cells = CellLayout::new(layout).select_grid(plane.component);
        let sample_grid =
            SampleGrid { columns: 2 * cells.columns, rows: 2 * cells.rows, ..SampleGrid::new(&plane, grid_phase) };
        launch!(
            queue,
            MeasureNoise,
            [sample_grid.columns * LANE_GROUP_SIZE, sample_grid.rows, plane.layers],
            measure_features {
                samples: Read(&ring.samples),
                flow: Read(flow.map_or(&ring.samples, FlowEstimator::vectors)),
                features: Write(features),
                plane,
                cells,
                sample_grid,
                flow_layout: flow.map(FlowEstimator::layout).unwrap_or_default(),
                window,
            }
        );
    }
}

#[cube]
fn read_block(samples: &[u32], plane: &PlaneGroup, slot: u32, x: f32, y: f32) -> Sequence<f32> {
    let index = plane.get_index(slot, CUBE_POS_Z, plane.clamp_block_x(x) + get_lane_index(), plane.clamp_block_y(y));
    read_column(samples, index, plane.stride)
}

#[cube]
fn measure_features(
    samples: &[u32],
    flow: &[MotionVector],
    features: &mut [f32],
    plane: PlaneGroup,
    cells: CellGrid,
    sample_grid: SampleGrid,
    flow_layout: FlowLayout,
    window: WindowSlots,
) {
    let (column, row) = (min(get_group_index(), sample_grid.columns - 1), CUBE_POS_Y);
    let (x, y) = sample_grid.get_corner(&plane, column, row);
    // A vector fitted to this block would correlate with its noise, so the block uses one from nearby.
    let vector_offset_x = select(2.0 * x < f32::cast_from(plane.width), VECTOR_OFFSET, -VECTOR_OFFSET);
    let centre = read_block(samples, &plane, window.get_slot(window.anchor), x, y);
    // Lags -1, -2, 1 and 2, each limited to the window.
    let mut neighbours = Sequence::<Sequence<f32>>::new();
    let mut speed = 0.0f32;
    #[unroll]
    for side in 0..2u32 {
        let (mut tracked_x, mut tracked_y, mut member) = (x, y, window.anchor);
        #[unroll]
        for distance in 0..2u32 {
            if distance < window.anchor {
                let (dx, dy) = flow_layout.get_displacement(
                    flow,
                    &window,
                    member,
                    comptime![side == 1].runtime(),
                    (tracked_x + 4.0) * plane.scale_x + vector_offset_x,
                    (tracked_y + 4.0) * plane.scale_y,
                );
                tracked_x += dx / plane.scale_x;
                tracked_y += dy / plane.scale_y;
                speed += (f32::abs(dx) + f32::abs(dy)) / f32::cast_from(2 * window.anchor);
                member = member + 2 * side - 1;
            }
            neighbours.push(read_block(samples, &plane, window.get_slot(member), tracked_x, tracked_y));
        }
    }
    let colocated = read_block(samples, &plane, window.get_slot(0), x, y);

    // Each difference is scaled so that independent noise keeps its variance.
    let (backward, forward) = (subtract_blocks(&centre, &neighbours[0]), subtract_blocks(&centre, &neighbours[2]));
    let mut differences = Sequence::<Sequence<f32>>::new();
    differences.push(subtract_blocks(&neighbours[0], &neighbours[2]));
    differences.push(scale_row(&subtract_scaled(&backward, &forward, -1.0), comptime![3f32.sqrt().recip()]));
    differences.push(subtract_blocks(&neighbours[1], &neighbours[3]));
    let mean = subtract_scaled(&centre, &differences[1], comptime![6f32.sqrt() / 3.0]);

    let mut values = Sequence::<f32>::new();
    let mut scalars = Sequence::<f32>::new();
    scalars.push(get_block_mean(&centre) / 128.0);
    scalars.push(f32::cast_from(window.anchor > 0));
    scalars.push(f32::cast_from(plane.component > 0));
    scalars.push(f32::ln(1.0 + speed) / 2.0);
    push_band_energies(&mut values, &mean);
    let unaligned_variance = get_block_variance(&differences[0]);
    let (gradient_x, gradient_y) = normalize_gradients(&mean, 1.0 + GRADIENT_FLOOR * unaligned_variance);
    #[unroll]
    for index in 0..3usize {
        // A subpixel shift changes a block by a multiple of its gradient.
        let partial = subtract_scaled(&differences[index], &gradient_x, dot_blocks(&differences[index], &gradient_x));
        let aligned = subtract_scaled(&partial, &gradient_y, dot_blocks(&differences[index], &gradient_y));
        push_band_energies(&mut values, &aligned);
        let offset = get_block_mean(&aligned);
        scalars.push(compress_energy(64.0 * offset * offset));
    }
    let (backward_variance, forward_variance) = (get_block_variance(&backward), get_block_variance(&forward));
    scalars.push(compress_energy(unaligned_variance));
    scalars.push(compress_energy(min(backward_variance, forward_variance)));
    scalars.push(compress_energy(max(backward_variance, forward_variance)));
    scalars.push(compress_energy(get_block_variance(&subtract_blocks(&centre, &colocated))));
    push_sparsity(&mut scalars, &centre, &differences[1]);
    #[unroll]
    for half in 0..2usize {
        let mut value = 0.0f32;
        #[unroll]
        for lane in 0..8usize {
            value = select(get_lane_index() == lane as u32, scalars[comptime![8 * half + lane]], value);
        }
        values.push(value);
    }

    if get_group_index() < sample_grid.columns {
        let block = cells.get_cell_index(CUBE_POS_Z, column / 2, row / 2) * BLOCKS_PER_CELL + row % 2 * 2 + column % 2;
        #[unroll]
        for index in 0..FEATURE_ROWS {
            let word = (block * FEATURE_ROWS + index) * LANE_GROUP_SIZE + get_lane_index();
            features[word as usize] = values[comptime![index as usize]];
        }
    }
}

#[cube]
fn compress_energy(energy: f32) -> f32 {
    f32::ln(energy + ENERGY_FLOOR) / 4.0
}

#[cube]
fn subtract_blocks(first: &Sequence<f32>, second: &Sequence<f32>) -> Sequence<f32> {
    scale_row(&subtract_scaled(first, second, 1.0), comptime![0.5f32.sqrt()])
}

/// Two of the sixteen bands of 2x2 frequencies, without DC. A pair of lanes shares four bands.
#[cube]
fn push_band_energies(values: &mut Sequence<f32>, block: &Sequence<f32>) {
    let coefficients = transform_block(block);
    let mut sums = Sequence::<f32>::new();
    #[unroll]
    for band in 0..4usize {
        let (low, high) = (coefficients[comptime![2 * band]], coefficients[comptime![2 * band + 1]]);
        sums.push(select(comptime![band == 0] && get_lane_index() == 0, 0.0, low * low) + high * high);
    }
    let is_odd = get_lane_index() % 2 == 1;
    #[unroll]
    for band in 0..2usize {
        let (low, high) = (sums[band], sums[comptime![band + 2]]);
        let sum = select(is_odd, high, low) + plane_shuffle_xor(select(is_odd, low, high), 1);
        values.push(compress_energy(sum / 4.0));
    }
}

/// Five statistics that tell noise, which is dense, from text, particles, clipping and flat bars.
#[cube]
fn push_sparsity(scalars: &mut Sequence<f32>, block: &Sequence<f32>, change: &Sequence<f32>) {
    let mut unchanged_count = 0.0f32;
    let mut change_sum = 0.0f32;
    #[unroll]
    for row in 0..8usize {
        unchanged_count += f32::cast_from(f32::abs(change[row]) < 1e-3);
        change_sum += f32::abs(change[row]);
    }
    let mut zero_curvature_count = 0.0f32;
    let mut curvature_sum = 0.0f32;
    #[unroll]
    for row in 0..6usize {
        let curvature = f32::abs(block[row] + block[comptime![row + 2]] - 2.0 * block[comptime![row + 1]]);
        zero_curvature_count += f32::cast_from(curvature == 0.0);
        curvature_sum += curvature;
    }
    let (mean_change, mean_curvature) = (reduce_sum(change_sum) / 64.0, reduce_sum(curvature_sum) / 96.0);
    let min_curvature = f32::reinterpret(reduce_min(u32::reinterpret(curvature_sum))) / 12.0;
    scalars.push(reduce_sum(unchanged_count) / 64.0);
    scalars.push(reduce_sum(zero_curvature_count) / 48.0);
    scalars.push(compress_energy(mean_change * mean_change));
    scalars.push(compress_energy(mean_curvature * mean_curvature));
    scalars.push(compress_energy(min_curvature * min_curvature));
}

/// Two orthogonal gradients of `block`, each of unit length unless its energy is near `floor` or below.
#[cube]
fn normalize_gradients(block: &Sequence<f32>, floor: f32) -> (Sequence<f32>, Sequence<f32>) {
    let (left, right) = (select(get_lane_index() == 0, 0i32, -1i32), select(get_lane_index() == 7, 0i32, 1i32));
    let (mut horizontal, mut vertical) = (Sequence::<f32>::new(), Sequence::<f32>::new());
    #[unroll]
    for row in 0..8usize {
        horizontal.push(shuffle_relative(block[row], right) - shuffle_relative(block[row], left));
        vertical.push(block[comptime![(row + 1).min(7)]] - block[comptime![row.saturating_sub(1)]]);
    }
    let gradient_x = scale_row(&horizontal, f32::inverse_sqrt(dot_blocks(&horizontal, &horizontal) + floor));
    let remainder = subtract_scaled(&vertical, &gradient_x, dot_blocks(&vertical, &gradient_x));
    (gradient_x, scale_row(&remainder, f32::inverse_sqrt(dot_blocks(&remainder, &remainder) + floor)))
}

#[cube]
fn get_block_mean(column: &Sequence<f32>) -> f32 {
    let mut sum = 0.0f32;
    #[unroll]
    for row in 0..8usize {
        sum += column[row];
    }
    reduce_sum(sum) / 64.0
}

#[cube]
fn get_block_variance(column: &Sequence<f32>) -> f32 {
    let mean = get_block_mean(column);
    max(dot_blocks(column, column) - 64.0 * mean * mean, 0.0) / 63.0
}
