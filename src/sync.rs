//! A mutex without poisoning: a caught panic fails one stream, and other streams still need the shared locks.
//!
//! `parking_lot` would allocate a table that it never frees, at whatever time a lock is first contended.

use std::sync::{MutexGuard, PoisonError};

#[derive(Default)]
pub struct Mutex<T>(std::sync::Mutex<T>);

impl<T> Mutex<T> {
    pub const fn new(value: T) -> Self {
        Self(std::sync::Mutex::new(value))
    }

    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
