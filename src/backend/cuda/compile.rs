//! From a CubeCL kernel to a loaded CUDA function.

use std::ffi::{CStr, CString};

use anyhow::Result;
use cudarc::driver::sys;
use cudarc::nvrtc;

use super::context::{Context, DriverHandle, driver, read_output};
use crate::backend::codegen::generate_cuda;
use crate::error::typed_error;
use crate::runtime::launch::Kernel;
use crate::runtime::{CacheEntry, KernelKey};

pub struct LoadedKernel {
    pub function: sys::CUfunction,
    _module: DriverHandle<sys::CUmodule>,
}

// SAFETY: the function lives as long as its module, and any thread may launch it.
unsafe impl Send for LoadedKernel {}

/// `architecture` is the compute capability times ten.
pub fn compile_kernel(architecture: i32, kernel: &Kernel) -> Result<Vec<u8>> {
    let flags = [format!("--gpu-architecture=sm_{architecture}"), "--use_fast_math".into()];
    // Part of the cache key, because a driver can reject the code of a newer NVRTC.
    let (mut major, mut minor) = (0, 0);
    // SAFETY: the call fills both values.
    unsafe { nvrtc::sys::nvrtcVersion(&mut major, &mut minor).result()? };
    let generate = || compile_cubin(&CString::new(generate_cuda(kernel)?)?, &flags);
    CacheEntry::load_or_generate(kernel.key, (&flags, major, minor), generate)
}

/// Not for the compiler threads: the driver leaks 560 bytes for each thread that has called it.
pub fn load_kernel(context: Context, key: KernelKey, code: &[u8]) -> Result<LoadedKernel> {
    let name = CString::new(key.get_entry_point())?;
    let _guard = context.enter()?;
    // SAFETY: `code` is NVRTC's output, checksummed if it was stored; both calls fill their handle.
    unsafe {
        let create = |module| driver!(cuModuleLoadData(module, code.as_ptr().cast()));
        let module = DriverHandle::new(context, create, sys::cuModuleUnload)?;
        let function = read_output(|function| driver!(cuModuleGetFunction(function, module.raw, name.as_ptr())))?;
        Ok(LoadedKernel { function, _module: module })
    }
}

fn compile_cubin(source: &CStr, flags: &[String]) -> Result<Vec<u8>> {
    let program = nvrtc::result::create_program(source, None)?;
    // SAFETY: the program lives until the end of this block, and `code` has the size that NVRTC asks for.
    unsafe {
        let code = nvrtc::result::compile_program(program, flags).and_then(|()| {
            let mut size = 0;
            nvrtc::sys::nvrtcGetCUBINSize(program, &mut size).result()?;
            let mut code = vec![0u8; size];
            nvrtc::sys::nvrtcGetCUBIN(program, code.as_mut_ptr().cast()).result()?;
            Ok(code)
        });
        let log = nvrtc::result::get_program_log(program).unwrap_or_default();
        nvrtc::result::destroy_program(program)?;
        code.map_err(|nvrtc::result::NvrtcError(status)| {
            let log = String::from_utf8_lossy(bytemuck::cast_slice(&log));
            let log = log.trim_end_matches('\0');
            typed_error!(Device, "NVRTC failed with {status:?}; it may not support this GPU: {log}")
        })
    }
}
