"""Still RGB images in 0..1, from which scenes are built."""

import functools
import subprocess
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from sampling import Array, Rng, blur_image, draw_choice, draw_event, draw_field, draw_log_uniform, draw_normal

SIZE = 320
CORPUS_COMMIT = "370c70db1afef36792b0234814801e5d9a0968b4"
PHOTO_DIRECTORIES = ["clic2025", "gb82", "kadid10k"]
SCREENSHOT_DIRECTORIES = ["gb82-sc"]
MAX_PHOTO_SIZE = 900


@dataclass
class Corpus:
    photos: list[Array]
    screenshots: list[Array]


def load_corpus(repository: Path) -> Corpus:
    """Read the images of `CORPUS_COMMIT` from a clone of github.com/imazen/codec-corpus."""

    def run_git(*arguments: str) -> bytes:
        return subprocess.run(["git", "-C", repository, *arguments], check=True, stdout=subprocess.PIPE).stdout

    def load_images(directories: list[str]) -> list[Array]:
        names = run_git("ls-tree", "-r", "--name-only", CORPUS_COMMIT, *directories).decode().splitlines()
        files = (run_git("show", f"{CORPUS_COMMIT}:{name}") for name in names if name.endswith(".png"))
        return [np.asarray(cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB)) for data in files]

    def reduce_photo(photo: Array) -> Array:
        # Averaging removes most of the camera's own noise.
        scale = min(0.75, MAX_PHOTO_SIZE / min(photo.shape[:2]))
        return np.asarray(cv2.resize(photo, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA))

    return Corpus(
        [reduce_photo(photo) for photo in load_images(PHOTO_DIRECTORIES)], load_images(SCREENSHOT_DIRECTORIES)
    )


def crop_square(rng: Rng, image: Array, size: int) -> Array:
    top, left = (rng.integers(extent - size + 1) for extent in image.shape[:2])
    return image[top : top + size, left : left + size].astype(np.float32) / np.float32(255)


def make_tile(rng: Rng, corpus: Corpus) -> Array:
    photo = corpus.photos[rng.integers(len(corpus.photos))]
    reduction = draw_log_uniform(rng, 1, 5) if draw_event(rng, 0.6) else draw_log_uniform(rng, 0.4, 1.5)
    crop = crop_square(rng, photo, min(*photo.shape[:2], int(SIZE * reduction)))
    size = min(SIZE, round(len(crop) / reduction))
    interpolation = cv2.INTER_AREA if reduction > rng.choice([1, 1, 2.5]) else cv2.INTER_CUBIC
    return np.asarray(cv2.resize(crop, (size, size), interpolation=interpolation), np.float32)


def make_photo(rng: Rng, corpus: Corpus) -> Array:
    # Most crops are plain, and dense detail is what resembles noise.
    tiles = [make_tile(rng, corpus) for _ in range(draw_choice(rng, {1: 0.55, 4: 0.45}))]
    tile = max(tiles, key=lambda tile: float(np.median(np.abs(np.diff(tile[::4, :, 1])))))
    size = len(tile)
    image = np.pad(tile, [(0, SIZE - size), (0, SIZE - size), (0, 0)], "symmetric")
    gray = image.mean(2, keepdims=True)
    image = (gray + (image - gray)[..., rng.permutation(3)] * rng.uniform(0.3, 1.4)).clip(0, 1)
    return np.ascontiguousarray(np.rot90(image, int(rng.integers(4))) ** draw_log_uniform(rng, 0.7, 1.5), np.float32)


def make_shapes(rng: Rng, corpus: Corpus, is_cartoon: bool) -> Array:
    """Occluding shapes: a few outlined ones for a cartoon, or else many small ones, like foliage."""
    palette = (255 * make_photo(rng, corpus)).astype(np.uint8)
    canvas = np.full((2 * SIZE, 2 * SIZE, 3), palette[0, 0])
    count, scale = (int(rng.integers(10, 90)), 30) if is_cartoon else (int(draw_log_uniform(rng, 200, 5000)), 3)
    radii = np.sort(scale * rng.uniform(0.6, 2) / np.sqrt(rng.random(count) + 1e-3))[::-1]
    outline_width, elongation = int(rng.integers(2, 7)), draw_log_uniform(rng, 1, 2 if is_cartoon else 6)
    colors = palette[rng.integers(SIZE, size=count), rng.integers(SIZE, size=count)].tolist()
    for radius, color, (x, y, angle) in zip(
        radii, colors, rng.integers(2 * SIZE, size=(count, 3)).tolist(), strict=True
    ):
        axes = int(radius * elongation**0.5), int(radius / elongation)
        cv2.ellipse(canvas, (x, y), axes, angle, 0, 360, color, -1)
        if is_cartoon:
            cv2.ellipse(canvas, (x, y), axes, angle, 0, 360, (15, 15, 15), outline_width)
    return np.asarray(cv2.resize(canvas, (SIZE, SIZE), interpolation=cv2.INTER_AREA), np.float32) / np.float32(255)


def add_surface_texture(rng: Rng, image: Array) -> Array:
    """Give some surfaces the fine texture of stone, grass, cloth or print, which moves with them."""
    texture = draw_normal(rng, SIZE, SIZE)
    kind = draw_choice(rng, {"grain": 0.5, "specks": 0.3, "weave": 0.2})
    if kind == "specks":
        texture = rng.choice([-1, 1]) * (texture - rng.uniform(1, 2.6)).clip(0)
    texture = blur_image(texture, draw_log_uniform(rng, 0.25, 1.2), draw_log_uniform(rng, 0.25, 1.2))
    if kind == "weave":
        phase = np.tensordot(rng.uniform(-2.6, 2.6, 2), np.indices((SIZE, SIZE)), 1)
        texture += np.sin(phase + 6 * draw_field(rng, 60, SIZE, SIZE)).astype(np.float32)
    surfaces = blur_image(image[..., 1], 2, 2) * rng.choice([-1, 1]) + 0.1 * draw_field(rng, 70, SIZE, SIZE)
    mask = ((surfaces - np.quantile(surfaces, rng.uniform(0.05, 0.75))) * 30).clip(0, 1)
    gain = draw_log_uniform(rng, 0.005, 0.05) * np.exp(0.5 * draw_field(rng, 25, SIZE, SIZE)) / texture.std()
    return np.asarray(image + (texture * mask * gain)[..., None], np.float32)


def make_random_fields(rng: Rng) -> Array:
    """Shading, step edges and patches of Gaussian texture; any of them may be nearly absent."""

    def make_channel() -> Array:
        periods = draw_log_uniform(rng, 20, 200), rng.uniform(15, 70), draw_log_uniform(rng, 2.5, 12), 50
        shading, edges, texture, mask = (draw_field(rng, period, SIZE, SIZE) for period in periods)
        gains = rng.random(3) ** 1.5 * [0.15, 0.25, 0.09]
        channel = gains[0] * shading + gains[1] * (edges > 0.4) + gains[2] * texture * (mask > rng.normal())
        return np.asarray(channel, np.float32)

    image = make_channel()[..., None] + rng.uniform(0, 0.4) * np.dstack([make_channel() for _ in range(3)])
    return blur_image(np.asarray(image + rng.uniform(0.2, 0.7), np.float32), 0.6, 0.6)


@functools.cache
def load_font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


def make_text_mask(rng: Rng, font_size: int, line_count: int) -> Array:
    image = Image.new("L", (SIZE, SIZE))
    canvas = ImageDraw.Draw(image)
    canvas.fontmode = "1" if draw_event(rng, 0.2) else "L"
    line_height, alphabet = int(font_size * rng.uniform(1.1, 1.8)), list("abcdefghijklmnopqrstuvwxyzEMT018_(.      ")
    for line in range(min(line_count, SIZE // line_height)):
        text = "".join(rng.choice(alphabet, rng.integers(5, 600 // font_size + 6)))
        canvas.text((int(rng.integers(30)), line * line_height), text, 255, load_font(font_size))
    return np.roll(np.asarray(image, np.float32) / 255, SIZE // 3, 0)


def make_screen(rng: Rng, corpus: Corpus) -> Array:
    if draw_event(rng, 0.35):
        return crop_square(rng, corpus.screenshots[rng.integers(len(corpus.screenshots))], SIZE)
    background = float(rng.choice([0, 1, rng.random()]))
    foreground = np.abs(float(background < 0.5) - 0.4 * rng.random(3) * draw_event(rng, 0.4))
    mask = make_text_mask(rng, int(draw_log_uniform(rng, 8, 26)), int(draw_log_uniform(rng, 1, 60)))
    return np.asarray(background + mask[..., None] * (foreground - background), np.float32)
