/* Memory, threads and file descriptors do not leak. A software device's memory is on the heap too. */
#include <dirent.h>
#include <unistd.h>

#include "support.h"

/* Interval 0 is the warm-up, in which kernels are compiled and pools fill. Its sample is the baseline. */
enum { INTERVAL_COUNT = 5 };

/* Checks the cumulative growth after every interval. Only the driver's allowance scales with time. */
static void check_heap_growth(const size_t heap_bytes[INTERVAL_COUNT], ptrdiff_t tolerance_bytes,
                              ptrdiff_t driver_bytes_per_interval)
{
    bool is_within_limit = true;
    for (int i = 1; i < INTERVAL_COUNT; i++) {
        ptrdiff_t growth_bytes = heap_bytes[i] - heap_bytes[0];
        is_within_limit &= growth_bytes <= tolerance_bytes + i * driver_bytes_per_interval;
    }
    for (int i = 1; i < INTERVAL_COUNT && !is_within_limit; i++)
        fprintf(stderr, "heap growth after interval %d: %td bytes; limit: %td + %td for the driver\n", i,
                (ptrdiff_t)(heap_bytes[i] - heap_bytes[0]), tolerance_bytes, i * driver_bytes_per_interval);
    CHECK(is_within_limit);
}

static int count_entries(const char *path)
{
    DIR *directory = opendir(path);
    int entry_count = 0;
    CHECK(directory);
    while (readdir(directory))
        entry_count++;
    closedir(directory);
    return entry_count;
}

enum { HELD_FRAME_COUNT = 8 };

/* A slow consumer: it retains the last frames, and sometimes sleeps. */
static avdenoise_status pull_and_retain(avdenoise_context *context, avdenoise_frame held_frames[HELD_FRAME_COUNT],
                                        int *pulled_count)
{
    avdenoise_frame *slot = &held_frames[*pulled_count % HELD_FRAME_COUNT];
    avdenoise_buffer_free(&slot->buffer);
    avdenoise_status status = avdenoise_pull(context, true, slot);
    if (status == AVDENOISE_OK) {
        CHECK(slot->pts == (*pulled_count)++);
        if (*pulled_count % 500 == 0)
            usleep(20000);
    }
    return status;
}

void test_long_stream(void)
{
    enum { INTERVAL_FRAMES = 4000 };
    /*
     * A pool keeps its high-water mark, which depends on how many batches happen to be in flight, so a
     * few 1.5 KiB statistics buffers can be added at any time.
     */
    enum { MAX_DEVICE_GROWTH_BYTES = 8 << 10 };
    /* With lavapipe, samples rise and fall by about 25 KB. A leak of 5 bytes per frame exceeds this. */
    enum { MAX_HEAP_GROWTH_BYTES = 64 << 10 };
    avdenoise_context *context = open_gray_context("");
    avdenoise_frame held_frames[HELD_FRAME_COUNT] = {0};
    size_t heap_bytes[INTERVAL_COUNT], device_bytes[INTERVAL_COUNT];
    int pushed_count = 0, pulled_count = 0;

    for (int interval = 0; interval < INTERVAL_COUNT; interval++) {
        avdenoise_status status;
        for (int i = 0; i < INTERVAL_FRAMES; i++) {
            Picture picture;
            avdenoise_frame frame = make_noisy_frame(&picture, pushed_count++);
            while ((status = avdenoise_push(context, &frame, NULL)) == AVDENOISE_AGAIN)
                CHECK_OK(pull_and_retain(context, held_frames, &pulled_count));
            CHECK_OK(status);
            CHECK(pushed_count - pulled_count <= 100);
        }
        /* Sampled with the device idle, so that batches in flight are not counted. */
        while ((status = pull_and_retain(context, held_frames, &pulled_count)) == AVDENOISE_OK)
            continue;
        CHECK(status == AVDENOISE_AGAIN);
        heap_bytes[interval] = __sanitizer_get_current_allocated_bytes();
        device_bytes[interval] = avdenoise_device_memory(context);
        CHECK(device_bytes[0] > 0 && device_bytes[interval] <= device_bytes[0] + MAX_DEVICE_GROWTH_BYTES);
    }
    check_heap_growth(heap_bytes, MAX_HEAP_GROWTH_BYTES, 0);

    avdenoise_close(&context);
    for (int i = 0; i < HELD_FRAME_COUNT; i++)
        avdenoise_buffer_free(&held_frames[i].buffer);
}

/*
 * pthread_join() returns before the kernel removes the thread from /proc, so one read can count a
 * joined thread. A leaked thread stays listed until the timeout.
 */
static void wait_for_thread_count(int max_count)
{
    enum { TIMEOUT_MS = 1000 };
    for (int elapsed_ms = 0; count_entries("/proc/self/task") > max_count; elapsed_ms++) {
        CHECK(elapsed_ms < TIMEOUT_MS);
        usleep(1000);
    }
}

/* NVIDIA's driver retains heap for objects that were destroyed, so its growth is measured and allowed. */
static ptrdiff_t get_cuda_allowance_per_cycle(void)
{
    enum { MAX_BYTES = 4096 };
    /* 20% extra, because the control only approximates the library's calls. */
    ptrdiff_t bytes = measure_cuda_driver_growth() * 6 / 5;
    return bytes < MAX_BYTES ? bytes : MAX_BYTES;
}

/* `interval_cycles` must be even, so that every sample follows the same kind of cycle. */
static void check_cycles(int interval_cycles, void (*run_stream)(avdenoise_context *))
{
    /* For the whole run: with lavapipe, samples differ by up to 160 bytes in either direction. */
    enum { MAX_HEAP_GROWTH_BYTES = 1024 };
    size_t heap_bytes[INTERVAL_COUNT];
    int thread_count = 0, descriptor_count = 0;
    bool is_cuda = false;

    for (int cycle = 0; cycle < INTERVAL_COUNT * interval_cycles; cycle++) {
        avdenoise_context *context = open_gray_context("");
        Picture picture;
        avdenoise_frame frame = make_noisy_frame(&picture, 0);
        is_cuda = strstr(avdenoise_device_name(context), "(CUDA)");
        /* Every other context is closed with work in flight. */
        if (cycle % 2)
            run_stream(context);
        else
            CHECK_OK(avdenoise_push(context, &frame, NULL));
        avdenoise_close(&context);
        heap_bytes[cycle / interval_cycles] = __sanitizer_get_current_allocated_bytes();
        if (cycle == interval_cycles - 1) {
            thread_count = count_entries("/proc/self/task");
            descriptor_count = count_entries("/proc/self/fd");
        }
    }
    wait_for_thread_count(thread_count);
    CHECK(count_entries("/proc/self/fd") <= descriptor_count);
    ptrdiff_t driver_bytes_per_cycle = is_cuda ? get_cuda_allowance_per_cycle() : 0;
    check_heap_growth(heap_bytes, MAX_HEAP_GROWTH_BYTES, interval_cycles * driver_bytes_per_cycle);
}

static void denoise_three_frames(avdenoise_context *context)
{
    denoise_stream(context, 3);
}

void test_cycles(void)
{
    check_cycles(40, denoise_three_frames);
}

static void run_mock_stream(avdenoise_context *context)
{
    Picture picture;
    avdenoise_frame frame = make_noisy_frame(&picture, 0);
    CHECK(!strcmp(avdenoise_device_name(context), "Mock (CUDA)"));
    CHECK_OK(avdenoise_push(context, &frame, NULL));
    CHECK_OK(avdenoise_flush(context));
    CHECK_OK(avdenoise_pull_into(context, true, &frame));
}

/* The caller replaces the CUDA driver with programs/mock_cuda.c. */
void test_mock_cuda_cycles(void)
{
    check_cycles(6, run_mock_stream);
    /* The control must not leak itself, or it would inflate the allowance. */
    CHECK(measure_cuda_driver_growth() == 0);
}
