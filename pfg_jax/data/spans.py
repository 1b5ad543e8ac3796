"""Spans: the unbroken stretches of a clip."""

import dataclasses
import enum
import itertools

import numpy as np

from pfg_jax.data.clips import Clip
from pfg_jax.data.schedules import follows
from pfg_jax.data.times import usual_step

JITTER = 0.6  # of a video's usual step. Phones vary theirs by less; a dropped frame doubles it.


class Starts(enum.Enum):
    """Where a span's windows begin. All but the first are benchmarks' protocols."""

    EVERY_FRAME = "every frame"
    FIRST_FRAME = "first frame"
    EVERY_THIRD_FROM_END = "every third frame from the end"
    END_TO_END_FROM_END = "end to end from the end"


@dataclasses.dataclass(frozen=True, slots=True)
class Span:
    """Frames of a clip that follow one another without a gap, all in one split."""

    clip: Clip
    frames: range
    starts: Starts = Starts.EVERY_FRAME

    @property
    def times(self) -> np.ndarray:
        """Empty if the clip has none."""
        frames = slice(
            self.frames.start, self.frames.stop if self.frames.stop >= 0 else None, self.frames.step
        )
        return np.empty(0) if self.clip.times is None else self.clip.times[frames]

    def window_starts(self, extent: int) -> range:
        """Positions in `frames`."""
        last = len(self.frames) - extent
        if last < 0 or self.starts is Starts.EVERY_FRAME:
            return range(last + 1)
        if self.starts is Starts.FIRST_FRAME:
            return range(1)
        hop = 3 if self.starts is Starts.EVERY_THIRD_FROM_END else extent
        return range(last % hop, last + 1, hop)

    def where(self, kept: np.ndarray) -> list["Span"]:
        """The stretches of it in which `kept` is true."""
        edges = np.flatnonzero(np.diff(kept, prepend=False, append=False)).reshape(-1, 2)
        return [Span(self.clip, self.frames[start:stop], self.starts) for start, stop in edges]


def _shown_at(clip: Clip) -> np.ndarray | None:
    """Raw streams and some containers give no times, or give them out of order."""
    seconds = clip.playback.seconds() if clip.playback else np.empty(0)
    return seconds if len(seconds) > 1 and (np.diff(seconds) >= 0).all() and usual_step([seconds]) else None


def frame_rate(clip: Clip) -> float | None:
    """Of a video, by its own time stamps."""
    step = usual_step([_shown_at(clip)]) if clip.playback and clip.playback.is_real_time else None
    return 1 / step if step else None


def gapless_spans(clip: Clip, cadence: float | None = None) -> list[Span]:
    in_step = np.ones(0, bool)
    if clip.times is not None and cadence is not None:
        in_step = follows(clip.times, cadence, clip.meaning.calendar)
    elif (seconds := _shown_at(clip)) is not None:
        in_step = np.abs(np.diff(seconds) / usual_step([seconds]) - 1) <= JITTER
    breaks = sorted({*clip.gaps, *(np.flatnonzero(~in_step) + 1).tolist()})
    return [Span(clip, range(*ends)) for ends in itertools.pairwise([0, *breaks, len(clip)])]
