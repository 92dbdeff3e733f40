//! Float samples. A [`Video`]'s values are 255 times theirs.

use avdenoise::{Format, Model, SampleType};

use crate::footage::{Video, get_psnr, make_gray_format};
use crate::run::{denoise, denoise_with_reports};

fn convert_to_float(video: &Video, sample_type: SampleType, depth: u32) -> Video {
    Video { format: Format { sample_type, depth, ..video.format }, ..video.clone() }
}

/// The clean video and the noisy one, in 16-bit integers.
fn generate_videos(sigma: f32) -> (Video, Video) {
    let clean = Video::new_panning(Format { depth: 16, ..make_gray_format(96, 64) }, 8, 1);
    (clean.clone(), clean.with_noise(sigma))
}

#[test]
fn any_range_is_denoised_like_integers() {
    let (clean, noisy) = generate_videos(6.0);
    let expected = denoise("", &noisy).get_luma_psnr(&clean);
    for (factor, offset) in [(1.0, 0.0), (16.0, 0.0), (1000.0, 0.0), (1.0, -128.0), (1.0, -255.0)] {
        let scaled = convert_to_float(&noisy.map(|value, _, _, _| value * factor + offset), SampleType::Float, 32);
        let (denoised, reports) = denoise_with_reports("", &scaled);
        let actual = denoised.map(|value, _, _, _| (value - offset) / factor).get_luma_psnr(&clean);
        let sigma = reports[4].sigma[0].unwrap() / factor;
        assert!(actual > expected - 1.0, "x {factor} + {offset}: {actual} dB, against {expected}");
        assert!((sigma - 6.0).abs() < 0.6, "x {factor} + {offset}: sigma {sigma}");
        assert!(reports.iter().all(|report| !report.scene_cut), "x {factor} + {offset}");
    }
}

#[test]
fn a_given_sigma_is_in_8_bit_units() {
    let (clean, noisy) = generate_videos(6.0);
    for options in ["sigma=6", "algo=nlmeans:h=8"] {
        let [expected, actual] = [noisy.clone(), convert_to_float(&noisy, SampleType::Float, 32)]
            .map(|video| denoise(options, &video).get_luma_psnr(&clean));
        assert!((actual - expected).abs() < 0.2, "{options}: {actual} dB, against {expected}");
    }
}

#[test]
fn non_finite_samples_pass_through_and_do_not_spread() {
    let (clean, noisy) = generate_videos(6.0);
    let get_special = |t: usize, x: usize, y: usize| {
        [f32::NAN, f32::INFINITY, f32::NEG_INFINITY].get((x + 7 * y + 13 * t) % 101).copied()
    };
    for sample_type in [SampleType::Float, SampleType::LinearFloat] {
        let noisy = convert_to_float(&noisy, sample_type, 32);
        let expected = denoise("", &noisy).get_luma_psnr(&clean);
        let denoised = denoise("", &noisy.map(|value, t, x, y| get_special(t, x, y).unwrap_or(value)));
        let mut errors = Vec::new();
        denoised.map(|value, t, x, y| {
            match get_special(t, x, y) {
                Some(special) => assert_eq!(value.to_bits(), special.to_bits()),
                None => errors.push(value - clean.frames[t][0][y * 96 + x]),
            }
            value
        });
        assert!(get_psnr(&errors) > expected - 0.5, "{sample_type:?}: {} dB, against {expected}", get_psnr(&errors));
    }
}

#[test]
fn odd_sizes_keep_their_alpha_and_strength_0_keeps_every_bit() {
    for (width, height) in [(1, 1), (17, 3), (33, 21)] {
        let format = Format { model: Model::Rgb, alpha: true, chroma_shift: (0, 0), ..make_gray_format(width, height) };
        let noisy = Video::new(format, 3, |_, _, _, _| 100.0).with_noise(6.0);
        let noisy = convert_to_float(
            &noisy.map(|value, _, x, _| value * 2f32.powi(x as i32 % 9 - 4)),
            SampleType::LinearFloat,
            32,
        );
        let unchanged = denoise("strength=0", &noisy);
        assert!(unchanged == noisy.map(|value, _, _, _| value / 255.0 * 255.0));
        assert_eq!(denoise("sigma=6", &noisy).get_plane(3), unchanged.get_plane(3));
    }
}
