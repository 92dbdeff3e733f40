//! Pixel formats, and the memory layout of the library's own frames.

use anyhow::Result;

use crate::error::{require, typed_error};

/// The largest width and height.
pub const MAX_SIZE: u32 = 16384;
/// For callers' SIMD code.
const STRIDE_ALIGNMENT: usize = 64;
/// The largest offset alignment that a device may require of a binding.
const PLANE_ALIGNMENT: usize = 256;

/// The filters see float samples up to this far below 0 and above 1. A wider margin would attenuate the rest, and the
/// noise estimate misses noise far below one 8-bit code.
pub(crate) const FLOAT_MARGIN: f32 = 0.1;
/// The fraction of a picture's range that remains for float samples from 0 to 1.
pub(crate) const FLOAT_LEVEL_SCALE: f32 = 1.0 / (1.0 + 2.0 * FLOAT_MARGIN);

/// How a sample's bits represent its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SampleType {
    /// An unsigned integer.
    Integer,
    /// An IEEE 754 float in which 0 is black and 1 is white. Any other value is valid too.
    Float,
    /// As [`Self::Float`], and proportional to light, as in OpenEXR.
    LinearFloat,
}

/// What the planes of a frame mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Model {
    /// One plane.
    Gray,
    /// Y, U and V.
    Yuv,
    /// G, B and R, in FFmpeg's order.
    Rgb,
}

/// How U and V are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Packing {
    /// A plane each.
    Planar,
    /// Interleaved in one plane, U first, as in NV12 and P010.
    Uv,
    /// Interleaved in one plane, V first, as in NV21 and NV42.
    Vu,
}

/// The size and pixel format of a stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    /// In luma samples, 1 to [`MAX_SIZE`].
    pub width: u32,
    /// In luma samples, 1 to [`MAX_SIZE`].
    pub height: u32,
    /// What the planes mean.
    pub model: Model,
    /// How U and V are stored.
    pub packing: Packing,
    /// Floats are for gray and RGB only.
    pub sample_type: SampleType,
    /// Bits per sample: 8 to 16 for integers, 16 or 32 for floats. Over 8, samples are native-endian words.
    pub depth: u32,
    /// Horizontal and vertical chroma subsampling, as base-2 logarithms from 0 to 2.
    pub chroma_shift: (u32, u32),
    /// Whether a last plane holds alpha, which is left untouched.
    pub alpha: bool,
    /// Whether samples lie in the high bits of their words, as in P010.
    pub high_aligned: bool,
    /// Decides only how the `depth` option rescales samples.
    pub full_range: bool,
    /// Seconds per timestamp unit, as a fraction. Only the grain table needs it.
    pub time_base: (i32, i32),
}

/// One plane of a frame in the library's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PlaneLayout {
    /// Bytes from the start of the frame.
    pub offset: usize,
    /// Bytes from one row to the next.
    pub stride: usize,
    /// Bytes of samples in a row.
    pub row_bytes: usize,
    /// The number of rows.
    pub rows: usize,
}

impl PlaneLayout {
    pub(crate) fn get_byte_count(&self) -> usize {
        self.stride * self.rows
    }
}

impl Format {
    /// 8-bit limited-range 4:2:0 at 25 frames a second; change fields for other formats.
    pub fn yuv420(width: u32, height: u32) -> Self {
        Self {
            width,
            height,
            model: Model::Yuv,
            packing: Packing::Planar,
            sample_type: SampleType::Integer,
            depth: 8,
            chroma_shift: (1, 1),
            alpha: false,
            high_aligned: false,
            full_range: false,
            time_base: (1, 25),
        }
    }

    pub(crate) fn validate(&self) -> Result<()> {
        let Self { width, height, depth, chroma_shift: (shift_x, shift_y), .. } = *self;
        let message = if !(1..=MAX_SIZE).contains(&width) || !(1..=MAX_SIZE).contains(&height) {
            &format!("the size {width}x{height} is out of range; width and height must be 1 to {MAX_SIZE}")
        } else if self.is_float() && (self.model == Model::Yuv || depth != 16 && depth != 32) {
            &format!("{:?} floats of {depth} bits are not supported; they must be gray or RGB, of 16 or 32", self.model)
        } else if !self.is_float() && !(8..=16).contains(&depth) {
            &format!("a depth of {depth} bits is out of range; it must be 8 to 16")
        } else if shift_x > 2 || shift_y > 2 {
            &format!("chroma shifts of {shift_x} and {shift_y} are out of range; each must be 0 to 2")
        } else if self.model == Model::Rgb && (shift_x, shift_y) != (0, 0) {
            "RGB can't be subsampled; its chroma shifts must be 0"
        } else if self.model != Model::Yuv && self.packing != Packing::Planar {
            "only YUV can have interleaved chroma; gray and RGB must be planar"
        } else {
            return Ok(());
        };
        Err(typed_error!(Argument, "{message}"))
    }

    /// The format after the `depth` option.
    pub(crate) fn with_output_depth(&self, depth: Option<u32>) -> Result<Self> {
        require!(
            !self.is_float() || depth.is_none(),
            Argument,
            "depth applies to integer samples; for floats it must be 0"
        );
        let (depth, bits) = (depth.unwrap_or(self.depth), self.depth);
        let is_valid = depth >= bits;
        require!(is_valid, Argument, "depth={depth} is less than the input's {bits} bits; it must be at least that");
        let becomes_p010 = self.depth == 8 && depth > 8 && self.packing != Packing::Planar;
        Ok(Self { depth, high_aligned: self.high_aligned || becomes_p010, ..*self })
    }

    pub(crate) fn is_float(&self) -> bool {
        self.sample_type != SampleType::Integer
    }

    /// The format that the filters read and write in place of a float one; otherwise this one.
    pub(crate) fn get_integer_format(&self) -> Self {
        if self.is_float() {
            Self { sample_type: SampleType::Integer, depth: 16, alpha: false, ..*self }
        } else {
            *self
        }
    }

    /// The factor from 8-bit units of the samples to 8-bit units of [`Self::get_integer_format`].
    pub(crate) fn get_level_scale(&self) -> f32 {
        if self.is_float() { FLOAT_LEVEL_SCALE } else { 1.0 }
    }

    pub(crate) fn get_sample_bytes(&self) -> usize {
        self.depth.div_ceil(8) as usize
    }

    /// The number of unused low bits in a stored sample.
    pub(crate) fn get_sample_shift(&self) -> u32 {
        if self.high_aligned && (9..16).contains(&self.depth) { 16 - self.depth } else { 0 }
    }

    /// Colour components, without alpha.
    pub(crate) fn get_component_count(&self) -> usize {
        if self.model == Model::Gray { 1 } else { 3 }
    }

    /// Whether `component` is U or V.
    pub(crate) fn is_chroma(&self, component: usize) -> bool {
        self.model == Model::Yuv && (1..3).contains(&component)
    }

    /// The width and the height of `component`.
    pub(crate) fn get_component_size(&self, component: usize) -> (u32, u32) {
        if self.is_chroma(component) { self.get_chroma_size() } else { (self.width, self.height) }
    }

    pub(crate) fn get_max_code(&self) -> f32 {
        ((1u32 << self.depth) - 1) as f32
    }

    /// The code of `component` that stays fixed when the depth changes: the neutral value for chroma, otherwise 0.
    pub(crate) fn get_zero_code(&self, component: usize) -> f32 {
        if self.is_chroma(component) { (1 << (self.depth - 1)) as f32 } else { 0.0 }
    }

    /// The factor from codes of `component` to those of `output`. Full-range codes are stretched, others shifted.
    pub(crate) fn get_code_scale(&self, component: usize, output: &Self) -> f32 {
        if self.full_range || self.model == Model::Rgb || component == self.get_component_count() {
            output.get_max_code() / self.get_max_code()
        } else {
            (1 << (output.depth - self.depth)) as f32
        }
    }

    pub(crate) fn get_chroma_size(&self) -> (u32, u32) {
        (self.width.div_ceil(1 << self.chroma_shift.0), self.height.div_ceil(1 << self.chroma_shift.1))
    }

    /// The planes of a frame, and where the library's own frames have them.
    pub fn planes(&self) -> Vec<PlaneLayout> {
        let (luma, chroma) = ((self.width, self.height), self.get_chroma_size());
        let mut sizes = match (self.model, self.packing) {
            (Model::Gray, _) => vec![luma],
            (_, Packing::Planar) => vec![luma, chroma, chroma],
            _ => vec![luma, (chroma.0 * 2, chroma.1)],
        };
        sizes.extend(self.alpha.then_some(luma));
        let mut end = 0;
        let append_plane = |(samples, rows): (u32, u32)| {
            let row_bytes = samples as usize * self.get_sample_bytes();
            let stride = row_bytes.next_multiple_of(STRIDE_ALIGNMENT);
            let plane = PlaneLayout { offset: end, stride, row_bytes, rows: rows as usize };
            end += plane.get_byte_count().next_multiple_of(PLANE_ALIGNMENT);
            plane
        };
        sizes.into_iter().map(append_plane).collect()
    }

    pub(crate) fn get_frame_bytes(&self) -> usize {
        self.planes().last().map_or(0, |plane| plane.offset + plane.get_byte_count())
    }
}
