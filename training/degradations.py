"""Noise from sensors, film and tape, and what cameras, editors and codecs do to it."""

import av
import cv2
import numpy as np

import textures
from rare_cases import make_rare_noise
from sampling import (
    HEIGHT,
    WIDTH,
    Array,
    Planes,
    Rng,
    blur_frames,
    convert_to_planes,
    correlate_frames,
    draw_choice,
    draw_event,
    draw_field,
    draw_log_uniform,
    draw_normal,
)


def draw_colored_noise(rng: Rng, shape: tuple[int, ...], blur_y: float, blur_x: float) -> Array:
    noise = blur_frames(draw_normal(rng, *shape), blur_y, blur_x)
    return noise / float(noise.std())


def make_sensor_noise(rng: Rng, rgb: Array) -> Planes:
    """Shot and read noise on a Bayer mosaic, after demosaicing, the transfer function and in-camera processing."""
    offset = draw_log_uniform(rng, 0.03, 0.12)
    light = ((rgb + offset) / (1 + offset)) ** 2.2
    variance = light / draw_log_uniform(rng, 40, 6000) + draw_log_uniform(rng, 3e-4, 8e-3) ** 2
    mosaic_noise = draw_normal(rng, len(rgb) * HEIGHT, WIDTH) * 3000 + 32768
    method = cv2.COLOR_BayerBG2RGB if draw_event(rng, 0.7) else cv2.COLOR_BayerBG2RGB_EA
    unit_noise = (cv2.cvtColor(mosaic_noise.astype(np.uint16), method).astype(np.float32) - 32768) / 3000
    gains = np.array([rng.uniform(1, 1.8), 1, rng.uniform(1, 1.8)], np.float32)
    noisy_light = (light + unit_noise.reshape(rgb.shape) * np.sqrt(variance) * gains).clip(1e-4, 1.2)
    noisy = convert_to_planes(noisy_light ** (1 / 2.2) * (1 + offset) - offset)
    noise = [after - before for after, before in zip(noisy, convert_to_planes(rgb), strict=True)]
    if draw_event(rng, 0.55):
        blurs = rng.uniform(0, 1.3), *[draw_log_uniform(rng, 0.4, 4)] * 2
        noise = [blur_frames(n, blur, blur) * (1 + blur) for n, blur in zip(noise, blurs, strict=True)]
        noise[0] += rng.uniform(0, 1.2) * (noise[0] - blur_frames(noise[0], 1.5, 1.5))
    return noise


def make_gaussian_noise(rng: Rng, clean: Planes, kind: str) -> Planes:
    sigma = draw_log_uniform(rng, 1.5, 55) if kind == "white" else draw_log_uniform(rng, 1.2, 14)
    chroma_ratio = 1 if kind == "white" and draw_event(rng, 0.6) else draw_log_uniform(rng, 0.25, 1.5)
    grain_size, streak_length = draw_log_uniform(rng, 0.4, 2.4), draw_log_uniform(rng, 2, 10)
    luma_blur, chroma_blur = {
        "white": ((0, 0), (0, 0)),
        "grain": ((grain_size, grain_size), (grain_size * draw_log_uniform(rng, 0.5, 2),) * 2),
        "tape": ((0, streak_length * rng.uniform(0.1, 0.4)), (rng.uniform(0, 0.9), streak_length)),
    }[kind]
    noise = [draw_colored_noise(rng, clean[0].shape, *luma_blur) * sigma]
    noise += [draw_colored_noise(rng, plane.shape, *chroma_blur) * sigma * chroma_ratio for plane in clean[1:]]
    if kind == "tape":
        noise[0] += draw_normal(rng, len(clean[0]), HEIGHT, 1) * sigma * rng.uniform(0, 0.6)
    if kind != "white" and draw_event(rng, 0.2):
        noise = [plane + draw_normal(rng, *plane.shape) * float(plane.std()) * rng.uniform(0, 0.8) for plane in noise]
    if draw_event(rng, 0.35 if kind == "grain" else 0.1):
        noise[0] *= np.interp(clean[0], [0, 64, 128, 192, 255], np.exp(0.35 * draw_normal(rng, 5)))
    for plane in draw_choice(rng, {(): 0.9, (1, 2): 0.08, (0,): 0.02}):
        noise[plane] *= 0
    return noise


def vary_noise(rng: Rng, noise: Planes) -> None:
    """Sometimes make `noise` persist between frames, vary over the frame or include a fixed pattern."""
    if draw_event(rng, 0.2):
        correlation = rng.uniform(0.2, 0.88)
        for plane in noise:
            correlate_frames(plane, correlation)
    if draw_event(rng, 0.07):
        sigma = float(noise[0].std()) * rng.uniform(0.3, 1)
        noise[0] += sigma * (draw_normal(rng, HEIGHT, WIDTH) + rng.uniform(0, 0.7) * draw_normal(rng, WIDTH))
    if draw_event(rng, 0.08):
        gain = np.exp(0.3 * draw_field(rng, 120, HEIGHT, WIDTH))
        for plane, step in zip(noise, (1, 2, 2), strict=True):
            plane *= gain[::step, ::step]


def add_overlay(rng: Rng, clean: Planes, noisy: Planes) -> None:
    """Sometimes confine the noise to an inset, or draw noise-free bars or subtitles on both versions."""
    kind = draw_choice(rng, {"none": 0.83, "inset": 0.07, "bars": 0.06, "subtitles": 0.04})
    mask = np.zeros((HEIGHT, WIDTH), bool)
    if kind == "inset":
        top, left = rng.integers(-30, 90, 2).clip(0)
        mask[:] = True
        mask[top : top + rng.integers(50, 130), left : left + rng.integers(50, 150)] = False
    elif kind == "bars":
        bar_size = rng.integers(6, 50)
        rows = mask if draw_event(rng, 0.7) else mask.T
        rows[:bar_size] = rows[-bar_size:] = True
        clean[0][:, mask] = (16 + draw_normal(rng, len(clean[0]), int(mask.sum())) * rng.choice([0, 0.3, 0.5])).round()
    elif kind == "subtitles":
        glyphs = textures.make_text_mask(rng, int(rng.integers(14, 30)), 2)[:HEIGHT, :WIDTH]
        mask = cv2.dilate(glyphs, np.ones((4, 4))) > 0.3
        clean[0][:, mask] = (16 + 219 * glyphs[mask]).round()
    is_frozen = draw_event(rng, 0.6)
    for clean_plane, noisy_plane, step in zip(clean, noisy, (1, 2, 2), strict=True):
        selected = mask[::step, ::step]
        if kind == "inset" and is_frozen:
            clean_plane[:, selected] = clean_plane[0, selected]
        elif kind != "inset" and step == 2:
            clean_plane[:, selected] = 128
        noisy_plane[:, selected] = clean_plane[:, selected]


def draw_encoder(rng: Rng, is_still: bool) -> tuple[str, dict[str, str]]:
    weights = {"mjpeg": 1.0} if is_still else {"libx264": 0.7, "mpeg2video": 0.14, "mpeg4": 0.04, "mjpeg": 0.12}
    name = draw_choice(rng, weights)
    options = {"g": str(rng.choice([6, 10, 12, 99]))}
    if name == "libx264":
        preset = draw_choice(rng, {"ultrafast": 0.1, "veryfast": 0.4, "medium": 0.5})
        return name, options | {"crf": f"{rng.uniform(15, 31):.1f}", "preset": preset, "bf": str(rng.choice([0, 3]))}
    quantizer = str(round(draw_log_uniform(rng, 2, 13)))
    options |= {"qmin": quantizer, "qmax": quantizer, "strict": "-1"}
    return name, options | ({} if name == "mjpeg" else {"bf": str(rng.integers(3))})


def transcode_planes(planes: Planes, name: str, options: dict[str, str]) -> Planes:
    encoder = av.CodecContext.create(name, "w")
    decoder = av.CodecContext.create({"libx264": "h264"}.get(name, name), "r")
    assert isinstance(encoder, av.VideoCodecContext)
    assert isinstance(decoder, av.VideoCodecContext)
    encoder.width, encoder.height, encoder.pix_fmt, encoder.framerate = WIDTH, HEIGHT, "yuv420p", 25
    encoder.time_base, encoder.options = 1 / encoder.framerate, dict(options)
    encoder.thread_count = decoder.thread_count = 1
    packets = []
    for index, samples in enumerate(np.hstack([plane.reshape(len(plane), -1) for plane in planes]).astype(np.uint8)):
        frame = av.VideoFrame.from_ndarray(samples.reshape(-1, WIDTH), "yuv420p")
        frame.pts = index
        packets += encoder.encode(frame)
    frames = [frame for packet in [*packets, *encoder.encode(None), None] for frame in decoder.decode(packet)]
    decoded = np.stack([frame.to_ndarray().ravel() for frame in frames]).astype(np.float32)
    parts = np.split(decoded, [WIDTH * HEIGHT, WIDTH * HEIGHT * 5 // 4], 1)
    return [part.reshape(plane.shape) for part, plane in zip(parts, planes, strict=True)]


def degrade_shot(rng: Rng, rgb: Array, has_rare_noise: bool, clean_weight: float) -> tuple[Planes, Planes, str]:
    """Return the clean planes, the degraded ones, and the kind of degradation."""
    clean = [plane.round() for plane in convert_to_planes(rgb)]
    kind = draw_choice(rng, {"none": clean_weight, "sensor": 0.35, "white": 0.19, "grain": 0.21, "tape": 0.05})
    if kind == "none":
        noise = [np.zeros_like(plane) for plane in clean]
    else:
        noise = make_sensor_noise(rng, rgb) if kind == "sensor" else make_gaussian_noise(rng, clean, kind)
        noise = make_rare_noise(rng, noise) if has_rare_noise else noise
        vary_noise(rng, noise)
    noisy = [(plane + error).round().clip(0, 255) for plane, error in zip(clean, noise, strict=True)]
    if len(rgb) > 1 and draw_event(rng, 0.03):
        # Frames that repeat in most of the picture only, which duplicate detection lets through.
        indices = (np.arange(len(rgb)) / rng.uniform(1.25, 3)).astype(int)
        clean, noisy = ([plane[indices] for plane in planes] for planes in (clean, noisy))
    add_overlay(rng, clean, noisy)
    if draw_event(rng, {"none": 0.4, "sensor": 0.65, "white": 0.35}.get(kind, 0.4)):
        name, options = draw_encoder(rng, len(rgb) == 1)
        return clean, transcode_planes(noisy, name, options), f"{kind}+{name}"
    return clean, noisy, kind
