#!/usr/bin/env bash
# Denoises a generated clip, prints the PSNR before and after, and writes a comparison image.
#
#   demo.sh PATCHED_FFMPEG OUTPUT_DIR
set -euo pipefail

ffmpeg_binary=$(realpath -- "$1")
mkdir -p -- "$2"
cd -- "$2"

run_ffmpeg() { "$ffmpeg_binary" -hide_banner -nostdin -nostats -y "$@"; }
measure_luma_psnr() {
    run_ffmpeg -i "$1" -i original.mkv -lavfi psnr -f null - 2>&1 | sed -n 's/.*PSNR y:\([0-9]*\...\).*/\1/p'
}

run_ffmpeg -v warning -f lavfi -i testsrc2=size=640x360:duration=2 -c:v ffv1 original.mkv
run_ffmpeg -v warning -i original.mkv -vf noise=alls=20:allf=t -c:v ffv1 noisy.mkv
echo "Running: ffmpeg -i noisy.mkv -vf avdenoise -c:v ffv1 denoised.mkv"
run_ffmpeg -v warning -i noisy.mkv -vf avdenoise -c:v ffv1 denoised.mkv
run_ffmpeg -v warning -i noisy.mkv -i denoised.mkv -lavfi 'hstack,select=eq(n\,25)' \
    -frames:v 1 -update 1 before-after.png

psnr_before=$(measure_luma_psnr noisy.mkv)
psnr_after=$(measure_luma_psnr denoised.mkv)
echo "Luma PSNR: $psnr_before dB before, $psnr_after dB after"
echo "Before and after: $PWD/before-after.png"
