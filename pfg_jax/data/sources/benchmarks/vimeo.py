"""Vimeo-90k septuplets."""

import re
from pathlib import Path

from pfg_jax.data.options import DataOptions, flag
from pfg_jax.data.readers.images import ImageFrames
from pfg_jax.data.readers.request import Request
from pfg_jax.data.sources.benchmarks.benchmark import Benchmark
from pfg_jax.data.sources.benchmarks.folders import benchmark_folder, file_names, find_folder, list_lines
from pfg_jax.data.sources.benchmarks.held_out import last_groups
from pfg_jax.data.sources.source import Splits
from pfg_jax.data.spans import Span
from pfg_jax.data.windows import ClipWindows, Split, windows_of
from pfg_jax.errors import InputError

SEPTUPLETS = "sequences/[0-9]*/[0-9]*/"
TRAIN_LIST, TEST_LIST = "sep_trainlist.txt", "sep_testlist.txt"
FRAMES = tuple(f"im{number}.png" for number in range(1, 8))
NAME = re.compile(r"\d+/\d+")
# Septuplets cut from one source video are alike, so whole videos are held out where there are enough.
GROUPINGS = (lambda name: name.partition("/")[0], lambda name: name)
UNLISTED = f"there is no {TRAIN_LIST} or {TEST_LIST}, so the last septuplets are held out"


def holds(path: Path) -> bool:
    return find_folder(path, "vimeo_septuplet", (SEPTUPLETS,)) is not None


def download(options: DataOptions) -> str:
    return f"{_folder(options)} holds Vimeo-90k"


def open_splits(options: DataOptions) -> Splits:
    folder = _folder(options)
    if _has_lists(folder):
        names = _listed(folder / TRAIN_LIST)
        tested = [] if options.test_path else _listed(folder / TEST_LIST)
        if shared := set(names) & set(tested):
            raise InputError(f"{folder / TRAIN_LIST}: lists {min(shared)}, which {TEST_LIST} lists too")
    else:
        names, tested = (_found(folder), []) if options.test_path else _own_split(folder, options)
    train, val = last_groups(names, GROUPINGS, options.val_share)
    notes = [] if _has_lists(folder) else [UNLISTED]
    return Splits(
        _windows(train, folder, options, "training"),
        _windows(val, folder, options, "validation"),
        ClipWindows([], options) if options.test_path else _windows(tested, folder, options, "test", notes),
        [*notes, f"validation: the last {len(val):,} training septuplet(s)"],
    )


def open_test(options: DataOptions, or_all: bool = False) -> Split:
    folder = _folder(options)
    if _has_lists(folder):
        return _windows(_listed(folder / TEST_LIST), folder, options, "test")
    if or_all:
        return _windows(_found(folder), folder, options, "test")
    return _windows(_own_split(folder, options)[1], folder, options, "test", [UNLISTED])


def _folder(options: DataOptions) -> Path:
    folder = benchmark_folder(options, "vimeo_septuplet", (SEPTUPLETS,))
    if not holds(folder):
        raise InputError(
            f"{folder}: holds no sequences/NNNNN/NNNN/im1.png; fetch the septuplets from Vimeo-90k's authors "
            f"and set {flag('path')}"
        )
    return folder


def _has_lists(folder: Path) -> bool:
    return (folder / TRAIN_LIST).exists() or (folder / TEST_LIST).exists()


def _listed(file: Path) -> list[str]:
    names = []
    for number, line in list_lines(file):
        names.append(line.replace("\\", "/").rstrip("/"))
        if not NAME.fullmatch(names[-1]):
            raise InputError(f"{file}: line {number} is not like 00001/0001: {line[:60]!r}")
    return names


def _found(folder: Path) -> list[str]:
    return sorted(f"{path.parent.name}/{path.name}" for path in folder.glob(SEPTUPLETS))


def _own_split(folder: Path, options: DataOptions) -> tuple[list[str], list[str]]:
    return last_groups(_found(folder), GROUPINGS, options.test_fraction, fewest=3)


def _windows(
    names: list[str], folder: Path, options: DataOptions, split: str, notes: list[str] | None = None
) -> ClipWindows:
    spans, frames = [], None
    for name in names:
        place = folder / "sequences" / name
        if missing := set(FRAMES) - file_names(place):
            raise InputError(f"{place / min(missing)}: this frame is missing")
        frames = frames or ImageFrames(place / FRAMES[0], Request(options))
        spans.append(Span(frames.clip(name, place, FRAMES), range(len(FRAMES))))
    return windows_of(spans, options, folder, split, notes or [])


# It trains on crops, so its frame shape is that of the paper's test frames.
SOURCES = {"vimeo": Benchmark(holds, download, open_splits, open_test, (288, 352, 1))}
