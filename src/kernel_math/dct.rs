//! Orthonormal DCT-II on values in registers, unrolled when a kernel is compiled.

use cubecl::prelude::*;

use crate::kernel_math::lane_group::transpose_block;

/// Sample `i` of basis function `k` in a transform of `length`.
pub fn get_basis(length: usize, k: usize, i: usize) -> f32 {
    let norm = (if k == 0 { 1.0 } else { 2.0 } / length as f64).sqrt();
    (norm * (std::f64::consts::PI * (i as f64 + 0.5) * k as f64 / length as f64).cos()) as f32
}

/// The transform of a power-of-two number of values.
#[cube]
pub fn transform_row(values: &Sequence<f32>) -> Sequence<f32> {
    transform_folded(values, values.len())
}

/// The coefficients of a transform of `length` that depend only on `values`, the input folded by even symmetry.
#[cube]
fn transform_folded(values: &Sequence<f32>, #[comptime] length: usize) -> Sequence<f32> {
    let count = values.len().comptime();
    let half = comptime![count / 2];
    let mut coefficients = Sequence::<f32>::new();
    if comptime![count == 1] {
        coefficients.push(values[0] * comptime![get_basis(length, 0, 0)]);
    } else {
        let mut sums = Sequence::<f32>::new();
        let mut differences = Sequence::<f32>::new();
        #[unroll]
        for i in 0..half {
            sums.push(values[i] + values[comptime![count - 1 - i]]);
            differences.push(values[i] - values[comptime![count - 1 - i]]);
        }
        let even = transform_folded(&sums, length);
        #[unroll]
        for k in 0..half {
            let frequency = comptime![(2 * k + 1) * length / count];
            coefficients.push(even[k]);
            let row = comptime![(0..half).map(|i| get_basis(length, frequency, i)).collect::<Vec<_>>()];
            coefficients.push(dot_constants(&differences, row));
        }
    }
    coefficients
}

#[cube]
pub fn inverse_transform_row(coefficients: &Sequence<f32>) -> Sequence<f32> {
    inverse_transform_folded(coefficients, coefficients.len())
}

#[cube]
fn inverse_transform_folded(coefficients: &Sequence<f32>, #[comptime] length: usize) -> Sequence<f32> {
    let count = coefficients.len().comptime();
    let half = comptime![count / 2];
    let mut values = Sequence::<f32>::new();
    if comptime![count == 1] {
        values.push(coefficients[0] * comptime![get_basis(length, 0, 0)]);
    } else {
        let even = inverse_transform_folded(&gather_strided(coefficients, 0usize, 2usize, half), length);
        let odd_coefficients = gather_strided(coefficients, 1usize, 2usize, half);
        let mut odd = Sequence::<f32>::new();
        #[unroll]
        for i in 0..half {
            let column =
                comptime![(0..half).map(|k| get_basis(length, (2 * k + 1) * length / count, i)).collect::<Vec<_>>()];
            odd.push(dot_constants(&odd_coefficients, column));
            values.push(even[i] + odd[i]);
        }
        #[unroll]
        for i in 0..half {
            values.push(even[comptime![half - 1 - i]] - odd[comptime![half - 1 - i]]);
        }
    }
    values
}

/// The 2D DCT of an 8x8 block. Each lane passes a column and receives a vertical frequency.
#[cube]
pub fn transform_block(column: &Sequence<f32>) -> Sequence<f32> {
    transform_row(&transpose_block(&transform_row(column)))
}

#[cube]
pub fn inverse_transform_block(coefficients: &Sequence<f32>) -> Sequence<f32> {
    inverse_transform_row(&transpose_block(&inverse_transform_row(coefficients)))
}

/// A weighted sum that omits the terms with zero weight, except the first.
#[cube]
#[allow(clippy::needless_range_loop, reason = "kernels unroll only ranges")]
pub fn dot_constants(values: &Sequence<f32>, #[comptime] weights: Vec<f32>) -> f32 {
    let mut sum = values[0] * comptime![weights[0]];
    #[unroll]
    for i in 1..comptime![weights.len()] {
        if comptime![weights[i].abs() > 1e-6] {
            sum = fma(values[i], comptime![weights[i]], sum);
        }
    }
    sum
}

/// `count` of the values, `step` apart from `first`.
#[cube]
pub fn gather_strided(
    values: &Sequence<f32>,
    #[comptime] first: usize,
    #[comptime] step: usize,
    #[comptime] count: usize,
) -> Sequence<f32> {
    let mut gathered = Sequence::<f32>::new();
    #[unroll]
    for i in 0..count {
        gathered.push(values[comptime![first + i * step]]);
    }
    gathered
}
