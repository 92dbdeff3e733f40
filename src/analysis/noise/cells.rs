//! The cells for which noise is estimated: a bounded grid over each component, with 2x2 sampled blocks in each cell.

use cubecl::prelude::*;

use crate::picture::{PictureLayout, PlaneGroup};
use crate::runtime::parameters;

pub const BLOCKS_PER_CELL: u32 = 4;
/// In samples. Cells grow with the plane once they reach the counts below, so the cost has an upper bound.
const MIN_CELL_SIZE: u32 = 16;
const MAX_LUMA_CELLS: (u32, u32) = (24, 16);
const MAX_CHROMA_CELLS: (u32, u32) = (16, 10);
pub const MAX_CELLS_PER_COMPONENT: u32 = MAX_LUMA_CELLS.0 * MAX_LUMA_CELLS.1;

parameters! {
    /// The cells of one plane group, in raster order for each layer.
    pub struct CellGrid {
        /// The index of the first layer's first cell among those of all components.
        first_cell: u32,
        columns: u32,
        rows: u32,
    }
}

parameters! {
    /// The cells of all components.
    pub struct CellLayout {
        luma: CellGrid,
        chroma: CellGrid,
        component_count: u32,
        cell_count: u32,
    }
}

impl CellLayout {
    pub fn new(layout: &PictureLayout) -> Self {
        let count_cells = |plane: &PlaneGroup, (columns, rows): (u32, u32)| {
            (columns.min(plane.width / MIN_CELL_SIZE), rows.min(plane.height / MIN_CELL_SIZE))
        };
        let chroma = layout.planes.get(1);
        let chroma_counts = chroma.map_or((1, 1), |chroma| count_cells(chroma, MAX_CHROMA_CELLS));
        Self::from_counts(count_cells(&layout.luma(), MAX_LUMA_CELLS), chroma_counts, chroma.map_or(1, |_| 3))
    }

    /// From the columns and rows of luma and of chroma.
    pub fn from_counts(luma: (u32, u32), chroma: (u32, u32), component_count: u32) -> Self {
        Self {
            luma: CellGrid { first_cell: 0, columns: luma.0, rows: luma.1 },
            chroma: CellGrid { first_cell: luma.0 * luma.1, columns: chroma.0, rows: chroma.1 },
            component_count,
            cell_count: luma.0 * luma.1 + (component_count - 1) * chroma.0 * chroma.1,
        }
    }

    /// The grid whose first layer is `component`.
    pub fn select_grid(&self, component: u32) -> CellGrid {
        let first_cell = self.chroma.first_cell + component.saturating_sub(1) * self.chroma.columns * self.chroma.rows;
        if component == 0 { self.luma } else { CellGrid { first_cell, ..self.chroma } }
    }

    /// The part of `cells`, which has an item for every cell, that belongs to `component`.
    pub fn select_cells<'a, T>(&self, cells: &'a [T], component: u32) -> &'a [T] {
        let grid = self.select_grid(component);
        &cells[grid.first_cell as usize..][..(grid.columns * grid.rows) as usize]
    }
}

#[cube]
impl CellLayout {
    /// The device's form of [`Self::select_grid`].
    pub fn get_grid(&self, component: u32) -> CellGrid {
        let is_luma = component == 0;
        let chroma_start = self.chroma.first_cell + (max(component, 1) - 1) * self.chroma.columns * self.chroma.rows;
        CellGrid {
            first_cell: select(is_luma, 0, chroma_start),
            columns: select(is_luma, self.luma.columns, self.chroma.columns),
            rows: select(is_luma, self.luma.rows, self.chroma.rows),
        }
    }

    pub fn get_component(&self, cell: u32) -> u32 {
        u32::cast_from(cell >= self.chroma.first_cell) + u32::cast_from(cell >= self.get_grid(2u32).first_cell)
    }
}

#[cube]
impl CellGrid {
    pub fn get_cell_index(&self, layer: u32, column: u32, row: u32) -> u32 {
        self.first_cell + (layer * self.rows + row) * self.columns + column
    }
}
