"""Timestamps, side data and metadata stay attached to their frame."""

from typing import Any

import pytest

import h264
from clips import make_noisy_clip
from ffmpeg_runner import NLMEANS_FILTER, FFmpeg

pytestmark = pytest.mark.smoke

FRAME_COUNT = 8
CAPTIONED_FRAMES = (1, 2, 6)
SOURCE = (
    "movie=tagged.h264,settb=1/1000,setpts=N*N*7+N*40,"
    "setparams=range=tv:color_primaries=bt2020:color_trc=smpte2084:colorspace=bt2020nc,"
    "metadata=add:key=marked:value=yes:enable='eq(n,3)'"
)


def test_properties_are_preserved_across_the_delay(ffmpeg: FFmpeg) -> None:
    sei_messages = [
        [h264.MASTERING_DISPLAY_SEI, h264.make_content_light_sei(1000 + index)]
        + [h264.CAPTIONS_SEI] * (index in CAPTIONED_FRAMES)
        for index in range(FRAME_COUNT)
    ]
    stream = h264.encode(make_noisy_clip(FRAME_COUNT, width=32, height=32), sei_messages)
    (ffmpeg.directory / "tagged.h264").write_bytes(stream)

    def probe_frames(graph: str) -> list[dict[str, Any]]:
        return ffmpeg.probe("-show_frames", "-f", "lavfi", graph)["frames"]

    before, after = probe_frames(SOURCE), probe_frames(f"{SOURCE},{NLMEANS_FILTER}")

    # The comparison detects reordering only if each source frame has distinct properties.
    side_data = [str(frame["side_data_list"]) for frame in before]
    assert [n for n in range(FRAME_COUNT) if "Closed Captions" in side_data[n]] == list(CAPTIONED_FRAMES)
    assert all("Mastering display" in text for text in side_data)
    assert len(set(side_data)) == FRAME_COUNT
    assert [frame["pts"] for frame in before] == [n * n * 7 + n * 40 for n in range(FRAME_COUNT)]

    for frame in after:
        tags = frame.pop("tags")
        assert "lavfi.avdenoise.scene_cut" in tags
        filter_keys = {key for key in tags if key.startswith("lavfi.avdenoise.")}
        assert all(float(tags[key]) >= 0 for key in filter_keys)
        if other_tags := {key: tags[key] for key in tags.keys() - filter_keys}:
            frame["tags"] = other_tags
    assert after == before
