"""Builds the programs in tests/c and runs them under AddressSanitizer."""

import os
import re
from pathlib import Path

from installation import ROOT, WARNING_FLAGS, Installation, run_checked, run_unchecked

SOURCE_DIRECTORY = ROOT / "tests" / "c"
SANITIZER_FLAGS = ["-std=gnu11", "-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
SANITIZER_ENVIRONMENT = {
    # CUDA maps memory in AddressSanitizer's shadow gap.
    "ASAN_OPTIONS": "protect_shadow_gap=0",
    "LSAN_OPTIONS": f'print_suppressions=1:suppressions="{SOURCE_DIRECTORY}/driver-leaks.txt"',
}
SUPPRESSION_TABLE = re.compile(r"-+\nSuppressions used:\n +count +bytes template\n((?: *\d+ +\d+ \S+\n)+)-+\n\n")
LAVAPIPE_LEAK_BYTES_PER_KERNEL = 48
MAX_NVRTC_LEAK_BYTES = 72 << 10


def build_c_tests(installed: Installation, directory: Path) -> Path:
    executable = directory / "tests"
    run_checked(
        "cc",
        *WARNING_FLAGS,
        *SANITIZER_FLAGS,
        *SOURCE_DIRECTORY.glob("*.c"),
        *installed.get_static_flags(),
        "-o",
        executable,
    )
    return executable


def assert_only_known_leaks(table_rows: str) -> None:
    """The suppressed leaks must have the sizes that driver-leaks.txt documents."""
    for row in table_rows.splitlines():
        leak_count, byte_count, pattern = row.split()
        if pattern == "dlopen":
            assert int(byte_count) <= MAX_NVRTC_LEAK_BYTES, row
        else:
            assert int(byte_count) == int(leak_count) * LAVAPIPE_LEAK_BYTES_PER_KERNEL, row


def assert_runs_silently(directory: Path, *command: str | Path, env: dict[str, str] | None = None) -> None:
    """`command` must succeed, print nothing, and neither read nor create a file in `directory`."""
    # Opening this FIFO blocks, so a read of CubeCL's configuration causes a timeout.
    os.mkfifo(directory / "cubecl.toml")
    result = run_unchecked(*command, cwd=directory, env={**SANITIZER_ENVIRONMENT, **(env or {})})
    stderr = result.stderr.decode()
    assert not SUPPRESSION_TABLE.sub("", stderr), stderr
    assert_only_known_leaks("".join(SUPPRESSION_TABLE.findall(stderr)))
    assert (result.returncode, result.stdout) == (0, b"")
    assert os.listdir(directory) == ["cubecl.toml"]
