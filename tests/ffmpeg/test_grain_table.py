"""grain_table=: the file's path and timestamps. test_film_grain.py checks the grain parameters."""

import pytest

import h264
from clips import FRAME_RATE, make_noisy_clip
from ffmpeg_runner import NLMEANS_FILTER, FFmpeg, make_chain_job

TICKS_PER_SECOND = 10_000_000
FRAME_COUNT = 10


@pytest.fixture(scope="module")
def _write_tables(ffmpeg: FFmpeg) -> None:
    segments = [make_noisy_clip(5, width=width, height=64) for width in (64, 96)]
    (ffmpeg.directory / "resized.h264").write_bytes(b"".join(map(h264.encode, segments)))
    resized = ["-i", "resized.h264"]
    clip = make_noisy_clip(FRAME_COUNT, width=64, height=64)
    ffmpeg.run_jobs(
        {
            "constant": make_chain_job(clip, f"settb=1/90000,{NLMEANS_FILTER}:grain_table=constant grain.tbl"),
            "rebuilt": make_chain_job(resized, f"{NLMEANS_FILTER}:grain_table=rebuilt grain.tbl"),
            "live": make_chain_job(["-reinit_filter", "0", *resized], f"{NLMEANS_FILTER}:grain_table=live grain.tbl"),
        }
    )


@pytest.mark.usefixtures("_write_tables")
@pytest.mark.parametrize("name", ["constant", "rebuilt", "live"])
def test_table_covers_every_frame(ffmpeg: FFmpeg, name: str) -> None:
    header, *lines = (ffmpeg.directory / f"{name} grain.tbl").read_text().splitlines()
    assert header == "filmgrn1"
    intervals = [range(*map(int, line.split()[1:3])) for line in lines if line.startswith("E ")]
    for frame_index in range(FRAME_COUNT):
        tick = frame_index * TICKS_PER_SECOND // FRAME_RATE
        assert sum(tick in interval for interval in intervals) == 1, f"frame {frame_index} in {intervals}"
    assert intervals[-1].start < FRAME_COUNT * TICKS_PER_SECOND // FRAME_RATE


def test_unwritable_path_fails_at_configuration(ffmpeg: FFmpeg) -> None:
    errors = ffmpeg.run_failing_job(
        make_chain_job(make_noisy_clip(3), f"{NLMEANS_FILTER}:grain_table=missing/grain.tbl")
    )
    assert "missing/grain.tbl" in errors
    assert "Failed to configure output pad" in errors
