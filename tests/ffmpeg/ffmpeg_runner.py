"""Runs ffmpeg and ffprobe.

Every process that opens a device compiles kernels first, so tests batch many graphs into one process.
"""

import json
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from clips import Clip

TIMEOUT_SECONDS = 170

# The cheapest options that both modify and delay frames.
NLMEANS_OPTIONS = "algo=nlmeans:radius=1:h=12"
NLMEANS_FILTER = f"avdenoise={NLMEANS_OPTIONS}"
ALGORITHM_OPTIONS = {"nlmeans": NLMEANS_OPTIONS, "default": "algo=collab"}


@dataclass(frozen=True)
class Job:
    """A filter graph with one output. Its inputs are labelled [in0], [in1] and so on."""

    graph: str
    inputs: Sequence[Clip | Sequence[str]]  # a clip, or ffmpeg's arguments up to -i FILE
    output_options: Sequence[str] = ()


def make_chain_job(clip: Clip | Sequence[str], filters: str, *output_options: str) -> Job:
    return Job(f"[in0]{filters}", [clip], output_options)


@dataclass(frozen=True)
class Output:
    frames: list[bytes]
    timestamps: list[float]


@dataclass(frozen=True)
class FFmpeg:
    binary: Path
    directory: Path

    def build_command(self, *arguments: str) -> list[str]:
        return [str(self.binary), "-hide_banner", "-nostdin", "-nostats", "-y", *arguments]

    def run(self, *arguments: str) -> str:
        """Asserts that ffmpeg succeeds, and returns its stdout."""
        return self._execute_checked(self.build_command(*arguments))

    def run_with_log(self, *arguments: str) -> str:
        """Asserts that ffmpeg succeeds, and returns its stderr."""
        result = self._execute(self.build_command(*arguments))
        assert result.returncode == 0, result.stderr
        return result.stderr

    def probe(self, *arguments: str) -> dict[str, list[dict[str, Any]]]:
        ffprobe = str(self.binary.with_name("ffprobe"))
        text = self._execute_checked([ffprobe, "-of", "json", *arguments])
        sections: dict[str, list[dict[str, Any]]] = json.loads(text)
        return sections

    def run_jobs(self, jobs: Mapping[str, Job], *, allow_conversion: bool = False) -> dict[str, Output]:
        """Runs all jobs in one process; unless `allow_conversion`, a format conversion is an error."""
        options = [] if allow_conversion else ["-noauto_conversion_filters"]
        self.run(*options, *self._build_arguments(list(jobs.values())))
        return {name: self._read_output(index) for index, name in enumerate(jobs)}

    def run_failing_job(self, job: Job) -> str:
        """Asserts that `job` exits with an error status, not by a signal, and returns its stderr."""
        result = self._execute(self.build_command("-v", "error", *self._build_arguments([job])))
        assert result.returncode > 0, result.stderr
        return result.stderr

    def _execute(self, command: list[str]) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            command,
            cwd=self.directory,
            capture_output=True,
            text=True,
            timeout=TIMEOUT_SECONDS,
            check=False,
        )

    def _execute_checked(self, command: list[str]) -> str:
        result = self._execute(command)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def _build_arguments(self, jobs: Sequence[Job]) -> list[str]:
        inputs: list[str] = []
        outputs: list[str] = []
        input_count = 0
        for index, job in enumerate(jobs):
            graph = job.graph
            for position, source in enumerate(job.inputs):
                inputs += self._prepare_input(source, f"in{input_count}.raw")
                graph = graph.replace(f"[in{position}]", f"[{input_count}:v]")
                input_count += 1
            outputs += ["-filter_complex", f"{graph}[out{index}]", "-map", f"[out{index}]"]
            outputs += ["-fps_mode", "passthrough", "-noautoscale", *job.output_options]
            outputs += ["-stats_mux_pre", f"out{index}.txt", "-stats_mux_pre_fmt", "{t} {size}"]
            outputs += ["-f", "rawvideo", f"out{index}.raw"]
        return ["-filter_complex_threads", "1", *inputs, *outputs]

    def _prepare_input(self, source: Clip | Sequence[str], name: str) -> Sequence[str]:
        if not isinstance(source, Clip):
            return source
        (self.directory / name).write_bytes(b"".join(source.frames))
        size = f"{source.width}x{source.height}"
        return ["-f", "rawvideo", "-pixel_format", source.layout.name, "-s", size, "-i", name]

    def _read_output(self, index: int) -> Output:
        output = Output([], [])
        with (self.directory / f"out{index}.raw").open("rb") as raw_file:
            for line in (self.directory / f"out{index}.txt").read_text().splitlines():
                timestamp, size = line.split()
                output.timestamps.append(float(timestamp))
                output.frames.append(raw_file.read(int(size)))
        return output
