//! A fast GPU video denoiser that measures the noise itself.
//!
//! Open a [`Denoiser`] for one [`Format`], push frames, and pull them denoised, in order and after
//! a delay. [`OPTIONS`] lists what [`Options`] can change.
//!
//! ```
//! use avdenoise::{Denoiser, Format, Model, Options, Planes, Properties, Pulled};
//!
//! let format = Format { model: Model::Gray, ..Format::yuv420(64, 48) };
//! let mut denoiser = Denoiser::open(Options::default().set("strength", "1")?, &format)?;
//!
//! let mut denoised = Vec::new();
//! for tag in 0..5 {
//!     let noisy: Vec<u8> = (0..64 * 48).map(|_| fastrand::u8(90..=110)).collect();
//!     // Wait for output only when the denoiser is full.
//!     while !denoiser.can_push()? {
//!         if let Pulled::Frame(frame) = denoiser.pull(true)? {
//!             denoised.push(frame);
//!         }
//!     }
//!     let planes = Planes::new([(&noisy[..], 64)]);
//!     denoiser.push(planes.into(), None, Properties { tag, ..Default::default() })?;
//! }
//! denoiser.flush()?;
//! while let Pulled::Frame(frame) = denoiser.pull(true)? {
//!     denoised.push(frame);
//! }
//!
//! assert_eq!(denoised.len(), 5);
//! assert!(denoised[2].rows(0).flatten().all(|sample| sample.abs_diff(100) < 6));
//! # anyhow::Ok(())
//! ```
//!
//! Errors are [`anyhow::Error`]s, which [`ErrorKind::of`] classifies.

#![warn(missing_docs, clippy::undocumented_unsafe_blocks)]

#[cfg(not(any(feature = "cuda", feature = "wgpu")))]
compile_error!("the library needs a back end: enable the feature cuda, wgpu or both");

// A module imports only modules that precede it in the list of `tests/imports.rs`.
mod analysis;
mod atomic_file;
mod backend;
mod capi;
mod denoiser;
mod device;
mod error;
mod filter;
mod format;
mod frame;
#[cfg(feature = "grain")]
mod grain;
mod kernel_math;
mod options;
mod panic;
mod picture;
mod pipeline;
mod runtime;
mod sync;
#[cfg(test)]
mod testing;
#[cfg(feature = "training")]
mod training;

#[doc(hidden)]
pub use atomic_file::{AtomicFile, follow_links};
pub use denoiser::{Denoiser, Pulled};
pub use device::{Device, devices};
pub use error::ErrorKind;
pub use format::{Format, MAX_SIZE, Model, Packing, PlaneLayout, SampleType};
pub use frame::{Input, InputFrame, OutputFrame, Planes, PlanesMut, Properties, Report};
pub use options::{LogLevel, OPTIONS, OptionSpec, Options, Values};
#[cfg(feature = "training")]
pub use training::export_features;
