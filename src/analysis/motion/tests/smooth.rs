use fastrand::Rng;

use super::solve_symmetric;
use crate::analysis::motion::smooth::{SmoothParams, enqueue_smooth};
use crate::testing::{assert_close, generate_uniform, iter_points, open_test_queue, read_buffer, upload_values};

#[test]
fn a_vector_is_the_mean_of_nine_weighted_by_precision_and_consistency() {
    let (queue, rng) = (&mut open_test_queue(), &mut Rng::with_seed(1));
    for (columns, rows, grid_count, spacing) in [(1, 1, 1, 1), (3, 2, 2, 2), (19, 7, 3, 1), (19, 7, 2, 2)] {
        let params = SmoothParams { columns, rows, spacing, outlier_weight: 0.3, output_start: 5 };
        let cells = (grid_count * columns * rows) as usize;
        let mut results: Vec<_> = (0..cells).map(|_| [0; 4].map(|_| generate_uniform(rng, -2.0, 2.0))).collect();
        results.extend((0..cells).map(|_| {
            [generate_uniform(rng, 0.5, 4.0), generate_uniform(rng, -0.4, 0.4), generate_uniform(rng, 0.5, 4.0), 0.1]
        }));
        let (input, output) = (upload_values(queue, &results), upload_values(queue, &vec![[7f32; 4]; cells + 10]));
        enqueue_smooth(queue, &input, &output, params, grid_count);
        let actual = read_buffer::<[f32; 4]>(queue, &output);
        assert_eq!([&actual[..5], &actual[cells + 5..]], [[[7.0; 4]; 5]; 2], "{params:?}");

        for (cell, (column, line)) in iter_points(columns, grid_count * rows).enumerate() {
            let (own, [xx, xy, yy, _]) = (results[cell], results[cells + cell]);
            let (mut total, mut rhs) = ([0.0; 3], [0.0; 2]);
            for (offset_x, offset_y) in iter_points(3, 3) {
                let x = (column + offset_x * spacing).saturating_sub(spacing).min(columns - 1);
                let y = (line % rows + offset_y * spacing).saturating_sub(spacing).min(rows - 1);
                let other = ((line / rows * rows + y) * columns + x) as usize;
                let [x, y, ..] = results[other];
                let (dx, dy) = (x - own[0], y - own[1]);
                let outlier_penalty = 1.0 + params.outlier_weight * (xx * dx * dx + 2.0 * xy * dx * dy + yy * dy * dy);
                // Only the centre cell contributes its predictor's precision.
                let [a, b, c, prior_precision] = results[cells + other];
                let prior = if (offset_x, offset_y) == (1, 1) { 0.0 } else { prior_precision };
                let [a, b, c] =
                    [a - prior, b, c - prior].map(|precision| precision / (outlier_penalty * outlier_penalty));
                total = [total[0] + a, total[1] + b, total[2] + c];
                rhs = [rhs[0] + a * x + b * y, rhs[1] + b * x + c * y];
            }
            let [x, y] = solve_symmetric(total, rhs);
            for (i, expected) in [x, y, own[2], own[3]].into_iter().enumerate() {
                assert_close(actual[5 + cell][i], expected, 1e-4, format_args!("{params:?}, cell {cell}, figure {i}"));
            }
        }
    }
}
