use fastrand::Rng;

use super::{REFINE_PARAMS, ScalarBlock, assert_match_result};
use crate::analysis::motion::block_match::RefineParams;
use crate::analysis::motion::{BlockGrid, FlowEstimator, TrackSource, Tracks};
use crate::picture::PlaneGroup;
use crate::testing::block::iter_grid_corners;
use crate::testing::{Clip, MockFlow, PAN_VELOCITY, generate_noise, open_test_queue, read_buffer, sample_pattern};

#[test]
fn each_member_is_refined_one_flow_step_from_the_previous() {
    let (queue, rng) = (&mut open_test_queue(), &mut Rng::with_seed(1));
    let cases = [
        (16, 16, 1, 0, true),
        (17, 23, 2, 0, true),
        (43, 29, 17, 8, true),
        (139, 18, 4, 3, true),
        (43, 29, 3, 1, false),
    ];
    for (width, height, count, anchor, moves) in cases {
        let plane = PlaneGroup::new_single_layer(width, height);
        let clip = Clip::new_noisy(queue, &[plane], count, 3.0, rng);
        let (flow, grid) =
            (MockFlow::new(queue, plane, &clip, 1.0, rng), BlockGrid::new(&plane, rng.u32(..8), rng.u32(..8)));
        let (params, motion_scale) = (RefineParams { max_steps: moves.into(), ..REFINE_PARAMS }, f32::from(moves));
        let cells = (grid.columns * grid.rows) as usize;
        let mut tracks = Tracks::new(queue, &plane, count as usize, moves).unwrap();
        tracks.grid = grid;
        tracks.enqueue_match(queue, &clip.ring, plane, &flow.flow, clip.get_window(anchor), params);
        let actual = &read_buffer::<[f32; 4]>(queue, &tracks.results)[..2 * count as usize * cells];
        for (cell, (x, y)) in iter_grid_corners(plane, grid).enumerate() {
            for member in 0..count {
                let mut expected = [[0.0; 4], [1.0, 0.0, 1.0, 0.0]];
                if member != anchor {
                    let block = ScalarBlock::new(&clip, plane, [anchor, member], x as f32, y as f32);
                    // Each step starts from the device's previous result, so that rounding errors do not accumulate.
                    let last = if member > anchor { member - 1 } else { member + 1 };
                    let [dx, dy, ..] = actual[last as usize * cells + cell];
                    let step = flow.get_displacement(last, member, block.x + 4.0 + dx, block.y + 4.0 + dy);
                    expected = block.match_block([dx + step[0] * motion_scale, dy + step[1] * motion_scale], &params);
                    expected[0][..2].iter_mut().for_each(|fraction| *fraction *= motion_scale);
                }
                let context = format_args!("{width}x{height}, {grid:?}, member {member} of {count} at ({x}, {y})");
                assert_match_result(actual, member as usize * cells + cell, expected, context);
            }
        }
    }
}

#[test]
fn flow_and_tracks_together_recover_a_pan() {
    const SPEED: f32 = 3.0;
    let (queue, rng) = (&mut open_test_queue(), &mut Rng::with_seed(2));
    let luma = PlaneGroup::new_single_layer(171, 93);
    let clip = Clip::new(queue, &[luma], 5, |plane, time, x, y| {
        sample_pattern(plane, SPEED * time, x, y) + generate_noise(rng, 1.0)
    });
    for is_quarter_resolution in [false, true] {
        let mut flow = FlowEstimator::new(queue, luma, 6, is_quarter_resolution).unwrap();
        for (member, &slot) in clip.slots.iter().enumerate() {
            flow.enqueue_estimate(queue, &clip.ring, slot, member > 0);
        }
        let (mut tracks, grid) = (Tracks::new(queue, &luma, 5, true).unwrap(), BlockGrid::new(&luma, 3, 6));
        let source = TrackSource { ring: &clip.ring, luma, is_denoised: false };
        tracks.enqueue_track(queue, source, &flow, clip.get_window(2), grid);
        let actual = read_buffer::<[f32; 4]>(queue, &tracks.vectors);
        for (member, vectors) in actual.chunks((grid.columns * grid.rows) as usize).take(5).enumerate() {
            let [x, y] = PAN_VELOCITY.map(|velocity| velocity * SPEED * (member as f32 - 2.0));
            let mut errors: Vec<_> = vectors.iter().map(|vector| (vector[0] - x).hypot(vector[1] - y)).collect();
            errors.sort_by(f32::total_cmp);
            let inlier_fraction = errors.partition_point(|&error| error < 0.5) as f32 / errors.len() as f32;
            let (median, min_fraction) = (errors[errors.len() / 2], if is_quarter_resolution { 0.88 } else { 0.98 });
            assert!(median < 0.055 && inlier_fraction > min_fraction, "member {member}: {median}, {inlier_fraction}");
        }
    }
}
