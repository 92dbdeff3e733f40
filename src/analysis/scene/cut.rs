//! Detects cuts from the difference statistics of consecutive pictures.

use super::difference::DifferenceStats;

/// The minimum increase of `log_lowpass_mse` at a cut.
const LOWPASS_STEP: f32 = 0.6;
/// The minimum change of `log_mse` at a step in the noise level.
const NOISE_STEP: f32 = 0.85;
/// The minimum change of `log_highpass_energy` at such a step, which motion alone does not cause.
const HIGHPASS_STEP: f32 = 0.25;

/// Block means that vary less than this could be grain.
const MIN_BLOCK_MEAN_VARIANCE: f32 = 100.0;

/// After motion compensation, the low-pass MSE of related pictures is far below 1 / this of their variance.
const UNCOMPENSATED_RATIO: f32 = 30.0;
/// White noise alone gives a `log_lowpass_mse` this far below `log_highpass_energy`.
const WHITE_NOISE_OFFSET: f32 = 2.1;
/// Unrelated pictures are at least this far above that.
const NOISE_MARGIN: f32 = 0.9;

/// New noise gives a `log_mse` above `log_highpass_energy`. Where it is this far below, most of the picture is held.
const HELD_PICTURE_MARGIN: f32 = 2.0;

/// The number of earlier transitions in the baseline. More than one, because duplicates barely differ.
pub const CUT_CONTEXT: usize = 3;

/// Whether `stats` spans a cut, given the `earlier` transitions, latest first, and the one `after` it.
///
/// A step in the noise level is also a cut, so that estimates never mix across it.
pub fn is_cut(
    earlier: [Option<DifferenceStats>; CUT_CONTEXT],
    stats: DifferenceStats,
    after: Option<DifferenceStats>,
) -> bool {
    let before = earlier[0];
    // A stream that starts with a held picture has not shown yet how much its pictures differ.
    let is_evidence = |other: &DifferenceStats| {
        earlier[CUT_CONTEXT - 1].is_some() || other.log_mse > other.log_highpass_energy - HELD_PICTURE_MARGIN
    };
    let neighbours = earlier.into_iter().chain([after]).flatten().filter(is_evidence);
    let baseline = neighbours.map(|other| other.log_lowpass_mse).reduce(f32::max);
    // Frames that are partly duplicates lower the baseline, although a new picture still brings new noise.
    let noise_level = stats.log_highpass_energy - WHITE_NOISE_OFFSET;
    let picture_changes =
        baseline.is_some_and(|baseline| stats.log_lowpass_mse > baseline.max(noise_level) + LOWPASS_STEP);
    let noise_changes = before.zip(after).is_some_and(|(before, after)| {
        let (step, highpass_step) =
            (after.log_mse - before.log_mse, stats.log_highpass_energy - before.log_highpass_energy);
        // The difference across the step holds the noise of both sides, so it lies between theirs.
        let is_between = stats.log_mse > before.log_mse.min(after.log_mse) + 0.4 * step.abs();
        step.abs() > NOISE_STEP && is_between && highpass_step * step.signum() > HIGHPASS_STEP
    });
    // If every frame is an unrelated picture, no transition exceeds the baseline.
    let is_unrelated = stats.block_mean_variance > MIN_BLOCK_MEAN_VARIANCE
        && stats.block_mean_change_variance > stats.block_mean_variance
        && stats.log_lowpass_mse > (stats.block_mean_variance / UNCOMPENSATED_RATIO).ln()
        && stats.log_lowpass_mse > noise_level + NOISE_MARGIN;
    picture_changes || noise_changes || is_unrelated
}
