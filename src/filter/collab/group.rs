//! Selects each group's members: the block's track, with similar nearby blocks of the anchor picture wherever a
//! frame is missing or the track has failed.

use cubecl::prelude::*;

use crate::analysis::motion::{BlockGrid, MotionVector, get_excess_mismatch};
use crate::filter::stage::FilterInput;
use crate::kernel_math::lane_group::{LANE_GROUP_SIZE, get_group_index, get_lane_index, reduce_min};
use crate::picture::{PlaneGroup, WindowSlots, read_row};
use crate::runtime::{Buffer, DeviceQueue, Read, Write, launch, parameters};

/// Mismatch beyond the noise floor, in noise variances, at which a track has failed.
const MISMATCH_TOLERANCE: f32 = 4.5;
/// The width and the height of the spatial search window, in block positions.
pub(super) const SEARCH_SIDE: u32 = 16;
/// A member further outside the plane than this is treated as missing.
pub(super) const MAX_OVERSHOOT: f32 = 12.0;
/// Sorts after every real key.
const NO_KEY: u32 = u32::MAX;

/// The groups on one grid of a plane.
pub struct Groups<'a> {
    /// For each layer and cell, `size` words made by [`pack_block_position`].
    pub positions: &'a Buffer,
    pub plane: PlaneGroup,
    pub grid: BlockGrid,
    pub size: usize,
}

parameters! {
    pub(super) struct FallbackParams {
        /// A track has failed if its excess mismatch is above this.
        tolerance: f32,
        /// A spatial match shares noise with the block, so its distance must be lower by this factor.
        spatial_match_penalty: f32,
    }
}

pub(super) fn get_fallback_params(input: &FilterInput, replaces_failed_tracks: bool) -> FallbackParams {
    let (floor, unit) = input.noise.get_mismatch_scale();
    FallbackParams {
        tolerance: if replaces_failed_tracks { floor + MISMATCH_TOLERANCE * unit } else { f32::MAX },
        spatial_match_penalty: 1.7,
    }
}

impl Groups<'_> {
    pub fn enqueue_search(&self, queue: &mut DeviceQueue, input: &FilterInput, replaces_failed_tracks: bool) {
        let fallback = get_fallback_params(input, replaces_failed_tracks);
        let Self { plane, grid, size, .. } = *self;
        launch!(
            queue,
            Group,
            [grid.columns * LANE_GROUP_SIZE, grid.rows, plane.layers],
            find_members {
                guides: Read(&input.guides.samples),
                tracks: Read(&input.tracks.vectors),
                groups: Write(self.positions),
                plane,
                grid,
                track_grid: input.tracks.grid,
                window: input.window,
                fallback,
            },
            size
        );
    }
}

/// A window member's index and a block's corner, in one word.
#[cube]
fn pack_block_position(member: u32, x: u32, y: u32) -> u32 {
    (member << 28) | (y << 14) | x
}

/// The member, x and y in a word made by [`pack_block_position`].
#[cube]
pub fn unpack_block_position(word: u32) -> (u32, u32, u32) {
    (word >> 28, word & 0x3fff, (word >> 14) & 0x3fff)
}

/// `distance` with the byte `label` in its low bits, as one word that sorts by distance.
#[cube]
fn make_sort_key(distance: f32, label: u32) -> u32 {
    (u32::reinterpret(distance) & 0xffff_ff00u32) | label
}

#[cube]
fn find_members(
    guides: &[u32],
    tracks: &[MotionVector],
    groups: &mut [u32],
    plane: PlaneGroup,
    grid: BlockGrid,
    track_grid: BlockGrid,
    window: WindowSlots,
    fallback: FallbackParams,
    #[comptime] size: usize,
) {
    let (column, row, layer) = (min(get_group_index(), grid.columns - 1), CUBE_POS_Y, CUBE_POS_Z);
    let (x, y) = grid.get_corner(&plane, column, row);
    let per_lane = comptime![size.div_ceil(8)];
    let mut block_positions = Array::<u32>::new(per_lane);
    let mut failed = Array::<bool>::new(per_lane);
    let mut missing = Array::<bool>::new(per_lane);
    let mut any_failed = false;
    #[unroll]
    for i in 0..per_lane {
        let member = get_lane_index() + comptime![8 * i as u32];
        let valid_member = min(member, window.count - 1);
        let track = track_grid.read_track(tracks, &plane, &window, valid_member, x + 4, y + 4);
        let (target_x, target_y) =
            (f32::cast_from(x) + track.extract(0usize), f32::cast_from(y) + track.extract(1usize));
        let (clamped_x, clamped_y) = (plane.clamp_block_x(target_x), plane.clamp_block_y(target_y));
        block_positions[i] = pack_block_position(valid_member, clamped_x, clamped_y);
        // Tracks that leave the picture would all be clamped onto its edge.
        let overshoot =
            max(f32::abs(target_x - f32::cast_from(clamped_x)), f32::abs(target_y - f32::cast_from(clamped_y)));
        missing[i] = member != valid_member || overshoot > MAX_OVERSHOOT;
        let is_failed = missing[i] || get_excess_mismatch(track) > fallback.tolerance;
        failed[i] = is_failed && member < comptime![size as u32];
        any_failed = any_failed || failed[i];
    }

    if plane_any(any_failed) {
        let anchor_index = plane.get_index(window.get_slot(window.anchor), layer, x, y);
        // The key decreases as a member's mismatch increases.
        let mut worst = Array::<u32>::new(per_lane);
        #[unroll]
        for i in 0..per_lane {
            let member = get_lane_index() + comptime![8 * i as u32];
            let (valid_member, other_x, other_y) = unpack_block_position(block_positions[i]);
            let other_index = plane.get_index(window.get_slot(valid_member), layer, other_x, other_y);
            let mismatch = get_block_distance(guides, anchor_index, other_index, plane.stride);
            worst[i] = select(failed[i], NO_KEY - make_sort_key(select(missing[i], 1e30, mismatch), member), NO_KEY);
        }
        let left = min(max(x, SEARCH_SIDE / 2) - SEARCH_SIDE / 2, max(plane.width - 7, SEARCH_SIDE) - SEARCH_SIDE);
        let top = min(max(y, SEARCH_SIDE / 2) - SEARCH_SIDE / 2, max(plane.height - 7, SEARCH_SIDE) - SEARCH_SIDE);
        let candidate_count = comptime![size - 1];
        let mut nearest = Array::<u32>::new(candidate_count);
        search_nearest_blocks(guides, &plane, anchor_index, x, y, left, top, &mut nearest, candidate_count);

        for _ in 0..candidate_count {
            let best = reduce_min(nearest[0]);
            let is_taken = best == nearest[0];
            #[unroll]
            for i in 0..comptime![candidate_count - 1] {
                nearest[i] = select(is_taken, nearest[comptime![i + 1]], nearest[i]);
            }
            nearest[comptime![candidate_count - 1]] = select(is_taken, NO_KEY, nearest[comptime![candidate_count - 1]]);
            let replaced = reduce_min(min(worst[0], worst[comptime![per_lane - 1]]));
            let is_closer =
                f32::reinterpret(best) * fallback.spatial_match_penalty < f32::reinterpret(NO_KEY - replaced);
            #[unroll]
            for i in 0..per_lane {
                if worst[i] == replaced && is_closer {
                    let (best_x, best_y) = (left + best % SEARCH_SIDE, top + (best & 0xff) / SEARCH_SIDE);
                    block_positions[i] = pack_block_position(window.anchor, best_x, best_y);
                    worst[i] = NO_KEY;
                }
            }
        }
    }

    #[unroll]
    for i in 0..per_lane {
        let member = get_lane_index() + comptime![8 * i as u32];
        if member < comptime![size as u32] && get_group_index() < grid.columns {
            groups[(((layer * grid.rows + row) * grid.columns + column) * comptime![size as u32] + member) as usize] =
                block_positions[i];
        }
    }
}

/// The sum of squared differences of two blocks.
#[cube]
fn get_block_distance(samples: &[u32], first: u32, second: u32, stride: u32) -> f32 {
    let mut sum = 0.0f32;
    for row in 0..8u32 {
        let (a, b) =
            (read_row(samples, first + row * stride, 8usize), read_row(samples, second + row * stride, 8usize));
        #[unroll]
        for i in 0..8usize {
            sum += (a[i] - b[i]) * (a[i] - b[i]);
        }
    }
    sum
}

/// Fills `nearest`, in order, with the keys of the closest blocks on this lane's rows of the search window. The
/// block's corner is at (`block_x`, `block_y`) in the plane, and the window's at (`left`, `top`).
#[cube]
fn search_nearest_blocks(
    samples: &[u32],
    plane: &PlaneGroup,
    anchor_index: u32,
    block_x: u32,
    block_y: u32,
    left: u32,
    top: u32,
    nearest: &mut Array<u32>,
    #[comptime] candidate_count: usize,
) {
    let (anchor_x, anchor_y) = (block_x - left, block_y - top);
    // Corners past these are outside the plane.
    let (last_x, last_y) = (plane.width - 8 - left, plane.height - 8 - top);
    let side = comptime![SEARCH_SIDE as usize];
    #[unroll]
    for i in 0..candidate_count {
        nearest[i] = NO_KEY;
    }
    let mut sums = Array::<f32>::new(side);
    for row_batch in 0..SEARCH_SIDE / LANE_GROUP_SIZE {
        let y = row_batch * LANE_GROUP_SIZE + get_lane_index();
        let start = anchor_index - anchor_x - anchor_y * plane.stride + min(y, last_y) * plane.stride;
        #[unroll]
        for x in 0..side {
            sums[x] = 0.0;
        }
        for row in 0..8u32 {
            let block = read_row(samples, anchor_index + row * plane.stride, 8usize);
            let search_row = read_row(samples, start + row * plane.stride, comptime![side + 8]);
            #[unroll]
            for x in 0..side {
                #[unroll]
                for i in 0..8usize {
                    let difference = search_row[comptime![x + i]] - block[i];
                    sums[x] = fma(difference, difference, sums[x]);
                }
            }
        }
        #[unroll]
        for x in 0..SEARCH_SIDE {
            let is_valid = last_x >= x && y <= last_y && (anchor_x != x || y != anchor_y);
            let mut inserted =
                select(is_valid, make_sort_key(sums[comptime![x as usize]], y * SEARCH_SIDE + x), NO_KEY);
            #[unroll]
            for i in 0..candidate_count {
                let current = nearest[i];
                nearest[i] = min(current, inserted);
                inserted = max(current, inserted);
            }
        }
    }
}
