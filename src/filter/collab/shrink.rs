//! Shrinks each group in a 3D DCT and adds the residual to every member's picture.
//!
//! Members lie on integer positions, so each has a subpixel offset. Its effect is linear in the two gradients of the
//! group's mean, and is fitted and excluded from the shrinkage.

use cubecl::prelude::*;

use super::aggregate::{Accumulator, SynthesisWindow, add_column, compute_block_weight};
use super::energy::{EnergyWeights, RowNoise};
use super::group::{Groups, unpack_block_position};
use crate::analysis::motion::BlockGrid;
use crate::analysis::noise::{NoiseLookup, map};
use crate::filter::stage::FilterInput;
use crate::kernel_math::block::{dot_blocks, multiply_rows, scale_row, subtract_scaled};
use crate::kernel_math::dct::{self, dot_constants, get_basis, inverse_transform_block, transform_block};
use crate::kernel_math::lane_group::{LANE_GROUP_SIZE, get_group_index, get_lane_index, reduce_sum, transpose_block};
use crate::picture::{PlaneGroup, WindowSlots, read_column};
use crate::runtime::{DeviceQueue, Read, Write, launch, parameters};

parameters! {
    pub(super) struct ShrinkParams {
        /// For temporal frequency 0, frequency 1, and all higher frequencies.
        temporal_dc: EnergyWeights,
        temporal_ac1: EnergyWeights,
        temporal_ac_high: EnergyWeights,
        /// The weights of a coefficient's mean energy over all temporal AC frequencies.
        ac1_temporal_weight: f32,
        ac_high_temporal_weight: f32,
        cap: f32,
        /// The energy at which a fitted shift has gain 0.5, and the gradient energy at which its confidence is 0.5.
        shift_threshold: f32,
        gradient_floor: f32,
        /// The factor on what is removed from the mean gradient of a group at the plane's edge, where no shifted
        /// block averages out the error.
        edge_gradient_scale: f32,
        /// Thresholds are lowered in a group whose mean AC energy is below 1 / this of the noise variance.
        static_energy_scale: f32,
        /// The parameters of [`compute_block_weight`].
        weight_scale: f32,
        weight_power: f32,
    }
}

/// Selects the scale of the thresholds.
#[derive(Clone, Copy)]
pub enum ThresholdProfile {
    Video,
    /// Spatial matches overlap, so their mean retains more noise.
    Still,
    /// The merge stage can remove remaining noise, but cannot restore detail.
    Pilot,
}

pub fn get_synthesis_window() -> SynthesisWindow {
    SynthesisWindow { outer: 0.68, second: 0.9, third: 0.98 }
}

/// Fitted to footage with white, correlated and compressed noise.
pub(super) fn get_params(size: usize, profile: ThresholdProfile, is_measured: bool) -> ShrinkParams {
    let (dc_scale, ac_scale) = match profile {
        ThresholdProfile::Video => (1.0, 1.0),
        ThresholdProfile::Still => (1.8, 0.8),
        ThresholdProfile::Pilot if size > 8 => (0.8, 0.75),
        ThresholdProfile::Pilot => (0.95, 0.95),
    };
    ShrinkParams {
        temporal_dc: EnergyWeights {
            own: 0.12,
            excess_threshold: 12.0,
            own_excess: 0.0,
            neighbours: 0.34,
            block: 0.44,
            low: dc_scale * 1.45,
            middle: dc_scale * 2.4,
            high: dc_scale * 4.1,
        },
        temporal_ac1: EnergyWeights {
            own: 0.1,
            excess_threshold: 12.0,
            own_excess: 1.0,
            neighbours: 0.4,
            block: 0.29,
            low: ac_scale * 2.5,
            middle: ac_scale * 3.2,
            high: ac_scale * 4.0,
        },
        temporal_ac_high: EnergyWeights {
            own: 0.054,
            excess_threshold: 12.0,
            own_excess: 1.0,
            neighbours: 0.36,
            block: 0.35,
            low: ac_scale * 3.9,
            middle: ac_scale * 3.5,
            high: ac_scale * 4.1,
        },
        ac1_temporal_weight: 0.25,
        ac_high_temporal_weight: 0.38,
        cap: 21.0,
        shift_threshold: 1.4,
        gradient_floor: 70.0,
        edge_gradient_scale: 0.6,
        static_energy_scale: if is_measured { 10.0 } else { 1e9 },
        weight_scale: 0.26,
        weight_power: 0.27,
    }
}

parameters! {
    struct AccumulatorSlots {
        /// The slot of the first member, and the mask that wraps the slots of the others.
        first: u32,
        mask: u32,
        /// A bit for each member that is written.
        member_mask: u32,
    }
}

pub fn enqueue_shrink(
    queue: &mut DeviceQueue,
    input: &FilterInput,
    groups: &Groups,
    accumulator: &Accumulator,
    profile: ThresholdProfile,
) {
    let Groups { plane, grid, size, .. } = *groups;
    launch!(
        queue,
        Shrink,
        [grid.columns * LANE_GROUP_SIZE, grid.rows, plane.layers],
        shrink_groups {
            samples: Read(&input.pictures.samples),
            groups: Read(groups.positions),
            noise_map: Read(input.get_noise_map()),
            sums: Write(&accumulator.sums),
            weights: Write(&accumulator.weights),
            plane,
            grid,
            window: input.window,
            lookup: input.noise.get_lookup(&plane),
            slots: AccumulatorSlots {
                first: accumulator.get_slot(input.first_picture_index),
                mask: accumulator.slots - 1,
                member_mask: input.member_mask,
            },
            synthesis_window: accumulator.synthesis_window,
            params: get_params(size, profile, input.noise.settings.sigma.is_none()),
        },
        size
    );
}

/// A lane group processes one group: each lane holds a column, and after the DCT a vertical frequency.
#[cube]
fn shrink_groups(
    samples: &[u32],
    groups: &[u32],
    noise_map: &[f32],
    sums: &mut [Atomic<i32>],
    weights: &mut [Atomic<u32>],
    plane: PlaneGroup,
    grid: BlockGrid,
    window: WindowSlots,
    lookup: NoiseLookup,
    slots: AccumulatorSlots,
    synthesis_window: SynthesisWindow,
    params: ShrinkParams,
    #[comptime] size: usize,
) {
    let (column, row, layer) = (min(get_group_index(), grid.columns - 1), CUBE_POS_Y, CUBE_POS_Z);
    let first = ((layer * grid.rows + row) * grid.columns + column) as usize * size;
    let mut block_positions = Sequence::<u32>::new();
    let mut blocks = Sequence::<Sequence<f32>>::new();
    #[unroll]
    for i in 0..size {
        block_positions.push(groups[first + i]);
        let (member, x, y) = unpack_block_position(block_positions[i]);
        blocks.push(transform_block(&read_column(
            samples,
            plane.get_index(window.get_slot(member), layer, x + get_lane_index(), y),
            plane.stride,
        )));
    }
    let coefficients = transform_temporally(&blocks, false);

    let (x, y) = grid.get_corner(&plane, column, row);
    let cell = lookup.find_cell(&plane, layer, x + 4, y + 4);
    let mean =
        reduce_sum(select(get_lane_index() == 0, coefficients[0][0], 0.0)) * comptime![get_basis(size, 0, 0) / 8.0];
    let level = lookup.read_level(noise_map, cell, mean);
    let noise = RowNoise::new(&map::read_spectrum_row(noise_map, cell, get_lane_index()), level);
    let is_at_edge = x == 0 || y == 0 || x + 8 == plane.width || y + 8 == plane.height;
    let gradient_scale = select(is_at_edge, params.edge_gradient_scale, 1.0);
    let (removed, retained_noise) = remove_noise(
        &coefficients,
        &noise,
        &map::read_temporal_sigma_scales(noise_map, cell, size),
        gradient_scale,
        &params,
    );
    let weight = compute_block_weight(retained_noise, params.weight_scale, params.weight_power);

    let residuals = transform_temporally(&removed, true);
    let member_mask = select(get_group_index() < grid.columns, slots.member_mask, 0u32);
    #[unroll]
    for i in 0..size {
        let residual = inverse_transform_block(&residuals[i]);
        let (member, x, y) = unpack_block_position(block_positions[i]);
        if (member_mask >> member) & 1 != 0 {
            let index = plane.get_index((slots.first + member) & slots.mask, layer, x, y);
            add_column(sums, weights, index, plane.stride, &residual, weight, &synthesis_window);
        }
    }
}

/// The DCT across a stack of rows, or its inverse.
#[cube]
fn transform_temporally(rows: &Sequence<Sequence<f32>>, #[comptime] is_inverse: bool) -> Sequence<Sequence<f32>> {
    let mut lines = Sequence::<Sequence<f32>>::new();
    #[unroll]
    for u in 0..8usize {
        if is_inverse {
            lines.push(dct::inverse_transform_row(&gather_column(rows, u)));
        } else {
            lines.push(dct::transform_row(&gather_column(rows, u)));
        }
    }
    let mut transformed = Sequence::<Sequence<f32>>::new();
    #[unroll]
    for k in 0..rows.len() {
        transformed.push(gather_column(&lines, k));
    }
    transformed
}

#[cube]
fn gather_column(rows: &Sequence<Sequence<f32>>, #[comptime] index: usize) -> Sequence<f32> {
    let mut values = Sequence::<f32>::new();
    #[unroll]
    for i in 0..rows.len() {
        values.push(rows[i][index]);
    }
    values
}

/// The residual of each coefficient, and the noise that the group retains, in coefficients.
#[cube]
fn remove_noise(
    coefficients: &Sequence<Sequence<f32>>,
    noise: &RowNoise,
    temporal_sigma_scales: &Sequence<f32>,
    gradient_scale: f32,
    params: &ShrinkParams,
) -> (Sequence<Sequence<f32>>, f32) {
    let size = coefficients.len().comptime();
    // Each temporal frequency's coefficients, normalized by their sigma.
    let mut planes = Sequence::<Sequence<f32>>::new();
    #[unroll]
    for k in 0..size {
        planes.push(multiply_rows(&coefficients[k], &scale_row(&noise.inverses, 1.0 / temporal_sigma_scales[k])));
    }

    let dc_ratios = multiply_rows(
        &params.temporal_dc.pool_energies(&planes[0], params.cap),
        &params.temporal_dc.get_inverse_thresholds(),
    );
    let mut picture = Sequence::<f32>::new();
    #[unroll]
    for u in 0..8usize {
        picture.push(coefficients[0][u] * (1.0 - get_noise_fraction(dc_ratios[u], true)));
    }
    let (gradient_x, confidence_x) =
        normalize_gradient(&multiply_rows(&differentiate(&picture), &noise.inverses), params);
    let raw_gradient_y = multiply_rows(&transpose_block(&differentiate(&transpose_block(&picture))), &noise.inverses);
    let (gradient_y, confidence_y) = normalize_gradient(
        &subtract_scaled(&raw_gradient_y, &gradient_x, dot_blocks(&raw_gradient_y, &gradient_x)),
        params,
    );

    let mut aligned = Sequence::<Sequence<f32>>::new();
    let mut shift_noise = 0.0f32;
    aligned.push(scale_row(&planes[0], 1.0));
    #[unroll]
    for k in 1..size {
        let (shift_x, shift_y) = (dot_blocks(&planes[k], &gradient_x), dot_blocks(&planes[k], &gradient_y));
        let gain_x = confidence_x * compute_shift_gain(shift_x, params);
        let gain_y = confidence_y * compute_shift_gain(shift_y, params);
        aligned.push(subtract_scaled(
            &subtract_scaled(&planes[k], &gradient_x, shift_x * gain_x),
            &gradient_y,
            shift_y * gain_y,
        ));
        shift_noise += gain_x * gain_x + gain_y * gain_y;
    }

    let mut mean_ac_energies = Sequence::<f32>::new();
    let mut total_ac_energy = 0.0f32;
    #[unroll]
    for u in 0..8usize {
        let mut sum = 0.0f32;
        #[unroll]
        for k in 1..size {
            sum += min(aligned[k][u] * aligned[k][u], params.cap);
        }
        mean_ac_energies.push(sum * comptime![1.0 / (size - 1) as f32]);
        total_ac_energy += mean_ac_energies[u];
    }
    // Captions and graphics composited over noisy video have no noise.
    let inverse_threshold_scale =
        1.0 / clamp((reduce_sum(total_ac_energy) / 64.0 + 1e-6) * params.static_energy_scale, 1e-3, 1.0);

    let ac1_inverse_thresholds = scale_row(&params.temporal_ac1.get_inverse_thresholds(), inverse_threshold_scale);
    let ac_high_inverse_thresholds =
        scale_row(&params.temporal_ac_high.get_inverse_thresholds(), inverse_threshold_scale);
    let mut removed = Sequence::<Sequence<f32>>::new();
    let mut retained_noise = 0.0f32;
    #[unroll]
    for k in 0..size {
        let ratios = if comptime![k == 0] {
            scale_row(&dc_ratios, inverse_threshold_scale)
        } else if comptime![k == 1] {
            multiply_rows(
                &subtract_scaled(
                    &params.temporal_ac1.pool_energies(&aligned[k], params.cap),
                    &mean_ac_energies,
                    -params.ac1_temporal_weight,
                ),
                &ac1_inverse_thresholds,
            )
        } else {
            multiply_rows(
                &subtract_scaled(
                    &params.temporal_ac_high.pool_energies(&aligned[k], params.cap),
                    &mean_ac_energies,
                    -params.ac_high_temporal_weight,
                ),
                &ac_high_inverse_thresholds,
            )
        };
        let mut row = Sequence::<f32>::new();
        #[unroll]
        for u in 0..8usize {
            let mut fraction = get_noise_fraction(ratios[u], comptime![k == 0]);
            if comptime![k == 0 && u == 0] {
                fraction = select(get_lane_index() == 0, 0.0, fraction);
            }
            if comptime![k == 0 && u < 2] {
                fraction *= select(get_lane_index() == comptime![1 - u as u32], gradient_scale, 1.0);
            }
            retained_noise = fma((1.0 - fraction) * (1.0 - fraction), noise.relative_variances[u], retained_noise);
            row.push(fraction * aligned[k][u] * noise.sigmas[u] * -temporal_sigma_scales[k]);
        }
        removed.push(row);
    }
    (removed, reduce_sum(retained_noise) + shift_noise)
}

/// The fraction of a coefficient that is removed: 1 / (1 + `ratio` ^ 6), or with power 8 if `is_steep`.
#[cube]
fn get_noise_fraction(ratio: f32, #[comptime] is_steep: bool) -> f32 {
    let bounded = min(ratio, 100.0);
    let square = bounded * bounded;
    let fourth = square * square;
    if is_steep { 1.0 / fma(fourth, fourth, 1.0) } else { 1.0 / fma(fourth, square, 1.0) }
}

/// The shrinkage gain of a fitted `shift`, which is in units of its noise sigma.
#[cube]
fn compute_shift_gain(shift: f32, params: &ShrinkParams) -> f32 {
    let ratio = min(shift * shift / params.shift_threshold, 100.0);
    1.0 - 1.0 / fma(ratio, ratio, 1.0)
}

/// The unit vector of `gradient`, and the confidence from 0 to 1 that it is not noise.
#[cube]
fn normalize_gradient(gradient: &Sequence<f32>, params: &ShrinkParams) -> (Sequence<f32>, f32) {
    let energy = dot_blocks(gradient, gradient);
    (scale_row(gradient, f32::inverse_sqrt(energy + 0.01)), energy / (energy + params.gradient_floor))
}

/// The weight of sample `j` in the derivative at sample `i` of eight.
pub(super) fn get_derivative_tap(i: usize, j: usize) -> f32 {
    // Higher-order differences away from the block's edge preserve fine detail.
    const FIRST_HALF: [[f32; 8]; 4] = [
        [-1.0, 1.15, -0.15, 0.0, 0.0, 0.0, 0.0, 0.0],
        [-0.43, -0.25, 0.82, -0.14, 0.0, 0.0, 0.0, 0.0],
        [0.16, -0.72, -0.06, 0.82, -0.24, 0.04, 0.0, 0.0],
        [-0.06, 0.26, -0.84, 0.0, 0.84, -0.26, 0.06, 0.0],
    ];
    if i < 4 { FIRST_HALF[i][j] } else { -FIRST_HALF[7 - i][7 - j] }
}

/// The weight of each coefficient of a row in frequency `k` of its derivative.
fn get_derivative_weights(k: usize) -> Vec<f32> {
    let weight = |from: usize| {
        (0..64).map(|n| get_basis(8, k, n / 8) * get_derivative_tap(n / 8, n % 8) * get_basis(8, from, n % 8)).sum()
    };
    (0..8).map(weight).collect()
}

/// The DCT coefficients of a row's derivative, from those of the row.
#[cube]
fn differentiate(coefficients: &Sequence<f32>) -> Sequence<f32> {
    let mut derivative = Sequence::<f32>::new();
    #[unroll]
    for k in 0..8usize {
        derivative.push(dot_constants(coefficients, comptime![get_derivative_weights(k)]));
    }
    derivative
}
