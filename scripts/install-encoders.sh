#!/usr/bin/env bash
# Installs SVT-AV1 and rav1e into build/tools, unless PATH has versions that read grain tables. Debian 12's are too old.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
export PATH=$PWD/build/tools/bin:$PATH

has_flag() { [[ $("$1" --help 2>&1) == *"$2"* ]]; }

if ! has_flag SvtAv1EncApp --fgs-table; then
    if ! command -v micromamba >/dev/null; then
        echo "The tests need SvtAv1EncApp with --fgs-table; install SVT-AV1 2 or newer, or micromamba" >&2
        exit 1
    fi
    micromamba create --quiet --yes --prefix "$PWD/build/tools/svt-av1" --channel conda-forge svt-av1
    mkdir -p build/tools/bin
    ln -sf ../svt-av1/bin/SvtAv1EncApp build/tools/bin
fi
if ! has_flag rav1e --film-grain-table; then
    CARGO_PROFILE_DEV_DEBUG=false CARGO_PROFILE_DEV_OPT_LEVEL=0 cargo install --quiet --locked --debug --force \
        --root build/tools --no-default-features --features binaries rav1e
fi
