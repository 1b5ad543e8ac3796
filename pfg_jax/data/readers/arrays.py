"""What all array formats share: cutting an array into clips."""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from pfg_jax import limits
from pfg_jax.data.calibration import Calibration, clean
from pfg_jax.data.clips import Clip, NoFrames, as_slice, shape_text, stacked
from pfg_jax.data.meaning import Meaning
from pfg_jax.data.readers.axes import ambiguous, inferred_axes, stated_axes, to_frames
from pfg_jax.data.readers.request import Request
from pfg_jax.data.readers.split_names import split_named
from pfg_jax.data.readers.transforms import transformed_shape
from pfg_jax.errors import InputError

BLOCK_VALUES = 2**21  # compressed arrays are decoded about this much at a time
Index = tuple[int | slice | np.ndarray, ...]


@dataclasses.dataclass(frozen=True)
class StoredArray:
    """An array in a file, not yet read."""

    shape: tuple[int, ...]
    dtype: np.dtype
    get: Callable[[Index], np.ndarray]
    kind: str
    axes: str | None = None  # where the file settles them
    times: np.ndarray | None = None  # [T], or [N, T]
    chunks: tuple[int, ...] | None = None  # None for an array that is mapped, and so needs no cache
    meaning: Meaning = Meaning()  # One channel stands for all.
    is_scaled: bool = False  # whether `get` applies a scaling that the file declares


def variable_clips(
    groups: list[Mapping[str, StoredArray]], path: Path, name: str, request: Request
) -> list[Clip]:
    """The chosen variables' clips. Where there are several groups, clips carry their variable's name."""
    clips = []
    for group in groups:
        label = f"{name}:{next(iter(group))}" if len(groups) > 1 else name
        each = share_of(request, len(group))
        per_variable = [array_clips(array, path, label, each) for array in group.values()]
        split = split_named(next(iter(group))) if len(groups) > 1 else None
        clips += [
            dataclasses.replace(stacked(parts), split=split) for parts in zip(*per_variable, strict=True)
        ]
    return clips


def share_of(request: Request, variables: int) -> Request:
    """For each of several variables, which give as many channels each."""
    return dataclasses.replace(request, channels=request.channels and max(1, request.channels // variables))


def check_declared(shape: tuple[int, ...], path: Path) -> None:
    """A small file can declare an array of any size."""
    limits.at_most(max(shape, default=0), limits.LENGTH, f"{path}: the length of one of its axes")


def axes_of(array: StoredArray, path: Path, request: Request) -> str:
    if array.axes:
        return array.axes
    if stated := stated_axes(array.shape, request.options.axes, request.channels, path):
        return stated
    if array.times is not None and len(array.shape) == 3 and array.shape.count(array.times.size) == 1:
        return ("THW", "HTW", "HWT")[array.shape.index(array.times.size)]
    axes = inferred_axes(array.shape, request.channels, path, is_known=request.run is not None)
    if axes.startswith("NT") and _time_seems_first(array):
        raise ambiguous(array.shape, path)
    return axes


def array_clips(array: StoredArray, path: Path, name: str, request: Request) -> list[Clip]:
    if array.dtype.kind not in "buif":
        raise InputError(f"{path}: holds values of type {array.dtype}, not real numbers")
    if 0 in array.shape:
        raise InputError(f"{path}: holds an empty array of {shape_text(array.shape)}")
    if array.times is not None and len(array.shape) == 2 and array.times.size == array.shape[0] > 1:
        raise NoFrames(f"{path}: holds a table with a row for each time, not frames")
    check_declared(array.shape, path)
    axes = axes_of(array, path, request)
    sizes = dict(zip(axes, array.shape, strict=True))
    length, frame_shape = sizes.get("T", 1), (sizes["H"], sizes["W"], sizes.get("C", 1))
    limits.at_most(sizes.get("N", 1), limits.CLIPS, f"{path}: its number of clips")
    transformed_shape(frame_shape, request.options, path)

    def load(member: int, frames: range) -> np.ndarray:
        index: dict[str, int | slice] = {"N": member, "T": as_slice(frames)}
        values = array.get(tuple(index.get(axis, slice(None)) for axis in axes))
        return to_frames(values, axes.replace("N", ""))

    def times(member: int) -> np.ndarray | None:
        if array.times is None or array.times.shape not in ((length,), (sizes.get("N"), length)):
            return None
        return array.times if array.times.ndim == 1 else array.times[member]

    calibration = request.calibration(path, array.dtype, array.meaning.declared, array.is_scaled)
    first = Clip(
        name=name,
        path=path,
        frame_shape=frame_shape,
        stored_dtype=array.dtype,
        count=lambda: length,
        load=functools.partial(load, 0),
        layout=f"{array.kind}, {array.dtype}, axes {axes}",
        axes=axes,
        calibration=calibration,
        times=times(0),
        meaning=completed(array.meaning, frame_shape[2], array.dtype, calibration),
    )
    clips = [first]
    if "N" in axes:
        clips = [
            dataclasses.replace(
                first, name=f"{name}#{n}", member=str(n), load=functools.partial(load, n), times=times(n)
            )
            for n in range(sizes["N"])
        ]
    if array.chunks is None:
        return clips
    chunk = array.chunks[axes.index("T")] if "T" in axes else 1
    frames_in_block = max(1, BLOCK_VALUES // math.prod(frame_shape))
    # Whole chunks are decoded once; but a chunk that spans years must not be held in memory.
    block = min(chunk * max(1, frames_in_block // chunk), 16 * frames_in_block)
    return [request.spool.cached(clip, block) for clip in clips]


@functools.lru_cache(maxsize=64)
def completed(meaning: Meaning, channels: int, stored: np.dtype, calibration: Calibration | None) -> Meaning:
    """With what only the frames can tell. The files of an archive share the result."""
    return dataclasses.replace(
        meaning,
        channels=meaning.channels * channels if len(meaning.channels) == 1 else meaning.channels,
        stored_whole=stored.kind != "f",
        white=None if calibration and calibration.rescales else meaning.white,
    )


def _time_seems_first(array: StoredArray) -> bool:
    """Whether neighbours along the first axis are clearly more alike than those along the second."""
    if min(array.shape[:2]) < 2 or math.prod(array.shape[2:]) > 2 * limits.FRAME_VALUES:
        return False
    thinned = (slice(None, None, -(-side // 64)) for side in array.shape[2:])
    corner = np.nan_to_num(clean(array.get((slice(8), slice(8), *thinned))).astype(np.float64))
    first, second = (np.abs(np.diff(corner, axis=axis)).mean() for axis in (0, 1))
    return bool(first < 0.85 * second)
