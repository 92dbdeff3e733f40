use std::array::from_fn;

use super::aggregate::{LARGE_SIGMA, Overlaps, resolve_residual};
use super::{compute_rolloff, get_block_weight, get_threshold, pool_energies};
use crate::analysis::motion::BlockGrid;
use crate::filter::collab::aggregate::Accumulator;
use crate::filter::collab::group::{Groups, unpack_block_position};
use crate::filter::collab::shrink::{
    ShrinkParams, ThresholdProfile, enqueue_shrink, get_derivative_tap, get_params, get_synthesis_window,
};
use crate::format::Format;
use crate::testing::block::{
    Block, compute_dct, compute_dot, compute_inverse_dct, get_dct_basis, get_mean, iter_grid_corners, subtract_scaled,
};
use crate::testing::{Clip, FilterFixture, open_test_queue, read_buffer, sample_pattern};

fn transform_temporally(stack: &[Block], weight: impl Fn(usize, usize) -> f64) -> Vec<Block> {
    let plane = |to| from_fn(|i| stack.iter().enumerate().map(|(from, block)| weight(to, from) * block[i]).sum());
    (0..stack.len()).map(plane).collect()
}

/// The picture's x and y gradients, normalized by the noise and orthonormalized, each with its confidence.
fn get_gradients(picture: &Block, variances: &Block, params: &ShrinkParams) -> [(Block, f64); 2] {
    let gradient_x = compute_dct(&from_fn(|i| {
        (0..8).map(|j| f64::from(get_derivative_tap(i % 8, j)) * picture[i / 8 * 8 + j]).sum()
    }));
    let gradient_y = compute_dct(&from_fn(|i| {
        (0..8).map(|j| f64::from(get_derivative_tap(i / 8, j)) * picture[j * 8 + i % 8]).sum()
    }));
    let [gradient_x, gradient_y]: [Block; 2] =
        [gradient_x, gradient_y].map(|derivative| from_fn(|i| derivative[i] / variances[i].sqrt()));
    let normalize_gradient = |derivative: Block| {
        let energy = compute_dot(&derivative, &derivative);
        (derivative.map(|value| value / (energy + 0.01).sqrt()), energy / (energy + f64::from(params.gradient_floor)))
    };
    let gradient_x = normalize_gradient(gradient_x);
    [
        gradient_x,
        normalize_gradient(subtract_scaled(&gradient_y, &gradient_x.0, compute_dot(&gradient_y, &gradient_x.0))),
    ]
}

/// Each member's residual, and the group's weight.
fn shrink_group(
    blocks: &[Block],
    variances: &Block,
    temporal_scales: &[f64],
    is_at_edge: bool,
    params: &ShrinkParams,
) -> (Vec<Block>, f64) {
    let size = blocks.len();
    let coefficients =
        transform_temporally(&blocks.iter().map(compute_dct).collect::<Vec<_>>(), |k, i| get_dct_basis(size, k, i));
    let sigma = |k: usize, i: usize| (variances[i] * temporal_scales[k]).sqrt();
    let mut planes: Vec<Block> = (0..size).map(|k| from_fn(|i| coefficients[k][i] / sigma(k, i))).collect();

    let temporal_dc = pool_energies(&params.temporal_dc, &planes[0], params.cap);
    let picture = from_fn(|i| {
        coefficients[0][i] * (1.0 - compute_rolloff(temporal_dc[i] / get_threshold(&params.temporal_dc, i), 8.0))
    });
    let gradients = get_gradients(&compute_inverse_dct(&picture), variances, params);
    let mut retained_noise = 0.0;
    for plane in &mut planes[1..] {
        let unaligned = *plane;
        for (gradient, confidence) in &gradients {
            let shift = compute_dot(&unaligned, gradient);
            let gain = confidence * (1.0 - compute_rolloff(shift * shift / f64::from(params.shift_threshold), 2.0));
            *plane = subtract_scaled(plane, gradient, shift * gain);
            retained_noise += gain * gain;
        }
    }

    let change = |i: usize| planes[1..].iter().map(|plane| plane[i].powi(2).min(params.cap.into())).sum::<f64>();
    let mean_ac_energies: Block = from_fn(|i| change(i) / (size - 1) as f64);
    let energy_scale = ((get_mean(&mean_ac_energies) + 1e-6) * f64::from(params.static_energy_scale)).clamp(1e-3, 1.0);
    let mut removed = vec![[0.0; 64]; size];
    for (k, plane) in planes.iter().enumerate() {
        let (weights, temporal_weight, power) = match k {
            0 => (&params.temporal_dc, 0.0, 8.0),
            1 => (&params.temporal_ac1, params.ac1_temporal_weight, 6.0),
            _ => (&params.temporal_ac_high, params.ac_high_temporal_weight, 6.0),
        };
        for (i, energy) in pool_energies(weights, plane, params.cap).into_iter().enumerate() {
            let ratio = (energy + f64::from(temporal_weight) * mean_ac_energies[i])
                / (get_threshold(weights, i) * energy_scale);
            let fraction = if (k, i) == (0, 0) { 0.0 } else { compute_rolloff(ratio, power) };
            let is_edge_gradient = is_at_edge && k == 0 && [1, 8].contains(&i);
            let fraction = fraction * if is_edge_gradient { params.edge_gradient_scale.into() } else { 1.0 };
            removed[k][i] = -fraction * plane[i] * sigma(k, i);
            retained_noise += (1.0 - fraction).powi(2) * variances[i] / get_mean(variances);
        }
    }
    let residuals =
        transform_temporally(&removed, |i, k| get_dct_basis(size, k, i)).iter().map(compute_inverse_dct).collect();
    (residuals, get_block_weight(retained_noise, params.weight_scale, params.weight_power))
}

fn check_against_reference(size: usize, count: u32, profile: ThresholdProfile) {
    let queue = &mut open_test_queue();
    for (width, height, is_caption) in [(3, 17, false), (37, 21, false), (131, 16, false), (24, 16, true)] {
        let mut fixture = FilterFixture::new(queue, &Format::yuv420(width, height), count, count / 2);
        if is_caption {
            let faint = |plane: &_, time: f32, x, y| sample_pattern(plane, 0.0, x, y) + (time * (x * y) as f32).sin();
            fixture.pictures = Clip::new(queue, &fixture.layout.planes, count, faint);
        } else {
            fixture = fixture.with_tracks(queue, 1, 6);
        }
        let (input, layout) = (fixture.create_input(), &fixture.layout);
        let accumulator =
            Accumulator::new(queue, layout, count.next_power_of_two() as usize, get_synthesis_window()).unwrap();
        let mut expected: Vec<_> = (0..count).map(|_| Overlaps::new(layout, get_synthesis_window())).collect();
        for &plane in &layout.planes {
            let grid = BlockGrid::new(&plane, 6, 3);
            let positions = queue.allocate_zeroed((plane.layers * grid.columns * grid.rows) as usize * size).unwrap();
            let groups = Groups { positions: &positions, plane, grid, size };
            groups.enqueue_search(queue, &input, true);
            enqueue_shrink(queue, &input, &groups, &accumulator, profile);

            let block_positions: Vec<_> =
                read_buffer(queue, &positions).into_iter().map(unpack_block_position).collect();
            let mut groups = block_positions.chunks(size);
            for layer in Clip::iter_layers(&[plane]) {
                for (corner, group) in iter_grid_corners(layer, grid).zip(&mut groups) {
                    let blocks: Vec<_> = group
                        .iter()
                        .map(|&(member, x, y)| fixture.pictures.get_block(&layer, member, (x, y)))
                        .collect();
                    let is_at_edge =
                        [0, layer.width - 8].contains(&corner.0) || [0, layer.height - 8].contains(&corner.1);
                    let variances = fixture.get_variances(&layer, get_mean(blocks.as_flattened()), corner);
                    let (residuals, weight) = shrink_group(
                        &blocks,
                        &variances,
                        &fixture.get_temporal_scales(&layer, corner, size),
                        is_at_edge,
                        &get_params(size, profile, true),
                    );
                    for (&(member, x, y), residual) in group.iter().zip(&residuals) {
                        expected[member as usize].add(&layer, (x, y), residual, weight);
                    }
                }
            }
        }
        for (member, expected) in (0..).zip(&expected) {
            let actual = resolve_residual(queue, &accumulator, layout, input.first_picture_index + member, LARGE_SIGMA);
            expected.assert_resolved(layout, &actual, 0.02, &format!("{width}x{height}, member {member} of {count}"));
        }
    }
}

#[test]
fn groups_of_2() {
    check_against_reference(2, 2, ThresholdProfile::Video);
}

#[test]
fn groups_of_4() {
    check_against_reference(4, 3, ThresholdProfile::Pilot);
}

#[test]
fn groups_of_8() {
    check_against_reference(8, 8, ThresholdProfile::Video);
}

#[test]
fn groups_of_8_in_a_still_picture() {
    check_against_reference(8, 1, ThresholdProfile::Still);
}

#[test]
fn groups_of_16() {
    check_against_reference(16, 16, ThresholdProfile::Pilot);
}
