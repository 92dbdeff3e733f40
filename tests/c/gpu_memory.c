/* Device memory use and release at 1080p, as the driver reports it. Needs an otherwise idle NVIDIA GPU. */
#include "support.h"

enum { HD_WIDTH = 1920, HD_HEIGHT = 1080, FRAME_COUNT = 60, CYCLE_COUNT = 20 };

static uint8_t noise[HD_WIDTH * HD_HEIGHT + FRAME_COUNT * 100];

static ptrdiff_t get_used_bytes(void)
{
    size_t free_bytes, total_bytes;
    CHECK(!LOAD_FUNCTION(CUDA_LIBRARY, "cuMemGetInfo_v2", size_t *, size_t *)(&free_bytes, &total_bytes));
    return total_bytes - free_bytes;
}

/* Returns the bytes in use just before the context closes. */
static ptrdiff_t measure_stream_bytes(const char *option_string, uint32_t width, uint32_t height, int frame_count)
{
    avdenoise_format format = {.width = width, .height = height, .model = AVDENOISE_MODEL_YUV, .depth = 8,
                               .log2_chroma_w = 1, .log2_chroma_h = 1};
    avdenoise_options *options = parse_options(option_string);
    avdenoise_context *context;
    CHECK_OK(avdenoise_open(options, &format, &context));
    for (int index = 0; index < frame_count; index++) {
        uint8_t *start = noise + index * 100;
        avdenoise_frame in = {.data = {start, start, start}, .stride = {width, width, width}, .width = width,
                              .height = height};
        push_and_discard(context, &in);
    }
    ptrdiff_t bytes = get_used_bytes();
    avdenoise_close(&context);
    avdenoise_options_free(&options);
    return bytes;
}

static void check_memory(const char *option_string)
{
    for (size_t i = 0; i < sizeof noise; i++)
        noise[i] = MEAN_LEVEL + rand() % 15;
    activate_cuda_context();
    ptrdiff_t driver_bytes = measure_stream_bytes(option_string, 64, 64, FRAME_COUNT);
    ptrdiff_t stream_bytes = measure_stream_bytes(option_string, HD_WIDTH, HD_HEIGHT, FRAME_COUNT) - driver_bytes;
    ptrdiff_t closed_bytes = get_used_bytes();
    for (int cycle = 0; cycle < CYCLE_COUNT; cycle++)
        measure_stream_bytes(option_string, HD_WIDTH, HD_HEIGHT, 1);
    ptrdiff_t leaked_bytes = get_used_bytes() - closed_bytes;
    bool is_within_limits = stream_bytes > 300000000 && stream_bytes <= 400000000 && leaked_bytes < 1000000;
    if (!is_within_limits)
        fprintf(stderr, "1080p used %td bytes, and %d cycles leaked %td\n", stream_bytes, CYCLE_COUNT, leaked_bytes);
    CHECK(is_within_limits);
}

void test_cuda_memory(void)
{
    check_memory("device=cuda");
}

void test_vulkan_memory(void)
{
    check_memory("device=vulkan");
}
