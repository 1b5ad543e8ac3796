"""The clip: what every reader returns, whatever the format."""

import contextlib
import dataclasses
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pfg_jax import limits
from pfg_jax.data.calibration import BYTES, FLOATS, Calibration, clean
from pfg_jax.data.meaning import Meaning
from pfg_jax.data.options import flag
from pfg_jax.errors import InputError

Region = tuple[slice, slice]
WHOLE: Region = (slice(None), slice(None))


class Template(NamedTuple):
    """How an xarray data set was read, so that a forecast can take its form."""

    opened: Callable[[], contextlib.AbstractContextManager[Any]]
    dims: Mapping[str, str]  # the name of each of the axes N, T, H, W and C that it has
    dated_by: str | None
    variables: tuple[tuple[str, Mapping[str, Any]], ...]  # names and attributes, in the channels' order


class Playback(NamedTuple):
    """A video's or an animation's own clock."""

    rate: float | None  # frames a second, as stated
    seconds: Callable[[], np.ndarray]  # when each frame is shown
    is_real_time: bool = True  # an animation's pace says nothing about its scene's
    studio_luma: bool = False  # whether the frames are luma in which 16 is black


@dataclasses.dataclass(frozen=True, eq=False, slots=True)
class Clip:
    """Frames of one size in order, read on demand from any thread."""

    name: str
    path: Path  # the file or folder to name in messages
    frame_shape: tuple[int, int, int]
    stored_dtype: np.dtype
    count: Callable[[], int]  # a function, because a video must be decoded to be counted
    # [T,H,W,C] as stored, or a list of frames. Mapped views make crops cheap.
    load: Callable[[range], np.ndarray | list[np.ndarray]]
    layout: str  # how the source was understood, in words
    axes: str = "THWC"  # the source's own order
    member: str = ""  # tells apart the clips of one array, or the series in one folder
    split: str | None = None  # where the name of its array gives one
    has_published_split: bool = False  # whether its layout is that of a benchmark's own split files
    calibration: Calibration | None = None  # what is still to be done to what `load` gives
    times: np.ndarray | None = None  # seconds since 1970, in the meaning's calendar
    gaps: tuple[int, ...] = ()  # frames that do not follow the one before, going by file numbers
    exact: bool = True  # false where another version of a decoder may round differently
    playback: Playback | None = None
    meaning: Meaning = Meaning()
    # Of the newest part, whose form a forecast copies:
    as_stored: Meaning | None = None  # its meaning before it was turned or resized
    template: Template | None = None
    is_forecast: bool = False  # whether this package wrote it

    def __len__(self) -> int:
        return self.count()

    @property
    def dtype(self) -> np.dtype:
        return BYTES if self.stored_dtype == BYTES and self.calibration is None else FLOATS

    def read(self, frames: range, region: Region = WHOLE) -> np.ndarray:
        """A fresh [T,H,W,C] array: uint8, or float32 with NaN where a value is missing."""
        stored = self.load(frames)
        if isinstance(stored, list):
            return clean(np.array([frame[region] for frame in stored]), self.calibration, copy=None)
        return clean(stored[:, region[0], region[1]], self.calibration)

    def with_meaning(self, meaning: Meaning) -> "Clip":
        return dataclasses.replace(self, meaning=meaning, as_stored=self.as_stored or self.meaning)


def stacked(parts: Collection[Clip]) -> Clip:
    """Clips of the same frames as one, with the channels of each in turn."""
    first, *others = parts
    if not others:
        return first

    def side_by_side(meanings: list[Meaning]) -> Meaning:
        known = all(each.channels for each in meanings)
        return dataclasses.replace(meanings[0], channels=sum((m.channels for m in meanings), ()) * known)

    variables = tuple(variable for part in parts if part.template for variable in part.template.variables)
    labelled = first.template and all(part.template for part in parts)
    return dataclasses.replace(
        first,
        frame_shape=(*first.frame_shape[:2], sum(part.frame_shape[2] for part in parts)),
        stored_dtype=np.result_type(*(part.dtype for part in parts)),
        calibration=None,
        load=lambda frames: np.concatenate([part.read(frames) for part in parts], -1),
        layout="; ".join(part.layout for part in parts),
        meaning=side_by_side([part.meaning for part in parts]),
        as_stored=side_by_side([part.as_stored or part.meaning for part in parts]),
        template=first.template._replace(variables=variables) if first.template and labelled else None,
    )


def as_slice(frames: range) -> slice:
    return slice(frames.start, frames[-1] + 1, frames.step)


def shape_text(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape))


def some_of(names: Collection[str]) -> str:
    return ", ".join(list(names)[:4]) + (f" and {len(names) - 4:,} more" if len(names) > 4 else "")


def check_frame_size(size: tuple[int, ...], path: Path | str) -> None:
    if size[0] * size[1] > limits.PIXELS:
        raise InputError(
            f"{path}: frames of {shape_text(size[:2])} are beyond the limit of {limits.PIXELS:,} pixels "
            f"(4096x4096); set {flag('resize')}"
        )


class NoFrames(InputError):
    """A sound file that holds none of the frames asked for. In a folder, the others may."""


@contextlib.contextmanager
def reading(path: Path | str, kind: str) -> Iterator[None]:
    """Turns a library's failure on a file into one line. Each has its own zoo of exception types."""
    try:
        yield
    except (InputError, ImportError, MemoryError):
        raise
    except Exception as error:
        cause = getattr(error, "strerror", None) or str(error).strip().partition("\n")[0] or repr(error)
        raise InputError(f"{path}: cannot be read as {kind}: {cause}") from error
