//! One back end's submissions to one queue, counted on a timeline semaphore.

use std::collections::VecDeque;
use std::sync::Arc;

use anyhow::Result;
use ash::prelude::VkResult;
use ash::vk;

use super::device::{Device, QueueRole};

/// A timeline semaphore, and a value that it will reach.
pub type TimelinePoint = (vk::Semaphore, u64);

pub struct SubmissionQueue {
    role: QueueRole,
    pool: vk::CommandPool,
    timeline: vk::Semaphore,
    submitted_count: u64,
    /// Oldest first, each with the timeline value at which it can be reused.
    recorded: VecDeque<(vk::CommandBuffer, u64)>,
    device: Arc<Device>,
}

/// The last timeline point of each of a back end's queues.
pub struct TimelineFence {
    timelines: [vk::Semaphore; 4],
    values: [u64; 4],
    device: Arc<Device>,
}

impl TimelineFence {
    pub fn from_queues(queues: [&SubmissionQueue; 4]) -> Self {
        let (timelines, values) = (queues.map(|queue| queue.timeline), queues.map(|queue| queue.submitted_count));
        Self { timelines, values, device: queues[0].device.clone() }
    }

    /// Returns false if `timeout_ns` elapses first.
    pub fn wait(&self, timeout_ns: u64) -> Result<bool> {
        let wait_info = vk::SemaphoreWaitInfo::default().semaphores(&self.timelines).values(&self.values);
        // SAFETY: a fence is used only while its back end, and so its queues, exist.
        match unsafe { self.device.raw.wait_semaphores(&wait_info, timeout_ns) } {
            Err(vk::Result::TIMEOUT) => Ok(false),
            result => self.device.check_result(result).map(|()| true),
        }
    }
}

impl SubmissionQueue {
    pub fn new(device: &Arc<Device>, role: QueueRole) -> VkResult<Self> {
        let (pool, timeline, recorded) = Default::default();
        let mut queue = Self { role, pool, timeline, submitted_count: 0, recorded, device: device.clone() };
        let pool = vk::CommandPoolCreateInfo::default()
            .flags(vk::CommandPoolCreateFlags::RESET_COMMAND_BUFFER)
            .queue_family_index(device.families[role as usize]);
        let mut kind = vk::SemaphoreTypeCreateInfo::default().semaphore_type(vk::SemaphoreType::TIMELINE);
        // SAFETY: the device was opened with this family and with timelines.
        unsafe {
            queue.pool = device.raw.create_command_pool(&pool, None)?;
            queue.timeline =
                device.raw.create_semaphore(&vk::SemaphoreCreateInfo::default().push_next(&mut kind), None)?;
        }
        Ok(queue)
    }

    /// The point at which everything submitted so far has completed.
    pub fn get_last_point(&self) -> TimelinePoint {
        (self.timeline, self.submitted_count)
    }

    /// Submits the commands that `record` writes, to run after `dependencies`.
    pub fn submit(
        &mut self,
        dependencies: &[TimelinePoint],
        record: impl FnOnce(vk::CommandBuffer) -> VkResult<()>,
    ) -> VkResult<()> {
        let (device, count) = (&self.device.raw, [self.submitted_count + 1]);
        let allocate_info = vk::CommandBufferAllocateInfo::default().command_pool(self.pool).command_buffer_count(1);
        let begin_info = vk::CommandBufferBeginInfo::default().flags(vk::CommandBufferUsageFlags::ONE_TIME_SUBMIT);
        // SAFETY: no other thread uses the pool, and a command buffer is reused only after it has completed.
        let commands = unsafe {
            let finished = device.get_semaphore_counter_value(self.timeline)?;
            let commands = match self.recorded.pop_front_if(|(_, completion_value)| *completion_value <= finished) {
                Some((commands, _)) => commands,
                None => device.allocate_command_buffers(&allocate_info)?[0],
            };
            self.recorded.push_back((commands, count[0]));
            device.begin_command_buffer(commands, &begin_info)?;
            record(commands)?;
            device.end_command_buffer(commands)?;
            [commands]
        };

        let (wait_semaphores, wait_values): (Vec<_>, Vec<_>) = dependencies.iter().copied().unzip();
        let (stages, timeline) = (vec![vk::PipelineStageFlags::ALL_COMMANDS; dependencies.len()], [self.timeline]);
        let mut values = vk::TimelineSemaphoreSubmitInfo::default()
            .wait_semaphore_values(&wait_values)
            .signal_semaphore_values(&count);
        let submission = vk::SubmitInfo::default()
            .wait_semaphores(&wait_semaphores)
            .wait_dst_stage_mask(&stages)
            .command_buffers(&commands)
            .signal_semaphores(&timeline)
            .push_next(&mut values);
        let queues = self.device.queues.lock();
        // SAFETY: the lock guards the queue, and a batch holds its buffers until it has completed.
        unsafe { device.queue_submit(queues[self.role as usize], &[submission], vk::Fence::null())? };
        self.submitted_count += 1;
        Ok(())
    }
}

impl Drop for SubmissionQueue {
    fn drop(&mut self) {
        // SAFETY: the handles are owned or null, and the back end has waited for all its queues.
        unsafe {
            self.device.raw.destroy_command_pool(self.pool, None);
            self.device.raw.destroy_semaphore(self.timeline, None);
        }
    }
}
