/* When the grain table is written, and which segments a second context preserves. */
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support.h"

#define TABLE_PATH "tables/grain.tbl"

enum { FRAME_TICKS = 10000000 / 25 };

/*
 * Returns the segment count and sets *last_start. The segments must partition 0 to INT64_MAX, and several must be
 * preceded by one of zero duration, which is not counted.
 */
static int read_segments(int64_t *last_start)
{
    FILE *file = fopen(TABLE_PATH, "r");
    char line[BUFSIZ];
    int64_t previous_end = 0, end;
    int segment_count = 0;
    bool has_summary = false;
    CHECK(file && fgets(line, sizeof line, file) && !strcmp(line, "filmgrn1\n"));
    while (fgets(line, sizeof line, file)) {
        if (!segment_count && !has_summary && !strncmp(line, "E 0 0 ", 6)) {
            has_summary = true;
        } else if (sscanf(line, "E %" SCNd64 " %" SCNd64, last_start, &end) == 2) {
            CHECK(*last_start == previous_end && end > previous_end);
            previous_end = end, segment_count++;
        }
    }
    fclose(file);
    CHECK(!segment_count || previous_end == INT64_MAX);
    CHECK(has_summary == (segment_count > 1));
    return segment_count;
}

/* Denoises four frames from `first_pts` on, and does not flush. */
static avdenoise_context *start_stream(int first_pts)
{
    avdenoise_context *context = open_gray_context("radius=0:sigma=6:grain_table=" TABLE_PATH);
    for (int index = 0; index < 4; index++) {
        Picture picture;
        avdenoise_frame frame = make_noisy_frame(&picture, index);
        frame.pts += first_pts;
        CHECK_OK(avdenoise_push(context, &frame, NULL));
        CHECK_OK(avdenoise_pull_into(context, true, &frame));
    }
    return context;
}

void test_grain_table(void)
{
    avdenoise_options *options = parse_options("grain_table=" TABLE_PATH);
    avdenoise_format no_time_base = {.width = WIDTH, .height = HEIGHT, .depth = 8};
    avdenoise_context *context;
    int64_t start;
    CHECK_ERROR(avdenoise_open(options, &gray_format, &context), IO, TABLE_PATH);
    CHECK(!mkdir("tables", 0700));
    CHECK_ERROR(avdenoise_open(options, &no_time_base, &context), ARGUMENT, "time base");
    avdenoise_options_free(&options);

    context = start_stream(100);
    CHECK(access(TABLE_PATH, F_OK));
    avdenoise_close(&context);
    CHECK(read_segments(&start) == 1);

    context = start_stream(104);
    CHECK_OK(avdenoise_flush(context));
    CHECK(read_segments(&start) == 2 && start == 3 * FRAME_TICKS + FRAME_TICKS / 2);
    avdenoise_close(&context);
    CHECK(read_segments(&start) == 2);

    /* An earlier pts starts a new table. */
    context = start_stream(0);
    CHECK_OK(avdenoise_reset(context));
    CHECK(read_segments(&start) == 1);
    avdenoise_close(&context);

    context = start_stream(4);
    CHECK(!unlink(TABLE_PATH) && !rmdir("tables"));
    CHECK_ERROR(avdenoise_flush(context), IO, TABLE_PATH);
    /* The error persists until a write succeeds. */
    CHECK_ERROR(avdenoise_reset(context), IO, TABLE_PATH);
    CHECK(!mkdir("tables", 0700));
    CHECK_OK(avdenoise_reset(context));
    CHECK(read_segments(&start) == 2);
    avdenoise_close(&context);

    /* A context that outputs no frame keeps the table. */
    context = open_gray_context("grain_table=" TABLE_PATH);
    avdenoise_close(&context);
    CHECK(read_segments(&start) == 2);

    /* Of two streams at one time, the second to write fails, instead of replacing the first's table. */
    avdenoise_context *other_context = start_stream(0);
    context = start_stream(8);
    CHECK_OK(avdenoise_save_grain_table(context));
    CHECK_ERROR(avdenoise_save_grain_table(other_context), IO, "another stream");
    avdenoise_close(&context);
    avdenoise_close(&other_context);
    CHECK(read_segments(&start) == 3);
    CHECK(!unlink(TABLE_PATH) && !rmdir("tables"));
}
