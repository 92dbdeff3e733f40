//! Decides which task is ready and which slot is free, from the stage graph alone.
//!
//! Timing cannot change a result: a task's window depends only on the pushed frames.

use std::collections::VecDeque;

use super::graph::{Dependency, StageGraph, StageId, StageSpec};
use super::limits::{Limits, MAX_FRAMES_PER_PICTURE};
use super::timeline::{Timeline, Transition};
use crate::analysis::scene::{Comparison, DUPLICATE_CONTEXT, DuplicateDetector};

/// An index into every picture ring.
pub type Slot = u32;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Task {
    /// Process the frame or picture `window[anchor]`. `window[0]` has the index `first_index`.
    Run { stage: StageId, window: Vec<Slot>, anchor: usize, first_index: u64 },
    /// No later `Run` of `stage` contributes to this frame or picture.
    Resolve { stage: StageId, slot: Slot, index: u64, follows_cut: bool },
    /// The frame in `slot` is a new picture, or a duplicate of the picture in `original`.
    Classify { slot: Slot, original: Option<Slot> },
}

/// A frame or a picture.
struct Item {
    slot: Slot,
    frame_count: usize,
    /// Whether its settings allow it to share the residual of the frame before.
    can_merge: bool,
}

/// Counts of frames or pictures.
#[derive(Clone, Copy, Default)]
struct StageCursor {
    run_count: u64,
    resolved_count: u64,
    readback_count: u64,
    /// The lowest index that the stage may still read.
    first_live_index: u64,
}

pub struct Scheduler {
    pub graph: StageGraph,
    pub limits: Limits,
    /// In the order of the graph's stages.
    cursors: Vec<StageCursor>,
    /// Its shots are runs of frames with the same field layout.
    frames: Timeline<Item>,
    pictures: Timeline<Item>,
    /// The results of `Compare` for frames that have not been classified yet.
    comparisons: VecDeque<Option<Comparison>>,
    duplicate_detector: DuplicateDetector,
    /// Frames that the last stage has resolved and the caller has not pulled.
    output_count: usize,
}

impl Scheduler {
    pub fn new(graph: StageGraph, limits: Limits) -> Self {
        Self {
            cursors: vec![StageCursor::default(); graph.stages.len()],
            graph,
            limits,
            frames: Timeline::new(),
            pictures: Timeline::new(),
            comparisons: VecDeque::new(),
            duplicate_detector: DuplicateDetector::default(),
            output_count: 0,
        }
    }

    fn get_cursor(&self, stage: StageId) -> &StageCursor {
        &self.cursors[self.graph.get_position(stage)]
    }

    fn get_timeline(&self, stage: StageId) -> &Timeline<Item> {
        if stage.runs_per_frame() { &self.frames } else { &self.pictures }
    }

    pub fn iter_free_slots(&self) -> impl Iterator<Item = Slot> {
        let is_free = move |slot: &Slot| self.frames.iter().chain(self.pictures.iter()).all(|item| item.slot != *slot);
        (0..self.limits.slot_count as Slot).filter(is_free)
    }

    /// `slot` must be free. `is_comparable` is false if the frame's field layout differs from the previous frame's.
    pub fn push_frame(&mut self, slot: Slot, is_comparable: bool, can_merge: bool) {
        let transition = if is_comparable { Transition::Continuous } else { Transition::Discontinuity };
        self.frames.push(Item { slot, frame_count: 1, can_merge }, transition);
        self.cursors[self.graph.get_position(StageId::Push)].resolved_count += 1;
    }

    pub fn flush(&mut self) {
        self.frames.close();
    }

    /// Reports the oldest outstanding readback of `stage`. `comparison` is the result of a `Compare` of two frames.
    pub fn mark_readback_complete(&mut self, stage: StageId, comparison: Option<Comparison>) {
        self.cursors[self.graph.get_position(stage)].readback_count += 1;
        if stage == StageId::Compare {
            self.comparisons.push_back(comparison);
        }
    }

    pub fn mark_output_pulled(&mut self) {
        self.output_count -= 1;
    }

    fn get_next_output_index(&self) -> u64 {
        self.get_cursor(self.graph.get_output_stage().id).resolved_count
    }

    /// Whether the last stage is stalled until the caller pulls a frame.
    pub fn is_output_full(&self) -> bool {
        let index = self.get_next_output_index();
        // A picture's duplicates are output together with it.
        let frame_count = if index < self.pictures.get_end() { self.pictures[index].frame_count } else { 1 };
        self.output_count > 0 && self.output_count + frame_count > self.limits.output_capacity
    }

    /// Whether the stream has been flushed and its last frame pulled.
    pub fn is_drained(&self) -> bool {
        self.pictures.is_closed() && self.get_next_output_index() == self.pictures.get_end() && self.output_count == 0
    }

    /// The caller must enqueue tasks in the order returned, and take them until there is none.
    ///
    /// Unless a stage writes its whole window, its `Resolve` directly follows its `Run`, so that all stages
    /// can share one residual buffer.
    pub fn take_ready_task(&mut self) -> Option<Task> {
        let stages = &self.graph.stages;
        let is_unresolved = |(stage, cursor): (&StageSpec, &StageCursor)| {
            !stage.writes_whole_window && cursor.resolved_count < cursor.run_count
        };
        if let Some(position) = stages.iter().zip(&self.cursors).position(is_unresolved) {
            return Some(self.resolve_next(position));
        }
        // `Push`, at position 0, has no tasks.
        let task = (1..stages.len()).find_map(|position| self.take_stage_task(position));
        if task.is_none() {
            self.evict_unused();
        }
        task
    }

    fn take_stage_task(&mut self, position: usize) -> Option<Task> {
        let (stage, cursor) = (&self.graph.stages[position], self.cursors[position]);
        let (id, anchor) = (stage.id, cursor.run_count);
        let timeline = if id.runs_per_frame() { &self.frames } else { &self.pictures };
        let get_min_start = |input: &Dependency| timeline.get_min_start(anchor, input.window);
        // A task that waits for a readback frees its inputs only once it has run.
        let get_first_live = |input: &Dependency| match input.needs_readback {
            true => timeline.get_earliest_start(anchor, input.window),
            false => get_min_start(input),
        };
        let first_live_index = stage.inputs.iter().map(get_first_live).min()?.max(cursor.first_live_index);
        self.cursors[position].first_live_index = first_live_index;
        if id == self.graph.get_output_stage().id && self.is_output_full() {
            return None;
        }
        if cursor.resolved_count < get_min_start(&stage.inputs[0]) {
            return Some(self.resolve_next(position));
        }
        let is_ready = stage.inputs.iter().all(|input| {
            let producer = self.get_cursor(input.producer);
            let available_count = if input.needs_readback { producer.readback_count } else { producer.resolved_count };
            timeline.get_range(anchor, input.window).is_some_and(|range| range.end <= available_count)
        });
        let range = timeline.get_range(anchor, stage.inputs[0].window).filter(|_| is_ready);
        let task = range.map(|range| Task::Run {
            stage: id,
            anchor: (anchor - range.start) as usize,
            first_index: range.start,
            window: range.map(|index| timeline[index].slot).collect(),
        });
        if id == StageId::Classify && self.frames.is_closed() && anchor == self.frames.get_end() {
            self.pictures.close();
        }
        let task = if id == StageId::Classify { task.and_then(|_| self.classify_frame(anchor)) } else { task }?;
        self.cursors[position].run_count += 1;
        Some(task)
    }

    fn resolve_next(&mut self, position: usize) -> Task {
        let (stage, index) = (self.graph.stages[position].id, self.cursors[position].resolved_count);
        let timeline = self.get_timeline(stage);
        let (Item { slot, frame_count, .. }, follows_cut) = (&timeline[index], timeline.follows_cut(index));
        let task = Task::Resolve { stage, slot: *slot, index, follows_cut };
        if stage == self.graph.get_output_stage().id {
            self.output_count += *frame_count;
        }
        self.cursors[position].resolved_count += 1;
        task
    }

    /// `None` if the decision needs the comparisons of later frames.
    fn classify_frame(&mut self, index: u64) -> Option<Task> {
        let comparison = self.comparisons.front().copied().flatten();
        let later: Vec<_> = self.comparisons.iter().skip(1).take(DUPLICATE_CONTEXT).copied().collect();
        let has_no_more = self.frames.is_closed() && index + 1 + later.len() as u64 == self.frames.get_end();
        let is_context_complete = later.len() == DUPLICATE_CONTEXT || has_no_more;
        let previous_run_length = self.duplicate_detector.run_length;
        let run_length = self.duplicate_detector.push_frame(comparison, is_context_complete.then_some(&later))?;
        self.comparisons.pop_front();

        let Item { slot, can_merge, .. } = self.frames[index];
        if can_merge && (2..=MAX_FRAMES_PER_PICTURE).contains(&run_length) {
            let last_index = self.pictures.get_end() - 1;
            self.pictures[last_index].frame_count += 1;
            return Some(Task::Classify { slot, original: Some(self.pictures[last_index].slot) });
        }
        if run_length == MAX_FRAMES_PER_PICTURE + 1 {
            self.pictures.split_before_last();
        }
        // A duplicate has the same noise as its original, which would bias the original's windows.
        let transition = if run_length > 1 || self.frames.get_shot_start(index) == Some(index) {
            Transition::Discontinuity
        } else {
            comparison.map_or(Transition::Continuous, |comparison| Transition::Measured(comparison.stats))
        };
        self.pictures.push(Item { slot, frame_count: 1, can_merge }, transition);
        if run_length == 1 && previous_run_length > MAX_FRAMES_PER_PICTURE {
            self.pictures.split_before_last();
        }
        Some(Task::Classify { slot, original: None })
    }

    fn evict_unused(&mut self) {
        for (is_per_frame, timeline) in [(true, &mut self.frames), (false, &mut self.pictures)] {
            let stages = self.graph.stages.iter().zip(&self.cursors).skip(1);
            let readers = stages.filter(|(stage, _)| stage.id.runs_per_frame() == is_per_frame);
            let live_indices = readers.map(|(_, cursor)| cursor.first_live_index.min(cursor.resolved_count));
            timeline.evict_before(live_indices.min().unwrap_or(0));
        }
    }
}
