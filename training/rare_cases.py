"""Content and noise that are too rare in the other shots for the network to learn them."""

import numpy as np

import textures
from sampling import Array, Planes, Rng, draw_choice, draw_event, draw_field, draw_log_uniform
from textures import SIZE, Corpus


def make_graphics(rng: Rng, corpus: Corpus) -> Array:
    """A page with few colours and hard edges: bitmap glyphs, a barcode, a table, pixel art or a dithered photo."""
    kind = draw_choice(rng, {"glyphs": 0.45, "lines": 0.15, "pixel art": 0.2, "dither": 0.2})
    rows, columns = np.indices((SIZE, SIZE))
    if kind == "glyphs":
        (pitch_y, pitch_x), (gap_y, gap_x) = rng.integers(4, 12, 2), rng.integers(0, 4, 2)
        levels = (rng.random((SIZE, SIZE)) < rng.uniform(0.15, 0.6)) & (rows % pitch_y >= gap_y)
        levels &= columns % pitch_x >= gap_x // 2
    elif kind == "lines":
        levels = (rng.random((SIZE, 1)) < rng.uniform(0, 0.4)) | (rng.random(SIZE) < rng.uniform(0, 0.5))
    else:
        photo, level_count = textures.make_photo(rng, corpus)[..., 1], rng.integers(2, 7)
        dither = (rows * 0.5698 + columns * 0.7549) % 1 if kind == "dither" else 0.5
        levels = np.floor((photo - photo.min()) / (np.ptp(photo) + 1e-3) * (level_count - 1) + dither) / (
            level_count - 1
        )
    dot_height, dot_width = rng.integers(1, 4) + rng.integers(2, size=2) * draw_event(rng, 0.3)
    mask = levels[rows // dot_height, columns // dot_width, None].astype(np.float32)
    background = float(rng.choice([0, 1, rng.random()]))
    foreground = np.abs(float(background < 0.5) - 0.6 * rng.random(3) * draw_event(rng, 0.5))
    return np.asarray(background + mask * (foreground - background), np.float32)


def draw_fields(rng: Rng, period: float, shape: tuple[int, ...]) -> Array:
    """An independent random field for each frame, each with its knots at another offset."""
    frame_count, height, width = shape
    margin = int(period) + 1
    offsets = rng.integers(margin, size=(frame_count, 2))
    return np.stack(
        [draw_field(rng, period, height + margin, width + margin)[y:, x:][:height, :width] for y, x in offsets]
    )


def make_rare_noise(rng: Rng, noise: Planes) -> Planes:
    """Give `noise` the heavy tails that in-camera denoising leaves, or replace it with grain as coarse as a block."""
    if draw_event(rng, 0.5):
        period, spread = draw_log_uniform(rng, 2, 12), rng.uniform(0.15, 0.5)
        return [plane * np.exp(spread * draw_fields(rng, period, plane.shape)) for plane in noise]
    period = draw_log_uniform(rng, 3.5, 11)
    return [draw_fields(rng, period, plane.shape) * min(float(plane.std()), 10) for plane in noise]
