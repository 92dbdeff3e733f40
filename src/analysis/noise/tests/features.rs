use std::array::from_fn;

use fastrand::Rng;

use crate::analysis::noise::CellLayout;
use crate::analysis::noise::features::{
    ENERGY_FLOOR, FEATURE_WORDS_PER_CELL, GRADIENT_FLOOR, VECTOR_OFFSET, enqueue_features,
};
use crate::format::Format;
use crate::picture::{PictureLayout, PlaneGroup, SampleGrid};
use crate::testing::block::{
    Block, clamp_corner, compute_dct, compute_dot, get_mean, iter_sample_corners, subtract_scaled,
};
use crate::testing::{Clip, MockFlow, assert_close, generate_noise, open_test_queue, read_buffer, sample_pattern};

fn get_variance(block: &Block) -> f64 {
    let mean = get_mean(block);
    block.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / 63.0
}

fn compress_energy(energy: f64) -> f64 {
    (energy + f64::from(ENERGY_FLOOR)).ln() / 4.0
}

/// In the order in which the lanes store them.
fn get_band_energies(block: &Block) -> [f64; 16] {
    let coefficients = compute_dct(block);
    from_fn(|index| {
        let (row, lane) = (index / 8, index % 8);
        let corner = lane / 2 * 16 + lane % 2 * 4 + row * 2;
        let frequencies = [0, 1, 8, 9].map(|offset| corner + offset);
        compress_energy(frequencies.iter().filter(|&&i| i > 0).map(|&i| coefficients[i].powi(2) / 4.0).sum())
    })
}

/// From one block at temporal lags -2 to 2, and the block at its position in the window's first picture.
fn measure_features(blocks: [Block; 5], colocated: Block, context: [f64; 3]) -> Vec<f64> {
    let [earlier, before, current, after, later] = blocks;
    let subtract = |a: &Block, b: &Block| -> Block { from_fn(|i| (a[i] - b[i]) / 2f64.sqrt()) };
    let second_difference: Block = from_fn(|i| (2.0 * current[i] - before[i] - after[i]) / 6f64.sqrt());
    let differences = [subtract(&before, &after), second_difference, subtract(&earlier, &later)];
    let mean: Block = from_fn(|i| (before[i] + current[i] + after[i]) / 3.0);

    let floor = 1.0 + f64::from(GRADIENT_FLOOR) * get_variance(&differences[0]);
    let get_projection =
        |block: &Block, gradient: &Block| compute_dot(block, gradient) / (compute_dot(gradient, gradient) + floor);
    let gradient_x: Block = from_fn(|i| mean[i + usize::from(i % 8 < 7)] - mean[i - usize::from(i % 8 > 0)]);
    let gradient_y: Block = from_fn(|i| mean[if i < 56 { i + 8 } else { i }] - mean[if i < 8 { i } else { i - 8 }]);
    let gradient_y = subtract_scaled(&gradient_y, &gradient_x, get_projection(&gradient_y, &gradient_x));
    let aligned = differences.map(|change| {
        let partial = subtract_scaled(&change, &gradient_x, get_projection(&change, &gradient_x));
        subtract_scaled(&partial, &gradient_y, get_projection(&change, &gradient_y))
    });

    let mut features: Vec<_> = [&mean].into_iter().chain(&aligned).flat_map(get_band_energies).collect();
    features.push(get_mean(&current) / 128.0);
    features.extend(context);
    features.extend(aligned.map(|block| compress_energy(64.0 * get_mean(&block).powi(2))));
    let [backward, forward, unaligned] =
        [before, after, colocated].map(|other| get_variance(&subtract(&current, &other)));
    let variances = [get_variance(&differences[0]), backward.min(forward), backward.max(forward), unaligned];
    features.extend(variances.map(compress_energy));
    let changes = second_difference.map(f64::abs);
    let curvatures: [f64; 48] = from_fn(|i| (current[i] + current[i + 16] - 2.0 * current[i + 8]).abs());
    let get_zero_fraction =
        |values: &[f64]| values.iter().filter(|&&value| value < 1e-3).count() as f64 / values.len() as f64;
    features.extend([get_zero_fraction(&changes), get_zero_fraction(&curvatures)]);
    let column_sums = (0..8).map(|column| curvatures[column..].iter().step_by(8).sum::<f64>());
    let magnitudes = [get_mean(&changes), get_mean(&curvatures) / 2.0, column_sums.fold(f64::MAX, f64::min) / 12.0];
    features.extend(magnitudes.map(|magnitude| compress_energy(magnitude * magnitude)));
    features
}

/// The block at `corner` of the centre picture, tracked over `distance` pictures or to the window's end, and the length
/// of its path.
fn read_tracked_block(
    clip: &Clip,
    flow: &MockFlow,
    layer: &PlaneGroup,
    corner: (u32, u32),
    distance: i32,
) -> (Block, f32) {
    let radius = clip.slots.len() as u32 / 2;
    let (mut x, mut y, mut member) = (corner.0 as f32, corner.1 as f32, radius);
    let vector_offset_x = if 2 * corner.0 < layer.width { VECTOR_OFFSET } else { -VECTOR_OFFSET };
    let mut path_length = 0.0;
    for _ in 0..distance.unsigned_abs().min(radius) {
        let next = member.wrapping_add_signed(distance.signum());
        let [dx, dy] =
            flow.get_displacement(member, next, (x + 4.0) * layer.scale_x + vector_offset_x, (y + 4.0) * layer.scale_y);
        (x, y, member) = (x + dx / layer.scale_x, y + dy / layer.scale_y, next);
        path_length += dx.abs() + dy.abs();
    }
    (clip.get_block(layer, member, clamp_corner(layer, x, y)), path_length)
}

fn check_against_reference(count: u32) {
    let (queue, rng) = (&mut open_test_queue(), &mut Rng::with_seed(count.into()));
    // Clipping at `ceiling` gives flat areas, and speed 0 without noise gives unchanged ones.
    for (width, height, speed, ceiling) in
        [(9, 3, 1.0, 127.0), (139, 37, 1.0, 127.0), (61, 43, 1.0, 0.0), (61, 43, 0.0, 0.0)]
    {
        let layout = PictureLayout::from_format(&Format::yuv420(width, height));
        let clip = Clip::new(queue, &layout.planes, count, |plane, time, x, y| {
            (sample_pattern(plane, speed * time, x, y) + generate_noise(rng, 4.0 * speed)).min(ceiling)
        });
        let flow = MockFlow::new(queue, layout.luma(), &clip, speed, rng);
        let (motion, cells) = ((count > 1).then_some(&flow.flow), CellLayout::new(&layout));
        let buffer = queue.allocate_zeroed((cells.cell_count * FEATURE_WORDS_PER_CELL) as usize).unwrap();
        enqueue_features(queue, (&clip.ring, &layout), motion, clip.get_window(count / 2), 7, &buffer);
        let features = read_buffer::<f32>(queue, &buffer);
        for layer in Clip::iter_layers(&layout.planes) {
            let grid = cells.select_grid(layer.component);
            let sample_grid =
                SampleGrid { columns: 2 * grid.columns, rows: 2 * grid.rows, ..SampleGrid::new(&layer, 7) };
            for (index, corner) in (0..).zip(iter_sample_corners(layer, sample_grid)) {
                let tracked = from_fn(|i| read_tracked_block(&clip, &flow, &layer, corner, i as i32 - 2));
                let mean_speed = f64::from(tracked[0].1 + tracked[4].1) / f64::from(count.max(2) - 1);
                let context = [f64::from(count > 1), f64::from(layer.component > 0), mean_speed.ln_1p() / 2.0];
                let expected =
                    measure_features(tracked.map(|(block, _)| block), clip.get_block(&layer, 0, corner), context);
                let (column, row) = (index % sample_grid.columns, index / sample_grid.columns);
                let block = 4 * (grid.first_cell + row / 2 * grid.columns + column / 2) + row % 2 * 2 + column % 2;
                for (i, &value) in expected.iter().enumerate() {
                    let context =
                        format_args!("{width}x{height}, component {} at {corner:?}, feature {i}", layer.component);
                    assert_close(features[block as usize * expected.len() + i], value, 2e-3, context);
                }
            }
        }
    }
}

#[test]
fn features_match_the_reference_for_one_picture() {
    check_against_reference(1);
}

#[test]
fn features_match_the_reference_for_three_pictures() {
    check_against_reference(3);
}

#[test]
fn features_match_the_reference_for_five_pictures() {
    check_against_reference(5);
}
