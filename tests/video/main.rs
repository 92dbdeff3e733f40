//! The library on generated footage. One program, so that its tests share compiled kernels.
//!
//! `AVDENOISE_TEST_DEVICE` gives the `device` option.

mod artifacts;
mod clean;
mod denoising;
mod estimate;
mod fields;
mod float;
mod footage;
mod formats;
mod real_noise;
mod run;
mod shots;
mod streaming;
