"""Windows: runs of `in_frames + out_frames` frames that never cross a clip, a gap or a split."""

import abc
import math
from collections.abc import Iterator, Sequence

import numpy as np

from pfg_jax import limits
from pfg_jax.data.clips import Region, some_of
from pfg_jax.data.options import DataOptions, flag
from pfg_jax.data.prefetching import prefetch
from pfg_jax.data.spans import Span
from pfg_jax.errors import InputError

FITTED_VALUES = 2**26  # the statistics of larger sets come from a sample
SAMPLE_VALUES = 2**18  # a sample is read in pieces of about this size


def spread(count: int, most: int) -> list[int]:
    """At most `most` of `range(count)`, evenly spread."""
    most = min(count, most)
    return [(2 * index + 1) * count // (2 * most) for index in range(most)]


class Windows(abc.ABC):
    """A sequence of windows, readable from any thread."""

    notes: list[str]  # caveats to print with scores
    comparable: bool  # whether this is a paper's standard test set

    @abc.abstractmethod
    def __len__(self) -> int: ...

    @abc.abstractmethod
    def read(self, index: int) -> np.ndarray:
        """[in_frames + out_frames, H, W, C]: uint8, or float32 with NaN where a value is missing."""

    @abc.abstractmethod
    def label(self, index: int) -> tuple[str, int]:
        """The clip's name, and the index in it of the first target frame."""

    @abc.abstractmethod
    def frame_shape(self, index: int) -> tuple[int, int, int]: ...

    def span(self, index: int) -> Span | None:
        """The window's frames in their clip. None for frames that are generated."""
        return None

    def subset(self, count: int) -> "Windows":
        """At most `count` windows, evenly spread."""
        return self if count >= len(self) else Subset(self, spread(len(self), count))


class Subset(Windows):
    def __init__(self, whole: Windows, indices: list[int]) -> None:
        self._whole, self._indices = whole, indices
        self.notes = [*whole.notes, f"only {len(indices):,} of {len(whole):,} windows are used"]
        self.comparable = False

    def __len__(self) -> int:
        return len(self._indices)

    def read(self, index: int) -> np.ndarray:
        return self._whole.read(self._indices[index])

    def label(self, index: int) -> tuple[str, int]:
        return self._whole.label(self._indices[index])

    def frame_shape(self, index: int) -> tuple[int, int, int]:
        return self._whole.frame_shape(self._indices[index])

    def span(self, index: int) -> Span | None:
        return self._whole.span(self._indices[index])


class Split(Windows):
    """Windows that can also be trained on, measured and described."""

    frame_shapes: set[tuple[int, int, int]]
    frame_count: int
    clip_count: int
    exact: bool  # whether every machine reads the very same values
    white: float | None  # the top of the range, if the frames are images

    @abc.abstractmethod
    def draw(self, index: int, rng: np.random.Generator, region: Region) -> tuple[np.ndarray, Span | None]:
        """A region of a window for training, with whatever `rng` varies; and where it is from."""

    @abc.abstractmethod
    def sample(self, values: int) -> Iterator[np.ndarray]:
        """All frames, some at a time, if they hold about `values` or fewer; else so many, evenly spread."""


class ClipWindows(Split):
    """The windows of stored clips."""

    def __init__(
        self, spans: Sequence[Span], options: DataOptions, notes: Sequence[str] = (), comparable: bool = False
    ) -> None:
        self._options = options
        self.spans = [span for span in spans if len(span.frames) >= options.window_extent]
        self._ends = np.cumsum([0, *(len(span.window_starts(options.window_extent)) for span in self.spans)])
        limits.at_most(int(self._ends[-1]), limits.LENGTH, "the number of windows in a split")
        self.notes, self.comparable = list(notes), comparable
        self.clips = clips = list(dict.fromkeys(span.clip for span in self.spans))
        self.frame_shapes = {clip.frame_shape for clip in clips}
        self.frame_count, self.clip_count = sum(len(span.frames) for span in self.spans), len(clips)
        self.exact = all(clip.exact for clip in clips)
        whites = {clip.meaning.white for clip in clips}
        self.white = whites.pop() if len(whites) == 1 else None

    def __len__(self) -> int:
        return int(self._ends[-1])

    def read(self, index: int) -> np.ndarray:
        window = self.span(index)
        return window.clip.read(window.frames)

    def span(self, index: int) -> Span:
        return self._window(*self._locate(index), self._options.frame_step)

    def label(self, index: int) -> tuple[str, int]:
        span, start = self._locate(index)
        return span.clip.name, span.frames[start + self._options.in_frames * self._options.frame_step]

    def frame_shape(self, index: int) -> tuple[int, int, int]:
        return self._locate(index)[0].clip.frame_shape

    def draw(self, index: int, rng: np.random.Generator, region: Region) -> tuple[np.ndarray, Span]:
        span, start = self._locate(index)
        reach, last = self._options.window_extent - 1, len(span.frames) - 1
        speeds = [speed for speed in self._options.speeds if reach * speed <= last] or [1]
        speed = speeds[int(rng.random() * len(speeds))]
        window = self._window(span, min(start, last - reach * speed), self._options.frame_step * speed)
        return window.clip.read(window.frames, region), window

    def sample(self, values: int) -> Iterator[np.ndarray]:
        sizes = np.array([math.prod(span.clip.frame_shape) for span in self.spans])
        lengths = np.array([len(span.frames) for span in self.spans])
        piece = max(1, SAMPLE_VALUES // int(sizes.max()))
        ends = np.cumsum([0, *-(-lengths // piece)])
        most = int(np.clip(math.ceil(ends[-1] * values / (sizes @ lengths)), 16, 4096))

        def read(number: int) -> np.ndarray:
            which = int(np.searchsorted(ends, number, "right")) - 1
            start = int(number - ends[which]) * piece
            return self.spans[which].clip.read(self.spans[which].frames[start : start + piece])

        return prefetch(read, spread(int(ends[-1]), most))

    def _locate(self, index: int) -> tuple[Span, int]:
        index = range(len(self))[index]
        which = int(self._ends.searchsorted(index, "right")) - 1
        span = self.spans[which]
        return span, span.window_starts(self._options.window_extent)[index - int(self._ends[which])]

    def _window(self, span: Span, start: int, step: int) -> Span:
        return Span(span.clip, span.frames[start::step][: self._options.window_frames])


def short_notes(spans: Sequence[Span], options: DataOptions) -> list[str]:
    short = [span for span in spans if len(span.frames) < options.window_extent]
    if not short:
        return []
    names = some_of([f"{span.clip.name} ({len(span.frames)} frames)" for span in short])
    return [
        f"{len(short):,} clip(s) too short for a window of {options.window_extent} frames left out: {names}"
    ]


def windows_of(
    spans: Sequence[Span],
    options: DataOptions,
    source: object,
    split: str,
    notes: Sequence[str] = (),
    comparable: bool = False,
) -> ClipWindows:
    """The windows of a split, which must have some."""
    windows = ClipWindows(spans, options, [*notes, *short_notes(spans, options)], comparable)
    if not len(windows):
        longest = max((len(span.frames) for span in spans), default=0)
        cause = "it has no clips"
        if spans:
            cause = (
                f"a window needs {options.window_extent} frames in a row and the longest clip has {longest} "
                f"(see {flag('in_frames')}, out_frames, frame_step and axes)"
            )
        raise InputError(f"{source}: the {split} split is empty: {cause}")
    return windows
