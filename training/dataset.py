"""Turn generated shots into training samples: network inputs, true noise spectra, and patches to filter."""

import pickle
import subprocess
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from generate import FRAME_COUNT
from sampling import HEIGHT, WIDTH, Array, Rng

Samples = NDArray[np.uint8]
Indices = NDArray[np.int64]

CELL_SIZE = 16
# Rows and columns of each component.
CELL_GRIDS = [(HEIGHT // CELL_SIZE // step, WIDTH // CELL_SIZE // step) for step in (1, 2, 2)]
FIRST_CELLS = np.cumsum([0, *(rows * columns for rows, columns in CELL_GRIDS)])
FEATURE_SHAPE = int(FIRST_CELLS[-1]), 4, 80
LUMA_PATCH_COUNT, CHROMA_PATCH_COUNT = 20, 12
# A patch has 4x4 groups, 4 samples apart. Its samples are stored as an image of this width.
PATCH_SIZE, PATCH_STRIDE = 20, 48
GROUP_CORNERS = 4 * np.indices((4, 4)).reshape(2, -1).T
DCT = np.asarray(cv2.dct(np.eye(8, dtype=np.float32), flags=cv2.DCT_ROWS)).T
DCT_2D = np.kron(DCT, DCT)


def measure_spectra(clean: Samples, noisy: Samples) -> Array:
    """Each cell's noise spectrum. Error that is proportional to the picture is lost detail, and is left out."""

    def transform_cells(frames: Array) -> Array:
        # Half a block off the codec's grid, like most blocks that the filter sees.
        shifted = np.pad(frames, [(0, 0), (0, 4), (0, 4)], "symmetric")[:, 4:, 4:]
        blocks = shifted.reshape(len(frames), frames.shape[1] // 16, 2, 8, -1, 2, 8).transpose(1, 4, 0, 2, 5, 3, 6)
        return np.asarray(blocks.reshape(-1, 64) @ DCT_2D.T).reshape(-1, 4 * len(frames), 64)

    picture, error = (
        transform_cells(clean.astype(np.float32) - 128),
        transform_cells(noisy.astype(np.float32) - clean.astype(np.float32)),
    )
    picture_energy = (picture**2).mean(1)
    lost_energy = (picture * error).mean(1) ** 2 / (picture_energy + 1)
    # The fit also absorbs up to one sample's worth of the noise.
    absorbed_fraction = picture_energy / (picture_energy + 1) / picture.shape[1]
    return np.asarray(((error**2).mean(1) - lost_energy).clip(0) / (1 - absorbed_fraction), np.float32)


def cut_video_patch(planes: Samples, tracks: Array, corner: Indices, step: int) -> tuple[Samples, Indices]:
    """A 24x24 window of each frame along the tracks, and the index of each group's members in them."""
    track_rows, track_columns = ((corner + GROUP_CORNERS + 4) * step // 8).T
    vectors = np.rint(tracks[:, track_rows, track_columns, 1::-1] / step).astype(np.int64)
    origins = (corner + np.median(vectors, 1).astype(np.int64) - 2).clip(0, np.array(planes.shape[2:]) - 24)
    windows = np.stack([planes[:, index, y : y + 24, x : x + 24] for index, (y, x) in enumerate(origins)], 1)
    positions = (corner + GROUP_CORNERS + vectors - origins[:, None]).clip(0, 16)
    positions += 24 * np.stack(np.divmod(np.arange(FRAME_COUNT), 2), 1)[:, None]
    image = windows.reshape(2, 4, 2, 24, 24).swapaxes(2, 3).reshape(2, -1)
    return image, (positions @ [PATCH_STRIDE, 1]).T


def cut_still_patch(planes: Samples, corner: Indices) -> tuple[Samples, Indices]:
    """A 48x48 window, and the index of each group's most similar blocks in it."""
    top, left = origin = (corner - 14).clip(0, np.array(planes.shape[2:]) - PATCH_STRIDE)
    window = planes[:, 0, top : top + PATCH_STRIDE, left : left + PATCH_STRIDE]
    members = []
    for y, x in corner - origin + GROUP_CORNERS:
        first_y, first_x = np.clip([y - 8, x - 8], 0, PATCH_STRIDE - 23)
        candidates = sliding_window_view(window[1, first_y : first_y + 23, first_x : first_x + 23], (8, 8))
        differences = (candidates - window[1, y : y + 8, x : x + 8].astype(np.float32)).reshape(256, 64)
        rows, columns = np.divmod(np.einsum("ij,ij->i", differences, differences).argsort()[:8], 16)
        members.append((first_y + rows) * PATCH_STRIDE + first_x + columns)
    return window.reshape(2, -1), np.stack(members)


def build_sample(rng: Rng, clean: list[Samples], noisy: list[Samples], exported: Array) -> dict[str, Any]:
    is_still = len(clean[0]) == 1
    features, tracks = np.split(exported, [(1 if is_still else 4) * np.prod(FEATURE_SHAPE)])
    pairs, patches = [np.stack(pair) for pair in zip(clean, noisy, strict=True)], []
    for component in [0] * LUMA_PATCH_COUNT + [1, 2] * (CHROMA_PATCH_COUNT // 2):
        planes, step = pairs[component], 2 if component else 1
        corner = rng.integers(np.array(planes.shape[2:]) - PATCH_SIZE + 1)
        row, column = (corner + PATCH_SIZE // 2) // CELL_SIZE
        cell = FIRST_CELLS[component] + row * CELL_GRIDS[component][1] + column
        if is_still:
            patches.append((*cut_still_patch(planes, corner), cell))
        else:
            patches.append(
                (*cut_video_patch(planes, tracks.reshape(-1, HEIGHT // 8, WIDTH // 8, 4), corner, step), cell)
            )
    images, members, cells = map(np.stack, zip(*patches, strict=True))
    return {
        "features": features.reshape(-1, *FEATURE_SHAPE).astype(np.float16),
        "spectra": np.concatenate([measure_spectra(*pair) for pair in pairs]).clip(0, 6e4).astype(np.float16),
        "images": images,
        "members": members.astype(np.int16),
        "cells": cells,
    }


def convert_shard(exporter: Path, seed: int, shots_path: Path, samples_path: Path) -> None:
    """Write the samples of each shot, with its kind of degradation."""
    shots, rng = pickle.loads(shots_path.read_bytes()), np.random.default_rng(seed)
    stream = b"".join(
        bytes([len(noisy[0])]) + np.hstack([plane.reshape(len(plane), -1) for plane in noisy]).tobytes()
        for _, noisy, _ in shots
    )
    output = subprocess.run(
        [exporter, str(WIDTH), str(HEIGHT)], input=stream, stdout=subprocess.PIPE, check=True
    ).stdout
    feature_count, track_count = int(np.prod(FEATURE_SHAPE)), FRAME_COUNT * (HEIGHT // 8) * (WIDTH // 8) * 4
    sizes = [feature_count if len(noisy[0]) == 1 else 4 * feature_count + track_count for _, noisy, _ in shots]
    parts = np.split(np.frombuffer(output, np.float32), np.cumsum(sizes)[:-1])
    samples = [
        build_sample(rng, clean, noisy, part) | {"kind": kind}
        for (clean, noisy, kind), part in zip(shots, parts, strict=True)
    ]
    samples_path.write_bytes(pickle.dumps(samples))
