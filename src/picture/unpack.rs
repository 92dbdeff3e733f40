//! From a frame in the caller's format to a picture.

use cubecl::prelude::*;

use super::exposure::read_gain;
use super::layout::subsample_rows;
use super::samples::read_raw;
use super::{ComponentLayout, DeviceFrame, PictureLayout, PictureRing, PlaneGroup, SampleWidths};
use crate::format::{Format, Model};
use crate::runtime::{Buffer, DeviceQueue, Read, Write, launch, parameters};

/// The length of the `max_sad` buffer. Several words reduce contention between atomics.
pub const MAX_SAD_WORDS: u32 = 256;

/// Rows are Y, U and V; columns are G, B and R. Orthogonal, with rows of equal length.
pub(super) const OPPONENT: [[f32; 3]; 3] =
    [[1.0 / 3.0, 1.0 / 3.0, 1.0 / 3.0], [0.0, -0.408_248_3, 0.408_248_3], [-0.471_404_52, 0.235_702_26, 0.235_702_26]];
/// The length of those rows, which is the factor on the sigma of independent noise on R, G and B.
pub(super) const RGB_NOISE_GAIN: f32 = 0.577_350_26;

/// The factor from a sigma in the samples of `format` to the sigma in a picture.
pub fn get_noise_gain(format: &Format) -> f32 {
    format.get_level_scale() * if format.model == Model::Rgb { RGB_NOISE_GAIN } else { 1.0 }
}

/// The largest mean absolute difference in the `max_sad` words of [`enqueue_unpack`], in 8-bit units.
pub fn decode_peak_difference(max_sad: &[u32]) -> f32 {
    max_sad.iter().copied().max().unwrap_or(0) as f32 / (8.0 * 256.0)
}

parameters! {
    /// The part of a source's planes that one [`PlaneGroup`] holds.
    struct UnpackParams {
        width: u32,
        height: u32,
        first_row: u32,
        source_layout: ComponentLayout,
        /// The left shift that aligns a sample to the top of 16 bits.
        shift: u32,
        interlaced: u32,
        slot: u32,
        previous_slot: u32,
    }
}

/// Fills `slot`, scaled by its entry of [`super::Exposure::gains`], and raises a word of `max_sad` to the
/// largest sum of absolute differences between eight of its samples and those of `previous_slot`.
/// An interlaced source needs [`PictureLayout::to_field_layout`].
pub fn enqueue_unpack(
    queue: &mut DeviceQueue,
    source: &DeviceFrame,
    layout: &PictureLayout,
    ring: &PictureRing,
    [slot, previous_slot]: [u32; 2],
    gains: &Buffer,
    max_sad: &Buffer,
) {
    let format = &source.format;
    let widths =
        SampleWidths { is_source_wide: format.depth > 8, is_output_wide: true, is_rgb: format.model == Model::Rgb };
    let [first_plane, second_plane, third_plane] =
        [0, 1, 2].map(|component: usize| source.get_component(component.min(format.get_component_count() - 1)).0);
    for &plane in &layout.planes {
        let component = plane.component as usize;
        let (_, source_layout) = source.get_component(component);
        let rows = subsample_rows(&layout.rows, if format.is_chroma(component) { format.chroma_shift.1 } else { 0 });
        let params = UnpackParams {
            width: format.get_component_size(component).0,
            height: rows.len() as u32,
            first_row: rows.start,
            source_layout,
            shift: 16 - format.depth - source_layout.shift,
            interlaced: u32::from(source.interlaced && rows.len() > 1),
            slot,
            previous_slot,
        };
        launch!(
            queue,
            Unpack,
            [plane.stride / 8, plane.height, plane.layers],
            unpack_plane {
                first_plane: Read(&first_plane),
                second_plane: Read(&second_plane),
                third_plane: Read(&third_plane),
                gains: Read(gains),
                samples: Write(&ring.samples),
                max_sad: Write(max_sad),
                plane,
                params,
            },
            widths
        );
    }
}

#[cube]
fn mirror_position(position: u32, size: u32) -> u32 {
    let mut mirrored = position;
    if position >= size {
        // Exact at these sizes, and lavapipe divides integers one lane at a time.
        let periods = u32::cast_from((f32::cast_from(position) + 0.5) / f32::cast_from(2 * size));
        let folded = position - periods * 2 * size;
        mirrored = min(folded, 2 * size - 1 - folded);
    }
    mirrored
}

/// Each lane makes eight samples.
#[cube]
fn unpack_plane(
    first_plane: &[u32],
    second_plane: &[u32],
    third_plane: &[u32],
    gains: &[f32],
    samples: &mut [Vector<u32, Const<4>>],
    max_sad: &mut [Atomic<u32>],
    plane: PlaneGroup,
    params: UnpackParams,
    #[comptime] widths: SampleWidths,
) {
    let (x, y, layer) = (ABSOLUTE_POS_X * 8, CUBE_POS_Y, CUBE_POS_Z);
    if x >= plane.stride {
        terminate!();
    }
    let mut row = mirror_position(y, params.height);
    if params.interlaced != 0 {
        // Each field is mirror-padded to the middle of the plane.
        let is_top = 2 * y < plane.height;
        let field_rows = (params.height + u32::cast_from(is_top)) / 2;
        row = 2 * mirror_position(select(is_top, y, plane.height - 1 - y), field_rows) + u32::cast_from(!is_top);
    }
    let mut indices = Sequence::<u32>::new();
    #[unroll]
    for i in 0..8u32 {
        let column = mirror_position(x + i, params.width);
        indices.push(params.source_layout.get_index(layer, column, params.first_row + row));
    }

    let component = plane.component + layer;
    let mut words = Vector::<u32, Const<4>>::new(0u32);
    if comptime![widths.is_rgb] {
        #[unroll]
        for i in 0..8usize {
            let green = read_centred(first_plane, indices[i], params.shift, widths);
            let blue = read_centred(second_plane, indices[i], params.shift, widths);
            let red = read_centred(third_plane, indices[i], params.shift, widths);
            let mixed = green * get_opponent_weight(component, 0usize)
                + blue * get_opponent_weight(component, 1usize)
                + red * get_opponent_weight(component, 2usize);
            let bits = u32::cast_from(mixed + 32768.5) << comptime![i as u32 % 2 * 16];
            words.insert(comptime![i / 2], words.extract(comptime![i / 2]) | bits);
        }
    } else if component == 0 {
        words = read_widened(first_plane, &indices, params.shift, widths);
    } else if component == 1 {
        words = read_widened(second_plane, &indices, params.shift, widths);
    } else {
        words = read_widened(third_plane, &indices, params.shift, widths);
    }

    let pivot = select(comptime![widths.is_rgb] && component > 0, 32768.0f32, 0.0f32);
    if params.previous_slot != params.slot {
        // With the previous picture's gain, so that a duplicate frame has no difference.
        let current = scale_codes(words, read_gain(gains, params.previous_slot, component > 0), pivot);
        let previous = samples[(plane.get_index(params.previous_slot, layer, x, y) / 8) as usize];
        let mut sad = 0u32;
        #[unroll]
        for i in 0..8usize {
            let current_code = (current.extract(comptime![i / 2]) >> comptime![i as u32 % 2 * 16]) & 0xffff;
            let previous_code = (previous.extract(comptime![i / 2]) >> comptime![i as u32 % 2 * 16]) & 0xffff;
            sad += max(current_code, previous_code) - min(current_code, previous_code);
        }
        if sad > max_sad[(y % MAX_SAD_WORDS) as usize].load() {
            max_sad[(y % MAX_SAD_WORDS) as usize].fetch_max(sad);
        }
    }
    samples[(plane.get_index(params.slot, layer, x, y) / 8) as usize] =
        scale_codes(words, read_gain(gains, params.slot, component > 0), pivot);
}

/// Multiplies the distance of eight codes from `pivot` by `gain`, with saturation.
#[cube]
fn scale_codes(words: Vector<u32, Const<4>>, gain: f32, pivot: f32) -> Vector<u32, Const<4>> {
    let mut scaled = words;
    if gain != 1.0 {
        #[unroll]
        for i in 0..4usize {
            let low = (f32::cast_from(words.extract(i) & 0xffff) - pivot) * gain + pivot + 0.5;
            let high = (f32::cast_from(words.extract(i) >> 16) - pivot) * gain + pivot + 0.5;
            scaled.insert(
                i,
                u32::cast_from(clamp(low, 0.0, 65535.0)) | (u32::cast_from(clamp(high, 0.0, 65535.0)) << 16),
            );
        }
    }
    scaled
}

#[cube]
fn read_widened(
    source: &[u32],
    indices: &Sequence<u32>,
    shift: u32,
    #[comptime] widths: SampleWidths,
) -> Vector<u32, Const<4>> {
    let mut words = Vector::<u32, Const<4>>::new(0u32);
    #[unroll]
    for i in 0..4usize {
        let low = read_raw(source, indices[comptime![2 * i]], comptime![widths.is_source_wide]) << shift;
        let high = read_raw(source, indices[comptime![2 * i + 1]], comptime![widths.is_source_wide]) << shift;
        words.insert(i, (low & 0xffff) | (high << 16));
    }
    words
}

#[cube]
fn read_centred(source: &[u32], index: u32, shift: u32, #[comptime] widths: SampleWidths) -> f32 {
    f32::cast_from((read_raw(source, index, comptime![widths.is_source_wide]) << shift) & 0xffff) - 32768.0
}

#[cube]
fn get_opponent_weight(component: u32, #[comptime] colour: usize) -> f32 {
    let chroma = select(component == 1, comptime![OPPONENT[1][colour]], comptime![OPPONENT[2][colour]]);
    select(component == 0, comptime![OPPONENT[0][colour]], chroma)
}
