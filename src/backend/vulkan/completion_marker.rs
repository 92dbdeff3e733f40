//! Verifies that downloads have run. A wait on a lost device may succeed, and host memory would then still hold an
//! earlier frame.

use std::sync::Arc;

use anyhow::Result;
use ash::vk;
use gpu_allocator::MemoryLocation;

use super::device::Device;
use super::memory::Memory;
use crate::runtime::HostMemory;

#[derive(Clone)]
pub struct CompletionMarker {
    /// Where the device writes each batch's number after its downloads.
    pub word: Arc<Memory>,
    pub number: u32,
}

impl CompletionMarker {
    pub fn new(device: &Arc<Device>) -> Result<Self> {
        let word = Memory::new(device, 4, MemoryLocation::GpuToCpu)?;
        // SAFETY: the memory is mapped, aligned and new.
        unsafe { word.get_address().cast::<u32>().write(0) };
        Ok(Self { word: Arc::new(word), number: 0 })
    }

    pub fn advance(&mut self) -> &Self {
        self.number = self.number.wrapping_add(1);
        self
    }

    /// Fails unless the device has written this number or a later one.
    pub fn check_written(&self) -> Result<()> {
        // SAFETY: the memory is mapped, and the device writes the aligned word atomically.
        let written = unsafe { self.word.get_address().cast::<u32>().read_volatile() };
        let is_written = written.wrapping_sub(self.number).cast_signed() >= 0;
        self.word.device.check_result(if is_written { Ok(()) } else { Err(vk::Result::ERROR_DEVICE_LOST) })
    }
}
