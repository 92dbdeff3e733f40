"""Pixel formats, sizes and strides, with automatic conversion disabled."""

import re
from dataclasses import replace

import numpy as np
import pytest

from clips import GRAY, YUV420P, YUV444P, Clip, Layout, assert_denoised, find_unchanged_frames, make_noisy_clip
from ffmpeg_runner import NLMEANS_FILTER, FFmpeg, Output, make_chain_job

SUPPORTED_FORMATS = re.compile(
    r"(gray|gbra?p|yuv[aj]?4\d\dp)((9|1[0246])(msb)?le)?|nv(12|16|21|24|42|20le)|p[024]1[026]le"
)
COMMON_FORMATS = {"yuv420p", "nv12", "p010le"}
SIZES = [(1, 1), (2, 2), (1, 9), (9, 1), (7, 5), (131, 67)]
YUV444_CLIP = make_noisy_clip(3, YUV444P, 45, 31)


@pytest.fixture(scope="module")
def layouts(ffmpeg: FFmpeg) -> list[Layout]:
    """Every supported pixel format that this release of FFmpeg has."""
    return [
        Layout(
            name=entry["name"],
            depth=entry["components"][0]["bit_depth"],
            component_count=entry["nb_components"],
            log2_chroma=(entry.get("log2_chroma_w", 0), entry.get("log2_chroma_h", 0)),
            semi_planar=entry["name"].startswith(("nv", "p")),
            high_aligned=entry["name"].startswith("p") or "msb" in entry["name"],
        )
        for entry in ffmpeg.probe("-show_pixel_formats")["pixel_formats"]
        if SUPPORTED_FORMATS.fullmatch(entry["name"])
    ]


def check_formats(ffmpeg: FFmpeg, layouts: list[Layout]) -> None:
    clips = {layout.name: make_noisy_clip(3, layout, 37, 27) for layout in layouts}
    outputs = ffmpeg.run_jobs(
        {name: make_chain_job(clip, f"{NLMEANS_FILTER}:enable='lt(n,2)',format={name}") for name, clip in clips.items()}
    )
    for name, clip in clips.items():
        print(name)  # identifies the failing format in pytest's captured output
        frames = outputs[name].frames
        assert find_unchanged_frames(frames, clip) == [2]
        planes = clip.unpack_planes(frames[0])
        assert_denoised(planes)
        assert np.array_equal(planes[3:], clip.unpack_planes(clip.frames[0])[3:]), "alpha changed"


@pytest.mark.smoke
def test_common_formats(ffmpeg: FFmpeg, layouts: list[Layout]) -> None:
    common = [layout for layout in layouts if layout.name in COMMON_FORMATS]
    assert len(common) == len(COMMON_FORMATS)
    check_formats(ffmpeg, common)


def test_other_formats(ffmpeg: FFmpeg, layouts: list[Layout]) -> None:
    others = [layout for layout in layouts if layout.name not in COMMON_FORMATS]
    assert len(others) >= 60
    check_formats(ffmpeg, others)


@pytest.fixture(scope="module")
def outputs(ffmpeg: FFmpeg) -> dict[str, Output]:
    def slice_clip(rows: slice, columns: slice, width: int, height: int) -> Clip:
        planes = [[plane[rows, columns] for plane in YUV444_CLIP.unpack_planes(frame)] for frame in YUV444_CLIP.frames]
        return replace(YUV444_CLIP, width=width, height=height, frames=[YUV444P.pack(p) for p in planes])

    still = make_noisy_clip(1, GRAY)
    (ffmpeg.directory / "still.raw").write_bytes(still.frames[0])
    ffmpeg.run("-f", "rawvideo", "-pix_fmt", "gray", "-s", "32x24", "-i", "still.raw", "in.png")

    jobs = {
        "crop": make_chain_job(YUV444_CLIP, f"crop=33:21:5:3,{NLMEANS_FILTER}"),
        "crop expected": make_chain_job(slice_clip(slice(3, 24), slice(5, 38), 33, 21), NLMEANS_FILTER),
        "vflip": make_chain_job(YUV444_CLIP, f"vflip,{NLMEANS_FILTER}"),
        "vflip expected": make_chain_job(slice_clip(slice(None, None, -1), slice(None), 45, 31), NLMEANS_FILTER),
        "in-place": make_chain_job(YUV444_CLIP, f"{NLMEANS_FILTER},pad=49:35:2:2,crop=45:31:2:2"),
        "baseline": make_chain_job(YUV444_CLIP, NLMEANS_FILTER),
        "still": make_chain_job(["-i", "in.png"], NLMEANS_FILTER),
    }
    for width, height in SIZES:
        jobs[f"{width}x{height}"] = make_chain_job(make_noisy_clip(3, YUV420P, width, height), NLMEANS_FILTER)
    return ffmpeg.run_jobs(jobs)


@pytest.mark.parametrize("upstream_filter", ["crop", "vflip"])
def test_strides_do_not_change_the_result(outputs: dict[str, Output], upstream_filter: str) -> None:
    assert len(outputs[upstream_filter].frames) == 3
    assert outputs[upstream_filter] == outputs[f"{upstream_filter} expected"]


def test_downstream_filter_can_write_in_place(outputs: dict[str, Output]) -> None:
    assert outputs["in-place"] == outputs["baseline"]


def test_still_image(outputs: dict[str, Output]) -> None:
    (frame,) = outputs["still"].frames
    assert_denoised(GRAY.unpack(frame, 32, 24))


@pytest.mark.parametrize(("width", "height"), SIZES)
def test_tiny_and_odd_sizes(outputs: dict[str, Output], width: int, height: int) -> None:
    clip = make_noisy_clip(3, YUV420P, width, height)
    frames = outputs[f"{width}x{height}"].frames
    assert len(frames) == 3
    for index in range(3):
        before = np.array([clip.unpack_planes(frame)[index] for frame in clip.frames])
        after = np.array([clip.unpack_planes(frame)[index] for frame in frames])
        # NL-means averages, so it cannot leave the range of its input.
        assert before.min() <= after.min()
        assert after.max() <= before.max()
    assert frames != clip.frames or width * height == 1
