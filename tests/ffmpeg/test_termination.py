"""-frames:v, -t and SIGINT terminate a run on an infinite input, and so does a lack of memory."""

import errno
import os
import signal
import subprocess
import time

import pytest

from ffmpeg_runner import NLMEANS_FILTER, TIMEOUT_SECONDS, FFmpeg, make_chain_job

INFINITE_INPUT = ["-f", "lavfi", "-i", "testsrc2=s=32x24"]
EXIT_TIMEOUT_SECONDS = 10


@pytest.mark.smoke
def test_frame_and_time_limits(ffmpeg: FFmpeg) -> None:
    outputs = ffmpeg.run_jobs(
        {
            "frames": make_chain_job(INFINITE_INPUT, NLMEANS_FILTER, "-frames:v", "3"),
            "time": make_chain_job(INFINITE_INPUT, NLMEANS_FILTER, "-t", "0.2"),
        }
    )
    assert len(outputs["frames"].frames) == 3
    assert len(outputs["time"].frames) == 5


def test_sigint_exits_normally(ffmpeg: FFmpeg) -> None:
    output = ffmpeg.directory / "interrupted.raw"
    log = ffmpeg.directory / "interrupted.log"
    command = ffmpeg.build_command(*INFINITE_INPUT, "-vf", NLMEANS_FILTER, "-flush_packets", "1", "-f", "rawvideo")
    with log.open("w") as stderr, subprocess.Popen([*command, output], stderr=stderr) as process:
        try:
            deadline = time.monotonic() + TIMEOUT_SECONDS
            while not (output.exists() and output.stat().st_size):
                assert process.poll() is None, log.read_text()
                assert time.monotonic() < deadline, f"no output within {TIMEOUT_SECONDS} seconds"
                time.sleep(0.05)
            process.send_signal(signal.SIGINT)
            process.wait(EXIT_TIMEOUT_SECONDS)
        finally:
            process.kill()
    assert "Exiting normally, received signal" in log.read_text()


def test_thread_that_cannot_start_is_a_memory_error(ffmpeg: FFmpeg) -> None:
    """No address space holds a stack of this size."""
    command = ffmpeg.build_command(*INFINITE_INPUT, "-vf", "avdenoise=device=cpu", "-t", "1", "-f", "null", "-")
    environment = {**os.environ, "RUST_MIN_STACK": str(1 << 60)}
    result = subprocess.run(command, env=environment, capture_output=True, timeout=TIMEOUT_SECONDS, check=False)
    assert b"can't start a thread" in result.stderr
    assert result.returncode == 256 - errno.ENOMEM
