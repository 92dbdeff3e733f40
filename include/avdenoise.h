/*
 * libavdenoise: a fast GPU video denoiser. MIT OR Apache-2.0.
 *
 * A pointer argument is either NULL, which is reported as an error unless its function says
 * otherwise, or valid for what it names. Arguments are borrowed only during the call. Functions that
 * free take the handle's address, clear it, and accept one that is already NULL.
 *
 * A whole stream, without its error checks:
 *
 *     avdenoise_format format = {.width = 1920, .height = 1080, .model = AVDENOISE_MODEL_YUV,
 *                                .depth = 8, .log2_chroma_w = 1, .log2_chroma_h = 1};
 *     avdenoise_context *context;
 *     avdenoise_frame in = {0}, out;
 *     avdenoise_open(NULL, &format, &context);
 *
 *     while (read_frame(&in)) {
 *         while (avdenoise_push(context, &in, NULL) == AVDENOISE_AGAIN) {
 *             avdenoise_pull(context, true, &out);
 *             write_frame(&out);
 *             avdenoise_buffer_free(&out.buffer);
 *         }
 *         while (avdenoise_pull(context, false, &out) == AVDENOISE_OK) {
 *             write_frame(&out);
 *             avdenoise_buffer_free(&out.buffer);
 *         }
 *     }
 *
 *     avdenoise_flush(context);
 *     while (avdenoise_pull(context, true, &out) == AVDENOISE_OK) {
 *         write_frame(&out);
 *         avdenoise_buffer_free(&out.buffer);
 *     }
 *     avdenoise_close(&context);
 */

#ifndef AVDENOISE_H
#define AVDENOISE_H

/* Generated from src/capi by `make header`. Do not edit. */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/**
 * Something that the user may want to fix, such as running without a GPU.
 */
#define AVDENOISE_LOG_WARNING 1

/**
 * What the library chose.
 */
#define AVDENOISE_LOG_INFO 2

/**
 * One plane.
 */
#define AVDENOISE_MODEL_GRAY 0

/**
 * Y, U and V.
 */
#define AVDENOISE_MODEL_YUV 1

/**
 * G, B and R, in FFmpeg's order.
 */
#define AVDENOISE_MODEL_RGB 2

/**
 * Added to AVDENOISE_MODEL_GRAY or _RGB: samples are native-endian floats of depth 16 or 32. 0 is
 * black and 1 is white, and any other value is valid.
 */
#define AVDENOISE_MODEL_FLOAT 256

/**
 * In place of AVDENOISE_MODEL_FLOAT where samples are proportional to light, as in OpenEXR.
 */
#define AVDENOISE_MODEL_LINEAR_FLOAT 512

/**
 * U and V have a plane each.
 */
#define AVDENOISE_PACKING_PLANAR 0

/**
 * They are interleaved in one plane, U first, as in NV12 and P010.
 */
#define AVDENOISE_PACKING_UV 1

/**
 * They are interleaved in one plane, V first, as in NV21 and NV42.
 */
#define AVDENOISE_PACKING_VU 2

/**
 * The frame holds two fields.
 */
#define AVDENOISE_FRAME_INTERLACED 1

/**
 * Output this frame unchanged. It is still used to denoise its neighbours.
 */
#define AVDENOISE_FRAME_BYPASS 2

/**
 * Set by a pull: a cut or a step in the noise level was detected before this frame. A change of
 * AVDENOISE_FRAME_INTERLACED also starts a shot, but does not set it.
 */
#define AVDENOISE_FRAME_SCENE_CUT 4

/**
 * The caller will discard this frame's output, as in the overlap of a chunk, so the grain table omits it.
 */
#define AVDENOISE_FRAME_DISCARDED 8

/**
 * The outcome of a call. Errors are negative, and avdenoise_last_error() explains them.
 */
typedef enum avdenoise_status {
  AVDENOISE_OK = 0,
  /**
   * Not an error. From a push: pull first. From a pull: push more, or try later.
   */
  AVDENOISE_AGAIN = 1,
  /**
   * Every frame has been pulled since the flush.
   */
  AVDENOISE_FINISHED = 2,
  /**
   * A pointer, option, format or frame is invalid. Nothing changed.
   */
  AVDENOISE_ERROR_ARGUMENT = -1,
  /**
   * The call is out of order. Nothing changed.
   */
  AVDENOISE_ERROR_STATE = -2,
  /**
   * No device works, or the one in use failed; then the context can only be closed.
   */
  AVDENOISE_ERROR_DEVICE = -3,
  /**
   * The device or the host ran out of memory. After a push or pull, the context can only be closed.
   */
  AVDENOISE_ERROR_MEMORY = -4,
  /**
   * The grain table could not be written.
   */
  AVDENOISE_ERROR_IO = -5,
  /**
   * A bug in the library.
   */
  AVDENOISE_ERROR_INTERNAL = -6,
} avdenoise_status;

/**
 * The library's memory behind a frame. It may outlive its context.
 */
typedef struct avdenoise_buffer avdenoise_buffer;

/**
 * Denoises one stream. Any thread may use it, one at a time; contexts are independent of each other.
 */
typedef struct avdenoise_context avdenoise_context;

/**
 * A set of options. Several threads may open contexts from one, while none changes it.
 */
typedef struct avdenoise_options avdenoise_options;

/**
 * The size and pixel format of a stream. Zero it, then set what applies.
 */
typedef struct avdenoise_format {
  /**
   * In luma samples, 1 to 16384.
   */
  uint32_t width;
  uint32_t height;
  /**
   * AVDENOISE_MODEL_GRAY, _YUV or _RGB; for floats, plus _FLOAT or _LINEAR_FLOAT.
   */
  uint32_t model;
  /**
   * An AVDENOISE_PACKING_*.
   */
  uint32_t packing;
  /**
   * Bits per sample, 8 to 16. Over 8, samples are native-endian 16-bit words. 16 or 32 for floats.
   */
  uint32_t depth;
  /**
   * Chroma subsampling, 0 to 2; both are 1 for 4:2:0. Chroma sizes round up.
   */
  uint32_t log2_chroma_w;
  uint32_t log2_chroma_h;
  /**
   * One more plane, the last, holds alpha and is left untouched.
   */
  bool alpha;
  /**
   * Samples lie in the high bits of their words, as in P010.
   */
  bool high_aligned;
  /**
   * Decides only how the depth option rescales samples.
   */
  bool full_range;
  /**
   * Seconds per unit of pts and duration. Only the grain table needs it.
   */
  int32_t time_base_num;
  int32_t time_base_den;
} avdenoise_format;

/**
 * A frame. Zero it, then set what applies.
 */
typedef struct avdenoise_frame {
  /**
   * Each plane's first row, at any alignment.
   */
  uint8_t *data[4];
  /**
   * Bytes from one row to the next; negative for a picture stored bottom up.
   */
  ptrdiff_t stride[4];
  /**
   * Must be the stream's.
   */
  uint32_t width;
  uint32_t height;
  /**
   * Carried through to the output. INT64_MIN means none.
   */
  int64_t pts;
  /**
   * Carried through to the output. 0 means unknown.
   */
  int64_t duration;
  /**
   * Any value of the caller's, carried through to the output.
   */
  uint64_t tag;
  /**
   * AVDENOISE_FRAME_* bits.
   */
  uint32_t flags;
  /**
   * Set by a pull: each component's noise in 8-bit units, or -1 where there is no estimate.
   */
  float sigma[3];
  /**
   * NULL where the planes are the caller's own memory.
   */
  struct avdenoise_buffer *buffer;
} avdenoise_frame;

/**
 * Receives one line of text, without a newline, that is valid only during the call.
 */
typedef void (*avdenoise_log_callback)(void *opaque, int32_t level, const char *message);

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * The library's version, such as "0.1.0".
 */
const char *avdenoise_version(void);

/**
 * Why this thread's last failed call failed; empty if none has. The pointer is valid until the
 * thread ends, and each failure replaces the text.
 */
const char *avdenoise_last_error(void);

/**
 * Opens a device and allocates the memory for a stream. NULL options mean the defaults. Neither argument is needed
 * afterwards. *context is written only on success.
 */
enum avdenoise_status avdenoise_open(const struct avdenoise_options *options,
                                     const struct avdenoise_format *format,
                                     struct avdenoise_context **context);

/**
 * Discards any buffered frames, frees the context and clears the handle.
 */
void avdenoise_close(struct avdenoise_context **context);

/**
 * The output format: the input's, after the depth option. Semi-planar 8-bit input at a higher depth is
 * high-aligned, like P010.
 */
enum avdenoise_status avdenoise_output_format(const struct avdenoise_context *context,
                                              struct avdenoise_format *format);

/**
 * The maximum number of frames after one that must be pushed before a waiting pull returns it. 0 for NULL.
 */
uint32_t avdenoise_lookahead(const struct avdenoise_context *context);

/**
 * The frames that a chunk needs on each side, with the first_frame option, to give the bytes of
 * one long run. 0 for NULL.
 */
uint32_t avdenoise_chunk_overlap(const struct avdenoise_context *context);

/**
 * The display name of the device in use. Valid until the context closes; empty for NULL.
 */
const char *avdenoise_device_name(const struct avdenoise_context *context);

/**
 * Bytes of device memory that the context holds, without the driver's own. 0 for NULL.
 */
size_t avdenoise_device_memory(const struct avdenoise_context *context);

/**
 * Changes strength, luma, chroma, sigma or keep, from the next frame pushed.
 */
enum avdenoise_status avdenoise_set(struct avdenoise_context *context, const char *key, const char *value);

/**
 * Fills *frame with an input frame in memory that the GPU reads directly, so that pushing it
 * copies nothing. Write to it only: reading can be very slow. Push it, or free its buffer.
 */
enum avdenoise_status avdenoise_frame_alloc(struct avdenoise_context *context, struct avdenoise_frame *frame);

/**
 * Takes the next frame. reference is NULL unless the option ref is 1; then it is the frame to
 * match on, of the same size and format.
 *
 * AVDENOISE_OK: the caller's planes have been copied and are free to reuse. A frame from
 * avdenoise_frame_alloc() has been taken over instead, and its data and buffer cleared.
 * AVDENOISE_AGAIN: nothing was taken, because finished frames are waiting. A waiting pull always
 * returns one.
 */
enum avdenoise_status avdenoise_push(struct avdenoise_context *context,
                                     struct avdenoise_frame *frame,
                                     struct avdenoise_frame *reference);

/**
 * Fills *frame with the next denoised frame, in the read-only memory that the GPU wrote it to.
 * Strides and plane offsets are multiples of 64 bytes, and 64 bytes of padding follow. Release
 * it with avdenoise_buffer_free(&frame->buffer); any number may be held.
 *
 * AVDENOISE_AGAIN: with wait, more input is needed; without, nothing is finished yet. Waiting
 * leaves the GPU idle, so wait only after a flush, or when a push returned AVDENOISE_AGAIN.
 * AVDENOISE_FINISHED: the stream was flushed and every frame has been pulled.
 */
enum avdenoise_status avdenoise_pull(struct avdenoise_context *context,
                                     bool wait,
                                     struct avdenoise_frame *frame);

/**
 * As avdenoise_pull(), but copies into the caller's planes. Set data, stride, width and height
 * first, for the output format. This is the only pull for CUDA frames.
 */
enum avdenoise_status avdenoise_pull_into(struct avdenoise_context *context,
                                          bool wait,
                                          struct avdenoise_frame *frame);

/**
 * Ends the input, so that the last frames can be pulled. Calling it again does nothing.
 */
enum avdenoise_status avdenoise_flush(struct avdenoise_context *context);

/**
 * Discards every buffered frame and starts a new stream of the same format, as after a seek.
 */
enum avdenoise_status avdenoise_reset(struct avdenoise_context *context);

/**
 * Writes the grain table for the frames pulled so far. Call it before closing a stream that has not
 * finished, because avdenoise_close() can't report a failure. Does nothing without grain_table.
 */
enum avdenoise_status avdenoise_save_grain_table(struct avdenoise_context *context);

/**
 * Writes no grain table from now on, so that a run that has failed leaves the file as it is.
 */
enum avdenoise_status avdenoise_discard_grain_table(struct avdenoise_context *context);

/**
 * For benchmarks. Sets *report to a line "name microseconds" for each stage, counted since the last call, and valid
 * until the next. docs/c-api.md lists the names. From the first call on, stages run one at a time, slowly.
 */
enum avdenoise_status avdenoise_profile(struct avdenoise_context *context,
                                        const char **report);

/**
 * New options, all at their defaults. Free them with avdenoise_options_free().
 */
struct avdenoise_options *avdenoise_options_new(void);

/**
 * Frees options and clears the handle. Contexts opened from them are not affected.
 */
void avdenoise_options_free(struct avdenoise_options **options);

/**
 * Sets an option from text, such as "strength" to "1.5". docs/options.md lists them.
 */
enum avdenoise_status avdenoise_options_set(struct avdenoise_options *options,
                                            const char *key,
                                            const char *value);

/**
 * Sends the library's few messages to a callback, or nowhere if it is NULL, as by default.
 * It is called only from inside avdenoise_open(), on the calling thread.
 */
enum avdenoise_status avdenoise_options_set_log(struct avdenoise_options *options,
                                                avdenoise_log_callback callback,
                                                void *opaque);

/**
 * Keeps frames on the GPU: planes given to avdenoise_push() and avdenoise_pull_into() are then
 * device pointers in this CUcontext, with positive strides. They are copied in order on the
 * CUstream, which may be NULL, so work queued on it afterwards may reuse or read them.
 * Both must outlive every context opened from these options.
 */
enum avdenoise_status avdenoise_options_set_cuda(struct avdenoise_options *options,
                                                 void *cuda_context,
                                                 void *cuda_stream);

/**
 * Releases a frame's memory and clears the handle. Any thread may call it.
 */
void avdenoise_buffer_free(struct avdenoise_buffer **buffer);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* AVDENOISE_H */
