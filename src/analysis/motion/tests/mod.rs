//! The scalar reference of block matching, which both the flow search and tracking use.

mod flow;
mod smooth;
mod track;

use super::block_match::{COST_FLOOR, RefineParams};
use crate::picture::PlaneGroup;
use crate::testing::block::{clamp_corner, get_distance};
use crate::testing::{Clip, assert_close};

/// A vector, then its precision.
type MatchResult = [[f32; 4]; 2];

/// Integer samples and these dyadic constants make every cost comparison exact.
const REFINE_PARAMS: RefineParams =
    RefineParams { max_steps: 2, max_cost_ratio: 0.875, subpixel_tolerance: 0.125, predictor_precision: 0.25 };

/// The v for which [[xx, xy], [xy, yy]] v = (x, y).
fn solve_symmetric([xx, xy, yy]: [f32; 3], [x, y]: [f32; 2]) -> [f32; 2] {
    [yy * x - xy * y, xx * y - xy * x].map(|value| value / (xx * yy - xy * xy))
}

#[track_caller]
fn assert_match_result(results: &[[f32; 4]], index: usize, expected: MatchResult, context: std::fmt::Arguments) {
    let vector = [results[index], results[results.len() / 2 + index]];
    for (i, (&vector, &expected)) in vector.as_flattened().iter().zip(expected.as_flattened()).enumerate() {
        assert_close(vector, expected, 1e-4 * f64::from(1.0 + expected.abs()), format_args!("{context}, figure {i}"));
    }
}

/// A block of one member, to be matched in another.
struct ScalarBlock<'a> {
    clip: &'a Clip,
    plane: PlaneGroup,
    window: [u32; 2],
    x: f32,
    y: f32,
}

impl<'a> ScalarBlock<'a> {
    /// Keeps a margin of one sample around the block.
    fn new(clip: &'a Clip, plane: PlaneGroup, window: [u32; 2], x: f32, y: f32) -> Self {
        let (x, y) = (x.clamp(1.0, plane.width as f32 - 9.0), y.clamp(1.0, plane.height as f32 - 9.0));
        Self { clip, plane, window, x, y }
    }

    fn get_corner(&self, [dx, dy]: [f32; 2]) -> (u32, u32) {
        clamp_corner(&self.plane, self.x + dx, self.y + dy)
    }

    /// The cost one step from `corner`, computed by shifting the reference block in the opposite direction.
    fn get_cost(&self, corner: (u32, u32), [dx, dy]: [f32; 2]) -> f32 {
        let own = self.clip.get_block(&self.plane, self.window[0], self.get_corner([-dx, -dy]));
        get_distance(&own, &self.clip.get_block(&self.plane, self.window[1], corner)) as f32 + COST_FLOOR
    }

    fn match_block(&self, predictor: [f32; 2], params: &RefineParams) -> MatchResult {
        let displacement = |(x, y): (u32, u32)| [x as f32 - self.x, y as f32 - self.y];
        let curvature = |corner, [dx, dy]: [f32; 2]| {
            self.get_cost(corner, [dx, dy]) + self.get_cost(corner, [-dx, -dy]) - 2.0 * self.get_cost(corner, [0.0; 2])
        };
        let axes = [[1.0, 0.0], [0.0, 1.0]];
        let mut corner = self.get_corner(predictor);
        let is_outside = (0..2).any(|axis| (displacement(corner)[axis] - predictor[axis]).abs() > 1.0);
        for _ in 0..if is_outside { 0 } else { params.max_steps } {
            let max_steps = (0..9).map(|i| [(i % 3 - 1) as f32, (i / 3 - 1) as f32]);
            let best = max_steps.min_by_key(|&step| self.get_cost(corner, step) as u32).unwrap();
            let centre_cost = self.get_cost(corner, [0.0; 2]);
            let explained = params.subpixel_tolerance * (curvature(corner, axes[0]) + curvature(corner, axes[1]));
            if centre_cost >= explained && self.get_cost(corner, best) < params.max_cost_ratio * centre_cost {
                corner = clamp_corner(&self.plane, corner.0 as f32 + best[0], corner.1 as f32 + best[1]);
            }
        }

        // The minimum of a paraboloid through the nine costs, regularized toward the predictor.
        let (centre_cost, prior_precision, whole) =
            (self.get_cost(corner, [0.0; 2]), params.predictor_precision, displacement(corner));
        let [xx, yy] = axes.map(|axis| curvature(corner, axis).max(0.0));
        let (mismatch, cost_increase) = ((centre_cost - COST_FLOOR) / 64.0, (xx + yy) / 256.0);
        let make_result =
            |[x, y]: [f32; 2], [xx, xy, yy]: [f32; 3]| [[x, y, mismatch, cost_increase], [xx, xy, yy, prior_precision]];
        if is_outside {
            return make_result(predictor, [prior_precision, 0.0, prior_precision]);
        }
        let limit = 0.9 * (xx * yy).sqrt();
        let xy = ((curvature(corner, [1.0, 1.0]) - curvature(corner, [1.0, -1.0])) / 4.0).clamp(-limit, limit);
        let precision = [xx / centre_cost + prior_precision, xy / centre_cost, yy / centre_cost + prior_precision];
        let rhs = [0, 1].map(|axis| {
            let slope = (self.get_cost(corner, axes[axis]) - self.get_cost(corner, axes[axis].map(|step| -step))) / 2.0;
            prior_precision * (predictor[axis] - whole[axis]).clamp(-0.5, 0.5) - slope / centre_cost
        });
        let [x, y] = solve_symmetric(precision, rhs).map(|fraction| fraction.clamp(-0.8, 0.8));
        make_result([whole[0] + x, whole[1] + y], precision)
    }
}
