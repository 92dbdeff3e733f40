"""The avdenoise command-line tool."""

import os
import pty
import struct
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

import y4m
from clips import GRAY, Layout, assert_denoised, make_noisy_clip
from ffmpeg_runner import NLMEANS_OPTIONS, FFmpeg, Job, make_chain_job
from installation import TIMEOUT_SECONDS, Installation, run_checked, run_unchecked

CLIP = make_noisy_clip(6)
STREAM = y4m.encode(CLIP)
FRAME_SIZE = len(CLIP.frames[0])
NLMEANS_FLAGS = [f"--{setting}" for setting in NLMEANS_OPTIONS.split(":")]

CHROMA_SHIFTS = {"420": (1, 1), "422": (1, 0), "444": (0, 0)}
# Every colour space tag that FFmpeg writes.
COLOUR_SPACES = {
    "mono": GRAY,
    "411": Layout("yuv411p", log2_chroma=(2, 0)),
    "444alpha": Layout("yuva444p", component_count=4, log2_chroma=(0, 0)),
    **{f"420{siting}": Layout("yuv420p") for siting in ("jpeg", "mpeg2", "paldv")},
    **{name: Layout(f"yuv{name}p", log2_chroma=shifts) for name, shifts in CHROMA_SHIFTS.items()},
    **{f"mono{depth}": Layout(f"gray{depth}le", depth, 1) for depth in (9, 10, 12, 16)},
    **{
        f"{name}p{depth}": Layout(f"yuv{name}p{depth}le", depth, log2_chroma=shifts)
        for name, shifts in CHROMA_SHIFTS.items()
        for depth in (9, 10, 12, 14, 16)
    },
}


@pytest.fixture
def avdenoise(installed: Installation) -> Path:
    return installed.executable


def run_failing_command(*command: str | Path, stdin: bytes = b"") -> str:
    result = run_unchecked(*command, stdin=stdin)
    assert result.returncode in (1, 2), result.stderr
    return result.stderr.decode()


def run_ffmpeg_filter(ffmpeg: FFmpeg, stream: bytes, options: str) -> list[bytes]:
    (ffmpeg.directory / "in.y4m").write_bytes(stream)
    return ffmpeg.run_jobs({"": make_chain_job(["-i", "in.y4m"], f"avdenoise={options}")})[""].frames


def test_default_output_matches_the_ffmpeg_filter(avdenoise: Path, ffmpeg: FFmpeg, tmp_path: Path) -> None:
    clip = make_noisy_clip(40, width=65, height=47)
    stream = y4m.encode(clip)
    (tmp_path / "noisy clip.y4m").write_bytes(stream)
    (tmp_path / "denoised clip.y4m").write_bytes(stream * 2)
    assert run_checked(avdenoise, "-y", "noisy clip.y4m", "denoised clip.y4m", cwd=tmp_path) == b""
    denoised = (tmp_path / "denoised clip.y4m").read_bytes()
    assert denoised == run_checked(avdenoise, stdin=stream)
    frames = y4m.parse_frames(denoised, len(clip.frames[0]))
    assert frames == run_ffmpeg_filter(ffmpeg, stream, "strength=1")
    assert_denoised(clip.unpack_planes(frames[-1]))


def test_every_colour_space(avdenoise: Path, ffmpeg: FFmpeg) -> None:
    jobs, denoised = {}, {}
    for name, layout in COLOUR_SPACES.items():
        clip = make_noisy_clip(2, layout, width=34, height=21)
        stream = y4m.encode(clip, f"F25:1 C{name}")
        (ffmpeg.directory / f"{name}.y4m").write_bytes(stream)
        jobs[name] = make_chain_job(["-i", f"{name}.y4m"], f"avdenoise={NLMEANS_OPTIONS}")
        output = run_checked(avdenoise, *NLMEANS_FLAGS, stdin=stream)
        assert y4m.parse_header(output) == y4m.parse_header(stream)
        denoised[name] = y4m.parse_frames(output, len(clip.frames[0]))
    for name, expected in ffmpeg.run_jobs(jobs).items():
        assert denoised[name] == expected.frames, name


@pytest.mark.parametrize(
    ("tags", "frame_tags"),
    [
        ("F30000:1001 It A128:117 C420mpeg2 XYSCSS=420MPEG2 XCOLORRANGE=FULL XLENGTH=6", ""),
        ("C420paldv F0:0 A0:0 Im", "Itii Xnote=1"),
        ("", ""),
    ],
)
def test_tags_are_preserved(avdenoise: Path, tags: str, frame_tags: str) -> None:
    stream = y4m.encode(CLIP, tags, frame_tags)
    assert run_checked(avdenoise, *NLMEANS_FLAGS, "--strength", "0", stdin=stream) == stream


@pytest.mark.parametrize(
    ("layout", "tags", "depth", "expected"),
    [
        (CLIP.layout, "C420jpeg XYSCSS=420JPEG", 10, "C420p10 XYSCSS=420P10"),
        (CLIP.layout, "C420 XCOLORRANGE=FULL", 16, "C420p16 XCOLORRANGE=FULL"),
        (CLIP.layout, "Ip", 12, "Ip C420p12"),
        (GRAY, "Cmono", 10, "Cmono10"),
        (GRAY, "Cmono XCOLORRANGE=LIMITED", 10, "Cmono10 XCOLORRANGE=LIMITED"),
    ],
)
def test_depth(avdenoise: Path, ffmpeg: FFmpeg, layout: Layout, tags: str, depth: int, expected: str) -> None:
    clip = make_noisy_clip(2, layout)
    stream = y4m.encode(clip, f"F25:1 {tags}")
    output = run_checked(avdenoise, *NLMEANS_FLAGS, f"--depth={depth}", stdin=stream)
    assert y4m.parse_header(output) == f"YUV4MPEG2 W32 H24 F25:1 {expected}"
    frames = y4m.parse_frames(output, 2 * len(clip.frames[0]))
    assert frames == run_ffmpeg_filter(ffmpeg, stream, f"{NLMEANS_OPTIONS}:depth={depth}")


@pytest.mark.parametrize(
    ("name", "layout"),
    [
        ("410", Layout("yuv410p", log2_chroma=(2, 2))),
        ("440", Layout("yuv440p", log2_chroma=(0, 1))),
        ("411p10", Layout("", 10, log2_chroma=(2, 0))),
    ],
)
def test_colour_spaces_that_only_vspipe_writes(avdenoise: Path, name: str, layout: Layout) -> None:
    clip = make_noisy_clip(3, layout, 64, 48)
    output = run_checked(avdenoise, *NLMEANS_FLAGS, stdin=y4m.encode(clip, f"C{name} F25:1 Ip A0:0 XLENGTH=3"))
    assert_denoised(clip.unpack_planes(y4m.parse_frames(output, len(clip.frames[0]))[1]))


def test_depth_may_equal_the_input_depth(avdenoise: Path) -> None:
    assert run_checked(avdenoise, *NLMEANS_FLAGS, "--depth=8", "--strength=0", stdin=STREAM) == STREAM


@pytest.mark.parametrize(("name", "white"), [("full", 1023), ("limited", 1020)])
def test_range_flag_decides_how_depth_rescales(avdenoise: Path, name: str, white: int) -> None:
    stream = b"YUV4MPEG2 W1 H1 C444\nFRAME\n\xff\x80\x80"
    output = run_checked(avdenoise, *NLMEANS_FLAGS, "--depth=10", f"--range={name}", stdin=stream)
    assert y4m.parse_header(output) == f"YUV4MPEG2 W1 H1 C444p10 XCOLORRANGE={name.upper()}"
    assert y4m.parse_frames(output, 6) == [struct.pack("<3H", white, 512, 512)]


@pytest.mark.parametrize(("text", "kept"), [("2:5", slice(2, 5)), ("4:", slice(4, None)), (":1", slice(1))])
def test_trim_writes_the_frames_of_the_whole_run(avdenoise: Path, text: str, kept: slice) -> None:
    whole, trimmed = (run_checked(avdenoise, *NLMEANS_FLAGS, f"--trim={value}", stdin=STREAM) for value in (":", text))
    assert y4m.parse_frames(trimmed, FRAME_SIZE) == y4m.parse_frames(whole, FRAME_SIZE)[kept]


def test_non_blocking_pipes(avdenoise: Path) -> None:
    """Each frame exceeds a pipe's capacity, so both directions must wait."""
    stream = y4m.encode(make_noisy_clip(2, width=1280, height=720))
    (input_read, input_write), (output_read, output_write) = os.pipe(), os.pipe()
    os.set_blocking(input_read, False)
    os.set_blocking(output_write, False)
    command = ["timeout", str(TIMEOUT_SECONDS), avdenoise, *NLMEANS_FLAGS, "--strength=0"]
    with subprocess.Popen(command, stdin=input_read, stdout=output_write) as child, open(output_read, "rb") as reader:
        os.close(input_read)
        os.close(output_write)
        with open(input_write, "wb") as writer:
            writer.write(stream)
        assert (reader.read() == stream, child.wait()) == (True, 0)


def test_interlacing_tags_select_field_mode(avdenoise: Path) -> None:
    def denoise(tag: str, frame_tags: str = "", *flags: str) -> list[bytes]:
        stream = y4m.encode(CLIP, f"F25:1 {tag}", frame_tags)
        return y4m.parse_frames(run_checked(avdenoise, *NLMEANS_FLAGS, *flags, stdin=stream), FRAME_SIZE)

    interlaced, progressive = denoise("Ip", "", "--fields=interlaced"), denoise("Ip")
    assert interlaced != progressive
    assert denoise("It") == denoise("Ib") == denoise("Im", "Itii") == interlaced
    assert denoise("I?") == denoise("Im", "I1pp") == progressive


def test_reference(avdenoise: Path, ffmpeg: FFmpeg, tmp_path: Path) -> None:
    reference, path = make_noisy_clip(6, seed=1), tmp_path / "reference.y4m"
    command: list[str | Path] = [avdenoise, *NLMEANS_FLAGS, "--ref", path]
    path.write_bytes(y4m.encode(reference))
    expected = ffmpeg.run_jobs({"": Job(f"[in0][in1]avdenoise={NLMEANS_OPTIONS}:ref=1", [CLIP, reference])})
    assert y4m.parse_frames(run_checked(*command, stdin=STREAM), FRAME_SIZE) == expected[""].frames

    mismatches = {"shorter": make_noisy_clip(5), "longer": make_noisy_clip(7), "W48": make_noisy_clip(6, width=48)}
    for message, mismatch in mismatches.items():
        path.write_bytes(y4m.encode(mismatch))
        assert message in run_failing_command(*command, stdin=STREAM)


@pytest.mark.parametrize(
    ("tail", "message"),
    [
        (b"FRA", "truncated"),
        (b"FRAME\n", "truncated"),
        (b"FRAME\n" + CLIP.frames[0][:-1], "truncated"),
        (STREAM, "FRAME is missing"),
        (b"FRAME " + b"X" * 4096, "limit of 4096 bytes"),
    ],
    ids=["in frame header", "after frame header", "in frame data", "two streams", "long frame header"],
)
def test_complete_frames_are_written_before_a_failure(avdenoise: Path, tail: bytes, message: str) -> None:
    result = run_unchecked(avdenoise, *NLMEANS_FLAGS, stdin=STREAM + tail)
    assert result.returncode == 1
    assert message in result.stderr.decode()
    assert "after 6 frames" in result.stderr.decode()
    assert result.stdout == run_checked(avdenoise, *NLMEANS_FLAGS, stdin=STREAM)


def test_no_frames(avdenoise: Path) -> None:
    stream = y4m.encode(replace(CLIP, frames=[]))
    assert run_checked(avdenoise, stdin=stream) == stream


@pytest.mark.parametrize(
    ("stream", "flags", "message"),
    [
        (b"", [], "is empty"),
        (b"\x1a\x45\xdf\xa3", [], "is not Y4M"),
        (b"YUV4MPEG2 W32 H2", [], "does not end"),
        (b"YUV4MPEG2 W32\n", [], "no usable size"),
        (b"YUV4MPEG2 W0 H24\n", [], "no usable size"),
        (b"YUV4MPEG2 W4294967295 H4294967295\n", [], "width and height must be 1 to 16384"),
        (b"YUV4MPEG2 W99999999999 H99999999999\n", [], "no usable size"),
        (b"YUV4MPEG2 W32 H24 F25\n", [], "frame rate"),
        (b"YUV4MPEG2 W20000 H24\n", [], "1 to 16384"),
        (b"YUV4MPEG2 W32 H24 C420p17\n", [], "C420p17"),
        (b"YUV4MPEG2 W32 H24 X" + b"x" * 4096 + b"\n", [], "limit of 4096 bytes"),
        (b"YUV4MPEG2 W32 H24\n", ["--trim=3:3"], "START below END"),
        (b"YUV4MPEG2 W32 H24 C444alpha\n", ["--depth=10"], "only at 8 bits"),
        (b"YUV4MPEG2 W32 H24\n", ["--strength", "-1"], "0 to 10"),
        (b"YUV4MPEG2 W32 H24\n", ["--strenght=1"], "--strength"),
        (b"YUV4MPEG2 W32 H24\n", ["--ref", "missing.y4m"], "missing.y4m"),
        (b"YUV4MPEG2 W32 H24\n", ["--ref", "-"], "both"),
        (b"YUV4MPEG2 W32 H24\n", ["--grain_table", "missing/grain.tbl"], "missing/grain.tbl"),
    ],
)
def test_invalid_input_is_reported_and_preserves_the_output_file(
    avdenoise: Path, tmp_path: Path, stream: bytes, flags: list[str], message: str
) -> None:
    output = tmp_path / "out.y4m"
    output.write_text("existing content")
    assert message in run_failing_command(avdenoise, *flags, "-y", "-", output, stdin=stream)
    assert output.read_text() == "existing content"


@pytest.mark.parametrize(
    "arguments",
    [
        "in in",
        "in symbolic",
        "in hard",
        "- in <in",
        "in >>in",
        "--ref in copy in",
        "--grain-table in in out",
    ],
)
def test_input_is_never_overwritten(avdenoise: Path, tmp_path: Path, arguments: str) -> None:
    for name in ("in", "copy"):
        (tmp_path / name).write_bytes(STREAM)
    (tmp_path / "symbolic").symlink_to("in")
    (tmp_path / "hard").hardlink_to(tmp_path / "in")
    result = run_unchecked("sh", "-c", f'"$0" {arguments}', avdenoise, cwd=tmp_path)
    assert result.returncode == 1
    assert b"refusing to overwrite the input" in result.stderr
    assert (tmp_path / "in").read_bytes() == STREAM


def test_full_disk_is_an_error(avdenoise: Path) -> None:
    assert "can't write /dev/full" in run_failing_command(avdenoise, "-", "/dev/full", stdin=STREAM)


def test_frames_are_written_while_input_stalls_and_a_closed_pipe_exits_cleanly(avdenoise: Path) -> None:
    timeout_prefix = ["timeout", str(TIMEOUT_SECONDS)]
    command = [*timeout_prefix, str(avdenoise), *NLMEANS_FLAGS, "--device=cpu"]
    pipe, environment = subprocess.PIPE, {**os.environ, "XDG_RUNTIME_DIR": "/"}
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, env=environment) as child:
        assert child.stdin
        assert child.stdout
        assert child.stderr
        child.stdin.write(STREAM)
        child.stdin.flush()
        # The last frame stays in the look-ahead.
        expected_size = len(STREAM) - len(b"FRAME\n") - FRAME_SIZE
        assert len(child.stdout.read(expected_size)) == expected_size
        child.stdout.close()
        child.stdin.write(b"FRAME\n" + CLIP.frames[0])
        child.stdin.flush()
        assert (child.wait(), child.stderr.read()) == (0, b"")


def run_in_terminal(*command: str | Path) -> str:
    master_fd, slave_fd = pty.openpty()
    environment = {**os.environ, "TERM": "xterm"}

    subprocess.run(
        command,
        stdin=slave_fd,
        stdout=slave_fd,
        stderr=slave_fd,
        env=environment,
        timeout=TIMEOUT_SECONDS,
        check=False,
    )
    os.write(slave_fd, b"<end>")
    text = b""
    while not text.endswith(b"<end>"):
        text += os.read(master_fd, 4096)
    os.close(master_fd)
    os.close(slave_fd)
    return text.decode()


def test_terminal(avdenoise: Path, tmp_path: Path) -> None:
    files = [tmp_path / "in.y4m", tmp_path / "out.y4m"]
    files[0].write_bytes(STREAM)
    assert "6/6 frames" in run_in_terminal(avdenoise, *NLMEANS_FLAGS, *files)
    assert "frames" not in run_in_terminal(avdenoise, *NLMEANS_FLAGS, "--quiet", "-y", *files)
    assert b"frames" not in run_unchecked(avdenoise, *NLMEANS_FLAGS, "-y", *files).stderr
    assert "name a Y4M file" in run_in_terminal(avdenoise)
    assert "a terminal can't show it" in run_in_terminal(avdenoise, files[0])


def test_devices_command_lists_valid_flags(avdenoise: Path) -> None:
    flags, name = run_checked(avdenoise, "devices").decode().splitlines()[0].split("\t")
    result = run_unchecked(avdenoise, "--verbose", *flags.split(), stdin=b"YUV4MPEG2 W8 H8\n")
    assert result.returncode == 0
    assert f"using {name}" in result.stderr.decode()


@pytest.mark.parametrize(
    ("flag", "unused_with", "used_with"),
    [
        ("--h=10", "--algo=nlmeans_hq", "--algo=nlmeans"),
        ("--sigma=10", "--algo=nlmeans", "--algo=collab"),
        *[
            (flag, "--algo=collab", "--algo=nlmeans_hq")
            for flag in ("--search=3", "--patch=3", "--self_weight=2", "--centre=one", "--channels=separate")
        ],
        ("--bilateral_s=1", "--prefilter=nlmeans", "--prefilter=bilateral"),
        ("--bilateral_r=9", "--prefilter=none", "--prefilter=bilateral"),
        ("--pilot_strength=2", "--prefilter=bilateral", "--prefilter=nlmeans"),
    ],
)
def test_unused_option_logs_a_warning(avdenoise: Path, flag: str, unused_with: str, used_with: str) -> None:
    unused, used = (
        run_unchecked(avdenoise, flag, setting, stdin=b"YUV4MPEG2 W8 H8\n").stderr.decode()
        for setting in (unused_with, used_with)
    )
    assert f"{flag[2:].split('=')[0]} has no effect" in unused
    assert used_with[2:] in unused
    assert "no effect" not in used
