//! Lists devices in order of preference, and opens the first that works.

use std::sync::OnceLock;

use anyhow::{Context, Result};

use super::self_test::run_self_test;
use crate::backend;
use crate::error::{ErrorKind, TypedError, require, typed_error};
use crate::options::{CudaTarget, DeviceKind, LogLevel, Options};
use crate::panic::catch_panic;
use crate::runtime::{DeviceCandidate, DeviceQueue};

/// A device that the options can name.
#[derive(Clone, Debug)]
pub struct Device {
    /// Its value for the `device` option.
    pub backend: &'static str,
    /// Its value for the `gpu` option.
    pub index: usize,
    /// Its display name.
    pub name: String,
}

/// A device, or the reason why a back end has none.
pub type Candidate = Result<(Device, DeviceCandidate)>;

/// Every device in the order that `device=auto` tries them, and for each back end that has none,
/// the reason.
pub fn devices() -> Vec<Result<Device>> {
    find_candidates(DeviceKind::Auto, None, None).map(|candidate| Ok(candidate?.0)).collect()
}

/// Lazy, because initializing a driver is slow.
pub fn find_candidates(
    kind: DeviceKind,
    index: Option<usize>,
    cuda: Option<CudaTarget>,
) -> impl Iterator<Item = Candidate> {
    use DeviceKind::{Auto, Cpu, Cuda, Dx12, Metal, Vulkan};
    let kinds = match kind {
        _ if cuda.is_some() => vec![Cuda],
        Auto if cfg!(target_vendor = "apple") => vec![Metal, Cpu],
        Auto if cfg!(windows) => vec![Cuda, Vulkan, Dx12, Cpu],
        Auto => vec![Cuda, Vulkan, Cpu],
        kind => vec![kind],
    };
    let index = index.filter(|_| cuda.is_none());
    kinds.into_iter().flat_map(move |kind| {
        match catch_panic(|| rank_devices(kind, enumerate_devices(kind, cuda)?, index)) {
            Ok(candidates) => candidates,
            Err(error) => vec![Err(error.context(<&str>::from(kind)))],
        }
    })
}

/// A driver's threads do not exist in a forked child, whose calls would wait for them forever.
fn require_not_forked(kind: DeviceKind) -> Result<()> {
    // The process that first loaded CUDA, and the one that first loaded any other driver.
    static PROCESS_IDS: [OnceLock<u32>; 2] = [const { OnceLock::new() }; 2];
    let is_cuda = matches!(kind, DeviceKind::Cuda | DeviceKind::CubeclCuda);
    let is_same_process = *PROCESS_IDS[usize::from(!is_cuda)].get_or_init(std::process::id) == std::process::id();
    require!(is_same_process, Device, "its driver was loaded before fork(); fork before the first open, or exec");
    Ok(())
}

#[cfg_attr(not(feature = "cuda"), expect(unused_variables))]
fn enumerate_devices(kind: DeviceKind, cuda: Option<CudaTarget>) -> Result<Vec<DeviceCandidate>> {
    #[cfg(feature = "wgpu")]
    use {backend::portable::find_wgpu_devices, cubecl_wgpu::WgpuBackend};
    require_not_forked(kind)?;
    require!(kind != DeviceKind::Metal || cfg!(target_vendor = "apple"), Device, "needs macOS");
    require!(kind != DeviceKind::Dx12 || cfg!(windows), Device, "needs Windows");
    match kind {
        #[cfg(feature = "cuda")]
        DeviceKind::Cuda => backend::cuda::find_devices(cuda),
        #[cfg(feature = "wgpu")]
        DeviceKind::Vulkan | DeviceKind::Cpu => backend::vulkan::find_devices(kind == DeviceKind::Cpu),
        #[cfg(feature = "wgpu")]
        DeviceKind::Metal => find_wgpu_devices(WgpuBackend::Metal, "Metal"),
        #[cfg(feature = "wgpu")]
        DeviceKind::Dx12 => find_wgpu_devices(WgpuBackend::Dx12, "Direct3D 12"),
        #[cfg(feature = "wgpu")]
        DeviceKind::Wgpu => find_wgpu_devices(WgpuBackend::Auto, "wgpu"),
        // CubeCL's runtime panics on another thread if the driver or NVRTC is missing.
        #[cfg(feature = "cubecl-cuda")]
        DeviceKind::CubeclCuda => {
            backend::cuda::find_devices(None).and_then(|_| backend::portable::find_cuda_devices())
        }
        _ => Err(typed_error!(Device, "not enabled in this build of the library")),
    }
}

fn rank_devices(kind: DeviceKind, devices: Vec<DeviceCandidate>, selected: Option<usize>) -> Result<Vec<Candidate>> {
    let last_index = devices.len() - 1;
    if let Some(index) = selected {
        require!(index <= last_index, Device, "there is no gpu={index}; valid indices are 0 to {last_index}");
    }
    let mut devices: Vec<_> = devices.into_iter().enumerate().collect();
    devices.retain(|(index, _)| selected.is_none_or(|selected| selected == *index));
    devices.sort_by_key(|(_, candidate)| !candidate.is_discrete);
    let describe = |(index, candidate): (usize, DeviceCandidate)| {
        Ok((Device { backend: kind.into(), index, name: candidate.name.clone() }, candidate))
    };
    Ok(devices.into_iter().map(describe).collect())
}

pub fn open_device(candidate: DeviceCandidate) -> Result<DeviceQueue> {
    let mut queue = DeviceQueue::new((candidate.open_backend)()?)?;
    run_self_test(&mut queue)?;
    Ok(queue)
}

/// Opens the first candidate on which `build` succeeds, and logs the selection. `kind` is the `device` option.
pub fn open_first_working<T>(
    candidates: impl Iterator<Item = Candidate>,
    options: &Options,
    kind: DeviceKind,
    build: impl Fn(&mut DeviceQueue) -> Result<T>,
) -> Result<(DeviceQueue, T)> {
    let mut errors: Vec<anyhow::Error> = Vec::new();
    for candidate in candidates {
        let failure_level = if candidate.is_ok() { LogLevel::Warning } else { LogLevel::Info };
        let result = candidate.and_then(|(device, candidate)| {
            let open_and_build = || {
                let mut queue = open_device(candidate)?;
                let built = build(&mut queue)?;
                queue.finish()?;
                Ok((queue, built))
            };
            catch_panic(open_and_build).context(device.name)
        });
        match result {
            Ok((queue, built)) => {
                let name = &queue.info().name;
                if queue.info().is_software && kind == DeviceKind::Auto {
                    options
                        .log(LogLevel::Warning, &format!("no GPU is usable, so this runs slowly on the CPU: {name}"));
                } else {
                    options.log(LogLevel::Info, &format!("using {name}"));
                }
                return Ok((queue, built));
            }
            Err(error) => {
                options.log(failure_level, &format!("skipping {error:#}"));
                errors.push(error);
            }
        }
    }
    let is_out_of_memory = errors.iter().any(|error| ErrorKind::of(error) == ErrorKind::Memory);
    let reasons: Vec<_> = errors.iter().map(|error| format!("[{error:#}]")).collect();
    let kind = if is_out_of_memory { ErrorKind::Memory } else { ErrorKind::Device };
    Err(TypedError { kind, message: format!("no device can be used: {}", reasons.join(" ")) }.into())
}
