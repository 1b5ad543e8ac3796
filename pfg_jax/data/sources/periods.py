"""Splitting dated frames by time, whichever clips they belong to."""

from collections.abc import Sequence

import numpy as np

from pfg_jax.data.spans import Span

Periods = list[list[float]]  # First and last times, in order, and apart from one another.


def periods_of(spans: Sequence[Span]) -> Periods:
    merged: Periods = []
    for first, last in sorted((span.times[0], span.times[-1]) for span in spans if len(span.times)):
        if merged and first <= merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], float(last))
        else:
            merged.append([float(first), float(last)])
    return merged


def lie_in(times: np.ndarray, periods: Periods | np.ndarray, slack: float = 0) -> np.ndarray:
    firsts, lasts = np.reshape(periods, (-1, 2)).T
    return firsts.searchsorted(times + slack, "right") > lasts.searchsorted(times - slack, "left")


def within(spans: Sequence[Span], periods: Periods) -> list[Span]:
    ends = np.array(periods)
    return [part for span in spans if len(span.times) for part in span.where(lie_in(span.times, ends))]


def outside(spans: Sequence[Span], periods: Periods, slack: float) -> list[Span]:
    """Undated spans stay whole."""
    ends = np.array(periods)
    return [
        part
        for span in spans
        for part in (span.where(~lie_in(span.times, ends, slack)) if len(span.times) else [span])
    ]


def start_of_last(spans: Sequence[Span], count: int, extent: int) -> float:
    """The time from which about `count` times follow, with a window among them and none cut to waste."""
    times = [span.times for span in spans]
    distinct = np.unique(np.concatenate(times))
    window_starts = np.concatenate([each[: len(each) - extent + 1] for each in times])
    later = window_starts[window_starts >= distinct[-min(max(count, 1), len(distinct))]]
    cut = later.min() if later.size else window_starts.max()
    astride = [each for each in times if each[0] < cut <= each[-1]]
    if astride and all(each.searchsorted(cut) < extent for each in astride):
        return float(min(each[0] for each in astride))
    return float(cut)
