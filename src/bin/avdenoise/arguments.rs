//! The command line. Every option of the library is a flag.

use std::ffi::OsString;
use std::ops::Range;
use std::path::PathBuf;

use anyhow::{Context, Result};
use avdenoise::{OPTIONS, OptionSpec, Options, Values};
use clap::{Arg, ArgAction, Command, value_parser};

/// The path that selects standard input or output.
pub const STANDARD_STREAM: &str = "-";

pub enum Request {
    Devices,
    Denoise(Box<Job>),
}

pub struct Job {
    pub input: PathBuf,
    pub output: PathBuf,
    pub reference: Option<PathBuf>,
    pub grain_table: Option<PathBuf>,
    pub options: Options,
    /// The indices of the frames that are written.
    pub kept_frames: Range<u64>,
    pub is_full_range: Option<bool>,
    pub overwrites_output: bool,
    pub is_quiet: bool,
    pub is_verbose: bool,
}

fn build_flag(spec: &'static OptionSpec) -> Arg {
    let flag = Arg::new(spec.name).long(spec.name.replace('_', "-")).help_heading("Filter options");
    // FFmpeg's spelling works too.
    let flag = flag.aliases(spec.name.contains('_').then_some(spec.name));
    let add_description =
        |name| flag.clone().value_name(name).help(format!("{} [{spec}; default {}]", spec.help, spec.default));
    let flag = match spec.values {
        _ if spec.name == "ref" => {
            let help = "Match on this Y4M clip, of the input's size, format and length";
            return flag.value_name("FILE").value_parser(value_parser!(PathBuf)).help(help);
        }
        Values::Path => {
            return flag.value_name("FILE").value_parser(value_parser!(OsString)).help(spec.help);
        }
        Values::Choice(_) => add_description("CHOICE"),
        Values::Real(..) | Values::Whole(..) => add_description("NUMBER").allow_negative_numbers(true),
    };
    flag.value_parser(|value: &str| Options::default().set(spec.name, value).map(|_| value.to_owned()))
}

/// `START:END`, where either may be empty.
fn parse_frame_range(text: &str) -> Result<Range<u64>> {
    let parse_index = |text: &str, default: u64| if text.is_empty() { Some(default) } else { text.parse().ok() };
    let range = text.split_once(':').and_then(|(start, end)| Some(parse_index(start, 0)?..parse_index(end, u64::MAX)?));
    range.filter(|range| !range.is_empty()).context("it must be START:END, two frame indices with START below END")
}

fn build_command() -> Command {
    let make_file_argument =
        |name, help| Arg::new(name).value_parser(value_parser!(PathBuf)).default_value(STANDARD_STREAM).help(help);
    let make_switch = |name, short, help| Arg::new(name).long(name).short(short).action(ArgAction::SetTrue).help(help);
    let range_help = "The input's range, where its header lacks it or is wrong; it decides how --depth rescales";
    let trim_help = "Write only the input's frames from START, counted from 0, to before END";
    Command::new("avdenoise")
        .version(env!("CARGO_PKG_VERSION"))
        .about("Removes noise from Y4M video on the GPU")
        .after_help("Example:\n  ffmpeg -i noisy.mkv -f yuv4mpegpipe -strict -1 - | avdenoise | ffmpeg -i - clean.mkv")
        .args_override_self(true)
        .args_conflicts_with_subcommands(true)
        .disable_help_subcommand(true)
        .subcommand(Command::new("devices").about("List the devices, in the order that they are tried"))
        .arg(make_file_argument("INPUT", "The Y4M file to read, or - for standard input"))
        .arg(make_file_argument("OUTPUT", "The Y4M file to write, or - for standard output"))
        .arg(make_switch("overwrite", 'y', "Replace OUTPUT if it exists"))
        .arg(make_switch("quiet", 'q', "Show no progress"))
        .arg(make_switch("verbose", 'v', "Print the selected device"))
        .arg(Arg::new("range").long("range").value_name("RANGE").value_parser(["limited", "full"]).help(range_help))
        .arg(Arg::new("trim").long("trim").value_name("START:END").value_parser(parse_frame_range).help(trim_help))
        .args(OPTIONS.iter().map(build_flag))
}

/// Exits on `--help` or an invalid argument.
pub fn parse() -> Result<Request> {
    let matches = build_command().get_matches();
    if matches.subcommand().is_some() {
        return Ok(Request::Devices);
    }
    let get_path = |name| matches.get_one::<PathBuf>(name).cloned();
    let mut options = Options::default();
    for spec in OPTIONS.iter().filter(|spec| matches.contains_id(spec.name) && spec.values != Values::Path) {
        let value = if spec.name == "ref" { "1" } else { matches.get_one::<String>(spec.name).context(spec.name)? };
        options.set(spec.name, value)?;
    }
    let grain_table = matches.get_one::<OsString>("grain_table").filter(|name| !name.is_empty()).map(PathBuf::from);
    if let Some(path) = &grain_table {
        options.set_grain_table(path);
    }
    Ok(Request::Denoise(Box::new(Job {
        input: get_path("INPUT").expect("it has a default"),
        output: get_path("OUTPUT").expect("it has a default"),
        reference: get_path("ref"),
        grain_table,
        options,
        kept_frames: matches.get_one::<Range<u64>>("trim").cloned().unwrap_or(0..u64::MAX),
        is_full_range: matches.get_one::<String>("range").map(|range| range == "full"),
        overwrites_output: matches.get_flag("overwrite"),
        is_quiet: matches.get_flag("quiet"),
        is_verbose: matches.get_flag("verbose"),
    })))
}
