//! The test statistic for signal in a DCT coefficient: its energy, pooled with that of its neighbours and its block.
//!
//! A lane holds the coefficients of one vertical frequency, normalized by their noise sigma.

use cubecl::prelude::*;

use crate::kernel_math::lane_group::{get_lane_index, reduce_sum, shuffle_relative};
use crate::runtime::parameters;

/// The low frequencies are those whose two indices sum to less than this.
pub(super) const LOW_BANDS: usize = 3;

parameters! {
    /// The weights of the pooled energies, and the thresholds that their sum is compared with.
    pub struct EnergyWeights {
        own: f32,
        /// An additional weight, at low frequencies, on a coefficient's energy above `excess_threshold`. Such a
        /// coefficient is often isolated, and removing it would cause ghosting.
        own_excess: f32,
        excess_threshold: f32,
        /// The weight of the mean energy of the four adjacent frequencies.
        neighbours: f32,
        /// The weight of the block's mean energy.
        block: f32,
        /// The threshold at the lowest frequencies, at the middle and at the highest.
        low: f32,
        middle: f32,
        high: f32,
    }
}

#[cube]
impl EnergyWeights {
    /// Other coefficients' energies are limited to `cap`, so that one strong edge does not dominate the block.
    pub fn pool_energies(&self, coefficients: &Sequence<f32>, cap: f32) -> Sequence<f32> {
        let mut capped = Sequence::<f32>::new();
        let mut total = 0.0f32;
        #[unroll]
        for u in 0..8usize {
            let energy = min(coefficients[u] * coefficients[u], cap);
            if comptime![u == 0] {
                capped.push(select(get_lane_index() == 0, 0.0, energy));
            } else {
                capped.push(energy);
            }
            total += capped[u];
        }
        let block_energy = reduce_sum(total) * (self.block / 64.0);
        let (above, below) = (select(get_lane_index() == 0, 1i32, -1i32), select(get_lane_index() == 7, -1i32, 1i32));
        let mut pooled = Sequence::<f32>::new();
        #[unroll]
        for u in 0..8usize {
            let row_neighbours = capped[comptime![u.abs_diff(1)]] + capped[comptime![7 - u.abs_diff(6)]];
            let all_neighbours =
                row_neighbours + shuffle_relative(capped[u], above) + shuffle_relative(capped[u], below);
            let energy = coefficients[u] * coefficients[u];
            let mut sum = self.own * energy + (self.neighbours / 4.0 * all_neighbours + block_energy);
            if comptime![u < LOW_BANDS] {
                sum += select(get_lane_index() < comptime![(LOW_BANDS - u) as u32], self.own_excess, 0.0)
                    * max(energy - self.excess_threshold, 0.0);
            }
            pooled.push(sum);
        }
        pooled
    }

    /// The reciprocal of the threshold of each of this lane's coefficients.
    pub fn get_inverse_thresholds(&self) -> Sequence<f32> {
        let mut inverse_thresholds = Sequence::<f32>::new();
        #[unroll]
        for u in 0..8u32 {
            let band = f32::cast_from(get_lane_index() + u);
            let (below, above) = (max(1.0 - band / 5.0, 0.0), max(band - 5.0, 0.0) / 9.0);
            inverse_thresholds
                .push(1.0 / (self.middle + (self.low - self.middle) * below + (self.high - self.middle) * above));
        }
        inverse_thresholds
    }
}

/// The noise of this lane's row of coefficients.
#[derive(CubeType)]
pub struct RowNoise {
    pub sigmas: Sequence<f32>,
    pub inverses: Sequence<f32>,
    /// Each variance over the block's mean variance.
    pub relative_variances: Sequence<f32>,
}

#[cube]
impl RowNoise {
    pub fn new(spectrum: &Sequence<f32>, level: f32) -> RowNoise {
        let mut total = 0.0f32;
        #[unroll]
        for u in 0..8usize {
            total += spectrum[u];
        }
        let per_variance = 64.0 / reduce_sum(total);
        let (mut sigmas, mut inverses, mut relative_variances) =
            (Sequence::<f32>::new(), Sequence::<f32>::new(), Sequence::<f32>::new());
        #[unroll]
        for u in 0..8usize {
            inverses.push(f32::inverse_sqrt(spectrum[u] * level));
            sigmas.push(spectrum[u] * level * inverses[u]);
            relative_variances.push(spectrum[u] * per_variance);
        }
        RowNoise { sigmas, inverses, relative_variances }
    }
}
