//! From a kernel to a Vulkan pipeline, through the disk cache.

use std::ffi::CString;

use anyhow::Result;
use ash::vk;
use rspirv::spirv::ImageFormat;

use super::device::Device;
use super::pipeline::ComputePipeline;
use crate::backend::codegen::{generate_spirv, rebind_as_texel_buffers};
use crate::runtime::{CacheEntry, KernelLaunch};

pub fn compile_pipeline(device: &Device, launch: &KernelLaunch) -> Result<ComputePipeline> {
    let key = launch.kernel.key;
    let generate = || Ok(bytemuck::cast_slice(&generate_spirv(&launch.kernel)?).to_vec());
    let code = bytemuck::pod_collect_to_vec(&CacheEntry::load_or_generate(key, "SPIR-V", generate)?);
    let (code, image_formats) =
        if device.info.is_software { rebind_as_texel_buffers(&code)? } else { (code, Vec::new()) };
    let convert_format = |format| match format {
        ImageFormat::Rgba32ui => vk::Format::R32G32B32A32_UINT,
        ImageFormat::R32i => vk::Format::R32_SINT,
        _ => vk::Format::R32_UINT,
    };
    let texel_formats = image_formats.into_iter().map(convert_format).collect();
    // Lavapipe's pipeline caches are always empty.
    let entry =
        CacheEntry::new(key, device.adapter.properties.pipeline_cache_uuid).filter(|_| !device.info.is_software);
    let stored_cache = entry.as_ref().and_then(CacheEntry::load).unwrap_or_default();
    let (name, buffer_count) = (CString::new(key.get_entry_point())?, launch.arguments.bindings.len());
    let result = ComputePipeline::new(&device.raw, &name, &code, buffer_count, texel_formats, &stored_cache);
    let (pipeline, cache) = device.check_result(result)?;
    if let Some(entry) = entry.filter(|_| cache.len() != stored_cache.len()) {
        let _ = entry.store(&cache);
    }
    Ok(pipeline)
}
