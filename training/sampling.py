"""Array types and random draws that the generators share."""

from typing import TypeVar

import cv2
import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float32]
Rng = np.random.Generator
T = TypeVar("T")
# Y, U and V of a 4:2:0 shot, each indexed by frame, row and column, in 8-bit units.
Planes = list[Array]

WIDTH, HEIGHT = 192, 160


def draw_log_uniform(rng: Rng, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def draw_event(rng: Rng, probability: float) -> bool:
    return rng.random() < probability


def draw_choice(rng: Rng, weights: dict[T, float]) -> T:
    probabilities = np.array(list(weights.values()))
    return list(weights)[rng.choice(len(weights), p=probabilities / probabilities.sum())]


def draw_normal(rng: Rng, *shape: int) -> Array:
    return rng.standard_normal(shape, np.float32)


def blur_image(image: Array, sigma_y: float, sigma_x: float) -> Array:
    return np.asarray(cv2.GaussianBlur(image, (0, 0), sigmaX=sigma_x + 0.01, sigmaY=sigma_y + 0.01), np.float32)


def blur_frames(frames: Array, sigma_y: float, sigma_x: float) -> Array:
    return np.stack([blur_image(frame, sigma_y, sigma_x) for frame in frames])


def draw_field(rng: Rng, period: float, height: int, width: int) -> Array:
    """A smooth random image with a variance near 1, whose features are about `period` pixels wide."""
    knots = draw_normal(rng, int(height / period) + 2, int(width / period) + 2)
    return np.asarray(cv2.resize(knots, (width, height), interpolation=cv2.INTER_CUBIC), np.float32)


def correlate_frames(frames: Array, correlation: float) -> Array:
    """Turn independent frames into an AR(1) process with the same variance, in place."""
    for index in range(1, len(frames)):
        frames[index] = correlation * frames[index - 1] + (1 - correlation**2) ** 0.5 * frames[index]
    return frames


def convert_to_planes(rgb: Array) -> Planes:
    """From gamma-encoded RGB in 0..1 to limited-range 4:2:0, without rounding."""
    matrix = np.array([[65.48, 128.55, 24.97], [-37.8, -74.2, 112], [112, -93.79, -18.21]], np.float32)
    yuv = cv2.transform(np.ascontiguousarray(rgb.reshape(-1, WIDTH, 3), np.float32), matrix)
    chroma = cv2.resize(yuv, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA).reshape(len(rgb), HEIGHT // 2, -1, 3)
    planes = yuv[..., 0].reshape(-1, HEIGHT, WIDTH) + 16, chroma[..., 1] + 128, chroma[..., 2] + 128
    return [np.asarray(plane, np.float32) for plane in planes]
