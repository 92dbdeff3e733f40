//! Times each stage of a batch by running it alone.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::backend::Backend;
use super::batch::{Batch, Section};

/// The total time of each stage, by name.
pub type Profile = BTreeMap<&'static str, Duration>;

/// Runs `batch` to completion, and adds its times to `profile`.
pub fn run_profiled(backend: &mut dyn Backend, batch: Batch, profile: &mut Profile) -> Result<()> {
    let launches: Vec<_> = batch.iter_launches().cloned().collect();
    let mut parts = vec![("upload", Batch { uploads: batch.uploads, ..Batch::default() })];
    for stage_launches in launches.chunk_by(|a, b| a.stage == b.stage) {
        let sections = vec![Section::Serial(stage_launches.to_vec())];
        parts.push((stage_launches[0].stage.into(), Batch { sections, ..Batch::default() }));
    }
    parts.push(("download", Batch { downloads: batch.downloads, ..Batch::default() }));
    for (name, part) in parts.iter().filter(|(_, part)| !part.is_empty()) {
        let start_time = Instant::now();
        backend.submit(part)?.wait_signaled()?;
        *profile.entry(name).or_default() += start_time.elapsed();
    }
    Ok(())
}
