//! The public streaming interface: push, pull, flush and reset.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::Result;

use crate::device::{Candidate, find_candidates, open_first_working};
use crate::error::{ErrorKind, TypedError, require, typed_error};
use crate::format::Format;
use crate::frame::{HostFrame, Input, InputFrame, OutputFrame, PlanesMut, Properties, Report};
#[cfg(feature = "grain")]
use crate::grain::GrainTable;
use crate::options::{Config, FrameSettings, GuideConfig, Options};
use crate::panic::catch_panic;
use crate::pipeline::{OutputBuffer, PendingOutput, Pipeline, PushedFrame, Transfer};
use crate::runtime::DeviceQueue;

/// The outcome of a pull.
#[derive(Debug)]
pub enum Pulled<T> {
    /// The next frame.
    Frame(T),
    /// None is ready: push more, or, if the pull did not wait, try later.
    Again,
    /// Every frame has been pulled since the flush.
    Finished,
}

/// Denoises one stream. Each pushed frame is output once, in order, after a delay.
pub struct Denoiser {
    queue: DeviceQueue,
    pub(crate) pipeline: Pipeline,
    transfer: Transfer,
    #[cfg(feature = "grain")]
    grain: Option<GrainTable>,
    options: Options,
    settings: FrameSettings,
    format: Format,
    /// Identifies the denoiser that allocated an [`InputFrame`].
    id: u64,
    /// After a device failure its memory is undefined, so every later call returns the same error.
    failure: Option<TypedError>,
}

impl Denoiser {
    /// Opens a device and allocates the memory for a stream. Kernels are compiled on first use.
    pub fn open(options: &Options, format: &Format) -> Result<Self> {
        let config = Config::new(options, format)?;
        options.log_unused_options();
        Self::open_among(find_candidates(config.device, config.device_index, options.cuda), options, format, config)
    }

    pub(crate) fn open_among(
        candidates: impl Iterator<Item = Candidate>,
        options: &Options,
        format: &Format,
        config: Config,
    ) -> Result<Self> {
        static OPEN_COUNT: AtomicU64 = AtomicU64::new(0);
        #[cfg(feature = "grain")]
        let grain = config.grain_table.as_ref().map(|path| GrainTable::create(path, format)).transpose()?;
        let build = |queue: &mut DeviceQueue| Pipeline::new(queue, format, config.clone(), options.cuda.is_some());
        let (queue, pipeline) = open_first_working(candidates, options, config.device, build)?;
        Ok(Self {
            queue,
            pipeline,
            transfer: Transfer::new(format, options.cuda.is_some())?,
            #[cfg(feature = "grain")]
            grain,
            options: options.clone(),
            settings: FrameSettings::from_options(options),
            format: *format,
            id: OPEN_COUNT.fetch_add(1, Ordering::Relaxed),
            failure: None,
        })
    }

    /// The format of pushed frames.
    pub fn input_format(&self) -> &Format {
        &self.format
    }

    /// The format of pulled frames: the input's, after the `depth` option.
    pub fn output_format(&self) -> &Format {
        &self.pipeline.config.output
    }

    /// The display name of the device in use.
    pub fn device_name(&self) -> &str {
        &self.queue.info().name
    }

    /// Bytes of device memory allocated so far, without the driver's own.
    pub fn device_memory(&self) -> usize {
        self.queue.allocated_bytes()
    }

    /// The maximum number of frames after one that must be pushed before a waiting pull returns it.
    pub fn lookahead(&self) -> usize {
        self.pipeline.scheduler().limits.lookahead
    }

    /// The frames that a chunk needs on each side, with `first_frame`, to match one long run.
    pub fn chunk_overlap(&self) -> usize {
        self.pipeline.scheduler().limits.chunk_overlap
    }

    /// Changes a live option, from the next frame pushed.
    pub fn set(&mut self, key: &str, value: &str) -> Result<()> {
        self.options.set_live(key, value)?;
        self.settings = FrameSettings::from_options(&self.options);
        Ok(())
    }

    /// A frame in memory that the device reads directly, so that pushing it copies nothing.
    pub fn input_frame(&mut self) -> Result<InputFrame> {
        let takes_host_frames = !self.takes_device_frames();
        require!(takes_host_frames, State, "this denoiser takes CUDA frames, so it has no host frames to give");
        Ok(InputFrame { frame: self.transfer.acquire_staging_frame(&mut self.queue)?, owner: self.id })
    }

    /// Waits until a frame can be pushed. False means that frames must be pulled first.
    pub fn can_push(&mut self) -> Result<bool> {
        let is_flushed = self.pipeline.is_flushed();
        require!(!is_flushed, State, "the stream has been flushed; reset it before pushing again");
        self.run_on_device(|this| {
            while !this.pipeline.has_free_slot() {
                // If this frees a slot, the push that follows submits the enqueued tasks.
                poll_and_enqueue(&mut this.queue, &mut this.pipeline)?;
                if this.pipeline.has_free_slot() {
                    break;
                }
                this.queue.submit()?;
                if this.pipeline.scheduler().is_output_full() {
                    return Ok(false);
                }
                require!(this.queue.wait_oldest()?, Internal, "the pipeline has stalled");
            }
            Ok(true)
        })
    }

    /// Takes the next frame, and with `ref=1` its reference. Fails unless [`Self::can_push`].
    pub fn push(&mut self, frame: Input, reference: Option<Input>, properties: Properties) -> Result<()> {
        self.check_inputs(&frame, reference.as_ref())?;
        require!(self.can_push()?, State, "finished frames are waiting; pull them before pushing more");
        self.run_on_device(|this| {
            let interlaced = this.pipeline.config.interlaced.unwrap_or(properties.interlaced);
            let Self { queue, pipeline, transfer, .. } = this;
            // Processes completed readbacks while the worker threads copy the frame.
            let source =
                transfer.enqueue_upload(queue, frame, interlaced, |queue| poll_and_enqueue(queue, pipeline))?;
            let reference = reference.map(|reference| {
                transfer.enqueue_upload(queue, reference, interlaced, |_| Ok(()))?.get_device_frame(queue)
            });
            let reference = reference.transpose()?;
            pipeline.push_frame(queue, PushedFrame { source, reference, properties, settings: this.settings })?;
            poll_and_submit(queue, pipeline)
        })
    }

    /// The next frame, in the host memory that the device wrote it to.
    ///
    /// With `wait`, [`Pulled::Again`] means that more input is needed. Waiting leaves the device idle, so it is
    /// fastest to wait only after a flush, or when [`Self::can_push`] returns false.
    pub fn pull(&mut self, wait: bool) -> Result<Pulled<OutputFrame>> {
        require!(!self.takes_device_frames(), State, "CUDA frames must be pulled into the caller's own memory");
        self.pull_with(wait, |this, PendingOutput { buffer, properties, report, .. }| match buffer {
            OutputBuffer::Host(memory) => {
                Ok(OutputFrame { frame: HostFrame { memory, format: *this.output_format() }, properties, report })
            }
            OutputBuffer::Device(_) => Err(typed_error!(Internal, "a frame stayed on the device")),
        })
    }

    /// As [`Self::pull`], but copies the frame into `target`.
    pub fn pull_into(&mut self, wait: bool, PlanesMut(target): PlanesMut) -> Result<Pulled<(Properties, Report)>> {
        let format = *self.output_format();
        target.validate(&format, self.takes_device_frames())?;
        self.pull_with(wait, |this, output| {
            this.transfer.copy_output(&mut this.queue, output.buffer, &format, &target)?;
            Ok((output.properties, output.report))
        })
    }

    /// Ends the input, so that the last frames can be pulled.
    pub fn flush(&mut self) -> Result<()> {
        self.pipeline.flush();
        self.run_on_device(|this| poll_and_submit(&mut this.queue, &mut this.pipeline))?;
        if self.pipeline.scheduler().is_drained() { self.end_stream() } else { Ok(()) }
    }

    /// Discards every buffered frame and starts a new stream, with the current option values.
    pub fn reset(&mut self) -> Result<()> {
        self.run_on_device(|this| {
            this.pipeline.reset(&mut this.queue);
            this.queue.finish()
        })?;
        self.end_stream()
    }

    /// Writes the grain table for the frames pulled so far. Dropping the denoiser does so too, but cannot report a
    /// failure.
    pub fn save_grain_table(&mut self) -> Result<()> {
        #[cfg(feature = "grain")]
        if let Some(grain) = &mut self.grain {
            grain.save()?;
        }
        Ok(())
    }

    /// Writes no grain table from now on, so that a run that has failed leaves the file as it is.
    pub fn discard_grain_table(&mut self) {
        #[cfg(feature = "grain")]
        if let Some(grain) = self.grain.take() {
            grain.discard();
        }
    }

    fn end_stream(&mut self) -> Result<()> {
        #[cfg(feature = "grain")]
        self.grain.iter_mut().for_each(GrainTable::end_stream);
        self.save_grain_table()
    }

    /// Time spent in each stage since the last call. From the first call on, stages run one at a
    /// time, which is slower; it is meant for benchmarks.
    pub fn take_profile(&mut self) -> Result<BTreeMap<&'static str, Duration>> {
        self.run_on_device(|this| this.queue.take_profile())
    }

    fn takes_device_frames(&self) -> bool {
        self.options.cuda.is_some()
    }

    fn run_on_device<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone().into());
        }
        catch_panic(|| work(self)).inspect_err(|error| {
            let message = format!("this stream has failed and must be opened again: {error:#}");
            self.failure = Some(TypedError { kind: ErrorKind::of(error), message });
        })
    }

    fn check_inputs(&self, frame: &Input, reference: Option<&Input>) -> Result<()> {
        let needs_reference = self.pipeline.config.guide == Some(GuideConfig::Reference);
        require!(reference.is_some() || !needs_reference, Argument, "with ref=1 every frame needs a reference frame");
        require!(reference.is_none() || needs_reference, Argument, "a reference frame needs the option ref=1");
        for input in [frame].into_iter().chain(reference) {
            match input {
                Input::Borrowed(planes) => planes.validate(&self.format, self.takes_device_frames())?,
                Input::Owned(input) => {
                    require!(input.owner == self.id, Argument, "the frame belongs to another denoiser")
                }
            }
        }
        Ok(())
    }

    fn pull_with<T>(
        &mut self,
        wait: bool,
        deliver: impl FnOnce(&mut Self, PendingOutput) -> Result<T>,
    ) -> Result<Pulled<T>> {
        let pulled = self.run_on_device(|this| {
            loop {
                this.queue.poll()?;
                if let Some(output) = this.pipeline.take_output(&this.queue) {
                    #[cfg(feature = "grain")]
                    if let (Some(grain), Some(patches)) = (&mut this.grain, &output.grain_patches) {
                        grain.add(&this.queue, patches, &output.properties, output.report.scene_cut);
                    }
                    return deliver(this, output).map(Pulled::Frame);
                }
                this.pipeline.enqueue_ready_tasks(&mut this.queue)?;
                this.queue.submit()?;
                if this.pipeline.scheduler().is_drained() {
                    return Ok(Pulled::Finished);
                }
                if !wait || !this.queue.wait_oldest()? {
                    return Ok(Pulled::Again);
                }
            }
        })?;
        if matches!(pulled, Pulled::Finished) {
            self.end_stream()?;
        }
        Ok(pulled)
    }
}

fn poll_and_enqueue(queue: &mut DeviceQueue, pipeline: &mut Pipeline) -> Result<()> {
    queue.poll()?;
    pipeline.enqueue_ready_tasks(queue)
}

fn poll_and_submit(queue: &mut DeviceQueue, pipeline: &mut Pipeline) -> Result<()> {
    poll_and_enqueue(queue, pipeline)?;
    queue.submit()
}
