//! The noise model that a filter receives for one picture, scaled by the strength options.

use super::map::{GATE_HIGH_SIGMA, GATE_LOW_SIGMA};
use super::{NoiseLookup, NoiseMap, NoiseModel};
use crate::options::FrameSettings;
use crate::picture::PlaneGroup;

/// Below this fraction of the true sigma, a filter removes nothing. Lower strengths therefore filter at this
/// strength and scale the residual.
const MIN_STRENGTH: f32 = 0.5;

/// The factor on the residual at `strength`.
pub fn get_residual_gain(strength: f32) -> f32 {
    (strength / MIN_STRENGTH).min(1.0).powi(2)
}

/// One component's noise.
#[derive(Clone, Debug)]
pub struct ComponentNoise {
    pub model: NoiseModel,
    /// The noise variance of the guide picture.
    pub matched_variance: f32,
    /// Under 1 where float samples were attenuated to fit the picture. The gate applies to their original noise.
    pub attenuation: f32,
}

pub struct FilterNoise<'a> {
    /// `None`, and no components, for classic NL-means.
    pub map: Option<&'a NoiseMap>,
    pub components: &'a [ComponentNoise],
    pub settings: FrameSettings,
}

impl FilterNoise<'_> {
    /// The factor from a component's variance to the variance to remove; zero if the noise is below the gate.
    pub fn get_variance_scale(&self, component: usize) -> f32 {
        let strength = self.settings.get_component_strength(component);
        let (model, gate_scale) = (&self.components[component].model, self.get_gate_scale(component));
        // A few cells with faint noise are more likely errors of the estimate than noise.
        let is_noisy = model.variance * gate_scale > GATE_LOW_SIGMA.powi(2)
            || model.peak_variance * gate_scale > GATE_HIGH_SIGMA.powi(2);
        if strength > 0.0 && is_noisy { strength.max(MIN_STRENGTH).powi(2) } else { 0.0 }
    }

    /// The factor on a variance before it is compared with [`GATE_LOW_SIGMA`]. A high strength or a given sigma
    /// opens the gate.
    fn get_gate_scale(&self, component: usize) -> f32 {
        let ComponentNoise { model, attenuation, .. } = &self.components[component];
        if model.is_measured {
            (self.settings.get_component_strength(component).max(1.0) / attenuation).powi(2)
        } else {
            1e12
        }
    }

    /// How kernels read the map for `plane`.
    pub fn get_lookup(&self, plane: &PlaneGroup) -> NoiseLookup {
        let (Some(map), component) = (self.map, plane.component as usize) else { return NoiseLookup::default() };
        let scale = self.settings.get_component_strength(component).max(MIN_STRENGTH).powi(2);
        NoiseLookup { grid: map.cells.select_grid(plane.component), scale, gate_scale: self.get_gate_scale(component) }
    }

    /// As [`Self::get_lookup`], but a cell's variance times its level is relative to [`Self::get_variance`].
    pub fn get_relative_lookup(&self, plane: &PlaneGroup) -> NoiseLookup {
        let mean_variance = self.components.get(plane.component as usize).map_or(1.0, |noise| noise.model.variance);
        NoiseLookup { scale: mean_variance.max(1e-8).recip(), ..self.get_lookup(plane) }
    }

    /// The mean variance to remove.
    pub fn get_variance(&self, component: usize) -> f32 {
        self.components[component].model.variance * self.get_variance_scale(component)
    }

    pub fn has_noise_in(&self, plane: &PlaneGroup) -> bool {
        plane.get_components().any(|component| self.get_variance_scale(component) > 0.0)
    }

    /// The mean squared difference of two luma blocks due to noise alone, and the unit for any excess over it.
    pub fn get_mismatch_scale(&self) -> (f32, f32) {
        let luma = &self.components[0];
        (2.0 * luma.matched_variance, (luma.model.variance * self.get_variance_scale(0).max(1.0)).max(0.25))
    }
}
