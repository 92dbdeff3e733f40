//! The unit of submission: uploads, then kernel launches, then downloads.

use super::buffer::{Buffer, HostBuffer};
use super::launch::KernelLaunch;

/// A plane in the caller's device memory, and the location of its copy in a [`Buffer`].
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "cuda"), expect(dead_code, reason = "only CUDA accepts external frames"))]
pub struct PitchedPlane {
    pub address: u64,
    pub stride: usize,
    pub buffer_offset: usize,
    pub buffer_stride: usize,
    pub row_bytes: usize,
    pub row_count: usize,
}

/// Runs before the batch's launches, so no earlier launch may still use the destination.
#[cfg_attr(not(feature = "cuda"), expect(dead_code, reason = "only CUDA accepts external frames"))]
pub enum Upload {
    Host(HostBuffer, Buffer),
    /// A few words, to the start of the buffer.
    Words(Vec<u32>, Buffer),
    External(Vec<PitchedPlane>, Buffer),
}

/// Runs after the batch's launches, so no later launch may write the source.
#[cfg_attr(not(feature = "cuda"), expect(dead_code, reason = "only CUDA accepts external frames"))]
pub enum Download {
    Host(Buffer, HostBuffer),
    External(Buffer, Vec<PitchedPlane>),
}

/// Launches that start after all earlier sections that are not `Async`.
pub enum Section {
    Serial(Vec<KernelLaunch>),
    /// Two sequences that may run concurrently, even if they write one buffer.
    Concurrent([Vec<KernelLaunch>; 2]),
    /// A sequence that only the batch's downloads and its fence wait for.
    Async(Vec<KernelLaunch>),
}

#[derive(Default)]
pub struct Batch {
    pub uploads: Vec<Upload>,
    pub sections: Vec<Section>,
    pub downloads: Vec<Download>,
}

impl Batch {
    pub fn is_empty(&self) -> bool {
        self.uploads.is_empty() && self.sections.is_empty() && self.downloads.is_empty()
    }

    /// In an order that is valid for serial execution.
    pub fn iter_launches(&self) -> impl Iterator<Item = &KernelLaunch> {
        let sequences = self.sections.iter().flat_map(|section| match section {
            Section::Serial(launches) | Section::Async(launches) => std::slice::from_ref(launches),
            Section::Concurrent(sequences) => sequences,
        });
        sequences.flatten()
    }

    pub fn uses_caller_stream(&self) -> bool {
        self.uploads.iter().any(|upload| matches!(upload, Upload::External(..)))
            || self.downloads.iter().any(|download| matches!(download, Download::External(..)))
    }
}
