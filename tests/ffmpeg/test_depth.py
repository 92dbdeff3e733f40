"""depth= selects the input's pixel format at a higher bit depth, or fails."""

from dataclasses import replace

import numpy as np
import pytest

from clips import GRAY, NV12, YUV420P, YUV444P, Layout, assert_denoised, make_noisy_clip
from ffmpeg_runner import NLMEANS_FILTER, FFmpeg, Output, make_chain_job

YUV420P10 = Layout("yuv420p10le", 10)
P010 = Layout("p010le", 10, semi_planar=True, high_aligned=True)
GBRP = replace(YUV444P, name="gbrp")
YUV444P10 = replace(YUV444P, name="yuv444p10le", depth=10)

# name: (input layout, upstream filters, output layout)
CASES = {
    "planar": (YUV420P, "null", YUV420P10),
    "same": (YUV420P10, "null", YUV420P10),
    "nv12": (NV12, "null", P010),
    "p010": (P010, "null", replace(P010, name="p016le", depth=16)),
    "gray": (GRAY, "null", replace(GRAY, name="gray12le", depth=12)),
    "rgb": (GBRP, "null", replace(GBRP, name="gbrp16le", depth=16)),
    "after crop": (YUV444P, "crop=iw:ih", YUV444P10),
    "after scale": (YUV444P, "scale", YUV444P10),
    "after avdenoise": (
        YUV444P,
        f"{NLMEANS_FILTER}:depth=10,crop=iw:ih",
        replace(YUV444P, name="yuv444p12le", depth=12),
    ),
}
CLIP = make_noisy_clip(2)


@pytest.fixture(scope="module")
def outputs(ffmpeg: FFmpeg) -> dict[str, Output]:
    jobs = {
        name: make_chain_job(
            make_noisy_clip(2, source), f"{upstream},{NLMEANS_FILTER}:depth={out.depth},format={out.name}"
        )
        for name, (source, upstream, out) in CASES.items()
    }
    jobs["limited"] = make_chain_job(CLIP, f"{NLMEANS_FILTER}:depth=10:enable=0")
    jobs["full"] = make_chain_job(
        replace(CLIP, layout=Layout("yuvj420p")), f"{NLMEANS_FILTER}:depth=10:enable=0,format=yuv420p10le"
    )
    return ffmpeg.run_jobs(jobs)


@pytest.mark.parametrize("name", CASES)
def test_output_has_the_requested_depth(outputs: dict[str, Output], name: str) -> None:
    planes = CASES[name][2].unpack(outputs[name].frames[0], 32, 24)
    assert_denoised(planes)
    assert np.any(planes[0] % 1), "the additional low bits are all zero"


@pytest.mark.parametrize(("name", "scale"), [("limited", 4), ("full", 1023 / 255)])
def test_bypassed_luma_is_rescaled_by_its_range(outputs: dict[str, Output], name: str, scale: float) -> None:
    luma = YUV420P10.unpack(outputs[name].frames[0], 32, 24)[0]
    assert np.array_equal(luma * 4, np.rint(CLIP.unpack_planes(CLIP.frames[0])[0] * scale))


@pytest.mark.smoke
@pytest.mark.parametrize(
    ("layout", "depth", "message"),
    [
        (Layout("yuv410p", log2_chroma=(2, 2)), 10, "no 10-bit counterpart of yuv410p"),
        (replace(NV12, name="nv21"), 10, "no 10-bit counterpart of nv21"),
        (Layout("yuva420p", component_count=4), 12, "no 12-bit counterpart of yuva420p"),
        (Layout("yuv420p12le", 12), 10, "depth=10 is less than the 12 bits"),
    ],
)
def test_unsupported_depth_is_rejected(ffmpeg: FFmpeg, layout: Layout, depth: int, message: str) -> None:
    assert message in ffmpeg.run_failing_job(make_chain_job(make_noisy_clip(1, layout), f"avdenoise=depth={depth}"))


@pytest.mark.smoke
@pytest.mark.parametrize(
    ("layout", "upstream"), [(YUV420P, "colorkey=0x9060e0:0.9"), (GRAY, "colorize=hue=200:saturation=1,scale")]
)
def test_alpha_and_colour_from_upstream_filters_are_kept(ffmpeg: FFmpeg, layout: Layout, upstream: str) -> None:
    rgba = Layout("gbrap", component_count=4, log2_chroma=(0, 0))
    filters = {"actual": f"{upstream},avdenoise=strength=0:depth=16", "expected": upstream, "source": "null"}
    clip = make_noisy_clip(1, layout)
    jobs = {name: make_chain_job(clip, f"{chain},scale,format={rgba.name}") for name, chain in filters.items()}
    actual, expected, source = (
        np.mean(rgba.unpack(output.frames[0], 32, 24), (1, 2))
        for output in ffmpeg.run_jobs(jobs, allow_conversion=True).values()
    )
    assert np.abs(expected - source).max() > 30
    assert actual == pytest.approx(expected, abs=2)
