//! Common denoising artifacts are absent.

use avdenoise::Format;

use crate::footage::{HEIGHT, Video, WIDTH, get_mean, get_rms, make_gray_format, sample_pattern};
use crate::run::denoise;

#[test]
fn a_faint_moving_square_leaves_no_ghost() {
    for speed in [4, 16, 48] {
        let get_left = |t: usize| 50 + speed * t;
        let clean = Video::new(make_gray_format(get_left(10) + 148, 128), 10, |t, _, x, y| {
            if (get_left(t)..get_left(t) + 32).contains(&x) && (45..77).contains(&y) { 108.0 } else { 100.0 }
        });
        let errors = denoise("", &clean.with_noise(5.0)).subtract(&clean);
        let trail = |t: usize| {
            get_mean(
                &errors.select_frames([t]).get_area(get_left(t - 1)..get_left(t).min(get_left(t - 1) + 32), 45..77),
            )
            .abs()
        };
        let trails: Vec<_> = (1..10).map(trail).collect();
        assert!(trails.iter().all(|&trail| trail < 1.0), "speed {speed}: {trails:?}");
    }
}

#[test]
fn untrackable_motion_is_no_worse_than_one_frame() {
    let format = make_gray_format(WIDTH, HEIGHT);
    let uncorrelated = Video::new(format, 8, |t, _, x, y| 128.0 + sample_pattern(x as f32, y as f32, t as u64));
    let fast_pan = Video::new(format, 8, |t, _, x, y| 128.0 + sample_pattern((x + 70 * t) as f32, y as f32, 1));
    for (name, clean) in [("boiling", uncorrelated), ("racing", fast_pan)] {
        for sigma in [4.0, 15.0] {
            let noisy = clean.with_noise(sigma);
            let [video, alone] = ["", "radius=0"].map(|options| denoise(options, &noisy).get_luma_psnr(&clean));
            assert!(video > alone - 0.05, "{name}, sigma {sigma}: {video} dB, against {alone}");
        }
    }
}

#[test]
fn edges_are_denoised_and_do_not_leak_into_each_other() {
    let (width, height) = (101, 75);
    let clean = Video::new(make_gray_format(width, height), 12, |_, _, x, y| 80.0 + (x + y) as f32 / 3.0);
    let noisy = clean.with_noise(8.0);
    for algo in ["collab", "nlmeans_hq"] {
        let errors = denoise(&format!("algo={algo}"), &noisy).subtract(&clean);
        let middle = get_rms(&errors.get_area(8..width - 8, 8..height - 8));
        for (columns, rows) in
            [(0..1, 0..height), (width - 1..width, 0..height), (0..width, 0..1), (0..width, height - 1..height)]
        {
            let edge = errors.get_area(columns.clone(), rows.clone());
            assert!(
                get_mean(&edge).abs() < 1.0 && get_rms(&edge) < 1.6 * middle,
                "{algo}, {columns:?} by {rows:?}: mean {}, rms {}, against {middle}",
                get_mean(&edge),
                get_rms(&edge)
            );
        }
    }
}

#[test]
fn no_block_grid_shows_on_a_drifting_gradient() {
    let clean = Video::new(make_gray_format(96, 64), 10, |t, _, x, y| 80.0 + 0.5 * (x + t) as f32 + 0.3 * y as f32);
    let noisy = clean.with_noise(8.0);
    for preset in ["veryfast", "fast", "medium", "slow", "veryslow"] {
        let errors = denoise(&format!("preset={preset}"), &noisy).subtract(&clean);
        let steps_at = |phase: usize| {
            let columns = (8 + phase..88).step_by(8).flat_map(|x| errors.get_area(x - 1..x + 1, 0..64));
            get_rms(&columns.collect::<Vec<_>>().chunks(2).map(|pair| pair[1] - pair[0]).collect::<Vec<_>>())
        };
        let steps: Vec<_> = (0..8).map(steps_at).collect();
        assert!(steps.iter().all(|&step| step < 1.2 * get_mean(&steps)), "{preset}: {steps:?}");
    }
}

#[test]
fn plane_means_do_not_move() {
    let noisy = Video::new_panning(Format::yuv420(WIDTH as u32, HEIGHT as u32), 8, 1).with_noise(10.0);
    for algo in ["collab", "nlmeans_hq"] {
        let changes = denoise(&format!("algo={algo}"), &noisy).subtract(&noisy);
        let shifts = [0, 1, 2].map(|plane| get_mean(&changes.get_plane(plane)));
        assert!(shifts.iter().all(|shift| shift.abs() < 0.05), "{algo}: {shifts:?}");
    }
}

#[test]
fn black_white_and_a_hot_pixel_give_no_artifacts() {
    for options in ["", "sigma=10", "algo=nlmeans_hq:sigma=10", "algo=nlmeans:h=10"] {
        for level in [0.0, 255.0] {
            let flat = Video::new(make_gray_format(72, 64), 6, |_, _, _, _| level);
            assert!(denoise(options, &flat) == flat, "{options} on {level}");
            let spotted = flat.map(|value, t, x, y| if (t, x, y) == (3, 30, 30) { 255.0 - value } else { value });
            let around =
                denoise(options, &spotted).map(|value, t, x, y| if (t, x, y) == (3, 30, 30) { level } else { value });
            let max_error = around.subtract(&flat).get_plane(0).into_iter().map(f32::abs).fold(0.0, f32::max);
            assert!(max_error <= 1.0, "{options} on {level}: {max_error}");
        }
    }
}

#[test]
fn a_dark_ramp_does_not_band() {
    let clean = Video::new(make_gray_format(256, 128), 12, |_, _, x, _| 20.0 + x as f32 / 48.0);
    let noisy = clean.with_noise(2.0);
    // Bands are errors that a whole column shares.
    let banding = |options| {
        let errors = denoise(options, &noisy).subtract(&clean);
        get_rms(&(0..256).map(|x| get_mean(&errors.get_area(x..x + 1, 0..128))).collect::<Vec<_>>())
    };
    let [rounded, dithered, deep] = ["dither=none", "", "depth=10:dither=none"].map(banding);
    assert!(rounded > 0.12 && dithered < 0.06 && deep < 0.06, "{rounded}, {dithered}, {deep}");
    assert!(denoise("depth=10", &noisy).get_luma_psnr(&clean) > denoise("", &noisy).get_luma_psnr(&clean) + 3.0);
}
