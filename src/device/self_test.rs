//! A known-answer test, run when a device opens: a broken driver can fail without reporting an error.

use anyhow::Result;
use cubecl::prelude::*;

use crate::error::require;
use crate::kernel_math::lane_group::{LANE_GROUP_SIZE, get_group_index, get_lane_index, reduce_sum, shuffle_relative};
use crate::runtime::{DeviceQueue, WORKGROUP_SIZE, Write, launch};

#[cube]
fn sum_lane_groups(totals: &mut [Atomic<u32>], step: u32) {
    let value = f32::cast_from(UNIT_POS_X * step);
    let previous = select(get_lane_index() > 0, shuffle_relative(value, -1), 0.0);
    totals[get_group_index() as usize].fetch_add(u32::cast_from(reduce_sum(value) + previous));
}

pub fn run_self_test(queue: &mut DeviceQueue) -> Result<()> {
    let (group_count, step) = (WORKGROUP_SIZE / LANE_GROUP_SIZE, 3u32);
    let totals = queue.allocate_zeroed(group_count as usize)?;
    launch!(queue, Test, [WORKGROUP_SIZE, 1, 1], sum_lane_groups { totals: Write(&totals), step });
    let readback = queue.enqueue_readback(&totals)?;
    queue.finish()?;
    let sum_lanes = |group: u32, lane_count: u32| (0..lane_count).map(|lane| (group * 8 + lane) * step).sum::<u32>();
    let expected: Vec<u32> = (0..group_count).map(|group| 8 * sum_lanes(group, 8) + sum_lanes(group, 7)).collect();
    let is_correct = queue.get_readback_data(&readback) == expected;
    require!(is_correct, Device, "the self-test kernel returned incorrect values; update the driver");
    Ok(())
}
