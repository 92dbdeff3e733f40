//! Seeded property tests of the scheduler and its limits, for the real filter chains and for random ones.

use std::collections::VecDeque;

use anyhow::{Result, bail};
use fastrand::Rng;

use super::simulation::{Event, Simulation};
use crate::filter::chain::FilterChain;
use crate::filter::stage::{FilterFactory, FilterSpec, FilterStage, TemporalWindow};
use crate::format::Format;
use crate::options::{Config, Options};
use crate::picture::PictureLayout;
use crate::pipeline::graph::{StageGraph, StageId};
use crate::pipeline::limits::Limits;
use crate::pipeline::scheduler::{Scheduler, Task};
use crate::runtime::{DeviceInfo, DeviceQueue};

/// Options, with their slot count, lookahead and chunk overlap, and the longest delay of animation on threes.
const CONFIGURATIONS: [(&str, [usize; 4]); 14] = [
    ("preset=medium", [16, 74, 128, 28]),
    ("preset=veryfast", [21, 74, 128, 25]),
    ("preset=slow", [25, 146, 200, 52]),
    ("preset=veryslow", [41, 274, 328, 100]),
    ("radius=0", [7, 0, 0, 0]),
    ("radius=1", [16, 74, 128, 25]),
    ("preset=slow:radius=1", [19, 98, 152, 25]),
    ("prefilter=bilateral", [16, 74, 128, 28]),
    ("radius=0:prefilter=nlmeans", [7, 0, 0, 0]),
    ("algo=nlmeans_hq", [16, 74, 128, 25]),
    ("algo=nlmeans_hq:radius=8", [25, 146, 200, 52]),
    ("algo=nlmeans", [11, 2, 2, 2]),
    ("algo=nlmeans:prefilter=bilateral:radius=8", [23, 8, 8, 8]),
    ("algo=nlmeans:motion=1:radius=1", [11, 34, 88, 7]),
];

struct MockFactory(FilterSpec);

impl FilterFactory for MockFactory {
    fn get_spec(&self) -> FilterSpec {
        self.0
    }

    fn get_max_buffer_bytes(&self, _: &PictureLayout, _: &DeviceInfo) -> usize {
        0
    }

    fn create_stage(&self, _: &mut DeviceQueue, _: &PictureLayout) -> Result<Box<dyn FilterStage>> {
        bail!("the scheduler must not create stages")
    }
}

fn build_graph(settings: &str, extra_filters: &[FilterSpec]) -> (StageGraph, Limits) {
    let mut options = Options::default();
    for (key, value) in settings.split(':').filter_map(|option| option.split_once('=')) {
        options.set(key, value).unwrap();
    }
    let config = Config::new(&options, &Format::yuv420(16, 16)).unwrap();
    let mut chain = FilterChain::from_config(&config);
    chain.filters.extend(extra_filters.iter().map(|&spec| Box::new(MockFactory(spec)) as _));
    let graph = StageGraph::new(&config, &chain);
    let limits = Limits::from_graph(&graph, config.needs_deep_queue);
    (graph, limits)
}

fn generate_events(rng: &mut Rng, count: usize) -> Vec<Event> {
    let (shot_end_rate, run_lengths) =
        (rng.choice([0.0, 0.03, 0.3]).unwrap(), rng.choice([1..=1, 1..=3, 8..=8, 7..=10, 1..=20]).unwrap());
    let mut events = Vec::new();
    while events.len() < count {
        let shot_end = rng.choice([Event::Cut, Event::Cut, Event::FieldLayoutChange, Event::DuplicateWithNewSettings]);
        events.push(shot_end.filter(|_| rng.f32() < shot_end_rate).unwrap_or(Event::NewPicture));
        for _ in 1..rng.usize(run_lengths.clone()) {
            events.push(if rng.bool() { Event::Duplicate } else { Event::NearDuplicate });
        }
    }
    events
}

/// Calls `check` for each seed. Every second seed appends random stages to the chain.
fn check_random_streams(check: impl Fn(&StageGraph, Limits, &[Event], &mut Rng)) {
    for seed in 0..560 {
        let rng = &mut Rng::with_seed(seed);
        let settings = CONFIGURATIONS[seed as usize / 2 % CONFIGURATIONS.len()].0;
        let generate_spec = |_| {
            let window = TemporalWindow::new_centred(rng.usize(1..=9), rng.bool());
            FilterSpec { window, writes_whole_window: window.length > 1 && rng.bool() }
        };
        let extra_filters: Vec<_> = (0..seed % 2 * (1 + seed / 2 % 3 / 2)).map(generate_spec).collect();
        let (graph, limits) = build_graph(settings, &extra_filters);
        let events = generate_events(rng, 2 * limits.chunk_overlap + 40);
        // Shown if the test fails.
        println!("seed {seed}: {settings} with {extra_filters:?}");
        check(&graph, limits, &events, rng);
    }
}

#[test]
fn limits_and_delays_have_their_recorded_values() {
    let on_threes = [Event::NewPicture, Event::NearDuplicate, Event::NearDuplicate].repeat(80);
    for (settings, expected) in CONFIGURATIONS {
        let (graph, limits) = build_graph(settings, &[]);
        let max_delay = Simulation::run(&graph, limits, &on_threes, 0..on_threes.len(), None).max_delay;
        assert_eq!([limits.slot_count, limits.lookahead, limits.chunk_overlap, max_delay], expected, "{settings}");
    }
}

#[test]
fn delayed_readbacks_and_pulls_change_no_task_and_never_stall() {
    check_random_streams(|graph, limits, events, rng| {
        let frames = 0..if rng.u8(..4) == 0 { rng.usize(..12) } else { events.len() };
        let immediate = Simulation::run(graph, limits, events, frames.clone(), None);
        assert!(immediate.max_delay <= limits.lookahead, "a frame was delayed by {}", immediate.max_delay);
        for _ in 0..2 {
            let delayed = Simulation::run(graph, limits, events, frames.clone(), Some(rng));
            assert!(delayed.result_hashes == immediate.result_hashes && delayed.pulled == immediate.pulled);
        }
    });
}

#[test]
fn a_chunk_with_its_overlap_has_the_tasks_of_the_whole_stream() {
    check_random_streams(|graph, limits, events, rng| {
        let (start, end, overlap) = (rng.usize(1..15), events.len() - rng.usize(1..15), limits.chunk_overlap);
        let whole = Simulation::run(graph, limits, events, 0..events.len(), None);
        let chunk = Simulation::run(graph, limits, events, start..end, None);
        assert_eq!(chunk.pulled[overlap..end - start - overlap], whole.pulled[start + overlap..end - overlap]);
    });
}

/// A push in a batch without a filter leaves the device idle, which costs a GPU 15% of its speed.
#[test]
fn a_full_pipeline_frees_a_slot_only_together_with_a_filter_task() {
    for settings in ["preset=medium", "preset=veryfast", "algo=nlmeans_hq"] {
        let (graph, limits) = build_graph(settings, &[]);
        let (mut scheduler, mut readbacks) = (Scheduler::new(graph.clone(), limits), VecDeque::new());
        let (mut frame_count, mut has_filtered) = (0, false);
        while frame_count < 100 {
            let free_slot = scheduler.iter_free_slots().next();
            if let Some(slot) = free_slot {
                assert!(has_filtered || frame_count < 2 * limits.slot_count, "{settings}, frame {frame_count}");
                scheduler.push_frame(slot, frame_count > 0, true);
                frame_count += 1;
            } else if scheduler.is_output_full() {
                scheduler.mark_output_pulled();
                has_filtered = false;
            } else {
                scheduler.mark_readback_complete(readbacks.pop_front().unwrap(), None);
                has_filtered = false;
            }
            while let Some(task) = scheduler.take_ready_task() {
                match task {
                    Task::Run { stage: StageId::Filter(_), .. } => has_filtered = true,
                    Task::Run { stage, .. } if graph.has_readback(stage) => readbacks.push_back(stage),
                    _ => {}
                }
            }
        }
    }
}
