//! Converts the grain statistics of consecutive frames to an AV1 table segment.

use av1_grain::{DEFAULT_GRAIN_SEED, GrainTableSegment, NUM_UV_POINTS, NUM_Y_COEFFS, NUM_Y_POINTS};

use super::ar_model::{self, ArCoefficients, LAG, NormalEquations};
use super::residual::Patch;
use super::scaling::IntensityHistogram;

/// Of the white noise that a decoder starts from, in 8-bit units.
const WHITE_SIGMA: f64 = 32.0;
/// A decoder clips the filtered noise at 128, which costs under 1% of this sigma.
const MAX_SIGMA: f64 = 48.0;
/// A filter with a higher gain is nearly unstable, and causes low-frequency artifacts.
const MAX_GAIN: f64 = 8.0;
/// A frame starts a segment if its sigma differs by both this fraction and `CHANGE_FLOOR`, in 8-bit units.
const CHANGE_FRACTION: f64 = 0.25;
const CHANGE_FLOOR: f64 = 0.2;

/// One segment's measurements, for each component.
#[derive(Clone)]
pub struct SegmentEstimator {
    start_time: u64,
    components: Vec<(IntensityHistogram, NormalEquations)>,
}

impl SegmentEstimator {
    pub fn new(start_time: u64, components: usize) -> Self {
        let make_component = |_| (IntensityHistogram::from_patches(&[]), NormalEquations::default());
        Self { start_time, components: (0..components).map(make_component).collect() }
    }

    pub fn add(&mut self, frame: &[(IntensityHistogram, &[Patch])]) {
        for ((histogram, equations), (added, patches)) in self.components.iter_mut().zip(frame) {
            histogram.add(added);
            equations.add(patches);
        }
    }

    pub fn is_similar(&self, frame: &[(IntensityHistogram, &[Patch])]) -> bool {
        let are_close = |(a, b): (f64, f64)| (a - b).abs() < CHANGE_FLOOR.max(CHANGE_FRACTION * a.max(b));
        self.components.iter().zip(frame).all(|((own, _), (other, _))| own.compare_sigmas(other).is_none_or(are_close))
    }

    /// Its end time is unbounded until another segment follows.
    pub fn build_segment(&self) -> GrainTableSegment {
        let dampings = std::iter::successors(Some(1e-4), |damping| Some(damping * 2.0));
        let solve = |damping| self.components.iter().map(move |(_, equations)| equations.solve_coefficients(damping));
        let filters = dampings
            .map(|damping| QuantizedAr::new(solve(damping).collect()))
            .find(|filters| filters.gains.iter().all(|&gain| gain <= MAX_GAIN))
            .expect("damping ends at no filter at all");
        let get_sigma = |gain: f64, shift: u8| WHITE_SIGMA * gain / f64::from(1 << shift);
        let grain_scale_shift =
            (0..3).find(|&shift| filters.gains.iter().all(|&gain| get_sigma(gain, shift) <= MAX_SIGMA)).unwrap_or(3);

        let get_scales = |component: usize| -> Vec<_> {
            let ((histogram, _), gain) = (&self.components[component], filters.gains[component]);
            let curve = histogram.get_curve(if component == 0 { NUM_Y_POINTS } else { NUM_UV_POINTS });
            curve.into_iter().map(|(level, sigma)| (level, sigma / get_sigma(gain, grain_scale_shift))).collect()
        };
        let scales: Vec<_> = (0..self.components.len()).map(get_scales).collect();
        let scaling_shift = get_finest_shift(scales.iter().flatten().map(|(_, scale)| *scale), 8..=11, u8::MAX.into());
        let get_points = |component: usize| {
            let point = |&(level, scale): &(u8, f64)| [level, (scale * f64::from(1 << scaling_shift)).round() as u8];
            scales.get(component).into_iter().flatten().map(point)
        };
        // Chroma has one more tap, on the luma grain, which stays 0.
        let get_taps = |component: usize| filters.taps.get(component).copied().unwrap_or_default().into_iter();

        GrainTableSegment {
            start_time: self.start_time,
            end_time: i64::MAX as u64,
            scaling_points_y: get_points(0).collect(),
            scaling_points_cb: get_points(1).collect(),
            scaling_points_cr: get_points(2).collect(),
            scaling_shift,
            ar_coeff_lag: LAG as u8,
            ar_coeffs_y: get_taps(0).collect(),
            ar_coeffs_cb: get_taps(1).chain([0]).collect(),
            ar_coeffs_cr: get_taps(2).chain([0]).collect(),
            ar_coeff_shift: filters.shift,
            // These index chroma's points by luma alone.
            cb_mult: 128,
            cb_luma_mult: 192,
            cb_offset: 256,
            cr_mult: 128,
            cr_luma_mult: 192,
            cr_offset: 256,
            overlap_flag: true,
            chroma_scaling_from_luma: false,
            grain_scale_shift,
            random_seed: DEFAULT_GRAIN_SEED,
        }
    }
}

/// Every component's filter in AV1's fixed point.
struct QuantizedAr {
    shift: u8,
    taps: Vec<[i8; NUM_Y_COEFFS]>,
    gains: Vec<f64>,
}

impl QuantizedAr {
    fn new(exact: Vec<ArCoefficients>) -> Self {
        let shift = get_finest_shift(exact.iter().flatten().copied(), 6..=9, i8::MAX.into());
        let one = f64::from(1 << shift);
        let taps: Vec<_> = exact.iter().map(|filter| filter.map(|tap| (tap * one).round() as i8)).collect();
        let gains = taps.iter().map(|taps| ar_model::get_gain(&taps.map(|tap| f64::from(tap) / one))).collect();
        Self { shift, taps, gains }
    }
}

/// The largest of `shifts` that keeps every value within `limit`, or else the smallest.
fn get_finest_shift(values: impl Iterator<Item = f64>, shifts: std::ops::RangeInclusive<u8>, limit: f64) -> u8 {
    let (largest, coarsest) = (values.map(f64::abs).fold(0.0, f64::max), *shifts.start());
    shifts.rev().find(|shift| largest * f64::from(1 << shift) <= limit).unwrap_or(coarsest)
}
