//! Drives a scheduler without a device, and checks each task against an independent record of the slots.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use fastrand::Rng;

use crate::analysis::scene::{Comparison, DifferenceStats};
use crate::pipeline::graph::{StageGraph, StageId};
use crate::pipeline::limits::Limits;
use crate::pipeline::scheduler::{Scheduler, Slot, Task};

/// The relation of a frame to the one before it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Event {
    NewPicture,
    Cut,
    Duplicate,
    NearDuplicate,
    DuplicateWithNewSettings,
    FieldLayoutChange,
}

impl Event {
    fn get_comparison(self) -> Comparison {
        let (mse, log_lowpass_mse, peak): (f32, _, _) = match self {
            Self::NewPicture | Self::FieldLayoutChange => (50.0, 1.0, 30.0),
            Self::Cut => (90.0, 4.0, 90.0),
            Self::NearDuplicate => (0.2, -1.0, 1.0),
            Self::Duplicate | Self::DuplicateWithNewSettings => (0.0, -1.4, 0.0),
        };
        let stats =
            DifferenceStats { log_mse: mse.ln_1p(), log_lowpass_mse, log_highpass_energy: 3.5, ..Default::default() };
        Comparison { stats, peak }
    }
}

/// Frames are identified by their index in `events`, and pictures by that of their first frame.
pub struct Simulation<'a> {
    scheduler: Scheduler,
    events: &'a [Event],
    slot_frames: BTreeMap<Slot, usize>,
    /// Each picture's frames.
    pictures: Vec<Vec<usize>>,
    resolved: BTreeSet<(StageId, usize)>,
    read_back: BTreeSet<(StageId, usize)>,
    pending_readbacks: VecDeque<(StageId, usize, Option<Comparison>)>,
    /// A hash of every window that has contributed to a result, directly or through a producer.
    pub result_hashes: BTreeMap<(StageId, usize), u64>,
    outputs: VecDeque<(usize, u64)>,
    /// The pulled frames, each with the hash of its result.
    pub pulled: Vec<(usize, u64)>,
    pub max_delay: usize,
}

impl<'a> Simulation<'a> {
    /// Without `rng`, every readback completes and every frame is pulled before the next push. With it, both are
    /// delayed at random.
    pub fn run(
        graph: &StageGraph,
        limits: Limits,
        events: &'a [Event],
        frames: std::ops::Range<usize>,
        mut rng: Option<&mut Rng>,
    ) -> Self {
        let mut this = Self {
            scheduler: Scheduler::new(graph.clone(), limits),
            events,
            slot_frames: BTreeMap::new(),
            pictures: Vec::new(),
            resolved: BTreeSet::new(),
            read_back: BTreeSet::new(),
            pending_readbacks: VecDeque::new(),
            result_hashes: BTreeMap::new(),
            outputs: VecDeque::new(),
            pulled: Vec::new(),
            max_delay: 0,
        };
        let [readback_rate, pull_rate] = [(); 2].map(|()| rng.as_mut().map_or(1.0, |rng| rng.f32()));
        for frame in frames.clone() {
            let slot = loop {
                let free_slot = this.scheduler.iter_free_slots().next();
                match free_slot {
                    Some(slot) => break slot,
                    // As in `Denoiser::can_push`: a caller is asked to pull only if the output is full.
                    None if this.scheduler.is_output_full() => assert!(this.pull_frame(), "the full output is empty"),
                    None => assert!(this.complete_readback(), "stalled before frame {frame}"),
                }
            };
            let event = events[frame];
            this.slot_frames.insert(slot, frame);
            this.resolved.insert((StageId::Push, frame));
            let is_comparable = frame > frames.start && event != Event::FieldLayoutChange;
            this.scheduler.push_frame(slot, is_comparable, event != Event::DuplicateWithNewSettings);
            this.run_ready_tasks();
            let mut draw = |rate: f32| rng.as_mut().is_none_or(|rng| rng.f32() < rate);
            while draw(readback_rate) && this.complete_readback() || draw(pull_rate) && this.pull_frame() {}
            this.max_delay = this.max_delay.max(frame + 1 - frames.start - this.pulled.len());
        }
        this.scheduler.flush();
        this.run_ready_tasks();
        while this.complete_readback() || this.pull_frame() {}
        assert!(this.scheduler.is_drained(), "stalled after the flush");
        assert!(this.pulled.iter().map(|(frame, _)| *frame).eq(frames), "frames were lost or reordered");
        this
    }

    fn complete_readback(&mut self) -> bool {
        let Some((stage, frame, comparison)) = self.pending_readbacks.pop_front() else { return false };
        self.read_back.insert((stage, frame));
        self.scheduler.mark_readback_complete(stage, comparison);
        self.run_ready_tasks();
        true
    }

    fn pull_frame(&mut self) -> bool {
        let Some(output) = self.outputs.pop_front() else { return false };
        self.pulled.push(output);
        self.scheduler.mark_output_pulled();
        self.run_ready_tasks();
        true
    }

    fn run_ready_tasks(&mut self) {
        // The stage whose residual is in the shared buffer.
        let mut unresolved_stage = None;
        while let Some(task) = self.scheduler.take_ready_task() {
            if let Some(expected) = unresolved_stage.take() {
                let is_resolved = matches!(task, Task::Resolve { stage, .. } if stage == expected);
                assert!(is_resolved, "{task:?} overwrites a residual");
            }
            match task {
                Task::Run { stage, window, anchor, first_index } => {
                    unresolved_stage = (!self.scheduler.graph.get_stage(stage).writes_whole_window).then_some(stage);
                    self.check_run(stage, &window, anchor, first_index as usize);
                }
                Task::Resolve { stage, slot, index, .. } => self.check_resolve(stage, slot, index as usize),
                Task::Classify { slot, original: None } => self.pictures.push(vec![self.slot_frames[&slot]]),
                Task::Classify { slot, original: Some(original) } => {
                    let picture = self.pictures.last_mut().unwrap();
                    assert_eq!(picture[0], self.slot_frames[&original], "the original's slot was reused");
                    assert!(!self.resolved.contains(&(self.scheduler.graph.get_output_stage().id, picture[0])));
                    picture.push(self.slot_frames[&slot]);
                }
            }
        }
    }

    fn check_run(&mut self, stage: StageId, window: &[Slot], anchor: usize, first_index: usize) {
        let (graph, frames): (_, Vec<_>) =
            (&self.scheduler.graph, window.iter().map(|slot| self.slot_frames[slot]).collect());
        for (position, &frame) in frames.iter().enumerate() {
            let expected =
                if stage.runs_per_frame() { frames[0] + position } else { self.pictures[first_index + position][0] };
            assert_eq!(frame, expected, "{stage:?} reads a slot that was reused");
            assert!(position == 0 || self.events[frame] != Event::FieldLayoutChange, "{stage:?} mixes field layouts");
        }
        let (spec, mut input_hashes) = (graph.get_stage(stage), Vec::new());
        for (position, input) in spec.inputs.iter().enumerate() {
            for &frame in if position == 0 { &frames[..] } else { &frames[anchor..=anchor] } {
                let available = if input.needs_readback { &self.read_back } else { &self.resolved };
                assert!(available.contains(&(input.producer, frame)), "{stage:?} runs before {:?}", input.producer);
                input_hashes.push(self.result_hashes.get(&(input.producer, frame)).copied());
            }
        }
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one((&frames, anchor, input_hashes));
        if spec.writes_whole_window {
            // An accumulator holds `length` pictures.
            let evicted = (first_index + frames.len()).checked_sub(spec.inputs[0].window.length + 1);
            assert!(evicted.is_none_or(|index| self.resolved.contains(&(stage, self.pictures[index][0]))));
        }
        for &frame in if spec.writes_whole_window { &frames[..] } else { &frames[anchor..=anchor] } {
            assert!(!self.resolved.contains(&(stage, frame)), "{stage:?} writes a resolved picture");
            *self.result_hashes.entry((stage, frame)).or_default() ^= hash;
        }
        if graph.has_readback(stage) {
            let comparison =
                (stage == StageId::Compare && anchor > 0).then(|| self.events[frames[anchor]].get_comparison());
            self.pending_readbacks.push_back((stage, frames[anchor], comparison));
        }
    }

    fn check_resolve(&mut self, stage: StageId, slot: Slot, index: usize) {
        let frame = self.slot_frames[&slot];
        let is_intact = stage.runs_per_frame() || frame == self.pictures[index][0];
        assert!(is_intact, "{stage:?} resolves a slot that was reused");
        assert!(self.resolved.insert((stage, frame)), "{stage:?} resolves a picture twice");
        if stage == self.scheduler.graph.get_output_stage().id {
            let hash = self.result_hashes[&(stage, frame)];
            self.outputs.extend(self.pictures[index].iter().map(|&frame| (frame, hash)));
            assert!(self.outputs.len() <= self.scheduler.limits.output_capacity.max(self.pictures[index].len()));
        }
    }
}
