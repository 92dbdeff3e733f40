//! The bilateral prefilter.

#[cfg(test)]
mod tests;

use anyhow::Result;
use cubecl::prelude::*;

use super::stage::{FilterFactory, FilterInput, FilterSpec, FilterStage, TemporalWindow};
use crate::picture::{PictureLayout, PictureRing, PlaneGroup, read_sample};
use crate::runtime::{Buffer, DeviceInfo, DeviceQueue, Read, Write, launch};

/// The ratio of the range sigma to the noise's sigma, where it is not given.
const RANGE_PER_SIGMA: f32 = 1.2;

/// Has no device memory, so it is its own factory.
#[derive(Clone, Copy)]
pub struct BilateralFilter {
    pub spatial_sigma: f32,
    pub range_sigma: Option<f32>,
}

impl FilterFactory for BilateralFilter {
    fn get_spec(&self) -> FilterSpec {
        FilterSpec { window: TemporalWindow::ANCHOR_ONLY, writes_whole_window: false }
    }

    fn get_max_buffer_bytes(&self, _: &PictureLayout, _: &DeviceInfo) -> usize {
        0
    }

    fn create_stage(&self, _: &mut DeviceQueue, _: &PictureLayout) -> Result<Box<dyn FilterStage>> {
        Ok(Box::new(*self))
    }
}

impl FilterStage for BilateralFilter {
    fn enqueue_filter(&self, queue: &mut DeviceQueue, input: &FilterInput, residual: &Buffer) {
        let layers = input.layout.planes.iter().flat_map(|plane| (0..plane.layers).map(|layer| plane.get_layer(layer)));
        let slot = input.window.get_first_slot();
        for (layer, noise) in layers.zip(input.noise.components) {
            let range_sigma = self.range_sigma.unwrap_or(RANGE_PER_SIGMA * noise.model.variance.sqrt());
            enqueue_layer(queue, input.pictures, layer, slot, [self.spatial_sigma, range_sigma], residual);
        }
    }
}

/// Writes the residual of one layer. The window reaches two spatial sigmas.
fn enqueue_layer(
    queue: &mut DeviceQueue,
    ring: &PictureRing,
    plane: PlaneGroup,
    slot: u32,
    [spatial_sigma, range_sigma]: [f32; 2],
    residual: &Buffer,
) {
    let get_falloff = |sigma: f32| 0.5 / (sigma * sigma).max(1e-6);
    launch!(
        queue,
        Bilateral,
        [plane.width, plane.height, 1],
        filter_bilateral {
            samples: Read(&ring.samples),
            residual: Write(residual),
            plane,
            slot,
            radius: (2.0 * spatial_sigma).ceil() as u32,
            spatial_falloff: get_falloff(spatial_sigma),
            range_falloff: get_falloff(range_sigma),
        }
    );
}

#[cube]
fn filter_bilateral(
    samples: &[u32],
    residual: &mut [f32],
    plane: PlaneGroup,
    slot: u32,
    radius: u32,
    spatial_falloff: f32,
    range_falloff: f32,
) {
    let (x, y) = (ABSOLUTE_POS_X, CUBE_POS_Y);
    if x < plane.width {
        let centre = read_sample(samples, plane.get_index(slot, 0, x, y));
        let mut sum = 0.0f32;
        let mut total = 0.0f32;
        for row in max(y, radius) - radius..min(y + radius + 1, plane.height) {
            let dy = f32::cast_from(row) - f32::cast_from(y);
            for column in max(x, radius) - radius..min(x + radius + 1, plane.width) {
                let dx = f32::cast_from(column) - f32::cast_from(x);
                let difference = read_sample(samples, plane.get_index(slot, 0, column, row)) - centre;
                let weight = f32::exp(-(dx * dx + dy * dy) * spatial_falloff - difference * difference * range_falloff);
                sum += weight * difference;
                total += weight;
            }
        }
        residual[plane.get_index(0, 0, x, y) as usize] = sum / total;
    }
}
