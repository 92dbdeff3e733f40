// Denoises a generated gray clip in caller-owned memory, and prints the noise before and after.
//
//     cmake -B build && cmake --build build && build/measure_noise
#include <avdenoise.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <memory>
#include <random>
#include <stdexcept>
#include <vector>

namespace {

constexpr uint32_t width = 160, height = 120;
constexpr int frame_count = 12;
constexpr double mean = 120, sigma = 6;

struct Deleter {
    void operator()(avdenoise_options *options) const { avdenoise_options_free(&options); }
    void operator()(avdenoise_context *context) const { avdenoise_close(&context); }
};

avdenoise_status check_status(avdenoise_status status)
{
    if (status < 0)
        throw std::runtime_error(avdenoise_last_error());
    return status;
}

std::unique_ptr<avdenoise_context, Deleter> open_denoiser()
{
    std::unique_ptr<avdenoise_options, Deleter> options(avdenoise_options_new());
    check_status(avdenoise_options_set(options.get(), "preset", "fast"));
    auto log_message = [](void *, int32_t, const char *message) { std::fprintf(stderr, "%s\n", message); };
    check_status(avdenoise_options_set_log(options.get(), log_message, nullptr));

    avdenoise_format format{};
    format.width = width;
    format.height = height;
    format.model = AVDENOISE_MODEL_GRAY;
    format.depth = 8;
    avdenoise_context *context;
    check_status(avdenoise_open(options.get(), &format, &context));
    return std::unique_ptr<avdenoise_context, Deleter>(context);
}

avdenoise_frame wrap_pixels(std::vector<uint8_t> &pixels)
{
    avdenoise_frame frame{};
    frame.data[0] = pixels.data();
    frame.stride[0] = frame.width = width;
    frame.height = height;
    return frame;
}

bool report_next_frame(avdenoise_context *context)
{
    std::vector<uint8_t> pixels(width * height);
    avdenoise_frame frame = wrap_pixels(pixels);
    if (check_status(avdenoise_pull_into(context, true, &frame)) != AVDENOISE_OK)
        return false;
    double squared_error = 0;
    for (uint8_t pixel : pixels)
        squared_error += (pixel - mean) * (pixel - mean);
    std::printf("frame %d: noise %.2f before, %.2f after\n", int(frame.pts), frame.sigma[0],
                std::sqrt(squared_error / pixels.size()));
    return true;
}

} // namespace

int main()
try {
    auto context = open_denoiser();
    std::mt19937 generator;
    std::normal_distribution<> distribution(mean, sigma);
    std::vector<uint8_t> pixels(width * height);
    for (int index = 0; index < frame_count; index++) {
        std::generate(pixels.begin(), pixels.end(), [&] { return std::lround(distribution(generator)); });
        avdenoise_frame frame = wrap_pixels(pixels);
        frame.pts = index;
        while (check_status(avdenoise_push(context.get(), &frame, nullptr)) == AVDENOISE_AGAIN)
            report_next_frame(context.get());
    }
    check_status(avdenoise_flush(context.get()));
    while (report_next_frame(context.get()))
        continue;
} catch (const std::exception &error) {
    std::fprintf(stderr, "measure_noise: %s\n", error.what());
    return 1;
}
