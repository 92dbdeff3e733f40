"""Writes uncompressed H.264, to get per-frame side data and size changes without an encoder."""

import re
import struct
from collections.abc import Sequence

import numpy as np

from clips import Clip

MACROBLOCK_SIZE = 16
CAPTIONS_SEI = (4, b"\xb5\x00\x31GA94\x03\x41\xff\xfc\x94\x2c\xff")
MASTERING_DISPLAY_SEI = (
    137,
    struct.pack(">8H2I", 8500, 39850, 6550, 2300, 35400, 14600, 15635, 16450, 10_000_000, 50),
)


def make_content_light_sei(nits: int) -> tuple[int, bytes]:
    return 144, struct.pack(">2H", nits, nits // 2)


def encode(clip: Clip, sei_messages: Sequence[Sequence[tuple[int, bytes]]] = ()) -> bytes:
    """An Annex B stream of a yuv420p clip, with each frame's SEI messages (type, payload)."""
    stream = _encode_parameter_sets(clip)
    for frame_index, frame in enumerate(clip.frames):
        for payload_type, payload in sei_messages[frame_index] if sei_messages else ():
            stream += _encode_nal_unit(0x06, bytes([payload_type, len(payload)]) + payload + b"\x80")
        stream += _encode_picture(clip, frame, frame_index)
    return stream


def _encode_exp_golomb(*values: int) -> str:
    return "".join(f"{value + 1:0{2 * (value + 1).bit_length() - 1}b}" for value in values)


def _pad_to_bytes(bits: str) -> bytes:
    bits += "0" * (-len(bits) % 8)
    return int(bits, 2).to_bytes(len(bits) // 8, "big")


def _encode_nal_unit(header: int, payload: bytes) -> bytes:
    escaped = re.sub(rb"\x00\x00(?=[\x00-\x03])", b"\x00\x00\x03", payload)
    return b"\x00\x00\x00\x01" + bytes([header]) + escaped


def _encode_parameter_sets(clip: Clip) -> bytes:
    baseline_level_3 = b"\x42\x00\x1e"
    size = _encode_exp_golomb(clip.width // MACROBLOCK_SIZE - 1, clip.height // MACROBLOCK_SIZE - 1)
    # Output in coding order, no reference frames, progressive, no cropping, no VUI.
    sps = _encode_exp_golomb(0, 0, 2, 0) + "0" + size + "1100" + "1"
    pps = (
        _encode_exp_golomb(0, 0)
        + "00"
        + _encode_exp_golomb(0, 0, 0)
        + "000"
        + _encode_exp_golomb(0, 0, 0)
        + "000"
        + "1"
    )
    return _encode_nal_unit(0x67, baseline_level_3 + _pad_to_bytes(sps)) + _encode_nal_unit(0x68, _pad_to_bytes(pps))


def _encode_picture(clip: Clip, frame: bytes, frame_index: int) -> bytes:
    """One IDR slice of PCM macroblocks."""
    i_slice, pcm = 7, 25
    bits = _encode_exp_golomb(0, i_slice, 0) + "0000" + _encode_exp_golomb(frame_index) + "00" + _encode_exp_golomb(0)
    planes = list(zip(clip.unpack_planes(frame), (16, 8, 8), strict=True))
    payload = b""
    for y, x in np.ndindex(clip.height // MACROBLOCK_SIZE, clip.width // MACROBLOCK_SIZE):
        payload += _pad_to_bytes(bits + _encode_exp_golomb(pcm))
        bits = ""
        for plane, block_size in planes:
            block = plane[y * block_size : (y + 1) * block_size, x * block_size : (x + 1) * block_size]
            payload += block.astype(np.uint8).tobytes()
    return _encode_nal_unit(0x65, payload + b"\x80")
