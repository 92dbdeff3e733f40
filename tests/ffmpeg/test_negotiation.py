"""With strength=0 the filter is as good as absent, whatever FFmpeg negotiates around it."""

import os
import random
import re
from collections.abc import Sequence

import numpy as np
import pytest

from clips import Clip, Layout
from ffmpeg_runner import FFmpeg, make_chain_job

SOURCE_FORMATS = ["yuv420p", "yuvj420p", "yuv422p10le", "yuva444p", "nv12", "gray", "gbrp", "gbrap10le"]
CHAIN_FILTERS = [
    "null",
    "hflip",
    "crop=32:16",
    "scale",
    "scale=48:32",
    "scale=out_range=full",
    "scale=out_color_matrix=bt709",
    "setparams=range=pc",
    "setparams=colorspace=bt709",
    "colorkey=red:0.3",
    "colorize",
    "pad=64:48",
    "format=yuv444p",
    "format=yuva420p",
    "format=gbrp",
]
REFERENCE_FILTERS = ["null", "setparams=range=pc", "setparams=range=tv:colorspace=bt470bg"]
# The samples in a pixel, their depth and their shift.
PACKED_FORMATS = {
    **dict.fromkeys(["rgb24", "bgr24"], (3, 8, 0)),
    **dict.fromkeys(["rgba", "bgra", "argb"], (4, 8, 0)),
    **dict.fromkeys(["yuyv422", "uyvy422", "yvyu422"], (2, 8, 0)),
    "rgb48le": (3, 16, 0),
    "rgba64le": (4, 16, 0),
    "y210le": (2, 10, 6),
}
FRAME_INFO = re.compile(r" fmt:(\w+) .*?color_range:(\w+) color_space:(\w+)", re.DOTALL)
PASS_THROUGH = "avdenoise=algo=nlmeans:radius=0:strength=0"
# Makes pictures of any format comparable.
TO_COMMON_FORMAT = "scale=48:32:out_range=pc:out_color_matrix=bt709:flags=bilinear+accurate_rnd,format=yuva444p16le"
# In 8-bit units. A conversion at another depth, or from planar and not packed RGB, rounds differently.
MAX_MEAN_DIFFERENCE = 2
CHAIN_COUNT = int(os.environ.get("AVDENOISE_CHAIN_COUNT", "12"))


def generate_graphs(generator: random.Random) -> tuple[str, str]:
    """Returns a graph with the filter, and the same with null."""
    has_depth = generator.random() < 0.5
    # After depth, FFmpeg may convert at another link or to another range, which these two filters would expose.
    later_filters = [name for name in CHAIN_FILTERS if not (has_depth and name.startswith(("setparams", "colorize")))]
    before, after = (generator.choices(names, k=generator.randint(0, 3)) for names in (CHAIN_FILTERS, later_filters))
    denoise = PASS_THROUGH + ":depth=16" * has_depth
    alternatives = [denoise, "null"]
    if generator.random() < 0.4:
        split = f"split[main][copy];[copy]{generator.choice(REFERENCE_FILTERS)}"
        alternatives = [f"{split}[ref];[main][ref]{denoise}:ref=1", "null"]
    with_filter, with_null = (",".join([*before, middle, *after]) for middle in alternatives)
    return with_filter, with_null


def write_source(ffmpeg: FFmpeg, pixel_format: str) -> list[str]:
    """Returns the arguments for an input with gradients in every component."""
    y, x = np.mgrid[:32, :48]
    planes = np.array([200 - 4 * y, 40 + x + y, 80 + 3 * x, 255 - 2 * x], np.uint8)
    (ffmpeg.directory / "gradients.raw").write_bytes(planes.tobytes())
    raw_format = ["-f", "rawvideo", "-s", "48x32", "-pix_fmt"]
    ffmpeg.run(*raw_format, "gbrap", "-i", "gradients.raw", *raw_format, pixel_format, f"{pixel_format}.raw")
    return [*raw_format, pixel_format, "-i", f"{pixel_format}.raw"]


def run_graphs(ffmpeg: FFmpeg, source: list[str], graphs: Sequence[str]) -> list[tuple[np.ndarray, tuple]]:
    """Returns each graph's samples, and whether it has alpha, whether it is full range, and its matrix."""
    arguments = []
    for index, graph in enumerate(graphs):
        arguments += ["-filter_complex", f"[0]{graph},showinfo@{index},{TO_COMMON_FORMAT}[out{index}]"]
        arguments += ["-map", f"[out{index}]", "-f", "rawvideo", f"{index}.raw"]
    log = ffmpeg.run_with_log("-filter_complex_threads", "1", *source, *arguments)
    results = []
    for index in range(len(graphs)):
        lines = "\n".join(line for line in log.splitlines() if f"showinfo@{index} " in line)
        name, colour_range, matrix = FRAME_INFO.search(lines).groups()
        has_alpha = bool(re.match("yuva|gbrap|ya|argb|abgr|rgba|bgra|vuya|ayuv|uyva", name))
        is_yuv = not re.search("rgb|bgr|gbr|gray", name)
        properties = (has_alpha, is_yuv and (colour_range == "pc" or "yuvj" in name), matrix if is_yuv else "")
        results.append((np.fromfile(ffmpeg.directory / f"{index}.raw", "<u2").reshape(4, -1) / 257, properties))
    return results


def assert_equivalent(ffmpeg: FFmpeg, pixel_format: str, graph_pairs: list[tuple[str, str]]) -> None:
    failures, source = [], write_source(ffmpeg, pixel_format)
    for with_filter, with_null in graph_pairs:
        (samples, properties), (expected_samples, expected_properties) = run_graphs(
            ffmpeg, source, [with_filter, with_null]
        )
        difference = np.abs(samples - expected_samples).mean(axis=1).max()
        if properties != expected_properties or difference > MAX_MEAN_DIFFERENCE:
            failures.append(f"{with_filter}: {properties}, expected {expected_properties}; differs by {difference:.1f}")
    assert not failures, "\n".join(failures)


@pytest.mark.parametrize("pixel_format", SOURCE_FORMATS)
def test_random_chains_match_null(ffmpeg: FFmpeg, pixel_format: str) -> None:
    generator = random.Random(pixel_format)
    assert_equivalent(ffmpeg, pixel_format, [generate_graphs(generator) for _ in range(CHAIN_COUNT)])


@pytest.mark.smoke
def test_reference_does_not_convert_the_main_input(ffmpeg: FFmpeg) -> None:
    references = ["setparams=range=pc:colorspace=bt709", "extractplanes=y"]
    graphs = [
        f"split[a][b];[b]{ref}[ref];[main][ref]{PASS_THROUGH}:ref=1[end];[a]scale[main];[end]null" for ref in references
    ]
    assert_equivalent(ffmpeg, "yuv420p", [(graph, "scale") for graph in graphs])


def test_packed_formats_lose_nothing(ffmpeg: FFmpeg) -> None:
    """Not for FFmpeg 7.1, whose own conversion changes the alpha of rgba."""
    generator, jobs, expected = np.random.default_rng(0), {}, {}
    for name, (sample_count, depth, shift) in PACKED_FORMATS.items():
        samples = generator.integers(0, 1 << depth, 32 * 16 * sample_count) << shift
        expected[name] = samples.astype("u1" if depth == 8 else "<u2").tobytes()
        jobs[name] = make_chain_job(Clip(Layout(name), 32, 16, [expected[name]]), PASS_THROUGH, "-pix_fmt", name)
    for name, output in ffmpeg.run_jobs(jobs, allow_conversion=True).items():
        assert output.frames == [expected[name]], name
