"""Fixtures for the programs under test."""

import os
from pathlib import Path

import pytest

from c_programs import build_c_tests
from ffmpeg_runner import ALGORITHM_OPTIONS, FFmpeg
from installation import Installation


@pytest.fixture(scope="module")
def ffmpeg(tmp_path_factory: pytest.TempPathFactory) -> FFmpeg:
    """The binary in $FFMPEG_BIN, with one working directory per test module."""
    binary = Path(os.environ.get("FFMPEG_BIN", ""))
    if not binary.is_file():
        pytest.fail("set FFMPEG_BIN to a patched ffmpeg with ffprobe in the same directory")
    return FFmpeg(binary.resolve(), tmp_path_factory.mktemp("work dir"))


@pytest.fixture(scope="module", params=[pytest.param("nlmeans", marks=pytest.mark.smoke), "default"])
def algorithm_options(request: pytest.FixtureRequest) -> str:
    """Runs a test once per algorithm. Only the run that compiles few kernels is in the smoke subset."""
    return ALGORITHM_OPTIONS[request.param]


@pytest.fixture(scope="session")
def installed(tmp_path_factory: pytest.TempPathFactory) -> Installation:
    """What `make` last built, installed under a prefix with a space in it."""
    return Installation.install(tmp_path_factory.mktemp("the prefix"))


@pytest.fixture(scope="session")
def c_tests(installed: Installation, tmp_path_factory: pytest.TempPathFactory) -> Path:
    """The executable that runs the test in tests/c that its argument names."""
    return build_c_tests(installed, tmp_path_factory.mktemp("c"))
