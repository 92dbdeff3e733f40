use fastrand::Rng;

use super::{Frame, get_row_order, iter_formats, make_strips, mirror_position};
use crate::format::{Format, Model, Packing};
use crate::picture::unpack::OPPONENT;
use crate::picture::{MAX_SAD_WORDS, PictureLayout, PictureRing, enqueue_unpack};
use crate::testing::{Clip, assert_close, iter_points, open_test_queue, read_buffer, upload_values};

/// A component's sample, 16 bits wide.
fn get_expected_sample(frame: &Frame, component: usize, x: u32, y: u32) -> f64 {
    let widened = |plane, x| f64::from(frame.get_code(plane, x, y) << (16 - frame.format.depth));
    match (frame.format.model, frame.format.packing, component) {
        (Model::Rgb, ..) => {
            32768.0 + (0..3).map(|i| f64::from(OPPONENT[component][i]) * (widened(i, x) - 32768.0)).sum::<f64>()
        }
        (_, Packing::Uv, 1) | (_, Packing::Vu, 2) => widened(1, 2 * x),
        (_, Packing::Uv, 2) | (_, Packing::Vu, 1) => widened(1, 2 * x + 1),
        _ => widened(component, x),
    }
}

#[test]
fn every_format_fills_its_slot_and_no_other() {
    let (queue, rng) = (&mut open_test_queue(), &mut Rng::with_seed(1));
    let changes = queue.allocate_zeroed(MAX_SAD_WORDS as usize).unwrap();
    let cases = [(false, [1.0f32, 1.0]), (true, [1.0, 1.0]), (false, [1.25, 0.5])];
    for (format, (interlaced, [luma_gain, chroma_gain])) in
        iter_formats().flat_map(|format| cases.map(|case| (format, case)))
    {
        let gains = upload_values(queue, &[0.0, 0.0, luma_gain - 1.0, chroma_gain - 1.0]);
        let frame = Frame::new(format, rng);
        let source = frame.upload_frame(queue, interlaced);
        for strip in make_strips(&format, interlaced) {
            let context = format!("{format:?}, interlaced {interlaced}, rows {:?}", strip.rows);
            let ring = PictureRing { samples: upload_values(queue, &vec![77u16; 3 * strip.get_sample_count()]) };
            enqueue_unpack(queue, &source, &strip, &ring, [1, 0], &gains, &changes);
            let actual = read_buffer::<u16>(queue, &ring.samples);
            assert!(actual.chunks(strip.get_sample_count()).step_by(2).flatten().all(|&code| code == 77), "{context}");
            for layer in Clip::iter_layers(&strip.planes) {
                let component = layer.component as usize;
                let width = if component == 0 { format.width } else { format.get_chroma_size().0 };
                let shift = if component == 0 { 0 } else { format.chroma_shift.1 };
                let rows = get_row_order(&strip, &layer, shift, interlaced);
                for (x, y) in iter_points(layer.stride, layer.height) {
                    let expected = get_expected_sample(&frame, component, mirror_position(x, width), rows[y as usize]);
                    let gain = f64::from(if component == 0 { luma_gain } else { chroma_gain });
                    let pivot = 32768.0 * f64::from(component > 0 && format.model == Model::Rgb);
                    // A gain rounds the code a second time.
                    let tolerance = if gain == 1.0 { 0.51 } else { 0.51 * (1.0 + gain) };
                    let expected = ((expected - pivot) * gain + pivot).min(65535.0);
                    let context = format_args!("{context}, component {component} at ({x}, {y})");
                    assert_close(actual[layer.get_index(1, 0, x, y) as usize], expected, tolerance, context);
                }
            }
        }
    }
}

#[test]
fn one_changed_sample_is_flagged_and_changed_padding_is_not() {
    let queue = &mut open_test_queue();
    let format = Format::yuv420(21, 301);
    let (layout, last) = (PictureLayout::from_format(&format), format.planes()[2]);
    let last_row = last.offset + (last.rows - 1) * last.stride;
    let ring = PictureRing::new(queue, &layout, 2).unwrap();
    // A change of the gain is no change of the frame.
    let gains = upload_values(queue, &[0.0f32, 0.0, -0.2, 0.0]);
    for (byte, is_sample) in
        [(0, true), (21, false), (300 * 64 + 20, true), (last_row + 10, true), (last_row + 11, false)]
    {
        let mut frame = Frame::new(format, &mut Rng::with_seed(2));
        let changes = queue.allocate_zeroed(MAX_SAD_WORDS as usize).unwrap();
        for slot in 0..2 {
            let source = frame.upload_frame(queue, false);
            enqueue_unpack(queue, &source, &layout, &ring, [slot, 0], &gains, &changes);
            frame.bytes[byte] ^= 1;
        }
        assert_eq!(read_buffer::<u32>(queue, &changes).iter().any(|&change| change >= 256), is_sample, "byte {byte}");
    }
}
