"""What frames mean: each channel's variable and units, and where the pixels lie."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from pfg_jax.data.calibration import Calibration
from pfg_jax.data.times import GREGORIAN


@dataclasses.dataclass(frozen=True)
class Channel:
    """Whatever the file does not say is None."""

    variable: str | None = None
    label: str | None = None  # its level or band
    units: str | None = None
    standard_name: str | None = None

    @property
    def name(self) -> str | None:
        if self.variable and self.label:
            return f"{self.variable}[{self.label}]"
        return self.variable or self.label

    def __str__(self) -> str:
        return (self.name or "values") + (f" in {self.units}" if self.units else "")


@dataclasses.dataclass(frozen=True)
class Axis:
    """One side of a grid."""

    direction: str  # "y" or "x"
    centres: bytes = b""  # float64, so that grids are cheap to compare
    units: str | None = None

    @staticmethod
    @functools.lru_cache(maxsize=64)
    def _shared(direction: str, centres: bytes, units: str | None) -> "Axis":
        return Axis(direction, centres, units)

    @classmethod
    def of(cls, direction: str, values: Any = (), units: str | None = None) -> "Axis":
        """The files of an archive share one copy of their coordinates."""
        return cls._shared(direction, np.asarray(values, np.float64).tobytes(), units)

    @property
    def values(self) -> np.ndarray:
        return np.frombuffer(self.centres)

    @property
    def is_angle(self) -> bool:
        return (self.units or "").lower().startswith("degree")

    @property
    def step(self) -> float:
        """The usual distance to the next pixel, with its sign. Zero if unknown."""
        values = np.unwrap(self.values, period=360) if self.is_angle else self.values
        return float(np.median(np.diff(values))) if len(values) > 1 else 0.0

    def reversed(self) -> "Axis":
        return Axis.of(self.direction, self.values[::-1], self.units)

    def resized(self, size: int) -> "Axis":
        if len(self.values) in (0, 1, size):
            return self
        return Axis.of(self.direction, resized_centres(self.values, size, 0, self.is_angle), self.units)


def resized_centres(values: np.ndarray, size: int, axis: int, is_angle: bool) -> np.ndarray:
    """The coordinates of `size` pixels that cover the same ground. Longitudes may jump by 360."""
    given = np.moveaxis(np.asarray(values, np.float64), axis, -1)
    smooth = np.unwrap(given, period=360) if is_angle else given
    places = (np.arange(size) + 0.5) * given.shape[-1] / size - 0.5
    below = np.floor(places).astype(int).clip(0, given.shape[-1] - 2)
    result = smooth[..., below] + np.diff(smooth)[..., below] * (places - below)
    if not np.allclose(smooth, given):
        west = -180 if given.min() < 0 else 0
        result = (result - west) % 360 + west
    return np.moveaxis(result, -1, axis)


@dataclasses.dataclass(frozen=True, slots=True)
class Meaning:
    channels: tuple[Channel, ...] = ()  # one for each, or none if nothing is known
    grid: tuple[Axis, Axis] | None = None  # along the rows and along the columns
    projection: str | None = None  # as pyproj reads it; CF files keep theirs in their template
    calendar: str = GREGORIAN
    white: float | None = None  # the top of a picture type's range
    stored_whole: bool = False  # whether the file holds whole numbers, before any calibration
    declared: Calibration | None = None  # by a radar file or a GeoTIFF; not kept with a run

    def channel(self, index: int) -> Channel:
        return self.channels[index] if self.channels else Channel()

    def channel_names(self, count: int) -> list[str]:
        """Distinct names to show."""
        names = [self.channel(index).name or f"channel {index}" for index in range(count)]
        return names if len(set(names)) == count else [f"{name}[{i}]" for i, name in enumerate(names)]

    def to_json(self) -> dict[str, Any]:
        return {
            "channels": [dataclasses.asdict(channel) for channel in self.channels],
            "grid": self.grid and [[axis.direction, axis.values.tolist(), axis.units] for axis in self.grid],
        } | {name: getattr(self, name) for name in ("projection", "calendar", "white", "stored_whole")}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Meaning":
        parts: dict[str, Any] = {
            "channels": tuple(Channel(**channel) for channel in stored["channels"]),
            "grid": stored["grid"] and tuple(Axis.of(*axis) for axis in stored["grid"]),
        }
        return cls(**{**stored, **parts})


def fullest(meanings: Iterable[Meaning]) -> Meaning:
    """The first, with what it leaves unsaid taken from the first of the others that says it."""
    distinct = list(dict.fromkeys(meanings)) or [Meaning()]
    named = (each.channels for each in distinct if any(c.name or c.units for c in each.channels))
    return dataclasses.replace(
        distinct[0],
        channels=next(named, ()),
        grid=next((each.grid for each in distinct if each.grid), None),
        calendar=next((each.calendar for each in distinct if each.calendar != GREGORIAN), GREGORIAN),
    )
