//! The Y4M stream header, whose tags are copied to the output.

use anyhow::{Context, Result, anyhow, ensure};
use avdenoise::{Format, MAX_SIZE, Model};

pub const MAGIC: &str = "YUV4MPEG2";

/// A colour space's name without its depth, and its chroma shifts. Gray has none.
const FAMILIES: [(&str, Option<(u32, u32)>); 7] = [
    ("mono", None),
    ("410", Some((2, 2))),
    ("440", Some((0, 1))),
    ("411", Some((2, 0))),
    ("420", Some((1, 1))),
    ("422", Some((1, 0))),
    ("444", Some((0, 0))),
];

#[derive(Clone)]
pub struct Header {
    tags: Vec<String>,
    pub format: Format,
    /// `None` if each frame header has its own tag.
    interlaced: Option<bool>,
}

impl Header {
    /// From the text between [`MAGIC`] and the newline.
    pub fn parse(text: &str) -> Result<Self> {
        let tags: Vec<_> = text.split_ascii_whitespace().map(String::from).collect();
        let find_tag = |key: &str| tags.iter().rev().find_map(|tag| tag.strip_prefix(key));

        let parse_size = |key| find_tag(key)?.parse::<u32>().ok().filter(|&size| size > 0);
        let parse_rate = |(frames, seconds): (&str, &str)| frames.parse::<u64>().ok().zip(seconds.parse::<u64>().ok());
        let rate = find_tag("F").unwrap_or("25:1").split_once(':').and_then(parse_rate);
        let ((width, height), (frames, seconds)) = (parse_size("W").zip(parse_size("H")).zip(rate))
            .with_context(|| format!("the header has no usable size and frame rate:{text}"))?;

        let is_within_limit = width.max(height) <= MAX_SIZE;
        ensure!(is_within_limit, "the size {width}x{height} is out of range; width and height must be 1 to {MAX_SIZE}");
        let mut format = Format::yuv420(width, height);
        // F0:0 means unknown.
        if let (Ok(frames @ 1..), Ok(seconds @ 1..)) = (i32::try_from(frames), i32::try_from(seconds)) {
            format.time_base = (seconds, frames);
        }
        let name = find_tag("C").or(find_tag("XYSCSS=")).unwrap_or("420").to_lowercase();
        let mut format = apply_colour_space(format, &name).ok_or_else(|| anyhow!("unknown colour space C{name}"))?;
        ensure!(cfg!(target_endian = "little") || format.depth == 8, "C{name} needs a little-endian machine");
        // Untagged gray is full range, as in FFmpeg.
        format.full_range = find_tag("XCOLORRANGE=").map_or(format.model == Model::Gray, |range| range == "FULL");
        let interlaced = (find_tag("I") != Some("m")).then(|| matches!(find_tag("I"), Some("t" | "b")));
        Ok(Self { tags, format, interlaced })
    }

    /// Replaces the range that the header states or implies.
    pub fn set_range(&mut self, is_full: bool) {
        self.tags.retain(|tag| !tag.starts_with("XCOLORRANGE="));
        self.tags.push(format!("XCOLORRANGE={}", if is_full { "FULL" } else { "LIMITED" }));
        self.format.full_range = is_full;
    }

    /// Whether the frame with this `FRAME` line holds two fields.
    pub fn is_interlaced(&self, frame_line: &[u8]) -> bool {
        let is_interlaced_tag = |tag: &[u8]| matches!(tag, [b'I', _, b'i', ..]);
        self.interlaced.unwrap_or_else(|| frame_line.split(u8::is_ascii_whitespace).any(is_interlaced_tag))
    }

    /// The line for this stream at the depth of `output`.
    pub fn format_line(&self, output: &Format) -> Result<String> {
        let mut tags = self.tags.clone();
        if output.depth != self.format.depth {
            let shifts = (output.model == Model::Yuv).then_some(output.chroma_shift);
            let (family, _) = FAMILIES.iter().find(|family| family.1 == shifts).expect("it was parsed from one");
            let name = format!("{family}{}{}", if shifts.is_some() { "p" } else { "" }, output.depth);
            ensure!(apply_colour_space(*output, &name) == Some(*output), "Y4M has alpha only at 8 bits");
            if !tags.iter().any(|tag| tag.starts_with('C')) {
                tags.push("C".into());
            }
            for tag in &mut tags {
                if tag.starts_with('C') {
                    *tag = format!("C{name}");
                } else if tag.starts_with("XYSCSS=") {
                    *tag = format!("XYSCSS={}", name.to_uppercase());
                }
            }
        }
        Ok(format!("{MAGIC} {}\n", tags.join(" ")))
    }
}

fn apply_colour_space(format: Format, name: &str) -> Option<Format> {
    let (family, shifts) = FAMILIES.into_iter().find(|(family, _)| name.starts_with(family))?;
    let parse_depth = |text: &str| text.parse().ok().filter(|depth| (9..=16).contains(depth));
    let depth = match (family, &name[family.len()..]) {
        (_, "") | ("420", "jpeg" | "mpeg2" | "paldv") | ("444", "alpha") => 8,
        ("mono", depth) => parse_depth(depth)?,
        (_, depth) => parse_depth(depth.strip_prefix('p')?)?,
    };
    let model = if shifts.is_some() { Model::Yuv } else { Model::Gray };
    Some(Format { model, depth, chroma_shift: shifts.unwrap_or_default(), alpha: name == "444alpha", ..format })
}
