#!/usr/bin/env python3
"""Time every algorithm and preset through the FFmpeg filter and the C API, and print Markdown tables."""

import argparse
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

FRAME_COUNT = 20
PRESETS = ["veryfast", "fast", "medium", "slow", "veryslow"]
JOBS = [
    *(f"preset={preset}" for preset in PRESETS),
    "radius=0",
    *(f"algo=nlmeans_hq:preset={preset}" for preset in PRESETS),
    *(f"algo=nlmeans:preset={preset}" for preset in PRESETS),
    "algo=nlmeans:patch=16",
]
# FFmpeg's built-in filter at its default window, the baseline for users without a GPU.
DEFAULT_PEER = "nlmeans=s=4"


@dataclass(frozen=True)
class Size:
    width: int
    height: int
    depth: int

    @property
    def pixel_format(self) -> str:
        return "yuv420p" if self.depth == 8 else f"yuv420p{self.depth}le"

    @property
    def arguments(self) -> list[str]:
        return [str(number) for number in (self.width, self.height, self.depth)]


SIZES = {
    "480p": Size(854, 480, 8),
    "720p": Size(1280, 720, 8),
    "1080p": Size(1920, 1080, 8),
    "odd": Size(1437, 1001, 8),
    "2160p10": Size(3840, 2160, 10),
    "8K": Size(7680, 4320, 8),
}


def write_input(ffmpeg: Path, clip: Path | None, size: Size, output_path: Path) -> None:
    """Scale a clip, or a moving test pattern, and add noise of about sigma 5."""
    source = ["-i", f"file:{clip}"] if clip else ["-f", "lavfi", "-i", "testsrc2=s=1920x1080"]
    filters = f"scale={size.width}:{size.height},format=yuv420p,noise=alls=9:allf=t,format={size.pixel_format}"
    output = ["-vf", filters, "-frames:v", str(FRAME_COUNT), "-f", "rawvideo", f"file:{output_path}"]
    subprocess.run([str(ffmpeg), "-nostdin", "-v", "error", "-y", *source, *output], check=True)


def time_ffmpeg(ffmpeg: Path, input_path: Path, size: Size, filters: str, seconds: float) -> float:
    """Return frames per second after warm-up, from frames looped in memory into a null output."""
    source = ["-f", "rawvideo", "-s", f"{size.width}x{size.height}", "-pix_fmt", size.pixel_format]
    command = [str(ffmpeg), "-nostdin", "-v", "error", "-progress", "-", "-stats_period", "0.05", *source]
    command += ["-i", f"file:{input_path}", "-vf", filters, "-f", "null", "-"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        frame_counts = (int(line.removeprefix("frame=")) for line in process.stdout if line.startswith("frame="))
        start = None
        for frame_count in frame_counts:
            now = time.monotonic()
            if start is None and frame_count >= 2 * FRAME_COUNT:
                start = (now, frame_count)
            elif start and now - start[0] >= seconds and frame_count - start[1] >= FRAME_COUNT:
                process.kill()
                return (frame_count - start[1]) / (now - start[0])
    raise SystemExit(f"ffmpeg failed on {filters}")


def time_api(api: Path, input_path: Path, size: Size, options: str, seconds: float) -> dict[str, str]:
    text = subprocess.check_output(
        [str(api), str(input_path), *size.arguments, str(seconds), *options.split(":")], text=True
    )
    return dict(line.split(" ", 1) for line in text.splitlines())


def time_vszipcu(input_path: Path, size: Size, seconds: float) -> list[list[str]]:
    script = Path(__file__).with_name("vszipcu.py")
    command = [sys.executable, str(script), str(input_path), *size.arguments, str(seconds)]
    return [line.split("\t") for line in subprocess.check_output(command, text=True).splitlines()]


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def time_size(args: argparse.Namespace, name: str, input_path: Path) -> None:
    size, loop = SIZES[name], f"loop=-1:{FRAME_COUNT}"
    write_input(args.ffmpeg, args.clip, size, input_path)
    print(f"\n## {name}: frames per second\n")
    headers = ["job", "device", "ffmpeg", "CUDA frames", "C API", "own frames", "first frame, s", "MB", "stages, us"]
    print_row(*headers)
    print_row(*["---"] * len(headers))
    for job in args.jobs:
        for device in args.devices:
            options = f"{job}:device={device}"
            report = time_api(args.api, input_path, size, options, args.seconds)
            graphs = [f"{loop},avdenoise={options}"]
            if device == "cuda":
                graphs.append(f"hwupload_cuda,{graphs[0]}")
            rates = [f"{time_ffmpeg(args.ffmpeg, input_path, size, graph, args.seconds):.1f}" for graph in graphs]
            stages = ", ".join(f"{key[6:]} {value}" for key, value in report.items() if key.startswith("stage:"))
            measurements = [report[key] for key in ("copy_fps", "zero_copy_fps", "first_frame", "megabytes")]
            print_row(f"`{job}`", report["device"], *[*rates, ""][:2], *measurements, stages)
    for peer in args.peers:
        rate = time_ffmpeg(args.ffmpeg, input_path, size, f"{loop},{peer}", args.seconds)
        print_row(f"`{peer}`", "FFmpeg built-in", f"{rate:.1f}", *[""] * (len(headers) - 3))
    # VapourSynth has no 4:2:0 at odd sizes.
    if args.vszipcu and size.width % 2 == size.height % 2 == 0:
        for job, peer_rate in time_vszipcu(input_path, size, args.seconds):
            print_row(job, "vszipcu", "", "", peer_rate, *[""] * (len(headers) - 5))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ffmpeg", type=Path, required=True, help="a patched ffmpeg")
    parser.add_argument("--api", type=Path, required=True, help="bench/api.c, compiled")
    parser.add_argument(
        "--clip", type=Path, help=f"a video of at least {FRAME_COUNT} frames; a test pattern by default"
    )
    parser.add_argument("--devices", nargs="+", default=["auto"], help="values of the device option")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=["480p", "1080p", "2160p10", "odd"])
    parser.add_argument("--jobs", nargs="+", default=JOBS, help="filter options")
    parser.add_argument("--peers", nargs="*", default=[DEFAULT_PEER], help="other filter graphs to time for comparison")
    parser.add_argument("--vszipcu", action="store_true", help="also time vszipcu; see vszipcu.py for its requirements")
    parser.add_argument("--seconds", type=float, default=2, help="duration of each measurement")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        for name in args.sizes:
            time_size(args, name, Path(directory) / "input.yuv")


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as error:
        sys.exit(f"{error.cmd[0]} failed")
