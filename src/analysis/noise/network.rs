//! The layers of the noise network, which `training/network.py` defines and trains.
//!
//! A lane group evaluates one input. Element `8 * row + lane` of a vector is `row` in that lane's sequence.

use cubecl::prelude::*;

use crate::kernel_math::lane_group::{LANE_GROUP_SIZE, get_lane_index};

pub type Vec4 = Vector<f32, Const<4>>;

/// For each layer, the bias and then the weights of each input, as [group of four rows, lane, row] floats.
pub const WEIGHTS: &[u8; 16 * get_layer_start(LAYER_WIDTHS.len()) as usize] = include_bytes!("weights.bin");
/// The input and output width of each layer.
pub(super) const LAYER_WIDTHS: [(u32, u32); 7] =
    [(80, 32), (32, 32), (32, 64), (64, 32), (128, 64), (64, 32), (32, 96)];
pub(super) const MAX_LOGIT: f32 = 10.0;

/// In vectors.
pub(super) const fn get_layer_start(layer: usize) -> u32 {
    if layer == 0 {
        0
    } else {
        get_layer_start(layer - 1) + (LAYER_WIDTHS[layer - 1].0 + 1) * LAYER_WIDTHS[layer - 1].1 / 4
    }
}

/// Applies the linear `layer` to each of `inputs`, which share the loads of its weights.
#[cube]
pub fn apply_layer(
    weights: &[Vec4],
    inputs: &Sequence<Sequence<f32>>,
    #[comptime] layer: usize,
    #[comptime] has_relu: bool,
) -> Sequence<Sequence<f32>> {
    let (batch_size, row_count) = (inputs.len().comptime(), comptime![LAYER_WIDTHS[layer].0 as usize / 8]);
    let (vector_count, stride) = (comptime![LAYER_WIDTHS[layer].1 as usize / 32], comptime![LAYER_WIDTHS[layer].1 / 4]);
    let bias_index = comptime![get_layer_start(layer)] + get_lane_index();
    let mut sums = Array::<Vec4>::new(comptime![batch_size * vector_count]);
    #[unroll]
    for index in 0..comptime![batch_size * vector_count] {
        sums[index] = weights[bias_index as usize + comptime![index % vector_count * 8]];
    }
    for lane in 0..LANE_GROUP_SIZE {
        let source = UNIT_POS_PLANE - get_lane_index() + lane;
        let first_weight = (bias_index + (1 + lane) * stride) as usize;
        #[unroll]
        for row in 0..row_count {
            let mut values = Sequence::<Vec4>::new();
            #[unroll]
            for item in 0..batch_size {
                values.push(Vec4::new(plane_shuffle(inputs[item][row], source)));
            }
            #[unroll]
            for vector in 0..vector_count {
                let weight = weights[first_weight + comptime![8 * (row * stride as usize + vector)]];
                #[unroll]
                for item in 0..batch_size {
                    sums[comptime![item * vector_count + vector]] += weight * values[item];
                }
            }
        }
    }
    let mut outputs = Sequence::<Sequence<f32>>::new();
    #[unroll]
    for item in 0..batch_size {
        let mut output = Sequence::<f32>::new();
        #[unroll]
        for row in 0..comptime![4 * vector_count] {
            let value = sums[comptime![item * vector_count + row / 4]].extract(comptime![row % 4]);
            output.push(if has_relu { max(value, 0.0) } else { value });
        }
        outputs.push(output);
    }
    outputs
}

/// A batch of one input.
#[cube]
pub fn make_batch(input: Sequence<f32>) -> Sequence<Sequence<f32>> {
    let mut batch = Sequence::<Sequence<f32>>::new();
    batch.push(input);
    batch
}

/// Each lane is an attention head, with three values and a logit. Returns the weighted values and the weight.
#[cube]
pub fn apply_attention(first_value: f32, embedding: &Sequence<f32>) -> Vec4 {
    let mut values = Vec4::new(1.0);
    values.insert(0usize, first_value);
    values.insert(1usize, embedding[1]);
    values.insert(2usize, embedding[2]);
    values * Vec4::new(f32::exp(clamp(embedding[3], -MAX_LOGIT, MAX_LOGIT)))
}

/// From the `sum` of `count` results of [`apply_attention`], appends the weighted means and the log mean weight.
#[cube]
pub fn push_pooled(input: &mut Sequence<f32>, sum: Vec4, count: u32) {
    #[unroll]
    for index in 0..3usize {
        input.push(sum.extract(index) / sum.extract(3usize));
    }
    input.push(f32::ln(sum.extract(3usize) / f32::cast_from(count)) / 2.0);
}
