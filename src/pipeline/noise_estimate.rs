//! One picture's noise maps for every strip, from their launch to what the filters receive.

use anyhow::Result;

use super::scheduler::Slot;
use super::strip::Strip;
use crate::analysis::noise::{CellNoise, ComponentNoise, FilterNoise, NoiseMap, NoiseModel};
use crate::options::FrameSettings;
use crate::picture::WindowSlots;
use crate::runtime::{DeviceQueue, Readback};

/// Empty where no filter needs a noise model.
#[derive(Clone, Default)]
pub struct StripNoise {
    pub map: Option<NoiseMap>,
    pub components: Vec<ComponentNoise>,
}

impl StripNoise {
    pub fn get_filter_noise(&self, settings: FrameSettings) -> FilterNoise<'_> {
        FilterNoise { map: self.map.as_ref(), components: &self.components, settings }
    }
}

/// Maps with pending readbacks: for each strip, that of the picture, then that of its guide if there is one.
#[derive(Default)]
pub struct NoiseEstimate(Vec<Vec<(NoiseMap, Readback)>>);

/// The 5, 3 or 1 pictures of `window` to measure for `anchor`, anchored at their centre.
pub fn select_measured_window(window: &[Slot], anchor: usize) -> WindowSlots {
    let radius = (window.len() - 1) / 2;
    let centre = anchor.clamp(radius, window.len() - 1 - radius);
    WindowSlots::new(&window[centre - radius..=centre + radius], radius)
}

impl NoiseEstimate {
    /// `slots` must have been measured, with their guides if `source_count` is 2.
    pub fn enqueue(queue: &mut DeviceQueue, strips: &[Strip], slots: &[Slot], source_count: usize) -> Result<Self> {
        let estimate_strip = |strip: &Strip| {
            let estimate_source = |source: usize| {
                let (layout, window) = (strip.layouts.get(slots[0]), WindowSlots::new(slots, 0));
                let map = strip.noise_estimators[source].enqueue_estimate(queue, layout, window)?;
                Ok((map.clone(), queue.enqueue_readback(&map.words)?))
            };
            (0..source_count).map(estimate_source).collect()
        };
        strips.iter().map(estimate_strip).collect::<Result<_>>().map(Self)
    }

    /// The batch of [`Self::enqueue`] must have completed. `sigma` overrides all but the guide's variance, so with
    /// a `sigma` and no guide the estimate may be empty.
    pub fn collect_strip(
        &self,
        queue: &mut DeviceQueue,
        strip_index: usize,
        component_count: u32,
        sigma: Option<f32>,
        attenuation: f32,
    ) -> Result<StripNoise> {
        let sources = self.0.get(strip_index).map_or(&[][..], Vec::as_slice);
        let summarize_component = |(map, readback): &(NoiseMap, Readback), component| {
            NoiseModel::from_cells(
                map.cells.select_cells(bytemuck::cast_slice(queue.get_readback_data(readback)), component),
            )
        };
        let get_noise = |component| {
            let model = sigma.map_or_else(|| summarize_component(&sources[0], component), NoiseModel::new_white);
            let matched_variance =
                sources.get(1).map_or(model.variance, |guide| summarize_component(guide, component).variance);
            ComponentNoise { model, matched_variance, attenuation }
        };
        let components = (0..component_count).map(get_noise).collect();
        let map = match sigma {
            Some(sigma) => NoiseMap::new_uniform(queue, CellNoise::new_white(sigma))?,
            None => sources[0].0.clone(),
        };
        Ok(StripNoise { map: Some(map), components })
    }
}
