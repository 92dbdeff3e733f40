//! Noise estimation.
//!
//! Kernels measure a bounded number of blocks ([`features`]), and a small trained network ([`estimator`]) turns the
//! measurements of a few pictures into a [`NoiseMap`]. The host sees each component's summary, a [`NoiseModel`].

mod cells;
mod estimator;
mod features;
mod filter_noise;
pub mod map;
mod model;
mod network;
#[cfg(test)]
mod tests;

#[cfg(any(test, feature = "training"))]
pub use cells::CellLayout;
pub use estimator::{MAX_POOLED_PICTURES, NoiseEstimator};
#[cfg(feature = "training")]
pub use features::{FEATURE_WORDS_PER_CELL, enqueue_features};
pub use filter_noise::{ComponentNoise, FilterNoise, get_residual_gain};
pub use map::{CellNoise, NoiseLookup, NoiseMap};
pub use model::NoiseModel;
