//! The contract of push and pull.

use avdenoise::{Denoiser, ErrorKind, Properties, Pulled};

use crate::footage::{Video, make_gray_format};
use crate::run::{decode_frame, denoise, encode_frame, open_denoiser, run_stream, wrap_planes};

const OPTIONS: [&str; 8] = [
    "",
    "radius=0",
    "radius=1",
    "preset=slow:radius=1",
    "algo=nlmeans:h=8",
    "algo=nlmeans:h=8:radius=1:motion=1",
    "algo=nlmeans_hq:radius=8",
    "algo=nlmeans_hq:prefilter=nlmeans",
];

/// Shots of random length, with duplicate frames and long holds.
fn generate_irregular_video(random: &mut fastrand::Rng) -> Video {
    let format = make_gray_format(40, 24);
    let mut video = Video { format, frames: Vec::new() };
    for seed in 0..random.u64(1..6) {
        let shot = Video::new_panning(format, random.usize(1..16), seed).with_noise(5.0);
        let max_run_length = random.choice([1, 1, 3, 6]).unwrap();
        video = video.concatenate(
            &shot.select_frames((0..shot.frames.len()).flat_map(|t| vec![t; random.usize(1..=max_run_length)])),
        );
    }
    video
}

fn push_frame(denoiser: &mut Denoiser, video: &Video, index: usize, in_place: bool) -> anyhow::Result<()> {
    let bytes = encode_frame(&video.format, &video.frames[index]);
    let properties = Properties { pts: Some(-7 * index as i64), duration: 3, tag: index as u64, ..Default::default() };
    if !in_place {
        return denoiser.push(wrap_planes(&video.format, &bytes).into(), None, properties);
    }
    let mut frame = denoiser.input_frame()?;
    let (memory, layout) = frame.plane_mut(0);
    for (row, bytes) in memory.chunks_mut(layout.stride).zip(bytes[0].chunks(layout.row_bytes)) {
        row[..bytes.len()].copy_from_slice(bytes);
    }
    denoiser.push(frame.into(), None, properties)
}

#[test]
fn any_order_of_calls_gives_the_same_frames() {
    for seed in 0..48 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (options, video) = (OPTIONS[seed as usize % OPTIONS.len()], generate_irregular_video(&mut random));
        let expected = denoise(options, &video);
        let mut denoiser = open_denoiser(options, &video.format);
        let (mut pushed, mut pulled, mut flushed, mut resets) = (0, 0, false, 0);
        let push_probability = random.u32(10..90);
        loop {
            match random.u32(..100) {
                0 if resets < 2 => {
                    denoiser.reset().unwrap();
                    (pushed, pulled, flushed, resets) = (0, 0, false, resets + 1);
                }
                draw if draw < push_probability && flushed => {
                    assert_eq!(
                        ErrorKind::of(&push_frame(&mut denoiser, &video, 0, false).unwrap_err()),
                        ErrorKind::State
                    );
                }
                draw if draw < push_probability && pushed == video.frames.len() => {
                    denoiser.flush().unwrap();
                    flushed = true;
                }
                draw if draw < push_probability => match push_frame(&mut denoiser, &video, pushed, random.bool()) {
                    Ok(()) => pushed += 1,
                    Err(error) => assert_eq!(ErrorKind::of(&error), ErrorKind::State, "seed {seed}: {error}"),
                },
                _ => {
                    let wait = random.bool();
                    match denoiser.pull(wait).unwrap() {
                        Pulled::Frame(frame) => {
                            assert_eq!(
                                (frame.properties.tag, frame.properties.pts),
                                (pulled as u64, Some(-7 * pulled as i64))
                            );
                            assert!(decode_frame(&frame) == expected.frames[pulled], "seed {seed}, frame {pulled}");
                            pulled += 1;
                        }
                        Pulled::Again => {
                            assert!(!wait || !flushed && pushed - pulled <= denoiser.lookahead(), "seed {seed}")
                        }
                        Pulled::Finished => break,
                    }
                }
            }
        }
        assert!(flushed && pulled == video.frames.len(), "seed {seed}");
    }
}

#[test]
fn the_lookahead_holds_for_pictures_of_eight_frames() {
    let pictures = Video::new_panning(make_gray_format(40, 24), 30, 1).with_noise(5.0);
    let video = pictures.select_frames((0..240).map(|t| t / 8));
    for options in OPTIONS {
        let mut denoiser = open_denoiser(options, &video.format);
        let mut pulled = 0;
        for index in 0..240 {
            push_frame(&mut denoiser, &video, index, false).unwrap();
            while let Pulled::Frame(_) = denoiser.pull(true).unwrap() {
                pulled += 1;
            }
            assert!(index + 1 - pulled <= denoiser.lookahead(), "{options}: {pulled} out after {index}");
        }
    }
    assert_eq!(open_denoiser("radius=0", &video.format).lookahead(), 0);
}

#[test]
fn live_options_and_bypass_switch_on_their_own_frame() {
    let noisy =
        Video::new_panning(make_gray_format(48, 32), 8, 1).with_noise(6.0).select_frames((0..16).map(|t| t / 2));
    let denoised = run_stream(&mut open_denoiser("", &noisy.format), &noisy, None, |denoiser, t| {
        denoiser.set("strength", if t == 3 { "0" } else { "1" }).unwrap();
        denoiser.set("keep", if t == 8 { "1" } else { "0" }).unwrap();
        Properties { bypass: t == 13, ..Default::default() }
    });
    let untouched: Vec<_> = (0..16).filter(|&t| denoised.0.frames[t] == noisy.frames[t]).collect();
    assert_eq!(untouched, [3, 8, 13]);
}

#[test]
fn a_live_strength_changes_exactly_the_frames_from_its_own() {
    let noisy = Video::new_panning(make_gray_format(48, 32), 20, 1).with_noise(6.0);
    let (changed, _) = run_stream(&mut open_denoiser("", &noisy.format), &noisy, None, |denoiser, t| {
        denoiser.set("strength", if t < 10 { "1" } else { "3" }).unwrap();
        Properties::default()
    });
    assert!(changed.frames[..10] == denoise("strength=1", &noisy).frames[..10]);
    assert!(changed.frames[10..] == denoise("strength=3", &noisy).frames[10..]);
}

#[test]
fn a_live_sigma_changes_no_earlier_frame() {
    let noisy = Video::new_panning(make_gray_format(48, 32), 20, 1).with_noise(6.0);
    let (changed, _) = run_stream(&mut open_denoiser("sigma=3", &noisy.format), &noisy, None, |denoiser, t| {
        denoiser.set("sigma", if t < 10 { "3" } else { "20" }).unwrap();
        Properties::default()
    });
    assert!(changed.frames[..10] == denoise("sigma=3", &noisy).frames[..10]);
}

#[test]
fn the_default_allocates_at_open_and_under_400_mb_at_1080p() {
    let pictures = Video::new(avdenoise::Format::yuv420(1920, 1080), 18, |_, _, _, _| 128.0).with_noise(5.0);
    let mut denoiser = open_denoiser("", &pictures.format);
    let at_open = denoiser.device_memory();
    assert!(at_open < 390_000_000, "{at_open} bytes");
    for repeats in [1, 3] {
        for index in 0..pictures.frames.len() * repeats {
            while !denoiser.can_push().unwrap() {
                denoiser.pull(true).unwrap();
            }
            push_frame(&mut denoiser, &pictures, index / repeats, false).unwrap();
        }
        denoiser.reset().unwrap();
        // Only statistics buffers are added. The remaining megabytes allow for the driver's rounding.
        let now = denoiser.device_memory();
        assert!(now < 395_000_000 && now < at_open + 15_000_000, "on {repeats}s, {at_open} bytes became {now}");
    }
}

#[test]
fn profiling_changes_no_frame() {
    let video = Video::new_panning(make_gray_format(40, 24), 30, 1).with_noise(5.0);
    let mut denoiser = open_denoiser("", &video.format);
    denoiser.take_profile().unwrap();
    assert!(run_stream(&mut denoiser, &video, None, |_, _| Properties::default()).0 == denoise("", &video));
    let stages: Vec<_> = denoiser.take_profile().unwrap().into_keys().collect();
    let expected = "collab::accumulate collab::group collab::shrink download gpu::clear motion::flow motion::pool \
        motion::track noise::blocks picture::drift picture::pack picture::unpack scene::link upload";
    assert_eq!(stages.join(" "), expected);
}
