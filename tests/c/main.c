/* Runs the test that argv[1] names, and checks that the library did not modify the environment. */
#include "support.h"

extern char **environ;

static const struct {
    const char *name;
    void (*run)(void);
} tests[] = {
    {"arguments", test_arguments},
    {"call_order", test_call_order},
    {"cpu_fallback", test_cpu_fallback},
    {"cuda_memory", test_cuda_memory},
    {"cycles", test_cycles},
    {"float", test_float},
    {"fork", test_fork},
    {"frames", test_frames},
    {"grain_table", test_grain_table},
    {"long_stream", test_long_stream},
    {"lost_cuda", test_lost_cuda},
    {"lost_vulkan", test_lost_vulkan},
    {"mock_cuda_cycles", test_mock_cuda_cycles},
    {"no_device", test_no_device},
    {"shots", test_shots},
    {"threads", test_threads},
    {"vulkan_memory", test_vulkan_memory},
    {"vulkan_out_of_memory", test_vulkan_out_of_memory},
};

static uint64_t hash_environment(void)
{
    uint64_t hash = 0;
    for (char **variable = environ; *variable; variable++)
        for (const char *character = *variable; *character; character++)
            hash = hash * 1099511628211u + *character;
    return hash;
}

int main(int argc, char **argv)
{
    uint64_t environment_hash = hash_environment();
    for (size_t i = 0; argc == 2 && i < sizeof tests / sizeof *tests; i++) {
        if (!strcmp(argv[1], tests[i].name)) {
            tests[i].run();
            CHECK(hash_environment() == environment_hash);
            return EXIT_SUCCESS;
        }
    }
    fail_test(__FILE__, __LINE__, "argv[1] must be the name of a test");
}
