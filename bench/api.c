/*
 * Times one job through the C API, on raw 4:2:0 frames looped in memory.
 *
 *     api FILE WIDTH HEIGHT DEPTH SECONDS [KEY=VALUE]...
 *
 * Prints lines of "name value": the time to the first frame, frames per second from caller-owned
 * and from library-owned memory, device memory, then microseconds per frame for each stage.
 */
#define _POSIX_C_SOURCE 200809L

#include <avdenoise.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MAX_FRAMES = 20, WARM_UP_FRAMES = 2 * MAX_FRAMES };

typedef struct {
    avdenoise_context *context;
    avdenoise_frame frames[MAX_FRAMES];
    int frame_count;
    long pushed_count, pulled_count;
} Job;

static double get_seconds(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static avdenoise_status check_status(avdenoise_status status)
{
    if (status < 0) {
        fprintf(stderr, "%s\n", avdenoise_last_error());
        exit(1);
    }
    return status;
}

static size_t get_row_count(const avdenoise_frame *frame, int plane)
{
    return plane ? (frame->height + 1) / 2 : frame->height;
}

static void read_frames(Job *job, const char *path, const avdenoise_format *format)
{
    FILE *file = fopen(path, "rb");
    for (; file && job->frame_count < MAX_FRAMES; job->frame_count++) {
        avdenoise_frame *frame = &job->frames[job->frame_count];
        *frame = (avdenoise_frame){.width = format->width, .height = format->height};
        for (int plane = 0; plane < 3; plane++) {
            size_t stride = (plane ? (format->width + 1) / 2 : format->width) * (format->depth > 8 ? 2 : 1);
            frame->stride[plane] = (ptrdiff_t)stride;
            frame->data[plane] = calloc(get_row_count(frame, plane), stride);
            if (!frame->data[plane] ||
                fread(frame->data[plane], stride * get_row_count(frame, plane), 1, file) != 1) {
                fprintf(stderr, "%s must contain %d frames\n", path, MAX_FRAMES);
                exit(1);
            }
        }
    }
    if (!file) {
        perror(path);
        exit(1);
    }
    fclose(file);
}

static bool pull_frame(Job *job, bool wait)
{
    avdenoise_frame frame;
    if (check_status(avdenoise_pull(job->context, wait, &frame)) != AVDENOISE_OK)
        return false;
    avdenoise_buffer_free(&frame.buffer);
    job->pulled_count++;
    return true;
}

static void push_frame(Job *job, avdenoise_frame *frame)
{
    while (check_status(avdenoise_push(job->context, frame, NULL)) == AVDENOISE_AGAIN)
        pull_frame(job, true);
    job->pushed_count++;
    while (pull_frame(job, false)) {}
}

static void push_caller_frame(Job *job)
{
    push_frame(job, &job->frames[job->pushed_count % job->frame_count]);
}

/* Returns frames per second with caller-owned frames, which the library copies. */
static double measure_copy_fps(Job *job, double seconds)
{
    long start_count = job->pulled_count;
    double start_time = get_seconds();
    while (get_seconds() - start_time < seconds || job->pulled_count - start_count < job->frame_count)
        push_caller_frame(job);
    return (double)(job->pulled_count - start_count) / (get_seconds() - start_time);
}

/* Allocates all frames before pushing any, so that `fill` writes each picture to a different pool buffer. */
static void push_library_frames(Job *job, bool fill)
{
    avdenoise_frame frames[MAX_FRAMES];
    for (int i = 0; i < job->frame_count; i++) {
        const avdenoise_frame *source = &job->frames[i];
        check_status(avdenoise_frame_alloc(job->context, &frames[i]));
        for (int plane = 0; fill && plane < 3; plane++)
            for (ptrdiff_t row = 0; row < (ptrdiff_t)get_row_count(source, plane); row++)
                memcpy(frames[i].data[plane] + row * frames[i].stride[plane],
                       source->data[plane] + row * source->stride[plane], (size_t)source->stride[plane]);
    }
    for (int i = 0; i < job->frame_count; i++)
        push_frame(job, &frames[i]);
}

/*
 * Returns frames per second with library-owned frames. A decoder would write into them; here the
 * pool's buffers are filled once and keep their content, though their order may change.
 */
static double measure_zero_copy_fps(Job *job, double seconds)
{
    for (int i = 0; i < 4; i++)
        push_library_frames(job, true);
    long start_count = job->pulled_count;
    double start_time = get_seconds();
    while (get_seconds() - start_time < seconds)
        push_library_frames(job, false);
    return (double)(job->pulled_count - start_count) / (get_seconds() - start_time);
}

static void print_stage_times(Job *job)
{
    const char *report;
    char stage[64];
    double microseconds;
    int length;
    check_status(avdenoise_profile(job->context, &report));
    for (int i = 0; i < job->frame_count; i++)
        push_caller_frame(job);
    check_status(avdenoise_profile(job->context, &report));
    for (int i = 0; i < job->frame_count; i++)
        push_caller_frame(job);
    check_status(avdenoise_profile(job->context, &report));
    for (; sscanf(report, "%63s %lf%n", stage, &microseconds, &length) == 2; report += length)
        printf("stage:%s %.0f\n", stage, microseconds / job->frame_count);
}

int main(int argc, char **argv)
{
    if (argc < 6) {
        fprintf(stderr, "usage: %s FILE WIDTH HEIGHT DEPTH SECONDS [KEY=VALUE]...\n", argv[0]);
        return 2;
    }
    avdenoise_format format = {
        .width = (uint32_t)atoi(argv[2]),
        .height = (uint32_t)atoi(argv[3]),
        .depth = (uint32_t)atoi(argv[4]),
        .model = AVDENOISE_MODEL_YUV,
        .log2_chroma_w = 1,
        .log2_chroma_h = 1,
    };
    avdenoise_options *options = avdenoise_options_new();
    for (int i = 6; i < argc; i++) {
        const char *key = strtok(argv[i], "=");
        check_status(avdenoise_options_set(options, key, strtok(NULL, "")));
    }
    static Job job;
    read_frames(&job, argv[1], &format);

    double start_time = get_seconds();
    check_status(avdenoise_open(options, &format, &job.context));
    while (job.pulled_count == 0)
        push_caller_frame(&job);
    printf("device %s\nfirst_frame %.2f\n", avdenoise_device_name(job.context), get_seconds() - start_time);
    while (job.pulled_count < WARM_UP_FRAMES)
        push_caller_frame(&job);
    printf("copy_fps %.1f\n", measure_copy_fps(&job, atof(argv[5])));
    printf("megabytes %.0f\n", (double)avdenoise_device_memory(job.context) / 1e6);
    printf("zero_copy_fps %.1f\n", measure_zero_copy_fps(&job, atof(argv[5])));
    print_stage_times(&job);
    avdenoise_close(&job.context);
    avdenoise_options_free(&options);
    return 0;
}
