"""The patch series applies to every supported release, with git am and with patch."""

import shutil
import subprocess
from pathlib import Path

import pytest

SCRIPT_DIRECTORY = Path(__file__).parents[2] / "ffmpeg-patch"
GIT = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]


def run_command(directory: Path, *command: str | Path) -> str:
    result = subprocess.run(command, cwd=directory, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.parametrize("release", ["7.1", "8.1", "9.0"])
def test_series_applies(tmp_path: Path, release: str) -> None:
    source = Path(run_command(tmp_path, SCRIPT_DIRECTORY / "fetch.sh", release).rstrip("\n"))
    series = tmp_path / "the series"
    run_command(tmp_path, SCRIPT_DIRECTORY / "series.sh", source, series)
    patches = sorted(series.glob("*.patch"))
    assert len(patches) == 2

    # Only the files that the series changes, so that git does not index the whole tree.
    lines = [line for patch in patches for line in patch.read_text().splitlines()]
    changed_files = [line.removeprefix("--- a/") for line in lines if line.startswith("--- a/")]
    git_tree, patch_tree = tmp_path / "git", tmp_path / "patch"
    for tree in (git_tree, patch_tree):
        for name in changed_files:
            (tree / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source / name, tree / name)

    run_command(git_tree, *GIT, "init")
    run_command(git_tree, *GIT, "add", ".")
    run_command(git_tree, *GIT, "commit", "--no-gpg-sign", "-m", release)
    run_command(git_tree, *GIT, "am", "--no-gpg-sign", "--whitespace=error", *patches)
    for patch in patches:
        assert "offset" not in run_command(patch_tree, "patch", "-p1", "--fuzz=0", "-i", patch)

    for name in [*changed_files, "libavfilter/vf_avdenoise.c"]:
        text = (git_tree / name).read_text()
        assert "avdenoise" in text.lower()
        assert text == (patch_tree / name).read_text()
