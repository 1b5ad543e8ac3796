"""TaxiBJ: crowd flows in Beijing, already cut into windows of 4 + 4 frames."""

import functools
from pathlib import Path

import numpy as np

from pfg_jax.data.calibration import FLOATS
from pfg_jax.data.clips import Clip, as_slice, shape_text
from pfg_jax.data.options import DataOptions
from pfg_jax.data.readers.numpy_files import npz_arrays
from pfg_jax.data.readers.spool import Spool
from pfg_jax.data.readers.transforms import transformed
from pfg_jax.data.sources.benchmarks.benchmark import Benchmark
from pfg_jax.data.sources.benchmarks.downloads import Download, fetch
from pfg_jax.data.sources.benchmarks.folders import OPENSTL_RELEASE, benchmark_folder, find_folder
from pfg_jax.data.sources.benchmarks.held_out import own_test
from pfg_jax.data.sources.source import Splits
from pfg_jax.data.spans import Span, Starts
from pfg_jax.data.windows import Split, windows_of
from pfg_jax.errors import InputError

FILE = "dataset.npz"
ARCHIVE = Download(OPENSTL_RELEASE + "taxibj_dataset.zip")
STANDARD_TEST = (500, 8, 32, 32, 2)
CONVERTED_AT_ONCE = 64


def holds(path: Path) -> bool:
    return path.name == FILE or find_folder(path, "taxibj", (FILE,)) is not None


def download(options: DataOptions) -> str:
    return f"{fetch(ARCHIVE, _file(options), FILE)} holds TaxiBJ"


def open_splits(options: DataOptions) -> Splits:
    file, spans = _file(options), _spans(options, "train")
    held = max(1, int(options.val_share * len(spans)))
    # Each window is the one before moved on by a frame, so those astride the cut belong to neither side.
    astride = len(spans[0].frames) - 1
    train = windows_of(spans[: -held - astride], options, file, "training")
    val = windows_of(spans[-held:], options, file, "validation")
    line = f"validation: the last {held:,} training windows; the {astride} that overlap them are left out"
    return Splits(train, val, own_test(open_test, options), [line], True)


def open_test(options: DataOptions, or_all: bool = False) -> Split:
    spans = _spans(options, "test")
    standard = (len(spans), len(spans[0].frames), *spans[0].clip.frame_shape) == STANDARD_TEST
    notes = [] if standard else [f"{len(spans):,} test windows are not TaxiBJ's standard 500 of 32x32x2"]
    comparable = standard and (options.in_frames, options.out_frames) == (4, 4)
    return windows_of(spans, options, _file(options), "test", notes, comparable)


def _file(options: DataOptions) -> Path:
    if options.path and Path(options.path).is_file():
        return Path(options.path)
    return benchmark_folder(options, "taxibj", (FILE,)) / FILE


def _spans(options: DataOptions, split: str) -> list[Span]:
    file, spool = _file(options), Spool()
    if not file.exists():
        raise InputError(f"{file}: no such file; `pfg prepare` downloads TaxiBJ")
    arrays, keys = npz_arrays(file, Spool()), (f"X_{split}", f"Y_{split}")
    if not set(keys) <= set(arrays):
        raise InputError(f"{file}: TaxiBJ has the arrays {' and '.join(keys)}; this has {', '.join(arrays)}")
    past, future = (arrays[key] for key in keys)
    if len(past.shape) != 5 or past.shape != future.shape or not past.shape[0] or past.dtype.kind != "f":
        raise InputError(
            f"{file}: {keys[0]} is {shape_text(past.shape)} {past.dtype}, not [N,4,2,32,32] floats"
        )
    count, half, channels, height, width = past.shape

    def converted(start: int) -> np.ndarray:
        part = (slice(start, start + CONVERTED_AT_ONCE),)
        windows = np.concatenate([past.get(part), future.get(part)], 1)
        return ((np.moveaxis(windows, 2, -1) + 1) / 2).astype(FLOATS)

    # A step takes 3 ms on a fast GPU, too little to convert in; the set is small enough to stay mapped.
    shape, length = (height, width, channels), lambda: 2 * half
    offset, _ = spool.append(map(converted, range(0, count, CONVERTED_AT_ONCE)))
    stored = spool.view(offset, (count, 2 * half, *shape), FLOATS)

    def load(index: int, frames: range) -> np.ndarray:
        return stored[index, as_slice(frames)]

    clips = (
        Clip(f"{split}#{index}", file, shape, FLOATS, length, functools.partial(load, index), "TaxiBJ")
        for index in range(count)
    )
    return [Span(transformed(clip, options, spool), range(2 * half), Starts.FIRST_FRAME) for clip in clips]


SOURCES = {"taxibj": Benchmark(holds, download, open_splits, open_test, (32, 32, 2))}
