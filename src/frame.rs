//! The public input and output frame types.

use std::marker::PhantomData;

use anyhow::{Result, ensure};

use crate::error::{require, typed_error};
use crate::format::{Format, PlaneLayout};
use crate::runtime::HostBuffer;

/// Metadata that is copied unchanged from an input frame to its output.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Properties {
    /// In the format's time base.
    pub pts: Option<i64>,
    /// In the format's time base; 0 if unknown.
    pub duration: i64,
    /// Any value of the caller's.
    pub tag: u64,
    /// Whether the frame holds two fields. The `fields` option can override it.
    pub interlaced: bool,
    /// Output this frame unchanged. It is still used to denoise its neighbours.
    pub bypass: bool,
    /// The caller will discard this frame's output, as in the overlap of a chunk, so the grain table omits it.
    pub discarded: bool,
}

/// The analysis results for a frame.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Report {
    /// Each component's noise in 8-bit units, where the algorithm uses one.
    pub sigma: [Option<f32>; 3],
    /// Whether a cut or a step in the noise level was detected before this frame.
    pub scene_cut: bool,
}

/// The first row of a plane, and the bytes from each row to the next.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PlanePointer {
    pub first: *mut u8,
    pub stride: isize,
}

// SAFETY: the types that hold `PlanePointer` borrow the memory behind them.
unsafe impl Send for PlanePointer {}
// SAFETY: as above.
unsafe impl Sync for PlanePointer {}

/// A frame in the caller's memory.
#[derive(Clone, Debug)]
pub struct Planes<'a> {
    pub(crate) pointers: Vec<PlanePointer>,
    /// Bytes in each plane; unknown for raw pointers.
    lengths: Option<Vec<usize>>,
    memory: PhantomData<&'a [u8]>,
}

/// A frame in the caller's memory, to be written.
#[derive(Debug)]
pub struct PlanesMut<'a>(pub(crate) Planes<'a>);

impl<'a> Planes<'a> {
    /// From each plane's bytes and its stride in bytes.
    pub fn new(planes: impl IntoIterator<Item = (&'a [u8], usize)>) -> Self {
        Self::from_slices(planes.into_iter().map(|(bytes, stride)| (bytes.as_ptr().cast_mut(), bytes.len(), stride)))
    }

    fn from_slices(planes: impl Iterator<Item = (*mut u8, usize, usize)>) -> Self {
        let split_plane = |(first, length, stride): (_, _, usize)| {
            (PlanePointer { first, stride: stride.min(isize::MAX as usize) as isize }, length)
        };
        let (pointers, lengths) = planes.map(split_plane).unzip();
        Self { pointers, lengths: Some(lengths), memory: PhantomData }
    }

    /// From each plane's first row and signed stride; device addresses after [`crate::Options::set_cuda`].
    ///
    /// # Safety
    /// Every row of the stream's format must be readable for `'a`.
    pub unsafe fn from_raw(planes: impl IntoIterator<Item = (*const u8, isize)>) -> Self {
        let pointers =
            planes.into_iter().map(|(first, stride)| PlanePointer { first: first.cast_mut(), stride }).collect();
        Self { pointers, lengths: None, memory: PhantomData }
    }

    pub(crate) fn validate(&self, format: &Format, on_device: bool) -> Result<()> {
        let layouts = format.planes();
        let (count, expected) = (self.pointers.len(), layouts.len());
        require!(count >= expected, Argument, "the frame has {count} planes; its format has {expected}");
        let is_slice = self.lengths.is_some();
        require!(!(on_device && is_slice), Argument, "this denoiser takes CUDA device pointers, not host memory");
        for (index, (pointer, layout)) in self.pointers.iter().zip(layouts).enumerate() {
            let (stride, min_stride, max_stride) = (pointer.stride, layout.row_bytes, i32::MAX as usize);
            require!(!pointer.first.is_null(), Argument, "plane {index} is a null pointer");
            let make_stride_error = |subject| {
                typed_error!(
                    Argument,
                    "plane {index} has a stride of {stride} bytes; {subject} must be {min_stride} to {max_stride}"
                )
            };
            ensure!((min_stride..=max_stride).contains(&stride.unsigned_abs()), make_stride_error("its size"));
            ensure!(!on_device || stride > 0, make_stride_error("on a device it"));
            let required_bytes = stride.unsigned_abs() * (layout.rows - 1) + min_stride;
            let length = self.lengths.as_ref().map_or(required_bytes, |lengths| lengths[index]);
            require!(length >= required_bytes, Argument, "plane {index} has {length} bytes; it needs {required_bytes}");
        }
        Ok(())
    }
}

impl<'a> PlanesMut<'a> {
    /// From each plane's bytes and its stride in bytes.
    pub fn new(planes: impl IntoIterator<Item = (&'a mut [u8], usize)>) -> Self {
        Self(Planes::from_slices(planes.into_iter().map(|(bytes, stride)| (bytes.as_mut_ptr(), bytes.len(), stride))))
    }

    /// As [`Planes::from_raw`].
    ///
    /// # Safety
    /// Every row of the stream's format must be writable, and not otherwise used, for `'a`.
    pub unsafe fn from_raw(planes: impl IntoIterator<Item = (*mut u8, isize)>) -> Self {
        // SAFETY: what is writable is readable.
        Self(unsafe { Planes::from_raw(planes.into_iter().map(|(first, stride)| (first.cast_const(), stride))) })
    }
}

/// A frame in host memory that the device transfers directly.
#[derive(Clone)]
pub(crate) struct HostFrame {
    pub memory: HostBuffer,
    pub format: Format,
}

impl HostFrame {
    pub fn get_pointers(&self) -> Vec<PlanePointer> {
        let make_pointer = |PlaneLayout { offset, stride, .. }| PlanePointer {
            first: self.memory.get_address().wrapping_add(offset),
            stride: stride as isize,
        };
        self.format.planes().into_iter().map(make_pointer).collect()
    }

    fn get_plane(&self, index: usize) -> (*mut [u8], PlaneLayout) {
        let layout = self.format.planes()[index];
        let first = self.memory.get_address().wrapping_add(layout.offset);
        (std::ptr::slice_from_raw_parts_mut(first, layout.get_byte_count()), layout)
    }
}

/// A frame to fill and push without a copy. Reading it back can be very slow.
pub struct InputFrame {
    pub(crate) frame: HostFrame,
    /// The ID of the denoiser that allocated it.
    pub(crate) owner: u64,
}

impl InputFrame {
    /// A plane's bytes and their layout. Panics past the format's last plane.
    pub fn plane_mut(&mut self, index: usize) -> (&mut [u8], PlaneLayout) {
        let (bytes, layout) = self.frame.get_plane(index);
        // SAFETY: no batch holds the memory until the frame is moved into `push`.
        (unsafe { &mut *bytes }, layout)
    }
}

/// A frame to push.
pub enum Input<'a> {
    /// Copied before `push` returns.
    Borrowed(Planes<'a>),
    /// From [`crate::Denoiser::input_frame`].
    Owned(InputFrame),
}

impl<'a> From<Planes<'a>> for Input<'a> {
    fn from(planes: Planes<'a>) -> Self {
        Self::Borrowed(planes)
    }
}

impl From<InputFrame> for Input<'_> {
    fn from(frame: InputFrame) -> Self {
        Self::Owned(frame)
    }
}

/// A denoised frame, in the memory that the device wrote. It may outlive its denoiser.
pub struct OutputFrame {
    pub(crate) frame: HostFrame,
    /// As they were pushed.
    pub properties: Properties,
    /// The analysis results.
    pub report: Report,
}

impl OutputFrame {
    /// The frame's format.
    pub fn format(&self) -> &Format {
        &self.frame.format
    }

    /// A plane's rows, without their padding. Panics past the format's last plane.
    pub fn rows(&self, index: usize) -> impl ExactSizeIterator<Item = &[u8]> {
        let (bytes, layout) = self.frame.get_plane(index);
        // SAFETY: the batch that wrote the memory has completed, and the pool does not reuse it while it is held.
        unsafe { &*bytes }.chunks(layout.stride).map(move |row| &row[..layout.row_bytes])
    }
}
