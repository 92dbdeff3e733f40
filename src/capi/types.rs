//! Formats and frames as C structs.

use anyhow::Result;
use libc::ptrdiff_t;

use super::boundary::destroy_handle;
use crate::error::{require, typed_error};
use crate::frame::HostFrame;
use crate::{Format, Input, InputFrame, Model, Packing, Planes, PlanesMut, Properties, Report, SampleType};

/// One plane.
pub const AVDENOISE_MODEL_GRAY: u32 = 0;
/// Y, U and V.
pub const AVDENOISE_MODEL_YUV: u32 = 1;
/// G, B and R, in FFmpeg's order.
pub const AVDENOISE_MODEL_RGB: u32 = 2;
/// Added to AVDENOISE_MODEL_GRAY or _RGB: samples are native-endian floats of depth 16 or 32. 0 is
/// black and 1 is white, and any other value is valid.
pub const AVDENOISE_MODEL_FLOAT: u32 = 256;
/// In place of AVDENOISE_MODEL_FLOAT where samples are proportional to light, as in OpenEXR.
pub const AVDENOISE_MODEL_LINEAR_FLOAT: u32 = 512;
const SAMPLE_TYPES: [SampleType; 3] = [SampleType::Integer, SampleType::Float, SampleType::LinearFloat];
const MODELS: [Model; 3] = [Model::Gray, Model::Yuv, Model::Rgb];

/// U and V have a plane each.
pub const AVDENOISE_PACKING_PLANAR: u32 = 0;
/// They are interleaved in one plane, U first, as in NV12 and P010.
pub const AVDENOISE_PACKING_UV: u32 = 1;
/// They are interleaved in one plane, V first, as in NV21 and NV42.
pub const AVDENOISE_PACKING_VU: u32 = 2;
const PACKINGS: [Packing; 3] = [Packing::Planar, Packing::Uv, Packing::Vu];

/// The frame holds two fields.
pub const AVDENOISE_FRAME_INTERLACED: u32 = 1;
/// Output this frame unchanged. It is still used to denoise its neighbours.
pub const AVDENOISE_FRAME_BYPASS: u32 = 2;
/// Set by a pull: a cut or a step in the noise level was detected before this frame. A change of
/// AVDENOISE_FRAME_INTERLACED also starts a shot, but does not set it.
pub const AVDENOISE_FRAME_SCENE_CUT: u32 = 4;
/// The caller will discard this frame's output, as in the overlap of a chunk, so the grain table omits it.
pub const AVDENOISE_FRAME_DISCARDED: u32 = 8;

/// The size and pixel format of a stream. Zero it, then set what applies.
#[repr(C)]
pub struct avdenoise_format {
    /// In luma samples, 1 to 16384.
    pub width: u32,
    pub height: u32,
    /// AVDENOISE_MODEL_GRAY, _YUV or _RGB; for floats, plus _FLOAT or _LINEAR_FLOAT.
    pub model: u32,
    /// An AVDENOISE_PACKING_*.
    pub packing: u32,
    /// Bits per sample, 8 to 16. Over 8, samples are native-endian 16-bit words. 16 or 32 for floats.
    pub depth: u32,
    /// Chroma subsampling, 0 to 2; both are 1 for 4:2:0. Chroma sizes round up.
    pub log2_chroma_w: u32,
    pub log2_chroma_h: u32,
    /// One more plane, the last, holds alpha and is left untouched.
    pub alpha: bool,
    /// Samples lie in the high bits of their words, as in P010.
    pub high_aligned: bool,
    /// Decides only how the depth option rescales samples.
    pub full_range: bool,
    /// Seconds per unit of pts and duration. Only the grain table needs it.
    pub time_base_num: i32,
    pub time_base_den: i32,
}

impl avdenoise_format {
    pub(super) fn parse(&self) -> Result<Format> {
        let unknown = |name: &str, value: u32, suffix: &str| {
            typed_error!(Argument, "{name} {value} is out of range; it must be 0 to 2{suffix}")
        };
        let (type_index, model_index) = (self.model / AVDENOISE_MODEL_FLOAT, self.model % AVDENOISE_MODEL_FLOAT);
        let (&model, &sample_type) = (MODELS.get(model_index as usize).zip(SAMPLE_TYPES.get(type_index as usize)))
            .ok_or_else(|| unknown("model", self.model, ", plus 256 or 512 for floats"))?;
        Ok(Format {
            width: self.width,
            height: self.height,
            model,
            packing: *PACKINGS.get(self.packing as usize).ok_or_else(|| unknown("packing", self.packing, ""))?,
            sample_type,
            depth: self.depth,
            chroma_shift: (self.log2_chroma_w, self.log2_chroma_h),
            alpha: self.alpha,
            high_aligned: self.high_aligned,
            full_range: self.full_range,
            time_base: (self.time_base_num, self.time_base_den),
        })
    }

    pub(super) fn from_format(format: &Format) -> Self {
        Self {
            width: format.width,
            height: format.height,
            model: format.model as u32 + format.sample_type as u32 * AVDENOISE_MODEL_FLOAT,
            packing: format.packing as u32,
            depth: format.depth,
            log2_chroma_w: format.chroma_shift.0,
            log2_chroma_h: format.chroma_shift.1,
            alpha: format.alpha,
            high_aligned: format.high_aligned,
            full_range: format.full_range,
            time_base_num: format.time_base.0,
            time_base_den: format.time_base.1,
        }
    }
}

/// The library's memory behind a frame. It may outlive its context.
pub struct avdenoise_buffer {
    frame: HostFrame,
    /// The ID of the denoiser that allocated it as an input frame; none for a pulled frame.
    owner: Option<u64>,
}

/// Releases a frame's memory and clears the handle. Any thread may call it.
#[unsafe(no_mangle)]
pub extern "C" fn avdenoise_buffer_free(buffer: Option<&mut Option<Box<avdenoise_buffer>>>) {
    destroy_handle(buffer);
}

/// A frame. Zero it, then set what applies.
#[repr(C)]
pub struct avdenoise_frame {
    /// Each plane's first row, at any alignment.
    pub data: [*mut u8; 4],
    /// Bytes from one row to the next; negative for a picture stored bottom up.
    pub stride: [ptrdiff_t; 4],
    /// Must be the stream's.
    pub width: u32,
    pub height: u32,
    /// Carried through to the output. INT64_MIN means none.
    pub pts: i64,
    /// Carried through to the output. 0 means unknown.
    pub duration: i64,
    /// Any value of the caller's, carried through to the output.
    pub tag: u64,
    /// AVDENOISE_FRAME_* bits.
    pub flags: u32,
    /// Set by a pull: each component's noise in 8-bit units, or -1 where there is no estimate.
    pub sigma: [f32; 3],
    /// NULL where the planes are the caller's own memory.
    pub buffer: Option<Box<avdenoise_buffer>>,
}

impl avdenoise_frame {
    pub(super) fn from_host_frame(frame: HostFrame, owner: Option<u64>) -> Self {
        let (mut data, mut stride) = ([std::ptr::null_mut(); 4], [0; 4]);
        for (index, pointer) in frame.get_pointers().into_iter().enumerate() {
            (data[index], stride[index]) = (pointer.first, pointer.stride);
        }
        let Format { width, height, .. } = frame.format;
        let buffer = Some(Box::new(avdenoise_buffer { frame, owner }));
        Self { data, stride, width, height, pts: i64::MIN, duration: 0, tag: 0, flags: 0, sigma: [-1.0; 3], buffer }
    }

    fn check_size(&self, format: &Format, name: &str) -> Result<()> {
        let (width, height) = (self.width, self.height);
        let is_equal = (width, height) == (format.width, format.height);
        require!(
            is_equal,
            Argument,
            "the {name} is {width}x{height}; it must be the stream's {}x{}",
            format.width,
            format.height
        );
        Ok(())
    }

    /// # Safety
    /// The planes must be readable while the result lives.
    pub(super) unsafe fn to_input(&self, format: &Format, name: &str) -> Result<Input<'static>> {
        self.check_size(format, name)?;
        Ok(match self.buffer.as_deref() {
            Some(avdenoise_buffer { frame, owner: Some(owner) }) => {
                let mut pointers = frame.get_pointers().into_iter().zip(self.data.into_iter().zip(self.stride));
                let is_unmodified = pointers.all(|(pointer, plane)| (pointer.first, pointer.stride) == plane);
                require!(is_unmodified, Argument, "the {name}'s planes are not where avdenoise_frame_alloc put them");
                InputFrame { frame: frame.clone(), owner: *owner }.into()
            }
            // SAFETY: guaranteed by the caller.
            _ => unsafe { Planes::from_raw(self.data.map(<*mut u8>::cast_const).into_iter().zip(self.stride)) }.into(),
        })
    }

    /// Releases an allocated frame that a push has taken over.
    pub(super) fn release_if_taken(&mut self) {
        if self.buffer.take_if(|buffer| buffer.owner.is_some()).is_some() {
            self.data = [std::ptr::null_mut(); 4];
        }
    }

    /// # Safety
    /// The planes must be writable while the result lives.
    pub(super) unsafe fn to_writable_planes(&self, format: &Format) -> Result<PlanesMut<'static>> {
        self.check_size(format, "frame")?;
        // SAFETY: guaranteed by the caller.
        Ok(unsafe { PlanesMut::from_raw(self.data.into_iter().zip(self.stride)) })
    }

    pub(super) fn get_properties(&self) -> Properties {
        Properties {
            pts: Some(self.pts).filter(|&pts| pts != i64::MIN),
            duration: self.duration,
            tag: self.tag,
            interlaced: self.flags & AVDENOISE_FRAME_INTERLACED != 0,
            bypass: self.flags & AVDENOISE_FRAME_BYPASS != 0,
            discarded: self.flags & AVDENOISE_FRAME_DISCARDED != 0,
        }
    }

    pub(super) fn set_properties(&mut self, properties: Properties, report: Report) {
        (self.pts, self.duration, self.tag) = (properties.pts.unwrap_or(i64::MIN), properties.duration, properties.tag);
        self.flags = (u32::from(properties.interlaced) * AVDENOISE_FRAME_INTERLACED)
            | (u32::from(properties.bypass) * AVDENOISE_FRAME_BYPASS)
            | (u32::from(properties.discarded) * AVDENOISE_FRAME_DISCARDED)
            | (u32::from(report.scene_cut) * AVDENOISE_FRAME_SCENE_CUT);
        self.sigma = report.sigma.map(|sigma| sigma.unwrap_or(-1.0));
    }
}
