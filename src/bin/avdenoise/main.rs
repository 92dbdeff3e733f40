//! Denoises Y4M video, for use with an unpatched FFmpeg.

mod arguments;
mod files;
mod inputs;
mod signals;
mod stream;
mod transfer;
mod writer;
mod y4m;

use std::io::{self, Write};
use std::ops::Range;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use avdenoise::{AtomicFile, Denoiser, Device, LogLevel};

use arguments::{Job, Request};
use files::Files;
use inputs::Inputs;
use stream::is_closed_pipe;
use writer::Y4mWriter;

fn main() -> ExitCode {
    let result = arguments::parse().and_then(|request| match request {
        Request::Devices => list_devices(),
        Request::Denoise(job) => denoise_stream(*job),
    });
    match result {
        Err(error) if !is_closed_pipe(&error) => {
            print_message(&format!("{error:#}"));
            ExitCode::FAILURE
        }
        _ if signals::is_interrupted() => signals::INTERRUPTED_STATUS.into(),
        _ => ExitCode::SUCCESS,
    }
}

/// Unlike `eprintln!`, does not panic if standard error is closed.
fn print_message(message: &str) {
    let _ = writeln!(io::stderr(), "avdenoise: {message}");
}

fn list_devices() -> Result<()> {
    let devices = avdenoise::devices();
    for device in &devices {
        match device {
            Ok(Device { backend, index, name }) => writeln!(io::stdout(), "--device {backend} --gpu {index}\t{name}")?,
            Err(reason) => print_message(&format!("{reason:#}")),
        }
    }
    ensure!(devices.iter().any(Result::is_ok), "there is no device to run on");
    Ok(())
}

fn denoise_stream(mut job: Job) -> Result<()> {
    let files = Files::open(&job)?;
    let inputs = Inputs::open(files.input, files.reference)?;
    let mut header = inputs.header().clone();
    if let Some(is_full) = job.is_full_range {
        header.set_range(is_full);
    }

    let is_verbose = job.is_verbose;
    job.options.set_logger(move |level, message| {
        if is_verbose || level == LogLevel::Warning {
            print_message(message);
        }
    });
    let denoiser = Denoiser::open(&job.options, &header.format)?;
    let line = header.format_line(denoiser.output_format()).context("--depth")?;
    let (stream, output_file) = files::create_output(&job.output)?;
    signals::install_handlers(output_file.as_ref().and_then(AtomicFile::temporary_path))?;
    let Range { start, end } = job.kept_frames;
    let frame_count = inputs.estimated_frame_count.map(|count| count.min(end).saturating_sub(start));
    let writer = Y4mWriter::start(stream, &line, frame_count, job.is_quiet)?;
    let later_result = transfer::run(denoiser, inputs, writer, start..end)?;
    output_file.map_or(Ok(()), |output| files::commit_output(output, &job))?;
    later_result
}
