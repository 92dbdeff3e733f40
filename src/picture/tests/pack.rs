use fastrand::Rng;

use super::{Frame, get_row_order, iter_formats, make_strips};
use crate::format::{Model, Packing};
use crate::picture::pack::{CONSTANT_RUN_LENGTH, get_dither_threshold};
use crate::picture::unpack::{OPPONENT, RGB_NOISE_GAIN};
use crate::picture::{OutputParams, PictureLayout, ResidualMean, enqueue_pack};
use crate::testing::{Clip, assert_close, generate_uniform, iter_points, open_test_queue, read_buffer, upload_values};

/// One plane of the source, within one strip.
struct Reference<'a> {
    frame: &'a Frame,
    plane: usize,
    width: u32,
    is_alpha: bool,
    is_chroma: bool,
    interlaced: bool,
    rows: Vec<u32>,
    strip: &'a PictureLayout,
    residual: &'a [f32],
    params: &'a OutputParams,
    output_depth: u32,
}

impl Reference<'_> {
    fn is_interleaved(&self) -> bool {
        self.is_chroma && self.frame.format.packing != Packing::Planar
    }

    /// Horizontal runs are tested at every fourth sample.
    fn is_in_constant_run(&self, x: u32, y: u32) -> bool {
        let run = CONSTANT_RUN_LENGTH as i32;
        [(-4, 0), (4, 0), (0, -1), (0, 1)].into_iter().any(|(dx, dy): (i32, i32)| {
            (1..=run / (dx + dy).abs()).all(|step| {
                let (other_x, other_y) = (x.wrapping_add_signed(dx * step), y.wrapping_add_signed(dy * step));
                (dx == 0 || other_x | 3 < self.width)
                    && self.rows.contains(&other_y)
                    && self.frame.get_code(self.plane, other_x, other_y) == self.frame.get_code(self.plane, x, y)
            })
        })
    }

    /// In 8-bit units; `None` for a sample that is unchanged.
    fn get_delta(&self, x: u32, y: u32) -> Option<f64> {
        let (format, gains) = (self.frame.format, self.params.gains);
        if self.is_alpha || self.params.skips_constant_runs && self.is_in_constant_run(x, y) {
            return None;
        }
        // Mirrored copies lie below a row, or above it in the bottom field.
        let mut rows = (0..self.rows.len() as u32).filter(|&row| self.rows[row as usize] == y);
        let row = if self.interlaced && y % 2 == 1 { rows.next_back() } else { rows.next() }.unwrap();
        let term = |component: usize, x: u32, gain: f32| {
            let index = self.strip.planes[component.min(1)].get_index(0, component.saturating_sub(1) as u32, x, row);
            (gain != 0.0).then(|| f64::from(gain * self.residual[index as usize]))
        };
        if format.model == Model::Rgb {
            let terms = (0..3).filter_map(|i| term(i, x, gains[i] * OPPONENT[i][self.plane] / RGB_NOISE_GAIN.powi(2)));
            terms.reduce(|a, b| a + b)
        } else if self.is_interleaved() {
            term(1 + usize::from((x % 2 == 1) == (format.packing == Packing::Uv)), x / 2, gains[1])
        } else {
            term(self.plane, x, gains[self.plane])
        }
    }

    /// In output codes, before dither and rounding.
    fn get_unrounded(&self, x: u32, y: u32) -> f64 {
        let (format, codes) = (self.frame.format, |depth: u32| f64::from(1 << depth));
        let (from, to) = (codes(format.depth), codes(self.output_depth));
        let is_full_range = format.full_range || format.model == Model::Rgb || self.is_alpha;
        let scale = if is_full_range { (to - 1.0) / (from - 1.0) } else { to / from };
        let zero = if self.is_chroma { 0.5 } else { 0.0 };
        let code =
            f64::from(self.frame.get_code(self.plane, x, y)) + self.get_delta(x, y).unwrap_or(0.0) * from / 256.0;
        (code - zero * from) * scale + zero * to
    }

    /// The amplitude decreases as the lane's four samples differ more.
    fn get_dither(&self, x: u32, y: u32) -> f64 {
        if !self.params.dither || self.get_delta(x, y).is_none() {
            return 0.0;
        }
        let pairs = (x / 4 * 4..x / 4 * 4 + 2).filter(|left| left + 2 < self.width);
        let spread =
            pairs.map(|left| (self.get_unrounded(left, y) - self.get_unrounded(left + 2, y)).abs()).fold(0.0, f64::max);
        let amplitude = (2.0 - 2.0 * spread / f64::from(get_dither_threshold(self.is_chroma))).clamp(0.0, 0.96);
        let column = x >> u32::from(self.is_interleaved());
        amplitude * ((f64::from(column * 49471 + y * 37345) / 65536.0).fract() - 0.5)
    }
}

/// Means are taken over whole groups of four columns.
fn remove_means(strip: &PictureLayout, residual: &mut [f32]) {
    for layer in Clip::iter_layers(&strip.planes) {
        let samples = &mut residual[layer.offset as usize..][..layer.layer_step as usize];
        let width = layer.width / 4 * 4;
        let sum: f64 =
            iter_points(width, layer.height).map(|(x, y)| f64::from(samples[(y * layer.stride + x) as usize])).sum();
        samples.iter_mut().for_each(|sample| *sample -= sum as f32 / (width * layer.height) as f32);
    }
}

const DITHERED: OutputParams = OutputParams { gains: [1.0; 3], dither: true, skips_constant_runs: false };

fn check_against_reference(depth: Option<u32>, params: OutputParams, interlaced: bool) {
    let (queue, rng) = (&mut open_test_queue(), &mut Rng::with_seed(3));
    let picture_gains = upload_values(queue, &[9.0f32, 9.0, 1.0, -0.5]);
    for format in iter_formats() {
        let output_format = format.with_output_depth(depth.map(|depth| depth.max(format.depth))).unwrap();
        let max_code = f64::from((1 << output_format.depth) - 1);
        let frame = Frame::new(format, rng);
        let source = frame.upload_frame(queue, interlaced);
        for strip in &make_strips(&format, interlaced) {
            // From changes that clip down to those small enough to be dithered.
            let change = |index: usize| generate_uniform(rng, -8.0, 8.0) / f32::from(1u16 << (index / 48 % 6 * 2));
            let mut residual: Vec<_> = (0..strip.get_sample_count()).map(change).collect();
            let before = Frame::new(output_format, rng);
            let (changes, output) = (upload_values(queue, &residual), before.upload_frame(queue, interlaced));
            let mut residual_mean = ResidualMean::new(queue).unwrap();
            // The third measurement reuses the first one's words.
            (0..3).for_each(|_| residual_mean.enqueue_measure(queue, strip, &changes));
            enqueue_pack(queue, &source, strip, (&changes, &residual_mean), (&picture_gains, 1), &params, &output);
            remove_means(strip, &mut residual);
            let (luma, chroma) = residual.split_at_mut(strip.luma().layer_step as usize);
            luma.iter_mut().for_each(|change| *change /= 2.0);
            chroma.iter_mut().for_each(|change| *change /= 0.5);
            let after = Frame { format: output_format, bytes: read_buffer(queue, &output.buffer) };

            for (plane, plane_layout) in format.planes().iter().enumerate() {
                let is_alpha = format.alpha && plane + 1 == format.planes().len();
                let is_chroma = format.model == Model::Yuv && plane > 0 && !is_alpha;
                let shift = if is_chroma { format.chroma_shift.1 } else { 0 };
                let width = (plane_layout.row_bytes / format.get_sample_bytes()) as u32;
                let reference = Reference {
                    frame: &frame,
                    plane,
                    width,
                    is_alpha,
                    is_chroma,
                    interlaced,
                    rows: get_row_order(strip, &strip.planes[usize::from(is_chroma)], shift, interlaced),
                    strip,
                    residual: &residual,
                    params: &params,
                    output_depth: output_format.depth,
                };
                for (x, y) in iter_points(width, plane_layout.rows as u32) {
                    let expected = if strip.output_rows.contains(&(y << shift)) {
                        (reference.get_unrounded(x, y) + reference.get_dither(x, y)).clamp(0.0, max_code)
                    } else {
                        before.get_code(plane, x, y).into()
                    };
                    let context = format_args!("{format:?}, rows {:?}, plane {plane} at ({x}, {y})", strip.rows);
                    assert_close(after.get_code(plane, x, y), expected, 0.5 + max_code * 3e-6, context);
                }
            }
        }
    }
}

#[test]
fn adds_the_residual_and_rounds() {
    check_against_reference(None, OutputParams { gains: [1.0, 0.7, 0.7], dither: false, ..DITHERED }, false);
}

#[test]
fn zero_gain_only_rescales_samples() {
    check_against_reference(None, OutputParams { gains: [0.0; 3], ..DITHERED }, false);
    check_against_reference(Some(16), OutputParams { gains: [0.0, 1.0, 1.0], ..DITHERED }, false);
}

#[test]
fn dither_does_not_depend_on_the_padding() {
    check_against_reference(None, DITHERED, false);
}

#[test]
fn skips_constant_runs_in_fields_at_a_higher_depth() {
    let params = OutputParams { gains: [0.8, 1.0, 1.0], skips_constant_runs: true, ..DITHERED };
    check_against_reference(Some(10), params, true);
}
