//! Runs a [`Video`] through a denoiser.

use avdenoise::{Denoiser, Format, Options, OutputFrame, Planes, Properties, Pulled, Report};

use crate::footage::Video;

/// `options` are written as in a filter graph: `key=value:key=value`.
pub fn open_denoiser(options: &str, format: &Format) -> Denoiser {
    let mut parsed = Options::default();
    parsed.set("device", &std::env::var("AVDENOISE_TEST_DEVICE").unwrap_or("auto".into())).unwrap();
    for (key, value) in options.split(':').filter_map(|option| option.split_once('=')) {
        parsed.set(key, value).unwrap();
    }
    Denoiser::open(&parsed, format).unwrap()
}

/// The factor from 8-bit units to a format's stored words.
fn get_word_scale(format: &Format) -> f32 {
    let bits = if format.high_aligned && format.depth > 8 { 16 } else { format.depth };
    (1 << (bits - 8)) as f32
}

/// Each plane's bytes, with no padding.
pub fn encode_frame(format: &Format, frame: &[Vec<f32>]) -> Vec<Vec<u8>> {
    if format.depth == 32 {
        return frame
            .iter()
            .map(|plane| plane.iter().flat_map(|value| (value / 255.0).to_le_bytes()).collect())
            .collect();
    }
    let (scale, width) = (get_word_scale(format), format.depth.div_ceil(8) as usize);
    let bytes = |value: &f32| ((value * scale).round() as u16).to_le_bytes().into_iter().take(width);
    frame.iter().map(|plane| plane.iter().flat_map(bytes).collect()).collect()
}

pub fn decode_frame(frame: &OutputFrame) -> Vec<Vec<f32>> {
    let format = frame.format();
    let value = |bytes: &[u8]| match bytes.try_into() {
        Ok(float_bytes) => f32::from_le_bytes(float_bytes) * 255.0,
        Err(_) => (f32::from(bytes[0]) + 256.0 * f32::from(*bytes.get(1).unwrap_or(&0))) / get_word_scale(format),
    };
    let plane =
        |index| frame.rows(index).flat_map(|row| row.chunks(format.depth.div_ceil(8) as usize)).map(value).collect();
    (0..format.planes().len()).map(plane).collect()
}

pub fn wrap_planes<'a>(format: &Format, bytes: &'a [Vec<u8>]) -> Planes<'a> {
    Planes::new(bytes.iter().zip(format.planes()).map(|(plane, layout)| (&plane[..], layout.row_bytes)))
}

/// Pushes every frame, with the properties that `prepare` gives it, and pulls every frame.
pub fn run_stream(
    denoiser: &mut Denoiser,
    video: &Video,
    reference: Option<&Video>,
    mut prepare: impl FnMut(&mut Denoiser, usize) -> Properties,
) -> (Video, Vec<Report>) {
    let mut denoised = Video { format: *denoiser.output_format(), frames: Vec::new() };
    let mut reports = Vec::new();
    let mut pull = |denoiser: &mut Denoiser| match denoiser.pull(true).unwrap() {
        Pulled::Frame(frame) => {
            denoised.frames.push(decode_frame(&frame));
            reports.push(frame.report);
            true
        }
        Pulled::Again => panic!("a waiting pull gave nothing"),
        Pulled::Finished => false,
    };
    let format = &video.format;
    for (index, frame) in video.frames.iter().enumerate() {
        let (bytes, guide) =
            (encode_frame(format, frame), reference.map(|video| encode_frame(format, &video.frames[index])));
        while !denoiser.can_push().unwrap() {
            pull(denoiser);
        }
        let properties = prepare(denoiser, index);
        let guide = guide.as_ref().map(|bytes| wrap_planes(format, bytes).into());
        denoiser.push(wrap_planes(format, &bytes).into(), guide, properties).unwrap();
    }
    denoiser.flush().unwrap();
    while pull(denoiser) {}
    assert_eq!(denoised.frames.len(), video.frames.len());
    (denoised, reports)
}

pub fn denoise_with_reports(options: &str, video: &Video) -> (Video, Vec<Report>) {
    run_stream(&mut open_denoiser(options, &video.format), video, None, |_, _| Properties::default())
}

pub fn denoise(options: &str, video: &Video) -> Video {
    denoise_with_reports(options, video).0
}
