/* An invalid argument returns an error that names it, and changes no state. */
#include "support.h"

static void check_invalid_options(void)
{
    static const char *const cases[][3] = {
        {"strenght", "1", "no option 'strenght'"},
        {"strength", "10.5", "0 to 10"},
        {"strength", "-1", "0 to 10"},
        {"strength", "nan", "0 to 10"},
        {"strength", "inf", "0 to 10"},
        {"strength", "", "0 to 10"},
        {"strength", "1,5", "0 to 10"},
        {"sigma", "NaN", "auto, or 0 to 100"},
        {"radius", "1.5", "whole number from 0 to 8"},
        {"radius", "99999999999999999999", "whole number from 0 to 8"},
        {"algo", "bm3d", "collab, nlmeans_hq, nlmeans"},
        {"depth", "11", "10, 12, 16"},
        {"algo", "\xff", "not UTF-8"},
        {NULL, "1", "key is a null"},
        {"strength", NULL, "value is a null"},
    };
    avdenoise_options *options = avdenoise_options_new();
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        CHECK_ERROR(avdenoise_options_set(options, cases[i][0], cases[i][1]), ARGUMENT, cases[i][2]);
    CHECK_ERROR(avdenoise_options_set_cuda(options, NULL, NULL), ARGUMENT, "cuda_context is a null");
    CHECK_OK(avdenoise_options_set_log(options, NULL, NULL));

    avdenoise_context *context, *baseline = open_gray_context("");
    CHECK_OK(avdenoise_open(options, &gray_format, &context));
    CHECK(denoise_stream(context, 3) == denoise_stream(baseline, 3));
    avdenoise_close(&context);
    avdenoise_close(&baseline);
    avdenoise_options_free(&options);
    CHECK(!options && !baseline);
}

static void check_open_fails(const char *option_string, avdenoise_format format, const char *message)
{
    avdenoise_options *options = parse_options(option_string);
    avdenoise_context *context = NULL;
    CHECK_ERROR(avdenoise_open(options, &format, &context), ARGUMENT, message);
    CHECK(!context);
    avdenoise_options_free(&options);
}

#define FORMAT(...) ((avdenoise_format){__VA_ARGS__})
#define DEFAULT_SIZE .width = WIDTH, .height = HEIGHT

static void check_invalid_formats(void)
{
    size_t heap_bytes = __sanitizer_get_current_allocated_bytes();
    check_open_fails("", FORMAT(.width = 0, .height = 1, .depth = 8), "1 to 16384");
    check_open_fails("", FORMAT(.width = 16385, .height = 1, .depth = 8), "16385x1");
    check_open_fails("", FORMAT(.width = UINT32_MAX, .height = UINT32_MAX, .depth = 8), "1 to 16384");
    check_open_fails("", FORMAT(DEFAULT_SIZE, .depth = 7), "8 to 16");
    check_open_fails("", FORMAT(DEFAULT_SIZE, .depth = 17), "8 to 16");
    check_open_fails("", FORMAT(DEFAULT_SIZE, .depth = 8, .model = 3), "model 3");
    check_open_fails("", FORMAT(DEFAULT_SIZE, .depth = 8, .packing = 3), "packing 3");
    check_open_fails("", FORMAT(DEFAULT_SIZE, .depth = 8, .packing = AVDENOISE_PACKING_UV), "only YUV");
    check_open_fails("", FORMAT(DEFAULT_SIZE, .depth = 8, .model = AVDENOISE_MODEL_YUV, .log2_chroma_w = 40), "0 to 2");
    check_open_fails("", FORMAT(DEFAULT_SIZE, .depth = 8, .model = AVDENOISE_MODEL_RGB, .log2_chroma_h = 1),
                     "subsampled");
    check_open_fails("", FORMAT(DEFAULT_SIZE, .depth = 32), "8 to 16");
    check_open_fails("", FORMAT(DEFAULT_SIZE, .depth = 8, .model = AVDENOISE_MODEL_FLOAT), "16 or 32");
    check_open_fails("", FORMAT(DEFAULT_SIZE, .depth = 32, .model = AVDENOISE_MODEL_YUV | AVDENOISE_MODEL_FLOAT), "gray or RGB");
    check_open_fails("", FORMAT(DEFAULT_SIZE, .depth = 32, .model = 768), "model 768");
    check_open_fails("depth=16", FORMAT(DEFAULT_SIZE, .depth = 16, .model = AVDENOISE_MODEL_FLOAT), "integer samples");
    check_open_fails("grain_table=a", FORMAT(DEFAULT_SIZE, .depth = 16, .model = AVDENOISE_MODEL_FLOAT), "integer samples");
    check_open_fails("depth=10", FORMAT(DEFAULT_SIZE, .depth = 12), "12 bits");
    check_open_fails("ref=1:prefilter=bilateral", gray_format, "only one");
    /* A driver stays loaded once initialized, so a constant heap size shows that none was. */
    CHECK(__sanitizer_get_current_allocated_bytes() < heap_bytes + 4096);
}

static void check_null_handles(void)
{
    Picture picture;
    avdenoise_frame frame = make_noisy_frame(&picture, 0);
    avdenoise_format format;
    avdenoise_context *context = NULL;
    avdenoise_options *options = NULL;
    const char *report, *message = "context is a null";

    CHECK_ERROR(avdenoise_open(NULL, NULL, &context), ARGUMENT, "format is a null");
    CHECK_ERROR(avdenoise_open(NULL, &gray_format, NULL), ARGUMENT, message);
    CHECK_ERROR(avdenoise_output_format(NULL, &format), ARGUMENT, message);
    CHECK_ERROR(avdenoise_set(NULL, "keep", "1"), ARGUMENT, message);
    CHECK_ERROR(avdenoise_frame_alloc(NULL, &frame), ARGUMENT, message);
    CHECK_ERROR(avdenoise_push(NULL, &frame, NULL), ARGUMENT, message);
    CHECK_ERROR(avdenoise_pull(NULL, true, &frame), ARGUMENT, message);
    CHECK_ERROR(avdenoise_pull_into(NULL, true, &frame), ARGUMENT, message);
    CHECK_ERROR(avdenoise_flush(NULL), ARGUMENT, message);
    CHECK_ERROR(avdenoise_reset(NULL), ARGUMENT, message);
    CHECK_ERROR(avdenoise_profile(NULL, &report), ARGUMENT, message);
    CHECK_ERROR(avdenoise_options_set(NULL, "keep", "1"), ARGUMENT, "options is a null");
    CHECK_ERROR(avdenoise_options_set_log(NULL, NULL, NULL), ARGUMENT, "options is a null");
    CHECK_ERROR(avdenoise_options_set_cuda(NULL, &frame, NULL), ARGUMENT, "options is a null");
    CHECK(!avdenoise_lookahead(NULL) && !avdenoise_chunk_overlap(NULL) && !avdenoise_device_memory(NULL));
    CHECK(!*avdenoise_device_name(NULL));

    avdenoise_close(NULL);
    avdenoise_close(&context);
    avdenoise_options_free(NULL);
    avdenoise_options_free(&options);
    avdenoise_buffer_free(NULL);
    avdenoise_buffer_free(&frame.buffer);
}

static void check_frame_rejected(avdenoise_context *context, avdenoise_frame frame, const char *message)
{
    CHECK_ERROR(avdenoise_push(context, &frame, NULL), ARGUMENT, message);
    CHECK_ERROR(avdenoise_pull_into(context, true, &frame), ARGUMENT, message);
}

static void check_invalid_frames(void)
{
    avdenoise_context *context = open_gray_context(""), *ref_context = open_gray_context("ref=1");
    Picture picture;
    avdenoise_frame valid = make_noisy_frame(&picture, 0), invalid;

    CHECK_ERROR(avdenoise_push(context, NULL, NULL), ARGUMENT, "frame is a null");
    CHECK_ERROR(avdenoise_pull(context, true, NULL), ARGUMENT, "frame is a null");
    CHECK_ERROR(avdenoise_pull_into(context, true, NULL), ARGUMENT, "frame is a null");
    CHECK_ERROR(avdenoise_frame_alloc(context, NULL), ARGUMENT, "frame is a null");
    CHECK_ERROR(avdenoise_output_format(context, NULL), ARGUMENT, "format is a null");
    CHECK_ERROR(avdenoise_profile(context, NULL), ARGUMENT, "report is a null");
    CHECK_ERROR(avdenoise_set(context, "strength", "nan"), ARGUMENT, "0 to 10");
    CHECK_ERROR(avdenoise_set(context, "radius", "1"), ARGUMENT, "strength, luma, chroma, sigma, keep");

    const ptrdiff_t strides[] = {0, WIDTH - 1, 1 - WIDTH, PTRDIFF_MAX, PTRDIFF_MIN};
    for (size_t i = 0; i < sizeof strides / sizeof *strides; i++) {
        invalid = valid, invalid.stride[0] = strides[i];
        check_frame_rejected(context, invalid, "must be 32 to");
    }
    invalid = valid, invalid.data[0] = NULL;
    check_frame_rejected(context, invalid, "plane 0 is a null");
    invalid = valid, invalid.height++;
    check_frame_rejected(context, invalid, "32x25; it must be the stream's 32x24");

    CHECK_ERROR(avdenoise_push(context, &valid, &valid), ARGUMENT, "ref=1");
    CHECK_ERROR(avdenoise_push(ref_context, &valid, NULL), ARGUMENT, "needs a reference");
    CHECK_ERROR(avdenoise_push(ref_context, &valid, &invalid), ARGUMENT, "reference is 32x25");

    CHECK_OK(avdenoise_frame_alloc(ref_context, &invalid));
    CHECK_ERROR(avdenoise_push(context, &invalid, NULL), ARGUMENT, "another denoiser");
    invalid.data[0]++;
    CHECK_ERROR(avdenoise_push(ref_context, &invalid, &valid), ARGUMENT, "not where");
    avdenoise_buffer_free(&invalid.buffer);

    avdenoise_context *baseline = open_gray_context("");
    CHECK(denoise_stream(context, 5) == denoise_stream(baseline, 5));
    avdenoise_close(&baseline);
    avdenoise_close(&ref_context);
    avdenoise_close(&context);
}

void test_arguments(void)
{
    const char *message = avdenoise_last_error();
    CHECK(!*message);
    check_invalid_formats();
    CHECK(*message && message == avdenoise_last_error());
    check_null_handles();
    check_invalid_options();
    check_invalid_frames();
}
