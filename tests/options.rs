//! The FFmpeg filter's AVOptions and docs/options.md match the library's option table.

use avdenoise::{OPTIONS, OptionSpec, Values};

const FILTER: &str = include_str!("../ffmpeg-patch/vf_avdenoise.c");
const MANUAL: &str = include_str!("../docs/options.md");
/// The value of `auto` in a numeric AVOption.
const AUTO: f64 = -1.0;

#[derive(Debug, PartialEq)]
struct AvOption {
    name: String,
    is_live: bool,
    /// A named value's name, or else a number.
    default: String,
    /// None where only named values are meant.
    range: Option<(f64, f64)>,
    named: Vec<String>,
}

fn parse_number(text: &str) -> f64 {
    match text.strip_prefix("INT64_C(1) << ") {
        Some(shift) => parse_number(shift).exp2(),
        None => text.parse().unwrap_or_else(|_| panic!("'{text}' is not a number")),
    }
}

/// From an option's line and the NAMED lines under it.
fn parse_av_option(lines: &[&str]) -> AvOption {
    let quoted = |line: &str| line.split('"').nth(1).unwrap().to_owned();
    let value_of = |line: &str| parse_number(line.rsplit(',').nth(2).unwrap().trim());
    let (line, named) = lines.split_first().unwrap();
    let (default, rest) = line.split_once(" = ").unwrap().1.split_once(" }, ").unwrap();
    let fields: Vec<_> = rest.split(", ").collect();
    let is_text = line.contains("AV_OPT_TYPE_STRING");
    let is_choice = !named.is_empty() && named.iter().all(|line| value_of(line) != AUTO);
    let default_name = named.iter().find(|line| value_of(line) == parse_number(default)).map(|line| quoted(line));
    AvOption {
        name: quoted(line),
        is_live: fields[2].starts_with("RUNTIME"),
        default: default_name.unwrap_or(default.replace("NULL", "")),
        range: (!is_text && !is_choice).then(|| (parse_number(fields[0]), parse_number(fields[1]))),
        named: named.iter().map(|line| quoted(line)).collect(),
    }
}

fn get_expected_option(spec: &OptionSpec) -> AvOption {
    let numeric = |low, high| match spec.default {
        "auto" => (Some((AUTO, high)), vec!["auto".to_owned()]),
        _ => (Some((low, high)), Vec::new()),
    };
    let (range, named) = match spec.values {
        Values::Real(low, high) => numeric(low, high),
        Values::Whole(low, high) => numeric(low as f64, high as f64),
        // FFmpeg cannot use a number as a value's name, so the library rejects the values in between.
        Values::Choice(words) if spec.name == "depth" => {
            numeric(parse_number(words[0]), parse_number(words[words.len() - 1]))
        }
        Values::Choice(words) => (None, words.iter().map(|word| word.to_string()).collect()),
        Values::Path => (None, Vec::new()),
    };
    AvOption { name: spec.name.into(), is_live: spec.live, default: spec.default.into(), range, named }
}

#[test]
fn filter_has_every_option() {
    let table = FILTER.split_once("avdenoise_filter_options[] = {\n").unwrap().1.split_once("    { NULL }").unwrap().0;
    let lines: Vec<_> = table.lines().map(str::trim).collect();
    let actual: Vec<_> = lines.chunk_by(|_, next| next.starts_with("NAMED")).map(parse_av_option).collect();
    assert_eq!(actual.len(), OPTIONS.len());
    for (actual, spec) in actual.iter().zip(OPTIONS) {
        assert_eq!(*actual, get_expected_option(spec));
    }
}

#[test]
fn manual_has_every_option() {
    let row = |spec: &OptionSpec| {
        let default = if spec.default.is_empty() { "none" } else { spec.default };
        let help = spec.help.replace('*', "\\*");
        format!("| `{}` | {spec} | {default} | {} | {help} |\n", spec.name, if spec.live { "yes" } else { "no" })
    };
    let rows: String = OPTIONS.iter().map(row).collect();
    assert!(
        MANUAL.contains(&format!("|---|\n{rows}\n")),
        "the table in docs/options.md should have these rows:\n{rows}"
    );
}
