//! Protects small objects that last one frame, such as rain or a ball.
//!
//! A temporal transform spreads such an object over all its frequencies, where each part resembles noise. In the
//! residual the parts add up again, to more than noise can explain.

use cubecl::prelude::*;

use crate::analysis::noise::map::{SPOT_BLUR_RADIUS, STREAK_BLUR_RADIUS};
use crate::kernel_math::lane_group::{LANE_GROUP_SIZE, get_lane_index, reduce_sum, shuffle_relative};
use crate::runtime::parameters;

parameters! {
    /// In sigmas of the blurred residual. Each threshold starts a ramp of one sigma.
    pub struct OutlierThresholds {
        /// The peak from which a column holds an object. Noise seldom reaches it, and would flash up as dots.
        peak: f32,
        /// The level from which a sample of that column belongs to the object.
        extent: f32,
    }
}

pub fn get_outlier_thresholds() -> OutlierThresholds {
    OutlierThresholds { peak: 3.7, extent: 1.5 }
}

/// The weight at `distance` of the binomial kernel that has `radius`.
fn get_binomial_weight(radius: usize, distance: usize) -> f32 {
    let coefficient: f32 = (0..radius + distance).map(|i| (2.0 * radius as f32 - i as f32) / (i + 1) as f32).product();
    coefficient / 4f32.powi(radius as i32)
}

/// Each lane passes a column of a tile's residual, which is zero outside the tile. The variances are those of the
/// noise after the blurs that detect a spot and a vertical streak.
#[cube]
pub fn restore_outliers(
    column: &Sequence<f32>,
    spot_variance: f32,
    streak_variance: f32,
    thresholds: &OutlierThresholds,
) -> Sequence<f32> {
    let (left_weight, right_weight) = (f32::cast_from(get_lane_index() > 0), f32::cast_from(get_lane_index() < 7));
    let vertical = blur_column(column, SPOT_BLUR_RADIUS);
    let mut spots = Sequence::<f32>::new();
    #[unroll]
    for row in 0..column.len() {
        let sides =
            left_weight * shuffle_relative(vertical[row], -1) + right_weight * shuffle_relative(vertical[row], 1);
        spots.push(0.5 * vertical[row] + 0.25 * sides);
    }
    let streaks = blur_column(column, STREAK_BLUR_RADIUS);
    let (spot_scale, streak_scale) =
        (get_inverse_sigma(&spots, spot_variance), get_inverse_sigma(&streaks, streak_variance));
    let mut scores = Sequence::<f32>::new();
    let mut peak = 0.0f32;
    #[unroll]
    for row in 0..column.len() {
        scores.push(max(f32::abs(spots[row]) * spot_scale, f32::abs(streaks[row]) * streak_scale));
        peak = max(peak, scores[row]);
    }
    let confidence = clamp(peak - thresholds.peak, 0.0, 1.0);
    let mut attenuated = Sequence::<f32>::new();
    #[unroll]
    for row in 0..column.len() {
        attenuated.push(column[row] * (1.0 - confidence * clamp(scores[row] - thresholds.extent, 0.0, 1.0)));
    }
    attenuated
}

#[cube]
fn blur_column(column: &Sequence<f32>, #[comptime] radius: usize) -> Sequence<f32> {
    let row_count = column.len().comptime();
    let mut blurred = Sequence::<f32>::new();
    #[unroll]
    for row in 0..row_count {
        let mut sum = 0.0f32;
        #[unroll]
        for other in comptime![row.saturating_sub(radius)]..comptime![(row + radius + 1).min(row_count)] {
            sum = fma(column[other], comptime![get_binomial_weight(radius, row.abs_diff(other))], sum);
        }
        blurred.push(sum);
    }
    blurred
}

/// The tile's own sigma covers noise that is locally stronger than the `variance` of its cell.
#[cube]
fn get_inverse_sigma(blurred: &Sequence<f32>, variance: f32) -> f32 {
    let mut magnitude_sum = 0.0f32;
    #[unroll]
    for row in 0..blurred.len() {
        magnitude_sum += f32::abs(blurred[row]);
    }
    let sample_count = blurred.len().comptime() * comptime![LANE_GROUP_SIZE as usize];
    let mean_to_sigma = comptime![std::f32::consts::FRAC_PI_2.sqrt() / sample_count as f32];
    1.0 / max(f32::sqrt(variance + 1e-6), reduce_sum(magnitude_sum) * mean_to_sigma)
}
