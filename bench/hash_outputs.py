#!/usr/bin/env python3
"""Print a hash of the library's output for a range of options and formats.

Two builds that print the same lines on one device give the same bytes, reports, grain tables and limits.
"""

import argparse
import ctypes
import hashlib
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Planes = list[NDArray[Any]]

STATUS_OK, STATUS_AGAIN = 0, 1
FLAG_INTERLACED, FLAG_BYPASS = 1, 2
MODEL_GRAY, MODEL_YUV, MODEL_RGB = range(3)

YUV420 = {"width": 150, "height": 86, "model": MODEL_YUV, "depth": 8, "log2_chroma_w": 1, "log2_chroma_h": 1}
YUV444 = YUV420 | {"log2_chroma_w": 0, "log2_chroma_h": 0}
FORMATS = {
    "yuv420p": YUV420,
    "gray16": YUV444 | {"model": MODEL_GRAY, "depth": 16, "width": 33, "height": 67},
    "yuva422p10": YUV420 | {"depth": 10, "log2_chroma_h": 0, "alpha": 1},
    "yuvj410p": YUV420 | {"log2_chroma_w": 2, "log2_chroma_h": 2, "full_range": 1, "width": 71, "height": 45},
    "nv21": YUV420 | {"packing": 2},
    "p010": YUV420 | {"packing": 1, "depth": 10, "high_aligned": 1},
    "gbrap": YUV444 | {"model": MODEL_RGB, "alpha": 1},
    "gbrp12": YUV444 | {"model": MODEL_RGB, "depth": 12},
}
OPTION_SETS = [
    *(f"preset={preset}" for preset in ("veryfast", "fast", "slow", "veryslow")),
    *("radius=0", "radius=1", "preset=slow:radius=1", "motion=0", "sigma=5:keep=0.2", "strength=0.3:chroma=2"),
    *("ref=1", "prefilter=bilateral", "radius=0:prefilter=nlmeans", "fields=interlaced:first_frame=9:dither=none"),
    *("algo=nlmeans_hq", "algo=nlmeans_hq:radius=0", "algo=nlmeans_hq:prefilter=nlmeans:channels=separate"),
    *("algo=nlmeans:h=9", "algo=nlmeans:h=9:motion=1:radius=1:ref=1", "algo=nlmeans:h=9:prefilter=bilateral"),
]
JOBS = [
    *(("yuv420p", options) for options in OPTION_SETS),
    *((name, options) for name in FORMATS for options in ("preset=medium", "depth=16")),
    ("gbrp12", "algo=nlmeans_hq:channels=joint:radius=1:patch=3:search=1"),
]
# The source picture of each frame: motion, a cut at picture 20, duplicates, then a long hold.
PICTURE_INDICES = [*range(13), *range(20, 26), 26, 26, 27, 27, 27, *[28] * 5, *range(29, 36)]
INTERLACED_FRAMES, BYPASSED_FRAME = range(32, 36), 5


class Format(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_uint32) for name in ("width", "height", "model", "packing", "depth")),
        *((name, ctypes.c_uint32) for name in ("log2_chroma_w", "log2_chroma_h")),
        *((name, ctypes.c_bool) for name in ("alpha", "high_aligned", "full_range")),
        *((name, ctypes.c_int32) for name in ("time_base_num", "time_base_den")),
    )


class Frame(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p * 4),
        ("stride", ctypes.c_ssize_t * 4),
        *((name, ctypes.c_uint32) for name in ("width", "height")),
        *((name, ctypes.c_int64) for name in ("pts", "duration", "tag")),
        ("flags", ctypes.c_uint32),
        ("sigma", ctypes.c_float * 3),
        ("buffer", ctypes.c_void_p),
    )


def allocate_planes(layout: Format) -> Planes:
    luma = (layout.height, layout.width)
    chroma = (-(-layout.height >> layout.log2_chroma_h), -(-layout.width >> layout.log2_chroma_w))
    chroma_shapes = [(chroma[0], 2 * chroma[1])] if layout.packing else [chroma] * 2
    shapes = [luma, *(chroma_shapes if layout.model != MODEL_GRAY else []), *[luma] * layout.alpha]
    return [np.zeros(shape, np.uint8 if layout.depth == 8 else np.uint16) for shape in shapes]


def generate_planes(layout: Format, picture_index: int, sigma: int) -> Planes:
    """A moving pattern under noise, in integer arithmetic so that every machine generates the same samples."""
    planes = allocate_planes(layout)
    for plane_index, plane in enumerate(planes):
        y, x = np.indices(plane.shape)
        u, v = x + 2 * picture_index, y + picture_index // 2
        period = 23 if picture_index < 20 else 41
        pattern = 60 + 2 * abs(u % period - period // 2) + 50 * ((u // 19 + v // period + plane_index) % 2)
        noise = np.random.default_rng([picture_index, plane_index]).integers(-16 * sigma, 16 * sigma + 1, (3, *x.shape))
        codes = np.clip(16 * pattern + noise.sum(axis=0), 0, 4095) << 4 >> 16 - layout.depth
        codes[:3] = 16 << layout.depth - 8
        plane[...] = codes << (16 - layout.depth if layout.high_aligned else 0)
    return planes


def wrap_planes(layout: Format, planes: Planes) -> Frame:
    frame = Frame(width=layout.width, height=layout.height, duration=1)
    for index, plane in enumerate(planes):
        frame.data[index], frame.stride[index] = plane.ctypes.data, plane.strides[0]
    return frame


def generate_output(library: ctypes.CDLL, layout: Format, settings: dict[str, str]) -> Iterator[bytes]:
    """Yield the stream's limits, then each output frame's samples and report."""

    def call_checked(name: str, *arguments: object) -> int:
        status = int(getattr(library, f"avdenoise_{name}")(*arguments))
        if status < 0:
            raise SystemExit(f"{name} with {settings}: {library.avdenoise_last_error().decode()}")
        return status

    options, context, output_layout = ctypes.c_void_p(library.avdenoise_options_new()), ctypes.c_void_p(), Format()
    for key, value in settings.items():
        call_checked("options_set", options, key.encode(), value.encode())
    call_checked("open", options, ctypes.byref(layout), ctypes.byref(context))
    call_checked("output_format", context, ctypes.byref(output_layout))
    yield f"{library.avdenoise_lookahead(context)} {library.avdenoise_chunk_overlap(context)}".encode()
    output_planes = allocate_planes(output_layout)
    output = wrap_planes(output_layout, output_planes)

    def pull_frames() -> Iterator[bytes]:
        while call_checked("pull_into", context, True, ctypes.byref(output)) == STATUS_OK:
            yield from (*(plane.tobytes() for plane in output_planes), bytes(output.sigma), bytes([output.flags]))

    for number, picture_index in enumerate(PICTURE_INDICES):
        noisy, reference = (generate_planes(layout, picture_index, sigma) for sigma in (6, 1))
        frame, reference_frame = wrap_planes(layout, noisy), wrap_planes(layout, reference)
        frame.pts = number
        frame.flags = FLAG_INTERLACED * (number in INTERLACED_FRAMES) | FLAG_BYPASS * (number == BYPASSED_FRAME)
        frames = (ctypes.byref(frame), ctypes.byref(reference_frame) if "ref" in settings else None)
        while call_checked("push", context, *frames) == STATUS_AGAIN:
            yield from pull_frames()
    call_checked("flush", context)
    yield from pull_frames()
    library.avdenoise_close(ctypes.byref(context))
    library.avdenoise_options_free(ctypes.byref(options))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path, help="a libavdenoise.so")
    parser.add_argument("--device", default="auto", help="a value of the device option")
    args = parser.parse_args()
    library = ctypes.CDLL(args.library.resolve())
    library.avdenoise_options_new.restype, library.avdenoise_last_error.restype = ctypes.c_void_p, ctypes.c_char_p
    for format_name, options in JOBS:
        with tempfile.TemporaryDirectory() as directory:
            table = Path(directory) / "grain.tbl"
            settings = dict(option.split("=") for option in options.split(":"))
            settings |= {"device": args.device, "grain_table": str(table)}
            layout = Format(**FORMATS[format_name], time_base_num=1, time_base_den=25)
            limits, *output = generate_output(library, layout, settings)
            hashes = [hashlib.sha256(data).hexdigest()[:16] for data in (b"".join(output), table.read_bytes())]
            print(*hashes, limits.decode(), format_name, options, flush=True)


if __name__ == "__main__":
    main()
