"""Noise-free shots, including the motion that is hardest to tell from noise."""

from collections.abc import Callable

import cv2
import numpy as np

import textures
from sampling import (
    HEIGHT,
    WIDTH,
    Array,
    Rng,
    blur_frames,
    blur_image,
    correlate_frames,
    draw_choice,
    draw_event,
    draw_field,
    draw_log_uniform,
    draw_normal,
)
from textures import SIZE, Corpus

CENTRED_GRID = (np.indices((HEIGHT, WIDTH))[::-1].transpose(1, 2, 0) - [WIDTH // 2, HEIGHT // 2]).astype(np.float32)


def draw_vector_field(rng: Rng, period: float) -> Array:
    return np.dstack([draw_field(rng, period, HEIGHT, WIDTH) for _ in "xy"])


def make_texture(rng: Rng, corpus: Corpus) -> Array:
    kind = draw_choice(rng, {"photo": 0.8, "foliage": 0.16, "screen": 0.04})
    if kind == "screen":
        return textures.make_screen(rng, corpus)
    image = textures.make_photo(rng, corpus) if kind == "photo" else textures.make_shapes(rng, corpus, False)
    if draw_event(rng, 0.35):
        image = textures.add_surface_texture(rng, image)
    radius = draw_log_uniform(rng, 0.5, 1.8)
    sharpening = draw_choice(rng, {-1.0: 0.17, rng.uniform(-0.5, 0.6): 0.55, rng.uniform(0.6, 2.2): 0.28})
    return image + sharpening * (image - blur_image(image, radius, radius))


def animate_layer(rng: Rng, image: Array, frame_count: int, is_static: bool, is_rigid: bool) -> Array:
    """Move `image` by a pan, a zoom and a rotation. Unless `is_rigid`, it may also deform, like water or leaves."""
    speed = 0 if is_static else draw_log_uniform(rng, 6, 30) if draw_event(rng, 0.14) else draw_log_uniform(rng, 0.1, 5)
    velocity = speed * (draw_normal(rng, 2) + CENTRED_GRID @ draw_normal(rng, 2, 2) * draw_log_uniform(rng, 1e-4, 8e-3))
    times = np.arange(frame_count, dtype=np.float32) - frame_count // 2
    shake = draw_normal(rng, frame_count, 1, 1, 2) * speed * rng.uniform(0, 0.3)
    if not is_rigid and draw_event(rng, 0.5):
        velocity += draw_vector_field(rng, draw_log_uniform(rng, 8, 90)) * min(speed, 4) * rng.uniform(0, 0.5)
    positions = CENTRED_GRID + SIZE // 2 + times[:, None, None, None] * velocity + shake
    if not is_rigid and draw_event(rng, 0.15):
        period = draw_log_uniform(rng, 3, 30)
        turbulence = correlate_frames(np.stack([draw_vector_field(rng, period) for _ in times]), rng.uniform(0.5, 0.97))
        positions += turbulence * period * draw_log_uniform(rng, 0.03, 0.3)
    if speed > 2 and draw_event(rng, 0.4):
        blur_x, blur_y = (np.abs(velocity.mean((0, 1))) * rng.uniform(0.03, 0.15)).tolist()
        image = blur_image(image, blur_y, blur_x)
    if draw_event(rng, 0.15):
        # Sampling too coarsely gives aliasing, which does not follow the motion.
        positions = (positions - SIZE // 2) * rng.uniform(1.1, 1.7) + SIZE // 2
    interpolation = cv2.INTER_LANCZOS4 if draw_event(rng, 0.25) else cv2.INTER_CUBIC
    all_positions = positions.reshape(-1, WIDTH, 2).astype(np.float32)
    frames = cv2.remap(image, all_positions, None, interpolation, borderMode=cv2.BORDER_REFLECT)
    return np.asarray(frames, np.float32).reshape(frame_count, HEIGHT, WIDTH, -1)


def animate_page(rng: Rng, page: Array, frame_count: int) -> Array:
    """A page that stands still, scrolls by whole pixels or jumps, with a part that may change in every frame."""
    step = draw_choice(rng, {0: 0.3, int(rng.integers(1, 9)): 0.25, int(rng.integers(9, 90)): 0.45})
    frames = np.stack([np.roll(page, -step * index - 70, 0)[:HEIGHT, :WIDTH] for index in range(frame_count)])
    if step == 0 or draw_event(rng, 0.3):
        height, width = rng.integers(10, HEIGHT), rng.integers(10, WIDTH)
        for frame in frames:
            frame[30:height, :width] = np.roll(page, rng.integers(SIZE, size=2), (0, 1))[30:height, :width]
    return frames


def add_particles(rng: Rng, frames: Array) -> None:
    """Rain, snow, spray or sparkle: objects that last one frame."""
    seeds = (rng.random(frames.shape[:3]) < draw_log_uniform(rng, 2e-4, 4e-2)).astype(np.float32)
    particles = blur_frames(seeds, draw_log_uniform(rng, 0.2, 5), draw_log_uniform(rng, 0.2, 1))
    if draw_event(rng, 0.4):
        particles *= draw_field(rng, 60, HEIGHT, WIDTH).clip(0, 1)
    frames += (particles * draw_log_uniform(rng, 0.1, 0.9) / max(particles.max(), 1e-3))[..., None]


def make_shot(rng: Rng, corpus: Corpus, frame_count: int) -> Array:
    """Gamma-encoded RGB frames in 0..1."""
    kind = draw_choice(rng, {"camera": 0.77, "cartoon": 0.06, "fields": 0.11, "screen": 0.06})
    if kind == "screen":
        return animate_page(rng, textures.make_screen(rng, corpus), frame_count)
    make_layer: Callable[[], Array] = {
        "camera": lambda: make_texture(rng, corpus),
        "cartoon": lambda: textures.make_shapes(rng, corpus, True),
        "fields": lambda: textures.make_random_fields(rng),
    }[kind]
    is_static = draw_event(rng, 0.25)
    frames = animate_layer(rng, make_layer(), frame_count, is_static, is_rigid=is_static or kind != "camera")
    for _ in range(draw_choice(rng, {0: 0.4, 1: 0.4, 2: 0.2})):
        outline = draw_field(rng, draw_log_uniform(rng, 15, 120), SIZE, SIZE) - rng.uniform(0.2, 1)
        image = np.dstack([make_layer(), (outline * draw_log_uniform(rng, 5, 60)).clip(0, 1)])
        layer = animate_layer(rng, image, frame_count, is_static=False, is_rigid=False)
        frames += layer[..., 3:].clip(0, 1) * (layer[..., :3] - frames)
    if draw_event(rng, 0.1):
        add_particles(rng, frames)
    if draw_event(rng, 0.12):
        period = draw_log_uniform(rng, 20, 300)
        light = np.stack([draw_field(rng, period, HEIGHT, WIDTH) for _ in frames])
        frames *= 1 + draw_log_uniform(rng, 0.005, 0.06) * correlate_frames(light, rng.random())[..., None]
    if draw_event(rng, 0.22):
        frames = frames * draw_log_uniform(rng, 0.15, 0.9) + rng.uniform(0, 0.12)
    return frames.clip(0, 1)
