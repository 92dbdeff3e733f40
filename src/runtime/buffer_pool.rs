//! Reuses device and host buffers.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;

use super::buffer::{Buffer, Direction, FreeHostMemory, HostBuffer, HostMemory};

#[derive(Default)]
pub struct BufferPool {
    /// A buffer is free when the pool holds its only reference.
    pub(super) device_buffers: HashMap<usize, Vec<Buffer>>,
    /// Callers may hold any number of host buffers, so only the free ones are listed.
    pub(super) free_host_memory: HashMap<(usize, Direction), Arc<FreeHostMemory>>,
}

impl BufferPool {
    pub fn find_free_buffer(&self, bytes: usize) -> Option<Buffer> {
        self.device_buffers.get(&bytes)?.iter().find(|buffer| Arc::strong_count(&buffer.memory) == 1).cloned()
    }

    /// Calls `allocate` if no buffer is free.
    pub fn acquire_host_buffer(
        &mut self,
        bytes: usize,
        direction: Direction,
        allocate: impl FnOnce() -> Result<Arc<dyn HostMemory>>,
    ) -> Result<HostBuffer> {
        let free_list = self.free_host_memory.entry((bytes, direction)).or_default();
        let free_memory = free_list.lock().pop();
        Ok(HostBuffer::new(free_memory.map_or_else(allocate, Ok)?, bytes, free_list))
    }
}
