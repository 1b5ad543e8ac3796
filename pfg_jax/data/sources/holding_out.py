"""Holds frames out for validation and testing, and keeps every one of them out of training."""

from collections.abc import Mapping, Sequence

import numpy as np

from pfg_jax.data.options import DataOptions, flag
from pfg_jax.data.sources.periods import outside, periods_of, start_of_last, within
from pfg_jax.data.sources.sharing import SharedFrames
from pfg_jax.data.spans import Span
from pfg_jax.data.times import TOLERANCE, parse_date, stamp_text
from pfg_jax.errors import InputError

FEWEST_CLIPS = 3  # with fewer, there is not a whole clip for each split
Parts = dict[str, list[Span]]


class Splitter:
    """Takes the splits that were not given off the end of the training data.

    The end, because neighbouring clips and frames are alike, and a forecast is asked about what comes later.
    """

    def __init__(
        self, given: Mapping[str, Sequence[Span]], options: DataOptions, cadence: float | None
    ) -> None:
        self._options, self._extent = options, options.window_extent
        self._given = {name: self._usable(spans) for name, spans in given.items()}
        self._slack = TOLERANCE * (cadence or 0)  # Two stations' scans of one time are seconds apart.
        every = [span for spans in self._given.values() for span in spans]
        by_content = not options.allow_overlap and not all(len(span.times) for span in every)
        self._shared = SharedFrames(every if by_content else [])
        self.by_time = all(len(span.times) for span in self._given["train"])
        self.notes: list[str] = []
        self._lost_times = self._lost_clips = 0

    def split(self, source: object) -> Parts:
        held = {name: spans for name, spans in self._given.items() if name != "train"}
        rest = self._apart(self._given["train"], [span for spans in held.values() for span in spans])
        if self._lost_clips and all(span.clip.has_published_split for span in self._given["train"]):
            self.notes.append(f"as published, {self._lost_clips:,} training clip(s) share held-out frames")
            rest, self._lost_clips = self._given["train"], 0
        shares = {"test": self._options.test_fraction, "val": self._options.val_share}
        for name in shares:
            if getattr(self._options, f"{name}_from") and (name in held or not self.by_time):
                cause = f"a {name} split is given" if name in held else "its frames have no times"
                raise InputError(f"{source}: {flag(name + '_from')} cannot be used, as {cause}")
        shares = {name: share for name, share in shares.items() if name not in held}
        parts = self._take(rest, shares) if shares and rest else {"train": rest}
        if self.by_time and self._options.allow_overlap and not all(parts.values()):
            self.by_time = False
            parts = self._take(rest, shares)
        if not all(parts.values()):
            raise InputError(f"{source}: {self._why_empty(parts)}")
        if shares:
            kind = "times" if self.by_time else "whole clips" if self._has_enough_clips(rest) else "frames"
            self.notes.append(f"held out for {' and '.join(reversed(shares))}: the last {kind}")
        if self._lost_times:
            self.notes.append(f"{self._lost_times:,} frame(s) left out because their times are held out")
        if self._lost_clips:
            self.notes.append(
                f"{self._lost_clips:,} clip(s) left out or cut because they share frames with a held-out clip"
            )
        return parts

    def _usable(self, spans: Sequence[Span]) -> list[Span]:
        return [span for span in spans if len(span.frames) >= self._extent]

    def _has_enough_clips(self, spans: list[Span]) -> bool:
        return len({span.clip for span in spans}) >= FEWEST_CLIPS

    def _apart(self, spans: list[Span], held: list[Span]) -> list[Span]:
        if self._options.allow_overlap:
            return spans
        at_other_times = outside(spans, periods_of(held), self._slack)
        self._lost_times += _frames(spans) - _frames(at_other_times)
        unshared = self._shared.without(at_other_times, held)
        self._lost_clips += len({span.clip for span in set(at_other_times) - set(unshared)})
        return self._usable(unshared)

    def _take(self, spans: list[Span], shares: dict[str, float]) -> Parts:
        parts: Parts = {name: [] for name in shares}
        times = len(np.unique(np.concatenate([span.times for span in spans])))
        clips, frames, whole = (
            len({span.clip for span in spans}),
            _frames(spans),
            self._has_enough_clips(spans),
        )
        spans = self._shared.in_order(spans) if whole else spans
        for name, share in shares.items():
            if not spans:
                break
            if self.by_time:
                spans, parts[name] = self._last_times(spans, name, round(share * times))
            elif whole:
                spans, parts[name] = _last_clips(spans, max(1, int(share * clips)))
            else:
                spans, parts[name] = _last_frames(
                    spans, max(self._extent, round(share * frames)), self._extent
                )
            spans = self._apart(spans, parts[name])
        return {"train": spans, **parts}

    def _last_times(self, spans: list[Span], name: str, count: int) -> tuple[list[Span], list[Span]]:
        date = getattr(self._options, f"{name}_from")
        try:
            start = parse_date(date, spans[0].clip.meaning.calendar) if date else None
        except ValueError as error:
            raise InputError(f"{flag(name + '_from')}: {error}") from None
        start = start_of_last(spans, count, self._extent) if start is None else start
        later = [[start - self._slack, np.inf]]
        return self._usable(outside(spans, later, 0)), self._usable(within(spans, later))

    def _why_empty(self, parts: Parts) -> str:
        spans, empty = self._given["train"], next(name for name, spans in parts.items() if not spans)
        periods = periods_of(spans)
        at_once = sum(len(span.times) for span in spans) > len(
            np.unique(np.concatenate([s.times for s in spans]))
        )
        needs = f"needs {self._extent} frames in a row"
        if self._options.val_from or self._options.test_from:
            return (
                f"{flag('val_from')} and test_from leave the {empty} split empty, as it {needs}; the data "
                f"runs from {_stamp(periods[0][0], spans)} to {_stamp(periods[-1][1], spans)}"
            )
        if self._lost_times or self._lost_clips or at_once:
            what = "frames" if self._lost_clips else "times"
            return (
                f"the {empty} split is empty once no two splits share {what}, as each {needs}; add data, or "
                f"set {flag('allow_overlap')}=True if the clips are independent"
            )
        return (
            f"{_frames(spans)} frames leave a split empty, as each of {', '.join(parts)} {needs}; add data, "
            f"shorten {flag('in_frames')} or out_frames, or set {flag('val_path')} and test_path"
        )


def _stamp(seconds: float, spans: list[Span]) -> str:
    return stamp_text(seconds, spans[0].clip.meaning.calendar)


def _frames(spans: Sequence[Span]) -> int:
    return sum(len(span.frames) for span in spans)


def _last_clips(spans: list[Span], count: int) -> tuple[list[Span], list[Span]]:
    taken = set(list(dict.fromkeys(span.clip for span in spans))[-count:])
    return [span for span in spans if span.clip not in taken], [span for span in spans if span.clip in taken]


def _last_frames(spans: list[Span], wanted: int, extent: int) -> tuple[list[Span], list[Span]]:
    kept, tail = list(spans), list[Span]()
    while kept and wanted >= extent:
        span = kept.pop()
        cut = len(span.frames) - wanted
        if cut >= extent:
            kept.append(Span(span.clip, span.frames[:cut]))
            span = Span(span.clip, span.frames[cut:])
        tail.insert(0, span)
        wanted -= len(span.frames)
    return kept, tail
