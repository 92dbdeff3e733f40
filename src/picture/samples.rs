//! Reading and writing 16-bit samples in kernels.

use cubecl::prelude::*;

use super::PlaneGroup;
use crate::kernel_math::lane_group::get_lane_index;

/// The bits of the float 32768, whose low 16 mantissa bits have a step of 1/256.
const FLOAT_32768: u32 = 0x4700_0000;

/// The low half of a word, in 8-bit units around mid-grey. Cheaper than a conversion.
#[cube]
fn convert_code_to_level(word: u32) -> f32 {
    f32::reinterpret((word & 0xffff) | FLOAT_32768) - 32896.0
}

#[cube]
pub fn read_sample(samples: &[u32], index: u32) -> f32 {
    convert_code_to_level(samples[(index >> 1) as usize] >> ((index & 1) * 16))
}

/// An even `count` of samples from any index. Reads up to one word beyond them.
#[cube]
pub fn read_row(samples: &[u32], index: u32, #[comptime] count: usize) -> Sequence<f32> {
    let (first, is_odd) = ((index >> 1) as usize, (index & 1) != 0);
    let mut words = Sequence::<u32>::new();
    let mut values = Sequence::<f32>::new();
    words.push(samples[first]);
    #[unroll]
    for i in 0..comptime![count / 2] {
        words.push(samples[first + comptime![i + 1]]);
        values.push(convert_code_to_level(select(is_odd, words[i] >> 16, words[i])));
        values.push(convert_code_to_level(select(is_odd, words[comptime![i + 1]], words[i] >> 16)));
    }
    values
}

/// This lane's row of the 8x8 block nearest to (`x`, `y`) that lies inside the plane's first layer.
#[cube]
pub fn read_block_row(samples: &[u32], plane: &PlaneGroup, slot: u32, x: f32, y: f32) -> Sequence<f32> {
    let index = plane.get_index(slot, 0, plane.clamp_block_x(x), plane.clamp_block_y(y) + get_lane_index());
    read_row(samples, index, 8usize)
}

/// Eight samples down from `index`.
#[cube]
pub fn read_column(samples: &[u32], index: u32, stride: u32) -> Sequence<f32> {
    let (first, shift) = (index >> 1, (index & 1) * 16);
    let mut values = Sequence::<f32>::new();
    #[unroll]
    for row in 0..8u32 {
        values.push(convert_code_to_level(samples[(first + row * (stride >> 1)) as usize] >> shift));
    }
    values
}

/// The word that holds two levels.
#[cube]
pub fn pack_sample_pair(first: f32, second: f32) -> u32 {
    convert_level_to_code(first) | (convert_level_to_code(second) << 16)
}

#[cube]
fn convert_level_to_code(level: f32) -> u32 {
    u32::cast_from(clamp(level * 256.0 + 32768.5, 0.0, 65535.0))
}

/// A sample of a caller's plane, 16 bits wide or 8.
#[cube]
pub fn read_raw(plane: &[u32], index: u32, #[comptime] is_wide: bool) -> u32 {
    if is_wide {
        (plane[(index >> 1) as usize] >> ((index & 1) * 16)) & 0xffff
    } else {
        (plane[(index >> 2) as usize] >> ((index & 3) * 8)) & 0xff
    }
}
