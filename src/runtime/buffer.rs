//! Reference-counted handles to a back end's device and host memory.

use std::any::Any;
use std::sync::{Arc, Weak};

use crate::sync::Mutex;

/// Allocated after every buffer: kernels read rows in whole words, which can end past the last sample.
pub const PADDING_BYTES: usize = 64;

pub type DeviceMemory = Arc<dyn Any + Send + Sync>;

/// A byte range of device memory. Clones share it.
#[derive(Clone)]
pub struct Buffer {
    pub memory: DeviceMemory,
    pub offset: usize,
    pub bytes: usize,
}

impl Buffer {
    /// A range to bind to a kernel. `offset` must be a multiple of 256.
    pub fn slice_bytes(&self, offset: usize, bytes: usize) -> Self {
        assert!(offset.is_multiple_of(256) && offset + bytes <= self.bytes);
        Self { memory: self.memory.clone(), offset: self.offset + offset, bytes }
    }

    pub fn downcast<T: 'static>(&self) -> &T {
        self.memory.downcast_ref().expect("a buffer is used only with the back end that allocated it")
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Direction {
    Upload,
    Download,
}

pub trait HostMemory: Any + Send + Sync {
    /// Aligned to at least 4 bytes, and to be dereferenced only while no batch holds the memory.
    fn get_address(&self) -> *mut u8;
}

/// For each size and direction. A caller that once held many frames should not keep their memory pinned.
pub(super) const MAX_FREE_HOST_BUFFERS: usize = 32;

pub(super) type FreeHostMemory = Mutex<Vec<Arc<dyn HostMemory>>>;

/// Returns its memory to the pool when it is dropped, on any thread.
struct PooledMemory {
    memory: Arc<dyn HostMemory>,
    free_list: Weak<FreeHostMemory>,
}

impl Drop for PooledMemory {
    fn drop(&mut self) {
        if let Some(free_list) = self.free_list.upgrade()
            && let mut free_list = free_list.lock()
            && free_list.len() < MAX_FREE_HOST_BUFFERS
        {
            free_list.push(self.memory.clone());
        }
    }
}

/// Host memory that is the source or the destination of a transfer. Clones share it.
#[derive(Clone)]
pub struct HostBuffer {
    pooled: Arc<PooledMemory>,
    pub bytes: usize,
}

impl HostBuffer {
    pub(super) fn new(memory: Arc<dyn HostMemory>, bytes: usize, free_list: &Arc<FreeHostMemory>) -> Self {
        Self { pooled: Arc::new(PooledMemory { memory, free_list: Arc::downgrade(free_list) }), bytes }
    }

    /// See [`HostMemory::get_address`].
    pub fn get_address(&self) -> *mut u8 {
        self.pooled.memory.get_address()
    }

    #[cfg(feature = "wgpu")]
    pub fn downcast<T: 'static>(&self) -> &T {
        let memory: &dyn Any = &*self.pooled.memory;
        memory.downcast_ref().expect("a buffer is used only with the back end that allocated it")
    }
}
