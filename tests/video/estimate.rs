//! The noise estimate follows the noise.

use avdenoise::Properties;

use crate::footage::{Video, get_psnr, get_rms, make_gray_format, sample_pattern};
use crate::run::{denoise, denoise_with_reports, open_denoiser, run_stream};

#[test]
fn it_follows_shots_from_their_first_frame() {
    let format = make_gray_format(256, 144);
    let one_scene = Video::new_panning(format, 40, 1);
    let four_scenes = (2..5).fold(Video::new_panning(format, 10, 1), |video, seed| {
        video.concatenate(&Video::new_panning(format, 10, seed))
    });
    let sigmas = [0.0, 3.0, 12.0, 3.0];
    for clean in [one_scene, four_scenes] {
        let reports = denoise_with_reports("", &clean.with_noise_by(|_, t, _, _| sigmas[t / 10])).1;
        let actual: Vec<_> = reports.iter().map(|report| report.sigma[0].unwrap()).collect();
        for (shot, sigma) in actual.chunks(10).zip(sigmas) {
            let tolerance = if sigma == 0.0 { 0.7 } else { sigma * 0.1 };
            assert!(shot.iter().all(|actual| (actual - sigma).abs() < tolerance), "{actual:?}");
            assert!(shot.windows(2).all(|pair| (pair[0] - pair[1]).abs() < tolerance * 0.3), "unsteady: {actual:?}");
        }
    }
}

/// Each half, with its own sigma, must come out nearly as if the whole picture had that sigma.
fn assert_halves_are_denoised(clean: &Video, sigmas: [f32; 2]) {
    let width = clean.format.width as usize;
    let mixed = denoise("", &clean.with_noise_by(|_, _, x, _| sigmas[2 * x / width])).subtract(clean);
    for (half, sigma) in [0..width * 5 / 12, width * 7 / 12..width].into_iter().zip(sigmas) {
        let even = denoise("", &clean.with_noise(sigma)).subtract(clean);
        let [mixed, even] =
            [&mixed, &even].map(|errors| get_psnr(&errors.get_area(half.clone(), 0..clean.format.height as usize)));
        assert!(mixed > even - 1.0, "sigma {sigma}: {mixed} dB, against {even} alone");
    }
}

#[test]
fn it_follows_brightness() {
    let clean = Video::new_panning(make_gray_format(256, 144), 10, 1)
        .map(|value, _, x, _| (value - 128.0) / 2.0 + if x < 128 { 60.0 } else { 190.0 });
    assert_halves_are_denoised(&clean, [10.0, 3.0]);
}

#[test]
fn it_follows_regions() {
    assert_halves_are_denoised(&Video::new_panning(make_gray_format(256, 144), 10, 1), [3.0, 9.0]);
}

#[test]
fn a_clipped_highlight_does_not_bias_it() {
    let clean = Video::new(make_gray_format(256, 144), 10, |_, _, x, y| {
        (330.0 - 3.0 * (x as f32 - 128.0).hypot(y as f32 - 72.0)).clamp(60.0, 266.0)
    });
    let actual = denoise_with_reports("", &clean.with_noise(5.0)).1[5].sigma[0].unwrap();
    assert!((actual - 5.0).abs() < 0.5, "{actual}");
}

#[test]
fn faint_noise_is_filtered_only_where_it_shows() {
    let clean = Video::new(make_gray_format(256, 144), 10, |_, _, x, _| if x < 192 { 170.3 } else { 50.3 });
    let noisy = clean.with_noise_by(|_, _, x, _| if x < 192 { 0.35 } else { 1.6 });
    let denoised = denoise("", &noisy);
    let changed = get_rms(&denoised.subtract(&noisy).get_area(0..170, 0..144));
    assert!(changed < 0.1, "{changed}");
    assert!(get_psnr(&denoised.subtract(&clean).get_area(210..256, 0..144)) > 50.0);
}

#[test]
fn coarse_grain_is_removed() {
    let clean = Video::new(make_gray_format(256, 144), 12, |t, _, x, y| {
        128.0 + sample_pattern((x + t) as f32 / 3.0, y as f32 / 3.0, 1)
    });
    for (size, min_gain) in [(2.0, 10.0), (4.0, 7.0), (8.0, 3.5)] {
        let grainy = clean.with_grain(12.0, size);
        let gain = denoise("", &grainy).get_luma_psnr(&clean) - grainy.get_luma_psnr(&clean);
        assert!(gain > min_gain, "grain of {size} pixels: {gain} dB");
    }
}

#[test]
fn bars_and_clipped_areas_do_not_lower_it_and_stay_flat() {
    let (width, height) = (256, 180);
    let clean = Video::new(make_gray_format(width, height), 10, |t, _, x, y| {
        128.0 + sample_pattern(x as f32 + 1.3 * t as f32, y as f32, 1)
    });
    let noisy = clean.with_noise(6.0);
    for (columns, rows, bar) in [(0..width, 29..151, 16.0), (0..width, 50..height, 255.0), (43..213, 0..height, 16.0)] {
        let cropped = |video: &Video| {
            Video::new(make_gray_format(columns.len(), rows.len()), 10, |t, _, x, y| {
                video.frames[t][0][(y + rows.start) * width + x + columns.start]
            })
        };
        let with_bars = |video: &Video| {
            video.map(|value, _, x, y| if columns.contains(&x) && rows.contains(&y) { value } else { bar })
        };
        let (denoised, reports) = denoise_with_reports("", &with_bars(&noisy));
        let sigma = reports[5].sigma[0].unwrap();
        assert!((sigma - 6.0).abs() < 0.2, "{columns:?} by {rows:?}: sigma {sigma}");
        assert!(with_bars(&denoised) == denoised, "{columns:?} by {rows:?}: a bar changed");

        let [framed, alone] =
            [cropped(&denoised), denoise("", &cropped(&noisy))].map(|video| video.get_luma_psnr(&cropped(&clean)));
        // A pan that slides behind a bar is harder to follow beside it.
        let tolerance = if columns.len() < width { 1.3 } else { 0.3 };
        assert!(framed > alone - tolerance, "{columns:?} by {rows:?}: {framed} dB, against {alone}");
    }
}

#[test]
fn it_takes_over_from_a_given_sigma_on_the_named_frame() {
    let noisy = Video::new_panning(make_gray_format(256, 144), 24, 1).with_noise(8.0);
    let is_given = |t: usize| !(9..17).contains(&t);
    let (_, reports) = run_stream(&mut open_denoiser("", &noisy.format), &noisy, None, |denoiser, t| {
        denoiser.set("sigma", if is_given(t) { "2" } else { "auto" }).unwrap();
        Properties::default()
    });
    for (t, report) in reports.iter().enumerate() {
        let (actual, expected) = (report.sigma[0].unwrap(), if is_given(t) { 2.0 } else { 8.0 });
        assert!((actual / expected - 1.0).abs() < 0.1, "frame {t}: {actual}");
    }
}
