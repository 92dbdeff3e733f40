//! The committed C header equals the one that `build.rs` generates. `make header` updates it.

const GENERATED_HEADER: &str = include_str!(concat!(env!("OUT_DIR"), "/avdenoise.h"));
const COMMITTED_PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/include/avdenoise.h");

#[test]
fn committed_header_is_current() {
    if std::env::var_os("UPDATE_HEADER").is_some() {
        std::fs::write(COMMITTED_PATH, GENERATED_HEADER).unwrap();
    }
    let committed_header = std::fs::read_to_string(COMMITTED_PATH).unwrap();
    assert!(committed_header == GENERATED_HEADER, "include/avdenoise.h is stale; run `make header`");
}
