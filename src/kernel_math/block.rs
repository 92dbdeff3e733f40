//! Arithmetic on 8x8 blocks, of which each lane of a lane group holds eight values.

use cubecl::prelude::*;

use crate::kernel_math::lane_group::reduce_sum;

/// The element-wise product.
#[cube]
pub fn multiply_rows(a: &Sequence<f32>, b: &Sequence<f32>) -> Sequence<f32> {
    let mut products = Sequence::<f32>::new();
    #[unroll]
    for u in 0..8usize {
        products.push(a[u] * b[u]);
    }
    products
}

/// The inner product of two whole blocks.
#[cube]
pub fn dot_blocks(a: &Sequence<f32>, b: &Sequence<f32>) -> f32 {
    let mut sum = 0.0f32;
    #[unroll]
    for u in 0..8usize {
        sum = fma(a[u], b[u], sum);
    }
    reduce_sum(sum)
}

#[cube]
pub fn scale_row(row: &Sequence<f32>, factor: f32) -> Sequence<f32> {
    let mut products = Sequence::<f32>::new();
    #[unroll]
    for u in 0..8usize {
        products.push(row[u] * factor);
    }
    products
}

/// `row` - `amount` * `other`.
#[cube]
pub fn subtract_scaled(row: &Sequence<f32>, other: &Sequence<f32>, amount: f32) -> Sequence<f32> {
    let mut differences = Sequence::<f32>::new();
    #[unroll]
    for u in 0..8usize {
        differences.push(row[u] - other[u] * amount);
    }
    differences
}
