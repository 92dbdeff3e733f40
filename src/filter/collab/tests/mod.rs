//! The scalar reference of the energy pooling that both stages use.

mod aggregate;
mod group;
mod merge;
mod outliers;
mod shrink;

use std::array::from_fn;

use super::energy::{EnergyWeights, LOW_BANDS};
use crate::testing::block::{Block, get_mean};

/// Frequencies past the block's edge are mirrored, and DC contributes to no other coefficient.
fn pool_energies(weights: &EnergyWeights, coefficients: &Block, cap: f32) -> Block {
    let capped: Block = from_fn(|i| if i == 0 { 0.0 } else { coefficients[i].powi(2).min(cap.into()) });
    let sides = |k: usize| [if k == 0 { 1 } else { k - 1 }, if k == 7 { 6 } else { k + 1 }];
    from_fn(|i| {
        let (v, u) = (i / 8, i % 8);
        let around = [sides(u).map(|u| capped[v * 8 + u]), sides(v).map(|v| capped[v * 8 + u])];
        let excess = if u + v < LOW_BANDS {
            (coefficients[i].powi(2) - f64::from(weights.excess_threshold)).max(0.0)
        } else {
            0.0
        };
        f64::from(weights.own_excess) * excess
            + f64::from(weights.own) * coefficients[i].powi(2)
            + f64::from(weights.neighbours) * get_mean(around.as_flattened())
            + f64::from(weights.block) * get_mean(&capped)
    })
}

/// Linear in the sum of a frequency's two indices, through its values at 0, 5 and 14.
fn get_threshold(weights: &EnergyWeights, frequency: usize) -> f64 {
    let (band, EnergyWeights { low, middle, high, .. }) = ((frequency / 8 + frequency % 8) as f32, *weights);
    f64::from(if band < 5.0 {
        low + (middle - low) * band / 5.0
    } else {
        middle + (high - middle) * (band - 5.0) / 9.0
    })
}

fn compute_rolloff(ratio: f64, power: f32) -> f64 {
    1.0 / (1.0 + ratio.powf(power.into()))
}

fn get_block_weight(kept_noise: f64, scale: f32, power: f32) -> f64 {
    (1.0 + kept_noise / f64::from(scale)).powf((-power).into())
}
