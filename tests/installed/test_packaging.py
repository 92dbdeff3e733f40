"""The installed files, their exported symbols, and the dependencies' licences and Rust versions."""

import json
import re
import shlex
import tomllib
from pathlib import Path

import pytest

from installation import ROOT, WARNING_FLAGS, Installation, run_checked, run_make_install, run_unchecked

PACKAGE = tomllib.loads((ROOT / "Cargo.toml").read_text())["package"]
VERSION = PACKAGE["version"]
# Each may be combined with LGPL 2.1 code. docs/packaging.md gives the result.
LGPL2_COMPATIBLE_LICENCES = {"MIT", "BSD-2-Clause", "ISC", "Zlib", "BSL-1.0", "CC0-1.0", "MPL-2.0", "Unicode-3.0"}


def test_staged_install(tmp_path: Path) -> None:
    stage, prefix = tmp_path / "the `stage`; it's", "/opt/a b&c"
    run_make_install(f"DESTDIR={stage}", f"PREFIX={prefix}", f"LIBDIR={prefix}/lib64")
    root = Path(f"{stage}{prefix}")
    assert {str(path.relative_to(root)) for path in stage.rglob("*") if path.is_file()} == {
        "bin/avdenoise",
        "include/avdenoise.h",
        "lib64/libavdenoise.a",
        "lib64/libavdenoise.so",
        "lib64/libavdenoise.so.0",
        f"lib64/libavdenoise.so.{VERSION}",
        "lib64/pkgconfig/avdenoise.pc",
    }
    environment = {"PKG_CONFIG_PATH": f"{root}/lib64/pkgconfig"}
    flags = run_checked("pkg-config", "--cflags", "--libs", f"avdenoise = {VERSION}", env=environment).decode()
    assert shlex.split(flags) == [f"-I{prefix}/include", f"-L{prefix}/lib64", "-lavdenoise"]


@pytest.mark.parametrize(("library", "table"), [("libavdenoise.so", "-D"), ("libavdenoise.a", "-g")])
def test_only_the_c_api_is_exported(installed: Installation, library: str, table: str) -> None:
    header = (installed.prefix / "include" / "avdenoise.h").read_text()
    symbols = run_checked("nm", table, "--defined-only", installed.libdir / library).decode()
    exported = set(re.findall(r"^[0-9a-f]+ \w (.*)", symbols, re.MULTILINE))
    assert exported == set(re.findall(r"(avdenoise_\w+)\(", header))


def test_shared_library_needs_no_driver_to_load(installed: Installation) -> None:
    section = run_checked("readelf", "-d", installed.libdir / "libavdenoise.so").decode()
    assert "soname: [libavdenoise.so.0]" in section
    assert "NODELETE" in section
    needed = set(re.findall(r"Shared library: \[(lib\w+)", section))
    assert {"libc"} <= needed <= {"libc", "libm", "libgcc_s", "libdl", "libpthread", "librt"}


@pytest.mark.parametrize(("language", "standard"), [("c", "c99"), ("c++", "c++11")])
def test_header_is_self_contained(installed: Installation, language: str, standard: str) -> None:
    flags = [f"-std={standard}", *WARNING_FLAGS, *installed.run_pkg_config("--cflags", "avdenoise")]
    run_checked("cc", "-fsyntax-only", *flags, "-x", language, "-", stdin=b"#include <avdenoise.h>\n")


@pytest.mark.parametrize("lto", ["off", "fat"])
def test_links_with_other_rust_libraries(installed: Installation, tmp_path: Path, lto: str) -> None:
    sources, other_library = ROOT / "tests" / "c" / "programs", tmp_path / "libother.a"
    run_checked(
        "rustc", "--crate-type=staticlib", f"-Clto={lto}", sources / "other_rust_library.rs", "-o", other_library
    )
    avdenoise_flags, rav1e_flags = installed.get_static_flags(), installed.run_pkg_config("--cflags", "--libs", "rav1e")
    for libraries in ([str(other_library), *avdenoise_flags], [*avdenoise_flags, str(other_library), *avdenoise_flags]):
        run_checked(
            "cc", *WARNING_FLAGS, sources / "link_with_rust.c", *libraries, *rav1e_flags, "-o", tmp_path / "linked"
        )
        result = run_unchecked(tmp_path / "linked")
        assert result.returncode == 0
        assert result.stdout.decode().startswith(f"{VERSION} ")
        assert b"panic in the other library" in result.stderr


def find_apache_only_crates(features: str) -> set[str]:
    tree = ["cargo", "tree", "--locked", "--edges=normal,no-proc-macro", "--prefix=none"]
    listing = run_checked(*tree, "--no-default-features", f"--features={features}", "--format={p}|{l}|")
    crate_names = set()
    for line in listing.decode().splitlines():
        crate, licence, _ = line.split("|")
        # av1-grain 0.5 declares its licence as a file, which cargo does not interpret.
        licence = "BSD-2-Clause" if crate.startswith("av1-grain v0.5.") else licence
        if not all(LGPL2_COMPATIBLE_LICENCES & set(re.split(r"[ /()]", part)) for part in licence.split(" AND ")):
            assert licence in {"Apache-2.0", "Apache-2.0 WITH LLVM-exception"}, line
            crate_names.add(crate.split()[0])
    return crate_names


def test_apache_only_crates_are_the_documented_ones() -> None:
    cubecl_crates = {"ciborium", "ciborium-io", "ciborium-ll", "once_vec", "pliron", "rustc_apfloat"}
    assert find_apache_only_crates("cuda,grain,cli") == cubecl_crates
    assert find_apache_only_crates("wgpu") == cubecl_crates | {"codespan-reporting", "rspirv", "spirv"}


def parse_version(version: str) -> list[int]:
    """Returns major, minor and patch; an omitted part is 0."""
    return [int(part) for part in f"{version}.0.0".split(".")[:3]]


def test_rust_version_covers_every_dependency() -> None:
    host = run_checked("rustc", "--print=host-tuple").decode().strip()
    metadata = run_checked("cargo", "metadata", "--locked", "--format-version=1", "--filter-platform", host)
    rust_versions = {crate["rust_version"] for crate in json.loads(metadata)["packages"]} - {None}
    assert parse_version(PACKAGE["rust-version"]) >= max(map(parse_version, rust_versions))


def test_cargo_package_contains_every_build_input() -> None:
    packaged_files = set(run_checked("cargo", "package", "--locked", "--list", "--allow-dirty").decode().split("\n"))
    required_files = {"Makefile", "Cargo.lock", "build.rs", "cbindgen.toml", "LICENSE-MIT", "LICENSE-APACHE"}
    for directory in ("src", "include", "packaging", "ffmpeg-patch"):
        files = (path for path in (ROOT / directory).rglob("*") if path.is_file())
        required_files |= {str(path.relative_to(ROOT)) for path in files}
    assert required_files <= packaged_files
