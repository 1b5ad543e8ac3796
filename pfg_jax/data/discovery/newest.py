"""Chooses the few files of an archive that a forecast needs, by their names, without opening any."""

import collections
import contextlib
import dataclasses
import heapq
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from pfg_jax.data.clips import Clip, reading
from pfg_jax.data.discovery.listing import Listing, is_entered, list_files
from pfg_jax.data.discovery.name_dates import USUAL, pattern_for
from pfg_jax.data.discovery.numbering import NUMBER, find_series
from pfg_jax.data.discovery.opening import open_clips
from pfg_jax.data.readers import images
from pfg_jax.data.readers.formats import reader_for
from pfg_jax.data.readers.request import Request
from pfg_jax.data.times import seconds_of
from pfg_jax.errors import InputError

DATED_FOLDER = re.compile(r"(?:19|20)\d\d(?:[-_./]?\d\d\d?){0,3}(?=/|$)")
Period = tuple[float, float]


@dataclasses.dataclass
class Shelf:
    """Files whose names differ only in a date or a number, the oldest first."""

    files: list[str]
    time_of: Callable[[int], float] | None = None


def _shelves(root: Path, request: Request, enough: int | None) -> list[Shelf]:
    """Of folders named after dates, only the latest are entered, until they hold `enough` files."""
    stamp, seen = pattern_for(USUAL, True), set[Path]()
    dated, others = collections.defaultdict(list), collections.defaultdict(list)

    def walk(folder: Path, inside: str) -> int:
        seen.add(folder.resolve())
        place, found, by_date = DATED_FOLDER.sub("#", inside), 0, collections.Counter[str]()
        with os.scandir(folder) as listed:
            entries = [
                (each.name, each.path, each.is_dir()) for each in listed if not each.name.startswith(".")
            ]
        for name, path, is_folder in sorted(entries, reverse=True):
            if is_folder and reader_for(Path(path)) is None:
                kind = DATED_FOLDER.sub("#", f"{inside}/{name}")
                if is_entered(Path(path), seen) and (enough is None or by_date[kind] < enough):
                    by_date[kind] += walk(Path(path), f"{inside}/{name}")
            elif not request.options.date_format and (parts := stamp.split(name))[1:]:
                dated[place, *parts[::7]].append(([int(part) for part in parts[-7:-1] if part], path))
                found += 1
            else:
                others[folder].append(Path(path))
        return found + by_date.total()

    with reading(root, "a folder"):
        walk(root, "")
    return [
        *map(_by_stamp, dated.values()),
        *(s for each in others.values() for s in _by_series(each, request)),
    ]


def _by_stamp(stamped: list[tuple[list[int], str]]) -> Shelf:
    stamped.sort()
    return Shelf([path for _, path in stamped], lambda index: seconds_of(stamped[index][0]))


def _by_series(files: list[Path], request: Request) -> Iterator[Shelf]:
    kinds = collections.defaultdict(list)
    for file in sorted(files, key=lambda file: [int(n) for n in NUMBER.findall(file.name)] or [0, file.name]):
        kinds[NUMBER.sub("", file.suffix)].append(file)
    for series in (series for alike in kinds.values() for series in find_series(alike, request)):
        yield Shelf(list(map(str, series.files)), None if series.times is None else series.times.__getitem__)


def _listing(root: Path, paths: list[str]) -> Listing:
    from natsort import natsorted, ns

    readers = {
        Path(path): reader_for(Path(path)) for path in natsorted(set(paths), alg=ns.IGNORECASE | ns.PATH)
    }
    return Listing(
        root, {file: read for file, read in readers.items() if read}, [f for f, r in readers.items() if not r]
    )


def _names_tell_the_order(shelf: Shelf, count: int, request: Request) -> bool:
    """Numbered files may be clips of their own, or be dated inside in another order."""

    def newest_time(path: str) -> float | None:
        """-inf for one undated frame, and None for anything that is a clip of its own."""
        read = reader_for(file := Path(path))
        if read is None or (read is images.open_image and not images.is_animation(file)):
            return -np.inf
        first, *others = read(file, file.name, request)
        if first.times is None:
            return None if others or first.playback or len(first) > 1 else -np.inf
        return first.times.max()

    times = [newest_time(path) for path in shelf.files[-max(count, 2) :]]
    if None in times or times[-1] == -np.inf:
        return None not in times
    for path in heapq.nlargest(2, shelf.files, key=os.path.getmtime):
        with contextlib.suppress(InputError):  # A damaged file that is not needed is no obstacle.
            if (newest_time(path) or -np.inf) > times[-1]:  # type: ignore[operator]
                return False
    return bool((np.diff(np.array(times, float)) > 0).all())


def _chosen(shelf: Shelf, count: int, period: Period | None, request: Request) -> list[str]:
    try:
        if shelf.time_of and period:
            times = [shelf.time_of(n) for n in range(len(shelf.files))]
            first, last = map(int, np.searchsorted(times, period, "right"))
            return shelf.files[max(first - count - 1, 0) : last + count]
        if period is None and len(shelf.files) > count and _names_tell_the_order(shelf, count, request):
            return shelf.files[-count:]
    except (ValueError, OSError):  # Opening them all says what is wrong, if anything is.
        pass
    return shelf.files


def needed_clips(
    root: Path, request: Request, frames: int, period: Period | None = None
) -> tuple[list[Clip], list[str]]:
    """Clips that end with each series' newest `frames`, or cover `period` and so many before; and notes."""
    if not root.is_dir() or reader_for(root) or not is_entered(root, set()) or request.options.known_channels:
        listing = list_files(root)
        return open_clips(listing, request), listing.notes() + request.notes()
    shelves, frames = _shelves(root, request, None if period else max(frames, 2)), max(frames, 2)
    # One file is enough where each holds many frames.
    for count in (frames,) if period else (1, frames):
        listing = _listing(root, [path for each in shelves for path in _chosen(each, count, period, request)])
        own = dataclasses.replace(request, skipped=[])
        clips = open_clips(listing if listing.files else list_files(root), own)
        if all(len(clip) >= frames for clip in clips):
            break
    return clips, listing.notes() + own.notes()
