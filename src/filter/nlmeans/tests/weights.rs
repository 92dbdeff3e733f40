//! The weight parameters, which the brute-force reference takes as given, against values derived by hand.

use crate::analysis::noise::{ComponentNoise, FilterNoise, NoiseModel};
use crate::filter::nlmeans::PILOT_CONFIG;
use crate::filter::nlmeans::align::LayerScales;
use crate::filter::nlmeans::weights::{WeightParams, get_weight_params};
use crate::options::FrameSettings;
use crate::picture::PlaneGroup;
use crate::testing::assert_close;

fn get_pilot_params(model: NoiseModel, matched_variance: f32, strength: f32) -> (WeightParams, LayerScales) {
    let settings = FrameSettings { strength: [strength; 2], sigma: None, keep: 0.0 };
    let noise = FilterNoise {
        map: None,
        components: &[ComponentNoise { model, matched_variance, attenuation: 1.0 }],
        settings,
    };
    get_weight_params(&PILOT_CONFIG, &noise, &PlaneGroup::new_single_layer(16, 16), 1.0).unwrap()
}

#[test]
fn weights_follow_the_noise_of_the_picture_and_of_its_guide() {
    // Sigma 4 at strength 2 is filtered as variance 64, on 5x5 patches.
    for (matched_variance, spread, floor) in [(16.0, 0.63, 1.7), (4.0, 0.63 * 0.6625, 0.425)] {
        let (params, scales) = get_pilot_params(NoiseModel::new_white(4.0), matched_variance, 2.0);
        for (name, actual, expected) in [
            ("scale", scales.first, 1.0 / 8.0),
            ("per_distance", params.per_distance, 1.0 / (25.0 * spread)),
            ("floor", params.floor, floor / spread),
            ("mismatch_floor", params.mismatch_floor, 2.0 * matched_variance + 1.5 * 64.0),
            ("per_mismatch", params.per_mismatch, 0.07 / 64.0),
            ("horizontal_bias", params.horizontal_bias, 0.0),
        ] {
            assert_close(actual, expected, 1e-5, format_args!("{name} with a guide of variance {matched_variance}"));
        }
    }
}

#[test]
fn horizontally_correlated_noise_biases_only_horizontal_offsets() {
    // The spectrum 1 + cos(w) has correlation 0.5 at a distance of 1, and none further.
    let spectrum = std::array::from_fn(|i| 16.0 * (1.0 + (std::f32::consts::PI * (i % 8) as f32 / 8.0).cos()));
    let (params, _) = get_pilot_params(NoiseModel { spectrum, ..NoiseModel::new_white(4.0) }, 16.0, 1.0);
    let actual = [params.horizontal_bias, params.vertical_bias, params.diagonal_bias, params.distant_bias];
    for (actual, correlation) in actual.into_iter().zip([0.5, 0.0, 0.0, 0.0]) {
        assert_close(actual, 1.7 * 5.0 * correlation, 0.1, format_args!("the bias for correlation {correlation}"));
    }
}
