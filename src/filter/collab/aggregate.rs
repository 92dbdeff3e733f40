//! The weighted mean of overlapping blocks' residuals, in fixed point so that the order of additions has no effect.
//!
//! A block's weight is stored once per column, on its top row, and is distributed over its eight rows when the
//! picture is resolved. That nearly halves the atomic additions.

use anyhow::Result;
use cubecl::prelude::*;

use super::outliers::{OutlierThresholds, get_outlier_thresholds, restore_outliers};
use crate::analysis::noise::{FilterNoise, NoiseLookup, map};
use crate::kernel_math::lane_group::get_lane_index;
use crate::picture::{PictureLayout, PlaneGroup, read_raw};
use crate::runtime::{Buffer, DeviceQueue, Read, Write, launch, parameters};

/// With these scales, a sum can hold 512 blocks of full weight with a full-range residual, and a 16-bit weight can
/// hold 256 that start on one row. A sample receives 8 to 64 on average. Residuals are in 8-bit units at every
/// depth.
pub(super) const FULL_WEIGHT: f32 = 255.0;
pub(super) const STEPS_PER_UNIT: f32 = 64.0;
const ROWS_PER_LANE: u32 = 16;

parameters! {
    /// The weights of a block's outer three rows and columns. The middle two have weight 1.
    pub struct SynthesisWindow {
        outer: f32,
        second: f32,
        third: f32,
    }
}

#[cube]
impl SynthesisWindow {
    fn get_weight(&self, position: u32) -> f32 {
        let inset = min(position, 7 - position);
        select(inset < 2, select(inset == 0, self.outer, self.second), select(inset == 2, self.third, 1.0))
    }

    fn get_constant_weight(&self, #[comptime] position: usize) -> f32 {
        let mut weights = Sequence::<f32>::new();
        weights.push(self.outer);
        weights.push(self.second);
        weights.push(self.third);
        weights.push(1.0);
        weights[comptime![position.min(7 - position)]]
    }
}

pub struct Accumulator {
    pub sums: Buffer,
    pub weights: Buffer,
    pub synthesis_window: SynthesisWindow,
    /// The number of pictures held; a power of two.
    pub slots: u32,
    picture_words: u32,
}

impl Accumulator {
    pub fn new(
        queue: &mut DeviceQueue,
        layout: &PictureLayout,
        slots: usize,
        synthesis_window: SynthesisWindow,
    ) -> Result<Self> {
        let words = slots * layout.get_sample_count();
        Ok(Self {
            sums: queue.allocate_zeroed(words)?,
            weights: queue.allocate_zeroed(words / 2)?,
            synthesis_window,
            slots: slots as u32,
            picture_words: layout.get_sample_count() as u32,
        })
    }

    pub fn get_slot(&self, picture_index: u64) -> u32 {
        (picture_index % u64::from(self.slots)) as u32
    }

    /// Writes a picture's mean residual, less what its `noise` cannot explain, and frees its slot.
    pub fn enqueue_resolve(
        &self,
        queue: &mut DeviceQueue,
        layout: &PictureLayout,
        picture_index: u64,
        noise: &FilterNoise,
        residual: &Buffer,
    ) {
        let (slot, synthesis_window) = (self.get_slot(picture_index), self.synthesis_window);
        let noise_map = noise.map.expect("the filter has a noise model");
        for &plane in &layout.planes {
            let (sums, weights, residual) = (Write(&self.sums), Read(&self.weights), Write(residual));
            let (noise_map, lookup, thresholds) =
                (Read(&noise_map.words), noise.get_lookup(&plane), get_outlier_thresholds());
            launch!(
                queue,
                Aggregate,
                [plane.stride, plane.height.div_ceil(ROWS_PER_LANE), plane.layers],
                resolve_columns {
                    sums,
                    weights,
                    noise_map,
                    residual,
                    plane,
                    lookup,
                    thresholds,
                    slot,
                    synthesis_window
                }
            );
        }
        queue.enqueue_clear(&self.weights, slot * self.picture_words / 2, self.picture_words / 2);
    }

    pub fn enqueue_reset(&self, queue: &mut DeviceQueue) {
        queue.enqueue_clear(&self.sums, 0, self.slots * self.picture_words);
        queue.enqueue_clear(&self.weights, 0, self.slots * self.picture_words / 2);
    }
}

/// The aggregation weight of a block that retains the noise of `retained_noise` coefficients.
#[cube]
pub fn compute_block_weight(retained_noise: f32, scale: f32, power: f32) -> f32 {
    f32::exp(-power * f32::ln(1.0 + retained_noise / scale))
}

/// Adds this lane's column of the block whose corner has `index`. `weight` is at most 1.
#[cube]
pub fn add_column(
    sums: &mut [Atomic<i32>],
    weights: &mut [Atomic<u32>],
    index: u32,
    stride: u32,
    column: &Sequence<f32>,
    weight: f32,
    synthesis_window: &SynthesisWindow,
) {
    let integer_weight = max(f32::round(weight * synthesis_window.get_weight(get_lane_index()) * FULL_WEIGHT), 1.0);
    let top = index + get_lane_index();
    weights[(top / 2) as usize].fetch_add(u32::cast_from(integer_weight) << (top % 2 * 16));
    #[unroll]
    for row in 0..8usize {
        let steps =
            f32::round(column[row] * (integer_weight * STEPS_PER_UNIT * synthesis_window.get_constant_weight(row)));
        sums[(top + row as u32 * stride) as usize].fetch_add(i32::cast_from(steps));
    }
}

#[cube]
fn resolve_columns(
    sums: &mut [i32],
    weights: &[u32],
    noise_map: &[f32],
    residual: &mut [f32],
    plane: PlaneGroup,
    lookup: NoiseLookup,
    thresholds: OutlierThresholds,
    slot: u32,
    synthesis_window: SynthesisWindow,
) {
    let (x, top, layer) = (min(ABSOLUTE_POS_X, plane.stride - 1), CUBE_POS_Y * ROWS_PER_LANE, CUBE_POS_Z);
    // Starts seven rows above `top`. No block starts on the last row, so it supplies the zero weight of outside
    // rows.
    let mut row_weights = Sequence::<f32>::new();
    #[unroll]
    for row in 0..comptime![ROWS_PER_LANE + 7] {
        let y = select(top + row < 7, plane.height - 1, min(top + row - 7, plane.height - 1));
        row_weights.push(f32::cast_from(read_raw(weights, plane.get_index(slot, layer, x, y), true)));
    }
    let mut totals = Sequence::<f32>::new();
    #[unroll]
    for row in 0..ROWS_PER_LANE {
        totals.push(f32::cast_from(sums[plane.get_index(slot, layer, x, min(top + row, plane.height - 1)) as usize]));
    }
    let mut means = Sequence::<f32>::new();
    #[unroll]
    for row in 0..comptime![ROWS_PER_LANE as usize] {
        let mut weight = 0.0f32;
        #[unroll]
        for above in 0..8usize {
            weight = fma(row_weights[comptime![row + above]], synthesis_window.get_constant_weight(above), weight);
        }
        means.push(select(top + (row as u32) < plane.height, totals[row] / (max(weight, 0.1) * STEPS_PER_UNIT), 0.0));
    }
    let cell = lookup.find_cell(&plane, layer, x / 8 * 8 + 4, top + ROWS_PER_LANE / 2);
    let (spot_variance, streak_variance) = map::read_blurred_variances(noise_map, cell);
    let attenuated =
        restore_outliers(&means, spot_variance * lookup.scale, streak_variance * lookup.scale, &thresholds);
    #[unroll]
    for row in 0..comptime![ROWS_PER_LANE as usize] {
        let y = top + row as u32;
        if y < plane.height && ABSOLUTE_POS_X < plane.stride {
            residual[plane.get_index(0, layer, x, y) as usize] = attenuated[row];
            sums[plane.get_index(slot, layer, x, y) as usize] = 0;
        }
    }
}
