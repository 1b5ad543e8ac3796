"""Dates in the names of files."""

import functools
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pfg_jax.data.options import flag
from pfg_jax.data.times import DAY, MONTH_NAMES, seconds_of
from pfg_jax.errors import InputError

FIELDS = {
    "%Y": r"(?P<Y>1[89]\d\d|2[01]\d\d)",
    "%y": r"(?P<y>\d\d)",
    "%j": r"(?P<j>\d{3})",
    "%b": rf"(?P<b>{'|'.join(MONTH_NAMES)})[a-z]{{0,6}}",
    **{f"%{letter}": rf"(?P<{letter}>\d\d)" for letter in "mdHMS"},
}
# In these, ~ is any separator or none, and what stands in brackets may be absent.
CLOCK = "[~%H[~%M[~%S]]]"
USUAL = f"%Y~%m~%d{CLOCK}"
# These may be mere numbers, so they count only where they put the files in step.
OTHERS = (
    f"%Y~%j{CLOCK}",
    f"%d~%m~%Y{CLOCK}",
    f"%m~%d~%Y{CLOCK}",
    f"%d~%b~%Y{CLOCK}",
    f"%Y~%b[~%d{CLOCK}]",
    "%Y~%m",
    "%m~%Y",
    "%b~%Y",
    f"%y%m%d{CLOCK}",
    f"%y-%m-%d{CLOCK}",
    f"%d-%m-%y{CLOCK}",
    f"%d.%m.%y{CLOCK}",
    f"%d%m%y{CLOCK}",
    "%y%j~%H%M",
)
NOTATION = {"~": "[-_.:T hm]?", "[": "(?:", "]": ")?"}
FIRST_OF_CENTURY = 69  # Two digits stand for 1969 to 2068.


class Reading(NamedTuple):
    """One way to date a list of names."""

    times: np.ndarray
    series: list[str]  # what is left of each name
    is_plain: bool  # whether it has too many digits, or too full a year, to be there by chance


@functools.cache
def pattern_for(date_format: str, is_ours: bool) -> re.Pattern[str]:
    known = FIELDS | (NOTATION if is_ours else {"%%": "%"})
    parts = re.findall("%.?|.", date_format)
    fields = [part for part in parts if part.startswith("%") and part != "%%"]
    if not set(fields) <= FIELDS.keys() or len(set(fields)) < len(fields) or not {"%Y", "%y"} & set(fields):
        raise InputError(f"{flag('date_format')} needs a year, and takes each of {' '.join(FIELDS)} once")
    body = "".join(known.get(part, re.escape(part)) for part in parts)
    return re.compile(rf"(?<!\d){body}(?!\d)" if is_ours else body, re.IGNORECASE)


def _seconds(match: re.Match[str]) -> float:
    found = {name: text for name, text in match.groupdict().items() if text}
    number = {name: int(text) for name, text in found.items() if name != "b"}
    year = number.get("Y") or number["y"] + (1900 if number["y"] >= FIRST_OF_CENTURY else 2000)
    month = MONTH_NAMES.index(found["b"].lower()) + 1 if "b" in found else number.get("m", 1)
    if not 1 <= number.get("j", 1) <= 366:
        raise ValueError("no day of the year")
    clock = (number.get(letter, 0) for letter in "HMS")
    return seconds_of((year, month, number.get("d", 1), *clock)) + (number.get("j", 1) - 1) * DAY


def readings(names: list[str], date_format: str, is_ours: bool = True) -> Iterator[Reading]:
    """One for each place at which every name has such a date, the last first: a period goes by its end."""
    pattern, matches = pattern_for(date_format, is_ours), []
    for name in names:
        matches.append(list(pattern.finditer(name)))
        if not matches[-1]:
            return
    for place in reversed(range(min(map(len, matches)))):
        stamps = [each[place] for each in matches]
        try:
            times = np.array([_seconds(stamp) for stamp in stamps])
        except ValueError:
            continue
        # Other dates, and a letter straight after one, tell series apart only where times would collide.
        series = [re.sub(r"\0[a-zA-Z](?![a-zA-Z])", "\0", pattern.sub("\0", name)) for name in names]
        if len(set(zip(series, times, strict=True))) < len(names):
            series = [each.string[: each.start()] + "\0" + each.string[each.end() :] for each in stamps]
        yield Reading(times, series, "%Y" in date_format or len(stamps[0][0]) >= 8)
