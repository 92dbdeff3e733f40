//! Shared support for testing kernels against scalar references.

pub mod block;
mod clip;
mod device;
mod fixture;
mod flow;

pub use clip::{Clip, PAN_VELOCITY, generate_noise, sample_pattern};
pub use device::{denoise_frames, find_test_device, open_test_queue, read_buffer, upload_values, write_buffer};
pub use fixture::FilterFixture;
pub use flow::MockFlow;

use fastrand::Rng;

use crate::format::{Format, Model};

/// Fails on NaN too.
#[track_caller]
pub fn assert_close(actual: impl Into<f64>, expected: impl Into<f64>, tolerance: f64, context: std::fmt::Arguments) {
    let (actual, expected) = (actual.into(), expected.into());
    let is_close = (actual - expected).abs() <= tolerance;
    assert!(is_close, "{context}: found {actual}, expected {expected} within {tolerance}");
}

pub fn get_mse(a: &[u8], b: &[u8]) -> f64 {
    assert_eq!(a.len(), b.len());
    a.iter().zip(b).map(|(a, b)| f64::from(a.abs_diff(*b)).powi(2)).sum::<f64>() / a.len() as f64
}

pub fn generate_uniform(rng: &mut Rng, low: f32, high: f32) -> f32 {
    low + (high - low) * rng.f32()
}

/// Sums of eighths are exact, so every device rounds them to the same pixel.
pub fn round_to_eighths(value: f32) -> f32 {
    (value * 8.0).round() / 8.0
}

/// Every (x, y), in raster order.
pub fn iter_points(width: u32, height: u32) -> impl Iterator<Item = (u32, u32)> {
    (0..height).flat_map(move |y| (0..width).map(move |x| (x, y)))
}

pub fn make_gray_format(width: u32, height: u32) -> Format {
    Format { model: Model::Gray, ..make_yuv444_format(width, height) }
}

pub fn make_yuv444_format(width: u32, height: u32) -> Format {
    Format { chroma_shift: (0, 0), ..Format::yuv420(width, height) }
}
