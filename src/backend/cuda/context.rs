//! A CUDA context, and driver objects that are freed inside it.

use std::ffi::CStr;
use std::mem::MaybeUninit;

use anyhow::Result;
use cudarc::driver::sys::{self, CUresult};

use crate::error::{make_device_lost_error, make_out_of_memory_error, typed_error};

/// Calls the driver and turns its status into an error that names the call.
macro_rules! driver {
    ($function:ident($($argument:expr),*)) => {
        $crate::backend::cuda::context::check_status(stringify!($function), cudarc::driver::sys::$function($($argument),*))
    };
}
pub(super) use driver;

pub fn check_status(call: &str, status: CUresult) -> Result<()> {
    match status {
        CUresult::CUDA_SUCCESS => Ok(()),
        CUresult::CUDA_ERROR_OUT_OF_MEMORY => Err(make_out_of_memory_error().context(call.to_owned())),
        // After these, every call in the context fails.
        CUresult::CUDA_ERROR_LAUNCH_FAILED
        | CUresult::CUDA_ERROR_LAUNCH_TIMEOUT
        | CUresult::CUDA_ERROR_ILLEGAL_ADDRESS
        | CUresult::CUDA_ERROR_ILLEGAL_INSTRUCTION
        | CUresult::CUDA_ERROR_ECC_UNCORRECTABLE
        | CUresult::CUDA_ERROR_UNKNOWN => Err(make_device_lost_error(format_args!("{status:?} in {call}"))),
        status => Err(typed_error!(Device, "{call} failed with {status:?}")),
    }
}

/// The value that a driver call writes through a pointer.
///
/// # Safety
/// `call` must fill the value whenever it succeeds.
pub unsafe fn read_output<T>(call: impl FnOnce(*mut T) -> Result<()>) -> Result<T> {
    let mut value = MaybeUninit::uninit();
    call(value.as_mut_ptr())?;
    // SAFETY: the call succeeded.
    Ok(unsafe { value.assume_init() })
}

pub fn get_device_name(device: sys::CUdevice) -> Result<String> {
    let mut name = [0u8; 256];
    // SAFETY: the driver writes at most the given length.
    unsafe { driver!(cuDeviceGetName(name.as_mut_ptr().cast(), 255, device))? };
    Ok(CStr::from_bytes_until_nul(&name)?.to_string_lossy().into_owned())
}

/// A device's primary context, or the caller's.
#[derive(Clone, Copy)]
pub struct Context {
    raw: sys::CUcontext,
}

// SAFETY: the driver lets any thread use a context.
unsafe impl Send for Context {}
// SAFETY: as above.
unsafe impl Sync for Context {}

impl Context {
    /// Never released, as in CUDA's own runtime: recreating it takes tenths of a second.
    pub fn primary(device: sys::CUdevice) -> Result<Self> {
        // SAFETY: the call fills the handle.
        let raw = unsafe { read_output(|raw| driver!(cuDevicePrimaryCtxRetain(raw, device)))? };
        Ok(Self { raw })
    }

    /// # Safety
    /// `raw` must be a context that outlives the result.
    pub unsafe fn adopt(raw: sys::CUcontext) -> Self {
        Self { raw }
    }

    /// Makes the context current on this thread until the guard drops.
    pub fn enter(&self) -> Result<ContextGuard> {
        // SAFETY: the context is alive.
        unsafe { driver!(cuCtxPushCurrent_v2(self.raw))? };
        Ok(ContextGuard(()))
    }
}

pub struct ContextGuard(());

impl Drop for ContextGuard {
    fn drop(&mut self) {
        // SAFETY: balances the push in `enter`.
        unsafe { sys::cuCtxPopCurrent_v2(&mut std::ptr::null_mut()) };
    }
}

/// A driver handle with the call that frees it.
pub struct DriverHandle<T: Copy> {
    pub raw: T,
    free: unsafe fn(T) -> CUresult,
    pub context: Context,
}

// SAFETY: driver handles are not tied to a thread.
unsafe impl<T: Copy> Send for DriverHandle<T> {}
// SAFETY: as above; the driver does its own locking.
unsafe impl<T: Copy> Sync for DriverHandle<T> {}

impl<T: Copy> DriverHandle<T> {
    /// # Safety
    /// `create` must fill in a handle that `free` frees.
    pub unsafe fn new(
        context: Context,
        create: impl FnOnce(*mut T) -> Result<()>,
        free: unsafe fn(T) -> CUresult,
    ) -> Result<Self> {
        let _guard = context.enter()?;
        // SAFETY: guaranteed by the caller.
        Ok(Self { raw: unsafe { read_output(create)? }, free, context })
    }
}

impl<T: Copy> Drop for DriverHandle<T> {
    fn drop(&mut self) {
        if let Ok(_guard) = self.context.enter() {
            // SAFETY: the handle is owned, and is freed once.
            unsafe { (self.free)(self.raw) };
        }
    }
}
