"""The filter with its default options."""

import pytest

from clips import FRAME_RATE, NOISE_SIGMA, assert_denoised, find_unchanged_frames, make_noisy_clip
from ffmpeg_runner import FFmpeg, Output, make_chain_job

CLIP = make_noisy_clip(12, width=64, height=48)
# Enough chroma samples for an estimate of sigma within 10%.
LARGE_CLIP = make_noisy_clip(12, width=256, height=192)
SHORT_FRAME_COUNTS = (1, 2)


@pytest.fixture(scope="module")
def outputs(ffmpeg: FFmpeg) -> dict[str, Output]:
    jobs = {
        "default": make_chain_job(CLIP, "avdenoise"),
        "metadata": make_chain_job(LARGE_CLIP, "avdenoise,metadata=print:file=metadata.txt"),
        "sigma 0": make_chain_job(CLIP, "avdenoise=sigma=0"),
        "positional": make_chain_job(CLIP, "avdenoise=0"),
    }
    for frame_count in SHORT_FRAME_COUNTS:
        jobs[f"frame_count {frame_count}"] = make_chain_job(CLIP, f"trim=end_frame={frame_count},avdenoise")
    return ffmpeg.run_jobs(jobs)


def test_denoises_every_frame(outputs: dict[str, Output]) -> None:
    assert outputs["default"].timestamps == pytest.approx([n / FRAME_RATE for n in range(12)])
    for frame in outputs["default"].frames:
        assert_denoised(CLIP.unpack_planes(frame))


@pytest.mark.parametrize("frame_count", SHORT_FRAME_COUNTS)
def test_clip_shorter_than_the_delay(outputs: dict[str, Output], frame_count: int) -> None:
    output = outputs[f"frame_count {frame_count}"]
    assert output.timestamps == pytest.approx([n / FRAME_RATE for n in range(frame_count)])
    assert_denoised(CLIP.unpack_planes(output.frames[-1])[:1])


@pytest.mark.parametrize("job", ["sigma 0", "positional"])
def test_zero_strength_or_sigma_is_passthrough(outputs: dict[str, Output], job: str) -> None:
    assert find_unchanged_frames(outputs[job].frames, CLIP) == list(range(12))


@pytest.mark.usefixtures("outputs")
def test_metadata_reports_sigma_and_scene_cuts(ffmpeg: FFmpeg) -> None:
    lines = (ffmpeg.directory / "metadata.txt").read_text().splitlines()

    def read_values(key: str) -> list[float]:
        prefix = f"lavfi.avdenoise.{key}="
        return [float(line.removeprefix(prefix)) for line in lines if line.startswith(prefix)]

    for key in ("sigma_y", "sigma_u", "sigma_v"):
        assert read_values(key) == pytest.approx([NOISE_SIGMA] * 12, rel=0.1)
    assert read_values("scene_cut")[1:] == [0] * 11


def test_output_is_deterministic(ffmpeg: FFmpeg, outputs: dict[str, Output]) -> None:
    assert ffmpeg.run_jobs({"rerun": make_chain_job(CLIP, "avdenoise")})["rerun"] == outputs["default"]
