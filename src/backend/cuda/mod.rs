//! The native CUDA back end, with separate streams for uploads, launches and downloads.

mod compile;
mod context;

use std::collections::HashMap;
use std::ffi::c_void;
use std::ptr::{from_ref, null_mut};
use std::sync::Arc;

use anyhow::Result;
use cudarc::driver::sys::{self, CUdevice_attribute, CUmemorytype, CUresult};

use crate::backend::codegen::compile_missing;
use crate::error::require;
use crate::options::CudaTarget;
use crate::runtime::{
    Backend, Batch, Buffer, DeviceCandidate, DeviceInfo, DeviceMemory, Direction, Download, Fence, HostMemory,
    KernelKey, KernelLaunch, PitchedPlane, Section, Upload, WORKGROUP_SIZE,
};
use compile::{LoadedKernel, compile_kernel, load_kernel};
use context::{Context, DriverHandle, check_status, driver, get_device_name, read_output};

type PinnedMemory = DriverHandle<*mut c_void>;
type Stream = DriverHandle<sys::CUstream>;
type Event = DriverHandle<sys::CUevent>;

/// A range of an allocation.
struct Memory {
    allocation: Arc<DriverHandle<sys::CUdeviceptr>>,
    offset: usize,
}

/// All CUDA devices, or only the one of the caller's context.
pub fn find_devices(target: Option<CudaTarget>) -> Result<Vec<DeviceCandidate>> {
    // SAFETY: only tries to load NVIDIA's libraries; cudarc would panic without them.
    let (has_driver, has_compiler) = unsafe {
        let has_driver = sys::is_culib_present();
        (has_driver, has_driver && cudarc::nvrtc::sys::is_culib_present())
    };
    require!(has_driver, Device, "no NVIDIA driver (libcuda) is installed");
    require!(
        has_compiler,
        Device,
        "the driver is installed but NVRTC is not; install libnvrtc, or filter frames in host memory with device=vulkan"
    );

    // The probes unload what they load, and NVRTC leaks at each unload. This call keeps it loaded.
    // SAFETY: the probe has found the library.
    unsafe { cudarc::nvrtc::sys::culib() };

    // SAFETY: queries that fill their result; `CudaTarget` promises a live context.
    let devices = unsafe {
        driver!(cuInit(0))?;
        if let Some(target) = target {
            let _guard = Context::adopt(target.context as _).enter()?;
            vec![read_output(|device| driver!(cuCtxGetDevice(device)))?]
        } else {
            let count = read_output(|count| driver!(cuDeviceGetCount(count)))?;
            (0..count).map(|index| read_output(|device| driver!(cuDeviceGet(device, index)))).collect::<Result<_>>()?
        }
    };
    require!(!devices.is_empty(), Device, "the driver reports no CUDA device");
    let make_candidate = |device| {
        let name = format!("{} (CUDA)", get_device_name(device)?);
        // Kernels index 16-bit samples with 31 bits.
        let max_buffer_bytes = u32::MAX as usize - 1023;
        let info = DeviceInfo { name: name.clone(), is_software: false, max_buffer_bytes, subgroup_size: 32 };
        let open_backend = Box::new(move || Ok(Box::new(CudaBackend::open(device, target, info)?) as _));
        Ok(DeviceCandidate { name, is_discrete: true, open_backend })
    };
    devices.into_iter().map(make_candidate).collect()
}

struct CudaBackend {
    info: DeviceInfo,
    context: Context,
    architecture: i32,
    target: Option<CudaTarget>,
    upload: Stream,
    compute: Stream,
    concurrent: Stream,
    asynchronous: Stream,
    download: Stream,
    /// Orders one stream after another. A wait captures the event's latest record, so one event is enough.
    sync_event: Event,
    kernels: HashMap<KernelKey, LoadedKernel>,
}

impl HostMemory for PinnedMemory {
    fn get_address(&self) -> *mut u8 {
        self.raw.cast()
    }
}

fn create_event(context: Context) -> Result<Event> {
    let flags = sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as u32;
    // SAFETY: a matching pair of calls.
    unsafe { DriverHandle::new(context, |event| driver!(cuEventCreate(event, flags)), sys::cuEventDestroy_v2) }
}

fn get_device_address(buffer: &Buffer) -> sys::CUdeviceptr {
    let memory: &Memory = buffer.downcast();
    memory.allocation.raw + (memory.offset + buffer.offset) as u64
}

impl CudaBackend {
    fn open(device: sys::CUdevice, target: Option<CudaTarget>, info: DeviceInfo) -> Result<Self> {
        let context = match target {
            // SAFETY: `CudaTarget` guarantees that the context outlives the back end.
            Some(target) => unsafe { Context::adopt(target.context as _) },
            None => Context::primary(device)?,
        };
        // SAFETY: the query fills its result.
        let get_attribute =
            |attribute_id| unsafe { read_output(|value| driver!(cuDeviceGetAttribute(value, attribute_id, device))) };
        let major = get_attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let minor = get_attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        let flags = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        // SAFETY: a matching pair of calls.
        let create_stream = |priority| unsafe {
            let create = |raw| driver!(cuStreamCreateWithPriority(raw, flags, priority));
            DriverHandle::new(context, create, sys::cuStreamDestroy_v2)
        };
        Ok(Self {
            info,
            architecture: major * 10 + minor,
            target,
            upload: create_stream(0)?,
            compute: create_stream(0)?,
            concurrent: create_stream(0)?,
            // High priority: it runs a long chain of small kernels, which should not wait behind large ones.
            asynchronous: create_stream(-1)?,
            download: create_stream(0)?,
            sync_event: create_event(context)?,
            kernels: HashMap::new(),
            context,
        })
    }

    fn get_caller_stream(&self) -> sys::CUstream {
        self.target.expect("external frames require a CudaTarget").stream as _
    }

    /// Makes later work on `consumer` wait for the work enqueued so far on `producer`.
    fn add_stream_dependency(&self, producer: sys::CUstream, consumer: sys::CUstream) -> Result<()> {
        // SAFETY: live handles of the current context.
        unsafe {
            driver!(cuEventRecord(self.sync_event.raw, producer))?;
            driver!(cuStreamWaitEvent(consumer, self.sync_event.raw, 0))
        }
    }

    fn enqueue_uploads(&self, uploads: &[Upload]) -> Result<()> {
        let (upload_stream, compute_stream) = (self.upload.raw, self.compute.raw);
        for upload in uploads {
            // SAFETY: copies lie within their buffers, which the batch holds until it has completed.
            unsafe {
                match upload {
                    Upload::Host(host, buffer) => {
                        let (source, destination) = (host.get_address().cast(), get_device_address(buffer));
                        driver!(cuMemcpyHtoDAsync_v2(destination, source, host.bytes, upload_stream))?
                    }
                    Upload::Words(words, buffer) => {
                        let (source, destination) = (words.as_ptr().cast(), get_device_address(buffer));
                        driver!(cuMemcpyHtoDAsync_v2(destination, source, words.len() * 4, compute_stream))?
                    }
                    Upload::External(planes, buffer) => {
                        self.copy_external(planes, buffer, Direction::Upload)?;
                        self.add_stream_dependency(self.get_caller_stream(), compute_stream)?
                    }
                }
            }
        }
        if uploads.iter().any(|upload| matches!(upload, Upload::Host(..))) {
            self.add_stream_dependency(upload_stream, compute_stream)?;
        }
        Ok(())
    }

    fn enqueue_section(&self, section: &Section) -> Result<()> {
        let (compute, concurrent, asynchronous) = (self.compute.raw, self.concurrent.raw, self.asynchronous.raw);
        let launch_all = |launches: &[KernelLaunch], stream| {
            launches.iter().try_for_each(|launch| self.launch_kernel(launch, stream))
        };
        match section {
            Section::Serial(launches) => launch_all(launches, compute),
            Section::Concurrent([first, second]) => {
                self.add_stream_dependency(compute, concurrent)?;
                launch_all(first, compute)?;
                launch_all(second, concurrent)?;
                self.add_stream_dependency(concurrent, compute)
            }
            Section::Async(launches) => {
                self.add_stream_dependency(compute, asynchronous)?;
                launch_all(launches, asynchronous)?;
                self.add_stream_dependency(asynchronous, self.download.raw)
            }
        }
    }

    fn enqueue_download(&self, download: &Download) -> Result<()> {
        match download {
            Download::Host(buffer, host) => {
                let (source, destination) = (get_device_address(buffer), host.get_address().cast());
                // SAFETY: the copy lies within its buffers, which the batch holds until it has completed.
                unsafe { driver!(cuMemcpyDtoHAsync_v2(destination, source, host.bytes, self.download.raw)) }
            }
            Download::External(buffer, planes) => {
                self.copy_external(planes, buffer, Direction::Download)?;
                self.add_stream_dependency(self.get_caller_stream(), self.download.raw)
            }
        }
    }

    fn launch_kernel(&self, launch: &KernelLaunch, stream: sys::CUstream) -> Result<()> {
        let arguments = &launch.arguments;
        let addresses: Vec<_> = arguments.bindings.iter().map(|binding| get_device_address(&binding.buffer)).collect();
        let buffers = addresses.iter().map(|address| from_ref(address).cast());
        let mut pointers: Vec<*const c_void> = buffers.chain([arguments.scalars.as_ptr().cast()]).collect();
        let [x, y, z] = launch.workgroup_counts;
        let (function, parameters) = (self.kernels[&launch.kernel.key].function, pointers.as_mut_ptr().cast());
        // SAFETY: CubeCL's kernels take their buffers in order, then one struct of scalars.
        unsafe { driver!(cuLaunchKernel(function, x, y, z, WORKGROUP_SIZE, 1, 1, 0, stream, parameters, null_mut())) }
    }

    /// Copies on the caller's stream, which orders the copy with the caller's own work.
    fn copy_external(&self, planes: &[PitchedPlane], buffer: &Buffer, direction: Direction) -> Result<()> {
        for plane in planes {
            let external = (plane.address, plane.stride);
            let internal = (get_device_address(buffer) + plane.buffer_offset as u64, plane.buffer_stride);
            let (from, to) = if direction == Direction::Upload { (external, internal) } else { (internal, external) };
            let copy = sys::CUDA_MEMCPY2D {
                srcXInBytes: 0,
                srcY: 0,
                srcMemoryType: CUmemorytype::CU_MEMORYTYPE_DEVICE,
                srcHost: null_mut(),
                srcDevice: from.0,
                srcArray: null_mut(),
                srcPitch: from.1,
                dstXInBytes: 0,
                dstY: 0,
                dstMemoryType: CUmemorytype::CU_MEMORYTYPE_DEVICE,
                dstHost: null_mut(),
                dstDevice: to.0,
                dstArray: null_mut(),
                dstPitch: to.1,
                WidthInBytes: plane.row_bytes,
                Height: plane.row_count,
            };
            // SAFETY: the caller of `Planes::from_raw` guarantees the external rows; the others lie within `buffer`.
            unsafe { driver!(cuMemcpy2DAsync_v2(&copy, self.get_caller_stream()))? };
        }
        Ok(())
    }
}

impl Backend for CudaBackend {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn allocate(&mut self, bytes: usize, count: usize) -> Result<Vec<DeviceMemory>> {
        // The driver rounds each allocation up to 2 MiB, which would waste a quarter of a 1080p frame.
        let step = bytes.next_multiple_of(256);
        // SAFETY: a matching pair of calls.
        let allocation = Arc::new(unsafe {
            let create = |raw| driver!(cuMemAlloc_v2(raw, step * (count - 1) + bytes));
            DriverHandle::new(self.context, create, sys::cuMemFree_v2)?
        });
        let get_range = |index| Arc::new(Memory { allocation: allocation.clone(), offset: index * step }) as _;
        Ok((0..count).map(get_range).collect())
    }

    fn allocate_host(&mut self, bytes: usize) -> Result<Arc<dyn HostMemory>> {
        // SAFETY: a matching pair of calls.
        let memory: PinnedMemory = unsafe {
            DriverHandle::new(self.context, |raw| driver!(cuMemHostAlloc(raw, bytes, 0)), sys::cuMemFreeHost)?
        };
        Ok(Arc::new(memory))
    }

    fn submit(&mut self, batch: &Batch) -> Result<Box<dyn Fence>> {
        let compile = |launch: &KernelLaunch| compile_kernel(self.architecture, &launch.kernel);
        compile_missing(&mut self.kernels, batch, compile, |key, code| load_kernel(self.context, key, &code))?;
        let _guard = self.context.enter()?;
        self.enqueue_uploads(&batch.uploads)?;
        batch.sections.iter().try_for_each(|section| self.enqueue_section(section))?;
        self.add_stream_dependency(self.compute.raw, self.download.raw)?;
        batch.downloads.iter().try_for_each(|download| self.enqueue_download(download))?;
        let fence = create_event(self.context)?;
        // SAFETY: live handles of the current context.
        unsafe { driver!(cuEventRecord(fence.raw, self.download.raw))? };
        Ok(Box::new(fence))
    }
}

impl Fence for Event {
    fn is_signaled(&self) -> Result<bool> {
        let _guard = self.context.enter()?;
        // SAFETY: a live event of the current context.
        match unsafe { sys::cuEventQuery(self.raw) } {
            CUresult::CUDA_ERROR_NOT_READY => Ok(false),
            status => check_status("cuEventQuery", status).map(|()| true),
        }
    }

    fn wait_signaled(&self) -> Result<()> {
        let _guard = self.context.enter()?;
        // SAFETY: a live event of the current context.
        unsafe { driver!(cuEventSynchronize(self.raw)) }
    }
}

impl Drop for CudaBackend {
    fn drop(&mut self) {
        // Running work still uses memory and code that are about to be freed.
        if let Ok(_guard) = self.context.enter() {
            for stream in [&self.upload, &self.compute, &self.concurrent, &self.asynchronous, &self.download] {
                // SAFETY: a live stream of the current context.
                unsafe { sys::cuStreamSynchronize(stream.raw) };
            }
        }
    }
}
