//! Zeroes memory with a kernel, which unlike a fill command can run between other launches.

use anyhow::Result;
use cubecl::prelude::*;

use super::buffer::{Buffer, PADDING_BYTES};
use super::launch::{Write, launch};
use super::queue::DeviceQueue;

/// Keeps both grid dimensions within device limits for any buffer.
pub(super) const VECTORS_PER_ROW: u32 = 1 << 15;

impl DeviceQueue {
    pub fn allocate_zeroed(&mut self, word_count: usize) -> Result<Buffer> {
        let buffer = self.allocate(word_count * 4, 1)?.remove(0);
        self.enqueue_clear_all(&buffer);
        Ok(buffer)
    }

    /// Includes the padding.
    pub(super) fn enqueue_clear_all(&mut self, buffer: &Buffer) {
        self.enqueue_clear(buffer, 0, ((buffer.bytes + PADDING_BYTES) / 16 * 4) as u32);
    }

    /// `first_word` and `word_count` must be multiples of 4.
    pub fn enqueue_clear(&mut self, buffer: &Buffer, first_word: u32, word_count: u32) {
        let (first, count) = (first_word / 4, word_count / 4);
        let lane_counts = [count.min(VECTORS_PER_ROW), count.div_ceil(VECTORS_PER_ROW), 1];
        launch!(self, Clear, lane_counts, clear_vectors { vectors: Write(buffer), first, count });
    }
}

#[cube]
fn clear_vectors(vectors: &mut [Vector<u32, Const<4>>], first: u32, count: u32) {
    let index = CUBE_POS_Y * VECTORS_PER_ROW + ABSOLUTE_POS_X;
    if index < count {
        vectors[(first + index) as usize] = Vector::new(0u32);
    }
}
