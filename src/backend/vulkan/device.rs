//! Open Vulkan devices and their pipelines, shared by every back end in the process.
//!
//! Lavapipe takes seconds to compile the kernels, so a device stays open once it has been used.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Weak};

use anyhow::Result;
use ash::prelude::VkResult;
use ash::{khr, vk};
use gpu_allocator::AllocationSizes;
use gpu_allocator::vulkan::{Allocator, AllocatorCreateDesc};

use super::adapter::{Adapter, EXTENSIONS};
use super::pipeline::ComputePipeline;
use crate::error::{make_device_lost_error, make_out_of_memory_error, typed_error};
use crate::runtime::{DeviceInfo, KernelKey};
use crate::sync::Mutex;

/// Smaller buffers share allocations of four times this size, because drivers limit the allocation count.
pub const DEDICATED_BYTES: u64 = 1 << 20;

/// The uses of a queue, in order of assignment.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum QueueRole {
    Compute,
    Upload,
    Download,
    Async,
}

impl QueueRole {
    pub const ALL: [Self; 4] = [Self::Compute, Self::Upload, Self::Download, Self::Async];
}

/// Each role's family and queue index: a dedicated queue in the most specialized family that supports the role,
/// which for transfers is a copy engine. If none is free, the role shares the compute queue.
pub fn assign_queues(families: &[vk::QueueFamilyProperties]) -> Option<Vec<(u32, u32)>> {
    use vk::QueueFlags as Flags;
    let mut assigned: Vec<(u32, u32)> = Vec::new();
    for role in QueueRole::ALL {
        let is_transfer = matches!(role, QueueRole::Upload | QueueRole::Download);
        let required_flags = if is_transfer { Flags::COMPUTE | Flags::TRANSFER } else { Flags::COMPUTE };
        let count_assigned = |family: u32| assigned.iter().filter(|(other, _)| *other == family).count() as u32;
        let free = (0..).zip(families).filter(|&(family, properties)| {
            properties.queue_flags.intersects(required_flags) && count_assigned(family) < properties.queue_count
        });
        let most_specialized = free
            .min_by_key(|(_, properties)| (properties.queue_flags.contains(Flags::GRAPHICS), properties.queue_flags));
        assigned
            .push(most_specialized.map(|(family, _)| (family, count_assigned(family))).or(assigned.first().copied())?);
    }
    Some(assigned)
}

pub struct Device {
    pub info: DeviceInfo,
    pub raw: ash::Device,
    pub push_descriptors: khr::push_descriptor::Device,
    /// By role.
    pub families: Vec<u32>,
    /// By role. There is one lock, because roles can share a queue.
    pub queues: Mutex<Vec<vk::Queue>>,
    pub adapter: Adapter,
    /// An allocator retains its last block and that block's tables, so it lives only as long as its allocations.
    allocator: Mutex<Weak<Mutex<Allocator>>>,
    pub pipelines: Mutex<HashMap<KernelKey, ComputePipeline>>,
    is_lost: AtomicBool,
}

fn convert_error(result: vk::Result) -> anyhow::Error {
    match result {
        vk::Result::ERROR_OUT_OF_DEVICE_MEMORY | vk::Result::ERROR_OUT_OF_HOST_MEMORY => make_out_of_memory_error(),
        vk::Result::ERROR_DEVICE_LOST => make_device_lost_error("VK_ERROR_DEVICE_LOST"),
        _ => typed_error!(Device, "Vulkan failed with VK_{result:?}"),
    }
}

impl Device {
    pub fn get_or_open(adapter: &Adapter) -> Result<Arc<Self>> {
        static OPEN_DEVICES: LazyLock<Mutex<HashMap<vk::PhysicalDevice, Arc<Device>>>> = LazyLock::new(Mutex::default);
        let mut devices = OPEN_DEVICES.lock();
        // No call reports the loss of a device that no back end is using, as in a suspend.
        let is_lost = |device: &Arc<Self>| {
            device.is_lost.load(Ordering::Relaxed) || Arc::strong_count(device) == 1 && device.wait_idle().is_err()
        };
        if devices.get(&adapter.raw).is_none_or(is_lost) {
            devices.insert(adapter.raw, Self::open(adapter, adapter.query_info()?)?);
        }
        Ok(devices[&adapter.raw].clone())
    }

    pub fn open(adapter: &Adapter, info: DeviceInfo) -> Result<Arc<Self>> {
        let instance = adapter.instance;
        // SAFETY: a query of a live device.
        let families = unsafe { instance.get_physical_device_queue_family_properties(adapter.raw) };
        let assigned = assign_queues(&families).ok_or_else(|| typed_error!(Device, "it can't run compute shaders"))?;
        let request = |family| {
            let last = assigned.iter().filter(|(other, _)| *other == family).map(|(_, index)| *index as usize).max()?;
            let priorities = &[1.0; QueueRole::ALL.len()];
            Some(vk::DeviceQueueCreateInfo::default().queue_family_index(family).queue_priorities(&priorities[..=last]))
        };
        let queues: Vec<_> = (0..families.len() as u32).filter_map(request).collect();
        let extensions = EXTENSIONS.map(|name| name.as_ptr());
        let mut timelines = vk::PhysicalDeviceTimelineSemaphoreFeatures::default().timeline_semaphore(true);
        let mut size_control = vk::PhysicalDeviceSubgroupSizeControlFeatures::default().subgroup_size_control(true);
        let request = vk::DeviceCreateInfo::default()
            .queue_create_infos(&queues)
            .enabled_extension_names(&extensions)
            .push_next(&mut timelines)
            .push_next(&mut size_control);
        // SAFETY: `Adapter::query_info` has checked for the extensions, and the queues exist.
        let (queues, raw) = unsafe {
            let raw = instance.create_device(adapter.raw, &request, None).map_err(convert_error)?;
            (assigned.iter().map(|&(family, index)| raw.get_device_queue(family, index)).collect(), raw)
        };
        Ok(Arc::new(Self {
            info,
            push_descriptors: khr::push_descriptor::Device::new(instance, &raw),
            families: assigned.iter().map(|(family, _)| *family).collect(),
            queues: Mutex::new(queues),
            adapter: adapter.clone(),
            allocator: Mutex::default(),
            pipelines: Mutex::default(),
            is_lost: AtomicBool::new(false),
            raw,
        }))
    }

    /// The result must be dropped before the device.
    pub fn get_or_create_allocator(&self) -> Result<Arc<Mutex<Allocator>>> {
        let mut current = self.allocator.lock();
        if let Some(allocator) = current.upgrade() {
            return Ok(allocator);
        }
        let allocator = Arc::new(Mutex::new(Allocator::new(&AllocatorCreateDesc {
            instance: self.adapter.instance.clone(),
            device: self.raw.clone(),
            physical_device: self.adapter.raw,
            debug_settings: Default::default(),
            buffer_device_address: false,
            allocation_sizes: AllocationSizes::new(4 * DEDICATED_BYTES, 4 * DEDICATED_BYTES),
        })?));
        *current = Arc::downgrade(&allocator);
        Ok(allocator)
    }

    /// Waits for the work of every back end on this device.
    pub fn wait_idle(&self) -> Result<()> {
        let _queues = self.queues.lock();
        // SAFETY: the lock guards every queue.
        self.check_result(unsafe { self.raw.device_wait_idle() })
    }

    /// Converts a failure to an error, and records a loss so that the next back end reopens the device.
    pub fn check_result<T>(&self, result: VkResult<T>) -> Result<T> {
        if matches!(result, Err(vk::Result::ERROR_DEVICE_LOST)) {
            self.is_lost.store(true, Ordering::Relaxed);
        }
        result.map_err(convert_error)
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        // SAFETY: every other object created from the device holds a reference to it, so none is left.
        unsafe {
            for pipeline in self.pipelines.lock().values() {
                pipeline.destroy(&self.raw);
            }
            self.raw.destroy_device(None);
        }
    }
}
