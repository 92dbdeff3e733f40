//! The one way in which the library and the command line write a file.

use std::fs::{self, File};
use std::io::{Error, ErrorKind, Result};
#[cfg(unix)]
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use tempfile::TempPath;

/// As Linux's limit, after which it reports a loop.
const MAX_LINK_COUNT: usize = 40;

/// A file that replaces its destination atomically on [`Self::commit`]. Dropping it leaves the destination unchanged.
///
/// Pipes, devices, and files in a directory that allows no new file are written directly.
pub struct AtomicFile {
    file: File,
    temporary_path: Option<TempPath>,
    destination: PathBuf,
}

impl AtomicFile {
    /// Follows symbolic links, and keeps the owner and permissions of an existing file. Fails if that is not writable.
    pub fn create(path: &Path) -> Result<Self> {
        let open_directly = || Ok(Self { file: File::create(path)?, temporary_path: None, destination: path.into() });
        let existing = match fs::metadata(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            Ok(metadata) if !metadata.is_file() => return open_directly(),
            _ => Some(File::options().append(true).open(path)?.metadata()?),
        };
        let destination = follow_links(path)?;
        // A link in /proc, such as /dev/stdout, names an open file and not an entry of a directory.
        if destination.starts_with("/proc") {
            return open_directly();
        }
        let mut builder = tempfile::Builder::new();
        let builder = builder.prefix("avdenoise-").suffix(".part");
        let (file, temporary_path) =
            match builder.make_in(destination.with_file_name(""), |path| File::create_new(path)) {
                Err(error) if existing.is_some() && is_entry_fixed(error.kind()) => return open_directly(),
                temporary => temporary?.into_parts(),
            };
        // Best effort: only root may give a file away, and some file systems have no permissions.
        if let Some(metadata) = existing {
            #[cfg(unix)]
            let _ = std::os::unix::fs::fchown(&file, Some(metadata.uid()), Some(metadata.gid()));
            let _ = file.set_permissions(metadata.permissions());
        }
        Ok(Self { file, temporary_path: Some(temporary_path), destination })
    }

    /// The open file.
    pub fn file(&self) -> &File {
        &self.file
    }

    /// The name of [`Self::file`] until the commit; `None` if the destination is written directly.
    pub fn temporary_path(&self) -> Option<&Path> {
        self.temporary_path.as_deref()
    }

    /// Gives the destination the content that was written. After a failure, the temporary file keeps it.
    pub fn commit(self) -> Result<()> {
        let Some(path) = self.temporary_path else { return Ok(()) };
        let Err(failure) = path.persist(&self.destination) else { return Ok(()) };
        let result = match is_entry_fixed(failure.error.kind()) {
            true => File::open(&failure.path)
                .and_then(|mut file| std::io::copy(&mut file, &mut File::create(&self.destination)?)),
            false => Err(failure.error),
        };
        result.map(drop).map_err(|error| keep_content(failure.path, error))
    }

    /// Gives up the commit because of `error`, and returns that with the name of the file that keeps the content.
    pub fn abandon(self, error: Error) -> Error {
        if let Some(path) = self.temporary_path { keep_content(path, error) } else { error }
    }
}

fn keep_content(mut path: TempPath, error: Error) -> Error {
    path.disable_cleanup(true);
    Error::new(error.kind(), format!("{error}; the new content is in {}", path.display()))
}

/// The absolute path that `path` links to, which need not exist. Links in /proc are not followed.
pub fn follow_links(path: &Path) -> Result<PathBuf> {
    let mut path = std::path::absolute(path)?;
    for _ in 0..MAX_LINK_COUNT {
        let (Some(directory), Some(name)) = (path.parent(), path.file_name()) else { break };
        path = directory.canonicalize()?.join(name);
        match fs::read_link(&path) {
            Ok(target) if !path.starts_with("/proc") => path = path.with_file_name("").join(target),
            _ => break,
        }
    }
    Ok(path)
}

/// A file can be writable in a directory that is not, or be a mount point.
fn is_entry_fixed(kind: ErrorKind) -> bool {
    matches!(kind, ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem | ErrorKind::ResourceBusy)
}
