"""Time stamps as seconds since 1970 in their own calendar, their cadence and their gaps."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np

EPOCH = "seconds since 1970-01-01"
GREGORIAN = "proleptic_gregorian"
CALENDARS = {"standard": GREGORIAN, "gregorian": GREGORIAN, "365_day": "noleap", "366_day": "all_leap"}
# Wide enough for months of 28 to 31 days and for scans a few seconds late; too narrow for 5 against 6.
TOLERANCE = 0.12
DAY = 86400
MONTH_NAMES = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
ISO_DATE = re.compile(
    r"(\d{1,4})-(\d\d?)(?:-(\d\d?))?(?:[T _](\d\d?)(?::(\d\d?)(?::(\d\d?(?:\.\d*)?))?)?)?"
    r"\s*(?:Z|UTC|([+-])(\d\d?):?(\d\d)?)?"
)


def calendar_named(name: str) -> str:
    """One name for each calendar."""
    return CALENDARS.get(name.lower(), name.lower())


def to_dates(seconds: Any, calendar: str) -> Any:
    import cftime

    return cftime.num2date(seconds, EPOCH, calendar)


def from_dates(dates: Any) -> np.ndarray:
    import cftime

    return np.asarray(cftime.date2num(dates, EPOCH, np.ravel(dates)[0].calendar), np.float64)


def seconds_of(fields: Iterable[float], calendar: str = GREGORIAN) -> float:
    """From year and month, and optionally day, hour, minute and second. Raises ValueError if no date."""
    import cftime

    given = list(fields)
    year, month, day, hour, minute, second = given + [1970, 1, 1, 0, 0, 0][len(given) :]
    if not (hour <= 24 and minute < 60 and second < 61):
        raise ValueError(f"{hour}:{minute}:{second} is no time of day")
    midnight = cftime.datetime(int(year), int(month), int(day), calendar=calendar)
    days = midnight.toordinal() - cftime.datetime(1970, 1, 1, calendar=calendar).toordinal()
    return float(days * DAY + hour * 3600 + minute * 60 + second)


def parse_date(text: str, calendar: str = GREGORIAN) -> float:
    """An ISO date, in UTC unless it gives its zone. Raises ValueError if it is none."""
    match = ISO_DATE.fullmatch(text.strip())
    if not match:
        raise ValueError(f"{text!r} is not a date")
    *fields, sign, hours, minutes = match.groups()
    zone = (int(hours) * 3600 + int(minutes or 0) * 60) * (1 if sign == "+" else -1) if sign else 0
    return seconds_of((float(field) for field in fields if field), calendar) - zone


def is_date(text: str) -> bool:
    """In any calendar."""
    for calendar in (GREGORIAN, "360_day"):
        try:
            parse_date(text, calendar)
            return True
        except ValueError:
            continue
    return False


def usual_step(series: Iterable[np.ndarray | None]) -> float | None:
    """The lower median of the steps within each series."""
    steps = np.sort(np.concatenate([[], *(np.diff(values) for values in series if values is not None)]))
    return float(steps[(len(steps) - 1) // 2]) if len(steps) else None


def same_step(step: np.ndarray | float, cadence: float) -> np.ndarray:
    return np.asarray(np.abs(step - cadence) <= TOLERANCE * cadence)


def stamp_text(seconds: float, calendar: str = GREGORIAN) -> str:
    return str(to_dates(round(seconds), calendar))


def duration_text(seconds: float) -> str:
    for unit, size in (("d", DAY), ("h", 3600), ("min", 60)):
        if seconds % size == 0:
            return f"{seconds / size:g} {unit}"
    return f"{seconds:g} s"
