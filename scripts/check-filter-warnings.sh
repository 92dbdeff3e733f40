#!/usr/bin/env bash
# Recompiles the filter in each FFmpeg build directory, with FFmpeg's warnings as errors.
set -euo pipefail

for directory; do
    make -C "$directory" --no-print-directory --what-if=src/libavfilter/vf_avdenoise.c ECFLAGS=-Werror \
        libavfilter/vf_avdenoise.o
done
