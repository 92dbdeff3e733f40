"""No frame is dropped when the size or pixel format changes mid-stream."""

import pytest

import h264
from clips import FRAME_RATE, GRAY, assert_denoised, make_noisy_clip
from ffmpeg_runner import ALGORITHM_OPTIONS, FFmpeg, Job, Output, make_chain_job

SEGMENTS = [
    make_noisy_clip(5, width=32, height=32),
    make_noisy_clip(1, width=48, height=16),
    make_noisy_clip(4, width=16, height=32),
]
FRAME_COUNT = 10
GRAPH_TEMPLATES = {
    "single": "[in0]{denoise}",
    "double": "[in0]{denoise},vflip,{denoise}",
    # The downstream instance is declared first, so draining in declaration order would drop frames.
    "reference": "[main][ref]{denoise}:ref=1[end];[in0]split[main][b];[b]{denoise}[ref];[end]null",
}


@pytest.fixture(scope="module")
def resized_input(ffmpeg: FFmpeg) -> list[str]:
    (ffmpeg.directory / "resized.h264").write_bytes(b"".join(map(h264.encode, SEGMENTS)))
    return ["-i", "resized.h264"]


@pytest.fixture(scope="module")
def outputs(ffmpeg: FFmpeg, resized_input: list[str], algorithm_options: str) -> dict[str, Output]:
    denoise = f"avdenoise={algorithm_options}:first_frame=5"
    jobs = {"no reinit": make_chain_job(["-reinit_filter", "0", *resized_input], denoise)}
    jobs |= {name: Job(template.format(denoise=denoise), [resized_input]) for name, template in GRAPH_TEMPLATES.items()}
    # The block grid's phase depends on the frame number, which continues in a rebuilt graph.
    first_frame = 5
    for index, segment in enumerate(SEGMENTS):
        for name, template in {"no reinit": GRAPH_TEMPLATES["single"], **GRAPH_TEMPLATES}.items():
            jobs[f"{name} {index}"] = Job(template.format(denoise=f"{denoise}:first_frame={first_frame}"), [segment])
        first_frame += len(segment.frames)
    return ffmpeg.run_jobs(jobs)


@pytest.mark.parametrize("name", [*GRAPH_TEMPLATES, "no reinit"])
def test_size_change_matches_separately_filtered_segments(outputs: dict[str, Output], name: str) -> None:
    expected = [frame for index in range(len(SEGMENTS)) for frame in outputs[f"{name} {index}"].frames]
    assert outputs[name].timestamps == pytest.approx([n / FRAME_RATE for n in range(FRAME_COUNT)])
    assert outputs[name].frames == expected


@pytest.mark.smoke
def test_graph_without_avdenoise_is_not_drained(ffmpeg: FFmpeg, resized_input: list[str]) -> None:
    """fps buffers one frame, which unpatched FFmpeg drops at each change."""
    frames = ffmpeg.run_jobs({"fps": make_chain_job(resized_input, f"fps={FRAME_RATE}")})["fps"].frames
    assert frames == SEGMENTS[0].frames[:-1] + SEGMENTS[2].frames


@pytest.mark.parametrize("algorithm", ALGORITHM_OPTIONS)
def test_format_change(ffmpeg: FFmpeg, algorithm: str) -> None:
    (ffmpeg.directory / "gray.raw").write_bytes(b"".join(make_noisy_clip(3, GRAY).frames))
    source = ["-f", "rawvideo", "-pix_fmt", "gray", "-s", "32x24", "-i", "gray.raw"]
    for index, pixel_format in enumerate(["gray", "gray16be", "rgb24"]):
        ffmpeg.run(*source, "-pix_fmt", pixel_format, "-start_number", str(3 * index), "%d.png")

    denoise = f"avdenoise={ALGORITHM_OPTIONS[algorithm]}"
    jobs = {
        "input depth": make_chain_job(["-i", "%d.png"], denoise, "-pix_fmt", "gray"),
        "depth 16": make_chain_job(["-i", "%d.png"], f"{denoise}:h=20:depth=16", "-pix_fmt", "gray"),
    }
    for output in ffmpeg.run_jobs(jobs, allow_conversion=True).values():
        assert output.timestamps == pytest.approx([n / FRAME_RATE for n in range(9)])
        for frame in output.frames:
            assert_denoised(GRAY.unpack(frame, 32, 24))
