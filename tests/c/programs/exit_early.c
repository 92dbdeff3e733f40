/* Exits with a context open and frames in flight, as a caller does on a fatal error. */
#include "../support.h"

int main(int argc, char **argv)
{
    CHECK(argc == 3);
    avdenoise_context *context = open_gray_context(argv[1]);
    for (int index = 0; index < atoi(argv[2]); index++) {
        Picture picture;
        avdenoise_frame frame = make_noisy_frame(&picture, index);
        push_and_discard(context, &frame);
    }
    return EXIT_SUCCESS;
}
