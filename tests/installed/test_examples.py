"""The examples build with their documented commands, link the shared library, and denoise video."""

import re
from pathlib import Path

import pytest

from clips import assert_denoised, make_noisy_clip
from installation import ROOT, WARNING_FLAGS, Installation, run_checked

EXAMPLES_DIRECTORY = ROOT / "examples"


def test_c_example(installed: Installation, tmp_path: Path) -> None:
    executable = tmp_path / "denoise_raw"
    flags = installed.run_pkg_config("--cflags", "--libs", "avdenoise")
    run_checked("cc", "-std=c99", *WARNING_FLAGS, EXAMPLES_DIRECTORY / "denoise_raw.c", *flags, "-o", executable)
    assert b"[libavdenoise.so.0]" in run_checked("readelf", "-d", executable)

    clip = make_noisy_clip(30, width=65, height=47)
    denoised = run_checked(executable, "65", "47", stdin=b"".join(clip.frames), env=installed.environment)
    frame_size = len(clip.frames[0])
    assert len(denoised) == 30 * frame_size
    for offset in range(0, len(denoised), frame_size):
        assert_denoised(clip.unpack_planes(denoised[offset : offset + frame_size]))


def test_cpp_example(installed: Installation, tmp_path: Path) -> None:
    environment = {**installed.environment, "CXXFLAGS": " ".join(WARNING_FLAGS)}
    run_checked("cmake", "-S", EXAMPLES_DIRECTORY / "cpp", "-B", tmp_path, env=environment)
    run_checked("cmake", "--build", tmp_path)
    report = run_checked(tmp_path / "measure_noise").decode()
    frames = re.findall(r"frame (\d+): noise (\S+) before, (\S+) after", report)
    assert [int(index) for index, _, _ in frames] == list(range(12))
    for _, before, after in frames:
        assert float(before) == pytest.approx(6, rel=0.2)
        assert float(after) < 2
