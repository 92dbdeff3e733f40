use cubecl::prelude::KernelBuilder;
use fastrand::Rng;

use super::{REFINE_PARAMS, ScalarBlock, assert_match_result};
use crate::analysis::motion::FlowLayout;
use crate::analysis::motion::flow::{SearchParams, enqueue_downsample, search_cells};
use crate::kernel_math::lane_group::LANE_GROUP_SIZE;
use crate::picture::PlaneGroup;
use crate::runtime::{Read, Write, launch};
use crate::testing::{
    Clip, assert_close, generate_uniform, iter_points, open_test_queue, read_buffer, round_to_eighths, upload_values,
};

#[test]
fn downsampling_averages_2x2_samples() {
    let (queue, rng) = (&mut open_test_queue(), &mut Rng::with_seed(1));
    for (width, height) in [(16, 16), (21, 47), (531, 20)] {
        let finer_plane = PlaneGroup::new_single_layer(width, height);
        let plane = PlaneGroup::new_single_layer((width / 2).max(10), (height / 2).max(10));
        let clip = Clip::new(queue, &[finer_plane], 1, |_, _, _, _| generate_uniform(rng, -129.0, 129.0));
        let samples = upload_values(queue, &vec![77u16; 3 * plane.picture_step as usize]);
        enqueue_downsample(queue, (&clip.ring.samples, finer_plane, clip.slots[0]), (&samples, plane, 1));
        let actual = read_buffer::<u16>(queue, &samples);
        let mut other_slots = actual.chunks(plane.picture_step as usize).step_by(2).flatten();
        assert!(other_slots.all(|&code| code == 77), "{width}x{height}");
        for (x, y) in iter_points(width / 2, plane.height) {
            let top = (2 * y).min(height - 2);
            let sum: f64 =
                iter_points(2, 2).map(|(dx, dy)| clip.get_sample(&finer_plane, 0, 2 * x + dx, top + dy)).sum();
            let context = format_args!("{width}x{height} at ({x}, {y})");
            // Some drivers sum before they subtract the offset, which changes the last bit.
            assert_close(actual[plane.get_index(1, 0, x, y) as usize], (sum / 4.0 + 128.0) * 256.0, 1.5, context);
        }
    }
}

/// The lowest-cost predictor among the coarser level's vector, the zero vector and its neighbours' vectors.
fn find_best_predictor(block: &ScalarBlock, search: &SearchParams, coarser: impl Fn(f32, f32) -> [f32; 2]) -> [f32; 2] {
    let offsets = [[-1, 0], [1, 0], [0, -1], [0, 1], [-1, -1], [1, -1], [-1, 1], [1, 1]];
    let neighbours = offsets.map(|offset: [i8; 2]| {
        let [dx, dy] = offset.map(f32::from);
        let [x, y] = coarser(dx * search.neighbour_distance, dy * search.neighbour_distance);
        [x + dx * search.spread, y + dy * search.spread]
    });
    let first = coarser(0.0, 0.0);
    let get_distance = |predictor: &[f32; 2]| (predictor[0] - first[0]).abs() + (predictor[1] - first[1]).abs();
    let cost = |predictor: &[f32; 2]| {
        let penalty =
            if *predictor == first { 0.0 } else { search.distance_penalty * (get_distance(predictor) + 2.0).min(6.0) };
        block.get_cost(block.get_corner(*predictor), [0.0; 2]) * (1.0 + penalty)
    };
    let others = [[0.0; 2]].into_iter().chain(neighbours).take(search.predictor_count as usize);
    let distant = others.filter(|predictor| get_distance(predictor) > 1.0);
    [first].into_iter().chain(distant).min_by(|a, b| cost(a).total_cmp(&cost(b))).unwrap()
}

#[test]
fn each_cell_is_refined_from_its_best_predictor() {
    let (queue, rng) = (&mut open_test_queue(), &mut Rng::with_seed(2));
    for (width, height, predictor_count, spread, current_slot) in
        [(10, 10, 9, 3.0, 0), (33, 21, 1, 0.0, 1), (71, 26, 9, 0.0, 0)]
    {
        let plane = PlaneGroup::new_single_layer(width, height);
        let mut clip = Clip::new_noisy(queue, &[plane], 3, 2.0, rng);
        // A level holds two pictures, in its first two slots.
        clip.slots = vec![1 - current_slot, current_slot];
        let flow_layout = FlowLayout { columns: width.div_ceil(4), rows: height.div_ceil(4), scale: 2.0 };
        let coarser = FlowLayout { columns: (width / 2).div_ceil(4), rows: (height / 2).div_ceil(4), scale: 4.0 };
        let vectors: Vec<_> = (0..2 * coarser.columns * coarser.rows)
            .map(|_| [0; 4].map(|_| round_to_eighths(generate_uniform(rng, -2.0, 2.0))))
            .collect();
        let search =
            SearchParams { current_slot, spread, predictor_count, neighbour_distance: 1.625, distance_penalty: 0.125 };
        let vector_buffer = upload_values(queue, &vectors);
        let results = queue.allocate_zeroed((16 * flow_layout.columns * flow_layout.rows) as usize).unwrap();
        launch!(
            queue,
            Test,
            [flow_layout.columns * LANE_GROUP_SIZE, flow_layout.rows, 2],
            search_cells {
                samples: Read(&clip.ring.samples),
                coarser_vectors: Read(&vector_buffer),
                results: Write(&results),
                plane,
                flow_layout,
                coarser,
                search,
                params: REFINE_PARAMS,
            }
        );
        let actual = read_buffer(queue, &results);
        for (index, (column, row)) in iter_points(flow_layout.columns, 2 * flow_layout.rows).enumerate() {
            let (forward, x, y) = (row / flow_layout.rows, column as f32, (row % flow_layout.rows) as f32);
            let block = ScalarBlock::new(&clip, plane, [1 - forward, forward], 4.0 * x - 2.0, 4.0 * y - 2.0);
            let predictor = find_best_predictor(&block, &search, |dx, dy| {
                let column = (((x + 0.5) / 2.0 + dx) as u32).min(coarser.columns - 1);
                let row = (((y + 0.5) / 2.0 + dy) as u32).min(coarser.rows - 1);
                let [x, y, ..] = vectors[((forward * coarser.rows + row) * coarser.columns + column) as usize];
                [2.0 * x, 2.0 * y]
            });
            let context = format_args!("{width}x{height}, {search:?}, forward {forward}, cell ({x}, {y})");
            assert_match_result(&actual, index, block.match_block(predictor, &REFINE_PARAMS), context);
        }
    }
}
