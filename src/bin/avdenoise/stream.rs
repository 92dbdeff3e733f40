//! An open file or pipe, which blocks even if it was inherited in non-blocking mode.

use std::fs::File;
use std::io::{self, ErrorKind, IoSlice, IoSliceMut, Read, Write};

use anyhow::{Context, Result};

/// Has no buffer.
pub struct Stream {
    pub file: File,
    /// For messages.
    pub name: String,
}

impl Stream {
    pub fn new(file: io::Result<File>, name: String) -> Result<Self> {
        let file = file.with_context(|| format!("can't open {name}"))?;
        enlarge_pipe(&file);
        Ok(Self { file, name })
    }

    /// Other processes share the non-blocking flag, so it is not cleared.
    fn retry_until_ready(
        &self,
        is_write: bool,
        mut transfer: impl FnMut(&File) -> io::Result<usize>,
    ) -> io::Result<usize> {
        loop {
            match transfer(&self.file) {
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
                    wait_until_ready(&self.file, is_write)
                }
                result => return result,
            }
        }
    }

    pub fn write_all_vectored(&self, mut parts: &mut [IoSlice]) -> Result<()> {
        while !parts.is_empty() {
            let written = match self.retry_until_ready(true, |mut file| file.write_vectored(parts)) {
                Ok(0) => Err(ErrorKind::WriteZero.into()),
                written => written,
            };
            IoSlice::advance_slices(&mut parts, written.with_context(|| format!("can't write {}", self.name))?);
        }
        Ok(())
    }
}

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.retry_until_ready(false, |mut file| file.read(buffer))
    }

    fn read_vectored(&mut self, buffers: &mut [IoSliceMut]) -> io::Result<usize> {
        self.retry_until_ready(false, |mut file| file.read_vectored(buffers))
    }
}

/// The reader has closed the output pipe, which is not a failure.
pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

#[cfg(unix)]
fn wait_until_ready(file: &File, is_write: bool) {
    use std::os::fd::AsRawFd;
    let events = if is_write { libc::POLLOUT } else { libc::POLLIN };
    // SAFETY: the descriptor is open. After a failure, the caller's next attempt reports the cause.
    unsafe { libc::poll(&mut libc::pollfd { fd: file.as_raw_fd(), events, revents: 0 }, 1, -1) };
}

#[cfg(not(unix))]
fn wait_until_ready(_: &File, _: bool) {}

/// With the default of 64 KiB, each frame takes dozens of context switches.
#[cfg(target_os = "linux")]
fn enlarge_pipe(file: &File) {
    use std::os::fd::AsRawFd;
    // SAFETY: the descriptor is open. On anything but a pipe the call fails with no effect.
    unsafe { libc::fcntl(file.as_raw_fd(), libc::F_SETPIPE_SZ, 1 << 20) };
}

#[cfg(not(target_os = "linux"))]
fn enlarge_pipe(_: &File) {}
