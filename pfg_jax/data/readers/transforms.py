"""Changes made to every frame as it is read: to grey, and to another size."""

import dataclasses
import math
from pathlib import Path

import numpy as np

from pfg_jax import limits
from pfg_jax.data.calibration import BYTES
from pfg_jax.data.clips import Clip, check_frame_size
from pfg_jax.data.meaning import Meaning
from pfg_jax.data.options import DataOptions, flag
from pfg_jax.data.readers.spool import Spool
from pfg_jax.errors import InputError

BT601 = (0.299, 0.587, 0.114)


def transformed_shape(shape: tuple[int, ...], options: DataOptions, path: Path) -> tuple[int, int, int]:
    height, width = options.resize or shape[:2]
    check_frame_size((height, width), path)
    limits.at_most(shape[2], limits.CHANNELS, f"{path}: its number of channels")
    limits.at_most(height * width * shape[2], limits.FRAME_VALUES, f"{path}: the number of values in a frame")
    limits.at_most(
        math.prod(shape), 2 * limits.FRAME_VALUES, f"{path}: the number of values in a stored frame"
    )
    if options.grey and shape[2] not in (1, 3):
        raise InputError(f"{path}: {flag('grey')} needs RGB frames, and these have {shape[2]} channels")
    return height, width, 1 if options.grey else shape[2]


def transform(frames: np.ndarray, options: DataOptions) -> np.ndarray:
    """Applies `grey` and `resize` to [T,H,W,C] frames of uint8 or float32, keeping the type."""
    if options.grey and frames.shape[-1] == 3:
        frames = np.stack([_luma(frame) for frame in frames])[..., None]
    if options.resize and frames.shape[1:3] != options.resize:
        planes = [[_resize(plane, options.resize) for plane in np.moveaxis(f, -1, 0)] for f in frames]
        frames = np.moveaxis(np.array(planes), 1, -1)
    return frames


def transformed(clip: Clip, options: DataOptions, spool: Spool) -> Clip:
    shape = transformed_shape(clip.frame_shape, options, clip.path)
    if shape == clip.frame_shape:
        return clip
    meaning, grid = clip.meaning, clip.meaning.grid
    if grid:
        meaning = dataclasses.replace(meaning, grid=(grid[0].resized(shape[0]), grid[1].resized(shape[1])))
    changed = dataclasses.replace(
        clip.with_meaning(meaning if shape[2] == clip.frame_shape[2] else _one_channel(meaning)),
        frame_shape=shape,
        load=lambda frames: transform(clip.read(frames), options),
        stored_dtype=clip.dtype,
        calibration=None,
        exact=False,
    )
    return spool.cached(changed)


def without_colour(clip: Clip) -> Clip:
    """Grey pictures that were saved as RGB, as most GIFs and videos are, for a run of one channel."""
    if clip.frame_shape[2] != 3 or clip.meaning.white is None:
        return clip

    def load(frames: range) -> np.ndarray:
        values = clip.read(frames)
        if (values != values[..., :1]).any():
            raise InputError(f"{clip.path}: has 3 channels, in colour, but the run was trained on 1")
        return values[..., :1]

    shape, meaning = (*clip.frame_shape[:2], 1), _one_channel(clip.meaning)
    return dataclasses.replace(
        clip, frame_shape=shape, load=load, stored_dtype=clip.dtype, calibration=None, meaning=meaning
    )


def _one_channel(meaning: Meaning) -> Meaning:
    return dataclasses.replace(meaning, channels=())


def _luma(frame: np.ndarray) -> np.ndarray:
    from PIL import Image

    if frame.dtype == BYTES:
        return np.asarray(Image.fromarray(frame).convert("L"))
    return (frame * np.array(BT601, np.float32)).sum(-1)


def _resize(plane: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    from PIL import Image

    def bilinear(values: np.ndarray) -> np.ndarray:
        return np.asarray(Image.fromarray(values).resize(size[::-1], Image.Resampling.BILINEAR))

    missing = np.isnan(plane)
    if not missing.any():
        return bilinear(plane)
    # Averaging only what is there keeps holes from growing.
    weight = bilinear((~missing).astype(np.float32))
    return bilinear(np.nan_to_num(plane)) / np.where(weight >= 0.5, weight, np.float32(np.nan))
