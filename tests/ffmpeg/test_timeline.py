"""enable=, commands and the interlaced flag apply to the correct frame despite the filter's delay."""

import numpy as np
import pytest

from clips import FRAME_RATE, find_unchanged_frames, make_noisy_clip
from ffmpeg_runner import FFmpeg, Job, Output, make_chain_job

FRAME_COUNT = 12
CLIP = make_noisy_clip(FRAME_COUNT)
COMMAND_FRAME = 5


def make_sendcmd(frame_index: int, command: str) -> str:
    return f"sendcmd=c='{(frame_index - 0.5) / FRAME_RATE} avdenoise@target {command}'"


@pytest.fixture(scope="module")
def outputs(ffmpeg: FFmpeg, algorithm_options: str) -> dict[str, Output]:
    target = f"avdenoise@target={algorithm_options}"
    jobs = {
        command: make_chain_job(CLIP, f"{make_sendcmd(COMMAND_FRAME, command)},{target}")
        for command in ("strength 0", "keep 1", "luma 0", "chroma 0", "strength 99", "sigma -0.5")
    }
    jobs |= {
        "baseline": make_chain_job(CLIP, target),
        "enable": make_chain_job(CLIP, f"{target}:enable='between(n,3,7)'"),
        "enabled by command": make_chain_job(CLIP, f"{make_sendcmd(COMMAND_FRAME, 'strength 1')},{target}:strength=0"),
        # Frames queue on the main input while the reference is delayed.
        "queued": Job(
            f"[in0]split[a][b];[a]{make_sendcmd(COMMAND_FRAME, 'strength 0')}[main];"
            f"[b]avdenoise={algorithm_options}[ref];[main][ref]{target}:ref=1",
            [CLIP],
        ),
        "interlaced flag": make_chain_job(CLIP, f"setfield=tff,{target}"),
        "fields=interlaced": make_chain_job(CLIP, f"{target}:fields=interlaced"),
        "fields=progressive": make_chain_job(CLIP, f"setfield=tff,{target}:fields=progressive"),
    }
    return ffmpeg.run_jobs(jobs)


def test_enable(outputs: dict[str, Output]) -> None:
    assert find_unchanged_frames(outputs["enable"].frames, CLIP) == [0, 1, 2, 8, 9, 10, 11]


@pytest.mark.parametrize("job", ["strength 0", "keep 1", "queued"])
def test_command_disables_filtering_at_its_frame(outputs: dict[str, Output], job: str) -> None:
    assert find_unchanged_frames(outputs[job].frames, CLIP) == list(range(COMMAND_FRAME, FRAME_COUNT))


def test_command_enables_filtering_at_its_frame(outputs: dict[str, Output]) -> None:
    assert find_unchanged_frames(outputs["enabled by command"].frames, CLIP) == list(range(COMMAND_FRAME))


@pytest.mark.parametrize(("command", "unchanged_planes"), [("luma 0", [0]), ("chroma 0", [1, 2])])
def test_plane_command(outputs: dict[str, Output], command: str, unchanged_planes: list[int]) -> None:
    for frame_index, frame in enumerate(outputs[command].frames):
        after, before = CLIP.unpack_planes(frame), CLIP.unpack_planes(CLIP.frames[frame_index])
        equal_planes = [index for index in range(3) if np.array_equal(after[index], before[index])]
        assert equal_planes == (unchanged_planes if frame_index >= COMMAND_FRAME else [])
    assert len(outputs[command].frames) == FRAME_COUNT


@pytest.mark.parametrize("command", ["strength 99", "sigma -0.5"])
def test_invalid_command_is_ignored(outputs: dict[str, Output], command: str) -> None:
    assert outputs[command] == outputs["baseline"]


def test_interlaced_flag(outputs: dict[str, Output]) -> None:
    assert outputs["interlaced flag"] == outputs["fields=interlaced"]
    assert outputs["interlaced flag"] != outputs["baseline"]
    assert outputs["fields=progressive"] == outputs["baseline"]
