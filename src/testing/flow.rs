//! A flow estimator with given vectors.

use fastrand::Rng;

use super::{Clip, PAN_VELOCITY, generate_uniform, round_to_eighths, write_buffer};
use crate::analysis::motion::FlowEstimator;
use crate::picture::PlaneGroup;
use crate::runtime::DeviceQueue;

pub struct MockFlow {
    pub flow: FlowEstimator,
    vectors: Vec<[f32; 4]>,
    slots: Vec<u32>,
}

impl MockFlow {
    /// Approximately the pan velocity, with some outliers, all multiplied by `speed`.
    pub fn new(queue: &mut DeviceQueue, luma: PlaneGroup, clip: &Clip, speed: f32, rng: &mut Rng) -> Self {
        let slots = clip.slots.len() + 1;
        let flow = FlowEstimator::new(queue, luma, slots, false).unwrap();
        let cells = (flow.layout().columns * flow.layout().rows) as usize;
        let vector = |index: usize| {
            let sign = [-1.0, 1.0][index / cells % 2];
            let error = if rng.u8(..8) == 0 { 20.0 } else { 1.5 };
            let [x, y] = PAN_VELOCITY
                .map(|velocity| (sign * velocity + generate_uniform(rng, -error, error)) / flow.layout().scale);
            [round_to_eighths(speed * x), round_to_eighths(speed * y), 0.0, 0.0]
        };
        let vectors: Vec<_> = (0..2 * slots * cells).map(vector).collect();
        write_buffer(queue, flow.vectors(), &vectors);
        Self { flow, vectors, slots: clip.slots.clone() }
    }

    /// How a luma point moves between two adjacent members.
    pub fn get_displacement(&self, from: u32, to: u32, x: f32, y: f32) -> [f32; 2] {
        let flow_layout = self.flow.layout();
        let grid = 2 * self.slots[from.max(to) as usize] + u32::from(to > from);
        let cell = |position: f32, count: u32| ((position / flow_layout.scale / 4.0) as u32).min(count - 1);
        let index =
            (grid * flow_layout.rows + cell(y, flow_layout.rows)) * flow_layout.columns + cell(x, flow_layout.columns);
        [0, 1].map(|axis| self.vectors[index as usize][axis] * flow_layout.scale)
    }
}
