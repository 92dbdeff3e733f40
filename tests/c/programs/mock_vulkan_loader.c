/* Wraps the Vulkan loader at REAL_LOADER, and injects a fault into one device function on request. */
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>

typedef void (*Function)(void);
typedef Function (*GetProcAddr)(void *, const char *);

typedef struct {
    int type;
    const void *next;
    uint32_t wait_count;
    const void *waits, *stages;
    uint32_t command_count;
    const void *commands;
    uint32_t signal_count;
    const void *signals;
} SubmitInfo;

static const char *_Atomic fault_function = "";
static atomic_int fault_result, remaining_successes;

/* `function` succeeds `success_count` more times, and then always returns `result`. */
int set_vulkan_fault(const char *function, int success_count, int result)
{
    fault_function = "";
    remaining_successes = success_count;
    fault_result = result;
    fault_function = function;
    return 0;
}

static int should_fail(const char *function)
{
    return !strcmp(function, fault_function) && remaining_successes-- <= 0;
}

static GetProcAddr real_get_device_proc_addr;
static int (*real_submit)(void *, uint32_t, const void *, uint64_t);
static int (*real_wait)(void *, const void *, uint64_t);
static int (*real_allocate)(void *, const void *, const void *, void *);

/* With a fault_result of VK_SUCCESS, it skips the commands but signals completion, as a driver may after a reset. */
static int mock_submit(void *queue, uint32_t count, const SubmitInfo *submit_info, uint64_t fence)
{
    if (!should_fail("vkQueueSubmit"))
        return real_submit(queue, count, submit_info, fence);
    SubmitInfo cancelled = *submit_info;
    cancelled.command_count = 0;
    return fault_result ? fault_result : real_submit(queue, 1, &cancelled, fence);
}

static int mock_wait(void *device, const void *wait_info, uint64_t timeout)
{
    if (!should_fail("vkWaitSemaphores"))
        return real_wait(device, wait_info, timeout);
    /* A lost device no longer executes commands, so let them finish first. */
    real_wait(device, wait_info, UINT64_MAX);
    return fault_result;
}

static int mock_allocate(void *device, const void *allocate_info, const void *allocator, void *memory)
{
    return should_fail("vkAllocateMemory") ? fault_result : real_allocate(device, allocate_info, allocator, memory);
}

#define INTERCEPT(function, saved, mock) \
    if (!strcmp(name, function))         \
        return saved = (__typeof__(saved))real, (Function)mock

static Function mock_get_device_proc_addr(void *device, const char *name)
{
    Function real = real_get_device_proc_addr(device, name);
    INTERCEPT("vkQueueSubmit", real_submit, mock_submit);
    INTERCEPT("vkWaitSemaphores", real_wait, mock_wait);
    INTERCEPT("vkAllocateMemory", real_allocate, mock_allocate);
    return real;
}

Function vkGetInstanceProcAddr(void *instance, const char *name)
{
    void *loader = dlopen(REAL_LOADER, RTLD_NOW);
    GetProcAddr get_proc_addr = __extension__(GetProcAddr) dlsym(loader, "vkGetInstanceProcAddr");
    Function real = get_proc_addr(instance, name);
    INTERCEPT("vkGetDeviceProcAddr", real_get_device_proc_addr, mock_get_device_proc_addr);
    return real;
}
