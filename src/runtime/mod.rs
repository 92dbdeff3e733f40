//! Device memory, kernel launches and the queue of batches, independent of any driver.

mod backend;
mod batch;
mod buffer;
mod buffer_pool;
mod clear;
mod exit_guard;
mod kernel_cache;
pub mod launch;
mod profiler;
mod queue;
mod submit_thread;
#[cfg(test)]
mod tests;

pub use backend::{Backend, DeviceCandidate, DeviceInfo, Fence};
pub use batch::{Batch, Download, PitchedPlane, Section, Upload};
#[cfg(any(test, feature = "wgpu", feature = "cubecl-cuda"))]
pub use buffer::PADDING_BYTES;
pub use buffer::{Buffer, DeviceMemory, Direction, HostBuffer, HostMemory};
pub use kernel_cache::CacheEntry;
pub use launch::{KernelKey, KernelLaunch, Read, WORKGROUP_SIZE, Write};
pub(crate) use launch::{launch, parameters};
pub use queue::{BatchId, DeviceQueue, Readback};
