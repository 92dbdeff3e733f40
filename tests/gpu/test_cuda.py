"""Tests that need an NVIDIA GPU: CUDA frames, agreement between devices, and CUDA failures."""

import ctypes
import os
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import h264
from c_programs import assert_runs_silently
from clips import make_noisy_clip
from ffmpeg_runner import FFmpeg, Job, make_chain_job

ALGORITHMS = ["algo=collab", "preset=slow", "radius=0", "algo=nlmeans_hq", "algo=nlmeans:h=8"]
# Together, these option sets launch every kernel.
KERNEL_COVERAGE_OPTIONS = [
    "algo=collab",
    "algo=nlmeans:h=8",
    "preset=veryslow",
    "preset=veryfast:fields=interlaced:grain_table=grain.tbl",
    "radius=1:prefilter=bilateral:depth=16",
    "algo=nlmeans_hq:prefilter=nlmeans:search=5:patch=16",
]


def make_lavfi_input(size: str = "322x182", frame_count: int = 12, pixel_format: str = "yuv420p") -> list[str]:
    graph = f"testsrc2=s=640x360,trim=end_frame={frame_count},scale={size},noise=alls=14:allf=t,format={pixel_format}"
    return ["-f", "lavfi", "-i", graph]


def run_filter(
    ffmpeg: FFmpeg, options: str, size: str = "322x182", **environment: str
) -> subprocess.CompletedProcess[str]:
    command = ffmpeg.build_command(*make_lavfi_input(size), "-vf", f"avdenoise={options}", "-f", "framecrc", "-")
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("other_device", ["vulkan", "cpu", "wgpu"])
def test_devices_agree_within_50_db(ffmpeg: FFmpeg, other_device: str) -> None:
    jobs = {
        f"{options}:device={device}": make_chain_job(make_lavfi_input(), f"avdenoise={options}:device={device}")
        for options in ALGORITHMS
        for device in ("cuda", other_device)
    }
    samples = [np.frombuffer(b"".join(out.frames), np.uint8).astype(float) for out in ffmpeg.run_jobs(jobs).values()]
    for options, cuda_samples, other_samples in zip(ALGORITHMS, samples[::2], samples[1::2], strict=True):
        assert np.mean((cuda_samples - other_samples) ** 2) < 255**2 / 10**5, options


def test_cuda_frames_match_host_frames(ffmpeg: FFmpeg) -> None:
    jobs: dict[str, Job] = {}
    for name in ("nv12", "p010le", "yuv420p", "yuv444p16le"):
        source = make_lavfi_input(frame_count=40, pixel_format=name)
        jobs[f"host {name}"] = make_chain_job(source, "avdenoise=device=cuda")
        jobs[name] = make_chain_job(source, f"hwupload_cuda,avdenoise,hwdownload,format={name}")
    outputs = ffmpeg.run_jobs(jobs)
    for name in list(jobs)[1::2]:
        assert len(outputs[name].frames) == 40
        assert outputs[name] == outputs[f"host {name}"], name


def test_cuda_frames_preserve_an_odd_size(ffmpeg: FFmpeg) -> None:
    graphs = {"host": "avdenoise=device=cuda", "gpu": "hwupload_cuda,avdenoise,hwdownload,format=yuv420p"}
    outputs = ffmpeg.run_jobs(
        {name: make_chain_job(make_lavfi_input("321x181"), graph) for name, graph in graphs.items()}
    )
    # Only luma, since FFmpeg's hwupload and hwdownload omit the last row of chroma.
    host, gpu = ([(len(frame), frame[: 321 * 181]) for frame in output.frames] for output in outputs.values())
    assert len(gpu) == 12
    assert gpu == host


def test_nvdec_frames_are_denoised_without_exhausting_its_pool(ffmpeg: FFmpeg) -> None:
    (ffmpeg.directory / "in.h264").write_bytes(h264.encode(make_noisy_clip(100, width=256, height=144)))
    decoder = ["-hwaccel", "cuda", "-hwaccel_output_format", "cuda", "-hwaccel_flags", "unsafe_output"]
    outputs = ffmpeg.run_jobs(
        {
            "gpu": make_chain_job([*decoder, "-i", "in.h264"], "avdenoise,hwdownload,format=nv12"),
            "host": make_chain_job(["-i", "in.h264"], "scale,format=nv12,avdenoise=device=cuda"),
        }
    )
    assert len(outputs["gpu"].frames) == 100
    assert outputs["gpu"].frames == outputs["host"].frames


@pytest.mark.parametrize("device", ["cuda", "vulkan"])
def test_kernel_cache_tolerates_races_corruption_and_write_errors(ffmpeg: FFmpeg, tmp_path: Path, device: str) -> None:
    def compute_checksums(cache_directory: Path, strength: int = 1, size: str = "322x182") -> str:
        result = run_filter(ffmpeg, f"device={device}:strength={strength}", size, XDG_CACHE_HOME=str(cache_directory))
        assert result.returncode == 0, result.stderr
        return result.stdout

    with ThreadPoolExecutor(8) as pool:
        (expected,) = set(pool.map(compute_checksums, [tmp_path] * 8))
    entries = sorted((tmp_path / "avdenoise").iterdir())
    compute_checksums(tmp_path, 2, "500x301")
    assert entries
    assert sorted((tmp_path / "avdenoise").iterdir()) == entries, "changing the size or strength compiled a new kernel"

    for entry in entries:
        entry.write_bytes(entry.read_bytes()[:-100])
    assert compute_checksums(tmp_path) == expected
    # A regular file as the cache directory is unwritable even for root.
    assert compute_checksums(entries[0]) == expected


def test_auto_falls_back_to_vulkan_without_nvrtc(ffmpeg: FFmpeg, tmp_path: Path) -> None:
    for suffix in ("", ".1", ".9", ".10", ".11", ".12", ".13"):
        (tmp_path / f"libnvrtc.so{suffix}").write_text("not a library")
    path = f"{tmp_path}:{os.environ.get('LD_LIBRARY_PATH', '')}"
    auto_result, cuda_result = (
        run_filter(ffmpeg, f"device={device}", LD_LIBRARY_PATH=path) for device in ("auto", "cuda")
    )
    assert auto_result.returncode == 0
    assert "NVRTC" in auto_result.stderr
    assert "(Vulkan)" in auto_result.stderr
    assert cuda_result.returncode > 0
    assert "install libnvrtc" in cuda_result.stderr


@pytest.mark.parametrize("name", ["lost_cuda", "cycles", "cuda_memory", "vulkan_memory"])
def test_c_api(c_tests: Path, tmp_path: Path, name: str) -> None:
    assert_runs_silently(tmp_path, c_tests, name)


@contextmanager
def limit_free_gpu_memory(free_bytes: int) -> Iterator[None]:
    cuda = ctypes.CDLL("libcuda.so.1")
    context, free, total, allocation = ctypes.c_void_p(), ctypes.c_size_t(), ctypes.c_size_t(), ctypes.c_uint64()
    assert cuda.cuInit(0) == 0
    assert cuda.cuCtxCreate_v2(ctypes.byref(context), 0, 0) == 0
    assert cuda.cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(total)) == 0
    assert cuda.cuMemAlloc_v2(ctypes.byref(allocation), ctypes.c_size_t(free.value - free_bytes)) == 0
    yield
    cuda.cuCtxDestroy_v2(context)


@pytest.mark.parametrize("device", ["cuda", "vulkan"])
def test_out_of_memory_is_reported(ffmpeg: FFmpeg, device: str) -> None:
    with limit_free_gpu_memory(1 << 30):
        result = run_filter(ffmpeg, f"device={device}", "7680x4320")
    assert result.returncode > 0
    assert "free some GPU memory" in result.stderr
    assert "panicked" not in result.stderr


@pytest.mark.parametrize("device", ["cuda", "vulkan"])
def test_maximum_size_is_denoised(ffmpeg: FFmpeg, device: str) -> None:
    """Needs about 45 GB of device memory."""
    size = 16000  # FFmpeg's frame size limit is just under 16384x16384.
    source = ["-f", "lavfi", "-i", f"testsrc2=s=64x64,trim=end_frame=1,scale={size}:{size},format=yuv420p"]
    graph = f"split[a][b];[a]noise=alls=14,avdenoise=device={device}:sigma=8[c];[c][b]psnr"
    command = ffmpeg.build_command(*source, "-filter_complex", graph, "-f", "null", "-")
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    assert float(result.stderr.split("PSNR y:")[1].split()[0]) > 36


def run_compute_sanitizer(ffmpeg: FFmpeg, tool: str, source: list[str], option_sets: list[str]) -> None:
    filters = ",".join(f"avdenoise=device=cuda:{options}" for options in option_sets)
    command = ffmpeg.build_command(*source, "-vf", filters, "-f", "null", "-")
    sanitizer = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "9", "--show-backtrace", "device"]
    result = subprocess.run([*sanitizer, *command], cwd=ffmpeg.directory, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout[:3000] + result.stderr[-1000:]
    assert "SUMMARY: 0 " in result.stdout


# No racecheck: it covers only shared memory, which no kernel uses.
@pytest.mark.parametrize(
    ("tool", "size", "pixel_format"),
    [
        ("memcheck", "1x1", "yuv420p"),
        ("memcheck", "17x19", "gbrp"),
        ("memcheck", "131x67", "yuv420p"),
        ("initcheck", "17x19", "gbrp"),
        ("initcheck", "131x67", "yuv420p"),
        ("synccheck", "131x67", "yuv420p"),
    ],
)
def test_compute_sanitizer_reports_no_errors_at_odd_sizes(
    ffmpeg: FFmpeg, tool: str, size: str, pixel_format: str
) -> None:
    run_compute_sanitizer(ffmpeg, tool, make_lavfi_input(size, 20, pixel_format), KERNEL_COVERAGE_OPTIONS)


@pytest.mark.parametrize("options", KERNEL_COVERAGE_OPTIONS)
def test_memcheck_reports_no_errors_at_8k(ffmpeg: FFmpeg, options: str) -> None:
    run_compute_sanitizer(ffmpeg, "memcheck", make_lavfi_input("7680x4320", 3), [options])
