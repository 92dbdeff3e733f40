//! The brute-force reference of NL-means: every patch distance is summed independently.

use crate::analysis::motion::SUBPIXEL_ALLOWANCE;
use crate::filter::nlmeans::weights::{WeightParams, get_weight_params};
use crate::options::NlmeansConfig;
use crate::picture::PlaneGroup;
use crate::testing::{Clip, FilterFixture, iter_points};

/// About the edge samples, once; beyond that the first sample repeats.
fn reflect_position(position: i32, size: u32) -> u32 {
    let (distance, last) = (position.unsigned_abs(), size - 1);
    if distance <= last { distance } else { (2 * last).saturating_sub(distance) }
}

/// One layer of a member, motion-compensated to the anchor and padded.
struct Aligned {
    margin: i32,
    pitch: i32,
    samples: Vec<f64>,
}

impl Aligned {
    fn new(fixture: &FilterFixture, clip: &Clip, layer: &PlaneGroup, member: u32, config: &NlmeansConfig) -> Self {
        let margin = config.search + config.patch;
        let sample = |(column, row): (u32, u32)| {
            let (x, y) = (column as i32 - margin as i32, reflect_position(row as i32 - margin as i32, layer.height));
            // Columns share a vector in pairs, counted from the left of the search window.
            let leader = x - (x + config.search as i32).rem_euclid(2);
            let [dx, dy, ..] = fixture.read_track(layer, member, reflect_position(leader, layer.width), y);
            let moved = |index: u32, by: f32, size| reflect_position(index as i32 + (by + 0.5).floor() as i32, size);
            let source_x = moved(reflect_position(x, layer.width), dx, layer.width);
            clip.get_sample(layer, member, source_x, moved(y, dy, layer.height))
        };
        let (pitch, rows) = (layer.width + 2 * margin, layer.height + 2 * margin);
        Self { margin: margin as i32, pitch: pitch as i32, samples: iter_points(pitch, rows).map(sample).collect() }
    }

    fn get_sample(&self, x: i32, y: i32) -> f64 {
        self.samples[((y + self.margin) * self.pitch + x + self.margin) as usize]
    }
}

fn iter_square(radius: u32) -> impl Iterator<Item = (i32, i32)> {
    iter_points(2 * radius + 1, 2 * radius + 1).map(move |(x, y)| (x as i32 - radius as i32, y as i32 - radius as i32))
}

/// The noise level and the confidence in a member are those of each four samples in a row.
fn get_level_and_confidence(
    fixture: &FilterFixture,
    layer: &PlaneGroup,
    params: &WeightParams,
    member: u32,
    x: u32,
    y: u32,
) -> (f64, f64) {
    let left = x / 4 * 4;
    let own = |i| fixture.pictures.get_sample(layer, fixture.anchor, left.min(layer.width - 4) + i, y);
    let [.., mismatch, curvature] = fixture.read_track(layer, member, left + 2, y);
    let excess = (mismatch - SUBPIXEL_ALLOWANCE * curvature - params.mismatch_floor).max(0.0);
    let level = fixture.get_level(layer, (0..4).map(own).sum::<f64>() / 4.0, left, y);
    let relative_variance =
        fixture.get_cell(layer, left, y).variance / fixture.noise[layer.component as usize].model.variance;
    (level * f64::from(relative_variance), f64::from(-excess * params.per_mismatch).exp())
}

/// The amount by which correlated noise lowers each column of a patch distance within the anchor picture.
fn get_bias(params: &WeightParams, dx: i32, dy: i32) -> f64 {
    f64::from(match (dx.abs(), dy.abs()) {
        (1, 0) => params.horizontal_bias,
        (0, 1) => params.vertical_bias,
        (1, 1) => params.diagonal_bias,
        (2, 0) | (0, 2) => params.distant_bias,
        _ => 0.0,
    })
}

/// Fills in the residual of layers that share their weights.
pub fn compute_residual(fixture: &FilterFixture, config: &NlmeansConfig, layers: &[PlaneGroup], residual: &mut [f64]) {
    let (first, anchor) = (layers[0], fixture.anchor);
    let group = PlaneGroup { layers: layers.len() as u32, ..first };
    let Some((params, scales)) = get_weight_params(config, &fixture.get_noise(), &group, 1.0) else { return };
    let scales = [scales.first, scales.second, scales.third].map(f64::from);
    let strength = group.get_components().map(|i| fixture.settings.get_component_strength(i)).fold(0.0, f32::max);
    let side = f64::from(2 * config.patch + 1);
    let (patch, search): (Vec<_>, Vec<_>) = (iter_square(config.patch).collect(), iter_square(config.search).collect());
    let [values, guides] = [&fixture.pictures, fixture.get_guides()].map(|clip| {
        let member = |member| layers.iter().map(|layer| Aligned::new(fixture, clip, layer, member, config)).collect();
        (0..fixture.count).map(member).collect::<Vec<Vec<_>>>()
    });

    for (column, row) in iter_points(first.width, first.height) {
        let (x, y) = (column as i32, row as i32);
        let (mut sums, mut total, mut largest) = ([0.0; 3], 0.0, 0f64);
        for member in 0..fixture.count {
            let (level, confidence) = get_level_and_confidence(fixture, &first, &params, member, column, row);
            for &(dx, dy) in search.iter().filter(|&&offset| member != anchor || offset != (0, 0)) {
                let mut distance = 0.0;
                for ((own, other), scale) in guides[anchor as usize].iter().zip(&guides[member as usize]).zip(scales) {
                    for (i, j) in &patch {
                        distance +=
                            (scale * (own.get_sample(x + i, y + j) - other.get_sample(x + dx + i, y + dy + j))).powi(2);
                    }
                }
                let weight = if let Some(h) = config.h {
                    (-distance / (side * side * layers.len() as f64) / f64::from(h * strength).powi(2)).exp()
                } else {
                    distance += if member == anchor { side * get_bias(&params, dx, dy) } else { 0.0 };
                    let excess = distance * f64::from(params.per_distance) / level - f64::from(params.floor);
                    confidence * (-excess.max(0.0)).exp()
                };
                (total, largest) = (total + weight, largest.max(weight));
                for (sum, layer) in sums.iter_mut().zip(&values[member as usize]) {
                    *sum += weight * layer.get_sample(x + dx, y + dy);
                }
            }
        }
        let unit = if config.centre_is_max { largest.max(params.min_self_weight.into()) } else { 1.0 };
        let own_weight = f64::from(config.self_weight) * unit;
        for (layer, sum) in layers.iter().zip(sums) {
            let own = fixture.pictures.get_sample(layer, anchor, column, row);
            residual[layer.get_index(0, 0, column, row) as usize] =
                (sum + own_weight * own) / (total + own_weight) - own;
        }
    }
}
