use fastrand::Rng;

use super::difference::{LOWPASS_FLOOR, MSE_FLOOR};
use super::{Comparison, DifferenceStats, DuplicateDetector, enqueue_compare, is_cut};
use crate::picture::{PlaneGroup, SampleGrid};
use crate::testing::block::{Block, clamp_corner, get_distance, get_mean, iter_sample_corners, subtract_scaled};
use crate::testing::{Clip, MockFlow, assert_close, generate_noise, iter_points, open_test_queue, sample_pattern};

fn compute_block_difference(current: &Block, compensated: &Block, colocated: &Block) -> [f64; 6] {
    let difference = subtract_scaled(current, compensated, 1.0);
    let quarter = |(column, row): (u32, u32)| {
        iter_points(4, 4).map(|(x, y)| difference[((4 * row + y) * 8 + 4 * column + x) as usize]).sum::<f64>() / 16.0
    };
    let diagonal = |(column, row): (u32, u32)| {
        let i = (16 * row + 2 * column) as usize;
        (current[i] - current[i + 1] - current[i + 8] + current[i + 9]) / 2.0
    };
    let log_mse = get_distance(current, compensated) / 64.0;
    let log_lowpass_mse = iter_points(2, 2).map(|position| quarter(position).powi(2)).sum::<f64>() / 4.0;
    let log_highpass_energy = iter_points(4, 4).map(|position| diagonal(position).powi(2)).sum::<f64>() / 16.0;
    let log = |energy: f64, floor: f32| (energy + f64::from(floor)).ln();
    [
        log(log_mse, MSE_FLOOR),
        log(log_lowpass_mse, LOWPASS_FLOOR),
        log(log_highpass_energy, MSE_FLOOR),
        get_mean(current),
        get_mean(current) - get_mean(colocated),
        f64::from(log_mse + log_highpass_energy > 0.0),
    ]
}

#[test]
fn blocks_are_compared_after_motion_compensation() {
    let (queue, rng) = (&mut open_test_queue(), &mut Rng::with_seed(1));
    for (width, height) in [(16, 16), (43, 61), (411, 19)] {
        let luma = PlaneGroup::new_single_layer(width, height);
        let clip = Clip::new(queue, &[luma], 2, |plane, time, x, y| {
            if x > 300 { -112.0 } else { sample_pattern(plane, time, x, y) + generate_noise(rng, 4.0) }
        });
        let flow = MockFlow::new(queue, luma, &clip, 1.0, rng);
        let readback = enqueue_compare(queue, &clip.ring, luma, &flow.flow, clip.get_window(1)).unwrap();
        queue.finish().unwrap();
        let actual: &[[f32; 6]] = bytemuck::cast_slice(queue.get_readback_data(&readback));
        for (index, (x, y)) in iter_sample_corners(luma, SampleGrid::new(&luma, 1)).enumerate() {
            let [dx, dy] = flow.get_displacement(1, 0, x as f32 + 4.0, y as f32 + 4.0);
            let compensated = clip.get_block(&luma, 0, clamp_corner(&luma, x as f32 + dx, y as f32 + dy));
            let [colocated, current] = [0, 1].map(|member| clip.get_block(&luma, member, (x, y)));
            for (i, expected) in compute_block_difference(&current, &compensated, &colocated).into_iter().enumerate() {
                let context = format_args!("{width}x{height} at ({x}, {y}), figure {i}");
                assert_close(actual[index][i], expected, 1e-4, context);
            }
        }
    }
}

/// Typical of a pan under noise of sigma 5.
const STEADY: DifferenceStats = DifferenceStats {
    log_mse: 4.0,
    log_lowpass_mse: 1.2,
    log_highpass_energy: 3.3,
    block_mean_variance: 400.0,
    block_mean_change_variance: 10.0,
};

#[test]
fn a_cut_is_a_step_of_the_lowpass_mse_above_every_neighbour() {
    let with_lowpass = |log_lowpass_mse| DifferenceStats { log_lowpass_mse, ..STEADY };
    let (steady, high) = (Some(STEADY), Some(with_lowpass(1.5)));
    assert!(is_cut([steady; 3], with_lowpass(1.81), steady) && !is_cut([steady; 3], with_lowpass(1.79), steady));
    assert!(!is_cut([steady, steady, high], with_lowpass(1.81), steady));
    assert!(!is_cut([steady; 3], with_lowpass(1.81), high));
    assert!(!is_cut([None; 3], with_lowpass(9.0), None));
}

#[test]
fn the_first_change_of_a_held_picture_is_not_a_cut() {
    let held = Some(DifferenceStats { log_mse: 0.1, log_lowpass_mse: -1.3, ..STEADY });
    let change = DifferenceStats { log_lowpass_mse: 2.5, ..STEADY };
    assert!(!is_cut([held, held, None], change, held) && is_cut([held; 3], change, held));
}

#[test]
fn a_noise_step_changes_both_the_mse_and_the_highpass_energy() {
    for (mse_step, own_step, highpass_step, expected) in [
        (0.86, 0.5, 0.26, true),
        (-0.86, -0.4, -0.26, true),
        (0.84, 0.5, 0.26, false),
        (0.86, 0.5, 0.24, false),
        (0.86, 0.5, -0.26, false),
        (0.86, 0.33, 0.26, false),
    ] {
        let stats = DifferenceStats { log_mse: 4.0 + own_step, log_highpass_energy: 3.3 + highpass_step, ..STEADY };
        let after = DifferenceStats { log_mse: 4.0 + mse_step, ..STEADY };
        assert_eq!(is_cut([Some(STEADY); 3], stats, Some(after)), expected, "{mse_step}, {own_step}, {highpass_step}");
    }
}

#[test]
fn unrelated_pictures_are_cuts_without_a_step() {
    let unrelated = DifferenceStats { log_lowpass_mse: 2.6, block_mean_change_variance: 401.0, ..STEADY };
    for (stats, expected) in [
        (unrelated, true),
        (DifferenceStats { block_mean_change_variance: 399.0, ..unrelated }, false),
        (DifferenceStats { log_lowpass_mse: 2.58, ..unrelated }, false),
        (DifferenceStats { log_highpass_energy: 3.81, ..unrelated }, false),
        (DifferenceStats { block_mean_variance: 101.0, ..unrelated }, true),
        (DifferenceStats { block_mean_variance: 99.0, ..unrelated }, false),
    ] {
        assert_eq!(is_cut([Some(stats); 3], stats, Some(stats)), expected, "{stats:?}");
    }
}

fn make_comparison(mse: f32, peak: f32) -> Option<Comparison> {
    Some(Comparison { stats: DifferenceStats { log_mse: (mse + MSE_FLOOR).ln(), ..STEADY }, peak })
}

#[test]
fn a_near_duplicate_changes_far_less_than_frames_on_both_sides() {
    for (earlier_mse, mse, peak, later_mse, expected_run_length) in [
        (36.0, 8.9, 9.5, 36.0, 2),
        (36.0, 9.1, 9.5, 36.0, 1),
        (36.0, 8.9, 9.7, 36.0, 1),
        (30.0, 8.9, 1.0, 36.0, 1),
        (36.0, 8.9, 1.0, 30.0, 1),
        (2.1, 0.1, 1.0, 2.1, 2),
        (1.9, 0.1, 1.0, 1.9, 1),
        // Motion raises the MSE of new pictures, but not that of their noise.
        (900.0, 14.0, 1.0, 900.0, 1),
    ] {
        let (mut detector, earlier) = (DuplicateDetector::default(), make_comparison(earlier_mse, 50.0));
        (0..2).for_each(|_| assert_eq!(detector.push_frame(earlier, Some(&[earlier; 2])), Some(1)));
        let run_length = detector.push_frame(make_comparison(mse, peak), Some(&[make_comparison(later_mse, 50.0); 2]));
        assert_eq!(run_length, Some(expected_run_length), "{earlier_mse}, {mse}, {peak}, {later_mse}");
    }
}

#[test]
fn only_a_possible_near_duplicate_waits_for_later_frames() {
    let (mut detector, changed) = (DuplicateDetector::default(), make_comparison(36.0, 50.0));
    (0..2).for_each(|_| assert_eq!(detector.push_frame(changed, Some(&[])), Some(1)));
    assert_eq!(detector.push_frame(changed, None), Some(1));
    assert_eq!(detector.push_frame(make_comparison(0.0, 0.0), None), Some(2));
    assert_eq!(detector.push_frame(make_comparison(1.0, 1.0), None), None);
    assert_eq!(detector.push_frame(make_comparison(1.0, 1.0), Some(&[changed])), Some(3));
}
