//! Runs the noise network: from each block's features, through ever wider pooling, to each cell's noise.

use anyhow::Result;
use cubecl::prelude::*;

use super::cells::{BLOCKS_PER_CELL, CellLayout, MAX_CELLS_PER_COMPONENT};
use super::features::{FEATURE_ROWS, FEATURE_WORDS_PER_CELL, enqueue_features};
use super::map::{CELL_WORDS, NoiseMap, SPOT_BLUR_RADIUS, STREAK_BLUR_RADIUS, get_blur_weight};
use super::network::{Vec4, WEIGHTS, apply_attention, apply_layer, make_batch, push_pooled};
use crate::analysis::motion::{FlowEstimator, make_vec4};
use crate::kernel_math::lane_group::{LANE_GROUP_SIZE, get_group_index, get_lane_index, reduce_sum};
use crate::picture::{PictureLayout, PictureRing, WindowSlots};
use crate::runtime::{Buffer, DeviceQueue, Read, Write, launch};

/// The network predicts the logarithm of the reported variance plus this.
pub(super) const VARIANCE_FLOOR: f32 = 0.05;
pub const MAX_POOLED_PICTURES: u32 = 6;
const EMBEDDING_WORDS: usize = 4 * LANE_GROUP_SIZE as usize;

pub struct NoiseEstimator {
    weights: Buffer,
    features: Buffer,
    /// For each slot and cell, the sum of its blocks' weighted embeddings.
    block_sums: Buffer,
    /// For each cell, the sum of those over the window; then for each cell, its own weighted embedding.
    cell_embeddings: Buffer,
    /// For each component, the sum of its cells' weighted embeddings.
    component_sums: Buffer,
    /// The cells between one slot and the next, whatever a picture's field layout is.
    slot_step: u32,
}

impl NoiseEstimator {
    /// `layout` must be the largest that will be measured.
    pub fn new(queue: &mut DeviceQueue, layout: &PictureLayout, slot_count: usize) -> Result<Self> {
        let cell_count = CellLayout::new(layout).cell_count as usize;
        Ok(Self {
            weights: queue.upload_bytes(WEIGHTS)?,
            features: queue.allocate_zeroed(cell_count * FEATURE_WORDS_PER_CELL as usize)?,
            block_sums: queue.allocate_zeroed(slot_count * cell_count * EMBEDDING_WORDS)?,
            cell_embeddings: queue.allocate_zeroed(2 * cell_count * EMBEDDING_WORDS)?,
            component_sums: queue.allocate_zeroed(3 * EMBEDDING_WORDS)?,
            slot_step: cell_count as u32,
        })
    }

    /// Measures the centre of a window of 1, 3 or 5 pictures, and stores the result as that of `slot`.
    pub fn enqueue_measure(
        &self,
        queue: &mut DeviceQueue,
        pictures: (&PictureRing, &PictureLayout),
        flow: Option<&FlowEstimator>,
        window: WindowSlots,
        grid_phase: u64,
        slot: u32,
    ) {
        let cell_count = CellLayout::new(pictures.1).cell_count;
        enqueue_features(queue, pictures, flow, window, grid_phase, &self.features);
        launch!(
            queue,
            MeasureNoise,
            [cell_count * LANE_GROUP_SIZE, 1, 1],
            embed_blocks {
                weights: Read(&self.weights),
                features: Read(&self.features),
                block_sums: Write(&self.block_sums),
                first_output_cell: slot * self.slot_step,
                cell_count,
            }
        );
    }

    /// Estimates the noise from the measurements of every slot in `window`, at most [`MAX_POOLED_PICTURES`].
    pub fn enqueue_estimate(
        &self,
        queue: &mut DeviceQueue,
        layout: &PictureLayout,
        window: WindowSlots,
    ) -> Result<NoiseMap> {
        let cells = CellLayout::new(layout);
        let words = queue.acquire_buffer(4 * (cells.cell_count * CELL_WORDS) as usize)?;
        let lane_counts = [cells.cell_count * LANE_GROUP_SIZE, 1, 1];
        launch!(
            queue,
            MeasureNoise,
            lane_counts,
            embed_cells {
                weights: Read(&self.weights),
                block_sums: Read(&self.block_sums),
                cell_embeddings: Write(&self.cell_embeddings),
                window,
                slot_step: self.slot_step,
                cell_count: cells.cell_count,
            }
        );
        launch!(
            queue,
            MeasureNoise,
            [LANE_GROUP_SIZE * LANE_GROUP_SIZE, cells.component_count, 1],
            sum_components { cell_embeddings: Read(&self.cell_embeddings), sums: Write(&self.component_sums), cells }
        );
        launch!(
            queue,
            MeasureNoise,
            lane_counts,
            predict_cells {
                weights: Read(&self.weights),
                cell_embeddings: Read(&self.cell_embeddings),
                component_sums: Read(&self.component_sums),
                map: Write(&words),
                cells,
                block_count: window.count * BLOCKS_PER_CELL,
            }
        );
        Ok(NoiseMap { words, cells })
    }
}

/// The index of this lane's part of an embedding.
#[cube]
fn get_head_index(item: u32) -> usize {
    (item * LANE_GROUP_SIZE + get_lane_index()) as usize
}

#[cube]
fn embed_blocks(weights: &[Vec4], features: &[f32], block_sums: &mut [Vec4], first_output_cell: u32, cell_count: u32) {
    let cell = min(get_group_index(), cell_count - 1);
    let mut blocks = Sequence::<Sequence<f32>>::new();
    #[unroll]
    for block in 0..BLOCKS_PER_CELL {
        let mut rows = Sequence::<f32>::new();
        #[unroll]
        for row in 0..FEATURE_ROWS {
            rows.push(features[get_head_index((cell * BLOCKS_PER_CELL + block) * FEATURE_ROWS + row)]);
        }
        blocks.push(rows);
    }
    let embeddings = apply_layer(weights, &apply_layer(weights, &blocks, 0usize, true), 1usize, false);
    let mut sum = Vec4::new(0.0);
    #[unroll]
    for block in 0..comptime![BLOCKS_PER_CELL as usize] {
        // The first value is the block's brightness, which the pooling makes the cell's.
        sum +=
            apply_attention(select(get_lane_index() == 0, blocks[block][8], embeddings[block][0]), &embeddings[block]);
    }
    if get_group_index() < cell_count {
        block_sums[get_head_index(first_output_cell + cell)] = sum;
    }
}

#[cube]
fn embed_cells(
    weights: &[Vec4],
    block_sums: &[Vec4],
    cell_embeddings: &mut [Vec4],
    window: WindowSlots,
    slot_step: u32,
    cell_count: u32,
) {
    let cell = min(get_group_index(), cell_count - 1);
    let mut sum = Vec4::new(0.0);
    // Lavapipe 22.3 would unroll a loop to `window.count` anew for each launch, and leak the code.
    for member in 0..MAX_POOLED_PICTURES {
        let index = get_head_index(window.get_slot(min(member, window.count - 1)) * slot_step + cell);
        sum += block_sums[index] * Vec4::new(f32::cast_from(member < window.count));
    }
    let mut input = Sequence::<f32>::new();
    push_pooled(&mut input, sum, window.count * BLOCKS_PER_CELL);
    let embedding = apply_layer(weights, &apply_layer(weights, &make_batch(input), 2usize, true), 3usize, false);
    if get_group_index() < cell_count {
        cell_embeddings[get_head_index(cell)] = sum;
        cell_embeddings[get_head_index(cell_count + cell)] = apply_attention(embedding[0][0], &embedding[0]);
    }
}

/// A lane group sums one head of one component, in a fixed order.
#[cube]
fn sum_components(cell_embeddings: &[Vec4], sums: &mut [Vec4], cells: CellLayout) {
    let (grid, head) = (cells.get_grid(CUBE_POS_Y), min(get_group_index(), LANE_GROUP_SIZE - 1));
    let mut sum = Vec4::new(0.0);
    // A constant count keeps the lanes convergent for the shuffles.
    for step in 0..comptime![MAX_CELLS_PER_COMPONENT.div_ceil(LANE_GROUP_SIZE)] {
        let (cell, count) = (step * LANE_GROUP_SIZE + get_lane_index(), grid.columns * grid.rows);
        let index = (cells.cell_count + grid.first_cell + min(cell, count - 1)) * LANE_GROUP_SIZE + head;
        sum += cell_embeddings[index as usize] * Vec4::new(f32::cast_from(cell < count));
    }
    let total = make_vec4(
        reduce_sum(sum.extract(0usize)),
        reduce_sum(sum.extract(1usize)),
        reduce_sum(sum.extract(2usize)),
        reduce_sum(sum.extract(3usize)),
    );
    if get_lane_index() == 0 && get_group_index() < LANE_GROUP_SIZE {
        sums[(CUBE_POS_Y * LANE_GROUP_SIZE + head) as usize] = total;
    }
}

/// Writes a [`super::map::CellNoise`] for each cell, from the cell, its neighbours, its component and luma.
#[cube]
fn predict_cells(
    weights: &[Vec4],
    cell_embeddings: &[Vec4],
    component_sums: &[Vec4],
    map: &mut [Vec4],
    cells: CellLayout,
    block_count: u32,
) {
    let cell = min(get_group_index(), cells.cell_count - 1);
    let component = cells.get_component(cell);
    let grid = cells.get_grid(component);
    let (column, row) = ((cell - grid.first_cell) % grid.columns, (cell - grid.first_cell) / grid.columns);
    let mut neighbour_sum = Vec4::new(0.0);
    #[unroll]
    for offset in 0..9u32 {
        let neighbour_column = clamp(column + comptime![offset % 3], 1, grid.columns) - 1;
        let neighbour_row = clamp(row + comptime![offset / 3], 1, grid.rows) - 1;
        let neighbour = grid.get_cell_index(0u32, neighbour_column, neighbour_row);
        neighbour_sum += cell_embeddings[get_head_index(cells.cell_count + neighbour)];
    }
    let mut input = Sequence::<f32>::new();
    push_pooled(&mut input, cell_embeddings[get_head_index(cell)], block_count);
    push_pooled(&mut input, neighbour_sum, 9u32);
    push_pooled(&mut input, component_sums[get_head_index(component)], grid.columns * grid.rows);
    push_pooled(&mut input, component_sums[get_head_index(0u32)], cells.luma.columns * cells.luma.rows);
    let brightness = 128.0 * input[0];
    let hidden = apply_layer(weights, &apply_layer(weights, &make_batch(input), 4usize, true), 5usize, true);
    let outputs = apply_layer(weights, &hidden, 6usize, false);

    let mut spectrum = Sequence::<f32>::new();
    let mut row_sum = 0.0f32;
    let mut blurred_sum = 0.0f32;
    #[unroll]
    for u in 0..8usize {
        spectrum.push(decode_variance(outputs[0][u]));
        row_sum += spectrum[u];
        blurred_sum += spectrum[u] * comptime![get_blur_weight(u, SPOT_BLUR_RADIUS)];
    }
    let variance = reduce_sum(row_sum) / 64.0;
    let spot_variance = reduce_sum(blurred_sum * get_lane_blur_weight(SPOT_BLUR_RADIUS));
    let streak_variance = reduce_sum(row_sum / 8.0 * get_lane_blur_weight(STREAK_BLUR_RADIUS));
    // Lane 0 holds the scalar outputs.
    let (dc_gain, temporal_slope) = (clamp(outputs[0][8], -8.0, 8.0), clamp(2.0 * outputs[0][9], -16.0, 16.0));
    if get_group_index() < cells.cell_count {
        let first = (cell * comptime![CELL_WORDS / 4] + 2 * get_lane_index()) as usize;
        map[first] = make_vec4(spectrum[0], spectrum[1], spectrum[2], spectrum[3]);
        map[first + 1] = make_vec4(spectrum[4], spectrum[5], spectrum[6], spectrum[7]);
        if get_lane_index() == 0 {
            let reported_variance = max(decode_variance(outputs[0][11]) - VARIANCE_FLOOR, 0.0);
            map[first + 16] = make_vec4(variance, reported_variance, brightness, outputs[0][10] / 64.0);
            map[first + 17] = make_vec4(dc_gain, temporal_slope, spot_variance, streak_variance);
        }
    }
}

#[cube]
fn decode_variance(output: f32) -> f32 {
    f32::exp(clamp(2.0 * output, -12.0, 12.0))
}

/// [`get_blur_weight`] of this lane's vertical frequency.
#[cube]
fn get_lane_blur_weight(#[comptime] radius: usize) -> f32 {
    let mut weight = 0.0f32;
    #[unroll]
    for frequency in 0..8usize {
        weight = select(get_lane_index() == frequency as u32, comptime![get_blur_weight(frequency, radius)], weight);
    }
    weight
}
