//! Opens files and pipes, and rejects an output that would destroy another file.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use avdenoise::{AtomicFile, follow_links};
use same_file::Handle;

use crate::arguments::{Job, STANDARD_STREAM};
use crate::stream::Stream;

const CONTAINER_EXTENSIONS: [&str; 14] =
    ["avi", "flv", "gif", "ivf", "m2ts", "m4v", "mkv", "mov", "mp4", "mpg", "mxf", "nut", "ts", "webm"];

fn duplicate_handle(handle: io::Result<Handle>) -> io::Result<File> {
    handle?.as_file().try_clone()
}

fn open(path: &Path) -> Result<Stream> {
    if path != Path::new(STANDARD_STREAM) {
        return Stream::new(File::open(path), path.display().to_string());
    }
    ensure!(!io::stdin().is_terminal(), "name a Y4M file to read, or pipe one in; see --help");
    Stream::new(duplicate_handle(Handle::stdin()), "standard input".into())
}

/// The output, and for a named file what must be committed once it is complete.
pub fn create_output(path: &Path) -> Result<(Stream, Option<AtomicFile>)> {
    if path == Path::new(STANDARD_STREAM) {
        return Ok((Stream::new(duplicate_handle(Handle::stdout()), "standard output".into())?, None));
    }
    let output = AtomicFile::create(path).with_context(|| format!("can't open {}", path.display()))?;
    Ok((Stream::new(output.file().try_clone(), path.display().to_string())?, Some(output)))
}

/// Another program may have written the output's path since it was checked.
pub fn commit_output(output: AtomicFile, job: &Job) -> Result<()> {
    let is_taken = output.temporary_path().is_some() && !job.overwrites_output && has_content(&job.output);
    let result = if is_taken { Err(output.abandon(io::ErrorKind::AlreadyExists.into())) } else { output.commit() };
    result.with_context(|| format!("can't write {}", job.output.display()))
}

fn has_content(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() > 0)
}

pub struct Files {
    pub input: Stream,
    pub reference: Option<Stream>,
}

impl Files {
    /// Opens the job's inputs, and refuses if it would write to one under any name.
    pub fn open(job: &Job) -> Result<Self> {
        let is_standard = |path: &Path| path == Path::new(STANDARD_STREAM);
        let shares_stdin = is_standard(&job.input) && job.reference.as_deref().is_some_and(is_standard);
        ensure!(!shares_stdin, "the input and the reference can't both be standard input");
        let files = Self { input: open(&job.input)?, reference: job.reference.as_deref().map(open).transpose()? };
        let writes_to_terminal = is_standard(&job.output) && io::stdout().is_terminal();
        ensure!(!writes_to_terminal, "name a file to write, or pipe the output on; a terminal can't show it");

        // Only regular files are compared: opening a named pipe would block.
        let get_existing_handle = |path: &Path| path.is_file().then(|| Handle::from_path(path).ok()).flatten();
        let output = if is_standard(&job.output) { Handle::stdout().ok() } else { get_existing_handle(&job.output) };
        let written = [output, job.grain_table.as_deref().and_then(get_existing_handle)];
        for Stream { file, name } in [&files.input].into_iter().chain(&files.reference) {
            let is_written = written.contains(&Some(Handle::from_file(file.try_clone()?)?));
            ensure!(!(is_written && file.metadata()?.is_file()), "refusing to overwrite the input, {name}");
        }
        let has_same_path = job.grain_table.as_deref().is_some_and(|table| {
            follow_links(table).is_ok_and(|table| follow_links(&job.output).is_ok_and(|output| output == table))
        });
        let has_same_file = written[0].is_some() && written[0] == written[1];
        ensure!(!has_same_path && !has_same_file, "the grain table and the output need a file each");
        if !is_standard(&job.output) {
            check_output_path(&job.output, job.overwrites_output)?;
        }
        Ok(files)
    }
}

fn check_output_path(path: &Path, overwrites: bool) -> Result<()> {
    let (name, extension) = (path.display(), path.extension().unwrap_or_default().to_ascii_lowercase());
    ensure!(
        !CONTAINER_EXTENSIONS.iter().any(|container| extension == *container),
        "the output is Y4M, which can't be named {name}; pipe it to an encoder, as --help shows"
    );
    ensure!(overwrites || !has_content(path), "{name} exists; give -y to overwrite it");
    Ok(())
}
