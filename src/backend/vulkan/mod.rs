//! The native Vulkan back end, for GPUs and for lavapipe. Uploads, launches, asynchronous launches and
//! downloads each have their own queue where the device has enough.
//!
//! wgpu would use one queue, with a barrier after every launch.

mod adapter;
mod barriers;
mod compile;
mod completion_marker;
mod device;
mod memory;
mod pipeline;
mod queue;
mod record;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use anyhow::Result;
use ash::prelude::VkResult;
use ash::vk;
use gpu_allocator::MemoryLocation;

use crate::backend::codegen::compile_missing;
use crate::error::require;
use crate::runtime::{Backend, Batch, DeviceCandidate, DeviceInfo, DeviceMemory, Fence, HostMemory, KernelKey};
use adapter::Adapter;
use barriers::BarrierSchedule;
use compile::compile_pipeline;
use completion_marker::CompletionMarker;
use device::{Device, QueueRole};
use memory::Memory;
use pipeline::ComputePipeline;
use queue::{SubmissionQueue, TimelineFence};
use record::{Recorder, SCALARS_STRIDE};

/// Either the software devices or the others.
pub fn find_devices(is_software: bool) -> Result<Vec<DeviceCandidate>> {
    let mut adapters = Adapter::enumerate();
    adapters.retain(|adapter| adapter.is_software() == is_software);
    let driver = if is_software { "lavapipe (mesa-vulkan-drivers)" } else { "the GPU's Vulkan driver" };
    require!(!adapters.is_empty(), Device, "no device found; install {driver} and the Vulkan loader");
    let make_candidate = |adapter: Adapter| DeviceCandidate {
        name: adapter.get_name(),
        is_discrete: adapter.properties.device_type == vk::PhysicalDeviceType::DISCRETE_GPU,
        open_backend: Box::new(move || Ok(Box::new(VulkanBackend::new(Device::get_or_open(&adapter)?)?) as _)),
    };
    Ok(adapters.into_iter().map(make_candidate).collect())
}

struct VulkanBackend {
    device: Arc<Device>,
    /// A copy of the device's, so that a batch without new kernels takes no shared lock.
    pipelines: HashMap<KernelKey, ComputePipeline>,
    compute: SubmissionQueue,
    upload: SubmissionQueue,
    download: SubmissionQueue,
    asynchronous: SubmissionQueue,
    marker: CompletionMarker,
    /// Oldest first, each with the fence of the batch that reads it.
    scalar_buffers: VecDeque<(Memory, TimelineFence)>,
}

impl VulkanBackend {
    fn new(device: Arc<Device>) -> Result<Self> {
        let create_queue = |role| device.check_result(SubmissionQueue::new(&device, role));
        Ok(Self {
            pipelines: HashMap::new(),
            compute: create_queue(QueueRole::Compute)?,
            upload: create_queue(QueueRole::Upload)?,
            download: create_queue(QueueRole::Download)?,
            asynchronous: create_queue(QueueRole::Async)?,
            marker: CompletionMarker::new(&device)?,
            scalar_buffers: VecDeque::new(),
            device,
        })
    }

    fn create_fence(&self) -> TimelineFence {
        TimelineFence::from_queues([&self.compute, &self.upload, &self.download, &self.asynchronous])
    }

    fn acquire_scalar_buffer(&mut self, launch_count: usize) -> Result<Memory> {
        let bytes = launch_count.next_power_of_two() * SCALARS_STRIDE;
        if self.scalar_buffers.front().map_or(Ok(false), |(_, fence)| fence.wait(0))?
            && let Some((buffer, _)) = self.scalar_buffers.pop_front()
            && buffer.bytes >= bytes
        {
            return Ok(buffer);
        }
        Memory::new(&self.device, bytes, MemoryLocation::CpuToGpu)
    }

    fn submit_to_queues(&mut self, batch: &Batch, scalars: &Memory) -> VkResult<()> {
        let Self { device, pipelines, compute, upload, download, asynchronous, marker, .. } = self;
        let mut recorder = Recorder { device, pipelines, scalars, launch_count: 0 };
        if !batch.uploads.is_empty() {
            upload.submit(&[], |commands| {
                recorder.record_uploads(commands, &batch.uploads);
                Ok(())
            })?;
        }
        let schedule = BarrierSchedule::from_sections(&batch.sections);
        let (uploaded, earlier_launches) = (upload.get_last_point(), compute.get_last_point());
        if !schedule.main_groups.is_empty() {
            compute.submit(&[uploaded], |commands| recorder.record_launches(commands, &schedule.main_groups))?;
        }
        if !schedule.async_groups.is_empty() {
            let dependencies =
                [uploaded, if schedule.async_follows_main { compute.get_last_point() } else { earlier_launches }];
            asynchronous
                .submit(&dependencies, |commands| recorder.record_launches(commands, &schedule.async_groups))?;
        }
        if !batch.downloads.is_empty() {
            download.submit(&[uploaded, compute.get_last_point(), asynchronous.get_last_point()], |commands| {
                recorder.record_downloads(commands, &batch.downloads);
                recorder.write_marker(commands, marker.advance());
                Ok(())
            })?;
        }
        Ok(())
    }
}

impl Backend for VulkanBackend {
    fn info(&self) -> &DeviceInfo {
        &self.device.info
    }

    fn allocate(&mut self, bytes: usize, count: usize) -> Result<Vec<DeviceMemory>> {
        let buffers = Memory::new_many(&self.device, bytes, count, MemoryLocation::GpuOnly)?;
        Ok(buffers.into_iter().map(|memory| Arc::new(memory) as _).collect())
    }

    fn allocate_host(&mut self, bytes: usize) -> Result<Arc<dyn HostMemory>> {
        // Cached for uploads too: decoders read the frames that they write.
        Ok(Arc::new(Memory::new(&self.device, bytes, MemoryLocation::GpuToCpu)?))
    }

    fn submit(&mut self, batch: &Batch) -> Result<Box<dyn Fence>> {
        if batch.iter_launches().any(|launch| !self.pipelines.contains_key(&launch.kernel.key)) {
            let mut shared_pipelines = self.device.pipelines.lock();
            compile_missing(
                &mut shared_pipelines,
                batch,
                |launch| compile_pipeline(&self.device, launch),
                |_, pipeline| Ok(pipeline),
            )?;
            self.pipelines.clone_from(&shared_pipelines);
        }
        let scalars = self.acquire_scalar_buffer(batch.iter_launches().count())?;
        let result = self.submit_to_queues(batch, &scalars);
        // Retained even after a failure, because part of the batch may be running.
        self.scalar_buffers.push_back((scalars, self.create_fence()));
        self.device.check_result(result)?;
        Ok(Box::new(BatchFence { fence: self.create_fence(), marker: self.marker.clone() }))
    }
}

struct BatchFence {
    fence: TimelineFence,
    marker: CompletionMarker,
}

impl Fence for BatchFence {
    fn is_signaled(&self) -> Result<bool> {
        if self.fence.wait(0)? { self.marker.check_written().map(|()| true) } else { Ok(false) }
    }

    fn wait_signaled(&self) -> Result<()> {
        self.fence.wait(u64::MAX)?;
        self.marker.check_written()
    }
}

impl Drop for VulkanBackend {
    fn drop(&mut self) {
        // Running work still uses resources that are about to be freed. A wait on the timelines is not enough: Mesa
        // accesses a semaphore briefly after signaling it. This fails only on a lost device.
        let _ = self.device.wait_idle();
    }
}
