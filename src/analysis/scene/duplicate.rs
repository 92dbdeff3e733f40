//! Detects duplicate frames, including those that a codec has changed slightly.

use super::DifferenceStats;

/// The number of frames on each side searched for a real change: enough for animation on threes.
pub const DUPLICATE_CONTEXT: usize = 2;
/// A duplicate's MSE is below this fraction of the MSE that a new picture's noise causes.
const MAX_MSE_RATIO: f32 = 0.25;
/// Its peak difference is below this multiple of the square root of that MSE.
const MAX_PEAK_RATIO: f32 = 1.6;
/// Below this MSE, there is too little noise to distinguish new pictures from duplicates.
const MIN_NOISE_MSE: f32 = 2.0;

/// How a frame differs from the one before it.
#[derive(Clone, Copy, Debug)]
pub struct Comparison {
    pub stats: DifferenceStats,
    /// The largest mean absolute difference of eight samples in a row, in any plane.
    pub peak: f32,
}

impl Comparison {
    /// Whether the frame changed far less than one of `others`, the frames on one side of it. A duplicate satisfies
    /// this on both sides.
    fn is_near_duplicate<'a>(&self, others: impl IntoIterator<Item = &'a Self>) -> bool {
        // The MSE due to noise cannot exceed twice the picture's high-pass energy.
        let max_mse = others.into_iter().map(|other| other.stats.get_mse()).fold(0.0, f32::max);
        let noise = max_mse.min(2.0 * self.stats.log_highpass_energy.exp());
        noise > MIN_NOISE_MSE
            && self.stats.get_mse() < MAX_MSE_RATIO * noise
            && self.peak < MAX_PEAK_RATIO * noise.sqrt()
    }
}

#[derive(Default)]
pub struct DuplicateDetector {
    /// The number of equal frames up to and including the last one.
    pub run_length: usize,
    /// The comparisons of the last frames, latest first.
    earlier: [Option<Comparison>; DUPLICATE_CONTEXT],
}

impl DuplicateDetector {
    /// Returns the frame's position in its run of equal frames, from 1. Returns `None`, and changes nothing, if
    /// that depends on `later`, the comparisons of the following frames, and they are not available yet.
    pub fn push_frame(
        &mut self,
        comparison: Option<Comparison>,
        later: Option<&[Option<Comparison>]>,
    ) -> Option<usize> {
        let is_duplicate = match comparison {
            None => false,
            Some(comparison) if comparison.peak == 0.0 => true,
            Some(comparison) => {
                // At the start of a stream, only the later frames are evidence.
                let follows_change = self.earlier.iter().any(Option::is_none)
                    || comparison.is_near_duplicate(self.earlier.iter().flatten());
                follows_change && comparison.is_near_duplicate(later?.iter().flatten())
            }
        };
        self.earlier.rotate_right(1);
        self.earlier[0] = comparison;
        self.run_length = if is_duplicate { self.run_length + 1 } else { 1 };
        Some(self.run_length)
    }
}
