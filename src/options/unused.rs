//! Finds options that are set and have no effect.

use super::choices::{Algorithm, Prefilter};
use super::table::OptionValues;

/// A message for each option that differs from its default and lacks the setting that it needs.
pub(super) fn describe_unused_options(values: &OptionValues) -> impl Iterator<Item = String> {
    let defaults = OptionValues::default();
    let nlmeans = (values.algo != Algorithm::Collab, "algo=nlmeans or algo=nlmeans_hq");
    let bilateral = (values.prefilter == Prefilter::Bilateral, "prefilter=bilateral");
    let has_noise_model = values.algo != Algorithm::Nlmeans || values.prefilter != Prefilter::None;
    let rules = [
        ("h", values.h != defaults.h, (values.algo == Algorithm::Nlmeans, "algo=nlmeans")),
        ("sigma", values.sigma.0.is_some(), (has_noise_model, "algo=collab or algo=nlmeans_hq")),
        ("search", values.search != defaults.search, nlmeans),
        ("patch", values.patch != defaults.patch, nlmeans),
        ("self_weight", values.self_weight != defaults.self_weight, nlmeans),
        ("centre", values.centre != defaults.centre, nlmeans),
        ("channels", values.channels != defaults.channels, nlmeans),
        ("bilateral_s", values.bilateral_s != defaults.bilateral_s, bilateral),
        ("bilateral_r", values.bilateral_r != defaults.bilateral_r, bilateral),
        (
            "pilot_strength",
            values.pilot_strength != defaults.pilot_strength,
            (values.prefilter == Prefilter::Nlmeans, "prefilter=nlmeans"),
        ),
    ];
    let unused = rules.into_iter().filter(|&(_, is_set, (is_used, _))| is_set && !is_used);
    unused.map(|(name, _, (_, requirement))| format!("{name} has no effect; it needs {requirement}"))
}
