"""ref=1: matching on a second input."""

from dataclasses import replace

import pytest

from clips import YUV444P, Clip, Layout, assert_denoised, make_noisy_clip
from ffmpeg_runner import ALGORITHM_OPTIONS, NLMEANS_OPTIONS, FFmpeg, Job, make_chain_job

CLIP = make_noisy_clip(5)
GRAY10 = Layout("gray10le", 10, 1)


def make_reference_job(options: str, reference: Clip) -> Job:
    return Job(f"[in0][in1]avdenoise={options}:ref=1", [CLIP, reference])


@pytest.mark.parametrize("algorithm", ALGORITHM_OPTIONS)
def test_reference_determines_the_matches(ffmpeg: FFmpeg, algorithm: str) -> None:
    options = ALGORITHM_OPTIONS[algorithm]
    black = replace(CLIP, frames=[bytes(len(frame)) for frame in CLIP.frames])
    outputs = ffmpeg.run_jobs(
        {
            "baseline": make_chain_job(CLIP, f"avdenoise={options}"),
            "identical": make_reference_job(options, CLIP),
            "black": make_reference_job(options, black),
        }
    )
    assert outputs["identical"] == outputs["baseline"]
    assert outputs["black"].timestamps == outputs["baseline"].timestamps
    assert outputs["black"].frames != outputs["baseline"].frames
    for frame in outputs["black"].frames:
        assert_denoised(CLIP.unpack_planes(frame))


@pytest.mark.smoke
def test_gray_reference_replaces_only_luma(ffmpeg: FFmpeg) -> None:
    luma_size = CLIP.width * CLIP.height
    black_luma = replace(CLIP, frames=[bytes(luma_size) + frame[luma_size:] for frame in CLIP.frames])
    outputs = ffmpeg.run_jobs(
        {
            "baseline": make_chain_job(CLIP, "avdenoise"),
            "yuv": make_reference_job("strength=1", black_luma),
            "gray": Job("[in1]extractplanes=y[gray];[in0][gray]avdenoise=ref=1", [CLIP, black_luma]),
        }
    )
    assert outputs["gray"] == outputs["yuv"] != outputs["baseline"]


def test_reference_is_converted_to_the_main_format(ffmpeg: FFmpeg) -> None:
    """Not for FFmpeg 7.1, where an automatic conversion and scale give different samples."""
    inputs, denoise = [CLIP, make_noisy_clip(5, YUV444P)], f"avdenoise={NLMEANS_OPTIONS}:ref=1"
    graphs = {"actual": f"[in0][in1]{denoise}", "expected": f"[in1]scale,format=yuv420p[ref];[in0][ref]{denoise}"}
    graphs["undecided"] = f"testsrc2=s=32x24:d=0.2[ref];[in0]format=yuv420p10le[main];[main][ref]{denoise}"
    outputs = ffmpeg.run_jobs({name: Job(graph, inputs) for name, graph in graphs.items()}, allow_conversion=True)
    assert outputs["actual"] == outputs["expected"]
    assert len(outputs["undecided"].frames) == 5


@pytest.mark.smoke
@pytest.mark.parametrize(
    ("reference", "description"),
    [(make_noisy_clip(5, width=48), "48x24 yuv420p"), (make_noisy_clip(5, GRAY10), "32x24 gray10le")],
    ids=["size", "gray depth"],
)
def test_layout_mismatch_is_an_error(ffmpeg: FFmpeg, reference: Clip, description: str) -> None:
    errors = ffmpeg.run_failing_job(make_reference_job(NLMEANS_OPTIONS, reference))
    assert f"reference is {description} but the main input is 32x24 yuv420p" in errors


@pytest.mark.parametrize("algorithm", ALGORITHM_OPTIONS)
@pytest.mark.parametrize(("frame_count", "relation"), [(4, "shorter"), (6, "longer")])
def test_length_mismatch_is_an_error(ffmpeg: FFmpeg, algorithm: str, frame_count: int, relation: str) -> None:
    errors = ffmpeg.run_failing_job(make_reference_job(ALGORITHM_OPTIONS[algorithm], make_noisy_clip(frame_count)))
    assert f"reference is {relation} than the main input" in errors
