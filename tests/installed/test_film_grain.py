"""The grain table, verified with the system's ffmpeg: libaom encodes with it and dav1d decodes.

Run with -s to see the figures in docs/film-grain.md.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import y4m
from clips import NV12, YUV420P, Clip, Layout, Plane
from ffmpeg_runner import FFmpeg, make_chain_job
from grain import (
    FRAME_COUNT,
    HEIGHT,
    SIGMA_TOLERANCE,
    WIDTH,
    decode_grain,
    make_grainy_clip,
    make_pattern,
    stack_component,
)
from installation import Installation, run_checked


def extract_source_grain(clip: Clip, component: int) -> Plane:
    noisy = stack_component(clip, clip.frames, component)
    return noisy - [make_pattern(frame_index, plane.shape, component) for frame_index, plane in enumerate(noisy)]


def compute_autocorrelation(grain: Plane, axis: int) -> float:
    return float(np.mean(grain * np.roll(grain, 1, axis)) / grain.var())


def encode_av1(directory: Path, stream: bytes, *options: str) -> bytes:
    libaom = ["-c:v", "libaom-av1", "-crf", "20", "-cpu-used", "8", *options]
    return run_checked("ffmpeg", "-i", "-", *libaom, "-f", "ivf", "-", stdin=stream, cwd=directory)


@dataclass(frozen=True)
class RoundTrip:
    bitstream: bytes
    grain: list[Plane]  # synthesized by the decoder, per component


def round_trip_with_table(directory: Path, clip: Clip, denoised: bytes, *options: str) -> RoundTrip:
    bitstream = encode_av1(directory, denoised, "-aom-params", "film-grain-table=grain.tbl", *options)
    return RoundTrip(bitstream, decode_grain(bitstream, clip))


def run_denoiser(installed: Installation, directory: Path, stream: bytes, *flags: str) -> bytes:
    return run_checked(installed.executable, "--grain-table=grain.tbl", *flags, stdin=stream, cwd=directory)


def get_constant_sigma(_frame_index: int, component: int, _pattern: Plane) -> float:
    return (6, 4, 2.5)[component]


@pytest.mark.parametrize("blur", [(0, 0), (0.4, 0.4), (0, 0.6)], ids=["white", "correlated", "horizontal"])
def test_strength_and_shape(installed: Installation, tmp_path: Path, blur: tuple[float, float]) -> None:
    clip = make_grainy_clip(get_constant_sigma, blur)
    round_trip = round_trip_with_table(tmp_path, clip, run_denoiser(installed, tmp_path, y4m.encode(clip)))
    assert (tmp_path / "grain.tbl").read_text().count("E ") == 1
    for component, synthesized in enumerate(round_trip.grain):
        source = extract_source_grain(clip, component)
        print(f"\nblur {blur}, plane {component}: sigma {source.std():.2f}, {synthesized.std():.2f}", end="")
        assert synthesized.std() == pytest.approx(source.std(), rel=SIGMA_TOLERANCE)
        for axis in (1, 2):
            expected, actual = compute_autocorrelation(source, axis), compute_autocorrelation(synthesized, axis)
            print(f"; {expected:.2f}, {actual:.2f}", end="")
            assert actual == pytest.approx(expected, abs=0.15)

    noisy_bytes = len(encode_av1(tmp_path, y4m.encode(clip)))
    print(f"\n{noisy_bytes} bytes noisy, {len(round_trip.bitstream)} denoised with the table")
    assert len(round_trip.bitstream) < noisy_bytes / 2


def test_strength_follows_brightness(installed: Installation, tmp_path: Path) -> None:
    clip = make_grainy_clip(lambda _frame_index, component, level: 3 if component else level / 25, (0, 0))
    synthesized = round_trip_with_table(tmp_path, clip, run_denoiser(installed, tmp_path, y4m.encode(clip))).grain[0]
    bands = zip(np.split(synthesized, 4, 2), np.split(extract_source_grain(clip, 0), 4, 2), strict=True)
    for synthesized_band, source_band in bands:
        assert synthesized_band.std() == pytest.approx(source_band.std(), rel=SIGMA_TOLERANCE)


def test_each_frame_gets_the_grain_of_its_scene(ffmpeg: FFmpeg) -> None:
    """Through the filter, on interleaved chroma, with timestamps that don't start at 0."""
    sigmas, bypassed_frames = [3] * 7 + [9] * 9, [12, 13]

    def get_sigma(frame_index: int, component: int, _pattern: Plane) -> float:
        return sigmas[frame_index] / (1 + component / 2)

    denoise = "avdenoise=grain_table=grain.tbl:enable='not(between(n,12,13))'"
    job = make_chain_job(make_grainy_clip(get_sigma, (0, 0), NV12), f"setpts=PTS+100,{denoise},scale,format=yuv420p")
    denoised = Clip(YUV420P, WIDTH, HEIGHT, ffmpeg.run_jobs({"": job})[""].frames)
    pts_offset = ["-vf", "setpts=PTS+100", "-fps_mode", "passthrough"]
    round_trip = round_trip_with_table(ffmpeg.directory, denoised, y4m.encode(denoised), *pts_offset)
    for component, synthesized in enumerate(round_trip.grain):
        expected = [(n not in bypassed_frames) * get_sigma(n, component, synthesized) for n in range(FRAME_COUNT)]
        assert list(synthesized.std(axis=(1, 2))) == pytest.approx(expected, rel=SIGMA_TOLERANCE)


@pytest.mark.parametrize(
    ("layout", "tags", "flags", "removed_fraction"),
    [
        (YUV420P, "C420", ["--keep=0.5"], 0.5),
        (YUV420P, "C420 It", [], 1),
        (YUV420P, "C420 XCOLORRANGE=FULL", ["--depth=10"], 1),
        (Layout("yuv444p10le", 10, log2_chroma=(0, 0)), "C444p10", [], 1),
        (Layout("gray", component_count=1), "Cmono", [], 1),
    ],
    ids=["keep", "interlaced", "depth 10", "444p10", "gray"],
)
def test_table_matches_the_removed_noise(
    installed: Installation,
    tmp_path: Path,
    layout: Layout,
    tags: str,
    flags: list[str],
    removed_fraction: float,
) -> None:
    clip = make_grainy_clip(get_constant_sigma, (0, 0), layout)
    denoised = run_denoiser(installed, tmp_path, y4m.encode(clip, f"F25:1 {tags}"), *flags)
    output_layout = Layout("yuv420p10le", 10) if "--depth=10" in flags else layout
    output_clip = make_grainy_clip(get_constant_sigma, (0, 0), output_layout)
    for component, synthesized in enumerate(round_trip_with_table(tmp_path, output_clip, denoised).grain):
        expected = removed_fraction * extract_source_grain(clip, component).std()
        assert synthesized.std() == pytest.approx(expected, rel=SIGMA_TOLERANCE)
