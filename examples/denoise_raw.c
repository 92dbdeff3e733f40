/*
 * Denoises raw 8-bit 4:2:0 video from standard input to standard output.
 *
 *     cc denoise_raw.c $(pkg-config --cflags --libs avdenoise) -o denoise_raw
 *     ./denoise_raw 1920 1080 <noisy.yuv >denoised.yuv
 */
#include <avdenoise.h>
#include <stdio.h>
#include <stdlib.h>

static void exit_with_error(const char *message)
{
    fprintf(stderr, "denoise_raw: %s\n", message);
    exit(EXIT_FAILURE);
}

static avdenoise_status check_status(avdenoise_status status)
{
    if (status < 0)
        exit_with_error(avdenoise_last_error());
    return status;
}

static size_t get_plane_size(uint32_t luma_size, int plane)
{
    return plane ? (luma_size + 1) / 2 : luma_size;
}

static bool read_frame(avdenoise_frame *frame)
{
    for (int plane = 0; plane < 3; plane++)
        for (size_t y = 0; y < get_plane_size(frame->height, plane); y++)
            if (!fread(frame->data[plane] + y * frame->stride[plane], get_plane_size(frame->width, plane), 1, stdin))
                return false;
    return true;
}

/* Writes the next denoised frame; returns false if none is ready. */
static bool write_frame(avdenoise_context *context, bool wait)
{
    avdenoise_frame frame;
    if (check_status(avdenoise_pull(context, wait, &frame)) != AVDENOISE_OK)
        return false;
    for (int plane = 0; plane < 3; plane++)
        for (size_t y = 0; y < get_plane_size(frame.height, plane); y++)
            if (!fwrite(frame.data[plane] + y * frame.stride[plane], get_plane_size(frame.width, plane), 1, stdout))
                exit_with_error("cannot write to standard output");
    avdenoise_buffer_free(&frame.buffer);
    return true;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        exit_with_error("usage: denoise_raw WIDTH HEIGHT <noisy.yuv >denoised.yuv");
    avdenoise_format format = {.width = atoi(argv[1]), .height = atoi(argv[2]), .model = AVDENOISE_MODEL_YUV,
                               .depth = 8, .log2_chroma_w = 1, .log2_chroma_h = 1};
    avdenoise_context *context;
    check_status(avdenoise_open(NULL, &format, &context));

    avdenoise_frame frame;
    check_status(avdenoise_frame_alloc(context, &frame));
    while (read_frame(&frame)) {
        while (check_status(avdenoise_push(context, &frame, NULL)) == AVDENOISE_AGAIN)
            write_frame(context, true);
        while (write_frame(context, false))
            continue;
        check_status(avdenoise_frame_alloc(context, &frame));
    }
    avdenoise_buffer_free(&frame.buffer);

    check_status(avdenoise_flush(context));
    while (write_frame(context, true))
        continue;
    avdenoise_close(&context);
    return fflush(stdout) ? EXIT_FAILURE : EXIT_SUCCESS;
}
