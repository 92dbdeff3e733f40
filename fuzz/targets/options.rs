#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| avdenoise_fuzz::check_options(text));
