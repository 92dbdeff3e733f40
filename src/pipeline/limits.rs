//! The slot count, the delay and the chunk overlap, derived from the stage graph.

use super::graph::{Dependency, StageGraph, StageId, StageSpec};
use crate::analysis::scene::{COMBING_HISTORY, CUT_CONTEXT, DUPLICATE_CONTEXT};
use crate::picture::EXPOSURE_HISTORY;

/// Up to this many equal frames are one picture of their shot. A longer run is a shot of its own, whose frames are
/// all filtered as the same still, which keeps the delay and the chunk overlap bounded.
pub const MAX_FRAMES_PER_PICTURE: usize = 8;
/// Slots beyond the algorithm's need, so that the device has work while the host waits for readbacks.
const QUEUE_DEPTH: usize = 5;
/// Fast presets need more to keep the device busy, and have the memory for them.
const DEEP_QUEUE_DEPTH: usize = 10;
/// With cut detection, a window is determined only once the picture after it has been classified, and the
/// picture before it is retained until then.
const CUT_MARGIN: usize = 2;
/// The frames before one that its classification depends on. The first of them has no comparison.
const CLASSIFICATION_HISTORY: usize = CUT_CONTEXT + DUPLICATE_CONTEXT + 1;
const _: () = assert!(
    EXPOSURE_HISTORY as usize + CLASSIFICATION_HISTORY <= CLASSIFICATION_HISTORY * MAX_FRAMES_PER_PICTURE
        && COMBING_HISTORY + CLASSIFICATION_HISTORY <= CLASSIFICATION_HISTORY * MAX_FRAMES_PER_PICTURE,
    "the chunk overlap must cover the frames that a frame's exposure and field layout depend on"
);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The capacity of every picture ring.
    pub slot_count: usize,
    /// The number of output frames that may await a pull before the last stage stalls. The frames of one
    /// picture may exceed it.
    pub output_capacity: usize,
    /// The maximum number of frames after one that must be pushed before it can be pulled.
    pub lookahead: usize,
    /// The maximum number of frames on each side of one that its output depends on.
    pub chunk_overlap: usize,
}

impl Limits {
    pub fn from_graph(graph: &StageGraph, needs_deep_queue: bool) -> Self {
        let (compares_frames, output_stage) = (graph.compares_frames(), graph.get_output_stage());
        let queue_depth = if needs_deep_queue && compares_frames { DEEP_QUEUE_DEPTH } else { QUEUE_DEPTH };
        let live_picture_count =
            count_live_pictures(graph, output_stage, 0) + if compares_frames { CUT_MARGIN } else { 0 };
        let (lookahead, chunk_overlap) = if compares_frames {
            // The earliest window that holds a picture depends on statistics from further back still.
            let readbacks = graph.iter_dependencies().filter(|input| input.needs_readback);
            let history = readbacks.map(|input| input.window.length).fold(CLASSIFICATION_HISTORY, usize::max);
            let lookahead = (live_picture_count - 1) * MAX_FRAMES_PER_PICTURE + DUPLICATE_CONTEXT;
            (lookahead, (live_picture_count + history) * MAX_FRAMES_PER_PICTURE)
        } else {
            let distance = get_max_distance(graph, output_stage);
            (distance, distance)
        };
        // One more slot holds a duplicate while the next frame is compared with it. Frames that await
        // classification use the queue's slots.
        let slot_count = live_picture_count + 1 + queue_depth;
        Self { slot_count, output_capacity: queue_depth - 1, lookahead, chunk_overlap }
    }
}

/// An upper bound on the pictures that are retained when `stage` processes picture `anchor` of a shot. The
/// count is largest for anchor 0, where sliding windows extend furthest ahead.
fn count_live_pictures(graph: &StageGraph, stage: &StageSpec, anchor: u64) -> usize {
    let count_for_input = |&Dependency { producer, window, .. }: &Dependency| {
        let end = window.get_end(anchor, 0);
        let count = window.length.max(end as usize);
        match producer {
            _ if producer.runs_per_frame() => count,
            // A filter may resolve any picture as late as it does a shot's first.
            StageId::Filter(_) => count + count_live_pictures(graph, graph.get_stage(producer), 0),
            _ => count_live_pictures(graph, graph.get_stage(producer), end - 1),
        }
    };
    stage.inputs.iter().map(count_for_input).max().unwrap_or(0)
}

/// The largest distance between a picture and one that its result in `stage` depends on.
fn get_max_distance(graph: &StageGraph, stage: &StageSpec) -> usize {
    let get_input_distance = |&Dependency { producer, window, .. }: &Dependency| {
        let distance = window.get_max_before().max(window.get_end(0, 0) - 1) as usize;
        let distance = if stage.writes_whole_window { window.length } else { distance };
        distance + get_max_distance(graph, graph.get_stage(producer))
    };
    stage.inputs.iter().map(get_input_distance).max().unwrap_or(0)
}
