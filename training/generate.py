"""Generate the training shots."""

import pickle
from pathlib import Path

import cv2
import numpy as np

from degradations import degrade_shot
from rare_cases import make_graphics
from sampling import draw_event
from scenes import animate_page, make_shot
from textures import Corpus

# The window of the default filter. Codecs see more frames, so that not every shot starts with a key frame.
FRAME_COUNT, CODED_FRAME_COUNT = 8, 11
SCENES_PER_SHARD, SHOTS_PER_SCENE = 50, 3
# Shards with these seeds consist of the rare cases. In later ones, some scenes are flat, and stills are frames of
# coded video.
RARE_SEEDS = range(90, 104)


def generate_shard(corpus: Corpus, seed: int, path: Path) -> None:
    """Write a list of (clean planes, noisy planes, kind of degradation)."""
    cv2.setNumThreads(1)
    rng, shots = np.random.default_rng(seed), []
    for _ in range(SCENES_PER_SHARD):
        is_graphics = seed in RARE_SEEDS and draw_event(rng, 0.3)
        if is_graphics:
            rgb = animate_page(rng, make_graphics(rng, corpus), CODED_FRAME_COUNT)
        else:
            rgb = make_shot(rng, corpus, CODED_FRAME_COUNT)
        if seed >= RARE_SEEDS.stop and draw_event(rng, 0.08):
            rgb = rgb.mean((0, 1, 2)) + (rgb - rgb.mean((0, 1, 2))) * np.float32(rng.uniform(0, 0.05))
        has_rare_noise, clean_weight = seed in RARE_SEEDS and not is_graphics, 1.2 if is_graphics else 0.2
        for index in range(SHOTS_PER_SCENE + (is_graphics or draw_event(rng, 0.6))):
            is_still = index == SHOTS_PER_SCENE
            rgb = rgb[::-1, :, ::-1] if index % 2 else rgb[:, ::-1]
            clean, noisy, kind = degrade_shot(
                rng, np.ascontiguousarray(rgb[:1] if is_still else rgb), has_rare_noise, clean_weight
            )
            start = 0 if is_still else rng.integers(CODED_FRAME_COUNT - FRAME_COUNT + 1)
            clean_clip, noisy_clip = (
                [plane[start : start + FRAME_COUNT].astype(np.uint8) for plane in planes] for planes in (clean, noisy)
            )
            shots.append((clean_clip, noisy_clip, f"still {kind}" if is_still else kind))
            if seed >= RARE_SEEDS.stop and not is_still and "+" in kind:
                first_frames = [plane[:1] for plane in clean_clip], [plane[:1] for plane in noisy_clip]
                shots.append((*first_frames, f"still {kind}"))
    path.write_bytes(pickle.dumps(shots))
