//! IEEE 754 half precision through integer operations, since a device need not have 16-bit floats.

use cubecl::prelude::*;

/// The value of the lowest bit of a subnormal half.
const SUBNORMAL_STEP: f32 = 1.0 / 16_777_216.0;
const MIN_NORMAL: f32 = 1024.0 * SUBNORMAL_STEP;
const MAX_FINITE: f32 = 65504.0;
/// The difference between the two formats' exponent biases, at the position of a single's exponent.
const BIAS_BITS: u32 = (127 - 15) << 23;

/// `bits` must be a finite half.
#[cube]
pub fn convert_from_half(bits: u32) -> f32 {
    let magnitude_bits = bits & 0x7fff;
    let normal = f32::reinterpret((magnitude_bits << 13) + BIAS_BITS);
    let magnitude = select(magnitude_bits < 1024, f32::cast_from(magnitude_bits) * SUBNORMAL_STEP, normal);
    select(bits > 0x7fff, -magnitude, magnitude)
}

/// The nearest finite half; a tie rounds away from zero.
#[cube]
pub fn convert_to_half(value: f32) -> u32 {
    let magnitude = min(f32::abs(value), MAX_FINITE);
    let normal = (u32::reinterpret(max(magnitude, MIN_NORMAL)) - BIAS_BITS + 0x1000) >> 13;
    let subnormal = u32::cast_from(min(magnitude, MIN_NORMAL) / SUBNORMAL_STEP + 0.5);
    select(magnitude < MIN_NORMAL, subnormal, normal) | select(value < 0.0, 0x8000u32, 0u32)
}
