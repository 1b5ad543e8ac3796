"""Works out which axis of an array is which, and refuses to guess where the shape does not say."""

from pathlib import Path

import numpy as np

from pfg_jax.data.clips import shape_text
from pfg_jax.data.options import flag
from pfg_jax.errors import InputError

MOST_CHANNELS = 4  # an axis this short is taken for channels, and never for a frame's side
LAYOUTS = {2: ("HW",), 3: ("THW", "HWC"), 4: ("THWC", "TCHW", "NTHW"), 5: ("NTHWC", "NTCHW", "NCTHW")}
DAYS_AND_HOURS = (365, 366, 730, 731, 1460, 1461, 1464, 8760, 8784)
EXAMPLES = {3: "THW or HWT", 4: "NTHW, TNHW, TCHW or THWC", 5: "NTHWC, NTCHW or TNHWC"}


def stated_axes(shape: tuple[int, ...], given: str | None, channels: int | None, path: Path) -> str | None:
    """The user's order. What is given to a trained run may lack the clip axis, or be laid out otherwise."""
    if given is None:
        return None
    if channels is None:
        if len(given) != len(shape):
            raise InputError(f"{path}: {flag('axes')}={given} does not fit an array of {shape_text(shape)}")
        return given
    for axes in (given, given.replace("N", "")):
        sizes = dict(zip(axes, shape, strict=False))
        if len(axes) == len(shape) and sizes.get("C", 1) == channels and sizes["W"] > 1:
            return axes
    return None


def inferred_axes(shape: tuple[int, ...], channels: int | None, path: Path, is_known: bool = False) -> str:
    """`is_known` if a run has already been trained on this array with time first."""
    if len(shape) not in LAYOUTS:
        raise InputError(f"{path}: an array of shape {shape} is not frames, which have 2 to 5 axes")
    sizes = {axes: dict(zip(axes, shape, strict=True)) for axes in LAYOUTS[len(shape)]}
    framed = [axes for axes, size in sizes.items() if min(size["H"], size["W"]) > MOST_CHANNELS]
    matching = [axes for axes in framed if sizes[axes].get("C", 1) == channels]
    if matching:
        return matching[0]
    # Four long axes could be clips or time first, or many channels.
    likely = [axes for axes in framed if sizes[axes].get("C", 1) <= MOST_CHANNELS and axes != "NTHW"]
    if len(shape) == 2 or (
        len(likely) == 1 and (is_known or likely != ["THW"] or not _may_end_in_time(shape))
    ):
        return likely[0] if likely else "HW"
    raise ambiguous(shape, path)


def _may_end_in_time(shape: tuple[int, ...]) -> bool:
    """Whether the first two of three axes make as likely a frame as the last two."""
    first, middle, last = shape
    front, back = (max(sides) / min(sides) for sides in ((first, middle), (middle, last)))
    is_a_year = last in DAYS_AND_HOURS and first > 16
    return first == middle < last or last > 8 * middle or back > max(front, 2) or is_a_year


def ambiguous(shape: tuple[int, ...], path: Path) -> InputError:
    return InputError(
        f"{path}: the axes of an array of {shape_text(shape)} are ambiguous; set {flag('axes')} to their "
        f"order, such as {EXAMPLES.get(len(shape), 'NTHWC')} (N clips, T time, C channels)"
    )


def to_frames(values: np.ndarray, axes: str) -> np.ndarray:
    """A [T,H,W,C] view of an array that has no clip axis."""
    absent = [axis for axis in "TC" if axis not in axes]
    padded = values.reshape(values.shape + (1,) * len(absent)) if absent else values
    return padded.transpose([[*axes, *absent].index(axis) for axis in "THWC"])


def from_clips(clips: np.ndarray, axes: str) -> np.ndarray:
    """[N,T,H,W,C] laid out as `axes`; the axes that it leaves out must have length 1."""
    absent = [axis for axis in "NTHWC" if axis not in axes]
    moved = clips.transpose(["NTHWC".index(axis) for axis in [*axes, *absent]])
    return moved.reshape(moved.shape[: len(axes)])
