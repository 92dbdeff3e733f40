/* Calls this library, rav1e and the static library built from other_rust_library.rs. */
#include <avdenoise.h>
#include <rav1e.h>
#include <stdio.h>

bool catch_test_panic(void);

int main(void)
{
    avdenoise_format format = {.width = 16, .height = 16, .depth = 8};
    avdenoise_context *context;
    if (avdenoise_open(NULL, &format, &context) != AVDENOISE_OK || !catch_test_panic())
        return 1;
    avdenoise_close(&context);
    printf("%s %s\n", avdenoise_version(), rav1e_version_short());
    return 0;
}
