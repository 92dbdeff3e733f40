//! A seeded [`FilterInput`] for one picture.

use std::array::from_fn;

use fastrand::Rng;

use super::block::{Block, get_mean};
use super::{Clip, PAN_VELOCITY, generate_uniform, round_to_eighths, upload_values, write_buffer};
use crate::analysis::motion::{BlockGrid, Tracks};
use crate::analysis::noise::map::{MAX_BRIGHTNESS_EFFECT, TEMPORAL_DECAY};
use crate::analysis::noise::{CellLayout, CellNoise, ComponentNoise, FilterNoise, NoiseMap, NoiseModel};
use crate::filter::stage::FilterInput;
use crate::format::Format;
use crate::options::FrameSettings;
use crate::picture::{PictureLayout, PlaneGroup};
use crate::runtime::DeviceQueue;

const SIGMA: f32 = 5.0;

pub struct FilterFixture {
    pub layout: PictureLayout,
    pub pictures: Clip,
    pub guides: Option<Clip>,
    pub count: u32,
    pub anchor: u32,
    pub settings: FrameSettings,
    pub noise: Vec<ComponentNoise>,
    cells: Vec<CellNoise>,
    map: NoiseMap,
    tracks: Tracks,
    matches: Vec<[f32; 4]>,
}

fn generate_cell(rng: &mut Rng) -> CellNoise {
    let white = CellNoise::new_white(SIGMA * generate_uniform(rng, 0.7, 1.3));
    let mut generate_within = |limit: f32| generate_uniform(rng, -limit, limit);
    CellNoise {
        spectrum: from_fn(|i| white.variance * (1.0 + generate_within(0.1)) * (1.7 - 0.1 * (i / 8 + i % 8) as f32)),
        brightness: generate_within(60.0),
        brightness_slope: generate_within(0.02),
        dc_gain: generate_within(0.3),
        temporal_slope: 0.4 + generate_within(0.4),
        ..white
    }
}

impl FilterFixture {
    /// A noisy pattern, a coloured and spatially varying noise model, and zero motion vectors.
    pub fn new(queue: &mut DeviceQueue, format: &Format, count: u32, anchor: u32) -> Self {
        let rng = &mut Rng::with_seed((format.width * 100 + count).into());
        let layout = PictureLayout::from_format(format);
        let cell_layout = CellLayout::new(&layout);
        let cells: Vec<_> = (0..cell_layout.cell_count).map(|_| generate_cell(rng)).collect();
        let summarize_component = |component| {
            let model = NoiseModel::from_cells(cell_layout.select_cells(&cells, component));
            ComponentNoise { matched_variance: model.variance, model, attenuation: 1.0 }
        };
        Self {
            noise: (0..cell_layout.component_count).map(summarize_component).collect(),
            map: NoiseMap { words: upload_values(queue, &cells), cells: cell_layout },
            cells,
            pictures: Clip::new_noisy(queue, &layout.planes, count, SIGMA, rng),
            guides: None,
            count,
            anchor,
            settings: FrameSettings { strength: [1.1, 0.9], sigma: None, keep: 0.0 },
            tracks: Tracks::new(queue, &layout.luma(), count as usize, true).unwrap(),
            matches: vec![[0.0; 4]; count as usize * BlockGrid::get_max_cell_count(&layout.luma())],
            layout,
        }
    }

    /// Adds guides with half the noise sigma.
    pub fn with_guides(mut self, queue: &mut DeviceQueue) -> Self {
        self.guides =
            Some(Clip::new_noisy(queue, &self.layout.planes, self.count, SIGMA / 2.0, &mut Rng::with_seed(1)));
        self.noise.iter_mut().for_each(|noise| noise.matched_variance /= 4.0);
        self
    }

    /// Tracks approximate the pan, with some outliers. The anchor's own are all outliers, because they are stale for
    /// a prefilter.
    pub fn with_tracks(mut self, queue: &mut DeviceQueue, shift_x: u32, shift_y: u32) -> Self {
        let rng = &mut Rng::with_seed(2);
        self.tracks.grid = BlockGrid::new(&self.layout.luma(), shift_x, shift_y);
        let cells = (self.tracks.grid.columns * self.tracks.grid.rows) as usize;
        for (index, track) in self.matches.iter_mut().enumerate() {
            let time = (index / cells) as f32 - self.anchor as f32;
            let error = if time == 0.0 || rng.u8(..6) == 0 { 70.0 } else { 0.6 };
            let [x, y] =
                PAN_VELOCITY.map(|velocity| round_to_eighths(velocity * time + generate_uniform(rng, -error, error)));
            *track = [x, y, generate_uniform(rng, 0.0, 12.0 * SIGMA * SIGMA), generate_uniform(rng, 0.0, 60.0)];
        }
        write_buffer(queue, &self.tracks.vectors, &self.matches);
        self
    }

    pub fn get_guides(&self) -> &Clip {
        self.guides.as_ref().unwrap_or(&self.pictures)
    }

    pub fn get_noise(&self) -> FilterNoise<'_> {
        FilterNoise { map: Some(&self.map), components: &self.noise, settings: self.settings }
    }

    pub fn create_input(&self) -> FilterInput<'_> {
        FilterInput {
            member_mask: u32::MAX,
            layout: &self.layout,
            pictures: &self.pictures.ring,
            guides: &self.get_guides().ring,
            window: self.pictures.get_window(self.anchor),
            first_picture_index: 5,
            grid_phase: 3,
            tracks: &self.tracks,
            noise: self.get_noise(),
        }
    }

    /// The vector to `member` at a sample of the anchor, in samples of `plane`.
    pub fn read_track(&self, plane: &PlaneGroup, member: u32, x: u32, y: u32) -> [f32; 4] {
        let grid = self.tracks.grid;
        let column = ((x * plane.scale_x as u32 + grid.shift_x) / 8).min(grid.columns - 1);
        let row = ((y * plane.scale_y as u32 + grid.shift_y) / 8).min(grid.rows - 1);
        let [dx, dy, mismatch, curvature] = self.matches[((member * grid.rows + row) * grid.columns + column) as usize];
        if member == self.anchor { [0.0; 4] } else { [dx / plane.scale_x, dy / plane.scale_y, mismatch, curvature] }
    }

    pub fn get_cell(&self, layer: &PlaneGroup, x: u32, y: u32) -> &CellNoise {
        let grid = self.map.cells.select_grid(layer.component);
        let (column, row) = (x * grid.columns / layer.width, y * grid.rows / layer.height);
        &self.cells[(grid.first_cell + row.min(grid.rows - 1) * grid.columns + column.min(grid.columns - 1)) as usize]
    }

    /// The factor on the variances of the cell at (`x`, `y`), for samples that are about `value`.
    pub fn get_level(&self, layer: &PlaneGroup, value: f64, x: u32, y: u32) -> f64 {
        let (cell, limit) = (self.get_cell(layer, x, y), f64::from(MAX_BRIGHTNESS_EFFECT));
        ((value - f64::from(cell.brightness)) * f64::from(cell.brightness_slope)).clamp(-limit, limit).exp()
    }

    /// The variance to remove from each frequency of a block whose samples are about `value`.
    pub fn get_variances(&self, layer: &PlaneGroup, value: f64, (x, y): (u32, u32)) -> Block {
        let scale = f64::from(self.get_noise().get_variance_scale(layer.component as usize));
        let factor = scale * self.get_level(layer, value, x + 4, y + 4);
        self.get_cell(layer, x + 4, y + 4).spectrum.map(|variance| f64::from(variance) * factor)
    }

    /// The factor on those variances at each temporal frequency of `size`.
    pub fn get_temporal_scales(&self, layer: &PlaneGroup, (x, y): (u32, u32), size: usize) -> Vec<f64> {
        let CellNoise { dc_gain, temporal_slope, .. } = *self.get_cell(layer, x + 4, y + 4);
        let get_variance =
            |k: usize| f64::from(temporal_slope * TEMPORAL_DECAY.powf(8.0 * k as f32 / size as f32)).exp();
        let mut variances: Vec<_> = (0..size).map(get_variance).collect();
        variances[0] *= 1.0 + f64::from(dc_gain.exp_m1()) * if dc_gain > 0.0 { size as f64 / 8.0 } else { 1.0 };
        variances.iter().map(|variance| variance / get_mean(&variances)).collect()
    }
}
