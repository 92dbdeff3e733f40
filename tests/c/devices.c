/* Errors and warnings when devices are missing. The caller hides them through environment variables. */
#include "support.h"

static void record_warning(void *warning, int32_t level, const char *message)
{
    CHECK(level == AVDENOISE_LOG_WARNING || level == AVDENOISE_LOG_INFO);
    if (level == AVDENOISE_LOG_WARNING)
        snprintf(warning, BUFSIZ, "%s", message);
}

static avdenoise_status try_open(const char *option_string, char warning[BUFSIZ])
{
    avdenoise_options *options = parse_options(option_string);
    avdenoise_context *context = NULL;
    *warning = 0;
    CHECK_OK(avdenoise_options_set_log(options, record_warning, warning));
    avdenoise_status status = avdenoise_open(options, &gray_format, &context);
    CHECK(!context == (status < 0));
    if (context)
        denoise_stream(context, 1);
    avdenoise_close(&context);
    avdenoise_options_free(&options);
    return status;
}

void test_no_device(void)
{
    char warning[BUFSIZ];
    CHECK_ERROR(try_open("", warning), DEVICE, "no device can be used");
    CHECK_ERROR(try_open("device=cuda", warning), DEVICE, "cuda");
    CHECK_ERROR(try_open("device=vulkan", warning), DEVICE, "install the GPU's Vulkan driver");
    CHECK_ERROR(try_open("device=cpu", warning), DEVICE, "install lavapipe");
    CHECK_ERROR(try_open("device=metal", warning), DEVICE, "needs macOS");
    CHECK_ERROR(try_open("device=dx12", warning), DEVICE, "needs Windows");
}

void test_cpu_fallback(void)
{
    char warning[BUFSIZ];
    CHECK_OK(try_open("", warning));
    CHECK(strstr(warning, "on the CPU"));
    CHECK_OK(try_open("device=cpu", warning));
    CHECK(!*warning);
    CHECK_ERROR(try_open("device=cpu:gpu=7", warning), DEVICE, "no gpu=7; valid indices are 0 to 0");
}
