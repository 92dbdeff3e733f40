//! The NL-means filter.
//!
//! Each frame of the window is motion-compensated to the anchor ([`align`]), then compared with it and accumulated
//! ([`kernel`]).

mod align;
mod kernel;
#[cfg(test)]
mod tests;
mod variant;
mod weights;

use anyhow::Result;

use crate::filter::stage::{FilterFactory, FilterInput, FilterSpec, FilterStage, TemporalWindow};
use crate::options::{Channels, NlmeansConfig};
use crate::picture::{PictureLayout, PlaneGroup};
use crate::runtime::{Buffer, DeviceInfo, DeviceQueue};
use align::{MotionCompensator, PaddedLayout};
use kernel::ChannelGroup;
use variant::KernelVariant;

/// The light spatial filter of `prefilter=nlmeans`.
pub const PILOT_CONFIG: NlmeansConfig = NlmeansConfig {
    h: None,
    radius: 0,
    search: 2,
    patch: 2,
    self_weight: 1.0,
    centre_is_max: true,
    channels: Channels::Split,
};

pub struct NlmeansFactory {
    pub config: NlmeansConfig,
    /// Whether the pictures that it matches differ from those that it averages.
    pub is_guided: bool,
    /// The factor from the caller's `h` to the picture's colour space.
    pub noise_gain: f32,
}

struct NlmeansStage {
    config: NlmeansConfig,
    groups: Vec<ChannelGroup>,
    noise_gain: f32,
}

fn group_planes(layout: &PictureLayout, channels: Channels) -> Vec<PlaneGroup> {
    match (channels, &layout.planes[..]) {
        (Channels::Joint, [luma, _]) => vec![PlaneGroup { layers: 3, ..*luma }],
        (Channels::Separate, [luma, chroma]) => vec![*luma, chroma.get_layer(0), chroma.get_layer(1)],
        (_, planes) => planes.to_vec(),
    }
}

/// Words in a group's sums, and in each of its copies.
fn get_buffer_words(plane: &PlaneGroup, padded: &PaddedLayout) -> [usize; 2] {
    let layers = plane.layers as usize;
    [(layers + 2) * plane.layer_step as usize, layers * (padded.pitch * padded.rows) as usize]
}

impl FilterFactory for NlmeansFactory {
    fn get_spec(&self) -> FilterSpec {
        // Classic NL-means truncates its window at the ends of a shot, as other implementations do.
        let window = TemporalWindow::new_centred(2 * self.config.radius + 1, self.config.h.is_none());
        FilterSpec { window, writes_whole_window: false }
    }

    fn get_max_buffer_bytes(&self, layout: &PictureLayout, device: &DeviceInfo) -> usize {
        let get_words = |plane: &PlaneGroup| {
            let variant = KernelVariant::new(&self.config, plane.layers, device.subgroup_size);
            get_buffer_words(plane, &variant.get_padded_layout(plane, self.config.search))
        };
        4 * group_planes(layout, self.config.channels).iter().flat_map(get_words).max().unwrap_or(0)
    }

    fn create_stage(&self, queue: &mut DeviceQueue, layout: &PictureLayout) -> Result<Box<dyn FilterStage>> {
        let Self { config, is_guided, noise_gain } = *self;
        let create_group = |plane: PlaneGroup| {
            let variant = KernelVariant::new(&config, plane.layers, queue.info().subgroup_size);
            let [sum_words, copy_words] = get_buffer_words(&plane, &variant.get_padded_layout(&plane, config.search));
            Ok(ChannelGroup {
                plane,
                variant,
                anchor: queue.allocate_zeroed(copy_words)?,
                neighbour: queue.allocate_zeroed(copy_words)?,
                source_samples: is_guided.then(|| queue.allocate_zeroed(copy_words)).transpose()?,
                sums: queue.allocate_zeroed(sum_words)?,
            })
        };
        let groups = group_planes(layout, config.channels).into_iter().map(create_group).collect::<Result<_>>()?;
        Ok(Box::new(NlmeansStage { config, groups, noise_gain }))
    }
}

impl FilterStage for NlmeansStage {
    fn enqueue_filter(&self, queue: &mut DeviceQueue, input: &FilterInput, residual: &Buffer) {
        queue.enqueue_concurrent(&self.groups, |queue, group| self.filter_group(queue, input, group, residual));
    }
}

impl NlmeansStage {
    fn filter_group(&self, queue: &mut DeviceQueue, input: &FilterInput, group: &ChannelGroup, residual: &Buffer) {
        let ChannelGroup { plane, variant, anchor, neighbour, source_samples, .. } = group;
        let plane = &PlaneGroup { height: input.layout.planes[plane.component.min(1) as usize].height, ..*plane };
        let padded = variant.get_padded_layout(plane, self.config.search);
        let Some((params, scales)) = weights::get_weight_params(&self.config, &input.noise, plane, self.noise_gain)
        else {
            return queue.enqueue_clear(residual, plane.offset, plane.layers * plane.layer_step);
        };
        let compensator = MotionCompensator { input, plane: *plane, padded, scales };
        compensator.enqueue_copy(queue, input.guides, input.window.anchor, 0, anchor);
        for member in 0..input.window.count {
            compensator.enqueue_copy(queue, input.guides, member, self.config.search, neighbour);
            if let Some(source_samples) = source_samples {
                compensator.enqueue_copy(queue, input.pictures, member, self.config.search, source_samples);
            }
            kernel::enqueue_accumulate(queue, &compensator, group, member, params, residual);
        }
    }
}
