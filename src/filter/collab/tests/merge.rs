use std::array::from_fn;
use std::f64::consts::PI;

use super::aggregate::{LARGE_SIGMA, Overlaps, resolve_residual};
use super::{compute_rolloff, get_block_weight, get_threshold, pool_energies};
use crate::analysis::motion::BlockGrid;
use crate::filter::collab::aggregate::Accumulator;
use crate::filter::collab::merge::{enqueue_merge, get_params, get_synthesis_window};
use crate::format::Format;
use crate::picture::PlaneGroup;
use crate::testing::block::{Block, compute_dct, compute_inverse_dct, get_mean, iter_grid_corners};
use crate::testing::{Clip, FilterFixture, open_test_queue};

/// Lanczos 3 positions and weights for a block's corner; the nearest sample where they don't fit.
fn get_taps(corner: f32, size: u32) -> Vec<(u32, f64)> {
    let (corner, last) = (f64::from(corner), f64::from(size - 8));
    if !(2.0..last - 2.0).contains(&corner) {
        return vec![(corner.clamp(0.0, last).round() as u32, 1.0)];
    }
    let sinc = |x: f64| if x == 0.0 { 1.0 } else { (PI * x).sin() / (PI * x) };
    let weight = |at: u32| sinc(f64::from(at) - corner) * sinc((f64::from(at) - corner) / 3.0);
    let positions = corner as u32 - 2..=corner as u32 + 3;
    let total: f64 = positions.clone().map(weight).sum();
    positions.map(|at| (at, weight(at) / total)).collect()
}

fn interpolate_block(clip: &Clip, layer: &PlaneGroup, member: u32, x: f32, y: f32) -> Block {
    let mut sum = [0.0; 64];
    for (top, tap_y) in get_taps(y, layer.height) {
        for (left, tap_x) in get_taps(x, layer.width) {
            let block = clip.get_block(layer, member, (left, top));
            sum = from_fn(|i| sum[i] + tap_x * tap_y * block[i]);
        }
    }
    sum
}

/// The block's residual and its weight.
fn merge_block(fixture: &FilterFixture, layer: &PlaneGroup, (x, y): (u32, u32)) -> (Block, f64) {
    let (params, clips) = (get_params(), [&fixture.pictures, fixture.get_guides()]);
    let [own, own_guide] = clips.map(|clip| compute_dct(&clip.get_block(layer, fixture.anchor, (x, y))));
    let variances = fixture.get_variances(layer, own_guide[0] / 8.0, (x, y));
    let (mut sums, mut weight_sums, mut squares) = (own, [1.0; 64], [1.0; 64]);
    for member in (0..fixture.count).filter(|&member| member != fixture.anchor) {
        let [dx, dy, ..] = fixture.read_track(layer, member, x + 4, y + 4);
        let [block, guide] =
            clips.map(|clip| compute_dct(&interpolate_block(clip, layer, member, x as f32 + dx, y as f32 + dy)));
        let difference = from_fn(|i| (guide[i] - own_guide[i]) / variances[i].sqrt());
        for (i, energy) in pool_energies(&params.difference, &difference, f32::INFINITY).into_iter().enumerate() {
            let merge_weight = compute_rolloff(energy / get_threshold(&params.difference, i), params.difference_power);
            sums[i] += merge_weight * block[i];
            weight_sums[i] += merge_weight;
            squares[i] += merge_weight * merge_weight;
        }
    }

    let average: Block = from_fn(|i| sums[i] / weight_sums[i]);
    let variance_fraction: Block = from_fn(|i| squares[i] / weight_sums[i].powi(2));
    let temporal_variance_scale = fixture.get_temporal_scales(layer, (x, y), 8)[0];
    let whitened =
        |block: &Block| from_fn(|i| block[i] / (variances[i] * variance_fraction[i] * temporal_variance_scale).sqrt());
    let guide_energies = pool_energies(&params.guide, &whitened(&own_guide), params.cap);
    let average_energies = pool_energies(&params.merged, &whitened(&average), params.cap);
    let ratio = |i: usize| (guide_energies[i] + average_energies[i]) / get_threshold(&params.guide, i);
    let gains: Block = from_fn(|i| if i == 0 { 1.0 } else { 1.0 - compute_rolloff(ratio(i), params.detail_power) });
    let fraction = f64::from(params.guide_fraction);
    let residual = from_fn(|i| (1.0 - fraction) * gains[i] * average[i] + fraction * own_guide[i] - own[i]);
    let retained_noise =
        (0..64).map(|i| gains[i].powi(2) * variance_fraction[i] * variances[i]).sum::<f64>() / get_mean(&variances);
    (compute_inverse_dct(&residual), get_block_weight(retained_noise, params.weight_scale, params.weight_power))
}

#[test]
fn blocks_are_averaged_where_their_guides_agree_and_then_shrunk() {
    let queue = &mut open_test_queue();
    for (width, height, count, anchor) in [(2, 9, 3, 0), (21, 19, 1, 0), (45, 35, 17, 8), (131, 18, 5, 4)] {
        let fixture = FilterFixture::new(queue, &Format::yuv420(width, height), count, anchor);
        let fixture = fixture.with_guides(queue).with_tracks(queue, 3, 7);
        let (input, layout) = (fixture.create_input(), &fixture.layout);
        let accumulator = Accumulator::new(queue, layout, 1, get_synthesis_window()).unwrap();
        let mut expected = Overlaps::new(layout, get_synthesis_window());
        for &plane in &layout.planes {
            for grid in [BlockGrid::new(&plane, 0, 0), BlockGrid::new(&plane, 7, 2)] {
                enqueue_merge(queue, &input, plane, grid, &accumulator);
                for layer in Clip::iter_layers(&[plane]) {
                    for corner in iter_grid_corners(layer, grid) {
                        let (residual, weight) = merge_block(&fixture, &layer, corner);
                        expected.add(&layer, corner, &residual, weight);
                    }
                }
            }
        }
        let actual = resolve_residual(queue, &accumulator, layout, 0, LARGE_SIGMA);
        expected.assert_resolved(layout, &actual, 0.01, &format!("{width}x{height}, {count} members"));
    }
}
