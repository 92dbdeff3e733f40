//! One component's grain sigma as a function of brightness.

use super::residual::Patch;

/// A bin with fewer samples gives no reliable sigma.
const MIN_SAMPLES: f64 = 256.0;
/// The bin width, in brightness levels, for comparing two histograms.
const COMPARED_WIDTH: usize = 32;

#[derive(Clone, Copy, Default)]
struct HistogramBin {
    count: f64,
    energy: f64,
    brightness: f64,
}

impl HistogramBin {
    fn sum_with(self, other: &Self) -> Self {
        Self {
            count: self.count + other.count,
            energy: self.energy + other.energy,
            brightness: self.brightness + other.brightness,
        }
    }
}

/// Sums for each 8-bit brightness.
#[derive(Clone)]
pub struct IntensityHistogram([HistogramBin; 256]);

impl IntensityHistogram {
    pub fn from_patches(patches: &[Patch]) -> Self {
        let mut levels = [HistogramBin::default(); 256];
        for sample in patches.as_flattened().as_flattened() {
            let level = sample.brightness as u8;
            let (sums, energy) = (&mut levels[usize::from(level)], f64::from(sample.residual).powi(2));
            *sums = sums.sum_with(&HistogramBin { count: 1.0, energy, brightness: level.into() });
        }
        Self(levels)
    }

    pub fn add(&mut self, other: &Self) {
        self.0.iter_mut().zip(&other.0).for_each(|(own, other)| *own = own.sum_with(other));
    }

    pub fn has_energy(&self) -> bool {
        self.0.iter().any(|bin| bin.energy > 0.0)
    }

    fn merge_bins(&self, width: usize) -> impl Iterator<Item = HistogramBin> {
        self.0.chunks(width).map(|levels| levels.iter().fold(HistogramBin::default(), HistogramBin::sum_with))
    }

    /// The sigma of each histogram over the brightness range that both cover, so that a pan or a fade changes
    /// neither.
    pub fn compare_sigmas(&self, other: &Self) -> Option<(f64, f64)> {
        let (mut count, mut own_energy, mut other_energy) = (0.0, 0.0, 0.0);
        for (own, other) in self.merge_bins(COMPARED_WIDTH).zip(other.merge_bins(COMPARED_WIDTH)) {
            let shared = own.count.min(other.count);
            count += shared;
            own_energy += shared * own.energy / own.count.max(1.0);
            other_energy += shared * other.energy / other.count.max(1.0);
        }
        (count >= MIN_SAMPLES).then(|| ((own_energy / count).sqrt(), (other_energy / count).sqrt()))
    }

    /// From one to `max_count` points of rising brightness, each with its sigma.
    pub fn get_curve(&self, max_count: usize) -> Vec<(u8, f64)> {
        let bands: Vec<_> = self.merge_bins(self.0.len().div_ceil(max_count)).collect();
        let min_count = bands.iter().map(|band| band.count).fold(0.0, f64::max).min(MIN_SAMPLES);
        let point =
            |band: HistogramBin| ((band.brightness / band.count).round() as u8, (band.energy / band.count).sqrt());
        bands.into_iter().filter(|band| band.count >= min_count).map(point).collect()
    }
}
