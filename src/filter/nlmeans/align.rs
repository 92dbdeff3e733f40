//! Makes a motion-compensated, mirror-padded float copy of a picture, so that the accumulation kernel needs no
//! clamps, conversions or unaligned loads.

use cubecl::prelude::*;

use crate::analysis::motion::{BlockGrid, MotionVector};
use crate::filter::stage::FilterInput;
use crate::picture::{PictureRing, PlaneGroup, WindowSlots, read_sample};
use crate::runtime::{Buffer, DeviceQueue, Read, Write, launch, parameters};

pub type Vec4 = Vector<f32, Const<4>>;

parameters! {
    /// The layout of a copy.
    pub struct PaddedLayout {
        /// In samples; a multiple of 4.
        pitch: u32,
        rows: u32,
        /// The position of the plane's corner in the anchor's copy. In a neighbour's copy the search radius is
        /// added, which makes every offset positive.
        margin_x: u32,
        margin_y: u32,
        /// The number of rows that one lane processes.
        rows_per_lane: u32,
    }
}

parameters! {
    /// A factor on each layer's samples.
    pub struct LayerScales {
        first: f32,
        second: f32,
        third: f32,
    }
}

#[cube]
impl LayerScales {
    pub fn get_scale(&self, layer: u32) -> f32 {
        select(layer == 0, self.first, select(layer == 1, self.second, self.third))
    }
}

pub struct MotionCompensator<'a> {
    pub input: &'a FilterInput<'a>,
    pub plane: PlaneGroup,
    pub padded: PaddedLayout,
    pub scales: LayerScales,
}

impl MotionCompensator<'_> {
    pub fn enqueue_copy(&self, queue: &mut DeviceQueue, ring: &PictureRing, member: u32, inset: u32, copy: &Buffer) {
        let Self { input, plane, padded, scales } = *self;
        launch!(
            queue,
            NlmeansAlign,
            [padded.pitch / 4, padded.rows, plane.layers],
            align_picture {
                samples: Read(&ring.samples),
                tracks: Read(&input.tracks.vectors),
                copy: Write(copy),
                plane,
                padded,
                track_grid: input.tracks.grid,
                window: input.window,
                member,
                inset,
                scales,
            }
        );
    }
}

/// Reflects once about the edge samples; beyond that, repeats the far edge.
#[cube]
fn reflect_position(position: i32, size: u32) -> u32 {
    let last = size as i32 - 1;
    max(last - i32::abs(last - i32::abs(position)), 0) as u32
}

#[cube]
fn align_picture(
    samples: &[u32],
    tracks: &[MotionVector],
    copy: &mut [Vec4],
    plane: PlaneGroup,
    padded: PaddedLayout,
    track_grid: BlockGrid,
    window: WindowSlots,
    member: u32,
    inset: u32,
    scales: LayerScales,
) {
    let (column, row, layer) = (ABSOLUTE_POS_X * 4, CUBE_POS_Y, CUBE_POS_Z);
    if column < padded.pitch {
        let left = column as i32 - (padded.margin_x + inset) as i32;
        let y = reflect_position(row as i32 - (padded.margin_y + inset) as i32, plane.height);
        let mut values = Vec4::new(0.0);
        #[unroll]
        for pair in 0..2i32 {
            let pair_x = reflect_position(left + 2 * pair, plane.width);
            let track = track_grid.read_track(tracks, &plane, &window, member, pair_x, y);
            let dx = i32::cast_from(f32::floor(track.extract(0usize) + 0.5));
            let dy = i32::cast_from(f32::floor(track.extract(1usize) + 0.5));
            let start =
                plane.get_index(window.get_slot(member), layer, 0, reflect_position(y as i32 + dy, plane.height));
            #[unroll]
            for i in comptime![2 * pair]..comptime![2 * pair + 2] {
                let x = reflect_position(reflect_position(left + i, plane.width) as i32 + dx, plane.width);
                values.insert(comptime![i as usize], read_sample(samples, start + x) * scales.get_scale(layer));
            }
        }
        copy[(((layer * padded.rows + row) * padded.pitch + column) / 4) as usize] = values;
    }
}
