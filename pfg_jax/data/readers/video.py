"""Video files, Y4M among them, through PyAV."""

from __future__ import annotations

import collections
import functools
import io
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pfg_jax.data.clips import Clip, Playback
from pfg_jax.data.readers.compressed import opening
from pfg_jax.data.readers.compressed import stream as open_bytes
from pfg_jax.data.readers.request import Request
from pfg_jax.data.readers.streams import stream_clip
from pfg_jax.data.readers.transforms import transformed_shape
from pfg_jax.errors import InputError

if TYPE_CHECKING:
    import av

SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".flv", ".ogv", ".y4m")


FULL_RANGE = 2  # FFmpeg's code for luma in which 0 is black
# What a file refers to, as a playlist does, is never fetched.
NOTHING_ELSE = {"protocol_whitelist": "none"}


def holds_video(path: Path) -> bool:
    """By its content alone: going by extensions, FFmpeg would also play text files."""
    import av

    try:
        with (
            open_bytes(path) as file,
            av.open(io.BytesIO(file.read(2**21)), options=NOTHING_ELSE) as container,
        ):
            moving = (s for s in container.streams.video if not s.disposition & s.disposition.attached_pic)
            is_still = container.format.name.endswith("_pipe") or container.format.name == "image2"
            return not is_still and any(each.codec_context.width for each in moving)
    except Exception:  # Whatever the cause, it is not a video that can be read.
        return False


def open_video(path: Path, name: str, request: Request) -> list[Clip]:
    import av

    grey = request.options.grey
    with opening(path, "a video") as plain, av.open(str(plain.absolute())) as container:
        if not container.streams.video:
            raise InputError(f"{path}: holds no video stream; it may be truncated")
        stream = container.streams.video[0]
        codec = stream.codec_context
        transformed_shape((codec.height, codec.width, 1), request.options, path)
        rate = float(stream.average_rate) if stream.average_rate else None
        # Deep luma is read as stored; colour is converted to 8 bits.
        is_luma = bool(codec.format and _uses_luma(codec.format, grey))
        white = 2.0 ** (codec.format.components[0].bits if codec.format and is_luma else 8) - 1
        in_colour = bool(codec.format and len(codec.format.components) > 1)
        studio_luma = is_luma and in_colour and codec.color_range != FULL_RANGE
    seconds: list[float] = []
    playback = Playback(rate, lambda: np.array(seconds[: len(clip)]), studio_luma=studio_luma)
    frames = functools.partial(decode, path, grey, seconds)
    clip = stream_clip(frames, path, name, request, "video, luma only" if grey else "video", playback, white)
    return [clip]


def decode(path: Path, grey: bool, seconds: list[float] | None = None) -> Iterator[np.ndarray]:
    """Every frame as [H,W,C], turned upright. `seconds` is filled with when each is shown."""
    seconds = [] if seconds is None else seconds
    seconds.clear()
    with opening(path, "a video") as plain:
        for frame in _whole_stream(plain, path):
            seconds.append(np.nan if frame.time is None else frame.time)
            yield np.rot90(pixels(frame, grey), round(frame.rotation / 90))


def pixels(frame: av.VideoFrame, grey: bool) -> np.ndarray:
    """[H,W,3] RGB, or [H,W,1] luma exactly as stored: converting to `gray` would stretch its range."""
    if not _uses_luma(frame.format, grey):
        return frame.to_ndarray(format="rgb24")
    if not frame.format.is_planar and len(frame.format.components) > 2:
        frame = frame.reformat(format="yuv422p")  # only unpacks: packed luma is interleaved with colour
    deep = frame.format.components[0].bits > 8
    dtype = np.dtype((">u2" if frame.format.is_big_endian else "<u2") if deep else "u1")
    plane = frame.planes[0]
    rows = np.frombuffer(memoryview(plane), dtype).reshape(-1, plane.line_size // dtype.itemsize)
    return rows[: frame.height, : frame.width, None]


def _uses_luma(layout: av.VideoFormat, grey: bool) -> bool:
    if layout.is_rgb or layout.has_palette or layout.is_bit_stream:
        return False
    return grey or len(layout.components) == 1


def _whole_stream(plain: Path, path: Path) -> Iterator[av.VideoFrame]:
    """Every frame. FFmpeg ends a cut file quietly, so what arrives is held against what was promised."""
    import av

    with av.open(str(plain.absolute())) as container:
        stream = container.streams.video[0]
        packets, end_byte, end_times = 0, 0, collections.defaultdict[int, float](float)
        for packet in container.demux():
            if packet.size and packet.time_base:
                end = float(((packet.pts or packet.dts or 0) + (packet.duration or 0)) * packet.time_base)
                end_times[packet.stream_index] = max(end_times[packet.stream_index], end)
            if packet.stream is not stream:
                continue
            if packet.is_corrupt:
                raise InputError(f"{path}: is truncated or damaged after {packets} frames")
            if packet.size:
                packets, end_byte = packets + 1, (packet.pos or 0) + packet.size
            for frame in stream.decode(packet):
                if frame.is_corrupt:
                    raise InputError(f"{path}: is damaged near frame {packets}")
                yield frame
        frame_seconds = 1 / float(stream.average_rate or 25)
        if container.format.name == "yuv4mpegpipe":
            whole = end_byte == plain.stat().st_size
        elif stream.frames:
            # Frames dropped from an AVI or trimmed off an MP4 are counted but have no packet.
            ticks = stream.frames if container.format.name == "avi" else stream.duration or 0
            stated_end = float(ticks * (stream.time_base or 0))
            whole = packets >= stream.frames or end_times[stream.index] > stated_end - frame_seconds / 2
        else:
            stated_end = (container.duration or 0) / av.time_base
            whole = max(end_times.values(), default=0) > stated_end - max(2.5 * frame_seconds, 0.1)
        if not whole:
            raise InputError(f"{path}: is truncated: it ends after {packets} frames, before its stated end")
