use fastrand::Rng;

use super::Frame;
use crate::format::Format;
use crate::picture::{EXPOSURE_HISTORY, Exposure, ExposureHistory};
use crate::testing::{assert_close, generate_noise, iter_points, make_gray_format, open_test_queue, read_buffer};

/// The luma gain of each frame of 16-bit gray, whose codes are a function of the frame, x and y.
fn measure_gains(frame_count: usize, expands_range: bool, get_code: impl Fn(usize, f32, f32) -> f32) -> Vec<f32> {
    let (queue, rng) = (&mut open_test_queue(), &mut Rng::with_seed(1));
    let (format, exposure) = (Format { depth: 16, ..make_gray_format(256, 130) }, Exposure::new(queue, 2).unwrap());
    let measure_frame = |index: usize| {
        let mut frame = Frame::new(format, rng);
        for (bytes, (x, y)) in frame.bytes.chunks_mut(2).zip(iter_points(format.width, format.height)) {
            let code = get_code(index, x as f32, y as f32) * (1.0 + generate_noise(rng, 0.03));
            bytes.copy_from_slice(&(code as u16).to_le_bytes());
        }
        let history = ExposureHistory { frame_number: 5 + index as u64, frame_count: index as u64, expands_range };
        let source = frame.upload_frame(queue, false);
        exposure.enqueue_measure(queue, &source, 1, history);
        1.0 + read_buffer::<f32>(queue, &exposure.gains)[2]
    };
    (0..frame_count).map(measure_frame).collect()
}

fn sample_scene(x: f32, y: f32) -> f32 {
    25000.0 + 12000.0 * (x / 17.0).sin() * (y / 11.0).cos()
}

#[test]
fn flicker_is_scaled_to_the_mean_exposure_of_the_last_frames() {
    let get_log_exposure = |index: usize| [0.0f32, 0.1, -0.05, 0.03, -0.12][index % 5];
    let gains =
        measure_gains(24, true, |index, x, y| sample_scene(x + index as f32, y) * get_log_exposure(index).exp());
    for (index, gain) in gains.into_iter().enumerate() {
        let recent = (0..EXPOSURE_HISTORY as usize).map(|age| get_log_exposure(index.saturating_sub(age)));
        let expected = recent.sum::<f32>() / EXPOSURE_HISTORY as f32 - get_log_exposure(index);
        assert_close(gain.ln(), expected, 0.008, format_args!("frame {index}"));
    }
}

#[test]
fn a_pan_a_bright_object_and_a_cut_are_no_change_of_exposure() {
    let gains = measure_gains(8, true, |index, x, y| match index {
        ..6 if x < 20.0 * index as f32 && y < 60.0 => 60000.0,
        ..6 => sample_scene(x + 2.0 * index as f32, y),
        _ => 0.8 * sample_scene(2.0 * y, x),
    });
    assert_eq!(gains, [1.0; 8]);
}

#[test]
fn samples_of_10_or_12_bits_are_expanded_if_requested() {
    for (divisor, expands_range, expected) in
        [(64.0, true, 64.0), (16.0, true, 16.0), (4.0, true, 1.0), (16.0, false, 1.0)]
    {
        assert_eq!(measure_gains(3, expands_range, |_, x, y| sample_scene(x, y) / divisor), [expected; 3]);
    }
}
