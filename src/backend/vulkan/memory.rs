//! Buffers that every queue of a device can use.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use anyhow::Result;
use ash::prelude::VkResult;
use ash::vk;
use gpu_allocator::vulkan::{Allocation, AllocationCreateDesc, AllocationScheme, Allocator};
use gpu_allocator::{AllocationError, MemoryLocation};

use super::device::{DEDICATED_BYTES, Device};
use crate::error::{make_out_of_memory_error, typed_error};
use crate::runtime::HostMemory;
use crate::sync::Mutex;

pub struct Memory {
    pub buffer: vk::Buffer,
    pub bytes: usize,
    /// `None` only until it is bound.
    allocation: Option<Arc<SharedAllocation>>,
    /// By offset, size and format.
    texel_views: Mutex<HashMap<(u64, u64, vk::Format), vk::BufferView>>,
    pub device: Arc<Device>,
}

/// Only [`Memory`] holds it, and drops it before its device.
struct SharedAllocation(Allocation, Arc<Mutex<Allocator>>);

impl Memory {
    /// `count` buffers in one allocation, because a driver may round each allocation up to 2 MiB.
    pub fn new_many(device: &Arc<Device>, bytes: usize, count: usize, location: MemoryLocation) -> Result<Vec<Self>> {
        let mut buffers = (0..count).map(|_| Self::new_unbound(device, bytes)).collect::<Result<Vec<_>>>()?;
        // SAFETY: the buffer is alive.
        let mut requirements = unsafe { device.raw.get_buffer_memory_requirements(buffers[0].buffer) };
        let step = requirements.size.next_multiple_of(requirements.alignment);
        requirements.size += step * (count as u64 - 1);
        let allocation_scheme = match (count, requirements.size) {
            (1, DEDICATED_BYTES..) => AllocationScheme::DedicatedBuffer(buffers[0].buffer),
            _ => AllocationScheme::GpuAllocatorManaged,
        };
        let request = AllocationCreateDesc { name: "", requirements, location, linear: true, allocation_scheme };
        let allocator = device.get_or_create_allocator()?;
        let allocation = allocator.lock().allocate(&request).map_err(|error| match error {
            // gpu-allocator reports a lack of host memory as one of the last two.
            AllocationError::OutOfMemory | AllocationError::Internal(_) | AllocationError::FailedToMap(_) => {
                make_out_of_memory_error()
            }
            error => typed_error!(Device, "{error}"),
        })?;
        let shared = Arc::new(SharedAllocation(allocation, allocator));
        for (index, memory) in (0..).zip(&mut buffers) {
            memory.allocation = Some(shared.clone());
            let offset = shared.0.offset() + index * step;
            // SAFETY: the range meets the buffer's requirements, and is freed only after it.
            device.check_result(unsafe { device.raw.bind_buffer_memory(memory.buffer, shared.0.memory(), offset) })?;
        }
        Ok(buffers)
    }

    /// The only constructor for host memory.
    pub fn new(device: &Arc<Device>, bytes: usize, location: MemoryLocation) -> Result<Self> {
        Ok(Self::new_many(device, bytes, 1, location)?.remove(0))
    }

    fn new_unbound(device: &Arc<Device>, bytes: usize) -> Result<Self> {
        use vk::BufferUsageFlags as Usage;
        let mut families = device.families.clone();
        families.sort_unstable();
        families.dedup();
        let bound = Usage::STORAGE_BUFFER | Usage::STORAGE_TEXEL_BUFFER | Usage::UNIFORM_BUFFER;
        let request = vk::BufferCreateInfo::default()
            .size(bytes as u64)
            .usage(bound | Usage::TRANSFER_SRC | Usage::TRANSFER_DST)
            .sharing_mode(if families.len() > 1 { vk::SharingMode::CONCURRENT } else { vk::SharingMode::EXCLUSIVE })
            .queue_family_indices(&families);
        // SAFETY: the device is alive and has these families.
        let buffer = device.check_result(unsafe { device.raw.create_buffer(&request, None) })?;
        Ok(Self { buffer, bytes, allocation: None, texel_views: Mutex::default(), device: device.clone() })
    }

    pub fn get_texel_view(&self, offset: u64, bytes: u64, format: vk::Format) -> VkResult<vk::BufferView> {
        let whole_texels = if format == vk::Format::R32G32B32A32_UINT { bytes / 16 * 16 } else { bytes };
        let request = vk::BufferViewCreateInfo::default().buffer(self.buffer).format(format);
        let request = request.offset(offset).range(whole_texels);
        match self.texel_views.lock().entry((offset, bytes, format)) {
            Entry::Occupied(view) => Ok(*view.get()),
            // SAFETY: the range lies within the buffer, and every device has these formats.
            Entry::Vacant(entry) => Ok(*entry.insert(unsafe { self.device.raw.create_buffer_view(&request, None)? })),
        }
    }
}

impl HostMemory for Memory {
    fn get_address(&self) -> *mut u8 {
        let pointer = self.allocation.as_ref().and_then(|shared| shared.0.mapped_ptr());
        pointer.expect("host memory is always mapped").as_ptr().cast()
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: the handles are owned, and a batch holds its buffers until it has completed.
        unsafe {
            for &view in self.texel_views.lock().values() {
                self.device.raw.destroy_buffer_view(view, None);
            }
            self.device.raw.destroy_buffer(self.buffer, None);
        }
    }
}

impl Drop for SharedAllocation {
    fn drop(&mut self) {
        // Fails only for another allocator's memory.
        let _ = self.1.lock().free(std::mem::take(&mut self.0));
    }
}
