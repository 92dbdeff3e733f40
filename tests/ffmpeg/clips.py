"""Raw video with known contents."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Plane = NDArray[np.float64]

NOISE_SIGMA = 6.0
FRAME_RATE = 25  # ffmpeg's default for raw video and images
# In 8-bit units, and far apart so that swapped planes are detected.
PLANE_LEVELS = (100.0, 80.0, 160.0, 200.0)


@dataclass(frozen=True)
class Layout:
    """How a pixel format stores its components, in memory order."""

    name: str
    depth: int = 8
    component_count: int = 3
    log2_chroma: tuple[int, int] = (1, 1)  # x, y
    semi_planar: bool = False
    high_aligned: bool = False

    def get_plane_shapes(self, width: int, height: int) -> list[tuple[int, int]]:
        chroma = (-(-height >> self.log2_chroma[1]), -(-width >> self.log2_chroma[0]))
        return [(height, width), chroma, chroma, (height, width)][: self.component_count]

    def pack(self, planes: Sequence[Plane]) -> bytes:
        """`planes` holds samples in 8-bit units."""
        if self.semi_planar:
            planes = [planes[0], np.stack(planes[1:], axis=-1)]
        samples = np.concatenate([plane.ravel() for plane in planes]) * 2 ** (self.depth - 8)
        codes = np.clip(np.rint(samples), 0, 2**self.depth - 1)
        return bytes((codes * 2**self._shift).astype(self._dtype).tobytes())

    def unpack(self, frame: bytes, width: int, height: int) -> list[Plane]:
        """Returns samples in 8-bit units."""
        codes = np.frombuffer(frame, self._dtype).astype(np.float64)
        samples = codes / 2 ** (self._shift + self.depth - 8)
        shapes = self.get_plane_shapes(width, height)
        if self.semi_planar:
            chroma = samples[width * height :]
            samples = np.concatenate([samples[: width * height], chroma[0::2], chroma[1::2]])
        *parts, excess = np.split(samples, np.cumsum([rows * columns for rows, columns in shapes]))
        assert excess.size == 0, f"the frame is too large for {self.name}"
        return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]

    @property
    def _dtype(self) -> str:
        return "<u2" if self.depth > 8 else "u1"

    @property
    def _shift(self) -> int:
        return 16 - self.depth if self.high_aligned else 0


GRAY = Layout("gray", component_count=1)
YUV420P = Layout("yuv420p")
YUV444P = Layout("yuv444p", log2_chroma=(0, 0))
NV12 = Layout("nv12", semi_planar=True)


@dataclass(frozen=True)
class Clip:
    layout: Layout
    width: int
    height: int
    frames: list[bytes]

    def unpack_planes(self, frame: bytes) -> list[Plane]:
        return self.layout.unpack(frame, self.width, self.height)


def make_noisy_clip(
    frame_count: int, layout: Layout = YUV420P, width: int = 32, height: int = 24, seed: int = 0
) -> Clip:
    """Constant planes at PLANE_LEVELS plus white noise. Deterministic for equal arguments."""
    generator = np.random.default_rng(seed)
    planes = list(zip(PLANE_LEVELS, layout.get_plane_shapes(width, height), strict=False))
    frames = [
        layout.pack([generator.normal(level, NOISE_SIGMA, shape) for level, shape in planes])
        for _ in range(frame_count)
    ]
    return Clip(layout, width, height, frames)


def assert_denoised(planes: Sequence[Plane]) -> None:
    """Each colour plane of a make_noisy_clip frame is within an RMSE of 0.7 * NOISE_SIGMA of its level."""
    for index, (plane, level) in enumerate(zip(planes[:3], PLANE_LEVELS, strict=False)):
        rmse = float(np.sqrt(np.mean((plane - level) ** 2)))
        assert rmse < 0.7 * NOISE_SIGMA, f"plane {index} has an RMSE of {rmse:.2f}"


def find_unchanged_frames(frames: Sequence[bytes], clip: Clip) -> list[int]:
    """Returns the indices of the frames that are bit-identical to `clip`'s. The frame counts must match."""
    pairs = zip(frames, clip.frames, strict=True)
    return [index for index, (after, before) in enumerate(pairs) if after == before]
