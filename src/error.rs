//! Errors are `anyhow` chains; a [`TypedError`] in the chain determines the [`ErrorKind`].

use std::fmt;

/// The kinds of failure that a caller can act on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// An option, format or frame is invalid. Nothing changed.
    Argument,
    /// The call is out of order. Nothing changed.
    State,
    /// No device works, or the one in use failed.
    Device,
    /// The device or the host ran out of memory.
    Memory,
    /// A file could not be written.
    Io,
    /// A bug in this library.
    Internal,
}

impl ErrorKind {
    /// Classifies an error that this crate returned.
    pub fn of(error: &anyhow::Error) -> Self {
        match error.downcast_ref::<TypedError>() {
            Some(typed) => typed.kind,
            None if error.is::<std::io::Error>() => Self::Io,
            None => Self::Internal,
        }
    }
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct TypedError {
    pub kind: ErrorKind,
    pub message: String,
}

impl TypedError {
    /// A cloneable copy of `error`, so that it can be returned again.
    pub fn from_error(error: &anyhow::Error) -> Self {
        Self { kind: ErrorKind::of(error), message: format!("{error:#}") }
    }
}

/// An error of the named [`ErrorKind`] with a formatted message.
macro_rules! typed_error {
    ($kind:ident, $($message:tt)*) => {
        anyhow::Error::new($crate::error::TypedError {
            kind: $crate::error::ErrorKind::$kind,
            message: format!($($message)*),
        })
    };
}

/// Returns a [`typed_error!`] unless the condition holds.
macro_rules! require {
    ($condition:expr, $($error:tt)*) => {
        match $condition {
            true => {}
            false => return Err($crate::error::typed_error!($($error)*)),
        }
    };
}

pub(crate) use {require, typed_error};

pub(crate) fn make_device_lost_error(reason: impl fmt::Display) -> anyhow::Error {
    typed_error!(Device, "the device was lost ({reason}); open the stream again, or restart the program")
}

pub(crate) fn make_thread_error(reason: impl fmt::Display) -> anyhow::Error {
    typed_error!(Memory, "can't start a thread: {reason}; raise the process's limit on memory or on threads")
}

pub(crate) fn make_out_of_memory_error() -> anyhow::Error {
    typed_error!(Memory, "out of memory; free some GPU memory, or use a faster preset or a smaller radius")
}
