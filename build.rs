//! Generates the C header into `OUT_DIR`, and hashes the source for the kernel cache.

use std::error::Error;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

use walkdir::WalkDir;

const INPUTS: [&str; 3] = ["src", "Cargo.toml", "cbindgen.toml"];

fn main() -> Result<(), Box<dyn Error>> {
    let mut hasher = DefaultHasher::new();
    for input in INPUTS {
        println!("cargo::rerun-if-changed={input}");
        for entry in WalkDir::new(input).follow_links(true).sort_by_file_name() {
            let entry = entry?;
            if entry.file_type().is_file() {
                std::fs::read(entry.path())?.hash(&mut hasher);
            }
        }
    }
    println!("cargo::rustc-env=AVDENOISE_SOURCE_HASH={:016x}", hasher.finish());

    let output_directory = std::env::var_os("OUT_DIR").ok_or("OUT_DIR is not set")?;
    let config = cbindgen::Config::from_file("cbindgen.toml")?;
    let bindings = cbindgen::Builder::new().with_config(config).with_src("src/capi/mod.rs").generate()?;
    bindings.write_to_file(Path::new(&output_directory).join("avdenoise.h"));
    Ok(())
}
