//! Makes an output frame from a source frame and its picture's residual.

use anyhow::Result;

use super::noise_estimate::StripNoise;
use super::scheduler::Slot;
use super::strip::Strip;
use super::transfer::{OutputBuffer, SourceFrame};
use crate::analysis::noise::get_residual_gain;
use crate::format::Format;
use crate::frame::{Properties, Report};
#[cfg(feature = "grain")]
use crate::grain::ResidualPatches;
use crate::options::{Config, FrameSettings};
use crate::picture::{DeviceFrame, FloatScale, OutputParams, enqueue_pack, get_noise_gain};
use crate::runtime::{BatchId, Buffer, DeviceQueue};

/// A pushed frame that has not been output yet.
pub struct QueuedFrame {
    pub source: SourceFrame,
    pub properties: Properties,
    pub settings: FrameSettings,
    /// Counted from the `first_frame` option.
    pub number: u64,
}

/// An output frame, valid once `batch` has completed.
pub struct PendingOutput {
    pub buffer: OutputBuffer,
    pub batch: BatchId,
    pub properties: Properties,
    pub report: Report,
    #[cfg(feature = "grain")]
    pub grain_patches: Option<ResidualPatches>,
}

/// Each component's sigma over all strips, in the samples of `format`, which the pictures hold times `range_gain`.
pub fn get_reported_sigmas(noise: &[StripNoise], format: &Format, range_gain: f32) -> [Option<f32>; 3] {
    std::array::from_fn(|component| {
        let variances = noise.iter().map(|strip| Some(strip.components.get(component)?.model.reported_variance));
        Some((variances.sum::<Option<f32>>()? / noise.len() as f32).sqrt() / (get_noise_gain(format) * range_gain))
    })
}

/// What a source frame was multiplied by to make its picture.
#[derive(Clone, Copy)]
pub struct PictureGains<'a> {
    pub gains: &'a Buffer,
    pub slot: Slot,
    pub float_scale: Option<&'a FloatScale>,
}

/// Each strip's residual must be that of the picture in `slot`.
pub fn enqueue_output(
    queue: &mut DeviceQueue,
    config: &Config,
    strips: &[Strip],
    PictureGains { gains: picture_gains, slot, float_scale }: PictureGains,
    frame: &QueuedFrame,
    report: Report,
    stays_on_device: bool,
) -> Result<PendingOutput> {
    let QueuedFrame { source, properties, settings, .. } = frame;
    let (source, models_noise) = (source.get_device_frame(queue)?, config.models_noise());
    let is_bypassed = properties.bypass || models_noise && settings.sigma == Some(0.0);
    let get_gain = |component| {
        let strength = settings.get_component_strength(component);
        let gain = if models_noise { get_residual_gain(strength) } else { f32::from(strength > 0.0) };
        if is_bypassed { 0.0 } else { gain * (1.0 - settings.keep) }
    };
    let params =
        OutputParams { gains: [0, 1, 2].map(get_gain), dither: config.dither, skips_constant_runs: models_noise };
    let encoded = float_scale.map_or(Ok(source.clone()), |scale| scale.enqueue_encode(queue, &source))?;
    let format = config.output.get_integer_format();
    let buffer = queue.acquire_initialized_buffer(format.get_frame_bytes())?;
    let mut output = DeviceFrame { buffer, format, interlaced: source.interlaced };
    for Strip { layouts, residual, residual_mean, .. } in strips {
        enqueue_pack(
            queue,
            &encoded,
            layouts.get(slot),
            (residual, residual_mean),
            (picture_gains, slot),
            &params,
            &output,
        );
    }
    if let Some(scale) = float_scale {
        output = scale.enqueue_decode(queue, &source, &encoded, &output)?;
    }
    Ok(PendingOutput {
        #[cfg(feature = "grain")]
        grain_patches: (config.grain_table.is_some())
            .then(|| ResidualPatches::enqueue_sample(queue, &source, &output, frame.number))
            .transpose()?,
        buffer: if stays_on_device {
            OutputBuffer::Device(output.buffer)
        } else {
            OutputBuffer::Host(queue.enqueue_readback(&output.buffer)?.host)
        },
        batch: queue.get_pending_batch_id(),
        properties: *properties,
        report,
    })
}
