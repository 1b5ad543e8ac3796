"""Dates as files hold them: counted from a reference, as text, or as numbers like 20200131."""

import re
from typing import Any, NamedTuple

import numpy as np

from pfg_jax.data.readers.cf import Attributes, text
from pfg_jax.data.times import DAY, GREGORIAN, calendar_named, from_dates, parse_date, seconds_of, to_dates
from pfg_jax.data.units import symbol

TIME_NAMES = ("valid_time", "time", "times", "timestamp", "timestamps", "date", "dates", "datetime")
STARTS = ("forecast_reference_time", "init_time", "reference_time", "reftime", "time")
LEAD_TIMES = ("step", "forecast_period", "lead_time", "leadtime", "lead", "prediction_timedelta")
DIGITS = re.compile(r"(1[6-9]\d\d|2[0-2]\d\d)(\d\d)(\d\d)?[T_ ]?(\d\d)?(\d\d)?(\d\d)?Z?")
COUNTED = re.compile(r"\w+ since -?\d")
MONTHS = {"month": 1, "year": 12}
SECONDS = {"week": 7 * DAY, "d": DAY, "h": 3600, "minute": 60, "min": 60, "s": 1.0} | {
    "millisecond": 1e-3,
    "microsecond": 1e-6,
    "nanosecond": 1e-9,
}
SLOTS_A_DAY = (24, 48, 96)


class Dates(NamedTuple):
    seconds: np.ndarray
    calendar: str = GREGORIAN


def may_hold_dates(name: str, dtype: np.dtype, attributes: Attributes) -> bool:
    """Without reading it."""
    is_named = name.rpartition("/")[2].lower() in TIME_NAMES
    return is_named or dtype.kind in "MO" or " since " in text(attributes.get("units", ""))


def dates_in(values: Any, attributes: Attributes) -> Dates | None:
    """None if the values are not dates."""
    values, units = np.asarray(values), text(attributes.get("units", ""))
    calendar = text(attributes.get("calendar", "standard")).lower()
    if not values.size:
        return None
    if values.dtype.kind == "M":
        return Dates((values - np.datetime64(0, "s")) / np.timedelta64(1, "s"))
    if hasattr(values.flat[0], "calendar"):
        return Dates(from_dates(values), calendar_named(values.flat[0].calendar))
    if COUNTED.match(units) and values.dtype.kind in "iuf":
        return Dates(_counted(values, units, calendar), calendar_named(calendar))
    try:
        return Dates(
            _written(values, calendar_named(calendar)).reshape(values.shape), calendar_named(calendar)
        )
    except ValueError:
        return None


def durations_in(values: np.ndarray, attributes: Attributes) -> np.ndarray | None:
    """In seconds. None if the values are not durations."""
    if values.dtype.kind == "m":
        return values / np.timedelta64(1, "s")
    unit = _unit(text(attributes.get("units", "none")))
    return values * float(SECONDS[unit]) if unit in SECONDS and values.dtype.kind in "iuf" else None


def _unit(word: str) -> str:
    return symbol(word.removeprefix("calendar_")).removesuffix("s") or "s"


def _counted(values: np.ndarray, units: str, calendar: str) -> np.ndarray:
    import cftime

    word, _, reference = units.partition(" since ")
    unit = _unit(word)
    known, seconds = np.isfinite(values), np.full(values.shape, np.nan)
    if unit in MONTHS:
        seconds[known] = _by_months(values[known] * MONTHS[unit], reference, calendar_named(calendar))
    elif unit in SECONDS:
        start = from_dates(cftime.num2date(0, f"seconds since {reference}", calendar))
        seconds[known] = start + values[known].astype(np.float64) * SECONDS[unit]
    else:
        raise ValueError(f"times are counted in {word!r}, which is no unit of time")
    # Days or hours in float32 miss their second.
    return np.round(seconds, 0 if values.dtype == np.float32 and SECONDS.get(unit, DAY) > 1 else 3)


def _by_months(counts: np.ndarray, reference: str, calendar: str) -> list[float]:
    """Writers mean the calendar's months, and not the twelfth of a year that the conventions define."""
    start = to_dates(parse_date(reference, calendar), calendar)

    def after(months: int) -> float:
        year, month = divmod(12 * start.year + start.month - 1 + months, 12)
        return seconds_of((year, month + 1, 1, start.hour, start.minute), calendar) + (start.day - 1) * DAY

    wholes = np.floor(counts).astype(int)
    return [
        after(n) + (after(n + 1) - after(n)) * (count - n) for n, count in zip(wholes, counts, strict=True)
    ]


def _written(values: np.ndarray, calendar: str) -> np.ndarray:
    fractions = np.zeros(values.size)
    if values.dtype.kind == "f":  # CDO writes 20200131.5 for noon.
        fractions, values = np.ravel(values % 1), np.nan_to_num(values).astype(np.int64)
    words = [text(value) for value in values.flat]
    matches = [match for word in words if (match := DIGITS.fullmatch(word))]
    if len(matches) < len(words):
        return np.array([parse_date(word, calendar) for word in words])
    fields = np.array([[int(field) for field in match.groups() if field] for match in matches])
    if fields.shape[1] == 4 and fields[:, 3].min() >= 1 and fields[:, 3].max() >= 24:
        # Traffic sets number a day's slots from 1.
        slots = min(count for count in (*SLOTS_A_DAY, 99) if count >= fields[:, 3].max())
        fields, fractions = fields[:, :3], (fields[:, 3] - 1) / slots
    return np.array([seconds_of(row, calendar) for row in fields]) + np.round(fractions * DAY)
