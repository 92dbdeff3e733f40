"""Clips with known grain, and the grain that dav1d synthesizes."""

from collections.abc import Callable, Sequence

import numpy as np

import y4m
from clips import YUV420P, Clip, Layout, Plane
from installation import run_checked

WIDTH, HEIGHT, FRAME_COUNT = 320, 192, 16
SIGMA_TOLERANCE = 0.15

# Maps a frame index, a component and its noise-free samples to the grain's sigma.
SigmaFunction = Callable[[int, int, Plane], float | Plane]


def make_pattern(frame_index: int, shape: tuple[int, int], component: int) -> Plane:
    """A moving sinusoid; luma also has a horizontal gradient from dark to bright."""
    y, x = np.mgrid[: shape[0], : shape[1]]
    sinusoid = 10 * np.sin((x + 2 * frame_index) / 9 + component) * np.cos(y / 7)
    return np.asarray(sinusoid + (110 + 20 * component if component else 50 + 150 * x / shape[1]))


def make_grainy_clip(
    sigma: SigmaFunction,
    blur: tuple[float, float],
    layout: Layout = YUV420P,
    frame_count: int = FRAME_COUNT,
    width: int = WIDTH,
    height: int = HEIGHT,
) -> Clip:
    """`blur` is the weight of each neighbour, in y and x, in a grain sample."""
    generator = np.random.default_rng(1)
    frames = []
    for frame_index in range(frame_count):
        planes = []
        for component, shape in enumerate(layout.get_plane_shapes(width, height)):
            pattern, grain = make_pattern(frame_index, shape, component), generator.normal(size=shape)
            for axis, weight in enumerate(blur):
                grain = grain + weight * (np.roll(grain, 1, axis) + np.roll(grain, -1, axis))
            planes.append(pattern + sigma(frame_index, component, pattern) * grain / grain.std())
        frames.append(layout.pack(planes))
    return Clip(layout, width, height, frames)


def stack_component(clip: Clip, frames: Sequence[bytes], component: int) -> Plane:
    return np.stack([clip.unpack_planes(frame)[component] for frame in frames])


def decode_grain(bitstream: bytes, clip: Clip) -> list[Plane]:
    def decode(*flags: str) -> list[bytes]:
        output = ["-fps_mode", "passthrough", "-strict", "-1", "-f", "yuv4mpegpipe", "-"]
        stream = run_checked("ffmpeg", "-c:v", "libdav1d", *flags, "-i", "-", *output, stdin=bitstream)
        return y4m.parse_frames(stream, len(clip.frames[0]))

    with_grain, without_grain = decode(), decode("-export_side_data", "film_grain")
    components = range(clip.layout.component_count)
    return [stack_component(clip, with_grain, i) - stack_component(clip, without_grain, i) for i in components]
