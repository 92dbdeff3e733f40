//! The host's summary of one component's noise.

use std::array::from_fn;

use super::CellNoise;

/// Cells with less than this fraction of the typical variance are bars or overlays, and are left out of a summary.
const MIN_VARIANCE_FRACTION: f32 = 0.04;

/// The fields of [`CellNoise`] over the noisy cells: two means and a median.
#[derive(Clone, Debug)]
pub struct NoiseModel {
    pub spectrum: [f32; 64],
    pub variance: f32,
    pub reported_variance: f32,
    /// The variance of the noisiest cell.
    pub peak_variance: f32,
    /// False if the `sigma` option gave the level.
    pub is_measured: bool,
}

impl NoiseModel {
    pub fn new_white(sigma: f32) -> Self {
        Self { is_measured: false, ..Self::from_cells(&[CellNoise::new_white(sigma)]) }
    }

    pub fn from_cells(cells: &[CellNoise]) -> Self {
        let sum_powers = |power| cells.iter().map(|cell| cell.variance.powi(power)).sum::<f32>();
        let min_variance = MIN_VARIANCE_FRACTION * sum_powers(2) / sum_powers(1).max(f32::MIN_POSITIVE);
        let mut noisy: Vec<_> = cells.iter().filter(|cell| cell.variance >= min_variance).collect();
        let (weight, middle) = ((noisy.len() as f32).recip(), noisy.len() / 2);
        noisy.select_nth_unstable_by(middle, |a, b| a.reported_variance.total_cmp(&b.reported_variance));
        let sum_spectra = |sums: [f32; 64], cell: &&CellNoise| from_fn(|i| sums[i] + cell.spectrum[i] * weight);
        Self {
            spectrum: noisy.iter().fold([0.0; 64], sum_spectra),
            variance: noisy.iter().map(|cell| cell.variance).sum::<f32>() * weight,
            reported_variance: noisy[middle].reported_variance,
            peak_variance: cells.iter().map(|cell| cell.variance).fold(0.0, f32::max),
            is_measured: true,
        }
    }

    /// The correlation of the noise at two samples (dx, dy) apart.
    pub fn get_correlation(&self, dx: usize, dy: usize) -> f32 {
        // The trapezium rule, with frequency 7 substituted for the Nyquist frequency.
        let get_cosine_weights = |distance: usize| -> [f32; 8] {
            let get_cosine = |frequency: usize| (std::f32::consts::PI * (frequency * distance) as f32 / 8.0).cos();
            from_fn(|frequency| match frequency {
                0 => 0.5,
                7 => get_cosine(7) + 0.5 * get_cosine(8),
                _ => get_cosine(frequency),
            })
        };
        let get_covariance = |weights_x: [f32; 8], weights_y: [f32; 8]| {
            (0..64).map(|i| self.spectrum[i] * weights_x[i % 8] * weights_y[i / 8]).sum::<f32>()
        };
        get_covariance(get_cosine_weights(dx), get_cosine_weights(dy))
            / get_covariance(get_cosine_weights(0), get_cosine_weights(0)).max(1e-9)
    }
}
