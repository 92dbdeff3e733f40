/* Every kind of frame memory gives the same output, and no byte outside the rows is accessed. */
#include "support.h"

enum { PADDED_STRIDE = WIDTH + 5 };

static avdenoise_frame denoise_frame(avdenoise_context *context, avdenoise_frame *in)
{
    avdenoise_frame out;
    CHECK_OK(avdenoise_reset(context));
    CHECK_OK(avdenoise_push(context, in, NULL));
    CHECK_OK(avdenoise_flush(context));
    CHECK_OK(avdenoise_pull(context, true, &out));
    return out;
}

static void copy_rows(avdenoise_frame *destination, const avdenoise_frame *source)
{
    for (int y = 0; y < HEIGHT; y++)
        memcpy(destination->data[0] + y * destination->stride[0], source->data[0] + y * source->stride[0], WIDTH);
}

static bool are_rows_equal(const avdenoise_frame *a, const avdenoise_frame *b)
{
    for (int y = 0; y < HEIGHT; y++)
        if (memcmp(a->data[0] + y * a->stride[0], b->data[0] + y * b->stride[0], WIDTH))
            return false;
    return true;
}

static void check_reported_sigma(void)
{
    /* Enough samples for an estimate within 10%. */
    enum { SIZE = 256 };
    static uint8_t pixels[SIZE * SIZE];
    unsigned seed = 1;
    for (size_t i = 0; i < sizeof pixels; i++)
        pixels[i] = generate_noisy_sample(&seed);

    avdenoise_format format = {.width = SIZE, .height = SIZE, .model = AVDENOISE_MODEL_GRAY, .depth = 8};
    avdenoise_frame in = {.data = {pixels}, .stride = {SIZE}, .width = SIZE, .height = SIZE};
    avdenoise_context *context;
    CHECK_OK(avdenoise_open(NULL, &format, &context));
    avdenoise_frame out = denoise_frame(context, &in);
    CHECK(out.sigma[0] > 0.9 * NOISE_SIGMA && out.sigma[0] < 1.1 * NOISE_SIGMA && out.sigma[1] == -1);
    avdenoise_buffer_free(&out.buffer);
    avdenoise_close(&context);
}

void test_frames(void)
{
    check_reported_sigma();

    avdenoise_context *context = open_gray_context("");
    Picture picture;
    avdenoise_frame input = make_noisy_frame(&picture, 0), expected = denoise_frame(context, &input), out;
    CHECK(!are_rows_equal(&expected, &input) && expected.stride[0] % 64 == 0);

    /* Negative stride, unaligned, and no padding after the last row, so that ASan detects any overrun. */
    size_t size = 1 + (HEIGHT - 1) * PADDED_STRIDE + WIDTH;
    uint8_t *memory = calloc(size, 1);
    avdenoise_frame flipped = {.data = {memory + size - WIDTH}, .stride = {-PADDED_STRIDE},
                               .width = WIDTH, .height = HEIGHT};
    copy_rows(&flipped, &input);
    CHECK_OK(avdenoise_reset(context));
    CHECK_OK(avdenoise_push(context, &flipped, NULL));
    memset(memory, 0, size);
    CHECK_OK(avdenoise_flush(context));
    CHECK_OK(avdenoise_pull_into(context, true, &flipped));
    CHECK(are_rows_equal(&flipped, &expected));
    for (size_t i = 0; i < size; i++)
        CHECK((i + PADDED_STRIDE - 1) % PADDED_STRIDE < WIDTH || !memory[i]);
    free(memory);

    avdenoise_frame allocated;
    CHECK_OK(avdenoise_frame_alloc(context, &allocated));
    copy_rows(&allocated, &input);
    out = denoise_frame(context, &allocated);
    CHECK(!allocated.buffer && !allocated.data[0] && out.pts == INT64_MIN && are_rows_equal(&out, &expected));
    avdenoise_buffer_free(&out.buffer);

    input.flags = AVDENOISE_FRAME_BYPASS;
    out = denoise_frame(context, &input);

    /* Frames outlive their context. */
    CHECK_OK(avdenoise_frame_alloc(context, &allocated));
    avdenoise_close(&context);
    copy_rows(&allocated, &input);
    CHECK(are_rows_equal(&out, &input) && out.flags & AVDENOISE_FRAME_BYPASS);
    avdenoise_buffer_free(&allocated.buffer);
    avdenoise_buffer_free(&expected.buffer);
    avdenoise_buffer_free(&out.buffer);
    CHECK(!out.buffer);
}
