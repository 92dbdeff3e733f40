#include "support.h"

const avdenoise_format gray_format = {.width = WIDTH, .height = HEIGHT, .model = AVDENOISE_MODEL_GRAY, .depth = 8,
                                      .time_base_num = 1, .time_base_den = 25};

void fail_test(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: failed: %s\nlast error: %s\n", file, line, condition, avdenoise_last_error());
    _Exit(EXIT_FAILURE);
}

avdenoise_options *parse_options(const char *option_string)
{
    avdenoise_options *options = avdenoise_options_new();
    char key[32], value[64];
    for (int length; sscanf(option_string, "%31[^=]=%63[^:]%n", key, value, &length) == 2;) {
        CHECK_OK(avdenoise_options_set(options, key, value));
        option_string += length + (option_string[length] == ':');
    }
    CHECK(!*option_string);
    return options;
}

avdenoise_context *open_gray_context(const char *option_string)
{
    avdenoise_options *options = parse_options(option_string);
    avdenoise_context *context;
    CHECK_OK(avdenoise_open(options, &gray_format, &context));
    avdenoise_options_free(&options);
    return context;
}

uint8_t generate_noisy_sample(unsigned *seed)
{
    return MEAN_LEVEL + rand_r(seed) % 15 - rand_r(seed) % 15;
}

avdenoise_frame wrap_picture(Picture *picture)
{
    return (avdenoise_frame){.data = {(uint8_t *)picture}, .stride = {WIDTH}, .width = WIDTH, .height = HEIGHT};
}

avdenoise_frame make_noisy_frame(Picture *picture, int index)
{
    avdenoise_frame frame = wrap_picture(picture);
    unsigned seed = index + 1;
    for (int i = 0; i < WIDTH * HEIGHT; i++)
        frame.data[0][i] = generate_noisy_sample(&seed);
    frame.pts = frame.tag = index;
    frame.duration = 1;
    return frame;
}

double compute_mse(const Picture *picture)
{
    double sum = 0;
    for (int y = 0; y < HEIGHT; y++)
        for (int x = 0; x < WIDTH; x++)
            sum += (picture->pixels[y][x] - MEAN_LEVEL) * (picture->pixels[y][x] - MEAN_LEVEL);
    return sum / (WIDTH * HEIGHT);
}

void push_and_discard(avdenoise_context *context, avdenoise_frame *frame)
{
    avdenoise_status status;
    while ((status = avdenoise_push(context, frame, NULL)) == AVDENOISE_AGAIN) {
        avdenoise_frame denoised;
        CHECK_OK(avdenoise_pull(context, true, &denoised));
        avdenoise_buffer_free(&denoised.buffer);
    }
    CHECK_OK(status);
}

static avdenoise_status pull_and_check(avdenoise_context *context, int *pulled_count, uint64_t *hash)
{
    Picture noisy, denoised;
    avdenoise_frame frame = wrap_picture(&denoised);
    avdenoise_status status = avdenoise_pull_into(context, true, &frame);
    if (status == AVDENOISE_OK) {
        CHECK(frame.pts == *pulled_count && frame.tag == (uint64_t)*pulled_count && frame.duration == 1);
        make_noisy_frame(&noisy, (*pulled_count)++);
        CHECK(compute_mse(&denoised) < compute_mse(&noisy) / 2);
        for (int i = 0; i < WIDTH * HEIGHT; i++)
            *hash = *hash * 1099511628211u + frame.data[0][i];
    }
    return status;
}

uint64_t denoise_stream(avdenoise_context *context, int frame_count)
{
    uint64_t hash = 0;
    int pulled_count = 0;
    for (int index = 0; index < frame_count; index++) {
        Picture picture;
        avdenoise_frame frame = make_noisy_frame(&picture, index);
        avdenoise_status status;
        while ((status = avdenoise_push(context, &frame, NULL)) == AVDENOISE_AGAIN)
            CHECK_OK(pull_and_check(context, &pulled_count, &hash));
        CHECK_OK(status);
    }
    CHECK_OK(avdenoise_flush(context));
    while (pulled_count < frame_count)
        CHECK_OK(pull_and_check(context, &pulled_count, &hash));
    CHECK(pull_and_check(context, &pulled_count, &hash) == AVDENOISE_FINISHED);
    return hash;
}

void activate_cuda_context(void)
{
    void *context;
    CHECK(!LOAD_FUNCTION(CUDA_LIBRARY, "cuInit", unsigned)(0));
    CHECK(!LOAD_FUNCTION(CUDA_LIBRARY, "cuDevicePrimaryCtxRetain", void **, int)(&context, 0));
    CHECK(!LOAD_FUNCTION(CUDA_LIBRARY, "cuCtxSetCurrent", void *)(context));
}
