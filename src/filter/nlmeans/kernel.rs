//! Accumulates the weighted samples of one frame's search window.
//!
//! A lane iterates over the rows of a few columns, with a running column sum for every offset in registers. Patch
//! sums come from adjacent lanes by shuffles, so a larger patch costs little more. A search window larger than 5x5
//! is processed in tiles of offsets.

use cubecl::prelude::*;

use super::align::{LayerScales, MotionCompensator, PaddedLayout, Vec4};
use super::variant::KernelVariant;
use super::weights::WeightParams;
use crate::analysis::motion::{BlockGrid, MotionVector, get_excess_mismatch};
use crate::analysis::noise::{NoiseLookup, map};
use crate::kernel_math::lane_group::shuffle_relative;
use crate::picture::{PlaneGroup, WindowSlots, read_row};
use crate::runtime::{Buffer, DeviceQueue, Read, Write, launch};

/// A distance that gives zero weight at any strength, and absorbs any sum added to it.
const EXCLUDED_DISTANCE: f32 = 1e24;

/// Planes that share their weights, with their buffers.
pub struct ChannelGroup {
    pub plane: PlaneGroup,
    pub variant: KernelVariant,
    pub anchor: Buffer,
    pub neighbour: Buffer,
    /// The neighbour's source samples, which are the ones to average if matching reads a guide.
    pub source_samples: Option<Buffer>,
    /// Accumulated over tiles and frames: the total weight, the maximum weight, then each layer's sum.
    pub sums: Buffer,
}

/// The last member's launch writes the residual.
pub fn enqueue_accumulate(
    queue: &mut DeviceQueue,
    compensator: &MotionCompensator,
    group: &ChannelGroup,
    member: u32,
    params: WeightParams,
    residual: &Buffer,
) {
    let MotionCompensator { input, plane, padded, scales } = *compensator;
    let variant = group.variant;
    let bands = plane.stride.div_ceil(variant.get_band_width()) * plane.height.div_ceil(padded.rows_per_lane);
    launch!(
        queue,
        NlmeansAccumulate,
        [bands * variant.lanes as u32, 1, 1],
        accumulate_frame {
            anchor: Read(&group.anchor),
            neighbour: Read(&group.neighbour),
            values: Read(group.source_samples.as_ref().unwrap_or(&group.neighbour)),
            samples: Read(&input.pictures.samples),
            tracks: Read(&input.tracks.vectors),
            noise_map: Read(input.get_noise_map()),
            sums: Write(&group.sums),
            residual: Write(residual),
            plane,
            padded,
            track_grid: input.tracks.grid,
            window: input.window,
            lookup: input.noise.get_relative_lookup(&plane),
            member,
            scales,
            params,
        },
        variant
    );
}

#[cube]
fn accumulate_frame(
    anchor: &[Vec4],
    neighbour: &[Vec4],
    values: &[Vec4],
    samples: &[u32],
    tracks: &[MotionVector],
    noise_map: &[f32],
    sums: &mut [Vec4],
    residual: &mut [Vec4],
    plane: PlaneGroup,
    padded: PaddedLayout,
    track_grid: BlockGrid,
    window: WindowSlots,
    lookup: NoiseLookup,
    member: u32,
    scales: LayerScales,
    params: WeightParams,
    #[comptime] variant: KernelVariant,
) {
    let (lanes, columns, halo) =
        (comptime![variant.lanes as u32], comptime![variant.columns], comptime![variant.get_halo() as u32]);
    let (tile, patch, layers) = (comptime![variant.tile], comptime![variant.patch as u32], comptime![variant.layers]);
    let bands_per_row = (plane.stride - 1) / comptime![variant.get_band_width()] + 1;
    let (band, lane) = (ABSOLUTE_POS_X / lanes, ABSOLUTE_POS_X % lanes);
    let left = band % bands_per_row * comptime![variant.get_band_width()] + lane * comptime![columns as u32];
    let x = min(max(left, padded.margin_x) - padded.margin_x, plane.stride - comptime![columns as u32]);
    let is_writer = lane >= halo && lane < lanes - halo && left == x + padded.margin_x;
    // Every lane processes `rows_per_lane` rows, so that shuffles stay convergent. The last band overlaps the
    // previous one.
    let first_output_row = band / bands_per_row * padded.rows_per_lane;
    let top = min(first_output_row, plane.height - padded.rows_per_lane);
    let anchor_slot = window.get_slot(window.anchor);

    // Tiles advance by 4 in x, to keep loads aligned.
    let tiles_per_row = (max(params.search, 1) - 1) / 2 + 1;
    let tiles = tiles_per_row * (2 * params.search / comptime![tile as u32] + 1);
    let mut column_sums = Array::<f32>::new(comptime![tile * tile * columns]);
    let mut totals = Array::<f32>::new(comptime![(2 + layers) * columns]);
    for tile_index in 0..tiles {
        let (first_dx, first_dy) =
            (tile_index % tiles_per_row * 4, tile_index / tiles_per_row * comptime![tile as u32]);
        initialize_sums(&mut column_sums, first_dx, first_dy, member == window.anchor, &params, variant);
        let offset = first_dy * padded.pitch + first_dx;
        let is_first = member == 0 && tile_index == 0;
        let is_last = member == window.count - 1 && tile_index == tiles - 1;
        for row in 0..2 * patch {
            let row_start = (top + row) * padded.pitch + left;
            add_row(&mut column_sums, anchor, neighbour, &padded, row_start, offset, 1.0f32, variant);
        }
        for y in top..top + padded.rows_per_lane {
            let is_writer = is_writer && y >= first_output_row;
            let row_start = (y + 2 * patch) * padded.pitch + left;
            add_row(&mut column_sums, anchor, neighbour, &padded, row_start, offset, 1.0f32, variant);
            let mut per_distance = params.per_distance;
            let mut confidence = 0.0f32;
            if comptime![variant.uses_noise_model] {
                let own = read_row(samples, plane.get_index(anchor_slot, 0, min(x, plane.width - 4), y), 4usize);
                let mean = (own[0] + own[1] + own[2] + own[3]) / 4.0;
                let cell = lookup.find_cell(&plane, 0u32, x, y);
                per_distance /= map::read_variance(noise_map, cell) * lookup.read_level(noise_map, cell, mean);
                let track = track_grid.read_track(tracks, &plane, &window, member, x + 2, y);
                confidence = -max(get_excess_mismatch(track) - params.mismatch_floor, 0.0) * params.per_mismatch;
            }
            let index = (y * plane.stride + x) / 4;
            load_totals(&mut totals, &*sums, &plane, index, is_first || !is_writer, variant);
            let (centre, floor) = ((y + patch) * padded.pitch + left + offset, params.floor);
            add_weights(&mut totals, &column_sums, values, &padded, centre, per_distance, floor, confidence, variant);
            if is_writer && is_last {
                store_residual(residual, &totals, samples, &plane, anchor_slot, x, y, &scales, &params, variant);
            } else if is_writer {
                #[unroll]
                for i in 0..comptime![(2 + layers) * columns / 4] {
                    sums[get_total_index(&plane, index, i, variant)] = gather_vec4(&totals, comptime![4 * i]);
                }
            }
            add_row(&mut column_sums, anchor, neighbour, &padded, y * padded.pitch + left, offset, -1.0f32, variant);
        }
    }
}

/// Initializes each offset's sums to its bias, or to `EXCLUDED_DISTANCE` if the offset is not searched.
#[cube]
fn initialize_sums(
    column_sums: &mut Array<f32>,
    first_dx: u32,
    first_dy: u32,
    is_anchor: bool,
    params: &WeightParams,
    #[comptime] variant: KernelVariant,
) {
    let (tile, columns) = (comptime![variant.tile], comptime![variant.columns]);
    let search = params.search;
    #[unroll]
    for offset in 0..comptime![tile * tile] {
        let (dx, dy) = (first_dx + comptime![(offset % tile) as u32], first_dy + comptime![(offset / tile) as u32]);
        let (distance_x, distance_y) = (max(dx, search) - min(dx, search), max(dy, search) - min(dy, search));
        let adjacent = select(distance_x == 1, params.horizontal_bias, params.vertical_bias);
        let two_steps = select(distance_x == 1, params.diagonal_bias, params.distant_bias);
        let near = select(distance_x + distance_y == 1, adjacent, select(distance_x + distance_y == 2, two_steps, 0.0));
        let mut start = select(is_anchor, select(distance_x + distance_y == 0, EXCLUDED_DISTANCE, near), 0.0);
        start = select(max(distance_x, distance_y) > search, EXCLUDED_DISTANCE, start);
        // A tile's fifth column is the next tile's first.
        if comptime![offset % tile == 4] {
            start = select(dx == 2 * search, start, EXCLUDED_DISTANCE);
        }
        #[unroll]
        for column in 0..columns {
            column_sums[comptime![offset * columns + column]] = start;
        }
    }
}

#[cube]
fn read_floats(copy: &[Vec4], index: u32, #[comptime] count: usize) -> Sequence<f32> {
    let mut floats = Sequence::<f32>::new();
    #[unroll]
    for i in 0..comptime![count.div_ceil(4)] {
        let quad = copy[(index / 4) as usize + i];
        #[unroll]
        for element in 0..4usize {
            floats.push(quad.extract(element));
        }
    }
    floats
}

/// Adds one row's squared differences, times `sign`, to the sums of every offset.
#[cube]
fn add_row(
    column_sums: &mut Array<f32>,
    anchor: &[Vec4],
    neighbour: &[Vec4],
    padded: &PaddedLayout,
    index: u32,
    offset: u32,
    sign: f32,
    #[comptime] variant: KernelVariant,
) {
    let (tile, columns) = (comptime![variant.tile], comptime![variant.columns]);
    #[unroll]
    for layer in 0..comptime![variant.layers as u32] {
        let start = layer * padded.rows * padded.pitch + index;
        let own = read_floats(anchor, start, columns);
        #[unroll]
        for dy in 0..tile {
            let other =
                read_floats(neighbour, start + offset + dy as u32 * padded.pitch, comptime![columns + tile - 1]);
            #[unroll]
            for i in 0..comptime![tile * columns] {
                let difference = other[comptime![i / columns + i % columns]] - own[comptime![i % columns]];
                let index = comptime![dy * tile * columns + i];
                column_sums[index] = fma(sign * difference, difference, column_sums[index]);
            }
        }
    }
}

/// The sum of some of one offset's columns, in an order that lets the compiler share partial sums.
#[cube]
#[allow(clippy::needless_range_loop, reason = "kernels unroll only ranges")]
fn sum_columns(column_sums: &Array<f32>, #[comptime] first: usize, #[comptime] range: std::ops::Range<usize>) -> f32 {
    let order = comptime![if range.start == 0 { range.collect::<Vec<_>>() } else { range.rev().collect() }];
    let mut sum = column_sums[comptime![first + order[0]]];
    #[unroll]
    for i in 1..comptime![order.len()] {
        sum += column_sums[comptime![first + order[i]]];
    }
    sum
}

#[cube]
fn shuffle_from(value: f32, #[comptime] lane_offset: isize) -> f32 {
    if comptime![lane_offset == 0] { value } else { shuffle_relative(value, comptime![lane_offset as i32]) }
}

/// The patch distance of each of this lane's columns, for the offset whose sums start at `first`.
#[cube]
fn get_patch_sums(
    column_sums: &Array<f32>,
    #[comptime] first: usize,
    #[comptime] variant: KernelVariant,
) -> Sequence<f32> {
    let (columns, halo) = (comptime![variant.columns], comptime![variant.get_halo()]);
    let whole = sum_columns(column_sums, first, comptime![0..columns]);
    let mut shared = 0.0f32;
    #[unroll]
    for lane in 0..comptime![2 * halo + 1] {
        let lane_offset = comptime![lane as isize - halo as isize];
        if comptime![variant.is_in_every_patch(lane_offset)] {
            shared += shuffle_from(whole, lane_offset);
        }
    }
    let mut sums = Sequence::<f32>::new();
    #[unroll]
    for column in 0..columns {
        let mut sum = shared;
        #[unroll]
        for lane in 0..comptime![2 * halo + 1] {
            let lane_offset = comptime![lane as isize - halo as isize];
            let overlap = comptime![variant.get_overlap(column, lane_offset)];
            if comptime![!variant.is_in_every_patch(lane_offset) && !overlap.is_empty()] {
                sum += shuffle_from(sum_columns(column_sums, first, overlap), lane_offset);
            }
        }
        sums.push(sum);
    }
    sums
}

/// `confidence` is a logarithm.
#[cube]
fn add_weights(
    totals: &mut Array<f32>,
    column_sums: &Array<f32>,
    values: &[Vec4],
    padded: &PaddedLayout,
    index: u32,
    per_distance: f32,
    floor: f32,
    confidence: f32,
    #[comptime] variant: KernelVariant,
) {
    let (tile, columns, layers) = (comptime![variant.tile], comptime![variant.columns], comptime![variant.layers]);
    #[unroll]
    for dy in 0..tile {
        let mut rows = Sequence::<Sequence<f32>>::new();
        #[unroll]
        for layer in 0..layers {
            let row_start = index + (layer as u32 * padded.rows + dy as u32) * padded.pitch;
            rows.push(read_floats(values, row_start, comptime![columns + tile - 1]));
        }
        #[unroll]
        for dx in 0..tile {
            let distances = get_patch_sums(column_sums, comptime![(dy * tile + dx) * columns], variant);
            #[unroll]
            for column in 0..columns {
                let weight = f32::exp(min(fma(distances[column], -per_distance, floor + confidence), confidence));
                totals[column] += weight;
                totals[comptime![columns + column]] = max(totals[comptime![columns + column]], weight);
                #[unroll]
                for layer in 0..layers {
                    let index = comptime![(2 + layer) * columns + column];
                    totals[index] = fma(weight, rows[layer][comptime![column + dx]], totals[index]);
                }
            }
        }
    }
}

#[cube]
fn get_total_index(
    plane: &PlaneGroup,
    index: u32,
    #[comptime] quad: usize,
    #[comptime] variant: KernelVariant,
) -> usize {
    let per_row = comptime![variant.columns / 4];
    (comptime![(quad / per_row) as u32] * (plane.layer_step / 4) + index + comptime![(quad % per_row) as u32]) as usize
}

#[cube]
fn load_totals(
    totals: &mut Array<f32>,
    sums: &[Vec4],
    plane: &PlaneGroup,
    index: u32,
    from_zero: bool,
    #[comptime] variant: KernelVariant,
) {
    #[unroll]
    for i in 0..comptime![(2 + variant.layers) * variant.columns / 4] {
        let mut quad = Vec4::new(0.0);
        if !from_zero {
            quad = sums[get_total_index(plane, index, i, variant)];
        }
        #[unroll]
        for element in 0..4usize {
            totals[comptime![4 * i + element]] = quad.extract(element);
        }
    }
}

#[cube]
fn gather_vec4(totals: &Array<f32>, #[comptime] first: usize) -> Vec4 {
    let mut quad = Vec4::new(0.0);
    #[unroll]
    for element in 0..4usize {
        quad.insert(element, totals[comptime![first + element]]);
    }
    quad
}

#[cube]
fn store_residual(
    residual: &mut [Vec4],
    totals: &Array<f32>,
    samples: &[u32],
    plane: &PlaneGroup,
    slot: u32,
    x: u32,
    y: u32,
    scales: &LayerScales,
    params: &WeightParams,
    #[comptime] variant: KernelVariant,
) {
    let columns = comptime![variant.columns];
    #[unroll]
    for layer in 0..comptime![variant.layers as u32] {
        let own = read_row(samples, plane.get_index(slot, layer, x, y), columns);
        #[unroll]
        for i in 0..comptime![columns / 4] {
            let mut quad = Vec4::new(0.0);
            #[unroll]
            for element in 0..4usize {
                let column = comptime![4 * i + element];
                let own_weight = params.self_weight * max(totals[comptime![columns + column]], params.min_self_weight);
                let sum = totals[comptime![(2 + layer as usize) * columns + column]] / scales.get_scale(layer);
                quad.insert(element, (sum - totals[column] * own[column]) / max(totals[column] + own_weight, 1e-30));
            }
            residual[(plane.get_index(0, layer, x, y) / 4) as usize + i] = quad;
        }
    }
}
