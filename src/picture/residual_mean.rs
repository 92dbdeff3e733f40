//! The mean of each component's residual. Noise has zero mean, so this is brightness or colour that a filter has
//! removed from a faint flash or a fade. [`super::enqueue_pack`] subtracts it.

use anyhow::Result;
use cubecl::prelude::*;

use super::{PictureLayout, PlaneGroup};
use crate::kernel_math::lane_group::{get_lane_index, reduce_sum};
use crate::runtime::{Buffer, DeviceQueue, Read, WORKGROUP_SIZE, Write, launch};

/// The fixed-point scale of the sums. Integer addition makes them independent of execution order.
const STEPS_PER_UNIT: f32 = 4_194_304.0;
/// The maximum number of workgroups for one plane.
const MAX_WORKGROUPS: u32 = 256;

pub struct ResidualMean {
    /// Two sets of one word per component, double-buffered so that one is zeroed while the other is summed.
    pub(super) means: Buffer,
    /// The index of the current set's first word.
    pub(super) set_offset: u32,
}

impl ResidualMean {
    /// All zero until it is measured.
    pub fn new(queue: &mut DeviceQueue) -> Result<Self> {
        Ok(Self { means: queue.allocate_zeroed(8)?, set_offset: 0 })
    }

    pub fn enqueue_measure(&mut self, queue: &mut DeviceQueue, layout: &PictureLayout, residual: &Buffer) {
        self.set_offset ^= 4;
        let (luma, chroma) = (layout.luma(), layout.planes[layout.planes.len() - 1]);
        let lane_counts = [WORKGROUP_SIZE, luma.height.min(MAX_WORKGROUPS), chroma.component + chroma.layers];
        let (residual, means, set_offset) = (Read(residual), Write(&self.means), self.set_offset);
        launch!(queue, ResidualMean, lane_counts, sum_residual { residual, means, luma, chroma, set_offset });
    }
}

/// A component's mean, in 8-bit units, from the set that starts at `set_offset`.
#[cube]
pub fn read_mean(means: &[i32], set_offset: u32, component: u32) -> f32 {
    f32::cast_from(means[(set_offset + component) as usize]) / STEPS_PER_UNIT
}

#[cube]
fn sum_residual(
    residual: &[Vector<f32, Const<4>>],
    means: &mut [Atomic<i32>],
    luma: PlaneGroup,
    chroma: PlaneGroup,
    set_offset: u32,
) {
    let component = CUBE_POS_Z;
    let is_luma = component == 0;
    let (width, height) = (select(is_luma, luma.width, chroma.width), select(is_luma, luma.height, chroma.height));
    let mut sum = 0.0f32;
    for y in range_stepped(CUBE_POS_Y, height, CUBE_COUNT_Y) {
        let row = select(is_luma, luma.get_index(0, 0, 0, y), chroma.get_index(0, max(component, 1) - 1, 0, y)) / 4;
        for x in range_stepped(UNIT_POS_X, width / 4, WORKGROUP_SIZE) {
            let quad = residual[(row + x) as usize];
            sum += quad.extract(0usize) + quad.extract(1usize) + quad.extract(2usize) + quad.extract(3usize);
        }
    }
    let partial_mean = reduce_sum(sum) / f32::cast_from(width / 4 * 4 * height);
    if get_lane_index() == 0 {
        means[(set_offset + component) as usize].fetch_add(i32::cast_from(f32::round(partial_mean * STEPS_PER_UNIT)));
    }
    if UNIT_POS_X == 0 && CUBE_POS_Y == 0 {
        means[((set_offset ^ 4) + component) as usize].store(0);
    }
}
