//! Turns a termination signal into the end of the input, so that buffered frames and the grain table are written.

use std::ffi::CString;
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::low_level;

/// As ffmpeg's.
pub const INTERRUPTED_STATUS: u8 = 255;

static IS_INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// A second signal deletes `temporary_path` and exits at once.
pub fn install_handlers(temporary_path: Option<&Path>) -> io::Result<()> {
    let temporary_path = temporary_path.map(|path| CString::new(path.as_os_str().as_encoded_bytes())).transpose()?;
    let handle_signal = move || {
        if IS_INTERRUPTED.swap(true, Ordering::Relaxed) {
            // SAFETY: the path is a C string.
            temporary_path.as_ref().map(|path| unsafe { libc::unlink(path.as_ptr()) });
            low_level::exit(INTERRUPTED_STATUS.into());
        }
    };
    let signals = [
        SIGINT,
        SIGTERM,
        #[cfg(unix)]
        signal_hook::consts::SIGHUP,
    ];
    for signal in signals {
        // SAFETY: sets and restores dispositions that run no code. `nohup` relies on a signal staying ignored.
        let is_ignored = unsafe {
            let previous = libc::signal(signal, libc::SIG_IGN);
            libc::signal(signal, previous);
            previous == libc::SIG_IGN
        };
        if !is_ignored {
            // SAFETY: the handler makes only async-signal-safe calls.
            unsafe { low_level::register(signal, handle_signal.clone())? };
        }
    }
    Ok(())
}

pub fn is_interrupted() -> bool {
    IS_INTERRUPTED.load(Ordering::Relaxed)
}
