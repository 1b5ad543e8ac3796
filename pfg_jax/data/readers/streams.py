"""Sources that can only be decoded from their start. They are decoded once, on first use."""

import math
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from pfg_jax.data.calibration import clean
from pfg_jax.data.clips import Clip, Playback, as_slice, shape_text
from pfg_jax.data.meaning import Meaning
from pfg_jax.data.readers.arrays import completed
from pfg_jax.data.readers.request import Request
from pfg_jax.data.readers.spool import once
from pfg_jax.data.readers.transforms import transform, transformed_shape
from pfg_jax.errors import InputError


def stream_clip(
    decode: Callable[[], Iterator[np.ndarray]],
    path: Path,
    name: str,
    request: Request,
    layout: str,
    playback: Playback | None,
    white: float | None = None,
) -> Clip:
    """A clip of the [H,W,C] frames that `decode` yields."""
    options = request.options
    first = next(decode(), None)
    if first is None:
        raise InputError(f"{path}: holds no frames")
    stored_shape, shape = first.shape, transformed_shape(first.shape, options, path)
    calibration = request.calibration(path, first.dtype)
    dtype = clean(first[:0], calibration).dtype
    white = white or (float(np.iinfo(first.dtype).max) if first.dtype.kind == "u" else None)

    def checked() -> Iterator[np.ndarray]:
        for index, frame in enumerate(decode()):
            ready = transform(clean(frame[None], calibration), options)
            if (ready.shape[1:], ready.dtype) != (shape, dtype):
                raise InputError(
                    f"{path}: frames change from {shape_text(stored_shape)} to {shape_text(frame.shape)} "
                    f"{frame.dtype} at frame {index}"
                )
            yield ready

    @once
    def place() -> tuple[int, int]:
        offset, size = request.spool.append(checked())
        return offset, size // (math.prod(shape) * dtype.itemsize)

    def load(frames: range) -> np.ndarray:
        offset, length = place()
        return request.spool.view(offset, (length, *shape), dtype)[as_slice(frames)]

    return Clip(
        name=name,
        path=path,
        frame_shape=shape,
        stored_dtype=dtype,
        count=lambda: place()[1],
        load=load,
        layout=f"{layout}, {first.dtype}",
        exact=False,
        playback=playback,
        meaning=completed(Meaning(white=white), shape[2], first.dtype, calibration),
    )
