//! Open, push, pull and close.

use std::ffi::CString;
use std::mem::MaybeUninit;

use libc::{c_char, size_t};

use super::boundary::avdenoise_status::{self, AVDENOISE_AGAIN, AVDENOISE_FINISHED, AVDENOISE_OK};
use super::boundary::{destroy_handle, guard_call, guard_ok, read_c_string, require_non_null, to_c_string};
use super::options::avdenoise_options;
use super::types::{avdenoise_format, avdenoise_frame};
use crate::error::require;
use crate::{Denoiser, Input, Options, OutputFrame, Pulled};

/// Denoises one stream. Any thread may use it, one at a time; contexts are independent of each other.
pub struct avdenoise_context {
    denoiser: Denoiser,
    device_name: CString,
    profile: CString,
}

fn get_denoiser(context: Option<&mut avdenoise_context>) -> anyhow::Result<&mut Denoiser> {
    Ok(&mut require_non_null(context, "context")?.denoiser)
}

fn convert_to_status<T>(pulled: Pulled<T>, deliver: impl FnOnce(T)) -> avdenoise_status {
    match pulled {
        Pulled::Frame(frame) => deliver(frame),
        Pulled::Again => return AVDENOISE_AGAIN,
        Pulled::Finished => return AVDENOISE_FINISHED,
    }
    AVDENOISE_OK
}

/// Opens a device and allocates the memory for a stream. NULL options mean the defaults. Neither argument is needed
/// afterwards. *context is written only on success.
#[unsafe(no_mangle)]
pub extern "C" fn avdenoise_open(
    options: Option<&avdenoise_options>,
    format: Option<&avdenoise_format>,
    context: Option<&mut MaybeUninit<Box<avdenoise_context>>>,
) -> avdenoise_status {
    guard_ok(|| {
        let (format, context) = (require_non_null(format, "format")?.parse()?, require_non_null(context, "context")?);
        let denoiser = Denoiser::open(options.map_or(&Options::default(), |options| &options.0), &format)?;
        let device_name = to_c_string(denoiser.device_name());
        context.write(Box::new(avdenoise_context { denoiser, device_name, profile: CString::default() }));
        Ok(())
    })
}

/// Discards any buffered frames, frees the context and clears the handle.
#[unsafe(no_mangle)]
pub extern "C" fn avdenoise_close(context: Option<&mut Option<Box<avdenoise_context>>>) {
    destroy_handle(context);
}

/// The output format: the input's, after the depth option. Semi-planar 8-bit input at a higher depth is
/// high-aligned, like P010.
#[unsafe(no_mangle)]
pub extern "C" fn avdenoise_output_format(
    context: Option<&avdenoise_context>,
    format: Option<&mut MaybeUninit<avdenoise_format>>,
) -> avdenoise_status {
    guard_ok(|| {
        let output = avdenoise_format::from_format(require_non_null(context, "context")?.denoiser.output_format());
        require_non_null(format, "format")?.write(output);
        Ok(())
    })
}

/// The maximum number of frames after one that must be pushed before a waiting pull returns it. 0 for NULL.
#[unsafe(no_mangle)]
pub extern "C" fn avdenoise_lookahead(context: Option<&avdenoise_context>) -> u32 {
    context.map_or(0, |context| context.denoiser.lookahead() as u32)
}

/// The frames that a chunk needs on each side, with the first_frame option, to give the bytes of
/// one long run. 0 for NULL.
#[unsafe(no_mangle)]
pub extern "C" fn avdenoise_chunk_overlap(context: Option<&avdenoise_context>) -> u32 {
    context.map_or(0, |context| context.denoiser.chunk_overlap() as u32)
}

/// The display name of the device in use. Valid until the context closes; empty for NULL.
#[unsafe(no_mangle)]
pub extern "C" fn avdenoise_device_name(context: Option<&avdenoise_context>) -> *const c_char {
    context.map_or(c"".as_ptr(), |context| context.device_name.as_ptr())
}

/// Bytes of device memory that the context holds, without the driver's own. 0 for NULL.
#[unsafe(no_mangle)]
pub extern "C" fn avdenoise_device_memory(context: Option<&avdenoise_context>) -> size_t {
    context.map_or(0, |context| context.denoiser.device_memory())
}

/// Changes strength, luma, chroma, sigma or keep, from the next frame pushed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn avdenoise_set(
    context: Option<&mut avdenoise_context>,
    key: *const c_char,
    value: *const c_char,
) -> avdenoise_status {
    // SAFETY: the caller passes C strings or null.
    guard_ok(|| unsafe { get_denoiser(context)?.set(read_c_string(key, "key")?, read_c_string(value, "value")?) })
}

/// Fills *frame with an input frame in memory that the GPU reads directly, so that pushing it
/// copies nothing. Write to it only: reading can be very slow. Push it, or free its buffer.
#[unsafe(no_mangle)]
pub extern "C" fn avdenoise_frame_alloc(
    context: Option<&mut avdenoise_context>,
    frame: Option<&mut MaybeUninit<avdenoise_frame>>,
) -> avdenoise_status {
    guard_ok(|| {
        let (frame, input) = (require_non_null(frame, "frame")?, get_denoiser(context)?.input_frame()?);
        frame.write(avdenoise_frame::from_host_frame(input.frame, Some(input.owner)));
        Ok(())
    })
}

/// Takes the next frame. reference is NULL unless the option ref is 1; then it is the frame to
/// match on, of the same size and format.
///
/// AVDENOISE_OK: the caller's planes have been copied and are free to reuse. A frame from
/// avdenoise_frame_alloc() has been taken over instead, and its data and buffer cleared.
/// AVDENOISE_AGAIN: nothing was taken, because finished frames are waiting. A waiting pull always
/// returns one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn avdenoise_push(
    context: Option<&mut avdenoise_context>,
    frame: *mut avdenoise_frame,
    reference: *mut avdenoise_frame,
) -> avdenoise_status {
    guard_call(|| {
        let denoiser = get_denoiser(context)?;
        let format = *denoiser.input_format();
        // SAFETY: the caller passes frames or null, with readable planes. The two may alias, so they are not
        // borrowed mutably at the same time.
        unsafe {
            let main = require_non_null(frame.as_ref(), "frame")?;
            let (input, properties) = (main.to_input(&format, "frame")?, main.get_properties());
            let guide = reference.as_ref().map(|reference| reference.to_input(&format, "reference")).transpose()?;
            if !denoiser.can_push()? {
                return Ok(AVDENOISE_AGAIN);
            }
            require!(
                frame != reference || !matches!(input, Input::Owned(_)),
                Argument,
                "a frame from avdenoise_frame_alloc can't be its own reference"
            );
            denoiser.push(input, guide, properties)?;
            let frames = [frame, reference].into_iter().filter_map(|frame| frame.as_mut());
            frames.for_each(avdenoise_frame::release_if_taken);
        }
        Ok(AVDENOISE_OK)
    })
}

/// Fills *frame with the next denoised frame, in the read-only memory that the GPU wrote it to.
/// Strides and plane offsets are multiples of 64 bytes, and 64 bytes of padding follow. Release
/// it with avdenoise_buffer_free(&frame->buffer); any number may be held.
///
/// AVDENOISE_AGAIN: with wait, more input is needed; without, nothing is finished yet. Waiting
/// leaves the GPU idle, so wait only after a flush, or when a push returned AVDENOISE_AGAIN.
/// AVDENOISE_FINISHED: the stream was flushed and every frame has been pulled.
#[unsafe(no_mangle)]
pub extern "C" fn avdenoise_pull(
    context: Option<&mut avdenoise_context>,
    wait: bool,
    frame: Option<&mut MaybeUninit<avdenoise_frame>>,
) -> avdenoise_status {
    guard_call(|| {
        let frame = require_non_null(frame, "frame")?;
        Ok(convert_to_status(get_denoiser(context)?.pull(wait)?, |OutputFrame { frame: host, properties, report }| {
            frame.write(avdenoise_frame::from_host_frame(host, None)).set_properties(properties, report);
        }))
    })
}

/// As avdenoise_pull(), but copies into the caller's planes. Set data, stride, width and height
/// first, for the output format. This is the only pull for CUDA frames.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn avdenoise_pull_into(
    context: Option<&mut avdenoise_context>,
    wait: bool,
    frame: Option<&mut avdenoise_frame>,
) -> avdenoise_status {
    guard_call(|| {
        let (denoiser, frame) = (get_denoiser(context)?, require_non_null(frame, "frame")?);
        // SAFETY: the caller passes writable planes.
        let target = unsafe { frame.to_writable_planes(denoiser.output_format())? };
        let pulled = denoiser.pull_into(wait, target)?;
        Ok(convert_to_status(pulled, |(properties, report)| frame.set_properties(properties, report)))
    })
}

/// Ends the input, so that the last frames can be pulled. Calling it again does nothing.
#[unsafe(no_mangle)]
pub extern "C" fn avdenoise_flush(context: Option<&mut avdenoise_context>) -> avdenoise_status {
    guard_ok(|| get_denoiser(context)?.flush())
}

/// Discards every buffered frame and starts a new stream of the same format, as after a seek.
#[unsafe(no_mangle)]
pub extern "C" fn avdenoise_reset(context: Option<&mut avdenoise_context>) -> avdenoise_status {
    guard_ok(|| get_denoiser(context)?.reset())
}

/// Writes the grain table for the frames pulled so far. Call it before closing a stream that has not
/// finished, because avdenoise_close() can't report a failure. Does nothing without grain_table.
#[unsafe(no_mangle)]
pub extern "C" fn avdenoise_save_grain_table(context: Option<&mut avdenoise_context>) -> avdenoise_status {
    guard_ok(|| get_denoiser(context)?.save_grain_table())
}

/// Writes no grain table from now on, so that a run that has failed leaves the file as it is.
#[unsafe(no_mangle)]
pub extern "C" fn avdenoise_discard_grain_table(context: Option<&mut avdenoise_context>) -> avdenoise_status {
    guard_ok(|| get_denoiser(context).map(Denoiser::discard_grain_table))
}

/// For benchmarks. Sets *report to a line "name microseconds" for each stage, counted since the last call, and valid
/// until the next. docs/c-api.md lists the names. From the first call on, stages run one at a time, slowly.
#[unsafe(no_mangle)]
pub extern "C" fn avdenoise_profile(
    context: Option<&mut avdenoise_context>,
    report: Option<&mut MaybeUninit<*const c_char>>,
) -> avdenoise_status {
    guard_ok(|| {
        let (context, report) = (require_non_null(context, "context")?, require_non_null(report, "report")?);
        let line = |(stage, time): (&str, std::time::Duration)| format!("{stage} {}\n", time.as_micros());
        context.profile = to_c_string(&context.denoiser.take_profile()?.into_iter().map(line).collect::<String>());
        report.write(context.profile.as_ptr());
        Ok(())
    })
}
