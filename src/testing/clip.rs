//! Seeded pictures, on the host and on the device.

use std::array::from_fn;

use fastrand::Rng;

use super::block::Block;
use super::{iter_points, upload_values};
use crate::picture::{PictureRing, PlaneGroup, WindowSlots};
use crate::runtime::DeviceQueue;

/// How far [`sample_pattern`] moves from one picture to the next, in luma samples.
pub const PAN_VELOCITY: [f32; 2] = [1.3, -0.7];

/// Smooth shading, with patches of edges and texture.
pub fn sample_pattern(plane: &PlaneGroup, time: f32, x: u32, y: u32) -> f32 {
    let (x, y) = (x as f32 * plane.scale_x - PAN_VELOCITY[0] * time, y as f32 * plane.scale_y - PAN_VELOCITY[1] * time);
    let shading = 30.0 * (0.11 * x + plane.component as f32).sin() + 20.0 * (0.13 * y).cos();
    let detail = 16.0 * (4.0 * (0.4 * x + 0.3 * y).sin()).tanh() + 12.0 * (0.7 * x).sin() * (0.9 * y).sin();
    shading + detail * (0.5 + (0.09 * x - 0.07 * y).sin()).clamp(0.0, 1.0)
}

pub fn generate_noise(rng: &mut Rng, sigma: f32) -> f32 {
    2.0 * sigma * (rng.f32() + rng.f32() + rng.f32() - 1.5)
}

/// Consecutive pictures in a ring that wraps. The padding and the unused slot hold random data.
pub struct Clip {
    pub ring: PictureRing,
    pub slots: Vec<u32>,
    pub codes: Vec<u16>,
}

impl Clip {
    /// `level` takes a single layer, a member's number, x and y.
    pub fn new(
        queue: &mut DeviceQueue,
        planes: &[PlaneGroup],
        count: u32,
        mut level: impl FnMut(&PlaneGroup, f32, u32, u32) -> f32,
    ) -> Self {
        let mut rng = Rng::with_seed(count.into());
        let slots: Vec<_> = (0..count).map(|member| (member + count) % (count + 1)).collect();
        let mut codes: Vec<_> = (0..(count + 1) * planes[0].picture_step).map(|_| rng.u16(..)).collect();
        for plane in Self::iter_layers(planes) {
            for (member, &slot) in slots.iter().enumerate() {
                for (x, y) in iter_points(plane.width, plane.height) {
                    let code = (level(&plane, member as f32, x, y) + 128.0) * 256.0;
                    codes[plane.get_index(slot, 0, x, y) as usize] = code.round() as u16;
                }
            }
        }
        Self { ring: PictureRing { samples: upload_values(queue, &codes) }, slots, codes }
    }

    /// A panning pattern in integer 8-bit codes, whose squared differences are exact on every device.
    pub fn new_noisy(queue: &mut DeviceQueue, planes: &[PlaneGroup], count: u32, sigma: f32, rng: &mut Rng) -> Self {
        Self::new(queue, planes, count, |plane, time, x, y| {
            (sample_pattern(plane, time, x, y) + generate_noise(rng, sigma)).round()
        })
    }

    pub fn iter_layers(planes: &[PlaneGroup]) -> impl Iterator<Item = PlaneGroup> {
        planes.iter().flat_map(|plane| (0..plane.layers).map(|layer| plane.get_layer(layer)))
    }

    /// Every layer with each (x, y) in it.
    pub fn iter_samples(planes: &[PlaneGroup]) -> impl Iterator<Item = (PlaneGroup, u32, u32)> {
        Self::iter_layers(planes)
            .flat_map(|layer| iter_points(layer.width, layer.height).map(move |(x, y)| (layer, x, y)))
    }

    pub fn get_window(&self, anchor: u32) -> WindowSlots {
        WindowSlots::new(&self.slots, anchor as usize)
    }

    pub fn get_sample(&self, layer: &PlaneGroup, member: u32, x: u32, y: u32) -> f64 {
        assert!(x < layer.width && y < layer.height, "({x}, {y}) is outside {layer:?}");
        f64::from(self.codes[layer.get_index(self.slots[member as usize], 0, x, y) as usize]) / 256.0 - 128.0
    }

    pub fn get_block(&self, layer: &PlaneGroup, member: u32, (x, y): (u32, u32)) -> Block {
        from_fn(|i| self.get_sample(layer, member, x + i as u32 % 8, y + i as u32 / 8))
    }
}
