//! Creates a Vulkan pipeline from SPIR-V.

use std::ffi::CStr;

use ash::prelude::VkResult;
use ash::vk;

/// Lives as long as its device.
#[derive(Clone)]
pub struct ComputePipeline {
    pub pipeline: vk::Pipeline,
    pub layout: vk::PipelineLayout,
    bindings: vk::DescriptorSetLayout,
    /// The format of each buffer if they are bound as texel buffers, otherwise empty.
    pub texel_formats: Vec<vk::Format>,
}

impl ComputePipeline {
    /// Also returns the pipeline cache data to pass as `cached` next time.
    pub fn new(
        raw: &ash::Device,
        name: &CStr,
        code: &[u32],
        buffer_count: usize,
        texel_formats: Vec<vk::Format>,
        cached: &[u8],
    ) -> VkResult<(Self, Vec<u8>)> {
        use vk::DescriptorType as Type;
        let array = if texel_formats.is_empty() { Type::STORAGE_BUFFER } else { Type::STORAGE_TEXEL_BUFFER };
        let types = std::iter::repeat_n(array, buffer_count).chain([Type::UNIFORM_BUFFER]);
        let binding = vk::DescriptorSetLayoutBinding::default().descriptor_count(1);
        let binding = binding.stage_flags(vk::ShaderStageFlags::COMPUTE);
        let bindings: Vec<_> = (0..).zip(types).map(|(i, kind)| binding.binding(i).descriptor_type(kind)).collect();
        let bindings = vk::DescriptorSetLayoutCreateInfo::default()
            .flags(vk::DescriptorSetLayoutCreateFlags::PUSH_DESCRIPTOR_KHR)
            .bindings(&bindings);
        // SAFETY: naga has validated the code, the layout is the one that it declares, and `cached`
        // is this driver's own, checksummed.
        unsafe {
            let bindings = raw.create_descriptor_set_layout(&bindings, None)?;
            let layout =
                raw.create_pipeline_layout(&vk::PipelineLayoutCreateInfo::default().set_layouts(&[bindings]), None)?;
            let module = raw.create_shader_module(&vk::ShaderModuleCreateInfo::default().code(code), None)?;
            let cache =
                raw.create_pipeline_cache(&vk::PipelineCacheCreateInfo::default().initial_data(cached), None)?;
            // Intel's drivers would otherwise use their largest subgroup size, which has too few registers.
            let stage = vk::PipelineShaderStageCreateInfo::default()
                .flags(vk::PipelineShaderStageCreateFlags::ALLOW_VARYING_SUBGROUP_SIZE)
                .stage(vk::ShaderStageFlags::COMPUTE)
                .module(module)
                .name(name);
            let request = vk::ComputePipelineCreateInfo::default().stage(stage).layout(layout);
            let (pipelines, compiled) =
                (raw.create_compute_pipelines(cache, &[request], None), raw.get_pipeline_cache_data(cache));
            raw.destroy_pipeline_cache(cache, None);
            raw.destroy_shader_module(module, None);
            let pipeline = pipelines.map_err(|(_, error)| error)?[0];
            Ok((Self { pipeline, layout, bindings, texel_formats }, compiled?))
        }
    }

    /// # Safety
    /// No clone may be used again.
    pub unsafe fn destroy(&self, device: &ash::Device) {
        // SAFETY: guaranteed by the caller.
        unsafe {
            device.destroy_pipeline(self.pipeline, None);
            device.destroy_pipeline_layout(self.layout, None);
            device.destroy_descriptor_set_layout(self.bindings, None);
        }
    }
}
