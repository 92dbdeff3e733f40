//! Noise is removed, as far as the options specify.

use avdenoise::{Format, Properties};

use crate::footage::{HEIGHT, Video, WIDTH, get_psnr, get_rms, make_gray_format, sample_pattern};
use crate::run::{denoise, open_denoiser, run_stream};

/// The values were recorded on lavapipe. An intended change of quality updates them.
#[track_caller]
fn assert_recorded_psnr(actual: f32, expected: f32, name: &str) {
    assert!((actual - expected).abs() <= 0.05, "{name} is {actual:.2} dB; the recorded value is {expected}");
}

fn make_footage(frames: usize, sigma: f32) -> (Video, Video) {
    let clean = Video::new_panning(make_gray_format(WIDTH, HEIGHT), frames, 1);
    let noisy = clean.with_noise(sigma);
    (clean, noisy)
}

#[test]
fn every_plane_is_denoised_deterministically() {
    let clean = Video::new_panning(Format::yuv420(WIDTH as u32, HEIGHT as u32), 12, 1);
    let noisy = clean.with_noise(8.0);
    let denoised = denoise("", &noisy);
    for (plane, expected) in [15.47, 14.49, 14.22].into_iter().enumerate() {
        let gain =
            get_psnr(&denoised.subtract(&clean).get_plane(plane)) - get_psnr(&noisy.subtract(&clean).get_plane(plane));
        assert_recorded_psnr(gain, expected, &format!("the gain of plane {plane}"));
    }
    assert!(denoise("", &noisy) == denoised);
}

#[test]
fn each_preset_has_its_recorded_psnr() {
    let clean = Video::new_panning(make_gray_format(128, 96), 18, 1).map(|background, t, x, y| {
        let (x, y) = (x as f32 - 2.4 * t as f32, y as f32 - 30.0 - 1.5 * t as f32);
        if x.hypot(y) < 30.0 { 100.0 + sample_pattern(x * 2.0, y * 2.0, 7) } else { background }
    });
    let noisy = clean.with_noise(10.0);
    for (preset, expected) in
        [("veryfast", 40.61), ("fast", 41.23), ("medium", 41.33), ("slow", 41.90), ("veryslow", 42.06)]
    {
        assert_recorded_psnr(denoise(&format!("preset={preset}"), &noisy).get_luma_psnr(&clean), expected, preset);
    }
}

#[test]
fn every_algorithm_denoises_a_still_with_no_sigma_given() {
    let (clean, noisy) = make_footage(1, 10.0);
    for options in ["", "radius=0", "algo=nlmeans_hq", "algo=nlmeans:h=10"] {
        let gain = denoise(options, &noisy).get_luma_psnr(&clean) - noisy.get_luma_psnr(&clean);
        assert!(gain > 6.0, "{options}: {gain} dB");
    }
}

#[test]
fn motion_helps_nlmeans_in_a_fast_pan() {
    let clean = make_footage(40, 0.0).0.select_frames((0..40).step_by(5));
    let noisy = clean.with_noise(8.0);
    for algo in ["algo=nlmeans_hq", "algo=nlmeans:h=9"] {
        let [still, following] =
            [0, 1].map(|motion| denoise(&format!("{algo}:motion={motion}"), &noisy).get_luma_psnr(&clean));
        assert!(following > still + 0.5, "{algo}: {still} dB, and {following} with motion");
    }
}

#[test]
fn each_guide_has_its_recorded_psnr() {
    let (clean, noisy) = make_footage(8, 20.0);
    // Without a guide, with a clean reference, and with each prefilter.
    for (algo, expected) in [("collab", [39.97, 41.21, 40.47, 40.25]), ("nlmeans_hq", [37.98, 39.22, 38.36, 38.12])] {
        for (guide, expected) in
            ["ref=0", "ref=1", "prefilter=bilateral", "prefilter=nlmeans"].into_iter().zip(expected)
        {
            let (options, reference) = (format!("algo={algo}:{guide}"), (guide == "ref=1").then(|| clean.quantize()));
            let mut denoiser = open_denoiser(&options, &noisy.format);
            let (denoised, _) = run_stream(&mut denoiser, &noisy, reference.as_ref(), |_, _| Properties::default());
            assert_recorded_psnr(denoised.get_luma_psnr(&clean), expected, &options);
        }
    }
}

#[test]
fn nothing_to_remove_changes_nothing() {
    let noisy = Video::new_panning(Format { depth: 16, ..Format::yuv420(50, 34) }, 5, 1).with_noise(6.0);
    for options in
        ["sigma=0", "strength=0", "keep=1", "luma=0:chroma=0", "algo=nlmeans_hq:sigma=0", "algo=nlmeans:strength=0"]
    {
        assert!(denoise(options, &noisy) == noisy, "{options}");
    }
    for (options, untouched) in [("luma=0", [true, false, false]), ("chroma=0", [false, true, true])] {
        let denoised = denoise(options, &noisy);
        assert_eq!([0, 1, 2].map(|plane| denoised.get_plane(plane) == noisy.get_plane(plane)), untouched, "{options}");
    }
}

#[test]
fn clean_video_is_unchanged() {
    let clean = make_footage(12, 0.0).1;
    let psnr = denoise("", &clean).get_luma_psnr(&clean);
    assert!(psnr > 60.0, "{psnr} dB");
}

#[test]
fn rising_strength_leaves_strictly_less_noise() {
    let level = Video::new(make_gray_format(96, 64), 10, |_, _, _, _| 120.0);
    let noisy = level.with_noise(6.0);
    for algo in ["collab", "nlmeans_hq"] {
        let left = [0.0, 0.1, 0.25, 0.5, 0.75, 1.0, 1.5].map(|strength| {
            get_rms(
                &denoise(&format!("algo={algo}:strength={strength}:depth=16"), &noisy).subtract(&level).get_plane(0),
            )
        });
        assert!(left.is_sorted_by(|a, b| a > b), "{algo}: {left:?}");
    }
}

#[test]
fn one_source_gives_one_result_at_every_depth() {
    let (clean, noisy) = make_footage(10, 4.0);
    let at_depth = |depth| denoise("depth=16", &Video { format: Format { depth, ..noisy.format }, ..noisy.clone() });
    let from_8_bits = at_depth(8);
    for depth in [10, 12, 16] {
        let difference = at_depth(depth).get_luma_psnr(&clean) - from_8_bits.get_luma_psnr(&clean);
        assert!(difference.abs() < 0.02, "{depth} bits differ by {difference} dB");
    }
}

#[test]
fn keep_mixes_the_noise_back() {
    let noisy = make_footage(8, 6.0).1;
    let [none, some] =
        ["keep=0", "keep=0.25"].map(|keep| denoise(&format!("{keep}:depth=16"), &noisy).subtract(&noisy));
    assert!(get_rms(&some.subtract(&none.map(|removed, _, _, _| removed * 0.75)).get_plane(0)) < 0.01);
}
