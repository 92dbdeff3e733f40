"""Runs the shell commands of README.md and docs/ as they are written."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest

import y4m
from clips import Layout, assert_denoised, make_noisy_clip
from ffmpeg_runner import FFmpeg
from installation import ROOT, TOOL_ENVIRONMENT, Installation, run_checked

FRAME_COUNT = 12
SHELL_BLOCK = re.compile(r"^```sh\n(.*?)^```", re.DOTALL | re.MULTILINE)
BLOCKS = {
    f"{path.name}:{index}": block
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    for index, block in enumerate(SHELL_BLOCK.findall(path.read_text()))
}
# Stand-ins for the commands that rebuild the project, download, or run this suite.
PRELUDE = r"""
set -euo pipefail
make() {
    [[ ${1:-} == install ]] && local mode=(-o build/library.stamp) || local mode=(--dry-run MAKE=:)
    command make -C "$ROOT" "${mode[@]}" "$@" >/dev/null
}
cargo() {
    if [[ $1 == tree ]]; then (cd "$ROOT" && command cargo "$@"); else command cargo "$@" --help >/dev/null; fi
}
git() {
    [[ $1 == clone ]] || command git -c user.name=test -c user.email=test@example.invalid "$@"
}
"""
VIDEO_BLOCKS = [name for name, block in BLOCKS.items() if re.search(r"\.(mkv|y4m) ", block) and "bench" not in block]


@pytest.fixture
def directory(installed: Installation, ffmpeg: FFmpeg, tmp_path: Path) -> Path:
    """Has the programs where the docs say that they are."""
    pytest_stub = tmp_path / "pytest"
    pytest_stub.write_text(f'#!/bin/sh\ncd "$ROOT" && exec "{sys.executable}" -m pytest --collect-only "$@"\n')
    pytest_stub.chmod(0o755)
    links = {
        "build/bin/ffmpeg": ffmpeg.binary,
        "build/prefix/bin/avdenoise": installed.executable,
        "build/venv/bin/pytest": pytest_stub,
        "program.c": ROOT / "examples" / "denoise_raw.c",
        "ffmpeg-patch": ROOT / "ffmpeg-patch",
    }
    for name, target in links.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).symlink_to(target)
    return tmp_path


def run_block(name: str, directory: Path) -> None:
    path = os.pathsep.join([f"{directory}/build/bin", f"{directory}/build/prefix/bin", TOOL_ENVIRONMENT["PATH"]])
    # The shell would split the installed prefix, which has a space, in pkg-config's output.
    environment = {"PATH": path, "ROOT": str(ROOT), "PKG_CONFIG_PATH": f"{ROOT}/build/prefix/lib/pkgconfig"}
    run_checked("bash", "-c", PRELUDE + BLOCKS[name], cwd=directory, env=environment)


def probe_streams(path: Path) -> list[dict]:
    return json.loads(run_checked("ffprobe", "-of", "json", "-count_frames", "-show_streams", path))["streams"]


@pytest.mark.parametrize("depth", [8, 10])
@pytest.mark.parametrize("name", VIDEO_BLOCKS)
def test_video_commands(directory: Path, name: str, depth: int) -> None:
    clip = make_noisy_clip(FRAME_COUNT, Layout("", depth), 64, 64)
    (directory / "noisy.y4m").write_bytes(y4m.encode(clip, "F25:1 C420p10" if depth == 10 else "F25:1 C420"))
    audio = ["-f", "lavfi", "-i", "sine=d=0.4", "-c:a", "ac3"]
    run_checked("ffmpeg", "-i", "noisy.y4m", *audio, "-c:v", "ffv1", "noisy.mkv", cwd=directory)
    for copy_name in ("in.mkv", "cleaner.mkv"):
        shutil.copy(directory / "noisy.mkv", directory / copy_name)
    inputs = set(directory.iterdir())
    run_block(name, directory)

    outputs = [path for path in set(directory.iterdir()) - inputs if path.suffix != ".tbl"]
    assert outputs
    for path in outputs:
        video, *others = probe_streams(path)
        assert int(video["nb_read_frames"]) == FRAME_COUNT, path.name
        assert [stream["codec_type"] for stream in others] == ["audio"] * (path.suffix == ".mkv")
        raw_output = ["-export_side_data", "film_grain", "-i", path, "-f", "rawvideo", "-pix_fmt", "yuv420p", "-"]
        frame = run_checked("ffmpeg", *raw_output)[: 64 * 64 * 3 // 2]
        planes = Layout("yuv420p").unpack(frame, 64, 64)
        if path.name == "removed.mkv":
            assert [plane.mean() for plane in planes] == pytest.approx([128] * 3, abs=3)
            assert planes[0].std() > 10
        else:
            assert_denoised(planes)


@pytest.mark.parametrize("name", sorted(set(BLOCKS) - set(VIDEO_BLOCKS)))
def test_other_commands(directory: Path, name: str) -> None:
    if "path/to/ffmpeg" in BLOCKS[name]:
        tree = directory / "path" / "to" / "ffmpeg"
        shutil.copytree(run_checked(ROOT / "ffmpeg-patch" / "fetch.sh", "9.0").decode().rstrip("\n"), tree)
        run_checked("git", "init", cwd=tree)
        run_checked(
            "git", "add", "configure", "doc", "fftools", "libavfilter/Makefile", "libavfilter/allfilters.c", cwd=tree
        )
        run_checked("bash", "-c", PRELUDE + "git commit --no-gpg-sign -m FFmpeg", cwd=tree)
    run_block(name, directory)
