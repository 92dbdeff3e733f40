/* A device failure mid-stream returns a descriptive error, never a corrupt frame or a hang. */
#include "support.h"

enum { FRAME_COUNT = 40, FAULT_FRAME = 24 };
enum { VK_SUCCESS = 0, VK_OUT_OF_HOST_MEMORY = -1, VK_OUT_OF_DEVICE_MEMORY = -2, VK_DEVICE_LOST = -4 };

static Picture expected_frames[FRAME_COUNT];

/* Returns the status that ends the stream. With a NULL `inject_fault`, it records `expected_frames`. */
static avdenoise_status run_stream(avdenoise_context *context, void (*inject_fault)(void))
{
    for (int pushed_count = 0, pulled_count = 0;;) {
        Picture noisy, denoised;
        avdenoise_frame in = make_noisy_frame(&noisy, pushed_count), out = wrap_picture(&denoised);
        avdenoise_status status =
            pushed_count < FRAME_COUNT ? avdenoise_push(context, &in, NULL) : avdenoise_flush(context);
        if (status == AVDENOISE_OK && pushed_count < FRAME_COUNT) {
            if (++pushed_count == FAULT_FRAME && inject_fault)
                inject_fault();
            continue;
        }
        if (status < 0 || (status = avdenoise_pull_into(context, true, &out)) != AVDENOISE_OK) {
            CHECK(status < 0 || pulled_count == FRAME_COUNT);
            return status;
        }
        if (!inject_fault)
            expected_frames[pulled_count] = denoised;
        CHECK(out.pts == pulled_count && !memcmp(&denoised, &expected_frames[pulled_count++], sizeof denoised));
    }
}

static void record_expected_frames(const char *option_string)
{
    avdenoise_context *context = open_gray_context(option_string);
    CHECK(run_stream(context, NULL) == AVDENOISE_FINISHED);
    avdenoise_close(&context);
}

static void check_failure(const char *option_string, void (*inject_fault)(void), avdenoise_status error,
                          const char *message)
{
    avdenoise_context *context = open_gray_context(option_string);
    Picture picture;
    avdenoise_frame frame = wrap_picture(&picture);
    CHECK(run_stream(context, inject_fault) == error && strstr(avdenoise_last_error(), message));
    CHECK(avdenoise_pull_into(context, true, &frame) == error && strstr(avdenoise_last_error(), message));
    CHECK(avdenoise_reset(context) == error);
    avdenoise_close(&context);
}

/* The caller replaces the Vulkan loader with programs/mock_vulkan_loader.c, and hides CUDA. */
static void set_vulkan_fault(const char *function, int success_count, int result)
{
    LOAD_FUNCTION("libvulkan.so.1", "set_vulkan_fault", const char *, int, int)(function, success_count, result);
}

static int successful_submit_count;

static void clear_fault(void) { set_vulkan_fault("", 0, 0); }
static void inject_submit_device_lost(void) { set_vulkan_fault("vkQueueSubmit", 0, VK_DEVICE_LOST); }
static void inject_wait_device_lost(void) { set_vulkan_fault("vkWaitSemaphores", 0, VK_DEVICE_LOST); }
static void inject_dropped_submit(void) { set_vulkan_fault("vkQueueSubmit", 0, VK_SUCCESS); }

static void inject_submit_out_of_memory(void)
{
    set_vulkan_fault("vkQueueSubmit", successful_submit_count, VK_OUT_OF_DEVICE_MEMORY);
}

static void check_recovery(const char *option_string)
{
    clear_fault();
    avdenoise_context *context = open_gray_context(option_string);
    CHECK(run_stream(context, clear_fault) == AVDENOISE_FINISHED);
    avdenoise_close(&context);
}

void test_lost_vulkan(void)
{
    /* Few kernels, since each device loss recompiles them. */
    const char *option_string = "algo=nlmeans:radius=1:h=12";
    record_expected_frames(option_string);
    check_failure(option_string, inject_submit_device_lost, AVDENOISE_ERROR_DEVICE, "the device was lost");
    clear_fault();
    check_failure(option_string, inject_wait_device_lost, AVDENOISE_ERROR_DEVICE, "the device was lost");
    clear_fault();
    check_failure(option_string, inject_dropped_submit, AVDENOISE_ERROR_DEVICE, "the device was lost");
    check_recovery(option_string);
}

void test_vulkan_out_of_memory(void)
{
    record_expected_frames("");
    /* Fails a batch at each of its submissions. */
    for (successful_submit_count = 0; successful_submit_count < 8; successful_submit_count++, clear_fault())
        check_failure("", inject_submit_out_of_memory, AVDENOISE_ERROR_MEMORY, "free some GPU memory");

    avdenoise_format large_format = gray_format;
    avdenoise_context *context;
    large_format.width = large_format.height = 1024;
    for (int success_count = 0; success_count < 4; success_count++) {
        int result = success_count % 2 ? VK_OUT_OF_HOST_MEMORY : VK_OUT_OF_DEVICE_MEMORY;
        set_vulkan_fault("vkAllocateMemory", success_count, result);
        CHECK_ERROR(avdenoise_open(NULL, &large_format, &context), MEMORY, "free some GPU memory");
    }
    check_recovery("");
}

/* A kernel that traps invalidates the primary context, as a fault in another library's kernel would. */
static void inject_cuda_trap(void)
{
    const char *ptx = ".version 7.0\n.target sm_50\n.address_size 64\n.entry stop() { trap; }";
    void *module, *kernel;
    activate_cuda_context();
    CHECK(!LOAD_FUNCTION(CUDA_LIBRARY, "cuModuleLoadData", void **, const char *)(&module, ptx));
    CHECK(!LOAD_FUNCTION(CUDA_LIBRARY, "cuModuleGetFunction", void **, void *, const char *)(&kernel, module, "stop"));
    CHECK(!LOAD_FUNCTION(CUDA_LIBRARY, "cuLaunchKernel", void *, int, int, int, int, int, int, int, void *, void *,
                         void *)(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL));
    CHECK(LOAD_FUNCTION(CUDA_LIBRARY, "cuCtxSynchronize", void)());
}

void test_lost_cuda(void)
{
    record_expected_frames("device=cuda");
    check_failure("device=cuda", inject_cuda_trap, AVDENOISE_ERROR_DEVICE, "the device was lost");
    /* The CUDA error is sticky, so device=auto must fall back to Vulkan. */
    avdenoise_context *context = open_gray_context("");
    CHECK(strstr(avdenoise_device_name(context), "Vulkan"));
    denoise_stream(context, 3);
    avdenoise_close(&context);
}
