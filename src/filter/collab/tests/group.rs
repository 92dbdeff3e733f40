use crate::analysis::motion::{BlockGrid, SUBPIXEL_ALLOWANCE};
use crate::filter::collab::group::{
    FallbackParams, Groups, MAX_OVERSHOOT, SEARCH_SIDE, get_fallback_params, unpack_block_position,
};
use crate::format::Format;
use crate::picture::PlaneGroup;
use crate::testing::block::{clamp_corner, get_distance, iter_grid_corners};
use crate::testing::{Clip, FilterFixture, iter_points, open_test_queue, read_buffer};

/// A member, x and y.
type BlockPosition = (u32, u32, u32);

/// Every other block near `own` in the anchor, nearest first, with its distance.
fn find_nearest_blocks(fixture: &FilterFixture, layer: &PlaneGroup, own: (u32, u32)) -> Vec<(f64, BlockPosition)> {
    let block = |corner| fixture.get_guides().get_block(layer, fixture.anchor, corner);
    let start = |at: u32, size: u32| at.saturating_sub(SEARCH_SIDE / 2).min((size - 7).saturating_sub(SEARCH_SIDE));
    let mut blocks: Vec<_> = iter_points(SEARCH_SIDE, SEARCH_SIDE)
        .map(|(x, y)| (start(own.0, layer.width) + x, start(own.1, layer.height) + y))
        .filter(|&(x, y)| (x, y) != own && x + 8 <= layer.width && y + 8 <= layer.height)
        .map(|(x, y)| (get_distance(&block(own), &block((x, y))), (fixture.anchor, x, y)))
        .collect();
    blocks.sort_by(|a, b| a.0.total_cmp(&b.0));
    blocks
}

/// The block's track, with its worst failures replaced by the nearest blocks.
fn select_group(
    fixture: &FilterFixture,
    layer: &PlaneGroup,
    (x, y): (u32, u32),
    size: u32,
    fallback: FallbackParams,
) -> Vec<BlockPosition> {
    let (clip, mut block_positions, mut failures) = (fixture.get_guides(), Vec::new(), Vec::new());
    for member in 0..size {
        let [dx, dy, mismatch, curvature] = fixture.read_track(layer, member.min(fixture.count - 1), x + 4, y + 4);
        let corner = clamp_corner(layer, x as f32 + dx, y as f32 + dy);
        let overshoot = (x as f32 + dx - corner.0 as f32).abs().max((y as f32 + dy - corner.1 as f32).abs());
        block_positions.push((member, corner.0, corner.1));
        if member >= fixture.count || overshoot > MAX_OVERSHOOT {
            failures.push((f64::INFINITY, member));
        } else if mismatch - SUBPIXEL_ALLOWANCE * curvature > fallback.tolerance {
            let own = clip.get_block(layer, fixture.anchor, (x, y));
            failures.push((get_distance(&own, &clip.get_block(layer, member, corner)), member));
        }
    }
    failures.sort_by(|a, b| a.0.total_cmp(&b.0));
    let nearest = find_nearest_blocks(fixture, layer, (x, y));
    for (&(mismatch, member), (distance, position)) in failures.iter().rev().zip(nearest) {
        if distance * f64::from(fallback.spatial_match_penalty) < mismatch {
            block_positions[member as usize] = position;
        }
    }
    block_positions
}

fn check_against_reference(size: u32, count: u32, replaces_failed_tracks: bool) {
    let queue = &mut open_test_queue();
    for (width, height, shift_x, shift_y) in [(5, 16, 0, 0), (47, 35, 7, 3), (133, 17, 2, 7)] {
        let fixture = FilterFixture::new(queue, &Format::yuv420(width, height), count, count / 2);
        let fixture = fixture.with_guides(queue).with_tracks(queue, 5, 1);
        let input = fixture.create_input();
        let fallback = get_fallback_params(&input, replaces_failed_tracks);
        for &plane in &fixture.layout.planes {
            let grid = BlockGrid::new(&plane, shift_x, shift_y);
            let positions = queue.allocate_zeroed((plane.layers * grid.columns * grid.rows * size) as usize).unwrap();
            let groups = Groups { positions: &positions, plane, grid, size: size as usize };
            groups.enqueue_search(queue, &input, replaces_failed_tracks);
            let block_positions: Vec<_> =
                read_buffer(queue, &positions).into_iter().map(unpack_block_position).collect();
            let mut groups = block_positions.chunks(size as usize);
            for layer in Clip::iter_layers(&[plane]) {
                for corner in iter_grid_corners(layer, grid) {
                    let actual = groups.next().unwrap();
                    // Distances are exact, but the device applies the penalty to keys with a 16-bit mantissa.
                    let expected = [0.9999, 1.0001].map(|margin| {
                        let spatial_match_penalty = fallback.spatial_match_penalty * margin;
                        let fallback = FallbackParams { spatial_match_penalty, ..fallback };
                        select_group(&fixture, &layer, corner, size, fallback)
                    });
                    assert!(
                        expected.iter().any(|group| group == actual),
                        "{count} of {size} members at {corner:?} of {layer:?}: found {actual:?}, expected {:?}",
                        expected[0]
                    );
                }
            }
        }
    }
}

#[test]
fn a_still_picture_groups_the_nearest_blocks() {
    check_against_reference(8, 1, true);
    check_against_reference(16, 1, true);
}

#[test]
fn failed_tracks_are_replaced_by_nearer_blocks() {
    for (size, count) in [(2, 2), (4, 4), (8, 8), (16, 16), (16, 11)] {
        check_against_reference(size, count, true);
    }
}

#[test]
fn without_track_replacement_only_missing_members_are_replaced() {
    check_against_reference(8, 6, false);
}
