"""Finds markers for missing values that a file does not declare: values far from all others."""

import itertools
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from pfg_jax.data.options import flag
from pfg_jax.errors import InputError

NINES = [
    sign * (10.0**digits - less) for sign in (1, -1) for digits in range(3, 8) for less in (1, 0.1, 0.01)
]
USUAL = np.array([-99, -99.9, -8888, -8888000, -9999000, -32767, -32768, -(2**31), *NINES], np.float32)
TYPE_LIMITS = np.array([32767, 65534, 65535, 2**31, 2**32], np.float32)  # These may also be a mask's "yes".
MOST_MARKERS = 3  # at one end
VARIED = 8  # With fewer distinct values, nothing can be said of how far apart they usually lie.
KEPT = MOST_MARKERS + VARIED
Extremes = Sequence[tuple[float, float]]
Pieces = Callable[[], Iterable[np.ndarray]]


class Tails:
    """Each channel's lowest and highest few distinct values."""

    def __init__(self, channels: int) -> None:
        self.values = [np.empty(0, np.float32)] * channels

    def add(self, frames: np.ndarray) -> None:
        for channel, known in enumerate(self.values):
            plane = frames[..., channel]
            if len(known) == 2 * KEPT:
                plane = plane[((plane < known[KEPT - 1]) & (plane != known[0])) | (plane > known[KEPT])]
            merged = np.union1d(known, plane[np.isfinite(plane)])
            self.values[channel] = np.delete(merged, slice(KEPT, max(KEPT, len(merged) - KEPT)))


def _suspects(values: np.ndarray, real: tuple[float, float]) -> Iterable[tuple[float, bool]]:
    """The outermost values, if a wide gap parts them from the rest, and whether that alone settles it."""
    for ordered, count in itertools.product((values, values[::-1]), range(1, MOST_MARKERS + 1)):
        outer, rest = ordered[:count], ordered[count:].astype(np.float64)
        if not len(rest) or ((real[0] <= outer) & (outer <= real[1])).any():
            continue
        value, gap, span = float(outer[0]), abs(outer[-1] - rest[0]), np.ptp(rest)
        is_apart, is_varied = gap > abs(outer[-1]) / 2, len(rest) >= VARIED
        if (
            is_apart
            and (np.isin(outer, USUAL) | (np.abs(outer) >= 1e19)).all()
            or is_apart
            and len(rest) > 1
            and np.isin(outer, TYPE_LIMITS).all()
            or is_varied
            and gap > (10 if value < 0 <= rest.min() else 100) * span
        ):
            yield value, True
        elif is_varied and (gap > 5 * span or (value == 255 and is_apart)):
            yield value, False


def _stands_still(value: float, channel: int, pieces: Pieces) -> bool:
    """Land and the edge of a radar's range do; a bright object does not."""
    frames = (frame for piece in pieces() for frame in piece[..., channel].reshape(-1, *piece.shape[-3:-1]))
    first, *later = [mask for frame in itertools.islice(frames, 64) if (mask := frame == value).any()] or [
        None
    ]
    later = [mask for mask in later if first is not None and mask.shape == first.shape]
    return len(later) >= 2 and np.logical_and.reduce([first, *later]).sum() >= 0.8 * np.sum(first)


def check_markers(tails: Tails, pieces: Pieces, source: object, real: Extremes | None = None) -> None:
    """`pieces` gives the frames again. Values within `real` are known not to be markers."""
    for channel, values in enumerate(tails.values):
        ends = real[channel] if real else (np.inf, -np.inf)
        values = np.union1d(values, np.array(ends, np.float32)) if real else values
        for value, is_sure in _suspects(values, ends):
            if is_sure or _stands_still(value, channel, pieces):
                raise InputError(
                    f"{source}: holds {value:g}, far from all its other values. If that marks a missing "
                    f"value, save it as NaN or train with {flag('fill_value')}={value:.9g}; if it is real, "
                    f"train with a {flag('range')} that includes it"
                )


def check_beyond(frames: np.ndarray, real: Extremes, source: object) -> None:
    """Quick for frames that stay near what is known, as nearly all do."""

    def is_near(channel: int, low: float, high: float) -> bool:
        plane, margin = frames[..., channel], min(high - low, 32)
        return not (np.fmin.reduce(plane, None) < low - margin or np.fmax.reduce(plane, None) > high + margin)

    if frames.size and not all(is_near(channel, *ends) for channel, ends in enumerate(real)):
        tails = Tails(len(real))
        tails.add(frames)
        check_markers(tails, lambda: [frames], source, real)
