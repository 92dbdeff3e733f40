//! The stages of a configuration, and the only declaration of their dependencies.

use crate::analysis::noise::MAX_POOLED_PICTURES;
use crate::filter::chain::FilterChain;
use crate::filter::stage::TemporalWindow;
use crate::options::Config;

/// Stages up to `Classify` run once for each pushed frame. Later ones run once for each picture, which is a
/// frame together with its duplicates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum StageId {
    /// Completed by the caller.
    Push,
    Unpack,
    /// The spatial noise estimate that the prefilter uses.
    MeasureFrameNoise,
    Prefilter,
    /// Estimates the flow from the previous frame, and the difference from it.
    Compare,
    /// Makes a frame either a new picture or a duplicate of the last one. Runs on the host.
    Classify,
    MeasureNoise,
    /// Makes a noise map from several pictures' measurements.
    EstimateNoise,
    /// An index into [`FilterChain::filters`].
    Filter(usize),
}

impl StageId {
    pub fn runs_per_frame(self) -> bool {
        self <= Self::Classify
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Dependency {
    pub producer: StageId,
    pub window: TemporalWindow,
    /// Whether the producer's results must have reached the host, and not merely have been enqueued.
    pub needs_readback: bool,
}

#[derive(Clone, Debug)]
pub struct StageSpec {
    pub id: StageId,
    /// A task's window is that of the first input.
    pub inputs: Vec<Dependency>,
    pub writes_whole_window: bool,
    /// Whether its launches may overlap those of later tasks.
    pub is_async: bool,
}

const ANCHOR_ONLY: TemporalWindow = TemporalWindow::ANCHOR_ONLY;
const FRAME_PAIR: TemporalWindow = TemporalWindow::new_centred(2, false);
const NOISE_WINDOW: TemporalWindow = TemporalWindow::new_centred(5, true);
const NOISE_POOL_WINDOW: TemporalWindow =
    TemporalWindow { before: 4, length: MAX_POOLED_PICTURES as usize, slides: true };
/// The filter reads only the anchor's estimate. Retaining the pictures that it was pooled from makes the filter the
/// task that frees a slot, so that the next push shares its batch and overlaps it on the device.
const NOISE_READBACK_WINDOW: TemporalWindow =
    TemporalWindow { before: NOISE_POOL_WINDOW.length - 1, length: NOISE_POOL_WINDOW.length, slides: false };

/// Producers precede their consumers, and the last stage's residual makes the output frame.
#[derive(Clone, Debug)]
pub struct StageGraph {
    pub stages: Vec<StageSpec>,
}

impl StageGraph {
    pub fn new(config: &Config, chain: &FilterChain) -> Self {
        use StageId::*;
        let filters: Vec<_> = chain.filters.iter().map(|filter| filter.get_spec()).collect();
        let is_temporal = filters.iter().any(|filter| filter.window.length > 1);
        let compares_frames = is_temporal && (config.models_noise() || config.follows_motion);
        let select_window = |window| if compares_frames { window } else { ANCHOR_ONLY };
        let read_device = |producer, window| Dependency { producer, window, needs_readback: false };
        let read_host = |producer, window| Dependency { producer, window, needs_readback: true };
        // The filters wait for the readbacks of `Compare` and `EstimateNoise`. Until then, only a prefilter shares
        // memory with them.
        let is_ingest_async = compares_frames && chain.prefilter.is_none();
        let make_stage = |id: StageId, inputs: &[Dependency]| StageSpec {
            id,
            inputs: inputs.into(),
            writes_whole_window: matches!(id, Filter(index) if filters[index].writes_whole_window),
            is_async: is_ingest_async && matches!(id, Unpack | Compare | EstimateNoise),
        };

        let mut stages =
            vec![make_stage(Push, &[]), make_stage(Unpack, &[read_device(Push, select_window(FRAME_PAIR))])];
        let mut guide_producer = Unpack;
        if chain.prefilter.is_some() {
            stages.push(make_stage(MeasureFrameNoise, &[read_device(Unpack, ANCHOR_ONLY)]));
            stages.push(make_stage(Prefilter, &[read_host(MeasureFrameNoise, ANCHOR_ONLY)]));
            guide_producer = Prefilter;
        }
        if compares_frames {
            stages.push(make_stage(Compare, &[read_device(guide_producer, FRAME_PAIR)]));
            stages.push(make_stage(Classify, &[read_host(Compare, ANCHOR_ONLY)]));
        } else {
            stages.push(make_stage(Classify, &[read_device(guide_producer, ANCHOR_ONLY)]));
        }
        if config.models_noise() {
            stages.push(make_stage(MeasureNoise, &[read_device(Classify, select_window(NOISE_WINDOW))]));
            stages.push(make_stage(EstimateNoise, &[read_device(MeasureNoise, select_window(NOISE_POOL_WINDOW))]));
        }
        for (index, filter) in filters.iter().enumerate() {
            let mut inputs = vec![read_device(index.checked_sub(1).map_or(Classify, Filter), filter.window)];
            // Later filters inherit this dependency.
            let estimate = read_host(EstimateNoise, select_window(NOISE_READBACK_WINDOW));
            inputs.extend((index == 0 && config.models_noise()).then_some(estimate));
            stages.push(make_stage(Filter(index), &inputs));
        }
        Self { stages }
    }

    /// Panics if the graph has no stage `id`.
    pub fn get_position(&self, id: StageId) -> usize {
        self.stages.iter().position(|stage| stage.id == id).expect("the stage is in the graph")
    }

    pub fn get_stage(&self, id: StageId) -> &StageSpec {
        &self.stages[self.get_position(id)]
    }

    pub fn get_output_stage(&self) -> &StageSpec {
        self.stages.last().expect("a graph has stages")
    }

    pub fn iter_dependencies(&self) -> impl Iterator<Item = &Dependency> {
        self.stages.iter().flat_map(|stage| &stage.inputs)
    }

    /// Whether frames are compared, to find motion, cuts and duplicates.
    pub fn compares_frames(&self) -> bool {
        self.stages.iter().any(|stage| stage.id == StageId::Compare)
    }

    pub fn has_readback(&self, id: StageId) -> bool {
        self.iter_dependencies().any(|input| input.producer == id && input.needs_readback)
    }
}
