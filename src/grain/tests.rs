use std::array::from_fn;

use fastrand::Rng;

use super::ar_model::{NormalEquations, get_gain};
use super::residual::{Patch, ResidualPatches, Sample};
use super::scaling::IntensityHistogram;
use super::segment::SegmentEstimator;
use crate::format::{Format, Packing};
use crate::picture::DeviceFrame;
use crate::testing::{assert_close, generate_noise, iter_points, open_test_queue, upload_values};

/// The coefficients of the left and the upper neighbour, in AV1's order.
const LEFT: usize = 23;
const ABOVE: usize = 17;

/// Patches of a first-order autoregressive process, at brightness 0 to 255.
fn generate_patches(left: f32, above: f32, get_sigma: impl Fn(f32) -> f32) -> Vec<Patch> {
    let rng = &mut Rng::with_seed(1);
    let generate_patch = |brightness: f32| {
        let mut field = [[0.0; 48]; 48];
        for (x, y) in iter_points(47, 47).map(|(x, y)| (x as usize + 1, y as usize + 1)) {
            field[y][x] = left * field[y][x - 1] + above * field[y - 1][x] + generate_noise(rng, get_sigma(brightness));
        }
        from_fn(|y| from_fn(|x| Sample { residual: field[y + 32][x + 32], brightness }))
    };
    (0..=255u8).map(f32::from).map(generate_patch).collect()
}

#[test]
fn known_ar_coefficients_are_recovered() {
    let mut equations = NormalEquations::default();
    equations.add(&generate_patches(0.5, 0.25, |_| 3.0));
    for (index, actual) in equations.solve_coefficients(1e-4).into_iter().enumerate() {
        let expected = 0.5 * f64::from(index == LEFT) + 0.25 * f64::from(index == ABOVE);
        assert_close(actual, expected, 0.025, format_args!("coefficient {index}"));
    }
    let coefficients = from_fn(|index| 0.6 * f64::from(index == LEFT));
    assert_close(get_gain(&coefficients), 1.25, 1e-6, format_args!("the gain 1 / sqrt(1 - 0.6^2)"));
}

#[test]
fn a_known_scaling_curve_is_recovered() {
    let get_sigma = |brightness: f32| 2.0 + brightness / 64.0;
    let curve = IntensityHistogram::from_patches(&generate_patches(0.0, 0.0, get_sigma)).get_curve(14);
    assert_eq!(curve.len(), 14);
    for (brightness, sigma) in curve {
        let ratio = sigma / f64::from(get_sigma(brightness.into()));
        assert_close(ratio, 1.0, 0.04, format_args!("brightness {brightness}"));
    }
}

#[test]
fn a_nearly_unstable_fit_is_damped() {
    let patches = generate_patches(0.52, 0.52, |_| 0.5);
    let mut equations = NormalEquations::default();
    equations.add(&patches);
    assert!(get_gain(&equations.solve_coefficients(1e-4)) > 8.0);

    let mut estimator = SegmentEstimator::new(0, 1);
    estimator.add(&[(IntensityHistogram::from_patches(&patches), &patches)]);
    let segment = estimator.build_segment();
    let gain = get_gain(&from_fn(|i| f64::from(segment.ar_coeffs_y[i]) / f64::from(1 << segment.ar_coeff_shift)));
    assert!((2.0..=8.0).contains(&gain), "{gain}");
}

#[test]
fn a_sigma_change_of_a_quarter_starts_a_segment() {
    let patches = [4.0, 5.2, 5.5].map(|sigma| generate_patches(0.0, 0.0, |_| sigma));
    let [first, close, distant] =
        patches.each_ref().map(|patches| [(IntensityHistogram::from_patches(patches), &patches[..])]);
    let mut estimator = SegmentEstimator::new(0, 1);
    estimator.add(&first);
    assert!(estimator.is_similar(&close) && !estimator.is_similar(&distant));
}

/// In 8-bit units of limited range.
fn read_level(format: &Format, bytes: &[u8], component: usize, x: u32, y: u32) -> f32 {
    let (plane, x) = match (format.packing, component) {
        (Packing::Planar, _) | (_, 0) => (component, x),
        (Packing::Uv, 1) | (Packing::Vu, 2) => (1, 2 * x),
        _ => (1, 2 * x + 1),
    };
    let (layout, size) = (format.planes()[plane], format.get_sample_bytes());
    let sample = &bytes[layout.offset + y as usize * layout.stride + x as usize * size..][..size];
    let code = sample.iter().rev().fold(0, |word, &byte| word << 8 | u32::from(byte)) >> format.get_sample_shift();
    code as f32 / (1 << (format.depth - 8)) as f32
}

#[test]
fn patches_hold_the_source_minus_the_output() {
    let (queue, rng) = (&mut open_test_queue(), &mut Rng::with_seed(2));
    for (width, height, packing, depth, output_depth) in [
        (5, 3, Packing::Planar, 8, 8),
        (70, 37, Packing::Vu, 8, 10),
        (250, 40, Packing::Uv, 10, 16),
        (33, 140, Packing::Planar, 12, 12),
    ] {
        let source_format = Format { packing, depth, ..Format::yuv420(width, height) };
        let [(source, source_bytes), (output, output_bytes)] =
            [source_format, source_format.with_output_depth(Some(output_depth)).unwrap()].map(|format| {
                let bytes: Vec<_> = (0..format.get_frame_bytes()).map(|_| rng.u8(..)).collect();
                (DeviceFrame { buffer: upload_values(queue, &bytes), format, interlaced: false }, bytes)
            });
        // At phase 0, each patch is at the corner of its cell.
        let readbacks = ResidualPatches::enqueue_sample(queue, &source, &output, 0).unwrap();
        queue.finish().unwrap();
        for (component, patches) in readbacks.get_components(queue).enumerate() {
            let ((width, height), shift) = (source_format.get_component_size(component), u32::from(component > 0));
            let (columns, rows) = ((width / 16).clamp(1, 12), (height / 16).clamp(1, 8));
            assert_eq!(patches.len(), (columns * rows) as usize);
            for (patch, (column, row)) in patches.iter().zip(iter_points(columns, rows)) {
                for (sample, (dx, dy)) in patch.as_flattened().iter().zip(iter_points(16, 16)) {
                    let (x, y) = ((column * (width / columns) + dx) % width, (row * (height / rows) + dy) % height);
                    let expected = read_level(&source.format, &source_bytes, component, x, y)
                        - read_level(&output.format, &output_bytes, component, x, y);
                    let context = format_args!("{source_format:?}, component {component} at ({x}, {y})");
                    assert_close(sample.residual, expected, 1e-2, context);
                    let brightness = read_level(&output.format, &output_bytes, 0, x << shift, y << shift);
                    assert_close(sample.brightness, brightness, 1e-2, context);
                }
            }
        }
    }
}
