/* A forked child never waits for its parent's driver threads. */
#include <sys/wait.h>
#include <unistd.h>

#include "support.h"

static void run_in_child(void (*run)(void))
{
    enum { TIMEOUT_SECONDS = 120 };
    int status;
    pid_t child = fork();
    CHECK(child >= 0);
    if (!child) {
        alarm(TIMEOUT_SECONDS);
        run();
        _exit(EXIT_SUCCESS);
    }
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static void denoise_frames(void)
{
    avdenoise_context *context = open_gray_context("device=cpu:algo=nlmeans:radius=1:h=12");
    denoise_stream(context, 3);
    avdenoise_close(&context);
}

static void check_open_is_refused(void)
{
    avdenoise_options *options = parse_options("device=cpu");
    avdenoise_context *context;
    CHECK_ERROR(avdenoise_open(options, &gray_format, &context), DEVICE, "fork()");
}

void test_fork(void)
{
    run_in_child(denoise_frames);
    denoise_frames();
    run_in_child(check_open_is_refused);
    denoise_frames();
}
