"""Fits the scaling on training frames alone, in constant memory, and looks for markers in every split."""

import dataclasses
import functools
import math

import numpy as np

from pfg_jax.data.clips import shape_text
from pfg_jax.data.info import QUANTILES, DataInfo, Range, in_units, is_patchy
from pfg_jax.data.markers import Tails, check_markers
from pfg_jax.data.options import DataOptions, flag
from pfg_jax.data.readers.split_names import SPLIT_WORDS
from pfg_jax.data.sources.source import Splits
from pfg_jax.data.windows import FITTED_VALUES
from pfg_jax.errors import InputError

KEPT_VALUES = 2**21


class Moments:
    """Running statistics for each channel, leaving out missing values."""

    def __init__(self, channels: int, stride: int) -> None:
        """Every `stride`-th value is kept, for quantiles."""
        self._stride = stride
        self.count, self.mean, self.squares = np.zeros((3, channels))
        self.seen, self.whole_numbers = 0, True
        self.samples = [list[np.ndarray]() for _ in range(channels)]

    def add(self, frames: np.ndarray) -> None:
        self.seen += frames.size
        for channel, plane in enumerate(np.moveaxis(frames, -1, 0)):
            values = plane[~np.isnan(plane)]
            if not values.size:
                continue
            # Merging centred sums keeps a small spread on a large mean, as in kelvin, accurate.
            mean, before = values.mean(dtype=np.float64), self.count[channel]
            shift, share = mean - self.mean[channel], values.size / (before + values.size)
            self.squares[channel] += np.square(values - mean).sum() + shift**2 * before * share
            self.mean[channel] += shift * share
            self.count[channel] += values.size
            self.samples[channel].append(
                values[len(self.samples[channel]) % min(self._stride, values.size) :: self._stride].copy()
            )
            self.whole_numbers = self.whole_numbers and bool((values == np.rint(values)).all())


def fit_info(splits: Splits, options: DataOptions, label: str) -> DataInfo:
    """Everything in a DataInfo but the fingerprint."""
    shapes = splits.train.frame_shapes
    frame_shape = _example_shape(splits, options, label)
    stride = min(splits.train.frame_count * math.prod(max(shapes)), FITTED_VALUES) // KEPT_VALUES | 1
    moments, tails = Moments(frame_shape[2], stride), Tails(frame_shape[2])
    total, present = np.zeros((2, *min(shapes)))
    for stored in splits.train.sample(FITTED_VALUES):
        frames = in_units(stored, splits.bytes_to_unit)
        moments.add(frames)
        if not splits.bytes_to_unit:
            tails.add(frames)
        if len(shapes) == 1:
            total += np.nansum(frames, 0, np.float64)
            present += (~np.isnan(frames)).sum(0)
    if not moments.count.all():
        raise InputError(f"{label}: channel {moments.count.argmin()} of the training data is all missing")
    mean_frame = None
    if len(shapes) == 1:
        mean_frame = np.where(present > 0, total / np.maximum(present, 1), moments.mean).astype(np.float32)
    real = () if splits.bytes_to_unit else _real_values(splits, tails, options, label)
    ranges = _ranges(splits, options, real, frame_shape[2])
    offset, scale = _scaling(options.scaling, moments, ranges)
    every_shape = shapes | splits.val.frame_shapes | splits.test.frame_shapes
    samples, deviations = (
        [np.concatenate(each) for each in moments.samples],
        np.sqrt(moments.squares / moments.count),
    )
    floors = tuple(map(_floor, samples))
    has_events = not splits.bytes_to_unit and not (splits.train.white and frame_shape[2] == 3)
    return DataInfo(
        frame_shape=frame_shape,
        cropped=options.crop is not None and every_shape != {frame_shape},
        offset=tuple(offset.tolist()),
        scale=tuple(scale.tolist()),
        mean=tuple(moments.mean.tolist()),
        ranges=ranges,
        bytes_to_unit=splits.bytes_to_unit,
        real=real,
        meaning=splits.meaning and dataclasses.replace(splits.meaning, declared=None),
        mean_frame=mean_frame,
        floors=floors,
        deviations=tuple(deviations.tolist()),
        quantiles=tuple(map(_quantiles, samples, floors)) if has_events else (),
        cadence=splits.cadence,
        frame_rates=splits.frame_rates,
        whole_numbers=moments.whole_numbers,
        missing_share=float(1 - moments.count.sum() / moments.seen),
        split=splits.positions,
        periods=splits.periods,
        reading=splits.reading,
    )


def _floor(values: np.ndarray) -> float | None:
    """A lowest value that many share, as a radar's -32 dBZ; or else zero. A few strays below do not count."""
    lowest = float(np.quantile(values, 1e-4, method="higher"))
    if lowest < 0 < values.std() and np.mean(values == lowest) > 0.05:
        return lowest
    return 0.0 if lowest >= 0 else None


def _quantiles(values: np.ndarray, floor: float | None) -> tuple[float, ...]:
    """With about two digits that matter."""
    if floor is not None and is_patchy(values.mean(dtype=float) - floor, values.std(dtype=float)):
        values = values[values > floor]
    quantiles, deviation = np.quantile(values, QUANTILES, method="nearest").tolist(), values.std(dtype=float)
    sizes = [min(abs(each), deviation) or abs(each) or 1 for each in quantiles]
    return tuple(round(q, 1 - math.floor(math.log10(size))) for q, size in zip(quantiles, sizes, strict=True))


def _example_shape(splits: Splits, options: DataOptions, label: str) -> tuple[int, int, int]:
    shapes = splits.train.frame_shapes
    if len(shapes) > 1 and options.crop is None:
        raise InputError(
            f"{label}: training frames differ in size ({shape_text(min(shapes))} and "
            f"{shape_text(max(shapes))}); set {flag('crop')} or {flag('resize')}"
        )
    height, width, channels = map(min, zip(*shapes, strict=True))
    for name in ("target_channels", "known_channels"):
        if (last := max(getattr(options, name) or [0])) >= channels:
            raise InputError(
                f"{label}: has {channels} channel(s), numbered from 0, so {flag(name)} cannot include {last}"
            )
    if options.targets(channels) == ():
        raise InputError(f"{label}: {flag('known_channels')} leaves no channel to forecast")
    crop = options.crop or (height, width)
    return min(height, crop[0]), min(width, crop[1]), channels


def _real_values(splits: Splits, tails: Tails, options: DataOptions, label: str) -> tuple[Range, ...]:
    """Each channel's extremes in training, once no split is found to hold a marker."""
    stated = options.range and (options.range,) * len(tails.values)
    check_markers(tails, lambda: splits.train.sample(FITTED_VALUES), label, stated)
    ends = [[each[0], each[-1], *(options.range or ())] for each in tails.values]
    real = tuple((float(min(each)), float(max(each))) for each in ends)
    for name, split in (("val", splits.val), ("test", splits.test)):
        pieces, own = functools.partial(split.sample, FITTED_VALUES // 4), Tails(len(real))
        for frames in pieces() if len(split) else ():
            own.add(frames)
        check_markers(
            own, pieces, f"{getattr(options, f'{name}_path') or label} ({SPLIT_WORDS[name]} split)", real
        )
    return real


def _ranges(
    splits: Splits, options: DataOptions, real: tuple[Range, ...], channels: int
) -> tuple[Range, ...]:
    if options.range:
        return ((float(options.range[0]), float(options.range[1])),) * channels
    if white := 1.0 if splits.bytes_to_unit else splits.train.white:
        return ((0.0, white),) * channels
    return tuple((low, high if high > low else low + 1) for low, high in real)


def _scaling(kind: str, moments: Moments, ranges: tuple[Range, ...]) -> tuple[np.ndarray, np.ndarray]:
    low, high = np.array(ranges).T
    if kind == "unit":
        return low, high - low
    if kind == "symmetric":
        return (low + high) / 2, (high - low) / 2
    deviation = np.sqrt(moments.squares / moments.count)
    # A channel that varies only by rounding must not have that rounding blown up.
    return moments.mean, np.where(deviation > 1e-6 * np.abs(moments.mean), deviation, 1.0)
