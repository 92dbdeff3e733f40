//! Pictures that resemble noise, and are not.

use fastrand::Rng;

use crate::footage::{HEIGHT, Video, WIDTH, get_mean, make_gray_format, sample_pattern};
use crate::run::denoise;

/// Lines of random glyphs, each of 3x5 dots, 2 pixels wide.
fn sample_text(x: usize, y: usize, page: usize) -> f32 {
    let glyph = Rng::with_seed((page << 32 | (y / 16) << 16 | (x / 8)) as u64).u32(..);
    let is_ink = x % 8 < 6 && y % 16 < 10 && glyph >> 29 != 0 && glyph >> (y % 16 / 2 * 3 + x % 8 / 2) & 1 == 1;
    if is_ink { 16.0 } else { 235.0 }
}

/// The fraction of the contrast of `detail`, a function of the frame, x and y, that the output retains.
fn measure_contrast(sigma: f32, detail: impl Fn(usize, usize, usize) -> f32) -> f32 {
    let background =
        Video::new(make_gray_format(WIDTH, HEIGHT), 14, |_, _, x, y| (60.0 + (x + y) as f32 / 4.0).round());
    let noisy = background.map(|value, t, x, y| value + detail(t, x, y)).with_noise(sigma);
    let products = denoise("", &noisy).subtract(&background).map(|value, t, x, y| value * detail(t, x, y));
    get_mean(&products.get_plane(0)) / get_mean(&background.map(|_, t, x, y| detail(t, x, y).powi(2)).get_plane(0))
}

#[test]
fn screen_recordings_are_unchanged() {
    for (name, scroll_speed, page_step) in [("page", 0, 0), ("counter", 0, 1), ("scroll", 3, 0), ("fast scroll", 40, 0)]
    {
        let text = Video::new(make_gray_format(WIDTH, HEIGHT), 12, |t, _, x, y| {
            sample_text(x, y + scroll_speed * t, page_step * t)
        });
        let psnr = denoise("", &text).get_luma_psnr(&text);
        assert!(psnr > 55.0, "{name}: {psnr} dB");
    }
}

#[test]
fn untrackable_texture_is_unchanged() {
    let rushing = Video::new(make_gray_format(WIDTH, HEIGHT), 10, |t, _, x, y| {
        (128.0 + 1.5 * sample_pattern((2 * x + 90 * t) as f32, (2 * y) as f32, 1)).round()
    });
    let psnr = denoise("", &rushing).get_luma_psnr(&rushing);
    assert!(psnr > 45.0, "{psnr} dB");
}

#[test]
fn a_paused_frame_is_unchanged() {
    let moving = Video::new_panning(make_gray_format(WIDTH, HEIGHT), 12, 1).quantize();
    for hold_length in [8, 20] {
        let paused = moving.select_frames((0..6).chain(std::iter::repeat_n(6, hold_length)).chain(7..12));
        let psnr = denoise("", &paused).select_frames([9]).get_luma_psnr(&paused.select_frames([9]));
        assert!(psnr > 50.0, "{hold_length} repeats: {psnr} dB");
    }
}

#[test]
fn snow_keeps_its_contrast() {
    let contrast =
        measure_contrast(0.0, |t, x, y| 60.0 * f32::from(Rng::with_seed((t << 32 | y << 16 | x) as u64).f32() < 0.03));
    assert!(contrast > 0.9, "{contrast}");
}

#[test]
fn a_small_fast_ball_keeps_its_contrast_in_noise() {
    let contrast =
        measure_contrast(5.0, |t, x, y| 30.0 * f32::from(x.abs_diff(20 + 11 * t) < 2 && y.abs_diff(30 + 4 * t) < 2));
    assert!(contrast > 0.75, "{contrast}");
}

#[test]
fn rain_keeps_its_contrast_in_noise() {
    let has_drop = |t: usize, x: usize, y: usize| Rng::with_seed((t << 32 | y << 16 | x) as u64).f32() < 0.002;
    let sample_rain = |t, x, y: usize| {
        let get_streak = |centre: usize| 22.0 * (-(centre.abs_diff(y + 10).pow(2) as f32) / 32.0).exp();
        (y..=y + 20).filter(|&centre| has_drop(t, x, centre)).map(get_streak).sum()
    };
    let contrast = measure_contrast(4.0, sample_rain);
    assert!(contrast > 0.8, "{contrast}");
}
