//! Transfers frames between the caller's host or device memory and the library's buffers.

use anyhow::Result;

use super::host_copy::FrameCopier;
use crate::format::Format;
use crate::frame::{HostFrame, Input, Planes};
use crate::picture::DeviceFrame;
use crate::runtime::{Buffer, DeviceQueue, Direction, Download, HostBuffer, PitchedPlane, Upload};

/// The memory of an output frame.
pub enum OutputBuffer {
    Host(HostBuffer),
    Device(Buffer),
}

/// A pushed frame's unmodified samples, to which the residual is added on output.
pub struct SourceFrame {
    /// At most one of the two copies is released.
    on_device: Option<Buffer>,
    on_host: Option<HostBuffer>,
    pub format: Format,
    pub interlaced: bool,
}

impl SourceFrame {
    pub fn release_host_copy(&mut self) {
        self.on_host = None;
    }

    /// Has no effect without a host copy. The frame is then uploaded again on output.
    pub fn release_device_copy(&mut self) {
        self.on_device.take_if(|_| self.on_host.is_some());
    }

    pub fn get_device_frame(&self, queue: &mut DeviceQueue) -> Result<DeviceFrame> {
        let buffer = match &self.on_device {
            Some(buffer) => buffer.clone(),
            None => {
                let host = self.on_host.clone().expect("only one copy is released");
                let buffer = queue.acquire_buffer(self.format.get_frame_bytes())?;
                queue.enqueue_upload(Upload::Host(host, buffer.clone()));
                buffer
            }
        };
        Ok(DeviceFrame { buffer, format: self.format, interlaced: self.interlaced })
    }
}

pub struct Transfer {
    format: Format,
    /// `None` if the caller's frames are on the device.
    copier: Option<FrameCopier>,
}

impl Transfer {
    pub fn new(format: &Format, on_device: bool) -> Result<Self> {
        Ok(Self { format: *format, copier: (!on_device).then(|| FrameCopier::new(format)).transpose()? })
    }

    pub fn acquire_staging_frame(&self, queue: &mut DeviceQueue) -> Result<HostFrame> {
        let memory = queue.acquire_host_buffer(self.format.get_frame_bytes(), Direction::Upload)?;
        Ok(HostFrame { memory, format: self.format })
    }

    /// Borrowed planes must have been validated against the format. `overlapped_work` runs while they are copied.
    pub fn enqueue_upload(
        &self,
        queue: &mut DeviceQueue,
        input: Input,
        interlaced: bool,
        overlapped_work: impl FnOnce(&mut DeviceQueue) -> Result<()>,
    ) -> Result<SourceFrame> {
        let buffer = queue.acquire_buffer(self.format.get_frame_bytes())?;
        let upload = match (input, &self.copier) {
            (Input::Borrowed(planes), None) => {
                Upload::External(get_pitched_planes(&planes, &self.format), buffer.clone())
            }
            (Input::Borrowed(planes), Some(copier)) => {
                let staged = self.acquire_staging_frame(queue)?;
                let planes = (&planes.pointers[..], &staged.get_pointers()[..]);
                // SAFETY: the planes have been validated, and nothing else holds the staging frame.
                unsafe { copier.copy_frame(&self.format, planes, Direction::Upload, || overlapped_work(queue))? };
                Upload::Host(staged.memory, buffer.clone())
            }
            (Input::Owned(owned), _) => Upload::Host(owned.frame.memory, buffer.clone()),
        };
        let on_host = if let Upload::Host(host, _) = &upload { Some(host.clone()) } else { None };
        queue.enqueue_upload(upload);
        Ok(SourceFrame { on_device: Some(buffer), on_host, format: self.format, interlaced })
    }

    /// `destination` must be writable, and have been validated against `format`.
    pub fn copy_output(
        &self,
        queue: &mut DeviceQueue,
        buffer: OutputBuffer,
        format: &Format,
        destination: &Planes,
    ) -> Result<()> {
        match buffer {
            OutputBuffer::Host(memory) => {
                let copier = self.copier.as_ref().expect("frames are on the host");
                let frame = HostFrame { memory, format: *format };
                let planes = (&frame.get_pointers()[..], &destination.pointers[..]);
                // SAFETY: both frames have the output format, and `destination` is borrowed for this call.
                unsafe { copier.copy_frame(format, planes, Direction::Download, || Ok(())) }
            }
            OutputBuffer::Device(buffer) => {
                queue.enqueue_download(Download::External(buffer, get_pitched_planes(destination, format)));
                queue.submit()
            }
        }
    }
}

fn get_pitched_planes(planes: &Planes, format: &Format) -> Vec<PitchedPlane> {
    std::iter::zip(&planes.pointers, format.planes())
        .map(|(pointer, layout)| PitchedPlane {
            address: pointer.first as u64,
            stride: pointer.stride as usize,
            buffer_offset: layout.offset,
            buffer_stride: layout.stride,
            row_bytes: layout.row_bytes,
            row_count: layout.rows,
        })
        .collect()
}
