//! Scalar arithmetic on 8x8 blocks.

use std::array::from_fn;
use std::f64::consts::PI;

use crate::analysis::motion::BlockGrid;
use crate::picture::{PlaneGroup, SampleGrid};

/// Samples or frequencies, row by row.
pub type Block = [f64; 64];

/// Sample `i` of the orthonormal DCT-II's function `k`.
pub fn get_dct_basis(length: usize, k: usize, i: usize) -> f64 {
    let norm = if k == 0 { 1.0 } else { 2.0 } / length as f64;
    norm.sqrt() * (PI * k as f64 * (i as f64 + 0.5) / length as f64).cos()
}

pub fn compute_dct(block: &Block) -> Block {
    let basis: Block = from_fn(|i| get_dct_basis(8, i / 8, i % 8));
    from_fn(|k| (0..64).map(|i| block[i] * basis[k / 8 * 8 + i / 8] * basis[k % 8 * 8 + i % 8]).sum())
}

pub fn compute_inverse_dct(coefficients: &Block) -> Block {
    let basis: Block = from_fn(|i| get_dct_basis(8, i / 8, i % 8));
    from_fn(|i| (0..64).map(|k| coefficients[k] * basis[k / 8 * 8 + i / 8] * basis[k % 8 * 8 + i % 8]).sum())
}

pub fn get_mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

pub fn compute_dot(a: &Block, b: &Block) -> f64 {
    (0..64).map(|i| a[i] * b[i]).sum()
}

/// `a` - `amount` * `b`.
pub fn subtract_scaled(a: &Block, b: &Block, amount: f64) -> Block {
    from_fn(|i| a[i] - amount * b[i])
}

pub fn get_distance(a: &Block, b: &Block) -> f64 {
    (0..64).map(|i| (a[i] - b[i]).powi(2)).sum()
}

/// The nearest integer corner that keeps a block inside the plane.
pub fn clamp_corner(plane: &PlaneGroup, x: f32, y: f32) -> (u32, u32) {
    let round_to_corner = |position: f32, size: u32| ((position + 0.5).floor() as u32).min(size - 8);
    (round_to_corner(x, plane.width), round_to_corner(y, plane.height))
}

/// In the order of the cells.
pub fn iter_grid_corners(plane: PlaneGroup, grid: BlockGrid) -> impl Iterator<Item = (u32, u32)> {
    super::iter_points(grid.columns, grid.rows).map(move |(column, row)| {
        clamp_corner(&plane, (8 * column) as f32 - grid.shift_x as f32, (8 * row) as f32 - grid.shift_y as f32)
    })
}

pub fn iter_sample_corners(plane: PlaneGroup, sample_grid: SampleGrid) -> impl Iterator<Item = (u32, u32)> {
    let spread = |index: u32, phase: f32, size: u32, count: u32| {
        ((f64::from(index) + f64::from(phase)) * f64::from(size - 8) / f64::from(count)) as u32
    };
    super::iter_points(sample_grid.columns, sample_grid.rows).map(move |(column, row)| {
        let x = spread(column, sample_grid.phase_x, plane.width, sample_grid.columns);
        (x, spread(row, sample_grid.phase_y, plane.height, sample_grid.rows))
    })
}
