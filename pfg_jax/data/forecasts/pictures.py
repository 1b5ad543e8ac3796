"""Forecasts to look at. Unlike arrays and NetCDF, pictures are clipped to a range and rounded."""

import math
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from pfg_jax.data.forecasts.past import Past

FRAME_RATE = 5.0  # where the input has none
LONGEST_SIDE = 8192  # of an animation; encoders and players refuse more
STUDIO_RANGE, FULL_RANGE = 1, 2  # FFmpeg's codes


def write(path: Path, kind: str, future: np.ndarray, past: Past) -> None:
    """`kind` is .gif, .mp4, or empty for a folder of frames."""
    white = past.clip.meaning.white or (255.0 if past.frames.dtype == np.uint8 else None)
    is_colour = future.shape[-1] == 3 and past.info.is_colour
    ranges = [past.info.range if is_colour else past.info.ranges[channel] for channel in past.targets]
    low, high = (0, white) if white else np.array(ranges).T
    shares = np.nan_to_num((future - low) / (high - low)).clip(0, 1)
    shares = shares if is_colour else _in_a_grid(np.moveaxis(shares, -1, 0)[..., None], at_most_wide=4)
    if not kind:
        # Pillow cannot write 16-bit colour.
        is_deep = white is not None and white > 255 and not is_colour
        _write_frames(path, np.rint(shares * (white if is_deep else 255)).astype("u2" if is_deep else "u1"))
        return
    sheet, playback = np.rint(_in_a_grid(shares) * 255).astype(np.uint8), past.clip.playback
    stride = math.ceil(max(sheet.shape[1:3]) / LONGEST_SIDE)
    rate = playback.rate / past.spans[0].frames.step if playback and playback.rate else FRAME_RATE
    if kind == ".gif":
        _write_gif(path, sheet[:, ::stride, ::stride], rate)
    else:
        _write_mp4(path, sheet[:, ::stride, ::stride], rate, bool(playback and playback.studio_luma))


def _in_a_grid(cells: np.ndarray, at_most_wide: int = 1) -> np.ndarray:
    """[cells, ..., H, W, C] laid out in one row, or in a square if they are more than so many."""
    columns = len(cells) if len(cells) <= at_most_wide else math.ceil(math.sqrt(len(cells)))
    filled = [*cells, *[np.zeros_like(cells[0])] * (-len(cells) % columns)]
    return np.concatenate(
        [np.concatenate(filled[i : i + columns], -2) for i in range(0, len(filled), columns)], -3
    )


def _picture(frame: np.ndarray) -> Any:
    from PIL import Image

    return Image.fromarray(frame if frame.shape[-1] == 3 else frame[..., 0])


def _write_frames(folder: Path, levels: np.ndarray) -> None:
    """Numbered PNG files, in a subfolder for each clip if there are several."""
    for number, clip in enumerate(levels):
        place = folder / f"{number:04}" if len(levels) > 1 else folder
        place.mkdir(parents=True)
        for index, frame in enumerate(clip):
            _picture(frame).save(place / f"{index:04}.png")


def _write_gif(path: Path, frames: np.ndarray, frame_rate: float) -> None:
    """Frame by frame, since saving them together merges those that are equal."""
    from PIL import GifImagePlugin

    pictures = [_picture(frame) for frame in frames]
    pictures = [each.quantize() if each.mode == "RGB" else each.convert("P") for each in pictures]
    duration = max(20, 1000 / frame_rate)
    parts = GifImagePlugin.getheader(pictures[0].copy(), info={"loop": 0, "duration": duration})[0]
    for each in pictures:
        parts += GifImagePlugin.getdata(each, duration=duration, include_color_table=True)
    path.write_bytes(b"".join(parts) + b";")


def _write_mp4(path: Path, frames: np.ndarray, frame_rate: float, studio_luma: bool) -> None:
    import av

    # Players want 4:2:0, which needs even sides.
    frames = np.pad(frames, ((0, 0), (0, frames.shape[1] % 2), (0, frames.shape[2] % 2), (0, 0)), "edge")
    is_grey = frames.shape[-1] == 1
    with av.open(str(path), "w", format="mp4") as container:
        stream = container.add_stream("h264", Fraction(frame_rate).limit_denominator(1001), {"crf": "12"})
        codec = stream.codec_context
        codec.height, codec.width, codec.pix_fmt = *frames.shape[1:3], "yuv420p"
        # Grey is stored as luma unchanged, so that it reads back the same; the flag says what is black.
        codec.color_range = FULL_RANGE if is_grey and not studio_luma else STUDIO_RANGE
        for values in frames:
            if is_grey:
                planes = np.pad(values[..., 0], ((0, len(values) // 2), (0, 0)), constant_values=128)
                frame = av.VideoFrame.from_ndarray(planes, format="yuv420p")
                frame.color_range = codec.color_range
            else:
                frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(values), format="rgb24")
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
