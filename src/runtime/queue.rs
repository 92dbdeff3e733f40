//! Collects one stream's device work into batches, and tracks their completion.

use std::mem::take;

use anyhow::Result;

use super::backend::{Backend, DeviceInfo};
use super::batch::{Batch, Download, Section, Upload};
use super::buffer::{Buffer, Direction, HostBuffer, PADDING_BYTES};
use super::buffer_pool::BufferPool;
use super::launch::KernelLaunch;
use super::profiler::{Profile, run_profiled};
use super::submit_thread::SubmitThread;

/// Numbers batches in submission order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct BatchId(u64);

/// A download whose data is valid once `batch` has completed.
pub struct Readback {
    pub host: HostBuffer,
    pub batch: BatchId,
}

pub struct DeviceQueue {
    submit_thread: SubmitThread,
    pending_batch: Batch,
    /// The launches of the pending batch's open section.
    pending_launches: Vec<KernelLaunch>,
    pub(super) pool: BufferPool,
    allocated_bytes: usize,
    profile: Option<Profile>,
}

impl DeviceQueue {
    pub fn new(backend: Box<dyn Backend>) -> Result<Self> {
        let submit_thread = SubmitThread::new(backend)?;
        let (pending_batch, pending_launches, pool) = Default::default();
        Ok(Self { submit_thread, pending_batch, pending_launches, pool, allocated_bytes: 0, profile: None })
    }

    pub fn info(&self) -> &DeviceInfo {
        &self.submit_thread.info
    }

    pub fn allocated_bytes(&self) -> usize {
        self.allocated_bytes
    }

    pub(super) fn allocate(&mut self, bytes: usize, count: usize) -> Result<Vec<Buffer>> {
        let allocations = self.submit_thread.lock_backend().allocate(bytes + PADDING_BYTES, count)?;
        self.allocated_bytes += bytes * count;
        Ok(allocations.into_iter().map(|memory| Buffer { memory, offset: 0, bytes }).collect())
    }

    /// Adds `count` zeroed buffers to the pool of [`Self::acquire_buffer`], and waits for the device.
    pub fn reserve_buffers(&mut self, bytes: usize, count: usize) -> Result<()> {
        let buffers = self.allocate(bytes, count)?;
        buffers.iter().for_each(|buffer| self.enqueue_clear_all(buffer));
        self.pool.device_buffers.entry(bytes).or_default().extend(buffers);
        self.finish()
    }

    /// An unused buffer with undefined content. Dropping it returns it to the pool.
    pub fn acquire_buffer(&mut self, bytes: usize) -> Result<Buffer> {
        self.pool.find_free_buffer(bytes).map_or_else(|| self.add_pooled_buffer(bytes), Ok)
    }

    fn add_pooled_buffer(&mut self, bytes: usize) -> Result<Buffer> {
        let buffer = self.allocate(bytes, 1)?.remove(0);
        self.pool.device_buffers.entry(bytes).or_default().push(buffer.clone());
        Ok(buffer)
    }

    /// As [`Self::acquire_buffer`], for a kernel that leaves padding unwritten: a new buffer is zeroed first.
    pub fn acquire_initialized_buffer(&mut self, bytes: usize) -> Result<Buffer> {
        if let Some(buffer) = self.pool.find_free_buffer(bytes) {
            return Ok(buffer);
        }
        self.add_pooled_buffer(bytes).inspect(|buffer| self.enqueue_clear_all(buffer))
    }

    /// As [`Self::acquire_buffer`], for host memory.
    pub fn acquire_host_buffer(&mut self, bytes: usize, direction: Direction) -> Result<HostBuffer> {
        let allocate = || self.submit_thread.lock_backend().allocate_host(bytes + PADDING_BYTES);
        self.pool.acquire_host_buffer(bytes, direction, allocate)
    }

    /// A buffer that holds `bytes` once the pending batch starts.
    pub fn upload_bytes(&mut self, bytes: &[u8]) -> Result<Buffer> {
        let (host, buffer) =
            (self.acquire_host_buffer(bytes.len(), Direction::Upload)?, self.acquire_buffer(bytes.len())?);
        // SAFETY: the host buffer has this size, and no batch holds it.
        unsafe { host.get_address().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        self.enqueue_upload(Upload::Host(host, buffer.clone()));
        Ok(buffer)
    }

    pub fn enqueue_upload(&mut self, upload: Upload) {
        self.pending_batch.uploads.push(upload);
    }

    pub fn enqueue_launch(&mut self, launch: KernelLaunch) {
        self.pending_launches.push(launch);
    }

    pub fn enqueue_download(&mut self, download: Download) {
        self.pending_batch.downloads.push(download);
    }

    fn end_serial_section(&mut self) {
        if !self.pending_launches.is_empty() {
            self.pending_batch.sections.push(Section::Serial(take(&mut self.pending_launches)));
        }
    }

    /// Calls `enqueue` for each item. The first item's launches may run concurrently with the others'.
    pub fn enqueue_concurrent<T>(&mut self, items: impl IntoIterator<Item = T>, mut enqueue: impl FnMut(&mut Self, T)) {
        let mut items = items.into_iter().peekable();
        let Some(first_item) = items.next() else { return };
        if items.peek().is_none() {
            return enqueue(self, first_item);
        }
        self.end_serial_section();
        enqueue(self, first_item);
        let first_launches = take(&mut self.pending_launches);
        items.for_each(|item| enqueue(self, item));
        self.pending_batch.sections.push(Section::Concurrent([first_launches, take(&mut self.pending_launches)]));
    }

    /// Later launches do not wait for those of `enqueue`, whose results are therefore valid only once the
    /// batch has completed. `enqueue` must not call [`Self::enqueue_concurrent`].
    pub fn enqueue_async<T>(&mut self, enqueue: impl FnOnce(&mut Self) -> T) -> T {
        self.end_serial_section();
        let result = enqueue(self);
        match self.pending_batch.sections.last_mut() {
            Some(Section::Async(launches)) => launches.append(&mut self.pending_launches),
            _ => self.pending_batch.sections.push(Section::Async(take(&mut self.pending_launches))),
        }
        result
    }

    pub fn enqueue_readback(&mut self, buffer: &Buffer) -> Result<Readback> {
        let host = self.acquire_host_buffer(buffer.bytes, Direction::Download)?;
        self.enqueue_download(Download::Host(buffer.clone(), host.clone()));
        Ok(Readback { host, batch: self.get_pending_batch_id() })
    }

    /// Panics unless the batch of `readback` has completed.
    pub fn get_readback_data<'a>(&self, readback: &'a Readback) -> &'a [u32] {
        assert!(self.is_complete(readback.batch), "the readback's batch has not completed");
        // SAFETY: the batch has filled the aligned buffer, and the pool does not reuse it while it is held.
        unsafe { std::slice::from_raw_parts(readback.host.get_address().cast(), readback.host.bytes / 4) }
    }

    /// The batch that work enqueued now will belong to.
    pub fn get_pending_batch_id(&self) -> BatchId {
        BatchId(self.submit_thread.get_submitted_count())
    }

    /// As of the last [`Self::poll`] or wait.
    pub fn is_complete(&self, batch: BatchId) -> bool {
        batch.0 < self.submit_thread.retired_count
    }

    pub fn submit(&mut self) -> Result<()> {
        self.end_serial_section();
        if self.pending_batch.is_empty() {
            return Ok(());
        }
        let mut batch = take(&mut self.pending_batch);
        if let Some(profile) = &mut self.profile {
            // The empty batch that remains takes this one's ID.
            run_profiled(&mut **self.submit_thread.lock_backend(), take(&mut batch), profile)?;
        }
        self.submit_thread.submit(batch)
    }

    /// Retires the batches that have completed.
    pub fn poll(&mut self) -> Result<()> {
        while self.submit_thread.retire_oldest(false)? {}
        Ok(())
    }

    /// Waits for the oldest running batch; false if there is none.
    pub fn wait_oldest(&mut self) -> Result<bool> {
        self.submit_thread.retire_oldest(true)
    }

    /// Submits the pending batch and waits for all batches.
    pub fn finish(&mut self) -> Result<()> {
        self.submit()?;
        while self.wait_oldest()? {}
        Ok(())
    }

    /// Enables profiling, and returns the times since the last call.
    pub fn take_profile(&mut self) -> Result<Profile> {
        self.finish()?;
        Ok(self.profile.replace(Profile::new()).unwrap_or_default())
    }
}
