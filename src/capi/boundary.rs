//! Statuses, messages and checked pointers.

use std::cell::Cell;
use std::ffi::{CStr, CString};

use anyhow::Result;
use libc::c_char;

use crate::error::{ErrorKind, typed_error};
use crate::panic::catch_panic;

/// The outcome of a call. Errors are negative, and avdenoise_last_error() explains them.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum avdenoise_status {
    AVDENOISE_OK = 0,
    /// Not an error. From a push: pull first. From a pull: push more, or try later.
    AVDENOISE_AGAIN = 1,
    /// Every frame has been pulled since the flush.
    AVDENOISE_FINISHED = 2,
    /// A pointer, option, format or frame is invalid. Nothing changed.
    AVDENOISE_ERROR_ARGUMENT = -1,
    /// The call is out of order. Nothing changed.
    AVDENOISE_ERROR_STATE = -2,
    /// No device works, or the one in use failed; then the context can only be closed.
    AVDENOISE_ERROR_DEVICE = -3,
    /// The device or the host ran out of memory. After a push or pull, the context can only be closed.
    AVDENOISE_ERROR_MEMORY = -4,
    /// The grain table could not be written.
    AVDENOISE_ERROR_IO = -5,
    /// A bug in the library.
    AVDENOISE_ERROR_INTERNAL = -6,
}

const MAX_MESSAGE_BYTES: usize = 4096;

thread_local! {
    /// A C string at a fixed address, because C may evaluate avdenoise_last_error() before the call that fails.
    static LAST_ERROR: Cell<[u8; MAX_MESSAGE_BYTES]> = const { Cell::new([0; MAX_MESSAGE_BYTES]) };
}

fn set_last_error(message: &str) {
    let (mut bytes, length) = ([0; MAX_MESSAGE_BYTES], message.floor_char_boundary(MAX_MESSAGE_BYTES - 1));
    bytes[..length].copy_from_slice(message[..length].replace('\0', " ").as_bytes());
    LAST_ERROR.set(bytes);
}

/// The library's version, such as "0.1.0".
#[unsafe(no_mangle)]
pub extern "C" fn avdenoise_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// Why this thread's last failed call failed; empty if none has. The pointer is valid until the
/// thread ends, and each failure replaces the text.
#[unsafe(no_mangle)]
pub extern "C" fn avdenoise_last_error() -> *const c_char {
    LAST_ERROR.with(|message| message.as_ptr().cast_const().cast())
}

pub fn to_c_string(text: &str) -> CString {
    CString::new(text.replace('\0', " ")).unwrap_or_default()
}

/// Runs the body of an entry point, so that neither an error nor a panic crosses into C.
pub fn guard_call(body: impl FnOnce() -> Result<avdenoise_status>) -> avdenoise_status {
    use avdenoise_status::*;
    catch_panic(body).unwrap_or_else(|error| {
        set_last_error(&format!("{error:#}"));
        match ErrorKind::of(&error) {
            ErrorKind::Argument => AVDENOISE_ERROR_ARGUMENT,
            ErrorKind::State => AVDENOISE_ERROR_STATE,
            ErrorKind::Device => AVDENOISE_ERROR_DEVICE,
            ErrorKind::Memory => AVDENOISE_ERROR_MEMORY,
            ErrorKind::Io => AVDENOISE_ERROR_IO,
            ErrorKind::Internal => AVDENOISE_ERROR_INTERNAL,
        }
    })
}

/// As [`guard_call`], for calls that have one way to succeed.
pub fn guard_ok(body: impl FnOnce() -> Result<()>) -> avdenoise_status {
    guard_call(|| body().map(|()| avdenoise_status::AVDENOISE_OK))
}

/// A pointer argument, which Rust sees as an optional reference.
pub fn require_non_null<T>(pointer: Option<T>, name: &str) -> Result<T> {
    pointer.ok_or_else(|| typed_error!(Argument, "{name} is a null pointer"))
}

/// # Safety
/// `pointer` must be null or a C string that lives for `'a`.
pub unsafe fn read_c_string<'a>(pointer: *const c_char, name: &str) -> Result<&'a str> {
    // SAFETY: guaranteed by the caller.
    let text = require_non_null((!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }), name)?;
    text.to_str().map_err(|_| typed_error!(Argument, "{name} '{}' is not UTF-8", text.to_string_lossy()))
}

/// Frees the object behind a handle's address and clears the handle.
pub fn destroy_handle<T>(handle: Option<&mut Option<Box<T>>>) {
    guard_ok(|| {
        drop(handle.and_then(Option::take));
        Ok(())
    });
}
