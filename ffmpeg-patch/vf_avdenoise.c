/*
 * This file is part of FFmpeg.
 *
 * FFmpeg is free software; you can redistribute it and/or
 * modify it under the terms of the GNU Lesser General Public
 * License as published by the Free Software Foundation; either
 * version 2.1 of the License, or (at your option) any later version.
 *
 * FFmpeg is distributed in the hope that it will be useful,
 * but WITHOUT ANY WARRANTY; without even the implied warranty of
 * MERCHANTABILITY or FITNESS FOR A PARTICULAR PURPOSE.  See the GNU
 * Lesser General Public License for more details.
 *
 * You should have received a copy of the GNU Lesser General Public
 * License along with FFmpeg; if not, write to the Free Software
 * Foundation, Inc., 51 Franklin Street, Fifth Floor, Boston, MA 02110-1301 USA
 */

/**
 * @file
 * GPU video denoising through libavdenoise.
 *
 * The library owns the pixels from push to pull. The filter queues each delayed
 * frame's properties and attaches them to the corresponding output frame.
 */

#include <avdenoise.h>

#include "config.h"

#include "libavutil/avstring.h"
#include "libavutil/fifo.h"
#include "libavutil/hwcontext.h"
#if CONFIG_CUDA
#include "libavutil/hwcontext_cuda_internal.h"
#endif
#include "libavutil/intreadwrite.h"
#include "libavutil/opt.h"
#include "libavutil/pixdesc.h"

#include "avfilter.h"
#include "filters.h"
#include "formats.h"
#include "version_major.h"
#include "video.h"

#define VALUE_SIZE   32
#define ALGO_NLMEANS 2 /* as in the option table */
#define LIST(name)   offsetof(AVFilterFormatsConfig, name)

/** The frame parameters that a library context is opened with. */
typedef struct Geometry {
    int width, height;
    enum AVPixelFormat format;  ///< the software format, for CUDA frames too
    enum AVColorRange range;
    int linear;                 ///< float samples are proportional to light
    AVBufferRef *device;        ///< CUDA device, borrowed; NULL for host memory
} Geometry;

/** A run-time option change, queued until frame_index is reached. */
typedef struct Command {
    int64_t frame_index;        ///< index on the main input
    const char *key;
    char value[VALUE_SIZE];
} Command;

typedef struct AVDenoiseContext {
    const AVClass *class;

    double strength, luma, chroma, sigma, keep;
    double h, self_weight, bilateral_s, bilateral_r, pilot_strength;
    int algo, preset, radius, motion, search, patch, centre, channels;
    int prefilter, ref, depth, dither, fields, device, gpu;
    int64_t first_frame;
    char *grain_table;

    avdenoise_options *options;     ///< values in effect for the next frame
    avdenoise_context *denoiser;    ///< NULL between a drain and the next frame
    Geometry geometry;
    enum AVPixelFormat out_format;  ///< software format of the output

    AVBufferRef *cuda_pool;         ///< output frames; keeps the device alive
    AVFrame *cuda_frame;            ///< destination of the next pull

    AVFifo *delayed;                ///< AVFrame *, properties without pixels
    AVFifo *commands;               ///< Command
    int64_t nb_pushed;
    int64_t nb_resumed;             ///< frames that the instance in an earlier graph has taken
    int64_t first_kept_pts;         ///< of the first frame that no later trim drops
    int consuming;                  ///< commands apply to the frame being consumed
    int warned_ref_pts;
    int measures_noise;             ///< neither sigma nor h gives the level

    int status;                     ///< of the main input, set at its EOF
    int64_t status_pts;
} AVDenoiseContext;

#define OFFSET(x) offsetof(AVDenoiseContext, x)
#define FLAGS (AV_OPT_FLAG_VIDEO_PARAM | AV_OPT_FLAG_FILTERING_PARAM)
#define RUNTIME (FLAGS | AV_OPT_FLAG_RUNTIME_PARAM)
#define NAMED(name, help, value, option) \
    { name, help, 0, AV_OPT_TYPE_CONST, { .i64 = value }, 0, 0, FLAGS, .unit = option }

/* Named constants are passed to the library by name; it never sees their numeric values. */
static const AVOption avdenoise_filter_options[] = {
    { "strength", "multiplier of the noise level that is removed, 0 passes through", OFFSET(strength), AV_OPT_TYPE_DOUBLE, { .dbl = 1 }, 0, 10, RUNTIME },
    { "luma", "additional multiplier for luma, 0 leaves it unchanged", OFFSET(luma), AV_OPT_TYPE_DOUBLE, { .dbl = 1 }, 0, 10, RUNTIME },
    { "chroma", "additional multiplier for chroma, 0 leaves it unchanged", OFFSET(chroma), AV_OPT_TYPE_DOUBLE, { .dbl = 1 }, 0, 10, RUNTIME },
    { "algo", "denoising algorithm", OFFSET(algo), AV_OPT_TYPE_INT, { .i64 = 0 }, 0, 2, FLAGS, .unit = "algo" },
        NAMED("collab",     "collaborative transform filter",    0, "algo"),
        NAMED("nlmeans_hq", "NL-means driven by measured noise", 1, "algo"),
        NAMED("nlmeans",    "classic NL-means",                  2, "algo"),
    { "preset", "speed/quality trade-off; explicit options override it", OFFSET(preset), AV_OPT_TYPE_INT, { .i64 = 2 }, 0, 4, FLAGS, .unit = "preset" },
        NAMED("veryfast", "fastest",                    0, "preset"),
        NAMED("fast",     "faster than medium",         1, "preset"),
        NAMED("medium",   "balanced",                   2, "preset"),
        NAMED("slow",     "higher quality than medium", 3, "preset"),
        NAMED("veryslow", "highest quality",            4, "preset"),
    { "sigma", "assume white noise of this level, in 8-bit units", OFFSET(sigma), AV_OPT_TYPE_DOUBLE, { .dbl = -1 }, -1, 100, RUNTIME, .unit = "sigma" },
        NAMED("auto", "estimate the noise from the input", -1, "sigma"),
    { "radius", "temporal radius in frames, 0 is spatial only", OFFSET(radius), AV_OPT_TYPE_INT, { .i64 = -1 }, -1, 8, FLAGS, .unit = "radius" },
        NAMED("auto", "from the preset", -1, "radius"),
    { "motion", "use motion compensation", OFFSET(motion), AV_OPT_TYPE_INT, { .i64 = -1 }, -1, 1, FLAGS, .unit = "motion" },
        NAMED("auto", "on, except for algo=nlmeans", -1, "motion"),
    { "search", "NL-means search radius in pixels", OFFSET(search), AV_OPT_TYPE_INT, { .i64 = 2 }, 0, 16, FLAGS },
    { "patch", "NL-means patch radius in pixels", OFFSET(patch), AV_OPT_TYPE_INT, { .i64 = 4 }, 0, 16, FLAGS },
    { "h", "classic NL-means filtering level, in 8-bit units", OFFSET(h), AV_OPT_TYPE_DOUBLE, { .dbl = 1.2 }, 0.01, 1000, FLAGS },
    { "self_weight", "NL-means multiplier of the pixel's own weight", OFFSET(self_weight), AV_OPT_TYPE_DOUBLE, { .dbl = 1 }, 0, 100, FLAGS },
    { "centre", "what self_weight multiplies", OFFSET(centre), AV_OPT_TYPE_INT, { .i64 = 0 }, 0, 1, FLAGS, .unit = "centre" },
        NAMED("max", "the largest neighbour weight, as KNLMeansCL", 0, "centre"),
        NAMED("one", "1, as the nlmeans filter",                    1, "centre"),
    { "channels", "planes that share an NL-means distance", OFFSET(channels), AV_OPT_TYPE_INT, { .i64 = 0 }, 0, 2, FLAGS, .unit = "channels" },
        NAMED("split",    "Y separately from U and V",       0, "channels"),
        NAMED("joint",    "all three together (4:4:4, RGB)", 1, "channels"),
        NAMED("separate", "each plane separately",           2, "channels"),
    { "prefilter", "match on a denoised copy, average the original", OFFSET(prefilter), AV_OPT_TYPE_INT, { .i64 = 0 }, 0, 2, FLAGS, .unit = "prefilter" },
        NAMED("none",      "match on the input",           0, "prefilter"),
        NAMED("bilateral", "bilateral blur",               1, "prefilter"),
        NAMED("nlmeans",   "light spatial NL-means pilot", 2, "prefilter"),
    { "bilateral_s", "spatial sigma of the bilateral prefilter, in pixels", OFFSET(bilateral_s), AV_OPT_TYPE_DOUBLE, { .dbl = 2 }, 0.1, 8, FLAGS },
    { "bilateral_r", "range sigma of the bilateral prefilter in 8-bit units, 0 is automatic", OFFSET(bilateral_r), AV_OPT_TYPE_DOUBLE, { .dbl = 0 }, 0, 255, FLAGS },
    { "pilot_strength", "strength multiplier of the nlmeans prefilter", OFFSET(pilot_strength), AV_OPT_TYPE_DOUBLE, { .dbl = 1 }, 0, 10, FLAGS },
    { "ref", "match on a second input of the same size, format and length", OFFSET(ref), AV_OPT_TYPE_BOOL, { .i64 = 0 }, 0, 1, FLAGS },
    { "keep", "fraction of the removed noise to mix back", OFFSET(keep), AV_OPT_TYPE_DOUBLE, { .dbl = 0 }, 0, 1, RUNTIME },
    { "depth", "output bits per sample: 8, 10, 12, 16, or 0 for the input's", OFFSET(depth), AV_OPT_TYPE_INT, { .i64 = 0 }, 0, 16, FLAGS },
    { "dither", "how to round the output", OFFSET(dither), AV_OPT_TYPE_INT, { .i64 = 0 }, 0, 1, FLAGS, .unit = "dither" },
        NAMED("auto", "deterministic dither against banding", 0, "dither"),
        NAMED("none", "round to nearest",                     1, "dither"),
    { "first_frame", "number of the first frame in the whole video, for chunked encodes", OFFSET(first_frame), AV_OPT_TYPE_INT64, { .i64 = 0 }, 0, INT64_C(1) << 53, FLAGS },
    { "fields", "whether to filter frames as two fields", OFFSET(fields), AV_OPT_TYPE_INT, { .i64 = 0 }, 0, 2, FLAGS, .unit = "fields" },
        NAMED("auto",        "follow each frame's interlaced flag", 0, "fields"),
        NAMED("progressive", "never",                               1, "fields"),
        NAMED("interlaced",  "always",                              2, "fields"),
    { "device", "back end to run on", OFFSET(device), AV_OPT_TYPE_INT, { .i64 = 0 }, 0, 7, FLAGS, .unit = "device" },
        NAMED("auto",        "the best working GPU, else the CPU",                          0, "device"),
        NAMED("cuda",        "NVIDIA CUDA",                                                 1, "device"),
        NAMED("vulkan",      "Vulkan",                                                      2, "device"),
        NAMED("metal",       "Apple Metal",                                                 3, "device"),
        NAMED("dx12",        "Direct3D 12",                                                 4, "device"),
        NAMED("cpu",         "a software Vulkan device",                                    5, "device"),
        NAMED("wgpu",        "the portable back end on CubeCL's wgpu runtime",              6, "device"),
        NAMED("cubecl_cuda", "the portable back end on CubeCL's CUDA runtime, if built in", 7, "device"),
    { "gpu", "index among the back end's devices", OFFSET(gpu), AV_OPT_TYPE_INT, { .i64 = -1 }, -1, 63, FLAGS, .unit = "gpu" },
        NAMED("auto", "the best one", -1, "gpu"),
    { "grain_table", "write an AV1 film grain table for the removed noise to this file", OFFSET(grain_table), AV_OPT_TYPE_STRING, { .str = NULL }, 0, 0, FLAGS },
    { NULL }
};

AVFILTER_DEFINE_CLASS_EXT(avdenoise, "avdenoise", avdenoise_filter_options);

/** Log a failed library call and convert its status to an AVERROR. */
static int check_status(AVFilterContext *ctx, avdenoise_status status)
{
    if (status >= 0)
        return 0;

    av_log(ctx, AV_LOG_ERROR, "%s\n", avdenoise_last_error());
    switch (status) {
    case AVDENOISE_ERROR_ARGUMENT: return AVERROR(EINVAL);
    case AVDENOISE_ERROR_MEMORY:   return AVERROR(ENOMEM);
    case AVDENOISE_ERROR_IO:       return AVERROR(EIO);
    default:                       return AVERROR_EXTERNAL;
    }
}

static void log_callback(void *ctx, int32_t level, const char *message)
{
    av_log(ctx, level == AVDENOISE_LOG_WARNING ? AV_LOG_WARNING : AV_LOG_INFO,
           "%s\n", message);
}

/** Format an option's value for the library; the result may point into buf. */
static const char *format_option_value(AVDenoiseContext *s, const AVOption *option,
                                       char buf[VALUE_SIZE])
{
    const void *field = (const uint8_t *)s + option->offset;
    const AVOption *named = NULL;
    double value;

    switch (option->type) {
    case AV_OPT_TYPE_STRING: return *(char *const *)field;
    case AV_OPT_TYPE_DOUBLE: value = *(const double  *)field; break;
    case AV_OPT_TYPE_INT64:  value = *(const int64_t *)field; break;
    default:                 value = *(const int     *)field; break;
    }

    while (option->unit && (named = av_opt_next(s, named)))
        if (named->type == AV_OPT_TYPE_CONST && !strcmp(named->unit, option->unit) &&
            named->default_val.i64 == value)
            return named->name;

    snprintf(buf, VALUE_SIZE, "%.16g", value);
    return buf;
}

/** Fill in the sample layout; returns 0 for an unsupported pix_fmt. */
static int describe_format(enum AVPixelFormat pix_fmt, avdenoise_format *format)
{
    const AVPixFmtDescriptor *desc = av_pix_fmt_desc_get(pix_fmt);
    const uint64_t supported_flags = AV_PIX_FMT_FLAG_PLANAR | AV_PIX_FMT_FLAG_RGB |
                                     AV_PIX_FMT_FLAG_ALPHA  | AV_PIX_FMT_FLAG_BE;
    const AVComponentDescriptor *comp = desc->comp;
    int depth = comp[0].depth, shift = comp[0].shift, bytes = depth > 8 ? 2 : 1;
    int semi_planar = desc->nb_components == 3 && comp[1].plane == comp[2].plane;

    if (desc->flags & AV_PIX_FMT_FLAG_FLOAT) {
        *format = (avdenoise_format) {
            .model = AVDENOISE_MODEL_FLOAT |
                     (desc->flags & AV_PIX_FMT_FLAG_RGB ? AVDENOISE_MODEL_RGB : AVDENOISE_MODEL_GRAY),
            .depth = depth,
            .alpha = !!(desc->flags & AV_PIX_FMT_FLAG_ALPHA),
        };
        return 1;
    }

    if (desc->flags & ~supported_flags || depth < 8 || depth > 16 ||
        (shift && shift + depth != 16) ||
        (bytes == 2 && !!(desc->flags & AV_PIX_FMT_FLAG_BE) != HAVE_BIGENDIAN))
        return 0;
    for (int i = 0; i < desc->nb_components; i++)
        if (comp[i].depth != depth || comp[i].shift != shift ||
            comp[i].step != (semi_planar && i ? 2 * bytes : bytes))
            return 0;

    *format = (avdenoise_format) {
        .model         = desc->flags & AV_PIX_FMT_FLAG_RGB ? AVDENOISE_MODEL_RGB  :
                         desc->nb_components == 1          ? AVDENOISE_MODEL_GRAY :
                                                             AVDENOISE_MODEL_YUV,
        .packing       = !semi_planar   ? AVDENOISE_PACKING_PLANAR :
                         comp[1].offset ? AVDENOISE_PACKING_VU : AVDENOISE_PACKING_UV,
        .depth         = depth,
        .log2_chroma_w = desc->log2_chroma_w,
        .log2_chroma_h = desc->log2_chroma_h,
        .alpha         = !!(desc->flags & AV_PIX_FMT_FLAG_ALPHA),
        .high_aligned  = shift > 0,
    };
    return 1;
}

static int is_supported_format(enum AVPixelFormat pix_fmt)
{
    avdenoise_format format;
    return describe_format(pix_fmt, &format);
}

static int is_float_format(enum AVPixelFormat pix_fmt)
{
    return !!(av_pix_fmt_desc_get(pix_fmt)->flags & AV_PIX_FMT_FLAG_FLOAT);
}

/** The scale filter would clip these float formats to 0..1, so this filter makes them planar itself. */
static int needs_repacking(enum AVPixelFormat pix_fmt)
{
    const AVPixFmtDescriptor *desc = av_pix_fmt_desc_get(pix_fmt);

    return is_float_format(pix_fmt) && (desc->comp[0].step * 8 != desc->comp[0].depth ||
                                        !!(desc->flags & AV_PIX_FMT_FLAG_BE) != HAVE_BIGENDIAN);
}

/** depth and grain_table need integers, so with them float input is converted first. */
static int is_accepted_format(const AVDenoiseContext *s, enum AVPixelFormat pix_fmt)
{
    return is_supported_format(pix_fmt) && !((s->depth || s->grain_table) && is_float_format(pix_fmt));
}

static int is_yuvj(enum AVPixelFormat pix_fmt)
{
    return av_strstart(av_get_pix_fmt_name(pix_fmt), "yuvj", NULL);
}

/** Return the output software format for pix_fmt, or an AVERROR. */
static int get_output_format(const AVFilterContext *ctx, enum AVPixelFormat pix_fmt)
{
    const AVDenoiseContext *s = ctx->priv;
    const AVPixFmtDescriptor *desc = NULL;
    const char *name = av_get_pix_fmt_name(pix_fmt);
    avdenoise_format in, out;

    if (!describe_format(pix_fmt, &in)) {
        av_log((void *)ctx, AV_LOG_ERROR, "Pixel format %s is not supported.\n", name);
        return AVERROR(EINVAL);
    }
    if (!s->depth || s->depth == in.depth)
        return pix_fmt;
    if (s->depth < in.depth) {
        av_log((void *)ctx, AV_LOG_ERROR, "depth=%d is less than the %d bits of %s.\n",
               s->depth, (int)in.depth, name);
        return AVERROR(EINVAL);
    }

    if (in.depth == 8 && in.packing != AVDENOISE_PACKING_PLANAR)
        in.high_aligned = 1;
    while ((desc = av_pix_fmt_desc_next(desc)))
        if (describe_format(av_pix_fmt_desc_get_id(desc), &out) && out.depth == s->depth &&
            out.model == in.model && out.packing == in.packing && out.alpha == in.alpha &&
            out.log2_chroma_w == in.log2_chroma_w && out.log2_chroma_h == in.log2_chroma_h &&
            (out.depth == 16 || out.high_aligned == in.high_aligned))
            return av_pix_fmt_desc_get_id(desc);

    av_log((void *)ctx, AV_LOG_ERROR, "FFmpeg has no %d-bit counterpart of %s. Choose "
           "another depth, or convert with the format filter first.\n", s->depth, name);
    return AVERROR(EINVAL);
}

static int ref_supported_formats(const AVDenoiseContext *s, AVFilterFormats **ref)
{
    const AVPixFmtDescriptor *desc = NULL;
    AVFilterFormats *formats = NULL;
    int ret;

    while ((desc = av_pix_fmt_desc_next(desc))) {
        enum AVPixelFormat pix_fmt = av_pix_fmt_desc_get_id(desc);

        if ((is_accepted_format(s, pix_fmt) || (CONFIG_CUDA && pix_fmt == AV_PIX_FMT_CUDA)) &&
            (ret = ff_add_format(&formats, pix_fmt)) < 0)
            return ret;
    }
    return ff_formats_ref(formats, ref);
}

static enum AVPixelFormat choose_closer_format(enum AVPixelFormat a, enum AVPixelFormat b,
                                               enum AVPixelFormat source)
{
    int alpha = !!(av_pix_fmt_desc_get(source)->flags & AV_PIX_FMT_FLAG_ALPHA);

    return a == source || b == source ? source : av_find_best_pix_fmt_of_2(a, b, source, alpha, NULL);
}

static AVFilterFormats **get_list(const AVFilterFormatsConfig *cfg, size_t list_offset)
{
    return (AVFilterFormats **)((uint8_t *)cfg + list_offset);
}

/**
 * Return the value that link would get from one of its lists without this filter, or
 * AVERROR(EAGAIN) until it is known. max_depth bounds the recursion, because a graph can have cycles.
 */
static int predict_choice(const AVFilterLink *link, size_t list_offset, unsigned max_depth)
{
    const AVFilterFormats *candidates = *get_list(&link->incfg, list_offset);
    const AVFilterLink *upstream = link->src->nb_inputs ? link->src->inputs[0] : NULL;
    int is_pix_fmt = list_offset == LIST(formats);
    int source = is_pix_fmt ? AV_PIX_FMT_YUV420P : -1, best;

    if (!candidates) {
        enum AVPixelFormat pix_fmt;

        /* The ffmpeg program's sources are queried last. Waiting would move conversions in later filters. */
        if (is_pix_fmt && !strcmp(link->src->filter->name, "buffer") &&
            av_opt_get_pixel_fmt(link->src->priv, "pix_fmt", 0, &pix_fmt) >= 0)
            return pix_fmt;
        return AVERROR(EAGAIN);
    }
    if (candidates->nb_formats == 1)
        return candidates->formats[0];
    if (max_depth && upstream && upstream->type == AVMEDIA_TYPE_VIDEO &&
        (source = predict_choice(upstream, list_offset, max_depth - 1)) < 0)
        return source;
    best = candidates->formats[0];
    for (unsigned i = 1; i < candidates->nb_formats; i++)
        if (is_pix_fmt)
            best = choose_closer_format(best, candidates->formats[i], source);
        else if (candidates->formats[i] == source)
            best = source;
    return best;
}

/** Return the accepted format that is closest to the predicted one. */
static int choose_input_format(const AVFilterContext *ctx)
{
    const AVFilterFormats *candidates;
    const AVPixFmtDescriptor *desc = NULL;
    enum AVPixelFormat best = AV_PIX_FMT_NONE;
    int source = predict_choice(ctx->inputs[0], LIST(formats), ctx->graph->nb_filters);

    if (source < 0 || (CONFIG_CUDA && source == AV_PIX_FMT_CUDA))
        return source;
    candidates = ctx->inputs[0]->incfg.formats;
    for (unsigned i = 0; candidates && i < candidates->nb_formats; i++)
        if (is_accepted_format(ctx->priv, candidates->formats[i]))
            best = choose_closer_format(best, candidates->formats[i], source);
    if (best != AV_PIX_FMT_NONE)
        return best;

    /* no candidate is supported, so a conversion filter will be inserted */
    while ((desc = av_pix_fmt_desc_next(desc)))
        if (is_accepted_format(ctx->priv, av_pix_fmt_desc_get_id(desc)))
            best = choose_closer_format(best, av_pix_fmt_desc_get_id(desc), source);
    return best;
}

static int ref_singleton(int value, AVFilterFormats **ref)
{
    return ff_formats_ref(ff_make_formats_list_singleton(value), ref);
}

/**
 * Negotiation cannot express "the input's layout at another bit depth", so with
 * depth set the filter selects its input format.
 */
static int query_formats_with_depth(const AVFilterContext *ctx,
                                    AVFilterFormatsConfig *cfg_in,
                                    AVFilterFormatsConfig *cfg_out)
{
    int in = choose_input_format(ctx), out, ret;

    if (in < 0)
        return in;
    out = in == AV_PIX_FMT_CUDA ? in : get_output_format(ctx, in);
    if (out < 0)
        return out;

    if (is_yuvj(in) && (ret = ref_singleton(AVCOL_RANGE_JPEG, &cfg_out->color_ranges)) < 0)
        return ret;
    if ((ret = ref_singleton(in, &cfg_in->formats)) < 0)
        return ret;
    return ref_singleton(out, &cfg_out->formats);
}

static const struct {
    size_t offset;
    AVFilterFormats *(*make_all)(void);
} property_lists[] = {
    { LIST(color_spaces), ff_all_color_spaces },
    { LIST(color_ranges), ff_all_color_ranges },
#if LIBAVFILTER_VERSION_MAJOR > 10
    { LIST(alpha_modes),  ff_all_alpha_modes  },
#endif
};

/** Reduce one of the main input's merged lists to the value that it would end with. */
static int decide_main_list(const AVFilterContext *ctx, size_t list_offset)
{
    AVFilterLink *link = ctx->inputs[0];
    AVFilterFormats *list = *get_list(&link->outcfg, list_offset);
    int value = list == *get_list(&link->incfg, list_offset) ?
                predict_choice(link, list_offset, ctx->graph->nb_filters) : AVERROR(EAGAIN);

    if (value < 0)
        return value;
    list->formats[0] = value;
    list->nb_formats = 1;
    return 0;
}

/**
 * Negotiation gives an undecided output the properties of any input. So the reference joins
 * only in a later round, when the main input's lists have been merged and can be decided.
 */
static int query_reference_formats(const AVFilterContext *ctx, AVFilterFormatsConfig *cfg)
{
    const AVPixFmtDescriptor *desc = NULL;
    AVFilterFormats *formats = NULL;
    int ref_format = predict_choice(ctx->inputs[1], LIST(formats), ctx->graph->nb_filters);
    int ret, main_format, is_gray;

    if (ref_format < 0)
        return ref_format;
    if ((ret = decide_main_list(ctx, LIST(formats)))      < 0 ||
        (ret = decide_main_list(ctx, LIST(color_spaces))) < 0 ||
        (ret = decide_main_list(ctx, LIST(color_ranges))) < 0)
        return ret;
    for (int i = 0; i < FF_ARRAY_ELEMS(property_lists); i++)
        if ((ret = ff_formats_ref(property_lists[i].make_all(), get_list(cfg, property_lists[i].offset))) < 0)
            return ret;

    /* Gray is not converted: constant chroma would match everywhere. */
    main_format = ctx->inputs[0]->outcfg.formats->formats[0];
    is_gray     = av_pix_fmt_desc_get(ref_format)->nb_components == 1 &&
                  !(av_pix_fmt_desc_get(ref_format)->flags & AV_PIX_FMT_FLAG_PAL);
    while ((desc = av_pix_fmt_desc_next(desc))) {
        enum AVPixelFormat pix_fmt = av_pix_fmt_desc_get_id(desc);

        if ((pix_fmt == main_format ||
             (is_gray && desc->nb_components == 1 && is_supported_format(pix_fmt))) &&
            (ret = ff_add_format(&formats, pix_fmt)) < 0)
            return ret;
    }
    return ff_formats_ref(formats, &cfg->formats);
}

static int query_formats(const AVFilterContext *ctx,
                         AVFilterFormatsConfig **cfg_in,
                         AVFilterFormatsConfig **cfg_out)
{
    const AVDenoiseContext *s = ctx->priv;
    int ret;

    if (s->ref && cfg_in[0]->formats)
        return query_reference_formats(ctx, cfg_in[1]);

    if (s->depth)
        ret = query_formats_with_depth(ctx, cfg_in[0], cfg_out[0]);
    else if ((ret = ref_supported_formats(s, &cfg_in[0]->formats)) >= 0)
        ret = ff_formats_ref(cfg_in[0]->formats, &cfg_out[0]->formats);
    if (ret < 0 || !s->ref)
        return ret;

    for (int i = 0; ret >= 0 && i < FF_ARRAY_ELEMS(property_lists); i++) {
        AVFilterFormats **in  = get_list(cfg_in[0],  property_lists[i].offset);
        AVFilterFormats **out = get_list(cfg_out[0], property_lists[i].offset);

        if ((ret = ff_formats_ref(property_lists[i].make_all(), in)) >= 0 && !*out)
            ret = ff_formats_ref(*in, out);
    }
    return ret < 0 ? ret : AVERROR(EAGAIN);
}

static Geometry make_geometry(int width, int height, enum AVPixelFormat format,
                              enum AVColorRange range, const AVBufferRef *hw_frames)
{
    Geometry geometry = { width, height, format, range };

    if (format == AV_PIX_FMT_CUDA && hw_frames) {
        const AVHWFramesContext *frames = (const AVHWFramesContext *)hw_frames->data;

        geometry.format = frames->sw_format;
        geometry.device = frames->device_ref;
    }
    return geometry;
}

static Geometry get_link_geometry(AVFilterLink *link)
{
    return make_geometry(link->w, link->h, link->format, link->color_range,
                         ff_filter_link(link)->hw_frames_ctx);
}

static Geometry get_frame_geometry(const AVFrame *frame)
{
    return make_geometry(frame->width, frame->height, frame->format,
                         frame->color_range, frame->hw_frames_ctx);
}

static int is_same_device(const Geometry *a, const Geometry *b)
{
    return a->device && b->device ? a->device->data == b->device->data
                                  : a->device == b->device;
}

static int is_same_layout(const Geometry *a, const Geometry *b)
{
    return a->width == b->width && a->height == b->height && a->format == b->format;
}

static int is_full_range(const Geometry *geometry)
{
    const AVPixFmtDescriptor *desc = av_pix_fmt_desc_get(geometry->format);

    if (is_yuvj(geometry->format) || desc->flags & AV_PIX_FMT_FLAG_RGB)
        return 1;
    /* untagged gray is full range, untagged YUV is not */
    return desc->nb_components == 1 ? geometry->range != AVCOL_RANGE_MPEG
                                    : geometry->range == AVCOL_RANGE_JPEG;
}

/** Whether gray can replace the luma plane of yuv. */
static int is_luma_of(const Geometry *gray, const Geometry *yuv)
{
    const AVPixFmtDescriptor *a = av_pix_fmt_desc_get(gray->format);
    const AVPixFmtDescriptor *b = av_pix_fmt_desc_get(yuv->format);

    return gray->width == yuv->width && gray->height == yuv->height &&
           a->nb_components == 1 && !(b->flags & AV_PIX_FMT_FLAG_RGB) &&
           !is_float_format(gray->format) && !is_float_format(yuv->format) &&
           a->comp[0].depth == b->comp[0].depth && a->comp[0].shift == b->comp[0].shift;
}

static int check_reference(AVFilterContext *ctx, Geometry in, Geometry ref)
{
    if (!is_same_layout(&in, &ref) && !is_luma_of(&ref, &in)) {
        av_log(ctx, AV_LOG_ERROR, "The reference is %dx%d %s but the main input is "
               "%dx%d %s. They must have the same size and pixel format, "
               "or the reference must be gray of the same depth and bit alignment.\n",
               ref.width, ref.height, av_get_pix_fmt_name(ref.format),
               in.width,  in.height,  av_get_pix_fmt_name(in.format));
        return AVERROR(EINVAL);
    }
    if (!is_same_device(&in, &ref)) {
        av_log(ctx, AV_LOG_ERROR, "The reference and the main input must both be "
               "in host memory, or both on the same CUDA device context.\n");
        return AVERROR(EINVAL);
    }
    return 0;
}

#if CONFIG_CUDA
/** Create the output pool, and pass the frames' CUDA context to the library. */
static int init_cuda(AVFilterContext *ctx)
{
    AVDenoiseContext *s = ctx->priv;
    const AVCUDADeviceContext *cuda;
    AVHWFramesContext *frames;
    int ret;

    s->cuda_pool = av_hwframe_ctx_alloc(s->geometry.device);
    if (!s->cuda_pool)
        return AVERROR(ENOMEM);

    frames            = (AVHWFramesContext *)s->cuda_pool->data;
    frames->format    = AV_PIX_FMT_CUDA;
    frames->sw_format = s->out_format;
    frames->width     = s->geometry.width;
    /* before FFmpeg 9, the chroma planes of an odd yuv420p height overlap */
    frames->height    = FFALIGN(s->geometry.height, 2);
    if ((ret = av_hwframe_ctx_init(s->cuda_pool)) < 0) {
        av_log(ctx, AV_LOG_ERROR, "Cannot create CUDA frames of format %s.\n",
               av_get_pix_fmt_name(s->out_format));
        return ret;
    }
    /* the input's device reference may be released before the denoiser */
    s->geometry.device = frames->device_ref;

    cuda = frames->device_ctx->hwctx;
    return check_status(ctx, avdenoise_options_set_cuda(s->options, cuda->cuda_ctx, cuda->stream));
}
#endif

static void close_denoiser(AVDenoiseContext *s)
{
    /* closed first, because it uses the pool's CUDA context */
    avdenoise_close(&s->denoiser);
    av_frame_free(&s->cuda_frame);
    av_buffer_unref(&s->cuda_pool);
}

static int open_denoiser(AVFilterContext *ctx, Geometry geometry)
{
    AVDenoiseContext *s = ctx->priv;
    avdenoise_format format;
    char first_frame[VALUE_SIZE];
    int ret;

    close_denoiser(s);

    if ((ret = get_output_format(ctx, geometry.format)) < 0)
        return ret;
    s->out_format = ret;
    s->geometry   = geometry;

#if CONFIG_CUDA
    if (geometry.device && (ret = init_cuda(ctx)) < 0)
        return ret;
#endif

    snprintf(first_frame, sizeof(first_frame), "%"PRId64,
             s->first_frame + s->nb_resumed + s->nb_pushed);
    ret = check_status(ctx, avdenoise_options_set(s->options, "first_frame", first_frame));
    if (ret < 0)
        return ret;

    describe_format(geometry.format, &format);
    if (geometry.linear)
        format.model ^= AVDENOISE_MODEL_FLOAT | AVDENOISE_MODEL_LINEAR_FLOAT;
    format.width         = geometry.width;
    format.height        = geometry.height;
    format.full_range    = is_full_range(&geometry);
    format.time_base_num = ctx->inputs[0]->time_base.num;
    format.time_base_den = ctx->inputs[0]->time_base.den;
    return check_status(ctx, avdenoise_open(s->options, &format, &s->denoiser));
}

static int config_output(AVFilterLink *outlink)
{
    AVFilterContext *ctx = outlink->src;
    AVDenoiseContext *s = ctx->priv;
    Geometry geometry = get_link_geometry(ctx->inputs[0]);
    int ret;

    if (s->ref &&
        (ret = check_reference(ctx, geometry, get_link_geometry(ctx->inputs[1]))) < 0)
        return ret;
    if ((ret = open_denoiser(ctx, geometry)) < 0)
        return ret;
    return av_buffer_replace(&ff_filter_link(outlink)->hw_frames_ctx, s->cuda_pool);
}

/** Describe frame to the library without copying its pixels. */
static avdenoise_frame borrow_frame(const AVFrame *frame)
{
    avdenoise_frame view = {
        .width    = frame->width,
        .height   = frame->height,
        .pts      = frame->pts,
        .duration = frame->duration,
        .flags    = frame->flags & AV_FRAME_FLAG_INTERLACED ? AVDENOISE_FRAME_INTERLACED : 0,
    };

    for (int i = 0; i < FF_ARRAY_ELEMS(view.data); i++) {
        view.data[i]   = frame->data[i];
        view.stride[i] = frame->linesize[i];
    }
    return view;
}

/** Copy between a float frame of any layout and the library's planes, in either direction. */
static void copy_float_samples(const AVFrame *frame, const avdenoise_frame *planes, int to_planes)
{
    const AVPixFmtDescriptor *desc = av_pix_fmt_desc_get(frame->format);
    int swap = !!(desc->flags & AV_PIX_FMT_FLAG_BE) != HAVE_BIGENDIAN;

    for (int y = 0; y < frame->height; y++) {
        for (int i = 0; i < desc->nb_components; i++) {
            const AVComponentDescriptor *comp = &desc->comp[i];
            int plane = desc->flags & AV_PIX_FMT_FLAG_RGB && i < 3 ? (i + 2) % 3 : i;
            uint8_t *rows[2] = {
                planes->data[plane] + y * planes->stride[plane],
                frame->data[comp->plane] + y * (ptrdiff_t)frame->linesize[comp->plane] + comp->offset,
            };
            int steps[2] = { comp->depth / 8, comp->step };

            for (int x = 0; x < frame->width; x++) {
                const uint8_t *src = rows[to_planes]  + x * steps[to_planes];
                uint8_t       *dst = rows[!to_planes] + x * steps[!to_planes];

                if (comp->depth == 16)
                    AV_WN16(dst, swap ? av_bswap16(AV_RN16(src)) : AV_RN16(src));
                else
                    AV_WN32(dst, swap ? av_bswap32(AV_RN32(src)) : AV_RN32(src));
            }
        }
    }
}

static int attach_repacked_pixels(AVDenoiseContext *s, AVFrame *out, avdenoise_frame *pulled)
{
    int ret;

    out->format = s->out_format;
    if ((ret = av_frame_get_buffer(out, 0)) < 0)
        return ret;
    copy_float_samples(out, pulled, 0);
    avdenoise_buffer_free(&pulled->buffer);
    return 0;
}

static void free_library_buffer(void *opaque, uint8_t *data)
{
    avdenoise_buffer *buffer = opaque;
    avdenoise_buffer_free(&buffer);
}

/** Transfer ownership of the library's buffer to out, without a copy. */
static int attach_host_pixels(AVDenoiseContext *s, AVFrame *out, avdenoise_frame *pulled)
{
    const AVPixFmtDescriptor *desc = av_pix_fmt_desc_get(s->out_format);
    int nb_planes = av_pix_fmt_count_planes(s->out_format);
    uint8_t *start = pulled->data[0], *end = start;

    for (int i = 0; i < nb_planes; i++) {
        int nb_rows = AV_CEIL_RSHIFT(out->height, i == 1 || i == 2 ? desc->log2_chroma_h : 0);

        out->data[i]     = pulled->data[i];
        out->linesize[i] = pulled->stride[i];
        start = FFMIN(start, pulled->data[i]);
        end   = FFMAX(end,   pulled->data[i] + nb_rows * pulled->stride[i]);
    }

    out->format = s->out_format;
    out->buf[0] = av_buffer_create(start, end - start, free_library_buffer,
                                   pulled->buffer, AV_BUFFER_FLAG_READONLY);
    if (!out->buf[0])
        return AVERROR(ENOMEM);
    pulled->buffer = NULL;
    return 0;
}

static void attach_cuda_pixels(AVDenoiseContext *s, AVFrame *out)
{
    out->format = AV_PIX_FMT_CUDA;
    memcpy(out->data,     s->cuda_frame->data,     sizeof(out->data));
    memcpy(out->linesize, s->cuda_frame->linesize, sizeof(out->linesize));
    FFSWAP(AVBufferRef *, out->buf[0],        s->cuda_frame->buf[0]);
    FFSWAP(AVBufferRef *, out->hw_frames_ctx, s->cuda_frame->hw_frames_ctx);
    av_frame_free(&s->cuda_frame);
}

static int set_metadata(AVFrame *out, const avdenoise_frame *pulled)
{
    static const char *const keys[] = {
        "lavfi.avdenoise.sigma_y", "lavfi.avdenoise.sigma_u", "lavfi.avdenoise.sigma_v",
    };
    char value[VALUE_SIZE];
    int ret;

    for (int i = 0; i < FF_ARRAY_ELEMS(keys); i++) {
        snprintf(value, sizeof(value), "%.3f", pulled->sigma[i]);
        /* NULL also removes the value that an upstream instance set */
        ret = av_dict_set(&out->metadata, keys[i], pulled->sigma[i] < 0 ? NULL : value, 0);
        if (ret < 0)
            return ret;
    }
    return av_dict_set(&out->metadata, "lavfi.avdenoise.scene_cut",
                       pulled->flags & AVDENOISE_FRAME_SCENE_CUT ? "1" : "0", 0);
}

/** Returns 1 with a frame in pulled, 0 if none is ready, or an AVERROR. */
static int pull_frame(AVFilterContext *ctx, int wait, avdenoise_frame *pulled)
{
    AVDenoiseContext *s = ctx->priv;
    avdenoise_status status;
    int ret;

    if (s->cuda_pool) {
        if (!s->cuda_frame) {
            if (!(s->cuda_frame = av_frame_alloc()))
                return AVERROR(ENOMEM);
            if ((ret = av_hwframe_get_buffer(s->cuda_pool, s->cuda_frame, 0)) < 0) {
                av_frame_free(&s->cuda_frame);
                return ret;
            }
            s->cuda_frame->height = s->geometry.height;
        }
        *pulled = borrow_frame(s->cuda_frame);
        status  = avdenoise_pull_into(s->denoiser, wait, pulled);
    } else {
        status  = avdenoise_pull(s->denoiser, wait, pulled);
    }
    return status == AVDENOISE_OK ? 1 : check_status(ctx, status);
}

/**
 * Output the oldest delayed frame. Returns 1 if it was ready, 0 if not.
 * Set wait only when the library is full or flushed, which guarantees a frame.
 */
static int emit_frame(AVFilterContext *ctx, int wait)
{
    AVDenoiseContext *s = ctx->priv;
    avdenoise_frame pulled = { 0 };
    AVFrame *out = NULL;
    int ret;

    if (!s->denoiser)
        return 0;
    if ((ret = pull_frame(ctx, wait, &pulled)) < 0)
        return ret;
    if (!ret)
        return wait && av_fifo_can_read(s->delayed) ? AVERROR_BUG : 0;

    if (av_fifo_read(s->delayed, &out, 1) < 0)
        ret = AVERROR_BUG;
    else if (s->cuda_pool)
        attach_cuda_pixels(s, out);
    else if (needs_repacking(s->out_format))
        ret = attach_repacked_pixels(s, out, &pulled);
    else
        ret = attach_host_pixels(s, out, &pulled);
    if (ret < 0 || (ret = set_metadata(out, &pulled)) < 0) {
        avdenoise_buffer_free(&pulled.buffer);
        av_frame_free(&out);
        return ret;
    }

    ret = ff_filter_frame(ctx->outputs[0], out);
    return ret < 0 ? ret : 1;
}

static int emit_frames(AVFilterContext *ctx, int wait)
{
    int ret;

    do {
        ret = emit_frame(ctx, wait);
    } while (ret > 0);
    return ret;
}

/** Output all delayed frames. The next frame, if any, starts a new stream. */
static int drain(AVFilterContext *ctx)
{
    AVDenoiseContext *s = ctx->priv;
    int ret;

    if (!s->denoiser || ff_outlink_get_status(ctx->outputs[0]))
        return 0;
    if (!s->status && (ret = check_status(ctx, avdenoise_flush(s->denoiser))) < 0)
        return ret;
    if ((ret = emit_frames(ctx, 1)) < 0)
        return ret;
    close_denoiser(s);
    return 0;
}

static int update_geometry(AVFilterContext *ctx, Geometry geometry)
{
    AVDenoiseContext *s = ctx->priv;
    int ret;

    if (s->denoiser && is_same_layout(&geometry, &s->geometry) &&
        is_same_device(&geometry, &s->geometry) && geometry.linear == s->geometry.linear &&
        (!s->depth || is_full_range(&geometry) == is_full_range(&s->geometry)))
        return 0;

    if (!geometry.device != (ctx->inputs[0]->format != AV_PIX_FMT_CUDA)) {
        av_log(ctx, AV_LOG_ERROR, "Frames cannot switch between host and CUDA "
               "memory mid-stream.\n");
        return AVERROR(EINVAL);
    }
    if ((ret = drain(ctx)) < 0)
        return ret;
    return open_denoiser(ctx, geometry);
}

/** Queue only the properties, so that the pixel buffers return to their pool. */
static int queue_properties(AVDenoiseContext *s, const AVFrame *in)
{
    AVFrame *props = av_frame_alloc();
    int ret;

    if (!props)
        return AVERROR(ENOMEM);

    props->width  = in->width;
    props->height = in->height;
    if ((ret = av_frame_copy_props(props, in)) < 0 ||
        (ret = av_fifo_write(s->delayed, &props, 1)) < 0) {
        av_frame_free(&props);
        return ret;
    }
    /* formats above 8 bits have no YUVJ variant to signal full range */
    if (s->depth && is_yuvj(in->format))
        props->color_range = AVCOL_RANGE_JPEG;
    return 0;
}

/**
 * Whether trim drops its input frame with this index and pts. As in trim, a frame passes if any of the
 * limits on each side allows it. index is negative if unknown, and elapsed is the time since the first
 * frame that was kept.
 */
static int is_dropped_by_trim(AVFilterContext *trim, int64_t index, int64_t pts, int64_t elapsed)
{
    int64_t start_frame, end_frame, start_pts, end_pts, duration;

    /* configuring trim has converted its start and end times to timestamps */
    if (av_opt_get_int(trim->priv, "start_frame", 0, &start_frame) < 0 ||
        av_opt_get_int(trim->priv, "end_frame",   0, &end_frame)   < 0 ||
        av_opt_get_int(trim->priv, "start_pts",   0, &start_pts)   < 0 ||
        av_opt_get_int(trim->priv, "end_pts",     0, &end_pts)     < 0 ||
        av_opt_get_int(trim->priv, "duration",    0, &duration)    < 0 ||
        (index < 0 && (start_frame >= 0 || end_frame != INT64_MAX)))
        return 0;

    if ((start_frame >= 0 || start_pts != AV_NOPTS_VALUE) &&
        (start_frame <  0 || index < start_frame) &&
        (start_pts == AV_NOPTS_VALUE || pts < start_pts))
        return 1;
    return (end_frame != INT64_MAX || end_pts != AV_NOPTS_VALUE || duration) &&
           (end_frame == INT64_MAX || index >= end_frame) &&
           (end_pts == AV_NOPTS_VALUE || pts >= end_pts) &&
           elapsed >= duration;
}

/** Whether each frame that filter outputs has the time of the input frame that it shows. */
static int keeps_timestamps(const AVFilterContext *filter)
{
    return filter->nb_inputs == 1 && filter->nb_outputs == 1 &&
           (filter->filter->flags & AVFILTER_FLAG_SUPPORT_TIMELINE_GENERIC ||
            av_match_name(filter->filter->name, "avdenoise,crop,format,fps,hwdownload,hwupload,null,pad,scale,"
                                                "setdar,setfield,setparams,setsar,trim,zscale"));
}

/** Whether a later trim filter drops this frame, as for ffmpeg's output options -ss and -t. */
static int is_discarded_downstream(AVFilterContext *ctx, const AVFrame *in)
{
    AVDenoiseContext *s = ctx->priv;
    AVFilterLink *link = ctx->outputs[0];
    AVRational rate = ff_filter_link(link)->frame_rate;
    int64_t elapsed = s->first_kept_pts == AV_NOPTS_VALUE ? 0 :
                      av_rescale_q(av_sat_sub64(in->pts, s->first_kept_pts), link->time_base, AV_TIME_BASE_Q);
    int64_t index = s->nb_pushed;

    for (; link->dst != ctx && keeps_timestamps(link->dst); link = link->dst->outputs[0]) {
        AVRational link_rate = ff_filter_link(link)->frame_rate;
        int64_t pts = av_rescale_q_rnd(in->pts, ctx->outputs[0]->time_base, link->time_base,
                                       AV_ROUND_NEAR_INF | AV_ROUND_PASS_MINMAX);

        if (link_rate.num != rate.num || link_rate.den != rate.den)
            index = -1;
        if (!strcmp(link->dst->filter->name, "trim")) {
            if (is_dropped_by_trim(link->dst, index, pts, elapsed))
                return 1;
            index = -1;
        }
    }
    if (s->first_kept_pts == AV_NOPTS_VALUE)
        s->first_kept_pts = in->pts;
    return 0;
}

/** Where frame needs repacking, point view at a planar copy in the library's memory. */
static int repack_input(AVFilterContext *ctx, const AVFrame *frame, avdenoise_frame *view)
{
    AVDenoiseContext *s = ctx->priv;
    avdenoise_frame planes;
    int ret;

    if (!needs_repacking(frame->format))
        return 0;
    if ((ret = check_status(ctx, avdenoise_frame_alloc(s->denoiser, &planes))) < 0)
        return ret;
    copy_float_samples(frame, &planes, 1);
    memcpy(view->data,   planes.data,   sizeof(view->data));
    memcpy(view->stride, planes.stride, sizeof(view->stride));
    view->buffer = planes.buffer;
    return 0;
}

static int push_views(AVFilterContext *ctx, avdenoise_frame *view, avdenoise_frame *ref_view)
{
    AVDenoiseContext *s = ctx->priv;
    avdenoise_status status;
    int ret;

    while ((status = avdenoise_push(s->denoiser, view, ref_view)) == AVDENOISE_AGAIN)
        if ((ret = emit_frame(ctx, 1)) <= 0)
            return ret < 0 ? ret : AVERROR_BUG;
    return check_status(ctx, status);
}

static int push_frame(AVFilterContext *ctx, const AVFrame *in, const AVFrame *ref, int bypass)
{
    AVDenoiseContext *s = ctx->priv;
    avdenoise_frame view = borrow_frame(in), ref_view = { 0 };
    Geometry geometry = get_frame_geometry(in);
    int ret;

    if (ref) {
        if ((ret = check_reference(ctx, geometry, get_frame_geometry(ref))) < 0)
            return ret;
        ref_view = borrow_frame(ref);
        /* the planes that a gray reference lacks are matched on the main input */
        for (int i = 1; i < FF_ARRAY_ELEMS(ref_view.data) && !ref->data[1]; i++) {
            ref_view.data[i]   = in->data[i];
            ref_view.stride[i] = in->linesize[i];
        }
    }
    /* Taking linear light for gamma-encoded loses far more than the reverse. */
    geometry.linear = is_float_format(geometry.format) &&
                      (in->color_trc == AVCOL_TRC_LINEAR ||
                       (in->color_trc == AVCOL_TRC_UNSPECIFIED && s->measures_noise));
    if ((ret = update_geometry(ctx, geometry)) < 0)
        return ret;

    if (bypass)
        view.flags |= AVDENOISE_FRAME_BYPASS;
    if (s->grain_table && is_discarded_downstream(ctx, in))
        view.flags |= AVDENOISE_FRAME_DISCARDED;
    if ((ret = repack_input(ctx, in, &view)) >= 0 &&
        (!ref || (ret = repack_input(ctx, ref, &ref_view)) >= 0))
        ret = push_views(ctx, &view, ref ? &ref_view : NULL);
    avdenoise_buffer_free(&view.buffer);
    avdenoise_buffer_free(&ref_view.buffer);
    if (ret < 0)
        return ret;

    s->nb_pushed++;
    return queue_properties(s, in);
}

static int apply_command(AVFilterContext *ctx, const Command *command)
{
    AVDenoiseContext *s = ctx->priv;
    int ret = check_status(ctx, avdenoise_options_set(s->options, command->key, command->value));

    if (ret < 0 || !s->denoiser)
        return ret;
    return check_status(ctx, avdenoise_set(s->denoiser, command->key, command->value));
}

static int apply_due_commands(AVFilterContext *ctx)
{
    AVDenoiseContext *s = ctx->priv;
    int64_t next_frame = ff_filter_link(ctx->inputs[0])->frame_count_out;
    Command command;
    int ret;

    while (av_fifo_peek(s->commands, &command, 1, 0) >= 0 && command.frame_index <= next_frame) {
        av_fifo_drain2(s->commands, 1);
        if ((ret = apply_command(ctx, &command)) < 0)
            return ret;
    }
    return 0;
}

/** Closing would write the table too, but cannot report a failure. */
static int save_grain_table(AVFilterContext *ctx)
{
    AVDenoiseContext *s = ctx->priv;

    return s->denoiser ? check_status(ctx, avdenoise_save_grain_table(s->denoiser)) : 0;
}

static int process_command(AVFilterContext *ctx, const char *cmd, const char *arg,
                           char *res, int res_len, int flags)
{
    AVDenoiseContext *s = ctx->priv;
    const AVOption *option;
    avdenoise_options *test_options;
    Command command;
    char buf[VALUE_SIZE];
    int ret;

    if (!strcmp(cmd, "drain")) {
        if (res)
            snprintf(res, res_len, "%"PRId64, s->nb_resumed + s->nb_pushed);
        return drain(ctx);
    }
    if (!strcmp(cmd, "resume")) {
        s->nb_resumed = av_clip64(arg ? strtoll(arg, NULL, 10) : 0, 0, INT64_C(1) << 53);
        return 0;
    }
    if (!strcmp(cmd, "save_grain_table"))
        return save_grain_table(ctx);
    if (!strcmp(cmd, "discard_grain_table"))
        return s->denoiser ? check_status(ctx, avdenoise_discard_grain_table(s->denoiser)) : 0;

    if ((ret = ff_filter_process_command(ctx, cmd, arg, res, res_len, flags)) < 0)
        return ret;
    option      = av_opt_find(s, cmd, NULL, 0, 0);
    command.key = option->name;
    av_strlcpy(command.value, format_option_value(s, option, buf), sizeof(command.value));

    if (s->consuming)
        return apply_command(ctx, &command);

    /* Validate now, so that the error is returned to the command's sender. */
    if (!(test_options = avdenoise_options_new()))
        return AVERROR(ENOMEM);
    ret = check_status(ctx, avdenoise_options_set(test_options, command.key, command.value));
    avdenoise_options_free(&test_options);
    if (ret < 0)
        return ret;

    /* Frames already queued on the input precede this command. */
    command.frame_index = ctx->inputs[0] ? ff_filter_link(ctx->inputs[0])->frame_count_in : 0;
    return av_fifo_write(s->commands, &command, 1);
}

static void check_reference_pts(AVFilterContext *ctx, const AVFrame *in, const AVFrame *ref)
{
    AVDenoiseContext *s = ctx->priv;
    int64_t ref_pts;

    if (s->warned_ref_pts || in->pts == AV_NOPTS_VALUE || ref->pts == AV_NOPTS_VALUE)
        return;

    ref_pts = av_rescale_q(ref->pts, ctx->inputs[1]->time_base, ctx->inputs[0]->time_base);
    if (fabs((double)ref_pts - in->pts) > FFMAX(in->duration, 1) / 2.0) {
        av_log(ctx, AV_LOG_WARNING, "The reference's timestamps differ from the "
               "main input's. Frames are paired in order regardless.\n");
        s->warned_ref_pts = 1;
    }
}

static int filter_next_frame(AVFilterContext *ctx)
{
    AVDenoiseContext *s = ctx->priv;
    AVFrame *in = NULL, *ref = NULL;
    int ret, bypass;

    if ((ret = apply_due_commands(ctx)) < 0)
        return ret;

    /* Consuming runs the timed commands and evaluates enable for this frame. */
    s->consuming = 1;
    ret          = ff_inlink_consume_frame(ctx->inputs[0], &in);
    s->consuming = 0;
    bypass       = ctx->is_disabled;

    if (ret > 0 && s->ref && (ret = ff_inlink_consume_frame(ctx->inputs[1], &ref)) > 0)
        check_reference_pts(ctx, in, ref);
    if (ret > 0)
        ret = push_frame(ctx, in, ref, bypass);
    av_frame_free(&in);
    av_frame_free(&ref);

    return ret < 0 ? ret : emit_frames(ctx, 0);
}

/** Returns 1 once every input is at EOF and the library has been flushed. */
static int acknowledge_eof(AVFilterContext *ctx)
{
    AVDenoiseContext *s = ctx->priv;
    int status, ref_status, ret;
    int64_t pts, ref_pts;

    ff_inlink_acknowledge_status(ctx->inputs[0], &status, &pts);

    if (s->ref) {
        ff_inlink_acknowledge_status(ctx->inputs[1], &ref_status, &ref_pts);
        if ((status     && ff_inlink_queued_frames(ctx->inputs[1])) ||
            (ref_status && ff_inlink_queued_frames(ctx->inputs[0]))) {
            av_log(ctx, AV_LOG_ERROR, "The reference is %s than the main input: only one "
                   "of them ends after %"PRId64" frames. They must have the same length.\n",
                   status ? "longer" : "shorter", s->nb_pushed);
            return AVERROR(EINVAL);
        }
        if (!ref_status)
            return 0;
    }
    if (!status)
        return 0;

    if (s->denoiser && (ret = check_status(ctx, avdenoise_flush(s->denoiser))) < 0)
        return ret;
    s->status     = status;
    s->status_pts = pts;
    return 1;
}

static int activate(AVFilterContext *ctx)
{
    AVDenoiseContext *s = ctx->priv;
    AVFilterLink *outlink = ctx->outputs[0];
    int ret;

    FF_FILTER_FORWARD_STATUS_BACK_ALL(outlink, ctx);

    if (ff_inlink_queued_frames(ctx->inputs[0]) &&
        (!s->ref || ff_inlink_queued_frames(ctx->inputs[1]))) {
        ff_filter_set_ready(ctx, 100);
        return filter_next_frame(ctx);
    }

    if (!s->status && (ret = acknowledge_eof(ctx)) < 0)
        return ret;

    /* One frame per activation, so that a closed output can stop the drain early. */
    if (s->status) {
        if ((ret = emit_frame(ctx, 1)) < 0)
            return ret;
        if (ret)
            ff_filter_set_ready(ctx, 100);
        else
            ff_outlink_set_status(outlink, s->status, s->status_pts);
        return 0;
    }

    if (!ff_outlink_frame_wanted(outlink))
        return FFERROR_NOT_READY;
    for (unsigned i = 0; i < ctx->nb_inputs; i++)
        if (!ff_inlink_queued_frames(ctx->inputs[i]) && !ff_outlink_get_status(ctx->inputs[i]))
            ff_inlink_request_frame(ctx->inputs[i]);
    return 0;
}

/* The ffmpeg program also runs this on a temporary graph, so no device is opened here. */
static av_cold int init(AVFilterContext *ctx)
{
    AVDenoiseContext *s = ctx->priv;
    AVFilterPad ref_pad = { .name = "reference", .type = AVMEDIA_TYPE_VIDEO };
    const AVOption *option = NULL;
    char buf[VALUE_SIZE];
    int ret;

    s->options  = avdenoise_options_new();
    s->delayed  = av_fifo_alloc2(32, sizeof(AVFrame *), AV_FIFO_FLAG_AUTO_GROW);
    s->commands = av_fifo_alloc2(8,  sizeof(Command),   AV_FIFO_FLAG_AUTO_GROW);
    if (!s->options || !s->delayed || !s->commands)
        return AVERROR(ENOMEM);

    s->first_kept_pts = AV_NOPTS_VALUE;
    s->measures_noise = s->sigma < 0 && s->algo != ALGO_NLMEANS;

    /* Default values are not passed on, so that the preset can override them. */
    while ((option = av_opt_next(s, option))) {
        if (option->type == AV_OPT_TYPE_CONST || av_opt_is_set_to_default(s, option) > 0)
            continue;
        ret = check_status(ctx, avdenoise_options_set(s->options, option->name,
                                                      format_option_value(s, option, buf)));
        if (ret < 0)
            return ret;
    }
    if ((ret = check_status(ctx, avdenoise_options_set_log(s->options, log_callback, ctx))) < 0)
        return ret;

    return s->ref ? ff_append_inpad(ctx, &ref_pad) : 0;
}

static av_cold void uninit(AVFilterContext *ctx)
{
    AVDenoiseContext *s = ctx->priv;
    AVFrame *props;

    /* Not a warning: every run that -frames or -t ends has delayed frames. */
    if (s->delayed && av_fifo_can_read(s->delayed))
        av_log(ctx, AV_LOG_VERBOSE, "%zu delayed frames were not delivered.\n",
               av_fifo_can_read(s->delayed));
    while (s->delayed && av_fifo_read(s->delayed, &props, 1) >= 0)
        av_frame_free(&props);

    save_grain_table(ctx);
    close_denoiser(s);
    avdenoise_options_free(&s->options);
    av_fifo_freep2(&s->delayed);
    av_fifo_freep2(&s->commands);
}

static const AVFilterPad avdenoise_outputs[] = {
    {
        .name         = "default",
        .type         = AVMEDIA_TYPE_VIDEO,
        .config_props = config_output,
    },
};

const FFFilter ff_vf_avdenoise = {
    .p.name          = "avdenoise",
    .p.description   = NULL_IF_CONFIG_SMALL("Denoise video on the GPU using libavdenoise."),
    .p.priv_class    = &avdenoise_class,
    .p.flags         = AVFILTER_FLAG_DYNAMIC_INPUTS | AVFILTER_FLAG_SUPPORT_TIMELINE_INTERNAL,
    .priv_size       = sizeof(AVDenoiseContext),
    .init            = init,
    .uninit          = uninit,
    .activate        = activate,
    .process_command = process_command,
    FILTER_INPUTS(ff_video_default_filterpad),
    FILTER_OUTPUTS(avdenoise_outputs),
    FILTER_QUERY_FUNC2(query_formats),
    .flags_internal  = FF_FILTER_FLAG_HWFRAME_AWARE,
};
