//! A stream's segments, and the one segment that describes all of it.

use av1_grain::GrainTableSegment;

use super::residual::Patch;
use super::scaling::IntensityHistogram;
use super::segment::SegmentEstimator;

/// A table's segments, and the times that relate them to the stream.
#[derive(Clone, Default)]
pub struct SegmentList {
    /// The first frame's time. Encoders count from it.
    pub origin: i64,
    /// The newest frame's time.
    pub latest: Option<i64>,
    pub segments: Vec<GrainTableSegment>,
    /// The count and the measurements of the frames without grain, then of those with grain.
    totals: [(u64, Option<SegmentEstimator>); 2],
}

impl SegmentList {
    pub fn new(origin: i64) -> Self {
        Self { origin, ..Self::default() }
    }

    pub fn add_to_totals(&mut self, frame: &[(IntensityHistogram, &[Patch])]) {
        let has_grain = frame.iter().any(|(histogram, _)| histogram.has_energy());
        let (frame_count, estimator) = &mut self.totals[usize::from(has_grain)];
        *frame_count += 1;
        estimator.get_or_insert_with(|| SegmentEstimator::new(0, frame.len())).add(frame);
    }

    /// SVT-AV1 applies the first segment to the whole video, whatever its times. So several segments are preceded by
    /// one of zero duration, which other encoders never select. It describes the larger of the two totals: a leader or
    /// a title card must not weaken it, and a short noisy insert must not add grain to clean video.
    pub fn build_table(&self) -> Vec<GrainTableSegment> {
        let majority = self.totals.iter().max_by_key(|(frame_count, _)| *frame_count);
        let estimator = majority.and_then(|(_, estimator)| estimator.as_ref()).filter(|_| self.segments.len() > 1);
        let summary = estimator.map(|estimator| GrainTableSegment { end_time: 0, ..estimator.build_segment() });
        summary.into_iter().chain(self.segments.iter().cloned()).collect()
    }
}
