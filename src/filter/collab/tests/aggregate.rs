use cubecl::prelude::*;
use fastrand::Rng;

use crate::analysis::noise::{CellNoise, ComponentNoise, FilterNoise, NoiseMap, NoiseModel};
use crate::filter::collab::aggregate::{Accumulator, FULL_WEIGHT, STEPS_PER_UNIT, SynthesisWindow, add_column};
use crate::format::Format;
use crate::kernel_math::lane_group::{LANE_GROUP_SIZE, get_group_index, get_lane_index};
use crate::options::FrameSettings;
use crate::picture::{PictureLayout, PlaneGroup};
use crate::runtime::{DeviceQueue, Read, Write, launch};
use crate::testing::block::Block;
use crate::testing::{
    Clip, assert_close, generate_uniform, iter_points, make_gray_format, open_test_queue, read_buffer, upload_values,
};

#[derive(Clone, Copy)]
struct Term {
    value: f64,
    weight: f64,
    /// Whether the device may have rounded the weight the other way.
    is_borderline: bool,
}

/// Every contribution to each sample of one picture.
pub struct Overlaps {
    synthesis_window: SynthesisWindow,
    terms: Vec<Vec<Term>>,
}

impl Overlaps {
    pub fn new(layout: &PictureLayout, synthesis_window: SynthesisWindow) -> Self {
        Self { synthesis_window, terms: vec![Vec::new(); layout.get_sample_count()] }
    }

    pub fn add(&mut self, layer: &PlaneGroup, (left, top): (u32, u32), residual: &Block, weight: f64) {
        let SynthesisWindow { outer, second, third } = self.synthesis_window;
        let synthesis_window = [outer, second, third, 1.0, 1.0, third, second, outer].map(f64::from);
        for ((x, y), &value) in iter_points(8, 8).zip(residual) {
            let exact = weight * synthesis_window[x as usize] * f64::from(FULL_WEIGHT);
            let weight = exact.round().max(1.0) * synthesis_window[y as usize];
            let is_borderline = (exact.fract() - 0.5).abs() < 1e-3 * exact.min(50.0);
            self.terms[layer.get_index(0, 0, left + x, top + y) as usize].push(Term { value, weight, is_borderline });
        }
    }

    /// `tolerance` is in addition to the rounding error of the sums and the weights.
    pub fn assert_resolved(&self, layout: &PictureLayout, actual: &[f32], tolerance: f64, context: &str) {
        for (layer, x, y) in Clip::iter_samples(&layout.planes) {
            let index = layer.get_index(0, 0, x, y) as usize;
            let terms = &self.terms[index];
            let total = terms.iter().map(|term| term.weight).sum::<f64>().max(1e-9);
            let mean = terms.iter().map(|term| term.weight * term.value).sum::<f64>() / total;
            let rounding = |term: &Term| {
                0.5 / f64::from(STEPS_PER_UNIT) + 2.0 * f64::from(term.is_borderline) * (term.value - mean).abs()
            };
            let tolerance = tolerance + terms.iter().map(rounding).sum::<f64>() / total;
            let context = format_args!("{context}, component {} at ({x}, {y})", layer.component);
            assert_close(actual[index], mean, tolerance, context);
        }
    }
}

/// A noise level for which no residual is an outlier.
pub const LARGE_SIGMA: f32 = 1e3;

pub fn resolve_residual(
    queue: &mut DeviceQueue,
    accumulator: &Accumulator,
    layout: &PictureLayout,
    picture_index: u64,
    sigma: f32,
) -> Vec<f32> {
    let residual = upload_values(queue, &vec![f32::NAN; layout.get_sample_count()]);
    let (map, model) =
        (NoiseMap::new_uniform(queue, CellNoise::new_white(sigma)).unwrap(), NoiseModel::new_white(sigma));
    let components = &vec![ComponentNoise { matched_variance: model.variance, model, attenuation: 1.0 }; 3];
    let noise = FilterNoise {
        map: Some(&map),
        components,
        settings: FrameSettings { strength: [1.0; 2], sigma: None, keep: 0.0 },
    };
    accumulator.enqueue_resolve(queue, layout, picture_index, &noise, &residual);
    read_buffer(queue, &residual)
}

/// Each block is 64 values, then its weight.
#[cube]
fn add_blocks(
    blocks: &[f32],
    corners: &[u32],
    sums: &mut [Atomic<i32>],
    weights: &mut [Atomic<u32>],
    count: u32,
    stride: u32,
    synthesis_window: SynthesisWindow,
) {
    if get_group_index() < count {
        let mut column = Sequence::<f32>::new();
        #[unroll]
        for row in 0..8u32 {
            column.push(blocks[(get_group_index() * 65 + row * 8 + get_lane_index()) as usize]);
        }
        let (corner, weight) = (corners[get_group_index() as usize], blocks[(get_group_index() * 65 + 64) as usize]);
        add_column(sums, weights, corner, stride, &column, weight, &synthesis_window);
    }
}

/// Each block has a corner, values and a weight, and is added to every layer of two consecutive pictures.
fn check_against_reference(format: &Format, synthesis_window: SynthesisWindow, blocks: &[((u32, u32), Block, f64)]) {
    let (queue, layout) = (&mut open_test_queue(), PictureLayout::from_format(format));
    let accumulator = Accumulator::new(queue, &layout, 2, synthesis_window).unwrap();
    let values = blocks.iter().flat_map(|(_, values, weight)| values.iter().chain([weight]));
    let (values, count) =
        (upload_values(queue, &values.map(|&value| value as f32).collect::<Vec<_>>()), blocks.len() as u32);
    for picture_index in [1, 3] {
        let mut expected = Overlaps::new(&layout, synthesis_window);
        for layer in Clip::iter_layers(&layout.planes) {
            let mut corners = Vec::new();
            for ((x, y), values, weight) in blocks {
                let (x, y) = (x % (layer.width - 7), y % (layer.height - 7));
                expected.add(&layer, (x, y), values, *weight);
                corners.push(layer.get_index(accumulator.get_slot(picture_index), 0, x, y));
            }
            let corners = upload_values(queue, &corners);
            launch!(
                queue,
                Test,
                [count * LANE_GROUP_SIZE, 1, 1],
                add_blocks {
                    blocks: Read(&values),
                    corners: Read(&corners),
                    sums: Write(&accumulator.sums),
                    weights: Write(&accumulator.weights),
                    count,
                    stride: layer.stride,
                    synthesis_window,
                }
            );
        }
        let context = format!("{}x{}, picture {picture_index}", format.width, format.height);
        let actual = resolve_residual(queue, &accumulator, &layout, picture_index, LARGE_SIGMA);
        expected.assert_resolved(&layout, &actual, 1e-3, &context);
        for buffer in [&accumulator.sums, &accumulator.weights] {
            assert!(read_buffer::<u32>(queue, buffer).iter().all(|&word| word == 0), "{context} left something behind");
        }
    }
}

#[test]
fn samples_get_the_windowed_weighted_mean_of_their_blocks() {
    let rng = &mut Rng::with_seed(1);
    for (width, height) in [(1, 1), (37, 33), (131, 17)] {
        let block = |_| {
            let values = std::array::from_fn(|_| generate_uniform(rng, -20.0, 20.0).into());
            ((rng.u32(..), rng.u32(..)), values, rng.f32().powi(3).into())
        };
        let blocks: Vec<_> = (0..150).map(block).collect();
        let synthesis_window = SynthesisWindow { outer: 0.3, second: 0.6, third: 0.85 };
        check_against_reference(&Format::yuv420(width, height), synthesis_window, &blocks);
    }
}

#[test]
fn sums_hold_512_full_range_blocks() {
    for range in [65535.0 / 256.0, -65535.0 / 256.0] {
        let blocks: Vec<_> = (0..512).map(|block| ((3, block % 2), [range; 64], 1.0)).collect();
        let synthesis_window = SynthesisWindow { outer: 1.0, second: 1.0, third: 1.0 };
        check_against_reference(&make_gray_format(16, 16), synthesis_window, &blocks);
    }
}
