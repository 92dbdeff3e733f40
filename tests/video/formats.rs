//! Seeded random sizes, formats and strides.

use avdenoise::{ErrorKind, Format, Model, Packing, Planes, PlanesMut, Properties, Pulled};

use crate::footage::{Video, get_psnr, make_gray_format};
use crate::run::{denoise, encode_frame, open_denoiser};

fn generate_format(random: &mut fastrand::Rng) -> Format {
    let mut size = || if random.bool() { random.u32(1..20) } else { random.u32(20..70) };
    let (width, height) = (size(), size());
    let model = random.choice([Model::Gray, Model::Yuv, Model::Yuv, Model::Rgb]).unwrap();
    let is_yuv = model == Model::Yuv;
    Format {
        model,
        packing: if is_yuv {
            random.choice([Packing::Planar, Packing::Uv, Packing::Vu]).unwrap()
        } else {
            Packing::Planar
        },
        depth: random.choice([8, 8, 9, 10, 12, 14, 16]).unwrap(),
        chroma_shift: if is_yuv { (random.u32(0..=2), random.u32(0..=2)) } else { (0, 0) },
        alpha: random.bool(),
        high_aligned: random.bool(),
        ..Format::yuv420(width, height)
    }
}

#[test]
fn every_format_and_size_is_denoised_and_alpha_is_unchanged() {
    // The errors of planes that are too small to judge individually, before and after.
    let mut pooled_errors = [Vec::new(), Vec::new()];
    for seed in 0..60 {
        let mut random = fastrand::Rng::with_seed(seed);
        let format = generate_format(&mut random);
        let clean = Video::new(format, random.usize(1..7), |_, plane, _, _| 80.0 + 30.0 * plane as f32);
        let noisy = clean.with_noise(6.0);
        let algo = random.choice(["collab", "collab:fields=interlaced", "nlmeans_hq", "nlmeans:h=12"]).unwrap();
        let denoised = denoise(&format!("algo={algo}:sigma=6"), &noisy);
        let planes = format.planes().len();
        for plane in 0..planes - usize::from(format.alpha) {
            let errors = [&noisy, &denoised].map(|video| video.subtract(&clean).get_plane(plane));
            let [before, after] = errors.each_ref().map(|errors| get_psnr(errors));
            let is_small = clean.frames[0][plane].len() <= 200;
            let min_psnr = if is_small { 26.0 } else { before + 4.0 };
            assert!(after > min_psnr, "seed {seed}, {algo}, {format:?}, plane {plane}: {before} dB became {after}");
            pooled_errors
                .iter_mut()
                .zip(errors)
                .filter(|_| is_small)
                .for_each(|(pooled, errors)| pooled.extend(errors));
        }
        assert!(!format.alpha || denoised.get_plane(planes - 1) == noisy.get_plane(planes - 1), "seed {seed}");
        assert!(denoise("strength=0", &noisy) == noisy, "seed {seed}");
    }
    let [before, after] = pooled_errors.map(|errors| get_psnr(&errors));
    assert!(after > before + 4.0, "small planes: {before} dB became {after}");
}

#[test]
fn strides_do_not_matter() {
    for seed in 0..20 {
        let mut random = fastrand::Rng::with_seed(seed);
        let format = generate_format(&mut random);
        let noisy = Video::new_panning(format, 1, seed).with_noise(6.0);
        let expected = encode_frame(&format, &denoise("sigma=6", &noisy).frames[0]);

        // Each plane gets its own padding, misalignment and direction.
        let layouts = format.planes();
        let (mut memory, mut rows) = (Vec::new(), Vec::new());
        for (bytes, layout) in encode_frame(&format, &noisy.frames[0]).iter().zip(&layouts) {
            let (pitch, start, flipped) = (layout.row_bytes + random.usize(..9), random.usize(..4), random.bool());
            let mut plane = vec![0xa5; start + pitch * layout.rows];
            let row_at = |row: usize| start + pitch * if flipped { layout.rows - 1 - row } else { row };
            for (row, bytes) in bytes.chunks(layout.row_bytes).enumerate() {
                plane[row_at(row)..][..bytes.len()].copy_from_slice(bytes);
            }
            rows.push((plane.as_mut_ptr().wrapping_add(row_at(0)), pitch as isize * if flipped { -1 } else { 1 }));
            let mut expected_plane = plane.clone();
            for (row, bytes) in expected[memory.len()].chunks(layout.row_bytes).enumerate() {
                expected_plane[row_at(row)..][..bytes.len()].copy_from_slice(bytes);
            }
            memory.push((plane, expected_plane));
        }

        let mut denoiser = open_denoiser("sigma=6", &format);
        // SAFETY: `memory` holds every row, and the two uses do not overlap in time.
        unsafe {
            let planes = Planes::from_raw(rows.iter().map(|&(first, stride)| (first.cast_const(), stride)));
            denoiser.push(planes.into(), None, Properties::default()).unwrap();
            denoiser.flush().unwrap();
            assert!(matches!(denoiser.pull_into(true, PlanesMut::from_raw(rows)).unwrap(), Pulled::Frame(_)));
        }
        assert!(memory.iter().all(|(plane, expected_plane)| plane == expected_plane), "seed {seed}, {format:?}");
    }
}

#[test]
fn a_short_plane_is_rejected() {
    let mut denoiser = open_denoiser("", &make_gray_format(8, 8));
    let error = denoiser.push(Planes::new([(&[0; 63][..], 8)]).into(), None, Properties::default()).unwrap_err();
    assert_eq!(
        (ErrorKind::of(&error), error.to_string().as_str()),
        (ErrorKind::Argument, "plane 0 has 63 bytes; it needs 64")
    );
}

#[test]
fn interleaved_chroma_gives_the_planar_result() {
    let planar = Video::new_panning(Format::yuv420(54, 38), 4, 1).with_noise(6.0);
    for (packing, order) in [(Packing::Uv, [1, 2]), (Packing::Vu, [2, 1])] {
        let interleave = |video: &Video| {
            Video::new(Format { packing, ..video.format }, 4, |t, plane, x, y| match plane {
                0 => video.frames[t][0][y * 54 + x],
                _ => video.frames[t][order[x % 2]][y * 27 + x / 2],
            })
        };
        assert!(denoise("dither=none", &interleave(&planar)) == interleave(&denoise("dither=none", &planar)));
    }
}

#[test]
fn rgb_gains_from_what_its_planes_share() {
    let one_plane = Video::new_panning(make_gray_format(96, 64), 8, 1);
    let format = Format { model: Model::Rgb, chroma_shift: (0, 0), ..one_plane.format };
    let clean = Video::new(format, 8, |t, plane, x, y| one_plane.frames[t][0][y * 96 + x] + 10.0 * plane as f32);
    let (together, alone) = (
        denoise("", &clean.with_noise(8.0)).get_luma_psnr(&clean),
        denoise("", &one_plane.with_noise(8.0)).get_luma_psnr(&one_plane),
    );
    assert!(together > alone + 1.5, "{together} dB, against {alone}");
}

/// On devices with 128 MiB buffers this is cut into strips.
#[test]
fn a_large_frame_has_no_seams() {
    let (width, height) = (4100, 1030);
    let clean = Video::new(make_gray_format(width, height), 1, |_, _, x, y| 60.0 + x as f32 / 64.0 + y as f32 / 16.0);
    let errors = denoise("", &clean.with_noise(8.0)).subtract(&clean);
    let rows: Vec<_> = (4..height - 4).map(|y| get_psnr(&errors.get_area(0..width, y..y + 1))).collect();
    let (min_psnr, max_psnr) =
        rows.iter().fold((f32::MAX, 0f32), |(min_psnr, max_psnr), &row| (min_psnr.min(row), max_psnr.max(row)));
    assert!(min_psnr > 42.0 && max_psnr - min_psnr < 3.0, "rows range from {min_psnr} to {max_psnr} dB");
}
