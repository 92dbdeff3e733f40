//! Motion estimation: flow between adjacent pictures, and block tracks across a window.
//!
//! Both match each block independently, giving a vector and its precision, and then smooth the vectors by precision,
//! which resolves matches that noise makes ambiguous.

mod block_match;
mod flow;
mod smooth;
#[cfg(test)]
mod tests;
mod track;

pub use block_match::make_vec4;
pub use flow::{FlowEstimator, FlowLayout};
pub use track::{BlockGrid, TrackSource, Tracks};

use cubecl::prelude::*;

/// A block's displacement in x and y, its mean squared difference there, and the increase of that difference at a
/// distance of one pixel.
pub type MotionVector = Vector<f32, Const<4>>;

/// The fraction of a vector's cost increase over one pixel that subpixel motion can account for.
pub const SUBPIXEL_ALLOWANCE: f32 = 0.5;

/// The mean squared difference at `vector` that subpixel motion does not account for.
#[cube]
pub fn get_excess_mismatch(vector: MotionVector) -> f32 {
    vector.extract(2usize) - SUBPIXEL_ALLOWANCE * vector.extract(3usize)
}
