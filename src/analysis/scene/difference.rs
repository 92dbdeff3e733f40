//! Statistics of the motion-compensated difference between consecutive pictures.

use anyhow::Result;
use cubecl::prelude::*;

use crate::analysis::motion::{FlowEstimator, FlowLayout, MotionVector};
use crate::kernel_math::lane_group::{LANE_GROUP_SIZE, get_group_index, get_lane_index, reduce_sum};
use crate::picture::{PictureRing, PlaneGroup, SampleGrid, WindowSlots, read_block_row};
use crate::runtime::{DeviceQueue, Read, Readback, Write, launch};

/// Added to each energy before its logarithm, so that invisible differences have no effect.
pub(super) const MSE_FLOOR: f32 = 1.0;
pub(super) const LOWPASS_FLOOR: f32 = 0.25;

/// Means over the blocks of a sample grid.
#[derive(Clone, Copy, Debug, Default)]
pub struct DifferenceStats {
    /// The squared difference, which is mostly noise.
    pub log_mse: f32,
    /// The squared difference of 4x4 means, whose noise variance is 16 times lower.
    pub log_lowpass_mse: f32,
    /// The later picture's highest-frequency energy.
    pub log_highpass_energy: f32,
    /// The variance of the later picture's block means.
    pub block_mean_variance: f32,
    /// The variance of their change, without motion compensation.
    pub block_mean_change_variance: f32,
}

/// The kernel's output for one block.
#[repr(C)]
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
struct BlockDifference {
    log_mse: f32,
    log_lowpass_mse: f32,
    log_highpass_energy: f32,
    mean: f32,
    change: f32,
    /// 0 for a flat block that has not changed, otherwise 1.
    weight: f32,
}
const BLOCK_WORDS: usize = size_of::<BlockDifference>() / 4;

impl DifferenceStats {
    /// The geometric mean of the blocks' squared differences.
    pub fn get_mse(&self) -> f32 {
        self.log_mse.exp() - MSE_FLOOR
    }

    /// From the readbacks of [`enqueue_compare`] for every strip.
    pub fn from_blocks<'a>(readbacks: impl Iterator<Item = &'a [u32]>) -> Self {
        let mut sums = [0.0f32; 8];
        for block in readbacks.flat_map(bytemuck::cast_slice::<_, BlockDifference>) {
            let BlockDifference { log_mse, log_lowpass_mse, log_highpass_energy, mean, change, weight } = *block;
            let terms =
                [1.0, log_mse, log_lowpass_mse, log_highpass_energy, mean, mean * mean, change, change * change];
            sums = std::array::from_fn(|i| sums[i] + terms[i] * weight);
        }
        // A prior of one noiseless block keeps the means defined if all blocks are flat.
        let get_mean = |index: usize, prior: f32| (sums[index] + prior) / (sums[0] + 1.0);
        let get_variance = |index: usize| get_mean(index + 1, 0.0) - get_mean(index, 0.0).powi(2);
        Self {
            log_mse: get_mean(1, MSE_FLOOR.ln()),
            log_lowpass_mse: get_mean(2, LOWPASS_FLOOR.ln()),
            log_highpass_energy: get_mean(3, MSE_FLOOR.ln()),
            block_mean_variance: get_variance(4),
            block_mean_change_variance: get_variance(6),
        }
    }
}

/// Compares the second picture of `pair` with the first.
pub fn enqueue_compare(
    queue: &mut DeviceQueue,
    ring: &PictureRing,
    luma: PlaneGroup,
    flow: &FlowEstimator,
    pair: WindowSlots,
) -> Result<Readback> {
    let sample_grid = SampleGrid::new(&luma, 1);
    let blocks = queue.acquire_buffer(sample_grid.get_block_count() * size_of::<BlockDifference>())?;
    launch!(
        queue,
        CompareFrames,
        [sample_grid.columns * LANE_GROUP_SIZE, sample_grid.rows, 1],
        compare_blocks {
            samples: Read(&ring.samples),
            flow: Read(flow.vectors()),
            blocks: Write(&blocks),
            luma,
            flow_layout: flow.layout(),
            sample_grid,
            pair,
        }
    );
    queue.enqueue_readback(&blocks)
}

/// Writes a [`BlockDifference`] for each block.
#[cube]
fn compare_blocks(
    samples: &[u32],
    flow: &[MotionVector],
    blocks: &mut [f32],
    luma: PlaneGroup,
    flow_layout: FlowLayout,
    sample_grid: SampleGrid,
    pair: WindowSlots,
) {
    let (x, y) = sample_grid.get_corner(&luma, min(get_group_index(), sample_grid.columns - 1), CUBE_POS_Y);
    let (dx, dy) = flow_layout.get_displacement(flow, &pair, 1, false, x + 4.0, y + 4.0);
    let current = read_block_row(samples, &luma, pair.get_slot(1), x, y);
    let compensated = read_block_row(samples, &luma, pair.get_slot(0), x + dx, y + dy);
    let colocated = read_block_row(samples, &luma, pair.get_slot(0), x, y);

    let mut mean = 0.0f32;
    let mut change = 0.0f32;
    let mut mse = 0.0f32;
    let mut lowpass_mse = 0.0f32;
    let mut highpass_energy = 0.0f32;
    #[unroll]
    for half in 0..2usize {
        let mut sum = 0.0f32;
        #[unroll]
        for i in comptime![4 * half]..comptime![4 * half + 4] {
            let difference = current[i] - compensated[i];
            let horizontal = current[i] - current[comptime![i ^ 1]];
            let diagonal = horizontal - plane_shuffle_xor(horizontal, 1);
            mean += current[i];
            change += current[i] - colocated[i];
            sum += difference;
            mse += difference * difference;
            highpass_energy += diagonal * diagonal;
        }
        sum += plane_shuffle_xor(sum, 1);
        sum += plane_shuffle_xor(sum, 2);
        lowpass_mse += sum * sum;
    }
    let (mse, lowpass_mse, highpass_energy) =
        (reduce_sum(mse) / 64.0, reduce_sum(lowpass_mse) / 4096.0, reduce_sum(highpass_energy) / 256.0);
    let (mean, change) = (reduce_sum(mean) / 64.0, reduce_sum(change) / 64.0);
    if get_lane_index() == 0 && get_group_index() < sample_grid.columns {
        let offset = (CUBE_POS_Y * sample_grid.columns + get_group_index()) as usize * BLOCK_WORDS;
        blocks[offset] = f32::ln(mse + MSE_FLOOR);
        blocks[offset + 1] = f32::ln(lowpass_mse + LOWPASS_FLOOR);
        blocks[offset + 2] = f32::ln(highpass_energy + MSE_FLOOR);
        blocks[offset + 3] = mean;
        blocks[offset + 4] = change;
        blocks[offset + 5] = select(mse + highpass_energy > 0.0, 1.0, 0.0);
    }
}
