//! The machine's Vulkan devices, before they are opened.

use std::ffi::CStr;
use std::sync::LazyLock;

use anyhow::Result;
use ash::{ext, khr, vk};

use crate::error::require;
use crate::runtime::DeviceInfo;

pub const EXTENSIONS: [&CStr; 2] = [khr::push_descriptor::NAME, ext::subgroup_size_control::NAME];

/// Never destroyed, and neither is its loader: some drivers crash when they are unloaded.
static INSTANCE: LazyLock<Option<(ash::Entry, ash::Instance)>> = LazyLock::new(|| {
    let properties = vk::ApplicationInfo::default().engine_name(c"libavdenoise").api_version(vk::API_VERSION_1_2);
    // SAFETY: loads the system's Vulkan loader, and asks it for nothing optional.
    unsafe {
        let entry = ash::Entry::load().ok()?;
        let instance =
            entry.create_instance(&vk::InstanceCreateInfo::default().application_info(&properties), None).ok()?;
        Some((entry, instance))
    }
});

#[derive(Clone)]
pub struct Adapter {
    pub instance: &'static ash::Instance,
    pub raw: vk::PhysicalDevice,
    pub properties: vk::PhysicalDeviceProperties,
}

impl Adapter {
    pub fn enumerate() -> Vec<Self> {
        let Some((_, instance)) = &*INSTANCE else { return Vec::new() };
        // SAFETY: queries of a live instance and its devices.
        unsafe {
            let adapter = |raw| Self { instance, raw, properties: instance.get_physical_device_properties(raw) };
            instance.enumerate_physical_devices().unwrap_or_default().into_iter().map(adapter).collect()
        }
    }

    pub fn is_software(&self) -> bool {
        self.properties.device_type == vk::PhysicalDeviceType::CPU
    }

    pub fn get_name(&self) -> String {
        let card = self.properties.device_name_as_c_str().unwrap_or_default().to_string_lossy();
        format!("{card} ({})", if self.is_software() { "software Vulkan" } else { "Vulkan" })
    }

    /// Fails if the device lacks a required feature.
    pub fn query_info(&self) -> Result<DeviceInfo> {
        require!(self.properties.api_version >= vk::API_VERSION_1_2, Device, "it lacks Vulkan 1.2; update its driver");
        // SAFETY: a query of a live device.
        let extensions = unsafe { self.instance.enumerate_device_extension_properties(self.raw) }.unwrap_or_default();
        for name in EXTENSIONS {
            let is_offered = extensions.iter().any(|extension| extension.extension_name_as_c_str() == Ok(name));
            require!(is_offered, Device, "it lacks {}; update its driver", name.to_string_lossy());
        }
        let mut core = vk::PhysicalDeviceVulkan11Properties::default();
        let mut size_control = vk::PhysicalDeviceSubgroupSizeControlProperties::default();
        let mut query = vk::PhysicalDeviceProperties2::default().push_next(&mut core).push_next(&mut size_control);
        // SAFETY: the device has both structures' features.
        unsafe { self.instance.get_physical_device_properties2(self.raw, &mut query) };
        let operations = vk::SubgroupFeatureFlags::VOTE | vk::SubgroupFeatureFlags::SHUFFLE;
        let has_shuffles = core.subgroup_supported_operations.contains(operations);
        require!(has_shuffles, Device, "it has no subgroup shuffles; update its driver");

        let limits = &self.properties.limits;
        let texel_bytes =
            if self.is_software() { limits.max_texel_buffer_elements.saturating_mul(4) } else { u32::MAX };
        // Some drivers treat byte offsets as signed.
        let addressable_bytes = limits.max_storage_buffer_range.min(texel_bytes).min(i32::MAX as u32);
        Ok(DeviceInfo {
            name: self.get_name(),
            is_software: self.is_software(),
            max_buffer_bytes: core.max_memory_allocation_size.min(addressable_bytes.into()) as usize - 1024,
            // The self-test rejects a device whose subgroups are narrower than 8.
            subgroup_size: size_control.min_subgroup_size.clamp(8, 32),
        })
    }
}
