//! Options, set by key.

use libc::{c_char, c_void};

use super::boundary::{avdenoise_status, destroy_handle, guard_ok, read_c_string, require_non_null, to_c_string};
use crate::{LogLevel, Options};

/// Something that the user may want to fix, such as running without a GPU.
pub const AVDENOISE_LOG_WARNING: i32 = 1;
/// What the library chose.
pub const AVDENOISE_LOG_INFO: i32 = 2;

/// Receives one line of text, without a newline, that is valid only during the call.
pub type avdenoise_log_callback = Option<unsafe extern "C" fn(opaque: *mut c_void, level: i32, message: *const c_char)>;

/// A set of options. Several threads may open contexts from one, while none changes it.
pub struct avdenoise_options(pub(super) Options);

/// New options, all at their defaults. Free them with avdenoise_options_free().
#[unsafe(no_mangle)]
pub extern "C" fn avdenoise_options_new() -> Box<avdenoise_options> {
    Box::new(avdenoise_options(Options::default()))
}

/// Frees options and clears the handle. Contexts opened from them are not affected.
#[unsafe(no_mangle)]
pub extern "C" fn avdenoise_options_free(options: Option<&mut Option<Box<avdenoise_options>>>) {
    destroy_handle(options);
}

/// Sets an option from text, such as "strength" to "1.5". docs/options.md lists them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn avdenoise_options_set(
    options: Option<&mut avdenoise_options>,
    key: *const c_char,
    value: *const c_char,
) -> avdenoise_status {
    // SAFETY: the caller passes C strings or null.
    guard_ok(|| unsafe {
        let avdenoise_options(options) = require_non_null(options, "options")?;
        let key = read_c_string(key, "key")?;
        #[cfg(unix)]
        if key == "grain_table" && !value.is_null() {
            use std::os::unix::ffi::OsStrExt;
            options.set_grain_table(std::ffi::OsStr::from_bytes(std::ffi::CStr::from_ptr(value).to_bytes()).as_ref());
            return Ok(());
        }
        options.set(key, read_c_string(value, "value")?).map(drop)
    })
}

/// Sends the library's few messages to a callback, or nowhere if it is NULL, as by default.
/// It is called only from inside avdenoise_open(), on the calling thread.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn avdenoise_options_set_log(
    options: Option<&mut avdenoise_options>,
    callback: avdenoise_log_callback,
    opaque: *mut c_void,
) -> avdenoise_status {
    let opaque = opaque as usize;
    guard_ok(|| {
        require_non_null(options, "options")?.0.set_logger(move |level, message| {
            let level = if level == LogLevel::Warning { AVDENOISE_LOG_WARNING } else { AVDENOISE_LOG_INFO };
            if let Some(callback) = callback {
                // SAFETY: the caller gave this function with this pointer.
                unsafe { callback(opaque as *mut c_void, level, to_c_string(message).as_ptr()) };
            }
        });
        Ok(())
    })
}

/// Keeps frames on the GPU: planes given to avdenoise_push() and avdenoise_pull_into() are then
/// device pointers in this CUcontext, with positive strides. They are copied in order on the
/// CUstream, which may be NULL, so work queued on it afterwards may reuse or read them.
/// Both must outlive every context opened from these options.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn avdenoise_options_set_cuda(
    options: Option<&mut avdenoise_options>,
    cuda_context: *mut c_void,
    cuda_stream: *mut c_void,
) -> avdenoise_status {
    guard_ok(|| {
        let cuda_context = require_non_null(std::ptr::NonNull::new(cuda_context), "cuda_context")?;
        // SAFETY: the caller keeps both alive.
        unsafe { require_non_null(options, "options")?.0.set_cuda(cuda_context.as_ptr(), cuda_stream) };
        Ok(())
    })
}
