/* Shots of any length, with duplicate frames, never stall the stream or delay a frame past the look-ahead. */
#include "support.h"

static void run_shots(const char *option_string)
{
    avdenoise_context *context = open_gray_context(option_string);
    static const int shot_lengths[] = {1, 9, 20, 2, 7, 36, 36, 5, 12};
    int pushed_count = 0, pulled_count = 0;
    avdenoise_frame frame;

    static const int repeat_counts[] = {1, 3, 8};
    for (size_t pass = 0; pass < sizeof repeat_counts / sizeof *repeat_counts; pass++) {
        int repeat_count = repeat_counts[pass];
        for (size_t shot = 0; shot < sizeof shot_lengths / sizeof *shot_lengths; shot++) {
            for (int i = 0; i < shot_lengths[shot] * repeat_count; i++) {
                Picture picture;
                frame = make_noisy_frame(&picture, pushed_count - i % repeat_count);
                frame.pts = pushed_count++;
                /* A change of the interlaced flag always ends a shot. */
                frame.flags = shot % 2 ? AVDENOISE_FRAME_INTERLACED : 0;
                CHECK_OK(avdenoise_push(context, &frame, NULL));
                while (avdenoise_pull_into(context, true, &frame) == AVDENOISE_OK)
                    CHECK(frame.pts == pulled_count++);
                CHECK(pushed_count - pulled_count <= (int)avdenoise_lookahead(context));
            }
        }
    }
    CHECK_OK(avdenoise_flush(context));
    while (avdenoise_pull(context, true, &frame) == AVDENOISE_OK) {
        CHECK(frame.pts == pulled_count++);
        avdenoise_buffer_free(&frame.buffer);
    }
    CHECK(pulled_count == pushed_count);
    avdenoise_close(&context);
}

void test_shots(void)
{
    run_shots("");
    run_shots("preset=veryfast");
    run_shots("preset=veryslow");
    run_shots("algo=nlmeans_hq:radius=8");
}
