"""Batches. Training order is a function of the seed and the step, so there is no iterator to save."""

import collections
import contextlib
import functools
import math
import threading
from collections.abc import Callable, Generator

import numpy as np

from pfg_jax.data.batch import PADDING, Batch
from pfg_jax.data.clips import WHOLE, Region
from pfg_jax.data.context import Context
from pfg_jax.data.dataset import Dataset
from pfg_jax.data.info import DataInfo
from pfg_jax.data.markers import check_beyond
from pfg_jax.data.prefetching import prefetch
from pfg_jax.data.spans import Span
from pfg_jax.data.windows import FITTED_VALUES, Windows

# Separate random streams.
ORDER, EXAMPLE = 0, 1
LIGHT_WINDOW, LIGHT_SET = 2**17, 2**30  # values
DRAWS = 4  # at most, until one is not empty
UNDATED_SHARE = 0.05  # So that a run can also forecast from arrays, which have no times.
_TURN = threading.Lock()


def training_batch(dataset: Dataset, *, seed: int, step: int, batch_size: int, rows: range) -> Batch:
    """Some rows of a step's global batch. Steps count from 0, and rows past `batch_size` are padding."""
    real = range(rows.start, min(rows.stop, batch_size))
    with _TURN if _is_light(dataset) else contextlib.nullcontext():
        batch = Batch.of_rows([_example(dataset, seed, step * batch_size + row) for row in real or [0]])
    if dataset.info.real and batch.frames.dtype != np.uint8 and _was_sampled(dataset):
        # In an epoch, nearly every frame is the last of some window.
        check_beyond(batch.frames[:, -1], dataset.info.real, dataset.options.path or "data")
    return batch.rows(slice(len(real))).padded(len(rows))


def evaluation_row(windows: Windows, index: int, info: DataInfo, in_frames: int) -> Batch:
    frames, context = windows.read(index), info.context
    if info.real and frames.dtype != np.uint8:
        check_beyond(frames, info.real, windows.label(index)[0])
    span = windows.span(index) if context != Context() else None
    maps = context.maps_for(frames.shape[1:3], span.clip.meaning if span else None, info.meaning)
    return Batch(frames, np.int32(index), context.clock_of(span, in_frames - 1), maps)


def evaluation_batches(
    windows: Windows,
    read_row: Callable[[int], Batch],
    batch_size: int | Callable[[tuple[int, int]], int],
    rows: range | Callable[[int], range] | None = None,
) -> Generator[Batch, None, None]:
    """Every window once, or only those in `rows` of each batch.

    A batch holds one frame size. `batch_size` may be a function of the frame's (H, W), and `rows` one of
    the batch size. Short batches are padded with zeros.
    """
    by_size = collections.defaultdict(list)
    for index in range(len(windows)):
        by_size[windows.frame_shape(index)[:2]].append(index)
    batches: list[np.ndarray] = []
    for frame_size, members in by_size.items():
        size = batch_size(frame_size) if callable(batch_size) else batch_size
        batches.extend(np.array(members + [PADDING] * (-len(members) % size), np.int32).reshape(-1, size))

    def read(indices: np.ndarray) -> Batch:
        wanted = rows(len(indices)) if callable(rows) else range(len(indices)) if rows is None else rows
        real = [int(indices[row]) for row in wanted if indices[row] >= 0]
        batch = Batch.of_rows([read_row(index) for index in real or [int(indices[0])]])
        return batch.rows(slice(len(real))).padded(len(wanted))

    return prefetch(read, batches)


def _was_sampled(dataset: Dataset) -> bool:
    return math.prod(max(dataset.train.frame_shapes)) * dataset.train.frame_count > FITTED_VALUES


def _is_light(dataset: Dataset) -> bool:
    """Small windows of a set that fits the page cache cost only Python time: threads must take turns."""
    frame = math.prod(max(dataset.train.frame_shapes))
    return (
        frame * dataset.options.window_frames <= LIGHT_WINDOW
        and frame * dataset.train.frame_count <= LIGHT_SET
    )


@functools.lru_cache(maxsize=4)
def _order(seed: int, epoch: int, count: int) -> np.ndarray:
    return np.random.default_rng([ORDER, seed, epoch]).permutation(count)


def _example(dataset: Dataset, seed: int, position: int) -> Batch:
    windows, options, info = dataset.train, dataset.options, dataset.info
    epoch, place = divmod(position, len(windows))
    index = int(_order(seed, epoch, len(windows))[place])
    rng = np.random.default_rng([EXAMPLE, seed, position])
    for _ in range(DRAWS):
        region = _region(dataset, index, rng)
        clip, span = windows.draw(index, rng, region)
        if not _is_empty(clip[options.in_frames - 1], info):
            break
        drawn, index = index, int(rng.integers(len(windows)))
    else:
        index = drawn
    allowed = (options.reverse, options.flips, options.flips)
    time, *sides = (slice(None, None, -1 if flips and rng.random() < 0.5 else 1) for flips in allowed)
    context, maps = info.context, info.context.maps
    is_dated = span and context.waves and rng.random() > UNDATED_SHARE
    clock = context.clock_of(
        Span(span.clip, span.frames[time]) if span and is_dated else None, options.in_frames - 1
    )
    return Batch(clip[time, *sides], np.int32(index), clock, None if maps is None else maps[region][*sides])


def _region(dataset: Dataset, index: int, rng: np.random.Generator) -> Region:
    if not dataset.info.cropped:
        return WHOLE
    (height, width, _), whole = dataset.info.frame_shape, dataset.train.frame_shape(index)
    top, left = rng.integers(whole[0] - height + 1), rng.integers(whole[1] - width + 1)
    return slice(top, top + height), slice(left, left + width)


def _is_empty(frame: np.ndarray, info: DataInfo) -> bool:
    """Most of a radar archive is dry, and teaches nothing to a model that only carries rain along."""
    if not info.moves or not info.is_patchy(0):
        return False
    return bool(np.mean(info.in_units(frame[::4, ::4, 0]) > info.mean[0]) < 0.01)
