//! Converts float frames to 16-bit frames for the filters, and adds the change that those make to the float samples.
//!
//! A sample becomes a level, which is 1 for white: linear light through a square root, other samples as they are.
//! Levels map linearly to codes, and those out of range are clipped for the filters only. Compressing them instead
//! would make noiseless detail, which the noise estimate takes as evidence that the whole picture is clean.

use anyhow::Result;
use cubecl::prelude::*;

use super::samples::read_raw;
use super::{ComponentLayout, DeviceFrame};
use crate::format::{FLOAT_LEVEL_SCALE, FLOAT_MARGIN, SampleType};
use crate::kernel_math::half::{convert_from_half, convert_to_half};
use crate::kernel_math::lane_group::{LANE_GROUP_SIZE, get_lane_index, reduce_sum};
use crate::runtime::{Buffer, DeviceQueue, Read, Write, launch, parameters};

const CODES_PER_LEVEL: f32 = 255.0 * 256.0 * FLOAT_LEVEL_SCALE;
/// Added to linear light before the square root, which limits the slope at black to about that of sRGB.
const LINEAR_OFFSET: f32 = 0.002;
/// The scale is measured on this many columns and rows of samples.
const GRID_SIDE: u32 = 32;
/// The range starts to widen when this fraction of a frame is beyond one end, and covers it from twice this fraction.
/// Smaller highlights stay clipped, because widening attenuates the noise in the shadows.
const MIN_OUTSIDE_FRACTION: f32 = 0.25;
/// A sample of this magnitude could overflow in calculations, so it is treated like an infinite one.
const MAX_MAGNITUDE: f32 = 1e30;

/// The compile-time variant of the kernels.
#[derive(Clone, Copy, Hash)]
struct FloatType {
    is_half: bool,
    is_linear: bool,
}

parameters! {
    struct FloatPlane {
        width: u32,
        height: u32,
        layout: ComponentLayout,
        /// The stride of the 16-bit frame, in samples.
        code_stride: u32,
    }
}

/// The factor on one frame's levels, then the offset added to them, as floats on the device.
#[derive(Clone)]
pub struct FloatScale(pub Buffer);

fn describe_plane(source: &DeviceFrame, component: usize) -> (Buffer, FloatPlane, FloatType) {
    let (format, (buffer, layout)) = (&source.format, source.get_component(component));
    let code_stride = format.get_integer_format().planes()[0].stride as u32 / 2;
    let float_type =
        FloatType { is_half: format.depth == 16, is_linear: format.sample_type == SampleType::LinearFloat };
    (buffer, FloatPlane { width: format.width, height: format.height, layout, code_stride }, float_type)
}

impl FloatScale {
    /// The scale depends on this frame alone, so equal frames and chunks agree. Unless `is_adaptive`, it changes nothing.
    pub fn enqueue_measure(queue: &mut DeviceQueue, source: &DeviceFrame, is_adaptive: bool) -> Result<Self> {
        let ((_, plane, float_type), buffer) = (describe_plane(source, 0), queue.acquire_buffer(8)?);
        let planes =
            [0, 1, 2].map(|component: usize| source.get_component(component % source.format.get_component_count()).0);
        let [green, blue, red] = planes.each_ref().map(Read);
        let (scale, is_adaptive) = (Write(&buffer), u32::from(is_adaptive));
        launch!(
            queue,
            Unpack,
            [LANE_GROUP_SIZE, 1, 1],
            measure_scale { green, blue, red, scale, plane, is_adaptive },
            float_type
        );
        Ok(Self(buffer))
    }

    /// The 16-bit frame of `source`, without alpha.
    pub fn enqueue_encode(&self, queue: &mut DeviceQueue, source: &DeviceFrame) -> Result<DeviceFrame> {
        let format = source.format.get_integer_format();
        let buffer = queue.acquire_initialized_buffer(format.get_frame_bytes())?;
        let encoded = DeviceFrame { buffer, format, interlaced: source.interlaced };
        for component in 0..format.get_component_count() {
            let ((samples, plane, float_type), codes) =
                (describe_plane(source, component), encoded.get_component(component).0);
            let (samples, scale, codes) = (Read(&samples), Read(&self.0), Write(&codes));
            let lane_counts = [plane.width.div_ceil(2), plane.height, 1];
            launch!(queue, Unpack, lane_counts, encode_plane { samples, scale, codes, plane }, float_type);
        }
        Ok(encoded)
    }

    /// `source` with the change from `encoded` to `filtered`. A sample whose code has not changed keeps its bits.
    pub fn enqueue_decode(
        &self,
        queue: &mut DeviceQueue,
        source: &DeviceFrame,
        encoded: &DeviceFrame,
        filtered: &DeviceFrame,
    ) -> Result<DeviceFrame> {
        let format = source.format;
        let output =
            DeviceFrame { buffer: queue.acquire_initialized_buffer(format.get_frame_bytes())?, ..source.clone() };
        for component in 0..format.get_component_count() + usize::from(format.alpha) {
            let (samples, plane, float_type) = describe_plane(source, component);
            // Alpha has no codes, so any plane is compared with itself.
            let [codes, filtered_codes] = match component < format.get_component_count() {
                true => [encoded, filtered].map(|frame| frame.get_component(component).0),
                false => [encoded, encoded].map(|frame| frame.get_component(0).0),
            };
            launch!(
                queue,
                Pack,
                [plane.width.div_ceil(2), plane.height, 1],
                decode_plane {
                    samples: Read(&samples),
                    scale: Read(&self.0),
                    codes: Read(&codes),
                    filtered_codes: Read(&filtered_codes),
                    output: Write(&output.get_component(component).0),
                    plane,
                },
                float_type
            );
        }
        Ok(output)
    }
}

#[cube]
fn read_bits(samples: &[u32], plane: &FloatPlane, x: u32, y: u32, #[comptime] float_type: FloatType) -> u32 {
    let index = plane.layout.get_index(0u32, x, y);
    if comptime![float_type.is_half] { read_raw(samples, index, true) } else { samples[index as usize] }
}

/// Tests the bits, because shader compilers may assume that no float is infinite or NaN.
#[cube]
fn is_ordinary(bits: u32, #[comptime] float_type: FloatType) -> bool {
    if comptime![float_type.is_half] {
        (bits & 0x7fff) < 0x7c00
    } else {
        (bits & 0x7fff_ffff) < comptime![MAX_MAGNITUDE.to_bits()]
    }
}

/// The level of a sample; 0 unless it [`is_ordinary`].
#[cube]
fn convert_to_level(bits: u32, #[comptime] float_type: FloatType) -> f32 {
    let safe_bits = select(is_ordinary(bits, float_type), bits, 0u32);
    let mut level = f32::reinterpret(safe_bits);
    if comptime![float_type.is_half] {
        level = convert_from_half(safe_bits);
    }
    if comptime![float_type.is_linear] {
        let magnitude = (f32::sqrt(f32::abs(level) + LINEAR_OFFSET) - comptime![LINEAR_OFFSET.sqrt()])
            / comptime![get_root_range()];
        level = select(level < 0.0, -magnitude, magnitude);
    }
    level
}

#[cube]
fn read_level(samples: &[u32], plane: &FloatPlane, x: u32, y: u32, #[comptime] float_type: FloatType) -> f32 {
    convert_to_level(read_bits(samples, plane, x, y, float_type), float_type)
}

#[cube]
fn convert_from_level(level: f32, #[comptime] float_type: FloatType) -> u32 {
    let mut value = level;
    if comptime![float_type.is_linear] {
        let root = f32::abs(level) * comptime![get_root_range()];
        value = level * comptime![get_root_range()] * (root + comptime![2.0 * LINEAR_OFFSET.sqrt()]);
    }
    if comptime![float_type.is_half] { convert_to_half(value) } else { u32::reinterpret(value) }
}

/// The increase of the square root from black to white.
fn get_root_range() -> f32 {
    (1.0 + LINEAR_OFFSET).sqrt() - LINEAR_OFFSET.sqrt()
}

#[cube]
fn convert_level_to_code(level: f32, scale: &[f32]) -> u32 {
    u32::cast_from(clamp((level * scale[0] + scale[1] + FLOAT_MARGIN) * CODES_PER_LEVEL + 0.5, 0.0, 65535.0))
}

/// How far to move one end of the range, from the lanes' sums of the count and of ln(1 + excess) beyond it.
#[cube]
fn get_range_extension(lane_count: f32, lane_log_sum: f32) -> f32 {
    let count = reduce_sum(lane_count);
    let weight = clamp(count / comptime![(GRID_SIDE * GRID_SIDE) as f32 * MIN_OUTSIDE_FRACTION] - 1.0, 0.0, 1.0);
    // A geometric mean, so that a few extreme samples do not dominate.
    2.0 * weight * (f32::exp(reduce_sum(lane_log_sum) / max(count, 1.0)) - 1.0)
}

#[cube]
fn measure_scale(
    green: &[u32],
    blue: &[u32],
    red: &[u32],
    scale: &mut [f32],
    plane: FloatPlane,
    is_adaptive: u32,
    #[comptime] float_type: FloatType,
) {
    let mut counts = Array::<f32>::new(2usize);
    let mut log_sums = Array::<f32>::new(2usize);
    #[unroll]
    for end in 0..2usize {
        counts[end] = 0.0;
        log_sums[end] = 0.0;
    }
    for row in 0..GRID_SIDE * is_adaptive {
        #[unroll]
        for step in 0..comptime![GRID_SIDE / LANE_GROUP_SIZE] {
            let x = (2 * (step * LANE_GROUP_SIZE + get_lane_index()) + 1) * plane.width / comptime![2 * GRID_SIDE];
            let y = (2 * row + 1) * plane.height / comptime![2 * GRID_SIDE];
            let (green, blue, red) = (
                read_level(green, &plane, x, y, float_type),
                read_level(blue, &plane, x, y, float_type),
                read_level(red, &plane, x, y, float_type),
            );
            #[unroll]
            for end in 0..2usize {
                let excess =
                    if comptime![end == 0] { -min(min(green, blue), red) } else { max(max(green, blue), red) - 1.0 };
                // A ramp keeps the scale continuous, and noise within the margin hardly counts.
                let weight = clamp(excess / FLOAT_MARGIN - 0.5, 0.0, 1.0);
                counts[end] += weight;
                log_sums[end] += weight * f32::ln(1.0 + max(excess, 0.0));
            }
        }
    }
    let (below, above) = (get_range_extension(counts[0], log_sums[0]), get_range_extension(counts[1], log_sums[1]));
    if UNIT_POS_X == 0 {
        let factor = select(below + above > 0.0, 1.0 / (1.0 + below + above), 1.0f32);
        scale[0] = factor;
        scale[1] = below * factor;
    }
}

/// A sample that is not ordinary takes the mean of its ordinary neighbours, so that it does not disturb them.
#[cube]
fn read_filled_level(samples: &[u32], plane: &FloatPlane, x: u32, y: u32, #[comptime] float_type: FloatType) -> f32 {
    let bits = read_bits(samples, plane, x, y, float_type);
    let mut level = convert_to_level(bits, float_type);
    if !is_ordinary(bits, float_type) {
        let mut count = 0.0f32;
        for other_y in max(y, 1) - 1..min(y + 2, plane.height) {
            for other_x in max(x, 1) - 1..min(x + 2, plane.width) {
                let other_bits = read_bits(samples, plane, other_x, other_y, float_type);
                level += convert_to_level(other_bits, float_type);
                count += f32::cast_from(is_ordinary(other_bits, float_type));
            }
        }
        level /= max(count, 1.0);
    }
    level
}

/// Each lane converts two samples.
#[cube]
fn encode_plane(
    samples: &[u32],
    scale: &[f32],
    codes: &mut [u32],
    plane: FloatPlane,
    #[comptime] float_type: FloatType,
) {
    let (x, y) = (ABSOLUTE_POS_X * 2, CUBE_POS_Y);
    if x < plane.width {
        let left = read_filled_level(samples, &plane, x, y, float_type);
        let right = read_filled_level(samples, &plane, min(x + 1, plane.width - 1), y, float_type);
        codes[((y * plane.code_stride + x) / 2) as usize] =
            convert_level_to_code(left, scale) | (convert_level_to_code(right, scale) << 16);
    }
}

/// Each lane writes two samples.
#[cube]
fn decode_plane(
    samples: &[u32],
    scale: &[f32],
    codes: &[u32],
    filtered_codes: &[u32],
    output: &mut [u32],
    plane: FloatPlane,
    #[comptime] float_type: FloatType,
) {
    let (x, y) = (ABSOLUTE_POS_X * 2, CUBE_POS_Y);
    if x >= plane.width {
        terminate!();
    }
    let mut results = Sequence::<u32>::new();
    #[unroll]
    for i in 0..2u32 {
        let column = min(x + i, plane.width - 1);
        let (bits, index) = (read_bits(samples, &plane, column, y, float_type), y * plane.code_stride + column);
        let (code, filtered_code) = (read_raw(codes, index, true), read_raw(filtered_codes, index, true));
        let change = (f32::cast_from(filtered_code) - f32::cast_from(code)) / CODES_PER_LEVEL;
        let changed_bits = convert_from_level(convert_to_level(bits, float_type) + change / scale[0], float_type);
        results.push(select(code != filtered_code && is_ordinary(bits, float_type), changed_bits, bits));
    }
    let first = plane.layout.get_index(0u32, x, y);
    if comptime![float_type.is_half] {
        output[(first / 2) as usize] = results[0] | (results[1] << 16);
    } else {
        output[first as usize] = results[0];
        output[(first + 1) as usize] = results[1];
    }
}
