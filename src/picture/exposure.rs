//! The gains from a source frame to its picture, which the residual is divided by on output.
//!
//! One cancels exposure flicker, by scaling luma to the mean exposure of the last frames. The other scales samples
//! that use only the low bits of a 16-bit format to its full range.

use anyhow::Result;
use cubecl::prelude::*;

use super::samples::read_raw;
use super::{ComponentLayout, DeviceFrame};
use crate::kernel_math::lane_group::{LANE_GROUP_SIZE, get_lane_index, reduce_min, reduce_sum};
use crate::runtime::{Buffer, DeviceQueue, Read, Write, launch, parameters};

/// The number of frames whose exposure is averaged.
pub const EXPOSURE_HISTORY: u32 = 16;
/// A plane is sampled in this many columns and rows of cells, with 8x8 samples spread over each.
const GRID_SIDE: u32 = 16;
const CELL_COUNT: u32 = GRID_SIDE * GRID_SIDE;
/// The largest logarithm of the exposure gain. A larger change between two frames is a cut.
const MAX_LOG_GAIN: f32 = 0.35;
/// From this spread of the cells' log changes, motion or a cut hides the exposure.
const MAX_SPREAD: f32 = 0.06;
/// A smaller log change is left alone, as is one under half the spread.
const MIN_LOG_CHANGE: f32 = 0.0025;

/// What the history of a frame's gains may include.
#[derive(Clone, Copy)]
pub struct ExposureHistory {
    pub frame_number: u64,
    /// The number of consecutive earlier frames that were measured; 0 leaves the exposure unchanged.
    pub frame_count: u64,
    pub expands_range: bool,
}

pub struct Exposure {
    /// For each slot, the gain of luma and of chroma, minus 1. Zero until it is measured.
    pub gains: Buffer,
    /// The log mean of each cell, for even and for odd frames; then each cell's peak in every component.
    cells: Buffer,
    /// For each of the last frames, its log change and its peak.
    history: Buffer,
}

parameters! {
    struct SampleParams {
        width: u32,
        height: u32,
        layout: ComponentLayout,
        component: u32,
        parity: u32,
        /// From a sample to 8-bit units.
        scale: f32,
    }
}

impl Exposure {
    pub fn new(queue: &mut DeviceQueue, slot_count: usize) -> Result<Self> {
        Ok(Self {
            gains: queue.allocate_zeroed(2 * slot_count)?,
            cells: queue.allocate_zeroed(5 * CELL_COUNT as usize)?,
            history: queue.allocate_zeroed(2 * EXPOSURE_HISTORY as usize)?,
        })
    }

    /// Sets the gains of `slot`.
    pub fn enqueue_measure(&self, queue: &mut DeviceQueue, source: &DeviceFrame, slot: u32, history: ExposureHistory) {
        let (format, position) = (&source.format, (history.frame_number % u64::from(EXPOSURE_HISTORY)) as u32);
        let (is_wide, expands_range) = (format.depth > 8, history.expands_range && format.depth == 16);
        for component in 0..if format.depth == 16 { format.get_component_count() } else { 1 } {
            let ((plane, layout), (width, height)) =
                (source.get_component(component), format.get_component_size(component));
            let scale = 256.0 / (1 << format.depth) as f32;
            let params =
                SampleParams { width, height, layout, component: component as u32, parity: position % 2, scale };
            let (plane, cells) = (Read(&plane), Write(&self.cells));
            launch!(
                queue,
                Unpack,
                [CELL_COUNT * LANE_GROUP_SIZE, 1, 1],
                sample_cells { plane, cells, params },
                is_wide
            );
        }
        launch!(
            queue,
            Unpack,
            [LANE_GROUP_SIZE, 1, 1],
            update_gains {
                cells: Read(&self.cells),
                history: Write(&self.history),
                gains: Write(&self.gains),
                slot,
                position,
                earlier_count: history.frame_count.min(EXPOSURE_HISTORY.into()) as u32,
                expands_range: u32::from(expands_range),
            }
        );
    }
}

#[cube]
pub fn read_gain(gains: &[f32], slot: u32, is_chroma: bool) -> f32 {
    1.0 + gains[(2 * slot + u32::cast_from(is_chroma)) as usize]
}

/// A lane group samples one cell.
#[cube]
fn sample_cells(plane: &[u32], cells: &mut [f32], params: SampleParams, #[comptime] is_wide: bool) {
    let (cell, side) = (ABSOLUTE_POS_X / LANE_GROUP_SIZE, comptime![8 * GRID_SIDE]);
    let x = (cell % GRID_SIDE * 8 + get_lane_index()) * params.width / side;
    let mut sum = 0u32;
    let mut peak = 0u32;
    #[unroll]
    for row in 0..8u32 {
        let y = (cell / GRID_SIDE * 8 + row) * params.height / side;
        let sample = read_raw(plane, params.layout.get_index(0u32, x, y), is_wide) >> params.layout.shift;
        sum += sample;
        peak = max(peak, sample);
    }
    let (mean, peak) = (reduce_sum(f32::cast_from(sum)) / 64.0, 0xffff - reduce_min(0xffff - peak));
    if get_lane_index() == 0 {
        cells[((2 + params.component) * CELL_COUNT + cell) as usize] = f32::cast_from(peak);
        if params.component == 0 {
            // The offset keeps the noise of a black cell from dominating.
            cells[(params.parity * CELL_COUNT + cell) as usize] = f32::ln(mean * params.scale + 1.0);
        }
    }
}

/// The change that most of `changes` share, or 0 if it is not significant.
#[cube]
fn estimate_common_change(changes: &Sequence<f32>) -> f32 {
    let mut centre = 0.0f32;
    let mut spread = 1.0f32;
    // Reweighted least squares, which converges on the largest cluster.
    for _ in 0..5u32 {
        let mut weight_sum = 0.0f32;
        let mut offset_sum = 0.0f32;
        let mut distance_sum = 0.0f32;
        #[unroll]
        for index in 0..changes.len() {
            let offset = changes[index] - centre;
            let weight = 1.0 / (4.0 * spread * spread + offset * offset);
            weight_sum += weight;
            offset_sum += weight * offset;
            distance_sum += weight * f32::abs(offset);
        }
        let total_weight = reduce_sum(weight_sum);
        centre += reduce_sum(offset_sum) / total_weight;
        spread = reduce_sum(distance_sum) / total_weight + 1e-4;
    }
    let significance = clamp(f32::abs(centre) / max(0.5 * spread, MIN_LOG_CHANGE) - 1.0, 0.0, 1.0);
    select(spread < MAX_SPREAD && f32::abs(centre) < MAX_LOG_GAIN, centre * significance, 0.0)
}

/// Every lane group computes the same result, and the first stores it.
#[cube]
fn update_gains(
    cells: &[f32],
    history: &mut [f32],
    gains: &mut [f32],
    slot: u32,
    position: u32,
    earlier_count: u32,
    expands_range: u32,
) {
    let mut changes = Sequence::<f32>::new();
    let mut lane_peak = 0.0f32;
    #[unroll]
    for step in 0..comptime![CELL_COUNT / LANE_GROUP_SIZE] {
        let cell = step * LANE_GROUP_SIZE + get_lane_index();
        changes.push(
            cells[(position % 2 * CELL_COUNT + cell) as usize]
                - cells[((1 - position % 2) * CELL_COUNT + cell) as usize],
        );
        #[unroll]
        for component in 0..3u32 {
            lane_peak = max(lane_peak, cells[((2 + component) * CELL_COUNT + cell) as usize]);
        }
    }
    let change = select(earlier_count > 0, estimate_common_change(&changes), 0.0);
    let own_peak = f32::cast_from(0xffff - reduce_min(0xffff - u32::cast_from(lane_peak)));
    if UNIT_POS_X == 0 {
        history[2 * position as usize] = change;
        history[2 * position as usize + 1] = own_peak;
        // The frame's log exposure relative to the mean of the last frames, and their peak.
        let mut log_exposure = change * comptime![1.0 - 1.0 / EXPOSURE_HISTORY as f32];
        let mut peak = own_peak;
        #[unroll]
        for age in 1..EXPOSURE_HISTORY {
            let index = (2 * ((position + EXPOSURE_HISTORY - age) % EXPOSURE_HISTORY)) as usize;
            let weight = comptime![1.0 - (age + 1) as f32 / EXPOSURE_HISTORY as f32];
            log_exposure += select(earlier_count >= age, history[index] * weight, 0.0);
            peak = max(peak, select(earlier_count >= age, history[index + 1], 0.0));
        }
        // For samples of 10 and 12 bits. Those of 14 bits are large enough as they are.
        let full_gain = select(peak < 1024.0, 64.0f32, select(peak < 4096.0, 16.0f32, 1.0f32));
        let range_gain = select(expands_range != 0, full_gain, 1.0f32);
        let exposure_gain =
            select(log_exposure == 0.0, 1.0, f32::exp(-clamp(log_exposure, -MAX_LOG_GAIN, MAX_LOG_GAIN)));
        gains[2 * slot as usize] = range_gain * exposure_gain - 1.0;
        gains[2 * slot as usize + 1] = range_gain - 1.0;
    }
}
