/* Float frames keep their range. */
#include <math.h>

#include "support.h"

enum { FRAME_COUNT = 6, HIGHLIGHT_ROWS = 4 };

static void check_float_model(uint32_t model)
{
    avdenoise_format format = gray_format, output_format;
    avdenoise_context *context;
    float samples[HEIGHT][WIDTH];
    avdenoise_frame frame = {.data = {(uint8_t *)samples}, .stride = {sizeof *samples}, .width = WIDTH, .height = HEIGHT};
    unsigned seed = 1;

    format.model = AVDENOISE_MODEL_GRAY | model;
    format.depth = 32;
    CHECK_OK(avdenoise_open(NULL, &format, &context));
    CHECK_OK(avdenoise_output_format(context, &output_format));
    CHECK(output_format.model == format.model && output_format.depth == 32);
    for (int index = 0; index < FRAME_COUNT; index++) {
        for (int y = 0; y < HEIGHT; y++)
            for (int x = 0; x < WIDTH; x++)
                samples[y][x] = y < HIGHLIGHT_ROWS ? 16 : generate_noisy_sample(&seed) / 255.0f;
        samples[0][0] = NAN;
        CHECK_OK(avdenoise_push(context, &frame, NULL));
    }
    CHECK_OK(avdenoise_flush(context));
    for (int index = 0; index < FRAME_COUNT; index++) {
        double squared_error = 0;
        CHECK_OK(avdenoise_pull_into(context, true, &frame));
        CHECK(isnan(samples[0][0]) && fabsf(samples[1][WIDTH / 2] - 16) < 0.01f);
        for (int x = 0; x < WIDTH; x++) {
            double error = samples[HEIGHT - 4][x] * 255 - MEAN_LEVEL;
            squared_error += error * error;
        }
        CHECK(squared_error / WIDTH < NOISE_SIGMA * NOISE_SIGMA / 4);
    }
    avdenoise_close(&context);
}

void test_float(void)
{
    check_float_model(AVDENOISE_MODEL_FLOAT);
    check_float_model(AVDENOISE_MODEL_LINEAR_FLOAT);
}
