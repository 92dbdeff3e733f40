//! Writes a batch's commands into Vulkan command buffers.

use std::collections::HashMap;
use std::slice::from_ref;

use ash::prelude::VkResult;
use ash::vk::{self, AccessFlags as Access, PipelineStageFlags as Stage};

use super::barriers::LaunchGroup;
use super::completion_marker::CompletionMarker;
use super::device::Device;
use super::memory::Memory;
use super::pipeline::ComputePipeline;
use crate::runtime::launch::{Binding, SCALAR_WORDS};
use crate::runtime::{Download, HostMemory, KernelKey, KernelLaunch, PADDING_BYTES, Upload};

/// The bytes from one launch's scalars to the next. 256 is the largest offset alignment that a device may require.
pub const SCALARS_STRIDE: usize = (4 * SCALAR_WORDS).next_multiple_of(256);

pub struct Recorder<'a> {
    pub device: &'a Device,
    pub pipelines: &'a HashMap<KernelKey, ComputePipeline>,
    /// Mapped, idle, and with [`SCALARS_STRIDE`] bytes for each launch.
    pub scalars: &'a Memory,
    pub launch_count: usize,
}

impl Recorder<'_> {
    fn record_copy(&self, command_buffer: vk::CommandBuffer, source: &Memory, destination: &Memory, bytes: usize) {
        let regions = [vk::BufferCopy::default().size(bytes as u64)];
        // SAFETY: the command buffer is recording, and a transfer lies within its buffers.
        unsafe { self.device.raw.cmd_copy_buffer(command_buffer, source.buffer, destination.buffer, &regions) };
    }

    pub fn record_uploads(&self, command_buffer: vk::CommandBuffer, uploads: &[Upload]) {
        for upload in uploads {
            match upload {
                Upload::Host(host, buffer) => {
                    self.record_copy(command_buffer, host.downcast(), buffer.downcast(), host.bytes)
                }
                Upload::Words(words, buffer) => {
                    let (destination, bytes) = (buffer.downcast::<Memory>().buffer, bytemuck::cast_slice(words));
                    // SAFETY: the command buffer is recording, and the words fit in the buffer.
                    unsafe { self.device.raw.cmd_update_buffer(command_buffer, destination, 0, bytes) }
                }
                Upload::External(..) => unreachable!("external frames need CUDA"),
            }
        }
    }

    pub fn record_downloads(&self, command_buffer: vk::CommandBuffer, downloads: &[Download]) {
        for download in downloads {
            let Download::Host(buffer, host) = download else { unreachable!("external frames need CUDA") };
            self.record_copy(command_buffer, buffer.downcast(), host.downcast(), host.bytes);
        }
    }

    /// Writes `marker` after the downloads recorded so far, and makes it and them visible to the host.
    pub fn write_marker(&self, command_buffer: vk::CommandBuffer, marker: &CompletionMarker) {
        let transfer_write = (Stage::TRANSFER, Access::TRANSFER_WRITE);
        self.record_barrier(command_buffer, transfer_write, transfer_write);
        // SAFETY: the command buffer is recording, and the marker's memory holds one word.
        unsafe { self.device.raw.cmd_fill_buffer(command_buffer, marker.word.buffer, 0, 4, marker.number) };
        self.record_barrier(command_buffer, transfer_write, (Stage::HOST, Access::HOST_READ));
    }

    pub fn record_launches(&mut self, command_buffer: vk::CommandBuffer, groups: &[LaunchGroup]) -> VkResult<()> {
        for group in groups {
            let shader_access = (Stage::COMPUTE_SHADER, Access::SHADER_READ | Access::SHADER_WRITE);
            self.record_barrier(command_buffer, shader_access, shader_access);
            group.iter().try_for_each(|launch| self.record_launch(command_buffer, launch))?;
        }
        Ok(())
    }

    fn record_barrier(&self, command_buffer: vk::CommandBuffer, source: (Stage, Access), destination: (Stage, Access)) {
        let memory = [vk::MemoryBarrier::default().src_access_mask(source.1).dst_access_mask(destination.1)];
        let (device, flags) = (&self.device.raw, vk::DependencyFlags::empty());
        // SAFETY: the command buffer is recording, for a queue that supports these stages.
        unsafe { device.cmd_pipeline_barrier(command_buffer, source.0, destination.0, flags, &memory, &[], &[]) };
    }

    fn record_launch(&mut self, command_buffer: vk::CommandBuffer, launch: &KernelLaunch) -> VkResult<()> {
        use vk::DescriptorType as Type;
        let (pipeline, arguments) = (&self.pipelines[&launch.kernel.key], &launch.arguments);
        let scalars_offset = self.launch_count * SCALARS_STRIDE;
        self.launch_count += 1;
        assert!(self.launch_count * SCALARS_STRIDE <= self.scalars.bytes);
        let first_scalar = self.scalars.get_address().wrapping_add(scalars_offset).cast::<u32>();
        // SAFETY: the range is within the scalar buffer, which no batch is reading.
        unsafe { first_scalar.copy_from(arguments.scalars.as_ptr(), SCALAR_WORDS) };

        let (mut buffer_infos, mut views) = (Vec::new(), Vec::new());
        for (index, Binding { buffer, .. }) in arguments.bindings.iter().enumerate() {
            let memory: &Memory = buffer.downcast();
            let (offset, range) = (buffer.offset as u64, (buffer.bytes + PADDING_BYTES) as u64);
            buffer_infos.push(vk::DescriptorBufferInfo { buffer: memory.buffer, offset, range });
            if let Some(&format) = pipeline.texel_formats.get(index) {
                views.push(memory.get_texel_view(offset, range, format)?);
            }
        }
        let (offset, range) = (scalars_offset as u64, 4 * SCALAR_WORDS as u64);
        buffer_infos.push(vk::DescriptorBufferInfo { buffer: self.scalars.buffer, offset, range });
        let make_descriptor_write = |(index, info)| {
            let write = vk::WriteDescriptorSet::default().dst_binding(index as u32);
            let kind = if index < arguments.bindings.len() { Type::STORAGE_BUFFER } else { Type::UNIFORM_BUFFER };
            match views.get(index) {
                Some(view) => write.descriptor_type(Type::STORAGE_TEXEL_BUFFER).texel_buffer_view(from_ref(view)),
                None => write.descriptor_type(kind).buffer_info(from_ref(info)),
            }
        };
        let descriptor_writes: Vec<_> = buffer_infos.iter().enumerate().map(make_descriptor_write).collect();
        let (compute, [x, y, z]) = (vk::PipelineBindPoint::COMPUTE, launch.workgroup_counts);
        let Device { raw, push_descriptors, .. } = self.device;
        // SAFETY: the command buffer is recording, and the descriptors match the pipeline's layout.
        unsafe {
            raw.cmd_bind_pipeline(command_buffer, compute, pipeline.pipeline);
            push_descriptors.cmd_push_descriptor_set(command_buffer, compute, pipeline.layout, 0, &descriptor_writes);
            raw.cmd_dispatch(command_buffer, x, y, z);
        }
        Ok(())
    }
}
