//! Video that is flagged as interlaced.

use avdenoise::{Format, Properties};

use crate::footage::{Video, get_psnr, make_gray_format, sample_pattern};
use crate::run::{denoise, open_denoiser, run_stream};

const WIDTH: usize = 192;

#[test]
fn both_fields_follow_motion_near_the_top() {
    // A band of texture that moves over a static background.
    let clean = Video::new(make_gray_format(WIDTH, 160), 10, |t, _, x, y| {
        let shift = if y < 24 { 3.0 * (2 * t + y % 2) as f32 } else { 0.0 };
        128.0 + sample_pattern(2.0 * (x as f32 + shift), 2.0 * y as f32, 3)
    });
    let errors = denoise("fields=interlaced:sigma=6", &clean.with_noise(6.0)).subtract(&clean);
    let [top, bottom] = [0, 1].map(|field| {
        get_psnr(&(field..24).step_by(2).flat_map(|y| errors.get_area(0..WIDTH, y..y + 1)).collect::<Vec<_>>())
    });
    assert!((top - bottom).abs() < 0.5, "top field {top} dB, bottom field {bottom} dB");
}

fn denoise_flagged(options: &str, video: &Video) -> Video {
    let flagged = Properties { interlaced: true, ..Default::default() };
    run_stream(&mut open_denoiser(options, &video.format), video, None, |_, _| flagged).0
}

/// A pan whose bottom field is half a frame later where `is_interlaced` holds for the frame.
fn generate_pan(frame_count: usize, is_interlaced: impl Fn(usize) -> bool) -> Video {
    let video = Video::new(make_gray_format(128, 96), frame_count, |t, _, x, y| {
        let time = t as f32 + 0.5 * f32::from(is_interlaced(t) && y % 2 == 1);
        128.0 + sample_pattern(x as f32 + 5.0 * time, y as f32 + 2.0 * time, 1)
    });
    video.with_noise(6.0)
}

#[test]
fn the_content_decides_whether_a_flagged_frame_has_fields() {
    for options in ["", "radius=0"] {
        for (is_interlaced, expected) in [(false, "progressive"), (true, "interlaced")] {
            let video = generate_pan(8, |_| is_interlaced);
            assert!(
                denoise_flagged(options, &video) == denoise(&format!("{options}:fields={expected}"), &video),
                "{options} {expected}"
            );
        }
    }
}

#[test]
fn combing_is_found_in_10_bit_samples_of_a_16_bit_format() {
    let video = generate_pan(4, |_| true).map(|value, _, _, _| value / 64.0);
    let video = Video { format: Format { depth: 16, ..video.format }, ..video };
    assert!(denoise_flagged("", &video) == denoise("fields=interlaced", &video));
}

#[test]
fn fields_outlast_a_pause_in_the_combing_but_not_its_end() {
    let video = generate_pan(56, |t| t < 4 || t == 12);
    let (flagged, forced) = (denoise_flagged("sigma=6", &video), denoise("sigma=6:fields=interlaced", &video));
    assert!(flagged.frames[..30] == forced.frames[..30]);
    let tail = denoise("sigma=6:first_frame=45", &video.select_frames(45..56));
    assert!(flagged.frames[45..] == tail.frames);
}
