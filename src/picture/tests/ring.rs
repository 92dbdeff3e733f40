use fastrand::Rng;

use crate::format::Format;
use crate::picture::{PictureLayout, PictureRing, WindowSlots};
use crate::testing::{Clip, assert_close, generate_uniform, iter_points, open_test_queue, read_buffer, upload_values};

#[test]
fn a_filtered_picture_is_the_original_plus_the_residual() {
    let (queue, rng) = (&mut open_test_queue(), &mut Rng::with_seed(4));
    for (width, height) in [(1, 1), (17, 35), (261, 18)] {
        let layout = PictureLayout::from_format(&Format::yuv420(width, height));
        let original = Clip::new(queue, &layout.planes, 2, |_, _, _, _| generate_uniform(rng, -128.0, 128.0));
        let residual: Vec<_> = (0..layout.get_sample_count()).map(|_| generate_uniform(rng, -40.0, 40.0)).collect();
        let (filtered, changes) = (PictureRing::new(queue, &layout, 3).unwrap(), upload_values(queue, &residual));
        filtered.store_filtered(queue, &layout, 1, &original.ring, &changes);
        let actual = read_buffer::<u16>(queue, &filtered.samples);
        let mut other_slots = actual.chunks(layout.get_sample_count()).step_by(2).flatten();
        assert!(other_slots.all(|&code| code == 0), "{width}x{height}");
        for layer in Clip::iter_layers(&layout.planes) {
            for (x, y) in iter_points(layer.stride, layer.height) {
                // Not every filter writes the residual's padding.
                let change = if x < layer.width { residual[layer.get_index(0, 0, x, y) as usize] } else { 0.0 };
                let index = layer.get_index(1, 0, x, y) as usize;
                let expected = (f64::from(original.codes[index]) + 256.0 * f64::from(change)).clamp(0.0, 65535.0);
                assert_close(actual[index], expected, 0.51, format_args!("{layer:?} at ({x}, {y})"));
            }
        }
    }
}

#[test]
fn a_window_holds_twenty_slots() {
    let slots: Vec<_> = (0..20).map(|member| 255 - 13 * member).collect();
    let window = WindowSlots::new(&slots, 0);
    assert_eq!((0..20).map(|member| window.get_slot(member)).collect::<Vec<_>>(), slots);
}
