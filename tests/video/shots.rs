//! Cuts, flashes, duplicates, fields and chunks.

use avdenoise::Properties;

use crate::footage::{HEIGHT, Video, WIDTH, get_mean, get_psnr, make_gray_format};
use crate::run::{denoise, denoise_with_reports, open_denoiser, run_stream};

#[test]
fn frames_at_a_cut_match_the_shots_denoised_separately() {
    for (contrast, level) in [(1.0, 128.0), (0.15, 30.0)] {
        let shots = [1, 2].map(|seed| {
            Video::new_panning(make_gray_format(WIDTH, HEIGHT), 10, seed)
                .map(|value, _, _, _| level + (value - 128.0) * contrast)
        });
        let noisy = shots.each_ref().map(|shot| shot.with_noise(5.0));
        let (together, reports) = denoise_with_reports("", &noisy[0].concatenate(&noisy[1]));
        let cuts: Vec<_> = (0..20).filter(|&t| reports[t].scene_cut).collect();
        assert_eq!(cuts, [10], "contrast {contrast}");

        let apart = denoise("", &noisy[0]).concatenate(&denoise("", &noisy[1]));
        let clean = shots[0].concatenate(&shots[1]);
        for t in 8..12 {
            let [together, apart] =
                [&together, &apart].map(|video| video.select_frames([t]).get_luma_psnr(&clean.select_frames([t])));
            assert!(together > apart - 0.3, "contrast {contrast}, frame {t}: {together} dB, against {apart}");
        }
    }
}

#[test]
fn flashes_and_fades_keep_their_brightness() {
    let steady = Video::new_panning(make_gray_format(128, 96), 16, 1);
    let flash = |height| steady.map(|value, t, _, _| if t == 8 { value + height } else { value });
    let fade = |step: f32| steady.map(|value, t, _, _| 30.0 + (value - 30.0) * (1.0 - step * t as f32));
    for (name, clean) in
        [("flash", flash(50.0)), ("faint flash", flash(4.0)), ("fade", fade(0.06)), ("slow fade", fade(0.005))]
    {
        let errors = denoise("", &clean.with_noise(5.0)).subtract(&clean);
        let shifts: Vec<_> = errors.frames.iter().map(|frame| get_mean(&frame[0])).collect();
        assert!(shifts.iter().all(|shift| shift.abs() < 0.2), "{name}: {shifts:?}");
    }
}

#[test]
fn duplicate_frames_cost_little_and_stay_equal() {
    let clean = Video::new_panning(make_gray_format(128, 96), 12, 1);
    let noisy = clean.with_noise(8.0);
    let distinct = denoise("", &noisy).get_luma_psnr(&clean);
    for times in [2, 3, 4, 8] {
        let repeated = |video: &Video| video.select_frames((0..12 * times).map(|t| t / times));
        let denoised = denoise("", &repeated(&noisy));
        let psnr = denoised.get_luma_psnr(&repeated(&clean));
        assert!(psnr > distinct - 0.8, "{times} times: {psnr} dB, against {distinct}");
        assert!(denoised.frames.chunks(times).all(|run| run.iter().all(|frame| *frame == run[0])));
    }
}

#[test]
fn near_duplicates_from_a_codec_are_detected() {
    let clean = Video::new_panning(make_gray_format(128, 96), 12, 1);
    let noisy = clean.with_noise(8.0);
    let distinct = denoise("", &noisy).get_luma_psnr(&clean);
    for times in [2, 3] {
        let repeated = |video: &Video| video.select_frames((0..12 * times - times + 1).map(|t| t / times));
        let perturbed = repeated(&noisy)
            .with_noise_by(|_, t, x, y| if t % times > 0 && (x / 16 + y / 16 + t) % 5 == 0 { 0.7 } else { 0.0 });
        let (denoised, reports) = denoise_with_reports("", &perturbed);
        assert!(reports.iter().all(|report| !report.scene_cut), "{times} times");
        let psnr = denoised.get_luma_psnr(&repeated(&clean));
        assert!(psnr > distinct - 0.8, "{times} times: {psnr} dB, against {distinct}");
        let stored = perturbed.map(|value, _, _, _| value.round());
        assert!(denoise("keep=1", &stored) == stored, "{times} times: a repeat lost its own samples");
    }
}

#[test]
fn a_held_frame_is_denoised_and_stays_constant() {
    let clean = Video::new_panning(make_gray_format(128, 96), 1, 1);
    let noisy = clean.with_noise(8.0);
    let denoised = denoise("", &noisy.select_frames([0; 8]));
    assert!((0..8).all(|t| denoised.select_frames([t]).get_luma_psnr(&clean) > noisy.get_luma_psnr(&clean) + 6.0));
    assert!(denoised == denoised.select_frames([0; 8]));
}

#[test]
fn a_hold_between_moving_frames_stays_constant_and_does_not_degrade_them() {
    let clean = Video::new_panning(make_gray_format(128, 96), 21, 1);
    let noisy = clean.with_noise(8.0);
    // A long hold is a still between two shots.
    let shots = [0..10, 10..11, 11..21].map(|frames| denoise("", &noisy.select_frames(frames)));
    let (one_shot, three_shots) = (denoise("", &noisy), shots[0].concatenate(&shots[1]).concatenate(&shots[2]));
    for (hold_length, without_hold) in [(8, &one_shot), (9, &three_shots), (30, &three_shots)] {
        let order = || (0..10).chain(std::iter::repeat_n(10, hold_length)).chain(11..21);
        let (denoised, reports) = denoise_with_reports("", &noisy.select_frames(order()));
        for (t, picture) in order().enumerate() {
            let get_frame_psnr =
                |video: &Video, t| video.select_frames([t]).get_luma_psnr(&clean.select_frames([picture]));
            let (actual, expected) = (get_frame_psnr(&denoised, t), get_frame_psnr(without_hold, picture));
            assert!(
                actual > expected - 0.4,
                "frame {t}: {actual} dB, against {expected} without {hold_length} repeats"
            );
        }
        assert!(denoised.frames[10..10 + hold_length].iter().all(|frame| *frame == denoised.frames[10]));
        assert!(reports.iter().all(|report| !report.scene_cut), "{hold_length} repeats");
    }
}

#[test]
fn a_moving_overlay_on_held_frames_causes_no_cut() {
    let held =
        Video::new_panning(make_gray_format(WIDTH, HEIGHT), 6, 1).with_noise(6.0).select_frames((0..18).map(|t| t / 3));
    let overlaid = held.map(|value, t, x, y| if (10..14).contains(&y) && x / 4 == t + 2 { 235.0 } else { value });
    assert!(denoise_with_reports("", &overlaid).1.iter().all(|report| !report.scene_cut));
}

#[test]
fn moving_fields_are_denoised_nearly_as_well_as_progressive_frames() {
    let fields = Video::new_panning(make_gray_format(128, 48), 24, 1);
    let weave = |video: &Video| {
        Video::new(make_gray_format(128, 96), 12, |t, _, x, y| video.frames[2 * t + y % 2][0][y / 2 * 128 + x])
    };
    let noisy = fields.with_noise(8.0);
    let errors = denoise("fields=interlaced", &weave(&noisy)).subtract(&weave(&fields));
    // The bottom field is stored flipped, so a vertical pan has opposite directions in one small picture.
    for (parity, max_loss) in [0.1, 1.1].into_iter().enumerate() {
        let select_field = |video: &Video| video.select_frames((parity..24).step_by(2));
        let expected = denoise("", &select_field(&noisy)).get_luma_psnr(&select_field(&fields));
        let actual =
            get_psnr(&(parity..96).step_by(2).flat_map(|y| errors.get_area(0..128, y..y + 1)).collect::<Vec<_>>());
        assert!(actual > expected - max_loss, "field {parity}: {actual} dB, against {expected} as progressive frames");
    }
}

#[test]
fn fields_are_filtered_separately() {
    let clean = Video::new(make_gray_format(96, 66), 10, |_, _, _, y| if y % 2 == 0 { 100.0 } else { 110.0 });
    let noisy = clean.with_noise(8.0);
    for algo in ["collab", "nlmeans_hq", "nlmeans:h=12"] {
        let interlaced = Properties { interlaced: true, ..Default::default() };
        let flagged =
            run_stream(&mut open_denoiser(&format!("algo={algo}"), &noisy.format), &noisy, None, |_, _| interlaced).0;
        assert!(flagged == denoise(&format!("algo={algo}:fields=interlaced"), &noisy));
        let errors = flagged.subtract(&clean);
        let rows: Vec<_> = (0..66).map(|y| get_mean(&errors.get_area(0..96, y..y + 1))).collect();
        assert!(rows.iter().all(|error| error.abs() < 0.7), "{algo}: {:?}", &rows[58..]);
    }
}

#[test]
fn a_chunk_with_its_overlap_has_the_bytes_of_one_long_run() {
    let format = make_gray_format(48, 32);
    for options in ["", "preset=slow:radius=1", "algo=nlmeans_hq:prefilter=bilateral", "algo=nlmeans:h=8", "radius=0"] {
        let max_overlap = open_denoiser(options, &format).chunk_overlap();
        // Holding each picture for eight frames gives every dependency its maximum length in frames. Video without
        // holds must match with a smaller overlap, which also keeps this test short.
        for (hold_length, overlap) in [(8, max_overlap), (1, max_overlap.min(48))] {
            let length = 2 * overlap + 22;
            let video = Video::new_panning(format, length / 2, 1)
                .concatenate(&Video::new_panning(format, length / 2, 2))
                .map(|value, t, _, _| value * [1.0, 1.04, 0.97][t % 3])
                .with_noise_by(|_, t, _, _| 4.0 + t as f32 / 20.0)
                .select_frames((0..length).map(|t| t / hold_length));
            let whole = denoise(options, &video);
            let chunk = denoise(&format!("{options}:first_frame=7"), &video.select_frames(7..length - 7));
            assert!(
                chunk.select_frames(overlap..overlap + 8) == whole.select_frames(overlap + 7..overlap + 15),
                "{options}"
            );
        }
    }
}

#[test]
fn every_row_of_the_tallest_interlaced_frame_is_denoised() {
    let height = avdenoise::MAX_SIZE as usize;
    let clean = Video::new(make_gray_format(32, height), 1, |_, _, _, _| 100.0);
    let errors = denoise("fields=interlaced:sigma=8", &clean.with_noise(8.0)).subtract(&clean);
    let noisy_rows: Vec<_> = (0..height).filter(|&y| get_psnr(&errors.get_area(0..32, y..y + 1)) < 34.0).collect();
    assert_eq!(noisy_rows, [0usize; 0]);
}
