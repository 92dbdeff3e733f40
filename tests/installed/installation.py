"""Installs the library, and builds and runs programs against it as a user would."""

import os
import shlex
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
TIMEOUT_SECONDS = 300
WARNING_FLAGS = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
# scripts/install-encoders.sh installs there.
TOOL_ENVIRONMENT = {"PATH": f"{ROOT}/build/tools/bin:{os.environ['PATH']}"}

Argument = str | Path


def run_unchecked(
    *command: Argument,
    stdin: bytes = b"",
    cwd: Path = ROOT,
    env: Mapping[str, str] | None = None,
) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(
        command,
        input=stdin,
        cwd=cwd,
        env={**os.environ, **(env or {})},
        capture_output=True,
        timeout=TIMEOUT_SECONDS,
        check=False,
    )


def run_checked(
    *command: Argument,
    stdin: bytes = b"",
    cwd: Path = ROOT,
    env: Mapping[str, str] | None = None,
) -> bytes:
    """Asserts that `command` succeeds, and returns its stdout."""
    result = run_unchecked(*command, stdin=stdin, cwd=cwd, env=env)
    assert result.returncode == 0, result.stderr.decode(errors="replace")
    return result.stdout


def run_make_install(*variables: str) -> None:
    # -o: install the existing build, regardless of its profile.
    run_checked("make", "-o", "build/library.stamp", "install", *variables)


@dataclass(frozen=True)
class Installation:
    prefix: Path

    @staticmethod
    def install(prefix: Path) -> "Installation":
        run_make_install(f"PREFIX={prefix}", "DESTDIR=", "BINDIR=", "LIBDIR=", "INCLUDEDIR=")
        return Installation(prefix)

    @property
    def executable(self) -> Path:
        return self.prefix / "bin" / "avdenoise"

    @property
    def libdir(self) -> Path:
        return self.prefix / "lib"

    @property
    def environment(self) -> dict[str, str]:
        return {"PKG_CONFIG_PATH": f"{self.libdir}/pkgconfig", "LD_LIBRARY_PATH": str(self.libdir)}

    def run_pkg_config(self, *arguments: str) -> list[str]:
        return shlex.split(run_checked("pkg-config", *arguments, env=self.environment).decode())

    def get_static_flags(self) -> list[str]:
        """Returns pkg-config's flags, with the archive named so that the linker cannot select the shared library."""
        flags = self.run_pkg_config("--static", "--cflags", "--libs", "avdenoise")
        return ["-l:libavdenoise.a" if flag == "-lavdenoise" else flag for flag in flags]
