"""What a run keeps about its data: enough to scale, check and forecast without it."""

import dataclasses
from typing import Any

import numpy as np

from pfg_jax.data.context import Context
from pfg_jax.data.meaning import Meaning
from pfg_jax.data.options import DataOptions

Range = tuple[float, float]
QUANTILES = (0.5, 0.9, 0.99)
PICTURE_RANGES = ((0, 1), (0, 255), (0, 65535))


@dataclasses.dataclass(frozen=True)
class DataInfo:
    """Values are "in units" when they are what the user's files mean: kelvin, counts, 0..255."""

    frame_shape: tuple[int, int, int]  # of a training example, after the crop
    cropped: bool  # whether training saw crops smaller than some frame
    offset: tuple[float, ...]  # the model sees (value in units - offset) / scale, for each channel
    scale: tuple[float, ...]
    mean: tuple[float, ...]
    ranges: tuple[Range, ...]  # for scores and pictures: as stated, or the picture type's, or as seen
    bytes_to_unit: bool = False  # whether uint8 stands for value / 255, as in PFGNet's benchmarks
    real: tuple[Range, ...] = ()  # what is known to be no marker; empty where markers are not looked for
    meaning: Meaning | None = Meaning()  # None if the run is from a release that kept none
    mean_frame: np.ndarray | None = dataclasses.field(default=None, compare=False, repr=False)
    floors: tuple[float | None, ...] = ()  # what each channel never goes below, if anything
    deviations: tuple[float, ...] = ()
    quantiles: tuple[tuple[float, ...], ...] = ()  # rounded; of a patchy channel, its values above the floor
    # Only for a model that asks for its data's traits:
    moves: bool | None = None  # whether advection beats persistence
    change: tuple[float, ...] = ()  # each channel's root mean square change from a frame to the next
    context: Context = Context()
    cadence: float | None = None  # seconds between stored frames, where they carry times
    frame_rates: Range | None = None  # the lowest and highest of its videos
    whole_numbers: bool = False  # whether the training data held nothing else
    missing_share: float = 0.0
    split: dict[str, list[list[Any]]] = dataclasses.field(default_factory=dict)  # undated: name, start, stop
    periods: dict[str, list[list[float]]] = dataclasses.field(default_factory=dict)  # dated: first, last
    fingerprint: dict[str, dict[str, Any]] = dataclasses.field(default_factory=dict)
    in_memory: bool = False  # whether the data was given as an object, which no path leads back to
    reading: dict[str, Any] = dataclasses.field(default_factory=dict)  # the options of a prepared set's files

    def to_json(self) -> dict[str, Any]:
        """Everything but the arrays."""
        values = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        del values["mean_frame"]
        return values | {
            "meaning": self.meaning and self.meaning.to_json(),
            "context": self.context.to_json(),
        }

    @classmethod
    def from_json(
        cls, stored: dict[str, Any], mean_frame: np.ndarray | None = None, maps: np.ndarray | None = None
    ) -> "DataInfo":
        values = {name: _as_tuples(value) for name, value in stored.items()}
        values["meaning"] = stored["meaning"] and Meaning.from_json(stored["meaning"])
        values["context"] = Context(
            **{k: _as_tuples(v) for k, v in stored.get("context", {}).items()}, maps=maps
        )
        return cls(**values, mean_frame=mean_frame)

    @property
    def range(self) -> Range:
        """Of all channels together."""
        return min(low for low, _ in self.ranges), max(high for _, high in self.ranges)

    @property
    def channel_names(self) -> list[str]:
        return (self.meaning or Meaning()).channel_names(self.frame_shape[2])

    @property
    def is_colour(self) -> bool:
        """Whether its channels are red, green and blue, as far as one can tell."""
        unnamed = not any(channel.name or channel.units for channel in (self.meaning or Meaning()).channels)
        alike = all(high - low >= (self.range[1] - self.range[0]) / 2 for low, high in self.ranges)
        return len(self.ranges) == 3 and unnamed and alike

    @property
    def is_picture(self) -> bool:
        has_white = self.range in PICTURE_RANGES or bool(self.meaning and self.meaning.white)
        return has_white and (len(self.ranges) == 1 or self.is_colour)

    def is_patchy(self, channel: int) -> bool:
        """Whether it lies mostly near its floor, as rain and traffic do, and temperature does not."""
        floor = self.floors[channel] if self.floors else None
        return floor is not None and is_patchy(self.mean[channel] - floor, self.deviations[channel])

    def in_units(self, x: Any) -> Any:
        """Frames as float32 in units. Works on NumPy arrays and on traced JAX arrays."""
        return in_units(x, self.bytes_to_unit)

    def reading_as_trained(self, options: DataOptions) -> DataOptions:
        """A run on a prepared set reads files with the options that the set was prepared with."""
        defaults = DataOptions()
        unset = {k: v for k, v in self.reading.items() if getattr(options, k) == getattr(defaults, k)}
        return dataclasses.replace(options, **unset)


def is_patchy(mean_above_floor: float, deviation: float) -> bool:
    return mean_above_floor < 1.25 * deviation


def _as_tuples(value: Any) -> Any:
    return tuple(map(_as_tuples, value)) if isinstance(value, list | tuple) else value


def in_units(x: Any, bytes_to_unit: bool) -> Any:
    values = x.astype(np.float32)
    return values / np.float32(255) if bytes_to_unit and x.dtype == np.uint8 else values


def info_without_data(options: DataOptions, frame_shape: tuple[int, int, int]) -> DataInfo:
    """For the authors' weights, which take 0..1 as it is. Their training mean is unknown and left at 0."""
    height, width, channels = frame_shape
    zeros, ones, ranges = (0.0,) * channels, (1.0,) * channels, (options.range or (0.0, 1.0),) * channels
    return DataInfo((height, width, channels), False, zeros, ones, zeros, ranges, True)
