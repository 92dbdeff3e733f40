#!/usr/bin/env bash
# Fuzzes the Y4M reader and the option parser, under limits on memory and time.
#
#   fuzz.sh [LIBFUZZER_FLAG...]    by default, a short run with a fixed seed
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

(($#)) || set -- -seed=1 -runs=300000
export PATH=$PWD/build/tools/bin:$PATH
command -v cargo-fuzz >/dev/null || cargo install --quiet --locked --debug --root build/tools cargo-fuzz
for target in y4m options; do
    rm -rf "build/fuzz/corpus/$target"
    mkdir -p "build/fuzz/corpus/$target"
    # A sanitizer would need a nightly compiler, and the parsers have no unsafe code.
    cargo fuzz run --sanitizer none --target-dir build/fuzz/target "$target" "build/fuzz/corpus/$target" \
        "fuzz/seeds/$target" -- -artifact_prefix=build/fuzz/ -max_len=5000 -rss_limit_mb=512 -timeout=10 \
        -verbosity=0 "$@"
done
