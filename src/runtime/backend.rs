//! The interface of a back end: it allocates memory and runs batches in order.

use std::sync::Arc;

use anyhow::Result;

use super::batch::Batch;
use super::buffer::{DeviceMemory, HostMemory};

#[derive(Clone, Debug)]
pub struct DeviceInfo {
    /// The display name of the card and the back end.
    pub name: String,
    pub is_software: bool,
    /// The largest buffer that a kernel can address.
    pub max_buffer_bytes: usize,
    /// The number of adjacent lanes that kernels shuffle between: 8, 16 or 32.
    pub subgroup_size: u32,
}

/// Dropping a back end waits for all its batches.
pub trait Backend: Send {
    fn info(&self) -> &DeviceInfo;
    /// `count` separate buffers of `bytes` each.
    fn allocate(&mut self, bytes: usize, count: usize) -> Result<Vec<DeviceMemory>>;
    fn allocate_host(&mut self, bytes: usize) -> Result<Arc<dyn HostMemory>>;
    /// Starts `batch`, after compiling any kernel that it is the first to use.
    fn submit(&mut self, batch: &Batch) -> Result<Box<dyn Fence>>;
}

/// Signaled when a batch has completed, transfers included. Valid only while its back end exists.
pub trait Fence: Send + Sync {
    fn is_signaled(&self) -> Result<bool>;
    fn wait_signaled(&self) -> Result<()>;
}

/// A device that has been enumerated but not yet opened.
pub struct DeviceCandidate {
    pub name: String,
    /// Tried before the other devices of its back end.
    pub is_discrete: bool,
    pub open_backend: Box<dyn FnOnce() -> Result<Box<dyn Backend>>>,
}
