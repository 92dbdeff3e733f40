//! The working picture format, and conversion from and to callers' pixel formats.
//!
//! A picture's samples are 16 bits wide at every source depth, two to a word. Kernels read them as floats in 8-bit
//! units, centred on mid-grey. Filters produce a residual, which is added to the unmodified source on output.

mod device_frame;
mod exposure;
mod float;
mod layout;
mod pack;
mod residual_mean;
mod ring;
mod sample_grid;
mod samples;
#[cfg(test)]
mod tests;
mod unpack;

pub use device_frame::{ComponentLayout, DeviceFrame, SampleWidths};
pub use exposure::{EXPOSURE_HISTORY, Exposure, ExposureHistory};
pub use float::FloatScale;
pub use layout::{PictureLayout, PlaneGroup};
pub use pack::{OutputParams, enqueue_pack};
pub use residual_mean::ResidualMean;
pub use ring::{PictureRing, WindowSlots};
#[cfg(feature = "grain")]
pub use sample_grid::get_r2_phase;
pub use sample_grid::{R2_STEP_X, R2_STEP_Y, SampleGrid};
pub use samples::{pack_sample_pair, read_block_row, read_column, read_raw, read_row, read_sample};
pub use unpack::{MAX_SAD_WORDS, decode_peak_difference, enqueue_unpack, get_noise_gain};
