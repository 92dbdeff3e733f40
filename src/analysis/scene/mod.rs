//! Detects cuts and duplicate frames from the motion-compensated difference between frames.

mod combing;
mod cut;
mod difference;
mod duplicate;
#[cfg(test)]
mod tests;

pub use combing::{COMBING_HISTORY, enqueue_find_combing, is_combed};
pub use cut::{CUT_CONTEXT, is_cut};
pub use difference::{DifferenceStats, enqueue_compare};
pub use duplicate::{Comparison, DUPLICATE_CONTEXT, DuplicateDetector};
