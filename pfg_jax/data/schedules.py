"""Series that go by the calendar and not by a fixed step: months, parts of months, and parts of years."""

import datetime
from typing import Any

import numpy as np

from pfg_jax.data.times import DAY, from_dates, same_step, to_dates

MONTH = 365.25 * DAY / 12
# The days on which halves, thirds and sixths of a month begin or end; 31 stands for the last.
DAYS_OF_MONTH = ((1, 15), (1, 16), (15, 31), (1, 11, 21), (10, 20, 31), (5, 15, 25), (1, 6, 11, 16, 21, 26))
DAYS_OF_COMPOSITES = (8, 16)  # Satellite composites start afresh on 1 January.
SHORTEST = 4 * DAY


def _in_month(date: Any, months_on: int, day: int) -> Any:
    year, month = divmod(12 * date.year + date.month - 1 + months_on, 12)
    first = date.replace(year=year, month=month + 1, day=1)
    return first.replace(day=min(day, first.daysinmonth))


def _next_in_month(date: Any, days: tuple[int, ...]) -> Any:
    later = [day for day in days if min(day, date.daysinmonth) > date.day]
    return _in_month(date, 0 if later else 1, (later or days)[0])


def _next_composite(date: Any, days: int) -> Any:
    following = date + datetime.timedelta(days)
    return following if following.year == date.year else following.replace(day=1)


def _rule(times: np.ndarray, step: float, calendar: str) -> Any:
    """The function that leads from one of these dates to the next, if they keep to a schedule."""
    if step < SHORTEST:
        return None
    dates = to_dates(times, calendar)
    for days in DAYS_OF_MONTH:
        fits = all(date.day in [min(day, date.daysinmonth) for day in days] for date in dates)
        if fits and abs(step * len(days) / MONTH - 1) < 0.25:
            return lambda date, days=days: _next_in_month(date, days)
    for length in DAYS_OF_COMPOSITES:
        if step == length * DAY and all((date.dayofyr - 1) % length == 0 for date in dates):
            return lambda date, length=length: _next_composite(date, length)
    months = round(step / MONTH)
    at_month_ends = all(date.day == date.daysinmonth for date in dates)
    same_day = at_month_ends or len({date.day for date in dates}) == 1
    if months and same_step(step, months * MONTH) and (same_day or len(set(np.diff(times))) > 1):
        return lambda date: _in_month(date, months, 31 if at_month_ends else dates[-1].day)
    return None


def follows(times: np.ndarray, cadence: float, calendar: str) -> np.ndarray:
    """For each time but the first, whether no frame is missing before it."""
    in_step = same_step(np.diff(times), cadence)
    if not in_step.all() and (rule := _rule(times, cadence, calendar)):
        in_step |= from_dates([rule(date) for date in to_dates(times[:-1], calendar)]) == times[1:]
    return in_step


def continue_times(past: np.ndarray, step: float, count: int, calendar: str) -> np.ndarray:
    """The next `count` times."""
    rule = _rule(past, step, calendar)
    if rule is None:
        return past[-1] + step * np.arange(1, count + 1)
    dates = [to_dates(past[-1], calendar)]
    for _ in range(count):
        dates.append(rule(dates[-1]))
    return from_dates(dates[1:])
