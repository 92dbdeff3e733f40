//! A bounded number of blocks evenly spaced over a plane, for statistics whose cost is independent of its size.

use cubecl::prelude::*;

use super::PlaneGroup;
use crate::runtime::parameters;

/// The steps of the R2 low-discrepancy sequence, in 65536ths.
pub const R2_STEP_X: u32 = 49471;
pub const R2_STEP_Y: u32 = 37345;

/// One coordinate of point `index` of the sequence, in 65536ths.
pub fn get_r2_phase(index: u64, step: u32) -> u64 {
    index.wrapping_mul(step.into()) % 65536
}

parameters! {
    pub struct SampleGrid {
        columns: u32,
        rows: u32,
        /// From 0 to 1: the position of each block within its cell.
        phase_x: f32,
        phase_y: f32,
    }
}

impl SampleGrid {
    /// Each `grid_phase` selects different blocks.
    pub fn new(plane: &PlaneGroup, grid_phase: u64) -> Self {
        let (columns, rows) = if plane.component == 0 { (48, 32) } else { (36, 20) };
        let get_phase = |step| get_r2_phase(grid_phase, step) as f32 / 65536.0;
        Self {
            columns: columns.min(plane.width / 8),
            rows: rows.min(plane.height / 8),
            phase_x: get_phase(R2_STEP_X),
            phase_y: get_phase(R2_STEP_Y),
        }
    }

    pub fn get_block_count(&self) -> usize {
        (self.columns * self.rows) as usize
    }
}

#[cube]
impl SampleGrid {
    pub fn get_corner(&self, plane: &PlaneGroup, column: u32, row: u32) -> (f32, f32) {
        (
            f32::floor(
                (f32::cast_from(column) + self.phase_x) * f32::cast_from(plane.width - 8)
                    / f32::cast_from(self.columns),
            ),
            f32::floor(
                (f32::cast_from(row) + self.phase_y) * f32::cast_from(plane.height - 8) / f32::cast_from(self.rows),
            ),
        )
    }
}
