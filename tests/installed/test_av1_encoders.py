"""libaom, SVT-AV1 and rav1e put back the grain that was removed.

Run with -s to see the figures in docs/film-grain.md.
"""

from dataclasses import replace

import numpy as np
import pytest

import y4m
from clips import YUV420P, Clip, Plane, make_noisy_clip
from ffmpeg_runner import FFmpeg
from grain import SIGMA_TOLERANCE, decode_grain, make_grainy_clip, stack_component
from installation import TOOL_ENVIRONMENT, Installation, run_checked, run_unchecked

ENCODER_COMMANDS = {
    "libaom": "ffmpeg -y -i - -c:v libaom-av1 -cpu-used 8 -aom-params film-grain-table=grain.tbl out.ivf",
    "SVT-AV1": "SvtAv1EncApp -i stdin --preset 10 --fgs-table grain.tbl -b out.ivf",
    "rav1e": "rav1e - -y --speed 10 --film-grain-table grain.tbl -o out.ivf",
}
LEADER_LENGTH, SHOT_LENGTH = 6, 10
SIZE = {"width": 192, "height": 128}
Y4M_OUTPUT = ["-f", "yuv4mpegpipe", "-"]


def make_clip(*sigmas: float) -> Clip:
    """A shot for each sigma."""
    frame_count = SHOT_LENGTH * len(sigmas)
    return make_grainy_clip(lambda n, *_: sigmas[n // SHOT_LENGTH], (0, 0), frame_count=frame_count, **SIZE)


def make_clip_with_leader() -> Clip:
    clip = make_clip(6)
    shapes = YUV420P.get_plane_shapes(**SIZE)
    black = YUV420P.pack([np.full(shape, level) for shape, level in zip(shapes, (16, 128, 128), strict=True)])
    return replace(clip, frames=[black] * LEADER_LENGTH + clip.frames)


SHOTS = make_clip(3, 10, 10, 3)
SECOND_SHOT = slice(SHOT_LENGTH + 2, 2 * SHOT_LENGTH + 2)
TRIM = f"trim=start_frame={SECOND_SHOT.start}:end_frame={SECOND_SHOT.stop}"
# For each: the input, the frames of it that are kept, and what follows the filter's options.
FILTER_CASES = {
    "leader": (make_clip_with_leader(), slice(None), "", []),
    "seek": (SHOTS, SECOND_SHOT, "", ["-ss", str(SECOND_SHOT.start / 25), "-t", str(SHOT_LENGTH / 25)]),
    "chunk": (SHOTS, SECOND_SHOT, f":first_frame=500,{TRIM},setpts=PTS-STARTPTS", ["-r", "25"]),
}


@pytest.fixture(scope="module", params=[*FILTER_CASES, "command-line chunk"])
def denoised(request, installed: Installation, ffmpeg: FFmpeg, tmp_path_factory):
    """The directory with the table, the kept source frames, and the output stream."""
    directory = tmp_path_factory.mktemp("grain")
    clip, kept, suffix, output_options = FILTER_CASES.get(request.param, FILTER_CASES["chunk"])
    if request.param in FILTER_CASES:
        graph = f"avdenoise=grain_table=grain.tbl{suffix}"
        command = ffmpeg.build_command("-i", "-", "-vf", graph, *output_options, *Y4M_OUTPUT)
    else:
        command = [installed.executable, "--grain-table=grain.tbl", f"--trim={kept.start}:{kept.stop}"]
    stream = run_checked(*command, stdin=y4m.encode(clip), cwd=directory)
    return directory, replace(clip, frames=clip.frames[kept]), stream


def measure_sigmas(planes: Plane) -> Plane:
    return planes.std(axis=(1, 2))


@pytest.mark.parametrize("encoder", ENCODER_COMMANDS)
def test_decoded_grain_matches_the_removed_noise(denoised, encoder: str) -> None:
    directory, source, stream = denoised
    run_checked(*ENCODER_COMMANDS[encoder].split(), stdin=stream, cwd=directory, env=TOOL_ENVIRONMENT)
    output_frames = y4m.parse_frames(stream, len(source.frames[0]))
    for component, grain in enumerate(decode_grain((directory / "out.ivf").read_bytes(), source)):
        removed = stack_component(source, source.frames, component) - stack_component(source, output_frames, component)
        expected, actual = measure_sigmas(removed), measure_sigmas(grain)
        # SVT-AV1 has one segment for all frames, the leader's too.
        is_checked = expected > 0 if encoder == "SVT-AV1" else expected >= 0
        ratios = actual[expected > 0] / expected[expected > 0]
        print(f"\n{encoder}, plane {component}: {ratios.min():.2f} to {ratios.max():.2f}", end="")
        assert is_checked.sum() >= SHOT_LENGTH
        assert actual[is_checked] == pytest.approx(expected[is_checked], rel=SIGMA_TOLERANCE)


def test_segments_are_timed_from_the_first_kept_frame(ffmpeg: FFmpeg, tmp_path) -> None:
    arguments = ["-i", "-", "-vf", "avdenoise=grain_table=grain.tbl", "-ss", "1", *Y4M_OUTPUT]
    stream = run_checked(*ffmpeg.build_command(*arguments), stdin=y4m.encode(SHOTS), cwd=tmp_path)
    for encoder in ("libaom", "rav1e"):
        run_checked(*ENCODER_COMMANDS[encoder].split(), stdin=stream, cwd=tmp_path, env=TOOL_ENVIRONMENT)
        sigmas = measure_sigmas(decode_grain((tmp_path / "out.ivf").read_bytes(), SHOTS)[0])
        assert sigmas == pytest.approx([10] * 5 + [3] * SHOT_LENGTH, rel=SIGMA_TOLERANCE), encoder


def test_one_command_cannot_write_a_table_and_encode_with_it(ffmpeg: FFmpeg, tmp_path) -> None:
    encoder = ["-c:v", "libaom-av1", "-cpu-used", "8", "-aom-params", "film-grain-table=./grain.tbl", "out.mkv"]
    command = ffmpeg.build_command("-i", "-", "-vf", "avdenoise=grain_table=grain.tbl", *encoder)
    result = run_unchecked(*command, stdin=y4m.encode(make_noisy_clip(200)), cwd=tmp_path)
    assert result.returncode != 0
    assert b"reads the grain table grain.tbl before" in result.stderr
