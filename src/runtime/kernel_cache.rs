//! Compiled kernels on disk. A missing or corrupted entry is recompiled.

use std::fmt::Debug;
use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use xxhash_rust::xxh3::xxh3_128;

use super::launch::KernelKey;
use crate::atomic_file::AtomicFile;

/// One file: a checksum, then the code.
pub struct CacheEntry {
    path: PathBuf,
}

impl CacheEntry {
    /// The entry for `key` compiled for `target`; `None` if the user has no cache directory.
    ///
    /// The name includes a hash of this library's source, so a lookup needs no code generation.
    pub fn new(key: KernelKey, target: impl Debug) -> Option<Self> {
        let identity = format!("{} {key:?} {target:?}", env!("AVDENOISE_SOURCE_HASH"));
        let name = format!("{:032x}.bin", xxh3_128(identity.as_bytes()));
        Some(Self { path: dirs::cache_dir()?.join("avdenoise").join(name) })
    }

    /// The cached code. If there is none, calls `generate` and caches its code.
    pub fn load_or_generate(
        key: KernelKey,
        target: impl Debug,
        generate: impl FnOnce() -> Result<Vec<u8>>,
    ) -> Result<Vec<u8>> {
        let Some(entry) = Self::new(key, target) else { return generate() };
        // A failed write costs only a recompilation.
        entry.load().map_or_else(|| generate().inspect(|code| drop(entry.store(code))), Ok)
    }

    pub fn load(&self) -> Option<Vec<u8>> {
        let file = std::fs::read(&self.path).ok()?;
        let (checksum, code) = file.split_first_chunk()?;
        (*checksum == xxh3_128(code).to_le_bytes()).then(|| code.to_vec())
    }

    /// Atomic, so that other processes never read a partial entry.
    pub fn store(&self, code: &[u8]) -> std::io::Result<()> {
        std::fs::create_dir_all(self.path.parent().expect("the entry is in a directory"))?;
        let output = AtomicFile::create(&self.path)?;
        output.file().write_all(&[&xxh3_128(code).to_le_bytes(), code].concat())?;
        output.commit()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn corrupted_entries_read_as_missing() {
        let directory = tempfile::tempdir().unwrap();
        let entry = CacheEntry { path: directory.path().join("new/kernel.bin") };
        assert_eq!(entry.load(), None);
        entry.store(b"machine code").unwrap();
        assert_eq!(entry.load().unwrap(), b"machine code");

        let intact = std::fs::read(&entry.path).unwrap();
        for corrupted in [&intact[..0], &intact[..intact.len() - 1], &intact[1..]] {
            std::fs::write(&entry.path, corrupted).unwrap();
            assert_eq!(entry.load(), None);
        }
    }

    #[test]
    fn concurrent_writers_leave_a_valid_entry() {
        let directory = tempfile::tempdir().unwrap();
        let entry = CacheEntry { path: directory.path().join("kernel.bin") };
        let code = vec![7; 1 << 18];
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| {
                    entry.store(&code).unwrap();
                    assert_eq!(entry.load().as_ref(), Some(&code));
                });
            }
        });
    }
}
