//! The temporal merge: averages each block with its motion-compensated neighbours, weighting each frequency by the
//! agreement of the guides, then shrinks the remaining noise.
//!
//! Only the anchor is written, so neighbours can be interpolated at subpixel positions.

use cubecl::prelude::*;

use super::aggregate::{Accumulator, SynthesisWindow, add_column, compute_block_weight};
use super::energy::{EnergyWeights, RowNoise};
use crate::analysis::motion::{BlockGrid, MotionVector};
use crate::analysis::noise::{NoiseLookup, map};
use crate::filter::stage::FilterInput;
use crate::kernel_math::block::multiply_rows;
use crate::kernel_math::dct::{inverse_transform_block, transform_block};
use crate::kernel_math::lane_group::{LANE_GROUP_SIZE, get_group_index, get_lane_index, reduce_sum};
use crate::picture::{PlaneGroup, WindowSlots, read_column, read_row};
use crate::runtime::{DeviceQueue, Read, Write, launch, parameters};

parameters! {
    pub(super) struct MergeParams {
        /// For the difference between a neighbour's guide and the anchor's.
        difference: EnergyWeights,
        difference_power: f32,
        /// For the anchor's guide and for the merged block. The thresholds of `guide` apply to their sum.
        guide: EnergyWeights,
        merged: EnergyWeights,
        detail_power: f32,
        cap: f32,
        /// The fraction of the guide in the output.
        guide_fraction: f32,
        /// The parameters of [`compute_block_weight`].
        weight_scale: f32,
        weight_power: f32,
    }
}

pub fn get_synthesis_window() -> SynthesisWindow {
    SynthesisWindow { outer: 0.33, second: 0.58, third: 0.8 }
}

pub(super) fn get_params() -> MergeParams {
    MergeParams {
        difference: EnergyWeights {
            own: 0.7,
            excess_threshold: 12.0,
            own_excess: 0.0,
            neighbours: 0.65,
            block: 0.15,
            low: 0.8,
            middle: 0.9,
            high: 0.22,
        },
        difference_power: 1.55,
        guide: EnergyWeights {
            own: 0.59,
            excess_threshold: 12.0,
            own_excess: 0.0,
            neighbours: 0.33,
            block: 0.018,
            low: 2.3,
            middle: 1.4,
            high: 1.65,
        },
        merged: EnergyWeights { own: 0.025, neighbours: 0.15, block: 0.041, ..Default::default() },
        detail_power: 2.4,
        cap: 12.0,
        guide_fraction: 0.25,
        weight_scale: 1.0,
        weight_power: 1.4,
    }
}

pub fn enqueue_merge(
    queue: &mut DeviceQueue,
    input: &FilterInput,
    plane: PlaneGroup,
    grid: BlockGrid,
    accumulator: &Accumulator,
) {
    launch!(
        queue,
        Merge,
        [grid.columns * LANE_GROUP_SIZE, grid.rows, plane.layers],
        merge_blocks {
            samples: Read(&input.pictures.samples),
            guides: Read(&input.guides.samples),
            tracks: Read(&input.tracks.vectors),
            noise_map: Read(input.get_noise_map()),
            sums: Write(&accumulator.sums),
            weights: Write(&accumulator.weights),
            plane,
            grid,
            track_grid: input.tracks.grid,
            window: input.window,
            lookup: input.noise.get_lookup(&plane),
            synthesis_window: accumulator.synthesis_window,
            params: get_params(),
        }
    );
}

#[cube]
fn merge_blocks(
    samples: &[u32],
    guides: &[u32],
    tracks: &[MotionVector],
    noise_map: &[f32],
    sums: &mut [Atomic<i32>],
    weights: &mut [Atomic<u32>],
    plane: PlaneGroup,
    grid: BlockGrid,
    track_grid: BlockGrid,
    window: WindowSlots,
    lookup: NoiseLookup,
    synthesis_window: SynthesisWindow,
    params: MergeParams,
) {
    let (x, y) = grid.get_corner(&plane, min(get_group_index(), grid.columns - 1), CUBE_POS_Y);
    let layer = CUBE_POS_Z;
    let cell = lookup.find_cell(&plane, layer, x + 4, y + 4);
    let index = plane.get_index(window.get_slot(window.anchor), layer, x + get_lane_index(), y);
    let anchor = transform_block(&read_column(samples, index, plane.stride));
    let anchor_guide = transform_block(&read_column(guides, index, plane.stride));
    let mean = reduce_sum(select(get_lane_index() == 0, anchor_guide[0], 0.0)) / 8.0;
    let level = lookup.read_level(noise_map, cell, mean);
    let noise = RowNoise::new(&map::read_spectrum_row(noise_map, cell, get_lane_index()), level);

    let mut merged = Array::<f32>::new(8usize);
    let mut weight_sums = Array::<f32>::new(8usize);
    let mut weight_squares = Array::<f32>::new(8usize);
    #[unroll]
    for u in 0..8usize {
        merged[u] = anchor[u];
        weight_sums[u] = 1.0;
        weight_squares[u] = 1.0;
    }
    let inverse_thresholds = params.difference.get_inverse_thresholds();
    for other in 0..window.count - 1 {
        let member = other + u32::cast_from(other >= window.anchor);
        let track = track_grid.read_track(tracks, &plane, &window, member, x + 4, y + 4);
        let (left, taps_x) = get_lanczos_taps(f32::cast_from(x) + track.extract(0usize), plane.width, get_lane_index());
        let (top, taps_y) = get_lanczos_taps(f32::cast_from(y) + track.extract(1usize), plane.height, 0);
        let first = plane.get_index(window.get_slot(member), layer, 0, 0);
        let block = transform_block(&interpolate_column(samples, &plane, first, left, top, &taps_x, &taps_y));
        let guide = transform_block(&interpolate_column(guides, &plane, first, left, top, &taps_x, &taps_y));

        let mut differences = Sequence::<f32>::new();
        #[unroll]
        for u in 0..8usize {
            differences.push((guide[u] - anchor_guide[u]) * noise.inverses[u]);
        }
        let ratios = multiply_rows(&params.difference.pool_energies(&differences, 1e9), &inverse_thresholds);
        #[unroll]
        for u in 0..8usize {
            let merge_weight = compute_rolloff(ratios[u], params.difference_power);
            merged[u] += merge_weight * block[u];
            weight_sums[u] += merge_weight;
            weight_squares[u] += merge_weight * merge_weight;
        }
    }

    // Noise that persists between frames survives the merge.
    let mean_sigma_scales = map::read_temporal_sigma_scales(noise_map, cell, 8usize);
    let temporal_variance_scale = mean_sigma_scales[0] * mean_sigma_scales[0];
    let (mut variance_fraction, mut whitened, mut whitened_guide) =
        (Sequence::<f32>::new(), Sequence::<f32>::new(), Sequence::<f32>::new());
    #[unroll]
    for u in 0..8usize {
        merged[u] /= weight_sums[u];
        variance_fraction.push(weight_squares[u] / (weight_sums[u] * weight_sums[u]));
        let inverse = noise.inverses[u] * f32::inverse_sqrt(variance_fraction[u] * temporal_variance_scale);
        whitened.push(merged[u] * inverse);
        whitened_guide.push(anchor_guide[u] * inverse);
    }
    let (guide_energies, merged_energies) =
        (params.guide.pool_energies(&whitened_guide, params.cap), params.merged.pool_energies(&whitened, params.cap));
    let detail_inverse_thresholds = params.guide.get_inverse_thresholds();
    let mut residual = Sequence::<f32>::new();
    let mut retained_noise = 0.0f32;
    #[unroll]
    for u in 0..8usize {
        let ratio = (guide_energies[u] + merged_energies[u]) * detail_inverse_thresholds[u];
        let gain = select(get_lane_index() + u as u32 == 0, 1.0, 1.0 - compute_rolloff(ratio, params.detail_power));
        retained_noise += gain * gain * variance_fraction[u] * noise.relative_variances[u];
        let result = merged[u] * gain;
        residual.push(result + (anchor_guide[u] - result) * params.guide_fraction - anchor[u]);
    }
    let weight = compute_block_weight(reduce_sum(retained_noise), params.weight_scale, params.weight_power);
    let column = inverse_transform_block(&residual);
    if get_group_index() < grid.columns {
        add_column(sums, weights, plane.get_index(0, layer, x, y), plane.stride, &column, weight, &synthesis_window);
    }
}

/// 1 / (1 + ratio ^ power).
#[cube]
fn compute_rolloff(ratio: f32, power: f32) -> f32 {
    1.0 / (1.0 + f32::exp(power * f32::ln(clamp(ratio, 1e-6, 1e6))))
}

/// The position of the first of six taps, and the taps, for the sample `inset` into a block at `corner`. Near the
/// plane's edge, `corner` is rounded and the taps select a single sample.
#[cube]
fn get_lanczos_taps(corner: f32, size: u32, inset: u32) -> (i32, Sequence<f32>) {
    let last = f32::cast_from(size - 8);
    let position = select(corner >= 2.0 && corner < last - 2.0, corner, f32::floor(clamp(corner + 0.5, 0.0, last)));
    let fraction = position - f32::floor(position);
    let mut raw = Sequence::<f32>::new();
    let mut total = 0.0f32;
    #[unroll]
    for tap in 0..6u32 {
        let angle = (fraction - comptime![tap as f32 - 2.0]) * std::f32::consts::PI;
        let lanczos = 3.0 * f32::sin(angle) * f32::sin(angle / 3.0) / max(angle * angle, 1e-6);
        let weight = select(f32::abs(angle) < 0.03, 1.0, lanczos);
        raw.push(select(fraction == 0.0, comptime![f32::from(tap == 2)], weight));
        total += raw[comptime![tap as usize]];
    }
    let mut taps = Sequence::<f32>::new();
    #[unroll]
    for tap in 0..6usize {
        taps.push(raw[tap] / total);
    }
    (i32::cast_from(position) + inset as i32 - 2, taps)
}

/// This lane's column of a block at a subpixel position, in the layer that starts at `first`.
#[cube]
fn interpolate_column(
    samples: &[u32],
    plane: &PlaneGroup,
    first: u32,
    left: i32,
    top: i32,
    taps_x: &Sequence<f32>,
    taps_y: &Sequence<f32>,
) -> Sequence<f32> {
    // If `left` is negative, the read starts at 0 and the single nonzero tap moves accordingly.
    let mut taps = Sequence::<f32>::new();
    #[unroll]
    for tap in 0..6usize {
        taps.push(select(left >= 0, taps_x[tap], f32::cast_from(left + 2 == comptime![tap as i32])));
    }
    let mut rows = Sequence::<f32>::new();
    #[unroll]
    for row in 0..13i32 {
        let y = clamp(top + row, 0, plane.height as i32 - 1) as u32;
        let values = read_row(samples, first + y * plane.stride + max(left, 0) as u32, 6usize);
        rows.push(apply_taps(&values, 0usize, &taps));
    }
    let mut column = Sequence::<f32>::new();
    #[unroll]
    for row in 0..8usize {
        column.push(apply_taps(&rows, row, taps_y));
    }
    column
}

#[cube]
fn apply_taps(values: &Sequence<f32>, #[comptime] first: usize, taps: &Sequence<f32>) -> f32 {
    let mut sum = 0.0f32;
    #[unroll]
    for tap in 0..6usize {
        sum = fma(values[comptime![first + tap]], taps[tap], sum);
    }
    sum
}
