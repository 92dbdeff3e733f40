//! A frame that is divided into strips is denoised like one that is not.

use std::sync::Arc;

use anyhow::Result;
use fastrand::Rng;

use crate::Format;
use crate::picture::PlaneGroup;
use crate::runtime::{Backend, Batch, DeviceInfo, DeviceMemory, Fence, HostMemory};
use crate::testing::{denoise_frames, find_test_device, generate_noise, get_mse, iter_points, sample_pattern};

const WIDTH: u32 = 160;
const HEIGHT: u32 = 480;
const FRAME_COUNT: usize = 10;

/// Reports a lower buffer limit than the back end that it wraps.
struct LimitedBackend(Box<dyn Backend>, DeviceInfo);

impl Backend for LimitedBackend {
    fn info(&self) -> &DeviceInfo {
        &self.1
    }

    fn allocate(&mut self, bytes: usize, count: usize) -> Result<Vec<DeviceMemory>> {
        assert!(bytes <= self.1.max_buffer_bytes + crate::runtime::PADDING_BYTES, "{bytes} bytes exceed the limit");
        self.0.allocate(bytes, count)
    }

    fn allocate_host(&mut self, bytes: usize) -> Result<Arc<dyn HostMemory>> {
        self.0.allocate_host(bytes)
    }

    fn submit(&mut self, batch: &Batch) -> Result<Box<dyn Fence>> {
        self.0.submit(batch)
    }
}

fn generate_frame(time: usize, sigma: f32) -> [(Vec<u8>, usize); 3] {
    let rng = &mut Rng::with_seed(time as u64);
    [(0, 1), (1, 2), (2, 2)].map(|(component, scale)| {
        let (width, height) = (WIDTH / scale, HEIGHT / scale);
        let plane = PlaneGroup { component, scale_x: scale as f32, scale_y: scale as f32, ..Default::default() };
        let generate_sample =
            |(x, y)| (128.5 + sample_pattern(&plane, time as f32, x, y) + generate_noise(rng, sigma)) as u8;
        (iter_points(width, height).map(generate_sample).collect(), width as usize)
    })
}

/// The strip count, and the MSE of each row of each plane.
fn measure_row_errors(max_buffer_bytes: usize, interlaced: bool) -> (usize, Vec<f64>) {
    let open_backend = move || {
        let backend = (find_test_device().open_backend)()?;
        let info = DeviceInfo { max_buffer_bytes, ..backend.info().clone() };
        Ok(LimitedBackend(backend, info))
    };
    let noisy: Vec<_> = (0..FRAME_COUNT).map(|time| generate_frame(time, 6.0)).collect();
    let (denoiser, denoised) = denoise_frames(open_backend, &Format::yuv420(WIDTH, HEIGHT), &noisy, interlaced);
    let mut row_errors = vec![0.0; 2 * HEIGHT as usize];
    for (time, frame) in denoised.iter().enumerate() {
        let clean = generate_frame(time, 0.0);
        let rows = (0..3).flat_map(|plane| frame.rows(plane).zip(clean[plane].0.chunks(clean[plane].1)));
        for (mse, (actual, expected)) in row_errors.iter_mut().zip(rows) {
            *mse += get_mse(actual, expected) / FRAME_COUNT as f64;
        }
    }
    (denoiser.pipeline.strips.len(), row_errors)
}

#[test]
fn every_row_of_a_moving_clip_has_the_error_of_a_single_strip() {
    for interlaced in [false, true] {
        let [(single_count, expected), (strip_count, actual)] =
            [1 << 26, 2_500_000].map(|bytes| measure_row_errors(bytes, interlaced));
        assert!(single_count == 1 && strip_count >= 3, "{single_count} and {strip_count} strips");
        let losses: Vec<_> =
            actual.iter().zip(&expected).map(|(actual, expected)| 10.0 * (actual / expected).log10()).collect();
        let mean_loss = losses.iter().sum::<f64>() / losses.len() as f64;
        let max_loss = losses.iter().copied().fold(0.0, f64::max);
        // Each strip measures its own noise, so no row is identical.
        assert!(mean_loss < 0.1 && max_loss < 0.5, "mean loss {mean_loss} dB, worst row {max_loss} dB");
    }
}
