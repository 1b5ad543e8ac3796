"""Puts files that hold one frame each in order, going by their names."""

import collections
import dataclasses
import re
from pathlib import Path

import numpy as np

from pfg_jax.data.discovery.name_dates import OTHERS, USUAL, Reading, readings
from pfg_jax.data.options import flag
from pfg_jax.data.readers.compressed import plain_name
from pfg_jax.data.readers.request import Request
from pfg_jax.data.times import MONTH_NAMES, same_step, usual_step
from pfg_jax.errors import InputError

NUMBER = re.compile(r"\d+")
# What may differ between the names of one series: numbers, a letter after a long one, and a month.
MONTH = rf"(?<![a-z])(?:{'|'.join(MONTH_NAMES)})[a-z]{{0,6}}(?=[-_. ]?(?:19|20)\d\d(?!\d))"
VARYING = re.compile(rf"\d{{8,}}[a-z](?![a-z])|\d+|{MONTH}")


@dataclasses.dataclass(frozen=True)
class Series:
    """Files that follow one another."""

    files: list[Path]
    times: np.ndarray | None = None
    gaps: tuple[int, ...] = ()


def stem(file: Path) -> str:
    """A name without its extensions. What follows a last dot may be a number instead."""
    plain = plain_name(file)
    return plain.name if plain.suffix[1:].isdigit() else plain.stem


def find_series(files: list[Path], request: Request) -> list[Series]:
    """Sorts one folder's files, given in natural order, into series: `a_1, a_2, b_1, b_2` are two."""
    patterns = collections.defaultdict(list)
    for file in files:
        patterns[VARYING.sub("#", stem(file).lower())].append(file)
    found = [series for alike in patterns.values() for series in _dated(alike, request) or _counted(alike)]
    date_format = request.options.date_format
    if date_format and request.channels is None and all(series.times is None for series in found):
        raise InputError(f"{files[0]}: its name has no date like {flag('date_format')}={date_format}")
    if len(found) > 1 and len(found) == len(files):
        return [Series(files)]
    return found


def check_numbers(series: Series, allow_gaps: bool) -> None:
    if series.gaps and not allow_gaps:
        before, after = series.files[series.gaps[0] - 1 : series.gaps[0] + 1]
        raise InputError(
            f"{after}: a frame is missing between {before.name} and this file; restore it, or set "
            f"{flag('allow_gaps')}=True to break windows there, or date_format if the names hold dates"
        )


def _gaps(places: np.ndarray) -> tuple[int, ...]:
    return tuple((np.flatnonzero(~same_step(np.diff(places), usual_step([places]) or 1)) + 1).tolist())


def _by_date(files: list[Path], reading: Reading) -> list[Series]:
    """One series for each text around the date. None if a counter follows the date, as in 20240101_0001."""
    groups = collections.defaultdict(list)
    for file, time, series in zip(files, reading.times, reading.series, strict=True):
        groups[series].append((time, file))
    if len(groups) > max(1, len(files) // 2):
        return []
    return [
        Series([f for _, f in group], np.array([t for t, _ in group]))
        for group in map(sorted, groups.values())
    ]


def _breaks(found: list[Series]) -> int:
    return sum(1 + len(each.gaps if each.times is None else _gaps(each.times)) for each in found)


def _dated(files: list[Path], request: Request) -> list[Series]:
    names, stated = [stem(file) for file in files], request.options.date_format
    for date_format, is_ours in ((stated, False), (USUAL, True)):
        # A pattern that the user gave may reach into the extension.
        texts = names if is_ours else [file.name for file in files]
        ways = (
            [_by_date(files, each) for each in readings(texts, date_format, is_ours)] if date_format else []
        )
        if any(ways):
            return min(filter(None, ways), key=_breaks)
    return [] if len(files) < 2 or (stated and request.channels is None) else _guessed(files, names, request)


def _guessed(files: list[Path], names: list[str], request: Request) -> list[Series]:
    """The reading that breaks the series least, if it does better than taking the names for counters."""
    cadence = request.run and request.run.cadence
    ways = [
        (_breaks(found), reading, found)
        for date_format in OTHERS
        for reading in readings(names, date_format)
        if (found := _by_date(files, reading))
    ]
    if not ways:
        return []
    fewest = min(breaks for breaks, _, _ in ways)
    best = [(reading, found) for breaks, reading, found in ways if breaks == fewest]
    steps = [usual_step(each.times for each in found) or 0 for _, found in best]
    as_trained = [way for way, step in zip(best, steps, strict=True) if cadence and same_step(step, cadence)]
    counted = _breaks(_counted(files, refuse_twins=False))
    if fewest > counted or (fewest == counted and not as_trained and not best[0][0].is_plain):
        return []
    if as_trained or all(same_step(step, steps[0]) for step in steps):
        return (as_trained or best)[0][1]
    if fewest == counted:
        return []
    raise InputError(
        f"{files[0]}: the date in its name is ambiguous; set {flag('date_format')}, as in %d-%m-%Y"
    )


def _counted(files: list[Path], refuse_twins: bool = True) -> list[Series]:
    """The last number that varies counts frames; any other that varies tells clips apart."""
    numbers = [tuple(map(int, NUMBER.findall(stem(file)))) for file in files]
    varying = [place for place, column in enumerate(zip(*numbers, strict=False)) if len(set(column)) > 1]
    place = varying[-1] if varying else 0
    groups = collections.defaultdict(list)
    for file, row in zip(files, numbers, strict=True):
        groups[row[:place]].append((row[place] if row else 0, file))
    if len(groups) > max(1, len(files) // 2):
        return [Series(files)] if refuse_twins else [Series([file]) for file in files]
    return [_numbered(sorted(group), refuse_twins) for group in groups.values()]


def _numbered(numbered: list[tuple[int, Path]], refuse_twins: bool) -> Series:
    numbers, files = np.array([float(number) for number, _ in numbered]), [file for _, file in numbered]
    if refuse_twins and (np.diff(numbers) == 0).any():
        twin = int(np.argmin(np.diff(numbers)))
        raise InputError(f"{files[twin + 1]}: has the same frame number as {files[twin].name}; remove one")
    return Series(files, gaps=_gaps(numbers))
