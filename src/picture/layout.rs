//! The layout of planes in a picture, and the division of a frame into strips if it exceeds a device's buffer limit.

use std::ops::Range;

use cubecl::prelude::*;

use crate::format::Format;
use crate::runtime::parameters;

/// Smaller planes are mirror-padded to this size, so that every block and search window fits.
const MIN_SIZE: u32 = 16;
/// A strip's first row is a multiple of this, so it is aligned for every subsampling and for both fields.
const STRIP_ALIGNMENT: u32 = 8;
/// The rows that a strip filters beyond its output rows, so that its boundaries are invisible.
const STRIP_MARGIN: u32 = 64;
/// Luma rows between the two fields of an interlaced picture, which keep filters from mixing them.
const FIELD_GAP: u32 = 24;

parameters! {
    /// Planes of one size that kernels process together: luma alone, or the two chroma planes as two layers.
    pub struct PlaneGroup {
        width: u32,
        height: u32,
        /// In samples, like the three below; a multiple of 8.
        stride: u32,
        offset: u32,
        layer_step: u32,
        picture_step: u32,
        layers: u32,
        /// The component of the first layer.
        component: u32,
        /// Luma samples per sample of this plane.
        scale_x: f32,
        scale_y: f32,
    }
}

#[cube]
impl PlaneGroup {
    /// The index of a sample in a buffer of pictures.
    pub fn get_index(&self, slot: u32, layer: u32, x: u32, y: u32) -> u32 {
        slot * self.picture_step + self.offset + layer * self.layer_step + y * self.stride + x
    }

    /// The block corner nearest to `x` that keeps an 8x8 block inside the plane.
    pub fn clamp_block_x(&self, x: f32) -> u32 {
        u32::cast_from(clamp(x + 0.5, 0.0, f32::cast_from(self.width - 8)))
    }

    pub fn clamp_block_y(&self, y: f32) -> u32 {
        u32::cast_from(clamp(y + 0.5, 0.0, f32::cast_from(self.height - 8)))
    }
}

impl PlaneGroup {
    /// The layout of a picture with one layer.
    pub fn new_single_layer(width: u32, height: u32) -> Self {
        let stride = width.next_multiple_of(8);
        let size = stride * height;
        let luma = Self { layers: 1, scale_x: 1.0, scale_y: 1.0, ..Self::default() };
        Self { width, height, stride, layer_step: size, picture_step: size, ..luma }
    }

    pub fn get_layer(&self, layer: u32) -> Self {
        Self { offset: self.offset + layer * self.layer_step, layers: 1, component: self.component + layer, ..*self }
    }

    pub fn get_components(&self) -> Range<usize> {
        self.component as usize..(self.component + self.layers) as usize
    }
}

/// The planes of one strip of a frame; usually the whole frame.
#[derive(Clone, Debug)]
pub struct PictureLayout {
    /// Luma, then chroma if there is any.
    pub planes: Vec<PlaneGroup>,
    /// The frame's luma rows that the strip reads.
    pub rows: Range<u32>,
    /// The luma rows that it writes.
    pub output_rows: Range<u32>,
}

impl PictureLayout {
    #[cfg(any(test, feature = "training"))]
    pub fn from_format(format: &Format) -> Self {
        Self::new(format, 0..format.height, 0..format.height)
    }

    fn new(format: &Format, rows: Range<u32>, output_rows: Range<u32>) -> Self {
        let strip = Format { height: rows.len() as u32, ..*format };
        // Every plane has capacity for the field layout, because any frame may be interlaced.
        let pad_plane = |(width, height): (u32, u32), shift: u32| PlaneGroup {
            height: height.max(MIN_SIZE),
            ..PlaneGroup::new_single_layer(width.max(MIN_SIZE), height.max(MIN_SIZE) + (FIELD_GAP >> shift))
        };
        let mut planes = vec![pad_plane((strip.width, strip.height), 0)];
        if format.get_component_count() == 3 {
            planes.push(PlaneGroup {
                offset: planes[0].layer_step,
                layers: 2,
                component: 1,
                scale_x: (1 << format.chroma_shift.0) as f32,
                scale_y: (1 << format.chroma_shift.1) as f32,
                ..pad_plane(strip.get_chroma_size(), format.chroma_shift.1)
            });
        }
        let picture_step = planes.iter().map(|plane| plane.layers * plane.layer_step).sum();
        planes.iter_mut().for_each(|plane| plane.picture_step = picture_step);
        Self { planes, rows, output_rows }
    }

    /// The fewest equal strips that all satisfy `fits`; `None` if the thinnest do not.
    pub fn split_into_strips(format: &Format, fits: impl Fn(&Self) -> bool) -> Option<Vec<Self>> {
        let height = format.height;
        let split = |count: u32| -> Vec<Self> {
            let step = height.div_ceil(count).next_multiple_of(STRIP_ALIGNMENT);
            let strip = |top: u32| {
                let rows = top.saturating_sub(STRIP_MARGIN)..(top + step + STRIP_MARGIN).min(height);
                Self::new(format, rows, top..(top + step).min(height))
            };
            (0..height).step_by(step as usize).map(strip).collect()
        };
        (1..=height.div_ceil(STRIP_MARGIN / 2)).map(split).find(|strips| strips.iter().all(&fits))
    }

    /// The same memory, laid out for an interlaced frame: its top field, a gap, and its bottom field flipped
    /// vertically. Filters then process two progressive pictures.
    pub fn to_field_layout(&self) -> Self {
        let add_field_gap = |plane: &PlaneGroup| PlaneGroup { height: plane.layer_step / plane.stride, ..*plane };
        Self { planes: self.planes.iter().map(add_field_gap).collect(), ..self.clone() }
    }

    pub fn luma(&self) -> PlaneGroup {
        self.planes[0]
    }

    /// In one picture, padding included.
    pub fn get_sample_count(&self) -> usize {
        self.luma().picture_step as usize
    }
}

/// Luma rows as rows of a plane subsampled by `shift`.
pub fn subsample_rows(rows: &Range<u32>, shift: u32) -> Range<u32> {
    rows.start >> shift..rows.end.div_ceil(1 << shift)
}
