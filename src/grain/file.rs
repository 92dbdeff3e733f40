//! The table on disk, and the segments that this process has already written to it.
//!
//! A change of size needs a new context, and in FFmpeg a new filter, so that state must be process-wide.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use av1_grain::{GrainTableSegment, write_grain_table};

use super::segment_list::SegmentList;
use crate::atomic_file::{AtomicFile, follow_links};
use crate::error::typed_error;
use crate::sync::Mutex;

const SIGNATURE: &[u8] = b"filmgrn1";

/// Each table with the number of times that it was written.
static WRITTEN_TABLES: Mutex<BTreeMap<PathBuf, (u64, SegmentList)>> = Mutex::new(BTreeMap::new());

pub struct TableFile {
    /// Absolute and without links, since the caller may change its working directory.
    path: PathBuf,
    /// The table's entry in [`WRITTEN_TABLES`] when this stream last loaded or wrote it.
    write_count: u64,
}

impl TableFile {
    /// Checks that `path` can be written, and changes no file.
    pub fn open(path: &Path) -> Result<Self> {
        let check = || {
            ensure!(path != Path::new("-"), "it must be a file, and not standard output");
            match check_replaceable(path)? {
                true => drop(File::options().append(true).open(path)?),
                false => drop(AtomicFile::create(path)?),
            }
            Ok(Self { path: follow_links(path)?, write_count: 0 })
        };
        check().map_err(|error| describe_error(path, error))
    }

    /// The segments that this process has written to the file, unless it has been deleted since.
    pub fn load(&mut self) -> SegmentList {
        let mut written = WRITTEN_TABLES.lock();
        written.retain(|path, _| path.exists());
        let (write_count, list) = written.get(&self.path).cloned().unwrap_or_default();
        self.write_count = write_count;
        list
    }

    /// After a failure, the file has its earlier content, unless its directory allows no new file.
    pub fn write(&mut self, list: &SegmentList) -> Result<()> {
        let mut written = WRITTEN_TABLES.lock();
        let result = match written.get(&self.path).is_none_or(|(write_count, _)| *write_count == self.write_count) {
            true => self.replace_content(&list.build_table()),
            false => Err(anyhow!("another stream has written it meanwhile; each needs its own file")),
        };
        result.map_err(|error| describe_error(&self.path, error))?;
        self.write_count += 1;
        written.insert(self.path.clone(), (self.write_count, list.clone()));
        Ok(())
    }

    fn replace_content(&self, segments: &[GrainTableSegment]) -> Result<()> {
        check_replaceable(&self.path)?;
        let output = AtomicFile::create(&self.path)?;
        write_grain_table(output.temporary_path().unwrap_or(&self.path), segments)?;
        output.file().sync_data()?;
        Ok(output.commit()?)
    }
}

/// Whether the file exists. Fails if it holds anything but a grain table.
fn check_replaceable(path: &Path) -> Result<bool> {
    let metadata = match fs::metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
        metadata => metadata?,
    };
    ensure!(metadata.is_file(), "it is not a regular file");
    let mut start = Vec::new();
    File::open(path)?.take(SIGNATURE.len() as u64).read_to_end(&mut start)?;
    ensure!(start.is_empty() || start == SIGNATURE, "refusing to replace a file that is not a grain table");
    Ok(true)
}

fn describe_error(path: &Path, error: anyhow::Error) -> anyhow::Error {
    typed_error!(Io, "can't write the grain table {}: {error}", path.display())
}
