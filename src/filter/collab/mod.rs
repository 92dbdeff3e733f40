//! The collaborative filter.
//!
//! The shrinkage stage stacks each 8x8 block with its matches in other frames ([`group`]), shrinks the
//! stack in a 3D DCT ([`shrink`]) and adds every member's residual to its own frame ([`aggregate`]).
//! Slow presets use that result as the guide of a temporal merge stage ([`merge`]).

mod aggregate;
mod energy;
mod group;
mod merge;
mod outliers;
mod shrink;
mod stages;
#[cfg(test)]
mod tests;

pub use stages::{ShrinkageFactory, TemporalMergeFactory};
