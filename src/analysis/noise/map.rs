//! Each cell's noise in a device buffer, and the `#[cube]` functions that read it.

use std::mem::offset_of;

use anyhow::Result;
use bytemuck::Zeroable;
use cubecl::prelude::*;

use super::cells::{CellGrid, CellLayout};
use crate::picture::PlaneGroup;
use crate::runtime::{Buffer, DeviceQueue, Upload, parameters};

/// Removing very faint noise costs more detail than it gains. A cell below this sigma is not filtered.
pub(super) const GATE_LOW_SIGMA: f32 = 0.55;
/// A cell above this sigma is filtered in full.
pub(super) const GATE_HIGH_SIGMA: f32 = 1.05;
/// The largest change of the log variance with brightness inside a cell.
pub const MAX_BRIGHTNESS_EFFECT: f32 = 1.5;
/// The factor on `temporal_slope` from one temporal frequency of eight to the next.
pub const TEMPORAL_DECAY: f32 = 0.7;
pub const SPOT_BLUR_RADIUS: usize = 1;
pub const STREAK_BLUR_RADIUS: usize = 6;

#[repr(C)]
#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
pub struct CellNoise {
    /// The variance to remove from each 8x8 DCT coefficient, in raster order, and its mean.
    pub spectrum: [f32; 64],
    pub variance: f32,
    /// The variance of the noise, including what the filter does better to leave.
    pub reported_variance: f32,
    /// The level at which `spectrum` applies, and the change of the log variance for each unit above it.
    pub brightness: f32,
    pub brightness_slope: f32,
    /// Noise that persists between frames is stronger at low temporal frequencies: see [`read_temporal_sigma_scales`].
    pub dc_gain: f32,
    pub temporal_slope: f32,
    /// The variances after a binomial blur: in both axes by [`SPOT_BLUR_RADIUS`], and vertically by
    /// [`STREAK_BLUR_RADIUS`].
    pub spot_variance: f32,
    pub streak_variance: f32,
}
pub const CELL_WORDS: u32 = size_of::<CellNoise>() as u32 / 4;

impl CellNoise {
    pub fn new_white(sigma: f32) -> Self {
        let variance = sigma * sigma;
        let get_gain = |radius| (0..8).map(|frequency| get_blur_weight(frequency, radius)).sum::<f32>();
        Self {
            spectrum: [variance; 64],
            variance,
            reported_variance: variance,
            spot_variance: variance * get_gain(SPOT_BLUR_RADIUS).powi(2),
            streak_variance: variance * get_gain(STREAK_BLUR_RADIUS),
            ..Self::zeroed()
        }
    }
}

/// The share of one axis's `frequency` in the variance after a binomial blur of `radius`, by the trapezium rule.
pub(super) fn get_blur_weight(frequency: usize, radius: usize) -> f32 {
    (frequency as f32 * std::f32::consts::PI / 16.0).cos().powi(4 * radius as i32)
        / if frequency == 0 { 16.0 } else { 8.0 }
}

/// A [`CellNoise`] for each cell of one picture.
#[derive(Clone)]
pub struct NoiseMap {
    pub words: Buffer,
    pub cells: CellLayout,
}

impl NoiseMap {
    /// One cell for each component.
    pub fn new_uniform(queue: &mut DeviceQueue, cell: CellNoise) -> Result<Self> {
        let words = queue.acquire_buffer(3 * size_of::<CellNoise>())?;
        queue.enqueue_upload(Upload::Words(bytemuck::cast_slice(&[cell; 3]).to_vec(), words.clone()));
        Ok(Self { words, cells: CellLayout::from_counts((1, 1), (1, 1), 3) })
    }
}

parameters! {
    /// How a kernel reads one plane group's cells.
    pub struct NoiseLookup {
        grid: CellGrid,
        /// The factor on the variance to remove.
        scale: f32,
        /// The factor on a cell's variance before it is compared with [`GATE_LOW_SIGMA`].
        gate_scale: f32,
    }
}

#[cube]
impl NoiseLookup {
    /// The first word of the cell that contains (`x`, `y`).
    pub fn find_cell(&self, plane: &PlaneGroup, layer: u32, x: u32, y: u32) -> usize {
        let column = min(x * self.grid.columns / plane.width, self.grid.columns - 1);
        let row = min(y * self.grid.rows / plane.height, self.grid.rows - 1);
        (self.grid.get_cell_index(layer, column, row) * CELL_WORDS) as usize
    }

    /// The factor on the variances of `cell`, for samples near `value`.
    pub fn read_level(&self, map: &[f32], cell: usize, value: f32) -> f32 {
        let effect = (value - map[cell + BRIGHTNESS_WORD]) * map[cell + BRIGHTNESS_SLOPE_WORD];
        let sigma = f32::sqrt(read_variance(map, cell) * self.gate_scale);
        // Kernels divide by the result.
        let gate = clamp((sigma - GATE_LOW_SIGMA) / (GATE_HIGH_SIGMA - GATE_LOW_SIGMA), 1e-4, 1.0);
        self.scale * gate * f32::exp(clamp(effect, -MAX_BRIGHTNESS_EFFECT, MAX_BRIGHTNESS_EFFECT))
    }
}

const VARIANCE_WORD: usize = offset_of!(CellNoise, variance) / 4;
const BRIGHTNESS_WORD: usize = offset_of!(CellNoise, brightness) / 4;
const BRIGHTNESS_SLOPE_WORD: usize = offset_of!(CellNoise, brightness_slope) / 4;
const DC_GAIN_WORD: usize = offset_of!(CellNoise, dc_gain) / 4;
const TEMPORAL_SLOPE_WORD: usize = offset_of!(CellNoise, temporal_slope) / 4;
const SPOT_VARIANCE_WORD: usize = offset_of!(CellNoise, spot_variance) / 4;
const STREAK_VARIANCE_WORD: usize = offset_of!(CellNoise, streak_variance) / 4;

/// The spot variance and the streak variance.
#[cube]
pub fn read_blurred_variances(map: &[f32], cell: usize) -> (f32, f32) {
    (map[cell + SPOT_VARIANCE_WORD], map[cell + STREAK_VARIANCE_WORD])
}

#[cube]
pub fn read_variance(map: &[f32], cell: usize) -> f32 {
    map[cell + VARIANCE_WORD]
}

/// The variances of one row of DCT coefficients, before [`NoiseLookup::read_level`].
#[cube]
pub fn read_spectrum_row(map: &[f32], cell: usize, row: u32) -> Sequence<f32> {
    let mut variances = Sequence::<f32>::new();
    #[unroll]
    for u in 0..8usize {
        variances.push(max(map[cell + row as usize * 8 + u], 1e-8));
    }
    variances
}

/// The factor on the sigma at each of `size` temporal frequencies. The mean of their squares is 1.
///
/// In a group of eight, the log variance at frequency k is `temporal_slope` * [`TEMPORAL_DECAY`] ^ k, plus `dc_gain`
/// at 0. That excess at DC is noise that every frame shares, so it grows with `size`.
#[cube]
pub fn read_temporal_sigma_scales(map: &[f32], cell: usize, #[comptime] size: usize) -> Sequence<f32> {
    let (dc_factor, slope) = (f32::exp(map[cell + DC_GAIN_WORD]), map[cell + TEMPORAL_SLOPE_WORD]);
    let dc_factor = min(dc_factor, 1.0) + max(dc_factor - 1.0, 0.0) * comptime![size as f32 / 8.0];
    let mut variances = Sequence::<f32>::new();
    let mut sum = 0.0f32;
    #[unroll]
    for k in 0..size {
        let variance = f32::exp(slope * comptime![TEMPORAL_DECAY.powf((8 * k) as f32 / size as f32)]);
        variances.push(if comptime![k == 0] { variance * dc_factor } else { variance });
        sum += variances[k];
    }
    let mut scales = Sequence::<f32>::new();
    #[unroll]
    for k in 0..size {
        scales.push(f32::sqrt(variances[k] * (comptime![size as f32] / sum)));
    }
    scales
}
