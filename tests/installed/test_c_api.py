"""The C API, through the programs in tests/c."""

from pathlib import Path

import pytest

from c_programs import SANITIZER_FLAGS, SOURCE_DIRECTORY, assert_runs_silently
from installation import WARNING_FLAGS, Installation, run_checked


def make_driver_environment(icd_files: str) -> dict[str, str]:
    return {"CUDA_VISIBLE_DEVICES": "-1", "VK_ICD_FILENAMES": icd_files, "VK_DRIVER_FILES": icd_files}


@pytest.mark.parametrize(
    "name",
    ["arguments", "call_order", "shots", "frames", "float", "fork", "threads", "grain_table", "long_stream", "cycles"],
)
def test_with_a_device(c_tests: Path, tmp_path: Path, name: str) -> None:
    assert_runs_silently(tmp_path, c_tests, name)


def test_no_device(c_tests: Path, tmp_path: Path) -> None:
    assert_runs_silently(tmp_path, c_tests, "no_device", env=make_driver_environment(str(tmp_path / "none.json")))


def test_cpu_fallback(c_tests: Path, tmp_path: Path) -> None:
    lavapipe_icds = ":".join(map(str, Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json")))
    assert lavapipe_icds, "this test needs lavapipe (mesa-vulkan-drivers)"
    assert_runs_silently(tmp_path, c_tests, "cpu_fallback", env=make_driver_environment(lavapipe_icds))


@pytest.mark.parametrize("name", ["lost_vulkan", "vulkan_out_of_memory"])
def test_with_a_failing_device(c_tests: Path, tmp_path: Path, name: str) -> None:
    mock_loader, source = (
        c_tests.with_name("mock_vulkan") / "libvulkan.so.1",
        SOURCE_DIRECTORY / "programs" / "mock_vulkan_loader.c",
    )
    mock_loader.parent.mkdir(exist_ok=True)
    real_loader = run_checked("cc", f"-print-file-name={mock_loader.name}").decode().strip()
    run_checked(
        "cc", *WARNING_FLAGS, "-shared", "-fPIC", f'-DREAL_LOADER="{real_loader}"', source, "-ldl", "-o", mock_loader
    )
    assert_runs_silently(
        tmp_path, c_tests, name, env={"LD_LIBRARY_PATH": str(mock_loader.parent), "CUDA_VISIBLE_DEVICES": "-1"}
    )


def test_cuda_back_end_releases_every_handle(c_tests: Path, tmp_path: Path) -> None:
    mock_directory = c_tests.with_name("mock_cuda")
    mock_directory.mkdir()
    run_checked(
        "cc",
        *WARNING_FLAGS,
        "-shared",
        "-fPIC",
        SOURCE_DIRECTORY / "programs" / "mock_cuda.c",
        "-o",
        mock_directory / "libcuda.so",
    )
    for name in ("libcuda.so.1", "libnvrtc.so"):
        (mock_directory / name).symlink_to("libcuda.so")
    environment = {"LD_LIBRARY_PATH": str(mock_directory), "XDG_CACHE_HOME": str(mock_directory)}
    assert_runs_silently(tmp_path, c_tests, "mock_cuda_cycles", env=environment)


@pytest.mark.parametrize("frame_count", [1, 2, 14, 60])
def test_exit_with_frames_in_flight(installed: Installation, c_tests: Path, tmp_path: Path, frame_count: int) -> None:
    executable, sources = (
        c_tests.with_name("exit_early"),
        [SOURCE_DIRECTORY / "programs" / "exit_early.c", SOURCE_DIRECTORY / "support.c"],
    )
    run_checked("cc", *WARNING_FLAGS, *sources, *installed.get_static_flags(), "-o", executable)
    assert_runs_silently(tmp_path, executable, "", str(frame_count))


def test_dlclose_and_exit(installed: Installation, c_tests: Path, tmp_path: Path) -> None:
    executable, source = c_tests.with_name("unload"), SOURCE_DIRECTORY / "programs" / "unload.c"
    flags = installed.run_pkg_config("--cflags", "avdenoise")
    run_checked("cc", *WARNING_FLAGS, *SANITIZER_FLAGS, *flags, source, "-pthread", "-ldl", "-o", executable)
    assert_runs_silently(tmp_path, executable, installed.libdir / "libavdenoise.so.0")
