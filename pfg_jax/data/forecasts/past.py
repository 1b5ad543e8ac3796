"""The newest frames of a user's input, ready for a forecast."""

import dataclasses
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from pfg_jax.data.clips import Clip, shape_text
from pfg_jax.data.discovery.newest import Period, needed_clips
from pfg_jax.data.info import DataInfo
from pfg_jax.data.matching import Turn, turn_between
from pfg_jax.data.meaning import Meaning
from pfg_jax.data.options import DataOptions
from pfg_jax.data.readers.request import Request
from pfg_jax.data.schedules import continue_times, follows
from pfg_jax.data.sources import clips_of, is_path
from pfg_jax.data.spans import Span, gapless_spans
from pfg_jax.data.suitability import Incomplete, check_clip, check_known, check_past, known_frames_message
from pfg_jax.data.times import TOLERANCE, duration_text, parse_date, same_step, stamp_text, usual_step
from pfg_jax.errors import InputError


@dataclasses.dataclass(frozen=True)
class Past:
    """What a forecast starts from, and what is needed to write it in the input's terms."""

    frames: np.ndarray  # [B, in_frames, H, W, C]: uint8, or float32 with NaN where missing
    spans: list[Span]  # where each row is from
    source: Path
    info: DataInfo
    options: DataOptions
    notes: list[str]
    known: np.ndarray | None = None  # [B, horizon, H, W, C]: the frames ahead, for their known channels

    @property
    def clip(self) -> Clip:
        """The one whose form the forecast takes."""
        return self.spans[0].clip

    @property
    def axes(self) -> str:
        """The input's own layout, with a T; it has an N if there was a batch axis or several clips."""
        axes = self.clip.axes
        axes = axes if "T" in axes else axes.replace("N", "NT") if "N" in axes else "T" + axes
        return axes if "N" in axes or len(self.spans) == 1 else "N" + axes

    @property
    def turn(self) -> Turn:
        """From how the input lies to how the run's data did."""
        return turn_between(self.clip.as_stored or self.clip.meaning, self.clip.meaning)

    @property
    def targets(self) -> list[int]:
        """The run's channels that are forecast."""
        return list(self.options.targets(self.frames.shape[-1]) or range(self.frames.shape[-1]))

    def future_times(self, horizon: int) -> np.ndarray | None:
        """[B, horizon], in seconds since 1970."""
        steps = [self.step(span) for span in self.spans]
        if not all(len(span.times) and step for span, step in zip(self.spans, steps, strict=True)):
            return None
        each = zip(self.spans, steps, strict=True)
        return np.array([continue_times(s.times, step, horizon, s.clip.meaning.calendar) for s, step in each])

    def clock(self) -> np.ndarray | None:
        ahead, context = self.future_times(1), self.info.context
        if ahead is None or not context.waves:
            return None
        each = zip(self.spans, ahead, strict=True)
        return np.array(
            [context.clock(np.r_[s.times, next_], -2, s.clip.meaning.calendar) for s, next_ in each]
        )

    def step(self, span: Span) -> float:
        """Seconds from one forecast frame to the next, or 0 if nobody knows."""
        if self.info.cadence:
            return self.info.cadence * self.options.frame_step
        return (usual_step([span.clip.times]) or 0) * span.frames.step


def read_past(data: Any, options: DataOptions, info: DataInfo, horizon: int | None = None) -> Past:
    """The newest `in_frames` of each clip at a path or in an object, resized and made grey as in training."""
    source, clips, notes = _opened(data, options, info)
    if info.context.waves and clips[0].times is None:
        notes.append(f"{source}: has no times, so the forecast goes without the time of day and of the year")
    ends = [_observed(clip, options) for clip in clips]
    spans = [
        Span(clip, _newest(clip, end, options, info.cadence)) for clip, end in zip(clips, ends, strict=True)
    ]
    return _past(spans, source, options, info, horizon or options.out_frames, notes)


class Pasts:
    """One past for each time in a period that all clips reach without a gap."""

    def __init__(
        self,
        data: Any,
        options: DataOptions,
        info: DataInfo,
        horizon: int,
        start: str | None,
        end: str | None,
    ) -> None:
        self._options, self._info, self._horizon = options, info, horizon
        try:
            calendar = (info.meaning or Meaning()).calendar
            first, last = (
                parse_date(date, calendar) if date else n for date, n in ((start, -np.inf), (end, np.inf))
            )
        except ValueError as error:
            raise InputError(f"--start and --end must be dates like 2020-10-31T08:00: {error}") from None
        self._source, self._clips, self.notes = _opened(data, options, info, (first, last))
        if any(clip.times is None for clip in self._clips):
            raise InputError(f"{self._source}: has no times, which --start and --end need")
        times = functools.reduce(np.intersect1d, (np.asarray(clip.times) for clip in self._clips))
        self._starts = times[(first <= times) & (times <= last)]
        if not len(self._starts):
            raise InputError(
                f"{self._source}: has no frame from {start or 'its beginning'} to {end or 'its end'}"
            )

    def __len__(self) -> int:
        return len(self._starts)

    def __iter__(self) -> Iterator[Past]:
        causes = []
        for start in self._starts:
            try:
                ends = (int(np.searchsorted(np.asarray(clip.times), start)) + 1 for clip in self._clips)
                frames = map(
                    functools.partial(_newest, options=self._options, cadence=self._info.cadence),
                    self._clips,
                    ends,
                )
                spans = list(map(Span, self._clips, frames))
                yield _past(spans, self._source, self._options, self._info, self._horizon, [])
            except Incomplete as error:
                causes.append(f"{stamp_text(start, self._clips[0].meaning.calendar)} ({error})")
        if len(causes) == len(self._starts):
            raise InputError(f"no forecast can start in that period: {causes[-1]}")
        if causes:
            self.notes.append(
                f"{len(causes):,} start(s) were skipped for lack of frames, the first at {causes[0]}"
            )


def _opened(
    data: Any, options: DataOptions, info: DataInfo, period: Period | None = None
) -> tuple[Path, list[Clip], list[str]]:
    # A hole among older frames does not matter here.
    request = Request.for_run(dataclasses.replace(options, allow_gaps=True), info)
    source = Path(data).expanduser() if is_path(data) else Path("past")
    needed = (options.in_frames - 1) * options.frame_step + 1
    clips, notes = (
        needed_clips(source, request, needed, period) if is_path(data) else clips_of(data, source, request)
    )
    first = clips[0]
    for clip in clips:
        check_clip(clip, info, options)
        if (clip.frame_shape, clip.dtype) != (first.frame_shape, first.dtype):
            raise InputError(
                f"{clip.path}: has frames of {shape_text(clip.frame_shape)} {clip.dtype}, but {first.path} "
                f"has {shape_text(first.frame_shape)} {first.dtype}; forecast them one at a time"
            )
    return source, clips, notes


def _past(
    spans: list[Span], source: Path, options: DataOptions, info: DataInfo, horizon: int, notes: list[str]
) -> Past:
    frames = np.stack([span.clip.read(span.frames) for span in spans])
    check_past(frames, info, source)
    past = Past(frames, spans, source, info, options, notes)
    if not options.known_channels:
        return past
    times = past.future_times(horizon)
    later = [Span(s.clip, range(s.frames[-1], len(s.clip), s.frames.step)[1 : horizon + 1]) for s in spans]
    for span, expected in zip(later, [None] * len(later) if times is None else times, strict=True):
        is_whole = len(span.frames) == horizon
        if not is_whole or (
            expected is not None and not np.allclose(span.times, expected, 0, TOLERANCE * past.step(spans[0]))
        ):
            raise Incomplete(known_frames_message(span.clip.path, horizon))
    known = np.stack([span.clip.read(span.frames) for span in later])
    check_known(known, info, options, source)
    return dataclasses.replace(past, known=known)


def _observed(clip: Clip, options: DataOptions) -> int:
    """The number of frames before those in which only the known channels have values."""
    end, targets = len(clip), list(options.targets(clip.frame_shape[2]) or ())
    while options.known_channels and end and np.isnan(clip.read(range(end - 1, end))[..., targets]).all():
        end -= 1
    return end


def _newest(clip: Clip, end: int, options: DataOptions, cadence: float | None) -> range:
    """Of the frames before `end`."""
    step, calendar = options.frame_step, clip.meaning.calendar
    needed = (options.in_frames - 1) * step + 1
    recent = np.empty(0) if clip.times is None else clip.times[:end][-max(needed, 2) :]
    own = usual_step([recent])
    if own and cadence and not same_step(own, cadence) and not follows(recent, cadence, calendar).all():
        if not same_step(own, cadence * step):
            raise Incomplete(
                f"{clip.path}: its newest frames are {duration_text(own)} apart, "
                f"but the run was trained on a cadence of {duration_text(cadence)}"
            )
        step, needed, cadence = 1, options.in_frames, cadence * step  # already thinned
    if end < needed:
        thinning = f" ({options.in_frames}, each {step} apart)" if step > 1 else ""
        raise Incomplete(f"{clip.path}: has {end} frame(s), but the run needs {needed}{thinning}")
    if len(recent):
        breaks = (
            end - len(recent) + 1 + np.flatnonzero(~follows(recent, cadence or own or 1, calendar))
        ).tolist()
    else:
        breaks = [span.frames.start for span in gapless_spans(clip) if span.frames.start < end]
    if (first := max(breaks, default=0)) > end - needed:
        where = stamp_text(recent[first - end], calendar) if len(recent) else f"the last {end - first}"
        raise Incomplete(
            f"{clip.path}: a frame is missing before {where}; the newest {needed} must have no gap"
        )
    return range(end - needed, end, step)
