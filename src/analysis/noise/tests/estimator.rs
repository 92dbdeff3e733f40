//! The network's kernels against a scalar form of `training/network.py`.

use std::array::from_fn;

use fastrand::Rng;

use crate::analysis::noise::estimator::VARIANCE_FLOOR;
use crate::analysis::noise::features::{FEATURE_WORDS_PER_CELL, enqueue_features};
use crate::analysis::noise::network::{LAYER_WIDTHS, MAX_LOGIT, WEIGHTS, get_layer_start};
use crate::analysis::noise::{CellLayout, CellNoise, NoiseEstimator};
use crate::format::Format;
use crate::picture::{PictureLayout, WindowSlots};
use crate::testing::block::get_mean;
use crate::testing::{Clip, assert_close, iter_points, make_gray_format, open_test_queue, read_buffer};

/// Applies consecutive `layers`, with a ReLU between them.
fn apply_layers(layers: std::ops::Range<usize>, input: &[f64]) -> Vec<f64> {
    let weights: Vec<f32> = WEIGHTS.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect();
    layers.clone().fold(input.to_vec(), |input, layer| {
        let (table, width) = (&weights[4 * get_layer_start(layer) as usize..], LAYER_WIDTHS[layer].1 as usize);
        assert_eq!(input.len(), LAYER_WIDTHS[layer].0 as usize);
        let activated = input.iter().map(|&value| if layer == layers.start { value } else { value.max(0.0) });
        let values: Vec<_> = [1.0].into_iter().chain(activated).collect();
        let get_output = |index: usize| {
            let column = table[index / 32 * 32 + index % 8 * 4 + index / 8 % 4..].iter().step_by(width);
            values.iter().zip(column).map(|(value, &weight)| value * f64::from(weight)).sum()
        };
        (0..width).map(get_output).collect()
    })
}

fn pool_embeddings(embeddings: &[&Vec<f64>]) -> [f64; 32] {
    let limit = f64::from(MAX_LOGIT);
    from_fn(|index| {
        let weights: Vec<_> = embeddings.iter().map(|item| item[24 + index % 8].clamp(-limit, limit).exp()).collect();
        let weighted: Vec<_> = embeddings.iter().zip(&weights).map(|(item, weight)| item[index] * weight).collect();
        if index < 24 { get_mean(&weighted) / get_mean(&weights) } else { get_mean(&weights).ln() / 2.0 }
    })
}

fn assert_cell_matches(actual: &CellNoise, outputs: &[f64], brightness: f64, context: &str) {
    let spectrum: [f64; 64] = from_fn(|i| (2.0 * outputs[i % 8 * 8 + i / 8]).exp());
    let (dc_gain, slope) = (outputs[64], 2.0 * outputs[72]);
    let get_blur_weight = |k: usize, radius: i32| {
        (k as f64 * std::f64::consts::PI / 16.0).cos().powi(4 * radius) / if k == 0 { 16.0 } else { 8.0 }
    };
    let spot_variance = (0..64).map(|i| spectrum[i] * get_blur_weight(i / 8, 1) * get_blur_weight(i % 8, 1)).sum();
    let streak_variance = (0..64).map(|i| spectrum[i] * get_blur_weight(i / 8, 6) / 8.0).sum();
    let reported_variance = ((2.0 * outputs[88]).exp() - f64::from(VARIANCE_FLOOR)).max(0.0);
    let scalars = [get_mean(&spectrum), reported_variance, 128.0 * brightness, outputs[80] / 64.0];
    let expected = [&spectrum[..], &scalars, &[dc_gain, slope, spot_variance, streak_variance]].concat();
    for (index, (&word, expected)) in bytemuck::cast_slice::<_, f32>(&[*actual]).iter().zip(expected).enumerate() {
        assert_close(word, expected, 1e-3 + 2e-3 * expected.abs(), format_args!("{context}, word {index}"));
    }
}

#[test]
fn the_map_matches_the_reference() {
    let queue = &mut open_test_queue();
    for (format, picture_count) in
        [(Format::yuv420(131, 70), 3), (Format::yuv420(9, 3), 1), (make_gray_format(420, 40), 2)]
    {
        let layout = PictureLayout::from_format(&format);
        let clip = Clip::new_noisy(queue, &layout.planes, picture_count, 5.0, &mut Rng::with_seed(1));
        let estimator = NoiseEstimator::new(queue, &layout.to_field_layout(), clip.slots.len() + 1).unwrap();
        let cells = CellLayout::new(&layout);
        let features = queue.allocate_zeroed((cells.cell_count * FEATURE_WORDS_PER_CELL) as usize).unwrap();
        let mut block_embeddings = vec![Vec::new(); cells.cell_count as usize];
        for &slot in &clip.slots {
            let (pictures, window) = ((&clip.ring, &layout), WindowSlots::new(&[slot], 0));
            estimator.enqueue_measure(queue, pictures, None, window, slot.into(), slot);
            enqueue_features(queue, pictures, None, window, slot.into(), &features);
            for (block, values) in read_buffer::<f32>(queue, &features).chunks(80).enumerate() {
                let mut embedding = apply_layers(0..2, &values.iter().map(|&value| value.into()).collect::<Vec<_>>());
                embedding[0] = values[64].into();
                block_embeddings[block / 4].push(embedding);
            }
        }
        let map = estimator.enqueue_estimate(queue, &layout, clip.get_window(0)).unwrap();
        let actual = read_buffer::<CellNoise>(queue, &map.words);

        let pool_all = |embeddings: &[Vec<f64>]| pool_embeddings(&embeddings.iter().collect::<Vec<_>>());
        let pooled: Vec<_> = block_embeddings.iter().map(|blocks| pool_all(blocks)).collect();
        let embeddings: Vec<_> = pooled.iter().map(|own| apply_layers(2..4, own)).collect();
        for component in 0..cells.component_count {
            let (grid, component_embeddings) =
                (cells.select_grid(component), cells.select_cells(&embeddings, component));
            let contexts = [component_embeddings, cells.select_cells(&embeddings, 0)].map(pool_all);
            for (cell, (column, row)) in (grid.first_cell as usize..).zip(iter_points(grid.columns, grid.rows)) {
                let get_neighbour = |(dx, dy): (u32, u32)| {
                    let (x, y) = ((column + dx).clamp(1, grid.columns) - 1, (row + dy).clamp(1, grid.rows) - 1);
                    &component_embeddings[(y * grid.columns + x) as usize]
                };
                let neighbours = pool_embeddings(&iter_points(3, 3).map(get_neighbour).collect::<Vec<_>>());
                let outputs = apply_layers(4..7, &[pooled[cell], neighbours, contexts[0], contexts[1]].concat());
                assert_cell_matches(&actual[cell], &outputs, pooled[cell][0], &format!("{format:?}, cell {cell}"));
            }
        }
    }
}
