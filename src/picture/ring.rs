//! A ring buffer of recent pictures, and the window of slots that one kernel reads.

use anyhow::Result;
use cubecl::prelude::*;

use super::{PictureLayout, PlaneGroup, pack_sample_pair, read_row};
use crate::runtime::{Buffer, DeviceQueue, Read, Write, launch, parameters};

/// Clones share the memory.
#[derive(Clone)]
pub struct PictureRing {
    pub samples: Buffer,
}

impl PictureRing {
    pub fn new(queue: &mut DeviceQueue, layout: &PictureLayout, slots: usize) -> Result<Self> {
        Ok(Self { samples: queue.allocate_zeroed(slots * layout.get_sample_count() / 2)? })
    }

    /// Fills a slot with the same slot of `original` plus a residual.
    pub fn store_filtered(
        &self,
        queue: &mut DeviceQueue,
        layout: &PictureLayout,
        slot: u32,
        original: &PictureRing,
        residual: &Buffer,
    ) {
        for &plane in &layout.planes {
            let lane_counts = [plane.stride / 2, plane.height, plane.layers];
            let (original, residual, filtered) = (Read(&original.samples), Read(residual), Write(&self.samples));
            launch!(queue, StoreFiltered, lane_counts, add_residual { original, residual, filtered, plane, slot });
        }
    }
}

#[cube]
fn add_residual(original: &[u32], residual: &[f32], filtered: &mut [u32], plane: PlaneGroup, slot: u32) {
    let x = ABSOLUTE_POS_X * 2;
    if x < plane.stride {
        let index = plane.get_index(slot, CUBE_POS_Z, x, CUBE_POS_Y);
        let residual_index = plane.get_index(0, CUBE_POS_Z, x, CUBE_POS_Y) as usize;
        let pair = read_row(original, index, 2usize);
        // Motion reads the padding of narrow planes, where the residual may be stale.
        let left = select(x < plane.width, residual[residual_index], 0.0);
        let right = select(x + 1 < plane.width, residual[residual_index + 1], 0.0);
        filtered[(index / 2) as usize] = pack_sample_pair(pair[0] + left, pair[1] + right);
    }
}

parameters! {
    /// The slots of up to 20 consecutive pictures, and the index of the anchor among them.
    pub struct WindowSlots {
        count: u32,
        anchor: u32,
        // One byte for each slot, because kernels cannot index their scalars dynamically.
        slots_0: u32,
        slots_4: u32,
        slots_8: u32,
        slots_12: u32,
        slots_16: u32,
    }
}

impl WindowSlots {
    pub fn new(slots: &[u32], anchor: usize) -> Self {
        let mut words = [0; 5];
        for (member, slot) in slots.iter().enumerate() {
            words[member / 4] |= slot << (member % 4 * 8);
        }
        let [slots_0, slots_4, slots_8, slots_12, slots_16] = words;
        Self { count: slots.len() as u32, anchor: anchor as u32, slots_0, slots_4, slots_8, slots_12, slots_16 }
    }

    pub fn get_first_slot(&self) -> u32 {
        self.slots_0 & 0xff
    }
}

#[cube]
impl WindowSlots {
    pub fn get_slot(&self, member: u32) -> u32 {
        let low_word = select(member < 4, self.slots_0, self.slots_4);
        let high_word = select(member < 12, self.slots_8, select(member < 16, self.slots_12, self.slots_16));
        (select(member < 8, low_word, high_word) >> (member % 4 * 8)) & 0xff
    }
}
