//! Frames on the device in the caller's pixel format, and the one description of where their samples are stored.

use cubecl::prelude::*;

use crate::format::{Format, Packing};
use crate::runtime::{Buffer, parameters};

#[derive(Clone)]
pub struct DeviceFrame {
    pub buffer: Buffer,
    pub format: Format,
    pub interlaced: bool,
}

parameters! {
    /// The position of one component's samples in their plane. All but `shift` are in samples.
    pub struct ComponentLayout {
        stride: u32,
        /// 1 where U and V are interleaved, otherwise 0.
        step_log2: u32,
        /// The index of the component's first sample in a row.
        offset: u32,
        /// The number of unused low bits in a stored sample.
        shift: u32,
    }
}

#[cube]
impl ComponentLayout {
    /// The sample index of (`x`, `y`). In an interleaved plane, `layer` 1 selects the other component.
    pub fn get_index(&self, layer: u32, x: u32, y: u32) -> u32 {
        y * self.stride + (x << self.step_log2) + (self.offset ^ (layer & self.step_log2))
    }

    /// The inverse of [`Self::get_index`] within a row: the layer of the sample at `index`.
    pub fn get_layer(&self, index: u32) -> u32 {
        self.step_log2 & (index ^ self.offset)
    }
}

impl DeviceFrame {
    /// The plane that holds `component`, and its layout there. Alpha follows the colour components.
    pub fn get_component(&self, component: usize) -> (Buffer, ComponentLayout) {
        let format = &self.format;
        let is_semi_planar = format.packing != Packing::Planar;
        let plane = format.planes()[component - usize::from(is_semi_planar && component > 1)];
        let is_interleaved = is_semi_planar && format.is_chroma(component);
        let layout = ComponentLayout {
            stride: (plane.stride / format.get_sample_bytes()) as u32,
            step_log2: is_interleaved.into(),
            offset: u32::from(is_interleaved && (component == 1) == (format.packing == Packing::Vu)),
            shift: format.get_sample_shift(),
        };
        (self.buffer.slice_bytes(plane.offset, plane.get_byte_count()), layout)
    }
}

/// The compile-time variant of kernels that read a source frame and an output frame.
#[derive(Clone, Copy, Hash)]
pub struct SampleWidths {
    pub is_source_wide: bool,
    pub is_output_wide: bool,
    pub is_rgb: bool,
}
