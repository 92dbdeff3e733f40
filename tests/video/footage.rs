//! Generated video, and measures of it. Values are in 8-bit units at any depth.

use std::ops::Range;

use avdenoise::{Format, Model};

pub const WIDTH: usize = 192;
pub const HEIGHT: usize = 128;

/// Frames of planes of rows, with no padding.
#[derive(Clone, PartialEq)]
pub struct Video {
    pub format: Format,
    pub frames: Vec<Vec<Vec<f32>>>,
}

pub fn make_gray_format(width: usize, height: usize) -> Format {
    Format { model: Model::Gray, ..Format::yuv420(width as u32, height as u32) }
}

/// Samples in a row of each plane.
pub fn get_row_lengths(format: &Format) -> Vec<usize> {
    format.planes().iter().map(|plane| plane.row_bytes / format.depth.div_ceil(8) as usize).collect()
}

/// Value noise from -1 to 1, with a lattice spacing of one unit.
fn sample_value_noise(x: f32, y: f32, seed: u64) -> f32 {
    let corner = |dx: i64, dy: i64| {
        let (column, row) = (x.floor() as i64 + dx, y.floor() as i64 + dy);
        fastrand::Rng::with_seed(((column * 73_856_093) ^ (row * 19_349_663)) as u64 ^ seed << 40).f32() * 2.0 - 1.0
    };
    let ease = |position: f32| (1.0 - (std::f32::consts::PI * (position - position.floor())).cos()) / 2.0;
    let along = |dy| corner(0, dy) + (corner(1, dy) - corner(0, dy)) * ease(x);
    along(0) + (along(1) - along(0)) * ease(y)
}

/// Shading, hard-edged shapes and patches of fine texture, from about -60 to 60.
pub fn sample_pattern(x: f32, y: f32, seed: u64) -> f32 {
    let layer = |size: f32, layer_index: u64| sample_value_noise(x / size, y / size, seed * 8 + layer_index);
    let shapes = (layer(37.0, 0) * 20.0).clamp(-1.0, 1.0);
    let textured = (layer(45.0, 1) * 3.0).clamp(0.0, 1.0);
    25.0 * layer(60.0, 2) + 18.0 * shapes + textured * (12.0 * layer(7.0, 3) + 8.0 * layer(2.7, 4))
}

pub fn generate_gaussian(random: &mut fastrand::Rng) -> f32 {
    (-2.0 * (1.0 - random.f32()).ln()).sqrt() * (std::f32::consts::TAU * random.f32()).cos()
}

impl Video {
    /// From a function of the frame, the plane, x and y.
    pub fn new(format: Format, frames: usize, value: impl Fn(usize, usize, usize, usize) -> f32) -> Self {
        let sizes: Vec<_> = get_row_lengths(&format).into_iter().zip(format.planes()).collect();
        let frame = |t| {
            let plane = |(index, (width, layout)): (usize, &(usize, avdenoise::PlaneLayout))| {
                (0..width * layout.rows).map(|i| value(t, index, i % width, i / width)).collect()
            };
            sizes.iter().enumerate().map(plane).collect()
        };
        Self { format, frames: (0..frames).map(frame).collect() }
    }

    /// The pattern under a slow pan with a non-integer velocity.
    pub fn new_panning(format: Format, frames: usize, seed: u64) -> Self {
        let widths = get_row_lengths(&format);
        Self::new(format, frames, |t, plane, x, y| {
            let scale = (widths[0] / widths[plane]).max(1) as f32;
            128.0
                + sample_pattern(
                    x as f32 * scale + 1.3 * t as f32,
                    y as f32 * scale - 0.6 * t as f32,
                    seed + plane as u64,
                ) / scale
        })
    }

    /// From a function of each value, its frame, x and y.
    pub fn map(&self, mut change: impl FnMut(f32, usize, usize, usize) -> f32) -> Self {
        let (mut changed, widths) = (self.clone(), get_row_lengths(&self.format));
        for (t, frame) in changed.frames.iter_mut().enumerate() {
            for (plane, width) in frame.iter_mut().zip(&widths) {
                plane.iter_mut().enumerate().for_each(|(i, value)| *value = change(*value, t, i % width, i / width));
            }
        }
        changed
    }

    /// Rounded and clipped as the format stores it.
    pub fn quantize(&self) -> Self {
        let steps = (1 << (self.format.depth - 8)) as f32;
        self.map(|value, _, _, _| (value * steps).round().clamp(0.0, 256.0 * steps - 1.0) / steps)
    }

    /// With white noise whose sigma is a function of each value, its frame, x and y.
    pub fn with_noise_by(&self, sigma: impl Fn(f32, usize, usize, usize) -> f32) -> Self {
        let mut random = fastrand::Rng::with_seed(self.frames[0][0][0].to_bits().into());
        self.map(|value, t, x, y| value + sigma(value, t, x, y) * generate_gaussian(&mut random)).quantize()
    }

    pub fn with_noise(&self, sigma: f32) -> Self {
        self.with_noise_by(|_, _, _, _| sigma)
    }

    /// With grain about `size` pixels across.
    pub fn with_grain(&self, amplitude: f32, size: f32) -> Self {
        self.map(|value, t, x, y| {
            let phase = t as f32 * 0.37;
            value + amplitude * sample_value_noise(x as f32 / size + phase, y as f32 / size + phase, 1000 + t as u64)
        })
        .quantize()
    }

    pub fn select_frames(&self, frames: impl IntoIterator<Item = usize>) -> Self {
        Self { format: self.format, frames: frames.into_iter().map(|t| self.frames[t].clone()).collect() }
    }

    pub fn concatenate(&self, later: &Self) -> Self {
        Self { format: self.format, frames: [&self.frames[..], &later.frames[..]].concat() }
    }

    pub fn subtract(&self, other: &Self) -> Self {
        let mut others = other.frames.iter().flatten().flatten();
        self.map(|value, _, _, _| value - others.next().unwrap())
    }

    /// The first plane's values in a rectangle of every frame.
    pub fn get_area(&self, columns: Range<usize>, rows: Range<usize>) -> Vec<f32> {
        let width = self.format.width as usize;
        let rows = self.frames.iter().flat_map(|frame| rows.clone().map(move |y| &frame[0][y * width..]));
        rows.flat_map(|row| &row[columns.clone()]).copied().collect()
    }

    pub fn get_plane(&self, index: usize) -> Vec<f32> {
        self.frames.iter().flat_map(|frame| &frame[index]).copied().collect()
    }

    /// Of the first plane.
    pub fn get_luma_psnr(&self, reference: &Self) -> f32 {
        get_psnr(&self.subtract(reference).get_plane(0))
    }
}

pub fn get_mean(values: &[f32]) -> f32 {
    (values.iter().map(|&value| f64::from(value)).sum::<f64>() / values.len() as f64) as f32
}

pub fn get_rms(values: &[f32]) -> f32 {
    get_mean(&values.iter().map(|value| value * value).collect::<Vec<_>>()).sqrt()
}

/// The PSNR of some errors.
pub fn get_psnr(errors: &[f32]) -> f32 {
    20.0 * (255.0 / get_rms(errors).max(1e-3)).log10()
}
