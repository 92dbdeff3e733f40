"""Byte-exact encoding and parsing of Y4M streams."""

from clips import Clip


def encode(clip: Clip, tags: str = "F25:1 Ip A1:1 C420jpeg", frame_tags: str = "") -> bytes:
    header = f"YUV4MPEG2 W{clip.width} H{clip.height} {tags}".rstrip()
    frame_line = f"FRAME {frame_tags}".rstrip().encode() + b"\n"
    return header.encode() + b"\n" + b"".join(frame_line + frame for frame in clip.frames)


def parse_header(stream: bytes) -> str:
    return stream.partition(b"\n")[0].decode()


def parse_frames(stream: bytes, frame_size: int) -> list[bytes]:
    """Returns the frames, of `frame_size` bytes each. `stream` must have no trailing data."""
    frames = []
    offset = stream.index(b"\n") + 1
    while offset < len(stream):
        assert stream.startswith(b"FRAME", offset)
        offset = stream.index(b"\n", offset) + 1 + frame_size
        frames.append(stream[offset - frame_size : offset])
    assert offset == len(stream)
    return frames
