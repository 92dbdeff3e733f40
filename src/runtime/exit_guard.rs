//! Makes `exit()` wait for pending submissions. A program may exit without closing its contexts, and
//! drivers crash if they are called while their own exit handlers run.

use std::sync::Condvar;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use crate::sync::Mutex;

/// A driver that hangs must not block the exit.
const EXIT_TIMEOUT: Duration = Duration::from_secs(2);

struct PendingSubmissions {
    count: usize,
    is_exiting: bool,
    /// The devices for which the exit handler has been registered.
    device_names: Vec<String>,
}

static PENDING: Mutex<PendingSubmissions> =
    Mutex::new(PendingSubmissions { count: 0, is_exiting: false, device_names: Vec::new() });
static COUNT_DECREASED: Condvar = Condvar::new();
static PROCESS_ID: AtomicU32 = AtomicU32::new(0);

extern "C" fn wait_at_exit() {
    // A forked child inherits the count, and perhaps a held lock, but not the threads.
    if PROCESS_ID.load(Ordering::Relaxed) != std::process::id() {
        return;
    }
    let mut pending = PENDING.lock();
    pending.is_exiting = true;
    drop(COUNT_DECREASED.wait_timeout_while(pending, EXIT_TIMEOUT, |pending| pending.count > 0));
}

/// Delays the exit until it is dropped.
pub struct ExitGuard(());

impl ExitGuard {
    /// `None` once the process is exiting.
    pub fn acquire(device_name: &str) -> Option<Self> {
        let mut pending = PENDING.lock();
        // Handlers run in reverse order of registration, and this device's driver has registered its own.
        if !pending.device_names.iter().any(|name| name == device_name) {
            pending.device_names.push(device_name.into());
            PROCESS_ID.store(std::process::id(), Ordering::Relaxed);
            // SAFETY: the handler does not unwind, and the C library removes it if this code is unloaded.
            unsafe { libc::atexit(wait_at_exit) };
        }
        (!pending.is_exiting).then(|| {
            pending.count += 1;
            Self(())
        })
    }
}

impl Drop for ExitGuard {
    fn drop(&mut self) {
        PENDING.lock().count -= 1;
        COUNT_DECREASED.notify_one();
    }
}
