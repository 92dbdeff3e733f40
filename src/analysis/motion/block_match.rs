//! Matches one 8x8 block in another picture near a predictor. Each lane of a lane group processes one row.

use cubecl::prelude::*;

use super::MotionVector;
use crate::kernel_math::lane_group::{get_lane_index, reduce_sum};
use crate::picture::{PlaneGroup, read_block_row, read_row};
use crate::runtime::parameters;

/// Added to every cost, so that cost ratios are defined for noiseless blocks.
pub const COST_FLOOR: f32 = 8.0;

parameters! {
    pub struct RefineParams {
        /// The maximum number of integer-pixel steps.
        max_steps: u32,
        /// A step must reduce the cost to this fraction, because noise alone often reduces it slightly.
        max_cost_ratio: f32,
        /// No step is taken from a cost below this fraction of its curvature, which subpixel motion explains. A step
        /// along an edge would reduce that cost with a wrong vector.
        subpixel_tolerance: f32,
        /// The prior precision of the predictor, in the units of [`MatchResult::precision`].
        predictor_precision: f32,
    }
}

/// The block's corner, and this lane's row with the rows above and below, each with a margin of one sample.
#[derive(CubeType)]
pub struct ReferenceBlock {
    pub x: f32,
    pub y: f32,
    neighbourhood: Sequence<f32>,
}

#[derive(CubeType)]
pub struct MatchResult {
    pub vector: MotionVector,
    /// The Hessian of the relative cost (xx, xy, yy), then the predictor's contribution to xx and yy.
    pub precision: MotionVector,
}

#[cube]
impl ReferenceBlock {
    pub fn read(samples: &[u32], plane: &PlaneGroup, slot: u32, x: i32, y: i32) -> ReferenceBlock {
        let left = clamp(x, 1, plane.width as i32 - 9) as u32;
        let top = clamp(y, 1, plane.height as i32 - 9) as u32;
        let mut neighbourhood = Sequence::<f32>::new();
        #[unroll]
        for row in 0..3u32 {
            let values =
                read_row(samples, plane.get_index(slot, 0, left - 1, top - 1 + get_lane_index() + row), 10usize);
            #[unroll]
            for i in 0..10usize {
                neighbourhood.push(values[i]);
            }
        }
        ReferenceBlock { x: f32::cast_from(left), y: f32::cast_from(top), neighbourhood }
    }

    /// The sum of squared differences at a displacement, which is rounded and clamped to the plane.
    pub fn get_cost(&self, samples: &[u32], plane: &PlaneGroup, slot: u32, dx: f32, dy: f32) -> f32 {
        self.get_neighbour_cost(&read_block_row(samples, plane, slot, self.x + dx, self.y + dy), 4usize)
    }

    /// The cost at one of the nine displacements around that of `row`, in raster order. Shifting the reference block
    /// in the opposite direction avoids another load.
    fn get_neighbour_cost(&self, row: &Sequence<f32>, #[comptime] offset_index: usize) -> f32 {
        let mut sum = 0.0f32;
        #[unroll]
        for i in 0..8usize {
            let difference =
                row[i] - self.neighbourhood[comptime![(2 - offset_index / 3) * 10 + 2 - offset_index % 3 + i]];
            sum = fma(difference, difference, sum);
        }
        reduce_sum(sum)
    }

    pub fn match_block(
        &self,
        samples: &[u32],
        plane: &PlaneGroup,
        slot: u32,
        predictor_x: f32,
        predictor_y: f32,
        params: &RefineParams,
    ) -> MatchResult {
        let (mut x, mut y) = (plane.clamp_block_x(self.x + predictor_x), plane.clamp_block_y(self.y + predictor_y));
        let is_outside =
            max(f32::abs(f32::cast_from(x) - self.x - predictor_x), f32::abs(f32::cast_from(y) - self.y - predictor_y))
                > 1.0;
        let mut costs = Array::<f32>::new(9usize);
        let mut step_count = 0u32;
        loop {
            let row = read_row(samples, plane.get_index(slot, 0, x, y + get_lane_index()), 8usize);
            #[unroll]
            for offset_index in 0..9usize {
                costs[offset_index] = self.get_neighbour_cost(&row, offset_index) + COST_FLOOR;
            }
            let curvature = costs[1] + costs[3] + costs[5] + costs[7] - 4.0 * costs[4];
            let mut best =
                select(costs[4] < params.subpixel_tolerance * curvature, 0.0, costs[4] * params.max_cost_ratio);
            let (mut next_x, mut next_y) = (f32::cast_from(x), f32::cast_from(y));
            #[unroll]
            for offset_index in 0..9usize {
                let better = costs[offset_index] < best && !is_outside;
                best = select(better, costs[offset_index], best);
                next_x = select(better, f32::cast_from(x) + comptime![(offset_index % 3) as f32 - 1.0], next_x);
                next_y = select(better, f32::cast_from(y) + comptime![(offset_index / 3) as f32 - 1.0], next_y);
            }
            let (to_x, to_y) = (plane.clamp_block_x(next_x), plane.clamp_block_y(next_y));
            let any_lane_moves = plane_any(to_x != x || to_y != y);
            if step_count == params.max_steps || !any_lane_moves {
                break;
            }
            x = to_x;
            y = to_y;
            step_count += 1;
        }

        // Noise adds a constant to every cost, so it biases neither the gradient nor the Hessian.
        let relative = select(is_outside, 0.0, 1.0 / costs[4]);
        let xx = max(costs[3] + costs[5] - 2.0 * costs[4], 0.0);
        let yy = max(costs[1] + costs[7] - 2.0 * costs[4], 0.0);
        let limit = 0.9 * f32::sqrt(xx * yy);
        let xy = clamp((costs[0] + costs[8] - costs[2] - costs[6]) / 4.0, -limit, limit) * relative;
        let prior_precision = params.predictor_precision;
        let (integer_x, integer_y) = (f32::cast_from(x) - self.x, f32::cast_from(y) - self.y);
        let rhs_x =
            (costs[3] - costs[5]) / 2.0 * relative + prior_precision * clamp(predictor_x - integer_x, -0.5, 0.5);
        let rhs_y =
            (costs[1] - costs[7]) / 2.0 * relative + prior_precision * clamp(predictor_y - integer_y, -0.5, 0.5);
        let precision =
            make_vec4(xx * relative + prior_precision, xy, yy * relative + prior_precision, prior_precision);
        let (fraction_x, fraction_y) = solve_symmetric(precision, rhs_x, rhs_y);
        let vector = make_vec4(
            select(is_outside, predictor_x, integer_x + clamp(fraction_x, -0.8, 0.8)),
            select(is_outside, predictor_y, integer_y + clamp(fraction_y, -0.8, 0.8)),
            (costs[4] - COST_FLOOR) / 64.0,
            (xx + yy) / 256.0,
        );
        MatchResult { vector, precision }
    }
}

#[cube]
impl MatchResult {
    /// `results` holds every cell's vector, then every cell's precision.
    pub fn store(&self, results: &mut [MotionVector], cell: u32, cells: u32) {
        results[cell as usize] = self.vector;
        results[(cells + cell) as usize] = self.precision;
    }
}

/// Solves a 2x2 linear system with the symmetric `matrix` (xx, xy, yy).
#[cube]
pub fn solve_symmetric(matrix: MotionVector, x: f32, y: f32) -> (f32, f32) {
    let inverse =
        1.0 / (matrix.extract(0usize) * matrix.extract(2usize) - matrix.extract(1usize) * matrix.extract(1usize));
    (
        (matrix.extract(2usize) * x - matrix.extract(1usize) * y) * inverse,
        (matrix.extract(0usize) * y - matrix.extract(1usize) * x) * inverse,
    )
}

#[cube]
pub fn make_vec4(a: f32, b: f32, c: f32, d: f32) -> MotionVector {
    let mut vector = MotionVector::new(a);
    vector.insert(1usize, b);
    vector.insert(2usize, c);
    vector.insert(3usize, d);
    vector
}
