/* The control for the leak test: the driver calls of one open and close, made without the library. */
#include <pthread.h>

#include "support.h"

#define CALL_CUDA(name, parameters, ...) \
    CHECK(!(__extension__(int (*) parameters) dlsym(dlopen(CUDA_LIBRARY, RTLD_NOW), #name))(__VA_ARGS__))

/* The mean counts in a cycle of test_cycles(). */
enum { STREAM_COUNT = 5, MODULE_COUNT = 8, EVENT_COUNT = 6, HOST_BUFFER_COUNT = 8, DEVICE_BUFFER_COUNT = 20 };
enum { BUFFER_BYTES = 4096, WARM_UP_CYCLES = 10, MEASURED_CYCLES = 50 };
enum { CU_STREAM_NON_BLOCKING = 1, CU_EVENT_DISABLE_TIMING = 2, CU_JIT_INPUT_PTX = 1 };

static void *run_cycle(void *cubin)
{
    void *streams[STREAM_COUNT], *modules[MODULE_COUNT], *events[EVENT_COUNT];
    void *host_buffers[HOST_BUFFER_COUNT], *device_buffers[DEVICE_BUFFER_COUNT];

    activate_cuda_context();
    for (int i = 0; i < STREAM_COUNT; i++)
        CALL_CUDA(cuStreamCreateWithPriority, (void **, unsigned, int), &streams[i], CU_STREAM_NON_BLOCKING, -(i == 0));
    for (int i = 0; i < DEVICE_BUFFER_COUNT; i++)
        CALL_CUDA(cuMemAlloc_v2, (void **, size_t), &device_buffers[i], BUFFER_BYTES);
    for (int i = 0; i < HOST_BUFFER_COUNT; i++) {
        CALL_CUDA(cuMemHostAlloc, (void **, size_t, unsigned), &host_buffers[i], BUFFER_BYTES, 0);
        CALL_CUDA(cuMemcpyHtoDAsync_v2, (void *, void *, size_t, void *), device_buffers[i], host_buffers[i],
                  BUFFER_BYTES, streams[i % STREAM_COUNT]);
    }
    for (int i = 0; i < MODULE_COUNT; i++) {
        void *kernel;
        CALL_CUDA(cuModuleLoadData, (void **, void *), &modules[i], cubin);
        CALL_CUDA(cuModuleGetFunction, (void **, void *, const char *), &kernel, modules[i], "empty");
        CALL_CUDA(cuLaunchKernel, (void *, int, int, int, int, int, int, int, void *, void *, void *), kernel, 1, 1, 1,
                  1, 1, 1, 0, streams[i % STREAM_COUNT], NULL, NULL);
    }
    for (int i = 0; i < EVENT_COUNT; i++) {
        CALL_CUDA(cuEventCreate, (void **, unsigned), &events[i], CU_EVENT_DISABLE_TIMING);
        CALL_CUDA(cuEventRecord, (void *, void *), events[i], streams[i % STREAM_COUNT]);
        CALL_CUDA(cuStreamWaitEvent, (void *, void *, unsigned), streams[(i + 1) % STREAM_COUNT], events[i], 0);
    }

    for (int i = 0; i < STREAM_COUNT; i++) {
        CALL_CUDA(cuStreamSynchronize, (void *), streams[i]);
        CALL_CUDA(cuStreamDestroy_v2, (void *), streams[i]);
    }
    for (int i = 0; i < EVENT_COUNT; i++)
        CALL_CUDA(cuEventDestroy_v2, (void *), events[i]);
    for (int i = 0; i < MODULE_COUNT; i++)
        CALL_CUDA(cuModuleUnload, (void *), modules[i]);
    for (int i = 0; i < HOST_BUFFER_COUNT; i++)
        CALL_CUDA(cuMemFreeHost, (void *), host_buffers[i]);
    for (int i = 0; i < DEVICE_BUFFER_COUNT; i++)
        CALL_CUDA(cuMemFree_v2, (void *), device_buffers[i]);
    return NULL;
}

/* Each cycle has its own thread, as each context has its own submit thread. */
static void run_cycles(int cycle_count, void *cubin)
{
    for (int cycle = 0; cycle < cycle_count; cycle++) {
        pthread_t thread;
        CHECK(!pthread_create(&thread, NULL, run_cycle, cubin) && !pthread_join(thread, NULL));
    }
}

ptrdiff_t measure_cuda_driver_growth(void)
{
    static char ptx[] = ".version 7.0\n.target sm_50\n.address_size 64\n.visible .entry empty() { ret; }";
    void *linker = NULL, *cubin = NULL;
    size_t cubin_bytes;

    /* Compiled once, because the library loads cubins and never runs the driver's JIT compiler. */
    activate_cuda_context();
    CALL_CUDA(cuLinkCreate_v2, (unsigned, void *, void *, void **), 0, NULL, NULL, &linker);
    CALL_CUDA(cuLinkAddData_v2, (void *, int, void *, size_t, const char *, unsigned, void *, void *), linker,
              CU_JIT_INPUT_PTX, ptx, sizeof ptx, "empty", 0, NULL, NULL);
    CALL_CUDA(cuLinkComplete, (void *, void **, size_t *), linker, &cubin, &cubin_bytes);

    run_cycles(WARM_UP_CYCLES, cubin);
    size_t baseline_bytes = __sanitizer_get_current_allocated_bytes();
    run_cycles(MEASURED_CYCLES, cubin);
    ptrdiff_t growth_bytes = __sanitizer_get_current_allocated_bytes() - baseline_bytes;
    CALL_CUDA(cuLinkDestroy, (void *), linker);
    return growth_bytes > 0 ? growth_bytes / MEASURED_CYCLES : 0;
}
