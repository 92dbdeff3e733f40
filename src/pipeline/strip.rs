//! The device memory for one horizontal strip of the frame. Unless a buffer or the height would exceed its limit,
//! one strip covers the whole frame.

use anyhow::Result;

use super::graph::{StageGraph, StageId};
use super::scheduler::Slot;
use crate::analysis::motion::{FlowEstimator, TrackSource, Tracks};
use crate::analysis::noise::{FilterNoise, NoiseEstimator};
use crate::analysis::scene;
use crate::error::typed_error;
use crate::filter::chain::FilterChain;
use crate::filter::stage::{FilterInput, FilterStage};
use crate::format::MAX_SIZE;
use crate::options::Config;
use crate::picture::{self, DeviceFrame, PictureLayout, PictureRing, ResidualMean, WindowSlots};
use crate::runtime::{Buffer, DeviceQueue, Readback};

/// The layout of the picture in each slot. All pictures of a shot have the same.
pub struct SlotLayouts {
    progressive: PictureLayout,
    interlaced: PictureLayout,
    is_interlaced: Vec<bool>,
}

impl SlotLayouts {
    fn get_layout_index(&self, slot: Slot) -> usize {
        self.is_interlaced[slot as usize].into()
    }

    pub fn get(&self, slot: Slot) -> &PictureLayout {
        if self.is_interlaced[slot as usize] { &self.interlaced } else { &self.progressive }
    }
}

/// A filter with the rings that connect it to its neighbours. Clones of a ring share its memory.
struct ConnectedStage {
    id: StageId,
    filter: Box<dyn FilterStage>,
    guides: PictureRing,
    /// `None` for the last stage, whose residual is packed instead.
    output: Option<PictureRing>,
}

pub struct Strip {
    pub layouts: SlotLayouts,
    pictures: PictureRing,
    /// The reference or prefiltered pictures; without either, the same ring as `pictures`.
    guides: PictureRing,
    /// For progressive and for interlaced pictures, if frames are compared. The second is allocated on first use.
    flows: [Option<FlowEstimator>; 2],
    /// For the pictures, then for the guides if they differ; none if no stage models noise.
    pub noise_estimators: Vec<NoiseEstimator>,
    tracks: Tracks,
    stages: Vec<ConnectedStage>,
    /// Of the most recently resolved picture.
    pub residual: Buffer,
    pub residual_mean: ResidualMean,
}

/// The fewest strips whose buffers all fit the device's limit.
pub fn create_strips(
    queue: &mut DeviceQueue,
    config: &Config,
    chain: &FilterChain,
    graph: &StageGraph,
    slot_count: usize,
) -> Result<Vec<Strip>> {
    let (device, format) = (queue.info().clone(), &config.output);
    let fits_device = |layout: &PictureLayout| {
        let (layout, factories) = (layout.to_field_layout(), chain.prefilter.iter().chain(&chain.filters));
        let ring_bytes = 2 * slot_count * layout.get_sample_count();
        // The gap between the fields can raise the height above the largest that kernels address.
        layout.luma().height <= MAX_SIZE
            && factories.map(|factory| factory.get_max_buffer_bytes(&layout, &device)).fold(ring_bytes, usize::max)
                <= device.max_buffer_bytes
    };
    let planes_fit = format.planes().iter().all(|plane| plane.get_byte_count() <= device.max_buffer_bytes);
    let layouts = PictureLayout::split_into_strips(format, fits_device).filter(|_| planes_fit).ok_or_else(|| {
        let limit = device.max_buffer_bytes.div_ceil(1 << 20);
        typed_error!(Memory, "{}x{} is too large for it; a plane must fit in {limit} MiB", format.width, format.height)
    })?;
    layouts.into_iter().map(|layout| Strip::new(queue, layout, config, chain, graph, slot_count)).collect()
}

impl Strip {
    fn new(
        queue: &mut DeviceQueue,
        progressive: PictureLayout,
        config: &Config,
        chain: &FilterChain,
        graph: &StageGraph,
        slot_count: usize,
    ) -> Result<Self> {
        // The field layout is the taller, so it determines the buffer sizes.
        let layout = progressive.to_field_layout();
        let allocate_ring = |queue: &mut DeviceQueue| PictureRing::new(queue, &layout, slot_count);
        let pictures = allocate_ring(queue)?;
        let guides = if config.guide.is_some() { allocate_ring(queue)? } else { pictures.clone() };
        let mut stages = Vec::new();
        if let Some(factory) = &chain.prefilter {
            let (filter, output) = (factory.create_stage(queue, &layout)?, Some(guides.clone()));
            stages.push(ConnectedStage { id: StageId::Prefilter, filter, guides: pictures.clone(), output });
        }
        for (index, factory) in chain.filters.iter().enumerate() {
            let guides = stages.last().and_then(|previous| previous.output.clone()).unwrap_or_else(|| guides.clone());
            let output = (index + 1 < chain.filters.len()).then(|| allocate_ring(queue)).transpose()?;
            let filter = factory.create_stage(queue, &layout)?;
            stages.push(ConnectedStage { id: StageId::Filter(index), filter, guides, output });
        }
        let max_window_length =
            chain.filters.iter().map(|factory| factory.get_spec().window.length).fold(1, usize::max);
        let has_guide = config.guide.is_some();
        let estimator_count =
            if config.models_noise() { 1 + usize::from(has_guide) } else { chain.prefilter.iter().len() };
        Ok(Self {
            noise_estimators: (0..estimator_count)
                .map(|_| NoiseEstimator::new(queue, &layout, slot_count))
                .collect::<Result<_>>()?,
            pictures,
            guides,
            flows: [
                (graph.compares_frames())
                    .then(|| FlowEstimator::new(queue, progressive.luma(), slot_count, config.quarter_resolution_flow))
                    .transpose()?,
                None,
            ],
            tracks: Tracks::new(queue, &layout.luma(), max_window_length, config.follows_motion)?,
            stages,
            residual: queue.allocate_zeroed(layout.get_sample_count())?,
            residual_mean: ResidualMean::new(queue)?,
            layouts: SlotLayouts { progressive, interlaced: layout, is_interlaced: vec![false; slot_count] },
        })
    }

    /// `max_sad` receives the difference between `source` and the picture in `previous_slot`.
    pub fn enqueue_unpack(
        &mut self,
        queue: &mut DeviceQueue,
        source: &DeviceFrame,
        reference: Option<&DeviceFrame>,
        (slot, previous_slot): (Slot, Option<Slot>),
        gains: &Buffer,
        max_sad: &Buffer,
    ) {
        self.layouts.is_interlaced[slot as usize] = source.interlaced;
        let layout = self.layouts.get(slot);
        picture::enqueue_unpack(
            queue,
            source,
            layout,
            &self.pictures,
            [slot, previous_slot.unwrap_or(slot)],
            gains,
            max_sad,
        );
        if let Some(reference) = reference {
            picture::enqueue_unpack(queue, reference, layout, &self.guides, [slot; 2], gains, max_sad);
        }
    }

    /// Estimates the flow from the previous frame, and reads back the difference from it.
    pub fn enqueue_compare(
        &mut self,
        queue: &mut DeviceQueue,
        slot: Slot,
        previous_slot: Option<Slot>,
    ) -> Result<Option<Readback>> {
        let index = self.layouts.get_layout_index(slot);
        if let [Some(progressive), interlaced @ None] = &mut self.flows
            && index == 1
        {
            *interlaced = Some(progressive.new_for_plane(queue, self.layouts.interlaced.luma())?);
        }
        let flow = self.flows[index].as_mut().expect("a graph that compares frames has a flow estimator");
        flow.enqueue_estimate(queue, &self.guides, slot, previous_slot.is_some());
        let Some(previous_slot) = previous_slot else { return Ok(None) };
        let pair = WindowSlots::new(&[previous_slot, slot], 1);
        scene::enqueue_compare(queue, &self.pictures, self.layouts.get(slot).luma(), flow, pair).map(Some)
    }

    /// `window` has 1, 3 or 5 pictures. A `source_count` of 2 includes their guides.
    pub fn measure_noise(
        &self,
        queue: &mut DeviceQueue,
        slot: Slot,
        window: WindowSlots,
        grid_phase: u64,
        source_count: usize,
    ) {
        for (estimator, ring) in self.noise_estimators[..source_count].iter().zip([&self.pictures, &self.guides]) {
            estimator.enqueue_measure(
                queue,
                (ring, self.layouts.get(slot)),
                self.flows[self.layouts.get_layout_index(slot)].as_ref(),
                window,
                grid_phase,
                slot,
            );
        }
    }

    pub fn enqueue_filter(
        &mut self,
        queue: &mut DeviceQueue,
        id: StageId,
        (window, member_mask): (WindowSlots, u32),
        (first_picture_index, grid_phase): (u64, u64),
        noise: FilterNoise,
    ) {
        let ConnectedStage { filter, guides, .. } = find_stage(&self.stages, id);
        let layout = self.layouts.get(window.get_first_slot());
        if let (Some(flow), StageId::Filter(index)) =
            (&self.flows[self.layouts.get_layout_index(window.get_first_slot())], id)
        {
            let source = TrackSource { ring: guides, luma: layout.luma(), is_denoised: index > 0 };
            self.tracks.enqueue_track(queue, source, flow, window, filter.get_track_grid(&layout.luma(), grid_phase));
        }
        let (pictures, tracks) = (&self.pictures, &self.tracks);
        let input = FilterInput {
            layout,
            pictures,
            guides,
            window,
            member_mask,
            first_picture_index,
            grid_phase,
            tracks,
            noise,
        };
        filter.enqueue_filter(queue, &input, &self.residual);
    }

    /// Completes the residual of the picture in `slot`, and stores the filtered picture for the next stage.
    pub fn enqueue_resolve(
        &self,
        queue: &mut DeviceQueue,
        id: StageId,
        slot: Slot,
        picture_index: u64,
        noise: &FilterNoise,
    ) {
        let (stage, layout) = (find_stage(&self.stages, id), self.layouts.get(slot));
        stage.filter.enqueue_resolve(queue, layout, picture_index, noise, &self.residual);
        if let Some(output) = &stage.output {
            output.store_filtered(queue, layout, slot, &self.pictures, &self.residual);
        }
    }

    pub fn enqueue_residual_mean(&mut self, queue: &mut DeviceQueue, slot: Slot) {
        self.residual_mean.enqueue_measure(queue, self.layouts.get(slot), &self.residual);
    }

    pub fn enqueue_reset(&self, queue: &mut DeviceQueue) {
        self.stages.iter().for_each(|stage| stage.filter.enqueue_reset(queue));
    }
}

fn find_stage(stages: &[ConnectedStage], id: StageId) -> &ConnectedStage {
    stages.iter().find(|stage| stage.id == id).expect("the graph and the strip are built from one chain")
}
