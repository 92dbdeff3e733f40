//! From a source frame and a residual to the output frame.

use cubecl::prelude::*;

use super::exposure::read_gain;
use super::layout::subsample_rows;
use super::residual_mean::{ResidualMean, read_mean};
use super::unpack::{OPPONENT, RGB_NOISE_GAIN};
use super::{ComponentLayout, DeviceFrame, PictureLayout, PlaneGroup, R2_STEP_X, R2_STEP_Y, SampleWidths};
use crate::format::{Model, Packing};
use crate::runtime::{Buffer, DeviceQueue, Read, Write, launch, parameters};

/// Samples are dithered where they differ by less than this many codes.
const LUMA_DITHER_THRESHOLD: f32 = 0.5;
/// Chroma is nearly constant in most areas, and its banding is less visible.
const CHROMA_DITHER_THRESHOLD: f32 = 0.1;
/// This many equal samples in a row or a column are a letterbox bar or a clipped area, which has no noise.
pub(super) const CONSTANT_RUN_LENGTH: u32 = 24;

/// How a residual is applied.
#[derive(Clone, Copy)]
pub struct OutputParams {
    /// The factor on each component's residual. Zero leaves the component bit-exact.
    pub gains: [f32; 3],
    pub dither: bool,
    pub skips_constant_runs: bool,
}

parameters! {
    /// One plane of the source and of the output.
    struct PackParams {
        /// Samples in a row, counting both of an interleaved pair.
        samples: u32,
        /// The strip's rows in this plane, and the first that it writes.
        first_row: u32,
        height: u32,
        first_output_row: u32,
        source_layout: ComponentLayout,
        output_layout: ComponentLayout,
        interlaced: u32,
        /// The source's zero code, the output's zero code, and the factor between source and output codes.
        source_pivot: f32,
        output_pivot: f32,
        scale: f32,
        max_code: f32,
        /// From each layer's residual to output codes.
        gain_0: f32,
        gain_1: f32,
        gain_2: f32,
        /// The difference between nearby samples, in output codes, at which the dither amplitude reaches zero.
        dither_threshold: f32,
        skips_constant_runs: u32,
        mean_set_offset: u32,
        slot: u32,
    }
}

pub(super) fn get_dither_threshold(is_chroma: bool) -> f32 {
    if is_chroma { CHROMA_DITHER_THRESHOLD } else { LUMA_DITHER_THRESHOLD }
}

/// Writes the strip's output rows of `output`. The residual is divided by the gains of `slot` in `picture_gains`.
pub fn enqueue_pack(
    queue: &mut DeviceQueue,
    source: &DeviceFrame,
    layout: &PictureLayout,
    (residual, residual_mean): (&Buffer, &ResidualMean),
    (picture_gains, slot): (&Buffer, u32),
    params: &OutputParams,
    output: &DeviceFrame,
) {
    let (from, to) = (&source.format, &output.format);
    let widths =
        SampleWidths { is_source_wide: from.depth > 8, is_output_wide: to.depth > 8, is_rgb: from.model == Model::Rgb };
    // An interleaved plane is written once, with U.
    let components = (0..from.get_component_count() + usize::from(from.alpha))
        .filter(|&component| component != 2 || from.packing == Packing::Planar);
    for component in components {
        let ((source_plane, source_layout), (output_plane, output_layout)) =
            (source.get_component(component), output.get_component(component));
        let is_chroma = from.is_chroma(component);
        let plane = if is_chroma { layout.planes[1].get_layer(component as u32 - 1) } else { layout.luma() };
        let scale = from.get_code_scale(component, to);
        let [gain_0, gain_1, gain_2] = match from.model {
            _ if component == from.get_component_count() => [0.0; 3],
            Model::Rgb => [0, 1, 2].map(|row| params.gains[row] * OPPONENT[row][component] / RGB_NOISE_GAIN.powi(2)),
            _ => [params.gains[component], 0.0, 0.0],
        }
        .map(|gain| gain * (scale * (1 << (from.depth - 8)) as f32));

        let shift = if is_chroma { from.chroma_shift.1 } else { 0 };
        let (rows, output_rows) = (subsample_rows(&layout.rows, shift), subsample_rows(&layout.output_rows, shift));
        let params = PackParams {
            samples: from.get_component_size(component).0 << source_layout.step_log2,
            first_row: rows.start,
            height: rows.len() as u32,
            first_output_row: output_rows.start,
            source_layout,
            output_layout,
            interlaced: source.interlaced.into(),
            source_pivot: from.get_zero_code(component),
            output_pivot: to.get_zero_code(component),
            scale,
            max_code: to.get_max_code(),
            gain_0,
            gain_1,
            gain_2,
            dither_threshold: if params.dither { get_dither_threshold(is_chroma) } else { 0.0 },
            skips_constant_runs: params.skips_constant_runs.into(),
            mean_set_offset: residual_mean.set_offset,
            slot,
        };
        launch!(
            queue,
            Pack,
            [params.samples.div_ceil(4), output_rows.len() as u32, 1],
            pack_plane {
                source: Read(&source_plane),
                residual: Read(residual),
                means: Read(&residual_mean.means),
                picture_gains: Read(picture_gains),
                output: Write(&output_plane),
                plane,
                params,
            },
            widths
        );
    }
}

/// Each lane writes four samples.
#[cube]
fn pack_plane(
    source: &[u32],
    residual: &[f32],
    means: &[i32],
    picture_gains: &[f32],
    output: &mut [u32],
    plane: PlaneGroup,
    params: PackParams,
    #[comptime] widths: SampleWidths,
) {
    let (x, y) = (ABSOLUTE_POS_X * 4, params.first_output_row + CUBE_POS_Y);
    if x >= params.samples {
        terminate!();
    }
    let is_wide = comptime![widths.is_source_wide];
    let row = y - params.first_row;
    let field_row = select(row & 1 == 0, row / 2, plane.height - 1 - row / 2);
    let picture_row = select(params.interlaced != 0, field_row, row);
    let is_filtered = params.gain_0 != 0.0 || params.gain_1 != 0.0 || params.gain_2 != 0.0;
    let raw = read_quad(source, &params, x, y, is_wide);
    let constant_mask = find_constant_runs(source, &params, &raw, x, y, is_wide);

    let gain_0 = params.gain_0 / read_gain(picture_gains, params.slot, plane.component > 0);
    let chroma_gain = read_gain(picture_gains, params.slot, true);
    let (gain_1, gain_2) = (params.gain_1 / chroma_gain, params.gain_2 / chroma_gain);

    // For even samples, then odd ones.
    let mut mean_offsets = Sequence::<f32>::new();
    #[unroll]
    for parity in 0..2u32 {
        let component = plane.component + params.source_layout.get_layer(parity);
        let mut sum = gain_0 * read_mean(means, params.mean_set_offset, component);
        if comptime![widths.is_rgb] {
            sum += gain_1 * read_mean(means, params.mean_set_offset, 1)
                + gain_2 * read_mean(means, params.mean_set_offset, 2);
        }
        mean_offsets.push(sum);
    }

    let mut unrounded = Sequence::<f32>::new();
    let mut changed = Sequence::<bool>::new();
    #[unroll]
    for i in 0..4usize {
        let sample = x + i as u32;
        let layer = params.source_layout.get_layer(sample);
        let index = plane.get_index(0, layer, sample >> params.source_layout.step_log2, picture_row);
        let mut delta = gain_0 * residual[index as usize] - mean_offsets[comptime![i % 2]];
        if comptime![widths.is_rgb] {
            delta += gain_1 * residual[(index + plane.layer_step) as usize]
                + gain_2 * residual[(index + 2 * plane.layer_step) as usize];
        }
        changed.push(is_filtered && (constant_mask & comptime![1u32 << i]) == 0);
        let level = (f32::cast_from(raw[i] >> params.source_layout.shift) - params.source_pivot) * params.scale;
        unrounded.push(level + params.output_pivot + select(changed[i], delta, 0.0));
    }

    // Rounding causes banding only where the picture is nearly constant; elsewhere dither would only add noise.
    let spread = max(
        select(x + 2 < params.samples, f32::abs(unrounded[0] - unrounded[2]), 0.0),
        select(x + 3 < params.samples, f32::abs(unrounded[1] - unrounded[3]), 0.0),
    );
    let amplitude = clamp(2.0 - 2.0 * (spread + 1e-6) / max(params.dither_threshold, 1e-9), 0.0, 0.96);
    let mut codes = Sequence::<u32>::new();
    #[unroll]
    for i in 0..4usize {
        let dither =
            select(changed[i], amplitude * get_dither((x + i as u32) >> params.source_layout.step_log2, y), 0.0);
        let code =
            u32::cast_from(clamp(unrounded[i] + dither + 0.5, 0.0, params.max_code)) << params.output_layout.shift;
        codes.push(select(!changed[i] && params.scale == 1.0, raw[i], code));
    }
    let first = y * params.output_layout.stride + x;
    if comptime![widths.is_output_wide] {
        output[(first / 2) as usize] = codes[0] | (codes[1] << 16);
        output[(first / 2 + 1) as usize] = codes[2] | (codes[3] << 16);
    } else {
        output[(first / 4) as usize] = codes[0] | (codes[1] << 8) | (codes[2] << 16) | (codes[3] << 24);
    }
}

/// From -0.5 to 0.5, with little low-frequency energy.
#[cube]
fn get_dither(x: u32, y: u32) -> f32 {
    f32::cast_from((x * R2_STEP_X + y * R2_STEP_Y) & 0xffff) / 65536.0 - 0.5
}

#[cube]
fn read_quad(source: &[u32], params: &PackParams, x: u32, y: u32, #[comptime] is_wide: bool) -> Sequence<u32> {
    let per_word = comptime![if is_wide { 2u32 } else { 4u32 }];
    let first = (y * params.source_layout.stride + x) / per_word;
    let mut samples = Sequence::<u32>::new();
    #[unroll]
    for word in 0..comptime![4 / per_word] {
        let bits = source[(first + word) as usize];
        #[unroll]
        for i in 0..per_word {
            samples.push((bits >> comptime![i * 32 / per_word]) & comptime![(1u32 << (32 / per_word)) - 1]);
        }
    }
    samples
}

/// A bit for each of four samples that starts a run of equal ones in any direction.
#[cube]
fn find_constant_runs(
    source: &[u32],
    params: &PackParams,
    centre: &Sequence<u32>,
    x: u32,
    y: u32,
    #[comptime] is_wide: bool,
) -> u32 {
    let mut constant_mask = 0u32;
    for direction in 0..4 * params.skips_constant_runs {
        let is_horizontal = direction < 2;
        let (start, end) =
            (select(is_horizontal, x, y - params.first_row), select(is_horizontal, params.samples, params.height));
        let step = select(is_horizontal, 4u32, 1u32);
        let is_backward = direction % 2 == 0;
        let fits = select(is_backward, start >= CONSTANT_RUN_LENGTH, start + CONSTANT_RUN_LENGTH + step <= end);
        let mut equal_mask = select(fits, 15u32 & !constant_mask, 0u32);
        let mut distance = step;
        while equal_mask != 0 && distance <= CONSTANT_RUN_LENGTH {
            let position = select(is_backward, start - distance, start + distance);
            let other_x = select(is_horizontal, position, x);
            let other_y = select(is_horizontal, y, params.first_row + position);
            let other = read_quad(source, params, other_x, other_y, is_wide);
            #[unroll]
            for i in 0..4usize {
                equal_mask = select(other[i] == centre[i], equal_mask, equal_mask & comptime![!(1u32 << i)]);
            }
            distance += step;
        }
        constant_mask |= equal_mask;
    }
    constant_mask
}
