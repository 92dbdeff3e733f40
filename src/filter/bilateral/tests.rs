use fastrand::Rng;

use super::enqueue_layer;
use crate::format::Format;
use crate::picture::PictureLayout;
use crate::testing::{Clip, assert_close, iter_points, open_test_queue, read_buffer};

#[test]
fn neighbours_are_weighted_by_distance_and_by_difference() {
    let (queue, rng) = (&mut open_test_queue(), &mut Rng::with_seed(1));
    for (width, height, spatial, range) in
        [(3, 2, 8.0, 255.0), (131, 17, 0.1, 9.0), (37, 19, 1.7, 9.0), (37, 19, 2.0, 0.0)]
    {
        let layout = PictureLayout::from_format(&Format::yuv420(width, height));
        let clip = Clip::new_noisy(queue, &layout.planes, 2, 5.0, rng);
        let residual = queue.allocate_zeroed(layout.get_sample_count()).unwrap();
        for layer in Clip::iter_layers(&layout.planes) {
            enqueue_layer(queue, &clip.ring, layer, clip.slots[0], [spatial, range], &residual);
        }
        let actual = read_buffer::<f32>(queue, &residual);
        let gaussian = |x: f64, sigma: f32| if x == 0.0 { 1.0 } else { (-0.5 * (x / f64::from(sigma)).powi(2)).exp() };
        let radius = (2.0 * spatial).ceil() as u32;
        for (layer, x, y) in Clip::iter_samples(&layout.planes) {
            let (mut sum, mut total) = (0.0, 0.0);
            for (other_x, other_y) in iter_points(layer.width, layer.height) {
                let (dx, dy) = (x.abs_diff(other_x), y.abs_diff(other_y));
                if dx.max(dy) <= radius {
                    let difference = clip.get_sample(&layer, 0, other_x, other_y) - clip.get_sample(&layer, 0, x, y);
                    let weight = gaussian(f64::from(dx).hypot(dy.into()), spatial) * gaussian(difference, range);
                    (sum, total) = (sum + weight * difference, total + weight);
                }
            }
            let context = format_args!("sigmas {spatial} and {range} at ({x}, {y}) of {layer:?}");
            assert_close(actual[layer.get_index(0, 0, x, y) as usize], sum / total, 1e-3, context);
        }
    }
}
