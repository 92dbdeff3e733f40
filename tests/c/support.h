/* Assertion macros, and helpers for small noisy gray streams. */
#ifndef SUPPORT_H
#define SUPPORT_H

#include <avdenoise.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WIDTH = 32, HEIGHT = 24, MEAN_LEVEL = 120 };
#define NOISE_SIGMA 6.11

#define CHECK(condition) ((condition) ? (void)0 : fail_test(__FILE__, __LINE__, #condition))
#define CHECK_OK(call) CHECK((call) == AVDENOISE_OK)
/* `call` must return AVDENOISE_ERROR_<error>, with a message that contains `text`. */
#define CHECK_ERROR(call, error, text) \
    CHECK((call) == AVDENOISE_ERROR_##error && strstr(avdenoise_last_error(), text))
/* Resolves `name` in `library` at run time, as a function with the given parameter types. */
#define LOAD_FUNCTION(library, name, ...) (__extension__(int (*)(__VA_ARGS__)) dlsym(dlopen(library, RTLD_NOW), name))
#define CUDA_LIBRARY "libcuda.so.1"

typedef struct Picture {
    uint8_t pixels[HEIGHT][WIDTH];
} Picture;

extern const avdenoise_format gray_format;

/* From AddressSanitizer's runtime. */
size_t __sanitizer_get_current_allocated_bytes(void);

_Noreturn void fail_test(const char *file, int line, const char *condition);

/* Parses "key=value:key=value". */
avdenoise_options *parse_options(const char *option_string);
avdenoise_context *open_gray_context(const char *option_string);

/* Returns a sample around MEAN_LEVEL with a standard deviation of NOISE_SIGMA. */
uint8_t generate_noisy_sample(unsigned *seed);
avdenoise_frame wrap_picture(Picture *picture);
/* Fills `picture` with noise around MEAN_LEVEL. `index` is the seed, the pts and the tag. */
avdenoise_frame make_noisy_frame(Picture *picture, int index);
/* Returns the mean squared error of `picture` against MEAN_LEVEL. */
double compute_mse(const Picture *picture);

/* Pushes `frame`, discarding output frames until the context accepts it. */
void push_and_discard(avdenoise_context *context, avdenoise_frame *frame);

/* Denoises frames 0 to frame_count - 1, checks their order and MSE, and returns a hash of the output. */
uint64_t denoise_stream(avdenoise_context *context, int frame_count);

/* Makes the first GPU's primary context current. */
void activate_cuda_context(void);

/* Returns the heap growth per cycle of CUDA driver calls like those of one context, without the library. */
ptrdiff_t measure_cuda_driver_growth(void);

/* main.c runs one of these. */
void test_arguments(void);
void test_call_order(void);
void test_cpu_fallback(void);
void test_cuda_memory(void);
void test_cycles(void);
void test_float(void);
void test_fork(void);
void test_frames(void);
void test_grain_table(void);
void test_long_stream(void);
void test_lost_cuda(void);
void test_lost_vulkan(void);
void test_mock_cuda_cycles(void);
void test_no_device(void);
void test_shots(void);
void test_threads(void);
void test_vulkan_memory(void);
void test_vulkan_out_of_memory(void);

#endif
