#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| avdenoise_fuzz::check_y4m(data));
