//! Noise that is not the same everywhere, or not new in each frame.

use avdenoise::Format;
use fastrand::Rng;

use crate::footage::{Video, generate_gaussian, get_psnr, make_gray_format};
use crate::run::{denoise, denoise_with_reports};

fn make_footage() -> Video {
    Video::new_panning(make_gray_format(320, 192), 12, 1).quantize()
}

#[test]
fn a_noisy_inset_is_denoised_and_its_surroundings_are_unchanged() {
    let (clean, is_inset) = (make_footage(), |x, y| x < 160 && y < 96);
    let source = clean.with_noise_by(|_, _, x, y| if is_inset(x, y) { 6.0 } else { 0.0 });
    let errors = denoise("", &source).subtract(&clean);
    let [inset, alone] = [&errors, &denoise("", &clean.with_noise(6.0)).subtract(&clean)]
        .map(|errors| get_psnr(&errors.get_area(0..160, 0..96)));
    assert!(inset > alone - 1.0, "{inset} dB, against {alone} with noise everywhere");
    let surroundings = get_psnr(&errors.get_area(0..320, 112..192));
    assert!(surroundings > 50.0, "{surroundings} dB");
}

#[test]
fn dithered_bars_do_not_hide_the_noise() {
    let (clean, is_bar) = (make_footage(), |y| !(24..168).contains(&y));
    let letterboxed = clean.map(|value, _, _, y| if is_bar(y) { 16.0 } else { value });
    let [framed, alone] =
        [letterboxed.with_noise_by(|_, _, _, y| if is_bar(y) { 0.3 } else { 6.0 }), clean.with_noise(6.0)]
            .map(|noisy| get_psnr(&denoise("", &noisy).subtract(&clean).get_area(0..320, 40..152)));
    assert!(framed > alone - 1.0, "{framed} dB, against {alone} without bars");
}

#[test]
fn noise_that_persists_between_frames_is_removed() {
    let (clean, rng) = (make_footage().select_frames([0; 12]), &mut Rng::with_seed(1));
    let mut noise: Vec<_> = (0..320 * 192).map(|_| generate_gaussian(rng)).collect();
    let add_noise = |value, _, x: usize, y: usize| {
        noise[y * 320 + x] = 0.8 * noise[y * 320 + x] + 0.6 * generate_gaussian(rng);
        value + 5.0 * noise[y * 320 + x]
    };
    let noisy = clean.map(add_noise).quantize();
    let [video, spatial] = ["", "radius=0"].map(|options| denoise(options, &noisy).get_luma_psnr(&clean));
    assert!(
        video > spatial - 1.0 && video > noisy.get_luma_psnr(&clean) + 6.0,
        "{video} dB, against {spatial} with radius=0"
    );
}

#[test]
fn the_ringing_of_a_block_codec_is_reduced() {
    let clean = Video::new(make_gray_format(320, 192), 12, |t, _, x, y| {
        let radius = (((x + 3 * t) % 53) as f32 - 26.0).hypot((y % 47) as f32 - 23.0);
        (20.0 + 150.0 * ((radius - 16.0).abs() - 1.0).clamp(0.0, 1.0)).round()
    });
    let basis: [[f32; 8]; 8] = std::array::from_fn(|k| {
        std::array::from_fn(|i| {
            (std::f32::consts::PI * (k * (2 * i + 1)) as f32 / 16.0).cos() / if k == 0 { 8f32.sqrt() } else { 2.0 }
        })
    });
    let transform_blocks = |video: &Video, get_weight: &dyn Fn(usize, usize) -> f32| {
        let rows = video
            .map(|_, t, x, y| (0..8).map(|i| get_weight(x % 8, i) * video.frames[t][0][y * 320 + x / 8 * 8 + i]).sum());
        rows.map(|_, t, x, y| (0..8).map(|i| get_weight(y % 8, i) * rows.frames[t][0][(y / 8 * 8 + i) * 320 + x]).sum())
    };
    let quantized = transform_blocks(&clean, &|k, i| basis[k][i]).map(|value, _, x, y| {
        let step = 8.0 + 6.0 * (x % 8 + y % 8) as f32;
        (value / step).round() * step
    });
    let decoded = transform_blocks(&quantized, &|i, k| basis[k][i]).quantize();
    let gain = denoise("", &decoded).get_luma_psnr(&clean) - decoded.get_luma_psnr(&clean);
    assert!(gain > 1.0, "{gain} dB");
}

#[test]
fn exposure_flicker_causes_no_cut_and_costs_little() {
    let steady = make_footage();
    let flickering = steady.map(|value, t, _, _| value * [1.07, 1.05, 0.92, 1.1, 0.98, 0.94, 1.02][t % 7]);
    let (denoised, reports) = denoise_with_reports("", &flickering.with_noise(6.0));
    let (actual, expected) =
        (denoised.get_luma_psnr(&flickering), denoise("", &steady.with_noise(6.0)).get_luma_psnr(&steady));
    assert!(actual > expected - 1.0, "{actual} dB, against {expected} without flicker");
    assert!(reports.iter().all(|report| !report.scene_cut));
}

#[test]
fn unscaled_12_bit_samples_in_a_16_bit_format_are_denoised() {
    let clean = Video { format: Format { depth: 16, ..make_footage().format }, ..make_footage() };
    let (noisy, scale_down) =
        (clean.with_noise(6.0), |video: &Video| video.map(|value, _, _, _| value / 16.0).quantize());
    for options in ["", "radius=0"] {
        let (denoised, reports) = denoise_with_reports(options, &scale_down(&noisy));
        let actual = denoised.map(|value, _, _, _| 16.0 * value).get_luma_psnr(&clean);
        let expected = denoise(options, &noisy).get_luma_psnr(&clean);
        assert!(actual > expected - 0.2, "{options}: {actual} dB, against {expected} at full range");
        let sigma = 16.0 * reports[5].sigma[0].unwrap();
        assert!((sigma - 6.0).abs() < 0.6, "{options}: sigma {sigma}");
    }
}
