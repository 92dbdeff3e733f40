"""The options' help text, documentation and validation."""

import re
from pathlib import Path

import pytest

from clips import make_noisy_clip
from ffmpeg_runner import FFmpeg, make_chain_job

pytestmark = pytest.mark.smoke

HUNKS_DIRECTORY = Path(__file__).parents[2] / "ffmpeg-patch" / "hunks"
OPTION_PATTERN = re.compile(r" {2,3}(\w+) +<(\w+)> +[.A-Z]{11} (.*)")
NAMED_VALUE_PATTERN = re.compile(r" {5}(\w+) +(?:-?\d+ +)?[.A-Z]{11} (.*)")
RANGE_PATTERN = re.compile(r"\(from (\S+) to (\S+)\)")


@pytest.fixture(scope="module")
def help_lines(ffmpeg: FFmpeg) -> list[str]:
    text = ffmpeg.run("-h", "filter=avdenoise")
    return text.split("AVOptions:\n")[1].split("\n\n")[0].splitlines()


def test_help_and_manual_describe_every_option(help_lines: list[str]) -> None:
    manual = next(HUNKS_DIRECTORY.glob("0001-*")).read_text()
    assert sum(bool(OPTION_PATTERN.fullmatch(line)) for line in help_lines) >= 27
    for line in help_lines:
        entry = OPTION_PATTERN.fullmatch(line) or NAMED_VALUE_PATTERN.fullmatch(line)
        assert entry, line
        assert entry.groups()[-1].split("(")[0].strip(), f"no description: {line}"
        assert f"@item {entry[1]}\n" in manual or f"@samp{{{entry[1]}}}" in manual


def test_library_accepts_every_value_in_the_help(ffmpeg: FFmpeg, help_lines: list[str]) -> None:
    settings = []
    for line in help_lines:
        if option := OPTION_PATTERN.fullmatch(line):
            name, limits = option[1], RANGE_PATTERN.search(line)
            # The help rounds first_frame's upper limit.
            if limits and name != "first_frame":
                settings += [f"{name}={limit}" for limit in limits.groups()]
        elif value := NAMED_VALUE_PATTERN.fullmatch(line):
            settings.append(f"{name}={value[1]}")
    settings.append(f"first_frame={2**53}")
    assert len(settings) > 70

    # Filters are initialized in order, so an invalid last one fails the run before any opens a device.
    filters = [f"avdenoise={setting}" for setting in settings] + ["avdenoise@last=depth=11"]
    errors = ffmpeg.run_failing_job(make_chain_job(make_noisy_clip(1), ",".join(filters)))
    assert errors.startswith("[avdenoise@last"), errors


@pytest.mark.parametrize("setting", ["strength=11", "strength=nan", "sigma=-0.5", "depth=11"])
def test_invalid_value_error_names_the_option(ffmpeg: FFmpeg, setting: str) -> None:
    errors = ffmpeg.run_failing_job(make_chain_job(make_noisy_clip(1), f"avdenoise={setting}"))
    assert setting.split("=")[0] in errors
