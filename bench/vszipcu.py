#!/usr/bin/env python3
"""Time vszipcu, the fastest comparable denoiser, on raw 4:2:0 frames looped in memory. Prints "job<tab>fps" lines.

Needs Python 3.12, an NVIDIA GPU and `pip install vapoursynth==77 vapoursynth-vszipcu numpy`.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import vapoursynth as vs

# VapourSynth creates its filters at run time, so they have no types.
Clip = Any
STREAM_COUNTS = (4, 8)
WARM_UP_FRAMES = 40


def loop_clip(clip: Clip) -> Clip:
    """Repeat a clip from the cache, so that producing its frames is not timed."""
    vs.core.std.SetVideoCache(clip, mode=1, fixedsize=True, maxsize=len(clip))
    return clip.std.Loop(100_000)


def read_clip(path: Path, width: int, height: int, depth: int) -> Clip:
    video_format = vs.core.query_video_format(vs.YUV, vs.INTEGER, depth, 1, 1)
    pictures = np.fromfile(path, np.uint8 if depth == 8 else np.uint16).reshape(-1, width * height * 3 // 2)
    blank = vs.core.std.BlankClip(width=width, height=height, format=video_format.id, length=len(pictures))

    def fill_frame(n: int, f: vs.VideoFrame) -> vs.VideoFrame:
        frame = f.copy()
        for index, samples in enumerate(np.split(pictures[n], [width * height, width * height * 5 // 4])):
            plane = np.asarray(frame[index])
            plane[:] = samples.reshape(plane.shape)
        return frame

    return blank.std.ModifyFrame(blank, fill_frame)


def measure_fps(clip: Clip, seconds: float) -> float:
    start_time = 0.0
    for frame_count, _ in enumerate(clip.frames(close=True), -WARM_UP_FRAMES):
        now = time.monotonic()
        if frame_count == 0:
            start_time = now
        elif frame_count >= WARM_UP_FRAMES and now - start_time >= seconds:
            return frame_count / (now - start_time)
    raise SystemExit(f"the looped clip ended within {seconds} seconds")


def make_jobs(source: Clip) -> dict[str, Callable[[int], Clip]]:
    """Map each job name to a function from the stream count to its clip."""
    # NLMeans takes 8 or 16 bits and V-BM3D takes floats. The conversion is cached, so it is not timed.
    float_format = source.format.replace(sample_type=vs.FLOAT, bits_per_sample=32)
    clip_16_bit = source.resize.Point(format=source.format.replace(bits_per_sample=16))
    integer_clip = loop_clip(clip_16_bit if source.format.bits_per_sample > 8 else source)
    float_clip, plugin = loop_clip(source.resize.Point(format=float_format)), vs.core.vszipcu

    def apply_nlmeans(radius: int, stream_count: int) -> Clip:
        luma = plugin.NLMeans(integer_clip, d=radius, a=2, s=4, channels="Y", num_streams=stream_count)
        return plugin.NLMeans(luma, d=radius, a=2, s=4, channels="UV", num_streams=stream_count)

    return {
        "NLMeans, radius 0": lambda stream_count: apply_nlmeans(0, stream_count),
        "NLMeans, radius 2": lambda stream_count: apply_nlmeans(2, stream_count),
        "V-BM3D, radius 2, step 8, one stage": lambda stream_count: plugin.BM3Dv2(
            float_clip, sigma=5, radius=2, block_step=8, fast_fused=True, num_streams=stream_count
        ),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("input_path", type=Path)
    for name in ("width", "height", "depth"):
        parser.add_argument(name, type=int)
    parser.add_argument("seconds", type=float)
    args = parser.parse_args()
    vs.core.max_cache_size = 24_000
    for name, build_clip in make_jobs(read_clip(args.input_path, args.width, args.height, args.depth)).items():
        fps = max(measure_fps(build_clip(stream_count), args.seconds) for stream_count in STREAM_COUNTS)
        print(f"{name}\t{fps:.1f}", flush=True)


if __name__ == "__main__":
    main()
