//! Fits the autoregressive model of one component's grain, which determines its size and direction.

use av1_grain::NUM_Y_COEFFS as TAPS;

use super::residual::{PATCH_SIZE, Patch};

/// The extent of the model above a sample and to each side.
pub const LAG: usize = 3;
/// A sample's neighbours in raster order, which is AV1's, then the sample.
const TERMS: usize = TAPS + 1;
/// Enough for a good fit. Later frames of a segment are subsampled, so that the host does not limit the frame rate.
const FULLY_SAMPLED_PATCHES: usize = 192;
const SUBSAMPLED_PATCHES: usize = 4;

pub type ArCoefficients = [f64; TAPS];

/// A term's column and row in the window around a sample.
fn get_term_position(term: usize) -> (usize, usize) {
    (term % (2 * LAG + 1), term / (2 * LAG + 1))
}

/// The covariance sums of the least-squares fit.
#[derive(Clone, Default)]
pub struct NormalEquations {
    products: [[f64; TERMS]; TERMS],
    frames: usize,
}

impl NormalEquations {
    pub fn add(&mut self, patches: &[Patch]) {
        let is_subsampled = self.frames * patches.len() >= FULLY_SAMPLED_PATCHES;
        let step = if is_subsampled { patches.len().div_ceil(SUBSAMPLED_PATCHES) } else { 1 };
        patches.iter().skip(self.frames % step).step_by(step).for_each(|patch| self.add_patch(patch));
        self.frames += 1;
    }

    fn add_patch(&mut self, patch: &Patch) {
        let mut products = [[0.0f32; TERMS]; TERMS];
        for top in 0..PATCH_SIZE as usize - LAG {
            for left in 0..PATCH_SIZE as usize - 2 * LAG {
                let terms: [f32; TERMS] = std::array::from_fn(|term| {
                    let (x, y) = get_term_position(term);
                    patch[top + y][left + x].residual
                });
                for (row, first) in products.iter_mut().zip(terms) {
                    row.iter_mut().zip(terms).for_each(|(sum, second)| *sum += first * second);
                }
            }
        }
        // Patches are normalized, so that a few with strong detail do not dominate the fit.
        let weight = 1.0 / (1.0 + (0..TERMS).map(|term| f64::from(products[term][term])).sum::<f64>());
        for (sum, product) in self.products.as_flattened_mut().iter_mut().zip(products.as_flattened()) {
            *sum += weight * f64::from(*product);
        }
    }

    /// The least-squares predictor, regularized by `damping` times the sample variance.
    pub fn solve_coefficients(&self, damping: f64) -> ArCoefficients {
        let ridge = damping * self.products[TAPS][TAPS] + 1e-9;
        // Each row ends with its right-hand side. The matrix is positive definite, so needs no pivoting.
        let mut rows: [[f64; TERMS]; TAPS] = std::array::from_fn(|tap| self.products[tap]);
        (0..TAPS).for_each(|tap| rows[tap][tap] += ridge);
        for tap in 0..TAPS {
            let pivot = rows[tap].map(|value| value / rows[tap][tap]);
            for row in &mut rows {
                let factor = row[tap];
                row.iter_mut().zip(pivot).for_each(|(value, pivot)| *value -= factor * pivot);
            }
            rows[tap] = pivot;
        }
        rows.map(|row| row[TAPS])
    }
}

/// The factor by which the filter multiplies the sigma of white noise; very large if it is unstable.
pub fn get_gain(filter: &ArCoefficients) -> f64 {
    const EXTENT: usize = 32;
    let mut response = [[0.0; 2 * (EXTENT + LAG)]; EXTENT + LAG];
    response[LAG][EXTENT + LAG] = 1.0;
    for top in 0..EXTENT {
        for left in 0..2 * EXTENT {
            let term = |(tap, weight): (usize, &f64)| {
                weight * response[top + get_term_position(tap).1][left + get_term_position(tap).0]
            };
            let predicted: f64 = filter.iter().enumerate().map(term).sum();
            response[top + LAG][left + LAG] += predicted;
        }
    }
    response.as_flattened().iter().map(|value| value * value).sum::<f64>().sqrt()
}
