/* Loads, uses and unloads the shared library on threads that then exit, and exits with a context open. */
#include <avdenoise.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(condition) ((condition) ? (void)0 : (fputs("failed: " #condition "\n", stderr), _Exit(EXIT_FAILURE)))
#define LOAD_FUNCTION(name) (__extension__(__typeof__(name) *) dlsym(library, #name))

static const char *library_path;
static avdenoise_context *context;

static void *use_library(void *keep_open)
{
    void *library = dlopen(library_path, RTLD_NOW);
    CHECK(library);
    uint8_t pixels[64 * 64] = {0};
    avdenoise_format format = {.width = 64, .height = 64, .depth = 8};
    avdenoise_frame frame = {.data = {pixels}, .stride = {64}, .width = 64, .height = 64};

    /* Sets the thread-local error message, whose destructor runs at thread exit, after dlclose(). */
    CHECK(LOAD_FUNCTION(avdenoise_flush)(NULL) == AVDENOISE_ERROR_ARGUMENT);
    CHECK(LOAD_FUNCTION(avdenoise_open)(NULL, &format, &context) == AVDENOISE_OK);
    CHECK(LOAD_FUNCTION(avdenoise_push)(context, &frame, NULL) == AVDENOISE_OK);
    CHECK(LOAD_FUNCTION(avdenoise_flush)(context) == AVDENOISE_OK);
    CHECK(LOAD_FUNCTION(avdenoise_pull_into)(context, true, &frame) == AVDENOISE_OK);
    if (!keep_open)
        LOAD_FUNCTION(avdenoise_close)(&context);
    CHECK(!dlclose(library));
    return NULL;
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    library_path = argv[1];
    for (int iteration = 0; iteration < 3; iteration++) {
        pthread_t thread;
        CHECK(!pthread_create(&thread, NULL, use_library, iteration == 2 ? &thread : NULL));
        CHECK(!pthread_join(thread, NULL));
    }
    return EXIT_SUCCESS;
}
