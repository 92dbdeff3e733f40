//! The device under test, and blocking transfers to and from it.

use anyhow::Result;
use bytemuck::Pod;

use crate::device::{Device, find_candidates, open_device};
use crate::options::Config;
use crate::runtime::{Backend, Buffer, DeviceCandidate, DeviceQueue, Direction, Upload};
use crate::{Denoiser, Format, Options, OutputFrame, Planes, Properties, Pulled};

/// The first device that the `device` option in `AVDENOISE_TEST_DEVICE` selects.
pub fn find_test_device() -> DeviceCandidate {
    let name = std::env::var("AVDENOISE_TEST_DEVICE").unwrap_or_else(|_| "auto".into());
    let mut candidates = find_candidates(name.parse().unwrap(), None, None);
    candidates.find_map(Result::ok).unwrap_or_else(|| panic!("device={name} finds no device")).1
}

pub fn open_test_queue() -> DeviceQueue {
    open_device(find_test_device()).unwrap()
}

/// Filters `frames`, whose planes are samples with a stride, with the default options. Fails if one is missing.
pub fn denoise_frames<B: Backend + 'static>(
    open_backend: impl FnOnce() -> Result<B> + 'static,
    format: &Format,
    frames: &[[(Vec<u8>, usize); 3]],
    interlaced: bool,
) -> (Denoiser, Vec<OutputFrame>) {
    let open_backend = Box::new(|| Ok(Box::new(open_backend()?) as _));
    let device = Device { backend: "test", index: 0, name: String::new() };
    let candidates =
        std::iter::once(Ok((device, DeviceCandidate { name: String::new(), is_discrete: false, open_backend })));
    let (options, mut denoised) = (Options::default(), Vec::new());
    let mut denoiser =
        Denoiser::open_among(candidates, &options, format, Config::new(&options, format).unwrap()).unwrap();
    for frame in frames {
        let planes = Planes::new(frame.iter().map(|(samples, stride)| (&samples[..], *stride)));
        denoiser.push(planes.into(), None, Properties { interlaced, ..Default::default() }).unwrap();
    }
    denoiser.flush().unwrap();
    while let Pulled::Frame(frame) = denoiser.pull(true).unwrap() {
        denoised.push(frame);
    }
    assert_eq!(denoised.len(), frames.len());
    (denoiser, denoised)
}

pub fn read_buffer<T: Pod>(queue: &mut DeviceQueue, buffer: &Buffer) -> Vec<T> {
    let readback = queue.enqueue_readback(buffer).unwrap();
    queue.finish().unwrap();
    bytemuck::cast_slice(queue.get_readback_data(&readback)).to_vec()
}

/// `values` must be as large as the buffer.
pub fn write_buffer<T: Pod>(queue: &mut DeviceQueue, buffer: &Buffer, values: &[T]) {
    // The read also submits enqueued launches, which the upload would otherwise precede.
    assert_eq!(read_buffer::<T>(queue, buffer).len(), values.len());
    let bytes: &[u8] = bytemuck::cast_slice(values);
    let host = queue.acquire_host_buffer(bytes.len(), Direction::Upload).unwrap();
    // SAFETY: the host buffer has this size, and no batch holds it.
    unsafe { host.get_address().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
    queue.enqueue_upload(Upload::Host(host, buffer.clone()));
    queue.finish().unwrap();
}

pub fn upload_values<T: Pod>(queue: &mut DeviceQueue, values: &[T]) -> Buffer {
    let buffer = queue.allocate_zeroed(size_of_val(values) / 4).unwrap();
    write_buffer(queue, &buffer, values);
    buffer
}
