//! The work partition of the accumulation kernel, for one configuration on one device.

use super::align::PaddedLayout;
use crate::options::NlmeansConfig;
use crate::picture::PlaneGroup;

/// The compile-time parameters of the kernel.
#[derive(Clone, Copy, Debug, Hash)]
pub struct KernelVariant {
    pub patch: usize,
    /// The width and the height of a tile of offsets.
    pub tile: usize,
    pub layers: usize,
    /// The number of lanes that exchange sums, and the columns per lane.
    pub lanes: usize,
    pub columns: usize,
    pub uses_noise_model: bool,
}

impl KernelVariant {
    pub fn new(config: &NlmeansConfig, layers: u32, lanes: u32) -> Self {
        let (patch, lanes) = (config.patch as usize, lanes as usize);
        let columns = if 4 * patch.div_ceil(4) <= lanes { 4 } else { 8 };
        let tile = (2 * config.search as usize + 1).min(5);
        Self { patch, tile, layers: layers as usize, lanes, columns, uses_noise_model: config.h.is_none() }
    }

    /// The number of lanes at each end of a band that supply sums but write nothing.
    pub fn get_halo(&self) -> usize {
        self.patch.div_ceil(self.columns)
    }

    /// The number of columns that one band of lanes writes.
    pub fn get_band_width(&self) -> u32 {
        ((self.lanes - 2 * self.get_halo()) * self.columns) as u32
    }

    pub fn get_padded_layout(&self, plane: &PlaneGroup, search: u32) -> PaddedLayout {
        // More rows amortize the initial sums; fewer give a large GPU enough parallelism.
        let rows_per_lane =
            ((plane.width * plane.height).isqrt() / 150).clamp(4, 32).max(self.patch as u32 * 3 / 4).min(plane.height);
        let (margin_x, margin_y) = ((self.get_halo() * self.columns) as u32, self.patch as u32);
        let margins = 2 * margin_x + (2 * search).next_multiple_of(4) + 4;
        let pitch = plane.stride.next_multiple_of(self.get_band_width()) + margins;
        let rows = plane.height + 2 * margin_y + (2 * search + 1).next_multiple_of(self.tile as u32);
        PaddedLayout { pitch, rows, margin_x, margin_y, rows_per_lane }
    }

    /// The columns of the lane at `lane_offset` that lie in the patch of this lane's `column`.
    pub fn get_overlap(&self, column: usize, lane_offset: isize) -> std::ops::Range<usize> {
        let get_edge = |offset: isize| {
            (column as isize + offset - lane_offset * self.columns as isize).clamp(0, self.columns as isize) as usize
        };
        get_edge(-(self.patch as isize))..get_edge(self.patch as isize + 1)
    }

    pub fn is_in_every_patch(&self, lane_offset: isize) -> bool {
        (0..self.columns).all(|column| self.get_overlap(column, lane_offset).len() == self.columns)
    }
}
