//! The portable back end, generic over CubeCL's runtimes. It runs a batch serially on one stream, and
//! copies each transfer once more on the host than the native back ends do.

use std::alloc::{Layout, alloc_zeroed, dealloc};
use std::pin::Pin;
use std::ptr::NonNull;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use anyhow::Result;
use cubecl::bytes::Bytes;
use cubecl::client::Client;
use cubecl::server::{CubeCount, Handle, IoError, KernelArguments, MetadataBindingInfo, ServerError};
use cubecl_common::device::Device;
use cubecl_environment::stream::StreamId;
use cubecl_runtime::runtime::Runtime;

use crate::error::{make_device_lost_error, make_out_of_memory_error, require, typed_error};
use crate::runtime::launch::configure_cubecl;
use crate::runtime::{
    Backend, Batch, Buffer, DeviceCandidate, DeviceInfo, DeviceMemory, Download, Fence, HostMemory, PADDING_BYTES,
    Upload,
};
use crate::sync::Mutex;

/// The devices that `cubecl-wgpu` finds through a graphics API.
#[cfg(feature = "wgpu")]
pub fn find_wgpu_devices(api: cubecl_wgpu::WgpuBackend, api_name: &str) -> Result<Vec<DeviceCandidate>> {
    use cubecl_wgpu::{WgpuDevice, WgpuDeviceKind, WgpuRuntime};
    let describe = |id| {
        let device = WgpuDevice::from_id(id);
        let (is_discrete, is_software) =
            (matches!(device.kind, WgpuDeviceKind::DiscreteGpu(_)), device.kind == WgpuDeviceKind::Cpu);
        DeviceCandidate { is_discrete, ..make_candidate::<WgpuRuntime>(&device, api_name, is_software) }
    };
    let kinds =
        [WgpuDeviceKind::DiscreteGpu, WgpuDeviceKind::IntegratedGpu, WgpuDeviceKind::VirtualGpu, WgpuDeviceKind::Other];
    let kinds = kinds.map(|kind| kind(0)).into_iter().chain([WgpuDeviceKind::Cpu]);
    let ids = kinds.flat_map(|kind| <WgpuRuntime>::enumerate_devices_like(WgpuDevice::new(kind).on(api).to_id()));
    let candidates: Vec<_> = ids.map(describe).collect();
    require!(!candidates.is_empty(), Device, "no {api_name} device found");
    Ok(candidates)
}

#[cfg(feature = "cubecl-cuda")]
pub fn find_cuda_devices() -> Result<Vec<DeviceCandidate>> {
    use cubecl_cuda::{CudaDevice, CudaRuntime};
    let describe = |id| make_candidate::<CudaRuntime>(&CudaDevice::from_id(id), "CubeCL CUDA", false);
    let candidates: Vec<_> = CudaRuntime::enumerate_all_devices().into_iter().map(describe).collect();
    require!(!candidates.is_empty(), Device, "no CUDA device found");
    Ok(candidates)
}

/// Starts the runtime's server for `device`, because only the server reports the device's name.
fn make_candidate<R: Runtime>(device: &R::Device, api_name: &str, is_software: bool) -> DeviceCandidate {
    configure_cubecl();
    let mut client = R::client(device);
    // SAFETY: by default each thread has its own stream. Every use of this client names this one instead.
    unsafe { client.set_stream(StreamId { value: 0 }) };
    let properties = client.properties();
    let info = DeviceInfo {
        name: format!("{} ({api_name})", properties.identity.name),
        is_software,
        max_buffer_bytes: properties.memory.max_page_size.min(i32::MAX as u64) as usize - 1024,
        // Metal and Direct3D report a minimum of 4 on every card. The self-test rejects a device that is narrower.
        subgroup_size: properties.hardware.plane_size_min.clamp(8, 32),
    };
    DeviceCandidate {
        name: info.name.clone(),
        is_discrete: true,
        open_backend: Box::new(move || Ok(Box::new(PortableBackend { client, info }) as _)),
    }
}

fn convert_error(error: ServerError) -> anyhow::Error {
    match error {
        ServerError::Unwritten { root, .. } => convert_error(*root),
        ServerError::Io(IoError::OutOfMemory { .. } | IoError::BufferTooBig { .. }) => make_out_of_memory_error(),
        error if error.is_device_poisoned() => make_device_lost_error(error),
        error => typed_error!(Device, "{error}"),
    }
}

/// Zero-initialized heap memory, with the alignment that the API promises for frames.
struct HeapMemory {
    address: NonNull<u8>,
    layout: Layout,
}

// SAFETY: it owns its allocation, and `HostMemory` leaves synchronization to its users.
unsafe impl Send for HeapMemory {}
// SAFETY: as above.
unsafe impl Sync for HeapMemory {}

impl HostMemory for HeapMemory {
    fn get_address(&self) -> *mut u8 {
        self.address.as_ptr()
    }
}

impl Drop for HeapMemory {
    fn drop(&mut self) {
        // SAFETY: it was allocated with this layout.
        unsafe { dealloc(self.address.as_ptr(), self.layout) };
    }
}

struct PortableBackend {
    client: Client,
    info: DeviceInfo,
}

/// The first `bytes` of `buffer`.
fn slice_handle(buffer: &Buffer, bytes: usize) -> Handle {
    let handle: &Handle = buffer.downcast();
    handle.clone().offset_start(buffer.offset as u64).offset_end(handle.size_in_used() - (buffer.offset + bytes) as u64)
}

impl Backend for PortableBackend {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn allocate(&mut self, bytes: usize, count: usize) -> Result<Vec<DeviceMemory>> {
        // Dedicated allocations are freed with their handles; pooled ones would outlive the stream.
        let allocate = |()| (0..count).map(|_| self.client.empty(bytes)).collect::<Vec<_>>();
        let handles = StreamId { value: 0 }.executes(|| self.client.memory_dedicated_allocation((), allocate));
        self.client.check(&handles).map_err(convert_error)?;
        Ok(handles.into_iter().map(|handle| Arc::new(handle) as _).collect())
    }

    fn allocate_host(&mut self, bytes: usize) -> Result<Arc<dyn HostMemory>> {
        let layout = Layout::from_size_align(bytes, 256)?;
        // SAFETY: `bytes` includes the padding, so it is not zero.
        let address = NonNull::new(unsafe { alloc_zeroed(layout) }).ok_or_else(make_out_of_memory_error)?;
        Ok(Arc::new(HeapMemory { address, layout }))
    }

    fn submit(&mut self, batch: &Batch) -> Result<Box<dyn Fence>> {
        require!(!batch.uses_caller_stream(), Internal, "external frames need the native CUDA back end");
        for upload in &batch.uploads {
            let (data, buffer): (&[u8], _) = match upload {
                Upload::Host(host, buffer) => {
                    // SAFETY: the batch holds the host buffer, so nothing writes it.
                    (unsafe { std::slice::from_raw_parts(host.get_address(), host.bytes) }, buffer)
                }
                Upload::Words(words, buffer) => (bytemuck::cast_slice(words), buffer),
                Upload::External(..) => unreachable!("rejected above"),
            };
            self.client.write(&slice_handle(buffer, data.len()), Bytes::from_bytes_vec(data.to_vec()));
        }
        for launch in batch.iter_launches() {
            let buffers = launch.arguments.bindings.iter().map(|binding| &binding.buffer);
            let bindings = buffers.map(|buffer| slice_handle(buffer, buffer.bytes + PADDING_BYTES).binding());
            let scalars = MetadataBindingInfo::custom(bytemuck::pod_collect_to_vec(&launch.arguments.scalars));
            let arguments = KernelArguments::new().with_buffers(bindings.collect()).with_info(scalars);
            let [x, y, z] = launch.workgroup_counts;
            self.client.launch(Box::new(launch.kernel.clone()), CubeCount::Static(x, y, z), arguments);
        }
        let (handles, destinations): (Vec<_>, Vec<_>) = (batch.downloads.iter())
            .map(|download| match download {
                Download::Host(buffer, host) => (slice_handle(buffer, host.bytes), host.clone()),
                Download::External(..) => unreachable!("rejected above"),
            })
            .unzip();
        let client = self.client.clone();
        let completion = async move {
            if handles.is_empty() {
                return client.sync().await;
            }
            for (data, host) in client.read_async(handles).await?.iter().zip(destinations) {
                // SAFETY: `data` is at least as long as the host buffer, which is unread until the fence is signaled.
                unsafe { host.get_address().copy_from_nonoverlapping(data[..host.bytes].as_ptr(), host.bytes) };
            }
            Ok(())
        };
        let fence = FutureFence(Mutex::new(Some(Box::pin(completion))));
        // The first poll enqueues the downloads, which must precede the next batch.
        fence.is_signaled()?;
        Ok(Box::new(fence))
    }
}

impl Drop for PortableBackend {
    fn drop(&mut self) {
        // Fails only on a lost device, which runs nothing.
        let _ = pollster::block_on(self.client.sync());
    }
}

type Completion = Pin<Box<dyn Future<Output = Result<(), ServerError>> + Send>>;

/// Holds `None` once the future has completed.
struct FutureFence(Mutex<Option<Completion>>);

impl Fence for FutureFence {
    fn is_signaled(&self) -> Result<bool> {
        let mut completion = self.0.lock();
        let Some(future) = completion.as_mut() else { return Ok(true) };
        let Poll::Ready(result) = future.as_mut().poll(&mut Context::from_waker(Waker::noop())) else {
            return Ok(false);
        };
        *completion = None;
        result.map(|()| true).map_err(convert_error)
    }

    fn wait_signaled(&self) -> Result<()> {
        self.0.lock().take().map_or(Ok(()), pollster::block_on).map_err(convert_error)
    }
}
