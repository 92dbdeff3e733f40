/* Contexts run concurrently, and can move between threads. */
#include <pthread.h>

#include "support.h"

enum { THREAD_COUNT = 4, FRAME_COUNT = 20 };

typedef struct Job {
    const avdenoise_options *options;
    avdenoise_context *context;
    avdenoise_frame frame;
    uint64_t hash;
} Job;

static void *open_and_denoise(void *argument)
{
    Job *job = argument;
    CHECK_OK(avdenoise_open(job->options, &gray_format, &job->context));
    job->hash = denoise_stream(job->context, FRAME_COUNT);
    CHECK_OK(avdenoise_frame_alloc(job->context, &job->frame));
    CHECK(!*avdenoise_last_error());
    return NULL;
}

static void *denoise_and_close(void *argument)
{
    Job *job = argument;
    CHECK_OK(avdenoise_reset(job->context));
    CHECK(denoise_stream(job->context, FRAME_COUNT) == job->hash);
    avdenoise_close(&job->context);
    return NULL;
}

void test_threads(void)
{
    avdenoise_options *options = parse_options("");
    CHECK_ERROR(avdenoise_options_set(options, "keep", "2"), ARGUMENT, "keep");
    pthread_t threads[THREAD_COUNT];
    Job jobs[THREAD_COUNT];

    for (int i = 0; i < THREAD_COUNT; i++) {
        jobs[i] = (Job){.options = options};
        CHECK(!pthread_create(&threads[i], NULL, open_and_denoise, &jobs[i]));
    }
    for (int i = 0; i < THREAD_COUNT; i++)
        CHECK(!pthread_join(threads[i], NULL) && jobs[i].hash == jobs[0].hash);

    for (int i = 0; i < THREAD_COUNT; i++) {
        CHECK(!pthread_create(&threads[i], NULL, denoise_and_close, &jobs[i]));
        avdenoise_buffer_free(&jobs[i].frame.buffer);
    }
    for (int i = 0; i < THREAD_COUNT; i++)
        CHECK(!pthread_join(threads[i], NULL));

    CHECK(strstr(avdenoise_last_error(), "keep"));
    avdenoise_options_free(&options);
}
