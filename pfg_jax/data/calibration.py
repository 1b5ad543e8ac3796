"""From stored numbers to values in units."""

import dataclasses

import numpy as np

BYTES, FLOATS = np.dtype(np.uint8), np.dtype(np.float32)
# NetCDF leaves 9.97e36 in cells that were never written, with no attribute to say so.
LARGEST_VALUE = 9e36


@dataclasses.dataclass(frozen=True)
class Calibration:
    """A value is `stored * gain + offset`, except at the stored markers."""

    gain: float = 1.0
    offset: float = 0.0
    missing: tuple[float, ...] = ()
    no_echo: tuple[float, float] | None = None  # a radar's marker for "nothing there", and its value

    @property
    def rescales(self) -> bool:
        return (self.gain, self.offset) != (1, 0)

    @property
    def markers(self) -> tuple[float, ...]:
        return self.missing + (self.no_echo or ())[:1]


def _largest_size(values: np.ndarray) -> float:
    """Far quicker than comparing each value."""
    return max(np.fmax.reduce(values, None, initial=0), -np.fmin.reduce(values, None, initial=0))


def clean(
    stored: np.ndarray, calibration: Calibration | None = None, *, copy: bool | None = True
) -> np.ndarray:
    """A fresh array: uint8, or float32 with NaN where a value is missing. `copy=None` may use up `stored`."""
    if stored.dtype == BYTES and calibration is None:
        return np.array(stored, order="C", copy=copy)
    with np.errstate(over="ignore"):
        values = np.array(stored, FLOATS, order="C", copy=copy)
        if stored.dtype.kind == "f" and _largest_size(values) > LARGEST_VALUE:
            values[np.abs(values) > LARGEST_VALUE] = np.nan
        if calibration is None:
            return values
        for marker in calibration.missing:
            values[values == np.float32(marker)] = np.nan
        quiet = calibration.no_echo and values == np.float32(calibration.no_echo[0])
        if calibration.rescales:
            # In float32, 10 * 0.01 would fall short of a threshold of 0.1.
            values[...] = values * np.float64(calibration.gain) + calibration.offset
        if calibration.no_echo:
            values[quiet] = calibration.no_echo[1]
    return values
