//! How patch distances become weights: from a fixed `h`, or from the measured noise.

use cubecl::prelude::*;

use super::align::LayerScales;
use crate::analysis::noise::FilterNoise;
use crate::options::NlmeansConfig;
use crate::picture::PlaneGroup;
use crate::runtime::parameters;

/// The fraction of the spread that remains if the guide has no noise.
const CLEAN_GUIDE_SPREAD: f32 = 0.55;
/// Keeps a pixel with no close match from being averaged with a distant one.
const MIN_SELF_WEIGHT: f32 = 0.12;
/// The mismatch above the noise floor, in noise variances, up to which confidence is 1.
const MISMATCH_TOLERANCE: f32 = 1.5;
/// The decrease of log confidence for each further variance.
const CONFIDENCE_DECAY: f32 = 0.07;

parameters! {
    /// weight = confidence * exp(-max(distance * per_distance / level - floor, 0)).
    pub struct WeightParams {
        search: u32,
        per_distance: f32,
        floor: f32,
        /// Added to a column's distance at offsets (1, 0), (0, 1), (1, 1) and (2, 0) or (0, 2) within the anchor
        /// picture, where correlated noise lowers the distance.
        horizontal_bias: f32,
        vertical_bias: f32,
        diagonal_bias: f32,
        distant_bias: f32,
        /// The centre pixel's weight is `self_weight` times the larger of the maximum weight and `min_self_weight`.
        self_weight: f32,
        min_self_weight: f32,
        /// confidence = exp(-max(mismatch - mismatch_floor, 0) * per_mismatch).
        mismatch_floor: f32,
        per_mismatch: f32,
    }
}

/// `None` if the plane is not to be filtered.
pub fn get_weight_params(
    config: &NlmeansConfig,
    noise: &FilterNoise,
    plane: &PlaneGroup,
    noise_gain: f32,
) -> Option<(WeightParams, LayerScales)> {
    let side = (2 * config.patch + 1) as f32;
    let layers = plane.layers as f32;
    let common = WeightParams { search: config.search, self_weight: config.self_weight, ..Default::default() };
    if let Some(h) = config.h {
        let strengths = plane.get_components().map(|component| noise.settings.get_component_strength(component));
        let strength = strengths.fold(0.0, f32::max);
        let params = WeightParams {
            per_distance: 1.0 / (side * side * layers * (h * strength * noise_gain).powi(2)).max(1e-12),
            // Devices differ in how they flush smaller weights to zero.
            min_self_weight: if config.centre_is_max { 1e-20 } else { 1.0 },
            ..common
        };
        return (strength > 0.0).then_some((params, LayerScales { first: 1.0, second: 1.0, third: 1.0 }));
    }
    if !noise.has_noise_in(plane) {
        return None;
    }

    // Each layer is scaled to unit noise variance. The scale of a noiseless layer is limited by the noisiest.
    let max_variance = plane.get_components().map(|component| noise.get_variance(component)).fold(0.0, f32::max);
    let mut scales = [1.0; 3];
    for (scale, component) in scales.iter_mut().zip(plane.get_components()) {
        *scale = noise.get_variance(component).max(max_variance / 100.0).max(1e-6).sqrt().recip();
    }
    let first = &noise.components[plane.component as usize];
    let matched_fraction = (first.matched_variance / first.model.variance.max(1e-9)).min(1.0);
    let is_chroma = plane.component > 0;
    // In noise variances: the distance over which weights fall by a factor of e, and the distance with weight 1.
    let (spread, floor) = if is_chroma { (0.57, 1.95) } else { (0.63, 1.7) };
    let floor = floor * matched_fraction;
    let spread = spread * (CLEAN_GUIDE_SPREAD + (1.0 - CLEAN_GUIDE_SPREAD) * matched_fraction);
    let get_bias = |dx, dy| floor * first.model.get_correlation(dx, dy).max(0.0) * side * layers;
    let (mismatch_floor, mismatch_unit) = noise.get_mismatch_scale();
    let params = WeightParams {
        per_distance: 1.0 / (side * side * layers * spread),
        floor: floor / spread,
        horizontal_bias: get_bias(1, 0),
        vertical_bias: get_bias(0, 1),
        diagonal_bias: get_bias(1, 1),
        distant_bias: (get_bias(2, 0) + get_bias(0, 2)) / 2.0,
        min_self_weight: if config.centre_is_max { MIN_SELF_WEIGHT } else { 1.0 },
        mismatch_floor: mismatch_floor + MISMATCH_TOLERANCE * mismatch_unit,
        per_mismatch: CONFIDENCE_DECAY / mismatch_unit,
        ..common
    };
    Some((params, LayerScales { first: scales[0], second: scales[1], third: scales[2] }))
}
