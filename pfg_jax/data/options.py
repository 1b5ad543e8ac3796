"""What a user can say about their data. `config.data` mirrors these fields."""

import dataclasses
import math
from pathlib import Path

from pfg_jax import limits
from pfg_jax.data.times import is_date
from pfg_jax.errors import InputError

OWN_DATA = "custom"  # As a name, this stands for whatever is not a benchmark.
# How files are read, as against how their frames are used.
READING = ("axes", "variable", "fill_value", "gain", "offset", "date_format", "yuv_size")
MOST = {
    **dict.fromkeys(("in_frames", "out_frames", "frame_step", "speeds"), limits.FRAMES),
    **dict.fromkeys(("val_clips", "test_clips"), limits.CLIPS),
    "clips_per_epoch": limits.LENGTH,
}
SCALINGS = ("standard", "unit", "symmetric")


def flag(name: str) -> str:
    """An option as it is typed, for messages."""
    return f"--config.data.{name}"


@dataclasses.dataclass(frozen=True)
class DataOptions:
    """Where the data is, how it is laid out, and how it is cut into examples."""

    name: str = OWN_DATA
    path: str | None = None
    val_path: str | None = None
    test_path: str | None = None
    in_frames: int = 4
    out_frames: int = 4
    range: tuple[float, float] | None = None  # in the data's units; for PSNR, SSIM and range scalings
    axes: str | None = None  # an array's axes, from N (clips), T, H, W and C
    variable: str | None = None  # "u,v" stacks arrays as channels; "clip_*" makes each match a clip
    fill_value: tuple[float, ...] | float | None = None  # stored values that mean "missing"
    gain: float = 1.0  # a value is stored * gain + offset, in files that declare no scaling
    offset: float = 0.0
    date_format: str | None = None  # of the dates in the files' names, as in "%d%m%y_%H%M"
    yuv_size: tuple[int, int] | None = None  # height and width of raw YUV files that do not name theirs
    allow_gaps: bool = False  # break windows at a hole in the files' numbering instead of stopping
    frame_step: int = 1
    resize: tuple[int, int] | None = None
    grey: bool = False
    target_channels: tuple[int, ...] | None = None
    known_channels: tuple[int, ...] | None = None  # Their future is given too, and is not forecast.
    static_path: str | None = None  # Fields that never change, such as terrain.
    static_variable: str | None = None
    scaling: str = "standard"
    val_fraction: float | None = None  # 0.1 of your own data, 0.02 of a benchmark's training data
    test_fraction: float = 0.1
    val_from: str | None = None  # dates that take the fractions' place
    test_from: str | None = None
    allow_overlap: bool = False  # train on times and frames that are also held out
    # Training only.
    crop: tuple[int, int] | None = None  # at most this size
    flips: bool = False
    reverse: bool = False
    speeds: tuple[int, ...] = (1,)
    # Generated digits only.
    clips_per_epoch: int = 10_000
    val_clips: int = 256
    test_clips: int | None = None  # 256 of drawn digits, else 10,000

    def __post_init__(self) -> None:
        for name in (
            "range",
            "yuv_size",
            "resize",
            "crop",
            "target_channels",
            "known_channels",
            "speeds",
            "fill_value",
        ):
            value = getattr(self, name)
            if value is not None:
                self._set(name, tuple(value) if isinstance(value, list | tuple) else (value,))
        for name in ("path", "val_path", "test_path", "static_path"):
            value = getattr(self, name)
            self._set(name, str(Path(value).expanduser()) if value else None)
        if self.axes is not None:
            self._set("axes", self.axes.upper().replace("B", "N").replace(",", "").replace(" ", ""))
        self._check()

    @property
    def window_frames(self) -> int:
        return self.in_frames + self.out_frames

    @property
    def window_extent(self) -> int:
        """The number of stored frames from a window's first to its last."""
        return (self.window_frames - 1) * self.frame_step + 1

    @property
    def val_share(self) -> float:
        return self.val_fraction or (0.1 if self.name == OWN_DATA else 0.02)

    @property
    def fill_values(self) -> tuple[float, ...]:
        return self.fill_value if isinstance(self.fill_value, tuple) else ()

    def targets(self, channels: int) -> tuple[int, ...] | None:
        """The channels to forecast. None is all of them."""
        others = tuple(channel for channel in range(channels) if channel not in (self.known_channels or ()))
        return self.target_channels or (others if self.known_channels else None)

    def _set(self, name: str, value: object) -> None:
        object.__setattr__(self, name, value)

    def _require(self, name: str, holds: bool, expected: str) -> None:
        if not holds:
            raise InputError(f"{flag(name)} must be {expected}, not {getattr(self, name)!r}")

    def _check(self) -> None:
        self._require("scaling", self.scaling in SCALINGS, f"one of {', '.join(SCALINGS)}")
        for name in ("in_frames", "out_frames", "frame_step", "clips_per_epoch", "val_clips", "test_clips"):
            value = getattr(self, name)
            self._require(name, value is None or _whole((value,), 1), "a whole number, at least 1")
        for name in ("yuv_size", "resize", "crop"):
            size = getattr(self, name)
            self._require(name, size is None or (len(size) == 2 and _whole(size, 1)), "(height, width)")
        self._require("speeds", _whole(self.speeds or (), 1), "whole numbers, each at least 1")
        for name in ("val_fraction", "test_fraction"):
            share = getattr(self, name)
            self._require(name, share is None or 0 < share < 0.5, "above 0 and below 0.5")
        for name, limit in MOST.items():
            limits.at_most(
                max(value) if isinstance(value := getattr(self, name) or 0, tuple) else value,
                limit,
                flag(name),
            )
        self._require("gain", self.gain != 0, "other than 0")
        for name in ("val_from", "test_from"):
            date = getattr(self, name)
            self._require(name, date is None or is_date(date), "a date, as in 2020-10-31 or 2020-10-31T08:00")
        if self.range is not None:
            numbers = all(isinstance(end, int | float) and math.isfinite(end) for end in self.range)
            ordered = numbers and len(self.range) == 2 and self.range[0] < self.range[1]
            self._require("range", ordered, "(low, high) with low below high")
        for name in ("target_channels", "known_channels"):
            chosen = getattr(self, name)
            is_sound = chosen is None or (len(set(chosen)) == len(chosen) and _whole(chosen, 0))
            self._require(name, is_sound, "distinct, from 0")
        both = set(self.target_channels or ()) & set(self.known_channels or ())
        self._require("known_channels", not both, "others than target_channels")
        if self.axes is not None:
            letters = set(self.axes)
            valid = len(letters) == len(self.axes) and set("HW") <= letters <= set("NTHWC")
            self._require("axes", valid, "H, W and any of N (clips), T and C in the array's order, as NTCHW")


def _whole(values: tuple[object, ...], least: int) -> bool:
    return bool(values) and all(isinstance(value, int) and value >= least for value in values)
