use fastrand::Rng;

use super::aggregate::resolve_residual;
use crate::filter::collab::aggregate::{Accumulator, STEPS_PER_UNIT, SynthesisWindow};
use crate::filter::collab::outliers::get_outlier_thresholds;
use crate::picture::PictureLayout;
use crate::testing::{assert_close, generate_noise, iter_points, make_gray_format, open_test_queue, write_buffer};

#[test]
fn a_residual_is_attenuated_where_its_blur_exceeds_the_noise() {
    let (queue, rng, sigma) = (&mut open_test_queue(), &mut Rng::with_seed(1), 2.0);
    let layout = PictureLayout::from_format(&make_gray_format(144, 40));
    let (plane, window) = (layout.luma(), SynthesisWindow { outer: 1.0, second: 1.0, third: 1.0 });
    let (mut sums, mut weights) = (vec![0i32; layout.get_sample_count()], vec![0u16; layout.get_sample_count()]);
    for (x, y) in iter_points(plane.width, plane.height) {
        // Spots and streaks that grow to the right. In the last rows, the noise exceeds `sigma`.
        let spot = if x % 11 < 3 && y % 13 < 3 || x % 11 == 6 && y % 13 < 7 { x as f32 / 8.0 } else { 0.0 };
        let index = plane.get_index(0, 0, x, y) as usize;
        sums[index] = ((spot + generate_noise(rng, if y < 32 { sigma } else { 4.0 * sigma })) * STEPS_PER_UNIT) as i32;
        weights[index] = (y % 8 == 0).into();
    }
    let accumulator = Accumulator::new(queue, &layout, 1, window).unwrap();
    write_buffer(queue, &accumulator.sums, &sums);
    write_buffer(queue, &accumulator.weights, &weights);
    let actual = resolve_residual(queue, &accumulator, &layout, 0, sigma);

    let get_residual = |(x, y): (u32, u32)| sums[plane.get_index(0, 0, x, y) as usize] as f32 / STEPS_PER_UNIT;
    let (thresholds, mut fraction_counts) = (get_outlier_thresholds(), [0; 3]);
    for (column, row) in iter_points(plane.width / 8, plane.height.div_ceil(16)) {
        let tile: Vec<_> = iter_points(8, 16).map(|(x, y)| (8 * column + x, 16 * row + y)).collect();
        let get_scores = |horizontal_taps: &[f32], vertical_taps: &[f32]| -> Vec<f32> {
            let get_tap = |taps: &[f32], a: u32, b: u32| taps.get(a.abs_diff(b) as usize).copied().unwrap_or(0.0);
            let blur_at = |&(x, y): &(u32, u32)| {
                let get_term = |&(u, v): &(u32, u32)| {
                    get_residual((u, v)) * get_tap(horizontal_taps, x, u) * get_tap(vertical_taps, y, v)
                };
                tile.iter().map(get_term).sum::<f32>().abs()
            };
            let get_gain =
                |taps: &[f32]| (2.0 * taps.iter().map(|tap| tap * tap).sum::<f32>() - taps[0] * taps[0]).sqrt();
            let tile_sigma = tile.iter().map(blur_at).sum::<f32>() / 128.0 * std::f32::consts::FRAC_PI_2.sqrt();
            let blurred_sigma = tile_sigma.max(sigma * get_gain(horizontal_taps) * get_gain(vertical_taps));
            tile.iter().map(|point| blur_at(point) / blurred_sigma).collect()
        };
        let streak_taps = [924.0, 792.0, 495.0, 220.0, 66.0, 12.0, 1.0].map(|tap| tap / 4096.0);
        let (spots, streaks) = (get_scores(&[0.5, 0.25], &[0.5, 0.25]), get_scores(&[1.0], &streak_taps));
        let get_score = |index: usize| spots[index].max(streaks[index]);
        for (tile_index, &(x, y)) in tile.iter().enumerate().filter(|(_, (_, y))| *y < plane.height) {
            let peak = (tile_index % 8..128).step_by(8).map(get_score).fold(0.0, f32::max);
            let restored_fraction =
                (peak - thresholds.peak).clamp(0.0, 1.0) * (get_score(tile_index) - thresholds.extent).clamp(0.0, 1.0);
            let fraction = 1.0 - restored_fraction;
            fraction_counts[usize::from(fraction > 0.0) + usize::from(fraction == 1.0)] += 1;
            let index = plane.get_index(0, 0, x, y) as usize;
            assert_close(actual[index], get_residual((x, y)) * fraction, 1e-3, format_args!("({x}, {y})"));
        }
    }
    assert!(fraction_counts.iter().all(|&count| count > 10), "restored, partly restored and kept: {fraction_counts:?}");
}
