//! Enqueues the scheduler's tasks on the device, and reports their readbacks to it. Never blocks.

use std::collections::VecDeque;
use std::mem::take;

use anyhow::Result;

use super::graph::{StageGraph, StageId};
use super::input_queue::{InputQueue, PushedFrame};
use super::limits::Limits;
use super::noise_estimate::{NoiseEstimate, StripNoise, select_measured_window};
use super::output::{PendingOutput, PictureGains, QueuedFrame, enqueue_output, get_reported_sigmas};
use super::passes::plan_passes;
use super::scheduler::{Scheduler, Slot, Task};
use super::strip::{Strip, create_strips};
use crate::analysis::scene::{COMBING_HISTORY, Comparison, DifferenceStats};
use crate::filter::chain::FilterChain;
use crate::format::Format;
use crate::frame::Report;
use crate::options::{Config, FrameSettings};
use crate::picture::{
    DeviceFrame, Exposure, ExposureHistory, FloatScale, MAX_SAD_WORDS, WindowSlots, decode_peak_difference,
    get_noise_gain,
};
use crate::runtime::{BatchId, DeviceQueue, Readback};

/// The host's data for the frame or picture in one slot.
#[derive(Default)]
struct SlotState {
    /// The pushed frame, then its duplicates, until they are output.
    frames: Vec<QueuedFrame>,
    /// Of the first frame. Later tasks read them after it has been output.
    settings: FrameSettings,
    /// Until it is unpacked.
    reference: Option<DeviceFrame>,
    /// From `Unpack` and `Compare`, until both have been read.
    max_sad: Option<Readback>,
    block_differences: Vec<Readback>,
    /// [`Exposure::gains`], for a format whose range may be expanded.
    gains: Option<Readback>,
    /// For a float format.
    float_scale: Option<(FloatScale, Readback)>,
    /// False where a given sigma leaves nothing to measure.
    is_noise_measured: bool,
    /// Until the first stage that reads it, which collects it into `noise`.
    estimate: NoiseEstimate,
    noise: Vec<StripNoise>,
}

/// Everything that a reset discards.
struct StreamState {
    input_queue: InputQueue,
    scheduler: Scheduler,
    slots: Vec<SlotState>,
    /// Oldest first. A task that enqueued no readback has no batch.
    pending_readbacks: VecDeque<(StageId, Slot, Option<BatchId>)>,
    outputs: VecDeque<PendingOutput>,
    /// The interlace flag and the settings of the last frame pushed.
    previous_frame: Option<(bool, FrameSettings)>,
    next_frame_number: u64,
}

impl StreamState {
    fn new(graph: StageGraph, limits: Limits, config: &Config) -> Self {
        let detects_combing = config.interlaced.is_none() && config.models_noise();
        // Pictures that are filtered alone have no chunk overlap to hold a history.
        let history_length = if graph.compares_frames() { COMBING_HISTORY } else { 0 };
        Self {
            input_queue: InputQueue::new(detects_combing.then_some(history_length)),
            scheduler: Scheduler::new(graph, limits),
            slots: (0..limits.slot_count).map(|_| SlotState::default()).collect(),
            pending_readbacks: VecDeque::new(),
            outputs: VecDeque::new(),
            previous_frame: None,
            next_frame_number: config.first_frame,
        }
    }
}

pub struct Pipeline {
    pub config: Config,
    prefilter_strength: f32,
    outputs_on_device: bool,
    exposure: Exposure,
    pub(super) strips: Vec<Strip>,
    state: StreamState,
}

impl Pipeline {
    pub fn new(queue: &mut DeviceQueue, format: &Format, config: Config, outputs_on_device: bool) -> Result<Self> {
        let chain = FilterChain::from_config(&config);
        let graph = StageGraph::new(&config, &chain);
        let limits = Limits::from_graph(&graph, config.needs_deep_queue);
        let strips = create_strips(queue, &config, &chain, &graph, limits.slot_count)?;
        // Allocated now, so that a device with too little memory fails while another can still be tried.
        queue.reserve_buffers(format.get_frame_bytes(), limits.slot_count)?;
        queue.reserve_buffers(config.output.get_frame_bytes(), limits.output_capacity)?;
        let exposure = Exposure::new(queue, limits.slot_count)?;
        let state = StreamState::new(graph, limits, &config);
        Ok(Self { config, prefilter_strength: chain.prefilter_strength, outputs_on_device, exposure, strips, state })
    }

    pub fn scheduler(&self) -> &Scheduler {
        &self.state.scheduler
    }

    pub fn reset(&mut self, queue: &mut DeviceQueue) {
        self.state = StreamState::new(self.scheduler().graph.clone(), self.scheduler().limits, &self.config);
        self.strips.iter().for_each(|strip| strip.enqueue_reset(queue));
    }

    /// Each frame in the input queue has a free slot reserved.
    pub fn has_free_slot(&self) -> bool {
        self.scheduler().iter_free_slots().nth(self.state.input_queue.get_frame_count()).is_some()
    }

    /// The caller must have waited for [`Self::has_free_slot`].
    pub fn push_frame(&mut self, queue: &mut DeviceQueue, frame: PushedFrame) -> Result<()> {
        self.state.input_queue.push_frame(queue, frame)
    }

    fn schedule_frame(&mut self, PushedFrame { source, reference, properties, settings }: PushedFrame) {
        let state = &mut self.state;
        let slot = state.scheduler.iter_free_slots().next().expect("the frame has a slot reserved");
        let previous = state.previous_frame.replace((source.interlaced, settings));
        let is_comparable = previous.is_some_and(|(interlaced, _)| interlaced == source.interlaced);
        let can_merge = previous.is_some_and(|(_, previous)| previous.has_same_residual(&settings));
        state.scheduler.push_frame(slot, is_comparable, can_merge);
        let frames = vec![QueuedFrame { source, properties, settings, number: state.next_frame_number }];
        let noise = vec![StripNoise::default(); self.strips.len()];
        state.slots[slot as usize] = SlotState { frames, settings, reference, noise, ..SlotState::default() };
        state.next_frame_number += 1;
    }

    pub fn flush(&mut self) {
        self.state.input_queue.is_flushed = true;
    }

    pub fn is_flushed(&self) -> bool {
        self.state.input_queue.is_flushed
    }

    /// The oldest output frame, if its batch has completed.
    pub fn take_output(&mut self, queue: &DeviceQueue) -> Option<PendingOutput> {
        let output = self.state.outputs.pop_front_if(|output| queue.is_complete(output.batch))?;
        self.state.scheduler.mark_output_pulled();
        Some(output)
    }

    /// Enqueues every task that is ready.
    pub fn enqueue_ready_tasks(&mut self, queue: &mut DeviceQueue) -> Result<()> {
        while let Some(frame) = self.state.input_queue.take_frame(queue) {
            self.schedule_frame(frame);
        }
        if self.is_flushed() && self.state.input_queue.get_frame_count() == 0 {
            self.state.scheduler.flush();
        }
        loop {
            self.collect_readbacks(queue);
            match self.state.scheduler.take_ready_task() {
                Some(Task::Run { stage, window, anchor, first_index }) => {
                    let is_async = self.scheduler().graph.get_stage(stage).is_async;
                    let mut run = |queue: &mut DeviceQueue| self.run_stage(queue, stage, &window, anchor, first_index);
                    if is_async { queue.enqueue_async(run)? } else { run(queue)? }
                }
                Some(Task::Resolve { stage, slot, index, follows_cut }) => {
                    self.resolve_stage(queue, stage, slot, index, follows_cut)?
                }
                Some(Task::Classify { slot, original }) => self.apply_classification(slot, original),
                None => return Ok(()),
            }
        }
    }

    fn collect_readbacks(&mut self, queue: &DeviceQueue) {
        let StreamState { scheduler, slots, pending_readbacks, .. } = &mut self.state;
        while let Some((stage, slot, _)) =
            pending_readbacks.pop_front_if(|(.., batch)| batch.is_none_or(|batch| queue.is_complete(batch)))
        {
            let state = &mut slots[slot as usize];
            let mut comparison = None;
            if stage == StageId::Compare {
                let blocks = take(&mut state.block_differences);
                let blocks = blocks.iter().map(|readback| queue.get_readback_data(readback));
                comparison = state.max_sad.take().map(|max_sad| Comparison {
                    stats: DifferenceStats::from_blocks(blocks),
                    peak: decode_peak_difference(queue.get_readback_data(&max_sad)),
                });
            }
            scheduler.mark_readback_complete(stage, comparison);
        }
    }

    fn run_stage(
        &mut self,
        queue: &mut DeviceQueue,
        stage: StageId,
        window: &[Slot],
        anchor: usize,
        first_index: u64,
    ) -> Result<()> {
        let Self { config, exposure, strips, state: StreamState { scheduler, slots, pending_readbacks, .. }, .. } =
            self;
        let (slot, previous_slot) = (window[anchor], anchor.checked_sub(1).map(|previous| window[previous]));
        let QueuedFrame { settings, number, .. } = slots[slot as usize].frames[0];
        let sigma = settings.sigma.map(|sigma| sigma * get_noise_gain(&config.output));
        // A picture that is filtered alone has a fixed phase, so that equal frames give equal output.
        let get_grid_phase = |window: &WindowSlots| if window.count == 1 { 0 } else { number };
        let mut batch = Some(queue.get_pending_batch_id());
        let source_count = 1 + usize::from(config.guide.is_some());

        let state = &mut slots[slot as usize];
        if stage == StageId::Prefilter || stage == StageId::Filter(0) && config.models_noise() {
            let (estimate, component_count) = (take(&mut state.estimate), config.output.get_component_count() as u32);
            let attenuation = config.output.get_level_scale();
            let collect_strip = |index| estimate.collect_strip(queue, index, component_count, sigma, attenuation);
            state.noise = (0..strips.len()).map(collect_strip).collect::<Result<_>>()?;
        }
        match stage {
            StageId::Push | StageId::Classify => {}
            StageId::Unpack => {
                let max_sad = queue.acquire_buffer(MAX_SAD_WORDS as usize * 4)?;
                if previous_slot.is_some() {
                    queue.enqueue_clear(&max_sad, 0, MAX_SAD_WORDS);
                    state.max_sad = Some(queue.enqueue_readback(&max_sad)?);
                }
                let (mut source, mut reference) =
                    (state.frames[0].source.get_device_frame(queue)?, state.reference.take());
                if source.format.is_float() {
                    let scale = FloatScale::enqueue_measure(queue, &source, config.models_noise() && sigma.is_none())?;
                    source = scale.enqueue_encode(queue, &source)?;
                    reference = reference.map(|reference| scale.enqueue_encode(queue, &reference)).transpose()?;
                    state.float_scale = Some((scale.clone(), queue.enqueue_readback(&scale.0)?));
                }
                let is_temporal = scheduler.graph.compares_frames();
                if config.scales_pictures() && (is_temporal || source.format.depth == 16) {
                    let frame_count = if is_temporal { first_index + anchor as u64 } else { 0 };
                    let history = ExposureHistory {
                        frame_number: number,
                        frame_count,
                        expands_range: sigma.is_none() && !config.output.is_float(),
                    };
                    exposure.enqueue_measure(queue, &source, slot, history);
                    state.gains =
                        (source.format.depth == 16).then(|| queue.enqueue_readback(&exposure.gains)).transpose()?;
                }
                for strip in strips {
                    strip.enqueue_unpack(
                        queue,
                        &source,
                        reference.as_ref(),
                        (slot, previous_slot),
                        &exposure.gains,
                        &max_sad,
                    );
                }
            }
            StageId::Compare => {
                for strip in strips {
                    state.block_differences.extend(strip.enqueue_compare(queue, slot, previous_slot)?);
                }
            }
            StageId::MeasureFrameNoise => {
                strips.iter().for_each(|strip| strip.measure_noise(queue, slot, WindowSlots::new(window, 0), 0, 1));
                state.estimate = NoiseEstimate::enqueue(queue, strips, window, 1)?;
            }
            StageId::MeasureNoise => {
                state.is_noise_measured = sigma.is_none() || config.guide.is_some();
                let window = select_measured_window(window, anchor);
                for strip in strips.iter().filter(|_| state.is_noise_measured) {
                    strip.measure_noise(queue, slot, window, get_grid_phase(&window), source_count);
                }
            }
            StageId::EstimateNoise if state.is_noise_measured => {
                let measured_slots: Vec<_> =
                    window.iter().copied().filter(|&slot| slots[slot as usize].is_noise_measured).collect();
                slots[slot as usize].estimate = NoiseEstimate::enqueue(queue, strips, &measured_slots, source_count)?;
            }
            StageId::EstimateNoise => batch = None,
            StageId::Prefilter | StageId::Filter(_) => {
                let writes_whole_window = scheduler.graph.get_stage(stage).writes_whole_window;
                let members: Vec<_> = window.iter().map(|&slot| &slots[slot as usize]).collect();
                let member_settings: Vec<_> = members.iter().map(|member| member.settings).collect();
                let window = WindowSlots::new(window, anchor);
                for mut pass in plan_passes(&member_settings, anchor, writes_whole_window) {
                    if stage == StageId::Prefilter {
                        pass.settings.strength = [self.prefilter_strength; 2];
                    }
                    for (strip, noise) in strips.iter_mut().zip(&members[pass.noise_member].noise) {
                        let noise = noise.get_filter_noise(pass.settings);
                        let position = (first_index, get_grid_phase(&window));
                        strip.enqueue_filter(queue, stage, (window, pass.member_mask), position, noise);
                    }
                }
            }
        }
        if scheduler.graph.has_readback(stage) {
            // A task without a readback waits only for the earlier tasks of its own stage.
            let predecessor = pending_readbacks.iter().rposition(|pending| batch.is_some() || pending.0 == stage);
            pending_readbacks.insert(predecessor.map_or(0, |index| index + 1), (stage, slot, batch));
        }
        Ok(())
    }

    fn apply_classification(&mut self, slot: Slot, original: Option<Slot>) {
        let state = &mut self.state.slots[slot as usize];
        // The prefilter's noise model does not apply to the filters.
        state.noise.fill(StripNoise::default());
        let Some(original) = original else { return state.frames[0].source.release_host_copy() };
        let mut frame = state.frames.remove(0);
        // Device memory is reserved for one frame per slot, so duplicates wait in host memory.
        frame.source.release_device_copy();
        self.state.slots[original as usize].frames.push(frame);
    }

    fn resolve_stage(
        &mut self,
        queue: &mut DeviceQueue,
        stage: StageId,
        slot: Slot,
        index: u64,
        follows_cut: bool,
    ) -> Result<()> {
        if let StageId::Prefilter | StageId::Filter(_) = stage {
            let SlotState { frames, noise, .. } = &self.state.slots[slot as usize];
            for (strip, noise) in self.strips.iter().zip(noise) {
                strip.enqueue_resolve(queue, stage, slot, index, &noise.get_filter_noise(frames[0].settings));
            }
        }
        if stage != self.scheduler().graph.get_output_stage().id {
            return Ok(());
        }
        if self.config.models_noise() {
            self.strips.iter_mut().for_each(|strip| strip.enqueue_residual_mean(queue, slot));
        }
        let Self { config, exposure, strips, state: StreamState { slots, outputs, .. }, .. } = self;
        let state = &mut slots[slot as usize];
        let (gains, float_scale) = (state.gains.take(), state.float_scale.take());
        // Samples are scaled only for measured noise, whose readback follows these two.
        let read_float = |readback: Option<&Readback>, index: usize| {
            Some(f32::from_bits(queue.get_readback_data(readback.filter(|_| state.is_noise_measured)?)[index]))
        };
        let range_gain = (1.0 + read_float(gains.as_ref(), 2 * slot as usize + 1).unwrap_or(0.0))
            * read_float(float_scale.as_ref().map(|(_, readback)| readback), 0).unwrap_or(1.0);
        let sigma = get_reported_sigmas(&state.noise, &config.output, range_gain);
        let gains =
            PictureGains { gains: &exposure.gains, slot, float_scale: float_scale.as_ref().map(|(scale, _)| scale) };
        for (position, frame) in take(&mut state.frames).iter().enumerate() {
            let report = Report { sigma, scene_cut: follows_cut && position == 0 };
            outputs.push_back(enqueue_output(queue, config, strips, gains, frame, report, self.outputs_on_device)?);
        }
        Ok(())
    }
}
