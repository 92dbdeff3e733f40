"""Float video keeps its range, in every layout that FFmpeg has."""

import re

import numpy as np
import pytest

from clips import Clip, Layout
from ffmpeg_runner import NLMEANS_FILTER, FFmpeg, make_chain_job

WIDTH, HEIGHT, FRAME_COUNT = 96, 64, 8
GAMMA = 2.2


def make_float_clip(name: str, samples: np.ndarray) -> Clip:
    """`samples` has the axes frame, component, row and column."""
    if not re.match("gbr|gray", name):
        samples = np.moveaxis(samples, 1, -1)
    return Clip(Layout(name), WIDTH, HEIGHT, [frame.astype(get_sample_type(name)).tobytes() for frame in samples])


def get_sample_type(name: str) -> str:
    return ("<" if name.endswith("le") else ">") + ("f2" if "f16" in name else "f4")


def unpack_samples(name: str, frames: list[bytes]) -> np.ndarray:
    samples = np.frombuffer(b"".join(frames), get_sample_type(name)).astype(float)
    if re.match("gbr|gray", name):
        return samples.reshape(len(frames), -1, HEIGHT, WIDTH)
    return np.moveaxis(samples.reshape(len(frames), HEIGHT, WIDTH, -1), -1, 1)


@pytest.mark.smoke
def test_every_float_format(ffmpeg: FFmpeg) -> None:
    formats = ffmpeg.probe("-show_pixel_formats")["pixel_formats"]
    component_counts = {
        entry["name"]: entry["nb_components"] for entry in formats if re.search("f(16|32)", entry["name"])
    }
    assert {"gbrpf32le", "gbrapf32be", "grayf32le", "rgbaf16le", "rgbf32le"} <= set(component_counts)
    levels, generator, clips = np.array([0.3, 0.5, 0.7, 0.9])[:, None, None], np.random.default_rng(0), {}
    for name, count in component_counts.items():
        samples = generator.normal(levels[:count], 6 / 255, (3, count, HEIGHT, WIDTH))
        samples[..., :8, :], samples[..., 8:16, :] = 16, -2
        clips[name] = make_float_clip(name, samples)
    graph = f"{NLMEANS_FILTER}:enable='lt(n,2)'"
    for name, output in ffmpeg.run_jobs({name: make_chain_job(clip, graph) for name, clip in clips.items()}).items():
        source, denoised = unpack_samples(name, clips[name].frames), unpack_samples(name, output.frames)
        colour_count = 1 if component_counts[name] < 3 else 3
        assert output.frames[2] == clips[name].frames[2], name
        assert np.array_equal(denoised[:, colour_count:], source[:, colour_count:]), f"{name}: alpha changed"
        assert denoised[..., :16, :] == pytest.approx(source[..., :16, :], rel=0.04), name
        assert (denoised[0] - levels[: len(denoised[0])])[:colour_count, 24:].std() < 3 / 255, name


@pytest.mark.parametrize("sample_format", ["half", "float"])
def test_shadows_of_linear_exr_match_gamma_encoded_video(ffmpeg: FFmpeg, sample_format: str) -> None:
    frame, component, y, x = np.ogrid[:FRAME_COUNT, :3, :HEIGHT, :WIDTH]
    clean = 0.14 + 0.01 * component + 0.05 * np.sin((x + 1.3 * frame) / 5) * np.cos(y / 4)
    clean[..., :8, :] = 16 ** (1 / GAMMA)
    noisy = clean + np.random.default_rng(0).normal(0, 4 / 255, clean.shape)
    ffmpeg.run_jobs({"": make_chain_job(make_float_clip("gbrpf32le", noisy**GAMMA), "null")})
    source = ["-f", "rawvideo", "-pix_fmt", "gbrpf32le", "-s", f"{WIDTH}x{HEIGHT}", "-i", "out0.raw"]
    ffmpeg.run(*source, "-format", sample_format, "%d.exr")

    gbrp16 = Layout("gbrp16le", 16, log2_chroma=(0, 0))
    encoded = Clip(gbrp16, WIDTH, HEIGHT, [gbrp16.pack(list(255 * planes)) for planes in noisy])
    outputs = ffmpeg.run_jobs(
        {"linear": make_chain_job(["-i", "%d.exr"], "avdenoise"), "gamma": make_chain_job(encoded, "avdenoise")}
    )
    is_half = len(outputs["linear"].frames[0]) == 2 * clean[0].size
    linear = unpack_samples("gbrpf16le" if is_half else "gbrpf32le", outputs["linear"].frames)
    gamma = np.array([encoded.unpack_planes(frame) for frame in outputs["gamma"].frames]) / 255
    noisy_error, linear_error, gamma_error = (
        10 * np.log10(np.mean((levels - clean)[..., 16:, :] ** 2)) for levels in (noisy, linear ** (1 / GAMMA), gamma)
    )
    print(f"\ngain: {noisy_error - linear_error:.2f} dB linear, {noisy_error - gamma_error:.2f} dB gamma-encoded")
    assert gamma_error < noisy_error - 8
    assert linear_error < gamma_error + 1
    assert linear[..., :8, :] == pytest.approx(16, rel=0.06)
