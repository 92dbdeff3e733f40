"""No interface destroys a file, and a failed write is reported."""

import os
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest

import y4m
from clips import make_noisy_clip
from ffmpeg_runner import FFmpeg
from installation import TIMEOUT_SECONDS, Installation, run_checked, run_unchecked

CLIP = make_noisy_clip(30)
STREAM = y4m.encode(CLIP)
OLD_TABLE = b"filmgrn1\nold content\n"
# Every write to a regular file then fails, as on a full disk.
WITHOUT_DISK_SPACE = ["sh", "-c", 'trap "" XFSZ; ulimit -f 0; exec "$@"', "sh"]


@pytest.fixture(params=["command line", "filter"])
def build_command(request, installed: Installation, ffmpeg: FFmpeg, tmp_path: Path):
    (tmp_path / "in.y4m").write_bytes(STREAM)

    def build(table_name, *options):
        if request.param == "command line":
            flags = [f"--{option}" for option in options]
            return [installed.executable, f"--grain-table={table_name}", *flags, "in.y4m", "/dev/null"]
        graph = ":".join([f"avdenoise=grain_table={table_name}", *options])
        return ffmpeg.build_command("-i", "in.y4m", "-vf", graph, "-f", "null", "-")

    return build


@pytest.mark.parametrize("table_name", ["in.y4m", "notes.txt", "link", "fifo", "directory", "-"])
def test_grain_table_replaces_no_other_file(build_command, tmp_path: Path, table_name: str) -> None:
    (tmp_path / "notes.txt").write_text("notes")
    (tmp_path / "link").symlink_to("notes.txt")
    (tmp_path / "directory").mkdir()
    os.mkfifo(tmp_path / "fifo")
    names = sorted(tmp_path.iterdir())
    result = run_unchecked(*build_command(table_name), cwd=tmp_path)
    assert result.returncode != 0
    assert b"can't write the grain table" in result.stderr or b"refusing to overwrite the input" in result.stderr
    assert sorted(tmp_path.iterdir()) == names
    assert ((tmp_path / "in.y4m").read_bytes(), (tmp_path / "notes.txt").read_text()) == (STREAM, "notes")


def test_grain_table_is_replaced_through_a_link_and_keeps_its_mode(build_command, tmp_path: Path) -> None:
    table = tmp_path / "grain.tbl"
    table.write_bytes(OLD_TABLE)
    table.chmod(0o640)
    (tmp_path / "link").symlink_to("grain.tbl")
    assert run_unchecked(*build_command("link"), cwd=tmp_path).returncode == 0
    assert table.read_bytes().startswith(b"filmgrn1\nE 0 ")
    assert (table.stat().st_mode & 0o777, (tmp_path / "link").is_symlink()) == (0o640, True)


@pytest.mark.parametrize(
    ("prefix", "options"), [([], ["gpu=50"]), (WITHOUT_DISK_SPACE, [])], ids=["no device", "full disk"]
)
def test_failed_run_keeps_the_old_table(build_command, tmp_path: Path, prefix, options) -> None:
    (tmp_path / "grain.tbl").write_bytes(OLD_TABLE)
    assert run_unchecked(*prefix, *build_command("grain.tbl", *options), cwd=tmp_path).returncode != 0
    assert (tmp_path / "grain.tbl").read_bytes() == OLD_TABLE
    assert sorted(path.name for path in tmp_path.iterdir()) == ["grain.tbl", "in.y4m"]


def test_failed_encoder_keeps_the_old_table(ffmpeg: FFmpeg, tmp_path: Path) -> None:
    (tmp_path / "grain.tbl").write_bytes(OLD_TABLE)
    invalid_encoder = ["-c:v", "ffv1", "-level", "3", "-slices", "7", "out.mkv"]
    command = ffmpeg.build_command("-i", "-", "-vf", "avdenoise=grain_table=grain.tbl", *invalid_encoder)
    assert run_unchecked(*command, stdin=STREAM, cwd=tmp_path).returncode != 0
    assert (tmp_path / "grain.tbl").read_bytes() == OLD_TABLE


@pytest.mark.parametrize("later_filters", ["trim=start_frame=8,trim=end_frame=5", "select=gte(n\\,8),trim=end_frame=3"])
def test_kept_frames_are_never_left_out_of_the_table(ffmpeg: FFmpeg, tmp_path: Path, later_filters) -> None:
    graph = f"avdenoise=grain_table=grain.tbl:enable='gte(n,8)',{later_filters}"
    run_checked(*ffmpeg.build_command("-i", "-", "-vf", graph, "-f", "null", "-"), stdin=STREAM, cwd=tmp_path)
    assert re.search(r"sY \d+ +\d+ [1-9]", (tmp_path / "grain.tbl").read_text())


def test_output_that_appears_during_the_run_is_not_replaced(installed: Installation, tmp_path: Path) -> None:
    command = ["timeout", str(TIMEOUT_SECONDS), installed.executable, "--strength=0", "-", "out.y4m"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, cwd=tmp_path, bufsize=0) as child:
        child.stdin.write(STREAM)
        while not (temporary_files := list(tmp_path.glob("*.part"))) and child.poll() is None:
            time.sleep(0.01)
        (tmp_path / "out.y4m").write_text("other content")
    assert (child.returncode, (tmp_path / "out.y4m").read_text()) == (1, "other content")
    assert [path.read_bytes() for path in temporary_files] == [STREAM]


@pytest.mark.parametrize("limit", [["-t", "0.2"], ["-frames:v", "5"]])
def test_filter_reports_a_failed_write_when_the_output_ends_first(ffmpeg: FFmpeg, tmp_path: Path, limit) -> None:
    (tmp_path / "in.y4m").write_bytes(y4m.encode(make_noisy_clip(200)))
    command = ffmpeg.build_command("-i", "in.y4m", "-vf", "avdenoise=grain_table=grain.tbl", *limit, "-f", "null", "-")
    result = run_unchecked(*WITHOUT_DISK_SPACE, *command, cwd=tmp_path)
    assert b"can't write the grain table" in result.stderr
    assert result.returncode != 0


@pytest.mark.parametrize("output", ["./out.nut", "file:out.nut", "- >out.nut"])
def test_filter_refuses_an_output_as_the_grain_table(ffmpeg: FFmpeg, tmp_path: Path, output) -> None:
    (tmp_path / "in.y4m").write_bytes(STREAM)
    command = ffmpeg.build_command("-i", "in.y4m", "-vf", "avdenoise=grain_table=out.nut", "-c:v", "ffv1", "-f", "nut")
    result = run_unchecked("sh", "-c", f'"$@" {output}', "sh", *command, cwd=tmp_path)
    assert result.returncode != 0
    assert b"is also an output file" in result.stderr


def test_grain_table_name_need_not_be_utf_8(build_command, tmp_path: Path) -> None:
    name = os.fsdecode(b"gr\xe4in.tbl")
    assert run_unchecked(*build_command(name), cwd=tmp_path).returncode == 0
    assert (tmp_path / name).read_bytes().startswith(b"filmgrn1\nE 0 ")


def test_failed_write_keeps_the_old_output(installed: Installation, tmp_path: Path) -> None:
    (tmp_path / "out.y4m").write_text("old content")
    size_limit = ["sh", "-c", 'trap "" XFSZ; ulimit -f 8; exec "$@"', "sh"]
    result = run_unchecked(*size_limit, installed.executable, "-y", "-", "out.y4m", stdin=STREAM, cwd=tmp_path)
    assert (result.returncode, b"can't write out.y4m" in result.stderr) == (1, True)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"out.y4m": "old content"}


def test_output_has_the_complete_frames_of_a_truncated_input(installed: Installation, tmp_path: Path) -> None:
    result = run_unchecked(installed.executable, "--strength=0", "-", "out.y4m", stdin=STREAM + b"FRA", cwd=tmp_path)
    assert (result.returncode, (tmp_path / "out.y4m").read_bytes()) == (1, STREAM)


def test_output_may_name_a_descriptor(installed: Installation, tmp_path: Path) -> None:
    with (tmp_path / "out.y4m").open("w+b") as output:
        command = [installed.executable, "--strength=0", "-", "/dev/stdout"]
        subprocess.run(command, input=STREAM, stdout=output, timeout=TIMEOUT_SECONDS, check=True)
        assert output.read() == STREAM


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--grain-table ./out.y4m in.y4m out.y4m", "a file each"),
        ("--grain-table out.y4m in.y4m >out.y4m", "a file each"),
        ("--grain-table link in.y4m out.y4m", "a file each"),
        ("in.y4m old.y4m", "give -y"),
        ("in.y4m out.MKV", "can't be named out.MKV"),
    ],
)
def test_command_line_refuses_an_unsafe_output(installed: Installation, tmp_path: Path, arguments, message) -> None:
    for name in ("in.y4m", "old.y4m"):
        (tmp_path / name).write_bytes(STREAM)
    (tmp_path / "link").symlink_to("out.y4m")
    result = run_unchecked("sh", "-c", f'"$0" {arguments}', installed.executable, cwd=tmp_path)
    (tmp_path / "link").unlink()
    assert result.returncode == 1
    assert message in result.stderr.decode()
    assert {path.read_bytes() for path in tmp_path.iterdir()} <= {STREAM, b""}


def interrupt_command(command, signal_number, directory: Path) -> tuple[int, bytes]:
    """Sends the signal once the first frame is output, then ends the input."""
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, cwd=directory, bufsize=0) as child:
        child.stdin.write(STREAM)
        start = child.stdout.readline() + child.stdout.readline()
        child.send_signal(signal_number)
        if command[0] != "nohup":
            child.wait(TIMEOUT_SECONDS)
        remainder = child.communicate(timeout=TIMEOUT_SECONDS)[0]
    return child.returncode, start + remainder


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_signal_ends_the_output_and_writes_the_table(installed: Installation, tmp_path: Path, signal_number) -> None:
    # A background job would inherit an ignored SIGINT.
    command = ["env", "--default-signal", installed.executable, "--grain-table=grain.tbl"]
    status, output = interrupt_command(command, signal_number, tmp_path)
    assert status == 255
    assert {len(frame) for frame in y4m.parse_frames(output, len(CLIP.frames[0]))} == {len(CLIP.frames[0])}
    assert (tmp_path / "grain.tbl").read_bytes().startswith(b"filmgrn1\nE 0 ")


def test_nohup_is_respected(installed: Installation, tmp_path: Path) -> None:
    expected = run_checked(installed.executable, stdin=STREAM)
    assert interrupt_command(["nohup", installed.executable], signal.SIGHUP, tmp_path) == (0, expected)
