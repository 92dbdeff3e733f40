//! Detects whether the two fields of a frame show different moments. Much video that is flagged as interlaced is
//! progressive, and filtering its fields apart would halve the vertical resolution that the filters see.

use anyhow::Result;
use cubecl::prelude::*;

use crate::kernel_math::dct::transform_row;
use crate::kernel_math::lane_group::{LANE_GROUP_SIZE, get_group_index, get_lane_index, reduce_sum};
use crate::picture::{ComponentLayout, DeviceFrame, read_raw};
use crate::runtime::{DeviceQueue, Read, Readback, Write, launch, parameters};

/// A frame is filtered as fields if it or one of this many frames before it is combed. Each change starts a shot, so
/// a pause in the motion must not cause one.
pub const COMBING_HISTORY: usize = 32;
/// A lane averages this many columns, which reduces the noise and not the combing.
const LANE_COLUMNS: u32 = 4;
const BLOCK_WIDTH: u32 = LANE_COLUMNS * LANE_GROUP_SIZE;
const BLOCK_HEIGHT: u32 = 8;
/// The largest numbers of block columns and rows, and the fewest blocks that give a reliable result.
const MAX_GRID_SIZE: (u32, u32) = (24, 48);
const MIN_BLOCK_COUNT: u32 = 16;
/// In a combed block, the highest vertical frequency has this many times the energy of those near it. White noise
/// reaches that in about one block of 2000.
const MIN_ENERGY_RATIO: f32 = 7.0;
/// Added to the energy near it, in codes, so that rounding cannot look like combing.
const ENERGY_FLOOR: f32 = 0.25;
/// A combed frame has more than this fraction of combed blocks, and more than one.
const MIN_COMBED_FRACTION: f32 = 0.015;

parameters! {
    struct CombingParams {
        width: u32,
        height: u32,
        columns: u32,
        rows: u32,
        layout: ComponentLayout,
        /// From a lane's sum of stored samples to their mean code.
        scale: f32,
    }
}

/// Reads back a flag for each sampled block of the first component. `None` for a float frame, or one that is too small.
pub fn enqueue_find_combing(queue: &mut DeviceQueue, frame: &DeviceFrame) -> Result<Option<Readback>> {
    let (format, (plane, layout)) = (&frame.format, frame.get_component(0));
    let (columns, rows) =
        ((format.width / BLOCK_WIDTH).min(MAX_GRID_SIZE.0), (format.height / BLOCK_HEIGHT).min(MAX_GRID_SIZE.1));
    if format.is_float() || columns * rows < MIN_BLOCK_COUNT {
        return Ok(None);
    }
    let scale = 1.0 / (LANE_COLUMNS << layout.shift) as f32;
    let params = CombingParams { width: format.width, height: format.height, columns, rows, layout, scale };
    let (flags, is_wide) = (queue.acquire_buffer(4 * (columns * rows) as usize)?, format.depth > 8);
    let lane_counts = [columns * LANE_GROUP_SIZE, rows, 1];
    launch!(
        queue,
        CompareFrames,
        lane_counts,
        find_combing { plane: Read(&plane), flags: Write(&flags), params },
        is_wide
    );
    queue.enqueue_readback(&flags).map(Some)
}

/// `flags` is the data of the readback from [`enqueue_find_combing`].
pub fn is_combed(flags: &[u32]) -> bool {
    flags.iter().sum::<u32>() as f32 > (MIN_COMBED_FRACTION * flags.len() as f32).max(1.0)
}

#[cube]
fn find_combing(plane: &[u32], flags: &mut [u32], params: CombingParams, #[comptime] is_wide: bool) {
    let column = min(get_group_index(), params.columns - 1);
    let left = column * params.width / params.columns + get_lane_index() * LANE_COLUMNS;
    let top = CUBE_POS_Y * params.height / params.rows;
    let mut means = Sequence::<f32>::new();
    #[unroll]
    for row in 0..BLOCK_HEIGHT {
        let mut sum = 0u32;
        #[unroll]
        for offset in 0..LANE_COLUMNS {
            sum += read_raw(plane, params.layout.get_index(0u32, left + offset, top + row), is_wide);
        }
        means.push(f32::cast_from(sum) * params.scale);
    }
    let coefficients = transform_row(&means);
    // Alternating rows have no energy at even frequencies, while edges and noise have as much as at the odd ones.
    let nearby_energy =
        reduce_sum((coefficients[4] * coefficients[4] + coefficients[6] * coefficients[6]) / 2.0 + ENERGY_FLOOR);
    let is_combed = reduce_sum(coefficients[7] * coefficients[7]) > MIN_ENERGY_RATIO * nearby_energy;
    if get_lane_index() == 0 && get_group_index() < params.columns {
        flags[(CUBE_POS_Y * params.columns + column) as usize] = u32::cast_from(is_combed);
    }
}
