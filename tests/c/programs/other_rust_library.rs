//! Another Rust static library, with its own copy of the runtime.

#[unsafe(no_mangle)]
pub extern "C" fn catch_test_panic() -> bool {
    std::panic::catch_unwind(|| panic!("panic in the other library")).is_err()
}
