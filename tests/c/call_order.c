/* Valid and invalid call sequences; a reset restores the initial state after each. */
#include "support.h"

static void check_flush_states(avdenoise_context *context)
{
    Picture picture;
    avdenoise_frame in = make_noisy_frame(&picture, 0), out;

    CHECK(avdenoise_pull(context, true, &out) == AVDENOISE_AGAIN);
    CHECK_OK(avdenoise_flush(context));
    CHECK(avdenoise_pull(context, true, &out) == AVDENOISE_FINISHED);
    CHECK_OK(avdenoise_reset(context));

    CHECK_OK(avdenoise_push(context, &in, NULL));
    CHECK(avdenoise_pull(context, true, &out) == AVDENOISE_AGAIN);
    CHECK_OK(avdenoise_flush(context));
    CHECK_OK(avdenoise_flush(context));
    CHECK_ERROR(avdenoise_push(context, &in, NULL), STATE, "reset it");
    CHECK_OK(avdenoise_pull(context, true, &out));
    avdenoise_buffer_free(&out.buffer);
    CHECK(avdenoise_pull(context, true, &out) == AVDENOISE_FINISHED);
    CHECK(avdenoise_pull(context, false, &out) == AVDENOISE_FINISHED);
}

static void push_until_full(avdenoise_context *context)
{
    Picture picture;
    avdenoise_status status = AVDENOISE_OK;
    for (int index = 0; status == AVDENOISE_OK; index++) {
        avdenoise_frame frame = make_noisy_frame(&picture, 1000 + index);
        status = avdenoise_push(context, &frame, NULL);
        CHECK(index < 100);
    }
    CHECK(status == AVDENOISE_AGAIN);
}

static void check_lookahead_bound(avdenoise_context *context)
{
    Picture picture;
    avdenoise_frame frame;
    for (uint32_t index = 0; avdenoise_pull(context, true, &frame) != AVDENOISE_OK; index++) {
        CHECK(index <= avdenoise_lookahead(context));
        frame = make_noisy_frame(&picture, index);
        CHECK_OK(avdenoise_push(context, &frame, NULL));
    }
    CHECK(frame.pts == 0);
    avdenoise_buffer_free(&frame.buffer);
}

void test_call_order(void)
{
    avdenoise_context *context = open_gray_context("");
    uint64_t expected_hash = denoise_stream(context, 30);

    void (*const scenarios[])(avdenoise_context *) = {check_flush_states, push_until_full, check_lookahead_bound};
    for (size_t i = 0; i < sizeof scenarios / sizeof *scenarios; i++) {
        CHECK_OK(avdenoise_reset(context));
        scenarios[i](context);
        CHECK_OK(avdenoise_reset(context));
        CHECK(denoise_stream(context, 30) == expected_hash);
    }

    CHECK_OK(avdenoise_reset(context));
    push_until_full(context);
    avdenoise_close(&context);
}
