//! Frames in every kind of format, for the tests of unpacking and packing.

mod exposure;
mod pack;
mod ring;
mod unpack;

use fastrand::Rng;

use super::{DeviceFrame, PictureLayout, PlaneGroup};
use crate::format::{Format, Model, Packing};
use crate::runtime::DeviceQueue;
use crate::testing::{iter_points, make_gray_format, make_yuv444_format, upload_values};

fn iter_formats() -> impl Iterator<Item = Format> {
    [(1, 1), (3, 5), (18, 17), (61, 37), (35, 203), (1031, 2)].into_iter().flat_map(|(width, height)| {
        let yuv = Format::yuv420(width, height);
        let is_rgb = Format { model: Model::Rgb, ..make_yuv444_format(width, height) };
        [
            yuv,
            make_gray_format(width, height),
            Format { chroma_shift: (2, 2), full_range: true, ..yuv },
            Format { chroma_shift: (1, 0), depth: 10, alpha: true, ..yuv },
            Format { depth: 16, ..make_yuv444_format(width, height) },
            Format { packing: Packing::Vu, ..yuv },
            Format { packing: Packing::Uv, depth: 10, high_aligned: true, ..yuv },
            Format { alpha: true, ..is_rgb },
            Format { depth: 12, ..is_rgb },
        ]
    })
}

/// The whole frame, or strips where it is tall enough.
fn make_strips(format: &Format, interlaced: bool) -> Vec<PictureLayout> {
    let strips = PictureLayout::split_into_strips(format, |strip| strip.rows.len() < 180).unwrap();
    if interlaced { strips.iter().map(PictureLayout::to_field_layout).collect() } else { strips }
}

/// The source row of each row of `layer`, which is subsampled by `shift`.
fn get_row_order(strip: &PictureLayout, layer: &PlaneGroup, shift: u32, interlaced: bool) -> Vec<u32> {
    let rows: Vec<_> = (strip.rows.start >> shift..strip.rows.end.div_ceil(1 << shift)).collect();
    let extended = |rows: &[u32], height| {
        (0..height).map(|y| rows[mirror_position(y, rows.len() as u32) as usize]).collect::<Vec<_>>()
    };
    if !interlaced || rows.len() == 1 {
        return extended(&rows, layer.height);
    }
    let (top, bottom): (Vec<_>, Vec<_>) = rows.iter().partition(|&row| row % 2 == 0);
    let flipped = extended(&bottom, layer.height / 2).into_iter().rev();
    extended(&top, layer.height.div_ceil(2)).into_iter().chain(flipped).collect()
}

fn mirror_position(position: u32, size: u32) -> u32 {
    (0..size).chain((0..size).rev()).cycle().nth(position as usize).unwrap()
}

struct Frame {
    format: Format,
    bytes: Vec<u8>,
}

impl Frame {
    /// Random samples with constant bars at the top and the right, and random padding.
    fn new(format: Format, rng: &mut Rng) -> Self {
        let mut bytes: Vec<_> = (0..format.get_frame_bytes()).map(|_| rng.u8(..)).collect();
        let size = format.get_sample_bytes();
        for plane_layout in format.planes() {
            let (width, height) = ((plane_layout.row_bytes / size) as u32, plane_layout.rows as u32);
            for (x, y) in iter_points(width, height) {
                let max_code = u16::MAX >> (16 - format.depth);
                let choices = [0, max_code, rng.u16(..=max_code), rng.u16(..=max_code)];
                let code = if y < height / 4 || x + 7 > width { max_code / 3 } else { choices[rng.usize(..4)] };
                let word = (code << format.get_sample_shift()).to_le_bytes();
                bytes[plane_layout.offset + y as usize * plane_layout.stride + x as usize * size..][..size]
                    .copy_from_slice(&word[..size]);
            }
        }
        Self { format, bytes }
    }

    fn upload_frame(&self, queue: &mut DeviceQueue, interlaced: bool) -> DeviceFrame {
        DeviceFrame { buffer: upload_values(queue, &self.bytes), format: self.format, interlaced }
    }

    /// `x` counts both samples of an interleaved pair.
    fn get_code(&self, plane: usize, x: u32, y: u32) -> u32 {
        let (plane_layout, size) = (self.format.planes()[plane], self.format.get_sample_bytes());
        let bytes = &self.bytes[plane_layout.offset + y as usize * plane_layout.stride + x as usize * size..][..size];
        bytes.iter().rev().fold(0, |word, &byte| word << 8 | u32::from(byte)) >> self.format.get_sample_shift()
    }
}
