//! Replaces each vector with the precision-weighted mean of its consistent neighbours.

use cubecl::prelude::*;

use super::MotionVector;
use super::block_match::{make_vec4, solve_symmetric};
use crate::runtime::{Buffer, DeviceQueue, Read, Write, launch, parameters};

parameters! {
    pub struct SmoothParams {
        columns: u32,
        rows: u32,
        /// The distance to a neighbour, in cells.
        spacing: u32,
        /// A neighbour's weight is a quarter where its vector would raise the cell's relative cost by 1 /
        /// `outlier_weight`.
        outlier_weight: f32,
        /// The index of the first output vector.
        output_start: u32,
    }
}

/// Converts `grid_count` grids of match results to smoothed vectors.
pub fn enqueue_smooth(
    queue: &mut DeviceQueue,
    results: &Buffer,
    vectors: &Buffer,
    params: SmoothParams,
    grid_count: u32,
) {
    let lane_counts = [params.columns * params.rows, grid_count, 1];
    let (results, vectors) = (Read(results), Write(vectors));
    launch!(queue, SmoothVectors, lane_counts, smooth_vectors { results, vectors, params });
}

#[cube]
fn smooth_vectors(results: &[MotionVector], vectors: &mut [MotionVector], params: SmoothParams) {
    let cell = ABSOLUTE_POS_X;
    if cell >= params.columns * params.rows {
        terminate!();
    }
    let grid_start = CUBE_POS_Y * params.columns * params.rows;
    let (column, row) = ((cell % params.columns) as i32, (cell / params.columns) as i32);
    let precisions = (CUBE_COUNT_Y * params.columns * params.rows) as usize;
    let own = results[(grid_start + cell) as usize];
    let own_precision = results[precisions + (grid_start + cell) as usize];

    let mut total = own_precision;
    let mut rhs_x = 0.0f32;
    let mut rhs_y = 0.0f32;
    #[unroll]
    for offset_index in 0..9i32 {
        if comptime![offset_index != 4] {
            let x =
                clamp(column + comptime![offset_index % 3 - 1] * params.spacing as i32, 0, params.columns as i32 - 1);
            let y = clamp(row + comptime![offset_index / 3 - 1] * params.spacing as i32, 0, params.rows as i32 - 1);
            let index = (grid_start + y as u32 * params.columns + x as u32) as usize;
            let other = results[index];
            let (dx, dy) = (other.extract(0usize) - own.extract(0usize), other.extract(1usize) - own.extract(1usize));
            let cost_increase = own_precision.extract(0usize) * dx * dx
                + 2.0 * own_precision.extract(1usize) * dx * dy
                + own_precision.extract(2usize) * dy * dy;
            let outlier_penalty = 1.0 + cost_increase * params.outlier_weight;
            // Without the predictor's contribution, a flat neighbour has no weight and cannot bias the result toward
            // it.
            let other_precision = results[precisions + index];
            let precision = (other_precision
                - make_vec4(other_precision.extract(3usize), 0.0, other_precision.extract(3usize), 0.0))
                * MotionVector::new(1.0 / (outlier_penalty * outlier_penalty));
            total += precision;
            rhs_x += precision.extract(0usize) * dx + precision.extract(1usize) * dy;
            rhs_y += precision.extract(1usize) * dx + precision.extract(2usize) * dy;
        }
    }
    let (dx, dy) = solve_symmetric(total, rhs_x, rhs_y);
    vectors[(params.output_start + grid_start + cell) as usize] =
        make_vec4(own.extract(0usize) + dx, own.extract(1usize) + dy, own.extract(2usize), own.extract(3usize));
}
