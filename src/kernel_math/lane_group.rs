//! Groups of eight adjacent lanes that exchange values by subgroup shuffles. The subgroup size must be at least 8.
//!
//! A shuffle needs every lane active, so kernels clamp excess groups onto valid work and guard only their stores.

use cubecl::prelude::*;

pub const LANE_GROUP_SIZE: u32 = 8;

/// This lane's index in its group.
#[cube]
pub fn get_lane_index() -> u32 {
    UNIT_POS_X % LANE_GROUP_SIZE
}

/// This group's index along the grid's x axis.
#[cube]
pub fn get_group_index() -> u32 {
    ABSOLUTE_POS_X / LANE_GROUP_SIZE
}

#[cube]
pub fn reduce_sum(value: f32) -> f32 {
    let pair = value + plane_shuffle_xor(value, 1);
    let quad = pair + plane_shuffle_xor(pair, 2);
    quad + plane_shuffle_xor(quad, 4)
}

#[cube]
pub fn reduce_min(value: u32) -> u32 {
    let pair = min(value, plane_shuffle_xor(value, 1));
    let quad = min(pair, plane_shuffle_xor(pair, 2));
    min(quad, plane_shuffle_xor(quad, 4))
}

/// The value of the lane at `offset` from this one. Meaningful only if that lane is in the same subgroup.
#[cube]
pub fn shuffle_relative(value: f32, offset: i32) -> f32 {
    plane_shuffle(value, (UNIT_POS_PLANE as i32 + offset) as u32 & (PLANE_DIM - 1))
}

/// Transposes an 8x8 block of which each lane holds eight values.
#[cube]
pub fn transpose_block(values: &Sequence<f32>) -> Sequence<f32> {
    swap_index_bit(&swap_index_bit(&swap_index_bit(values, 1usize), 2usize), 4usize)
}

/// Exchanges one bit of the lane number with the same bit of the value's index.
#[cube]
fn swap_index_bit(values: &Sequence<f32>, #[comptime] bit: usize) -> Sequence<f32> {
    let is_upper_lane = (UNIT_POS_X & comptime![bit as u32]) != 0;
    let mut received = Sequence::<f32>::new();
    let mut swapped = Sequence::<f32>::new();
    #[unroll]
    for i in 0..8usize {
        if comptime![i & bit == 0] {
            let sent = select(is_upper_lane, values[i], values[comptime![i | bit]]);
            received.push(plane_shuffle_xor(sent, comptime![bit as u32]));
            swapped.push(select(is_upper_lane, received[i], values[i]));
        } else {
            received.push(received[comptime![i ^ bit]]);
            swapped.push(select(is_upper_lane, values[i], received[i]));
        }
    }
    swapped
}
