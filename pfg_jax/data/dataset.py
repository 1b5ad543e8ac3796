"""Opens a data set for training, or only its test windows."""

import dataclasses
from typing import Any

import numpy as np

from pfg_jax.data.clips import shape_text, some_of
from pfg_jax.data.fingerprint import check_unchanged, fingerprint, is_unchanged
from pfg_jax.data.info import DataInfo, info_without_data
from pfg_jax.data.meaning import Meaning
from pfg_jax.data.options import DataOptions
from pfg_jax.data.sources import given_source, is_path, source_of
from pfg_jax.data.sources.holding_out import Splitter
from pfg_jax.data.sources.periods import periods_of, within
from pfg_jax.data.sources.source import Source, Splits
from pfg_jax.data.statistics import fit_info
from pfg_jax.data.suitability import check_frames, check_read_as_before
from pfg_jax.data.times import stamp_text
from pfg_jax.data.windows import ClipWindows, Split, Windows, windows_of
from pfg_jax.errors import InputError
from pfg_jax.limits import check_horizon

MOST_CHANNELS_SHOWN = 24


@dataclasses.dataclass(frozen=True)
class Dataset:
    train: Split
    val: Split
    test: Split
    info: DataInfo
    options: DataOptions
    understood: list[str]

    def describe(self) -> str:
        """What was understood of the data, as lines for the user."""
        options, info = self.options, self.info
        lines = [f"data: {'in memory' if info.in_memory else options.path or options.name}", *self.understood]
        step = f", {options.frame_step} stored frames apart" if options.frame_step > 1 else ""
        lines.append(f"windows: {options.in_frames} frames in and {options.out_frames} out{step}")
        for name, split in (("train", self.train), ("val", self.val), ("test", self.test)):
            sizes = some_of([shape_text(shape) for shape in sorted(split.frame_shapes)]) or "no size"
            lines.append(
                f"{name}: {len(split):,} windows from {split.frame_count:,} frames of {sizes} "
                f"in {split.clip_count:,} clip(s){_period_text(split)}"
            )
            lines += [f"  {note}" for note in split.notes]
        if info.cropped:
            lines.append(f"training crops: {shape_text(info.frame_shape[:2])}")
        meaning = info.meaning or Meaning()
        if sides := [axis for axis in meaning.grid or () if axis.step]:
            lines.append(
                "grid: " + ", ".join(f"{a.direction} by {a.step:.4g} {a.units or ''}".strip() for a in sides)
            )
        for index, name in list(enumerate(info.channel_names))[:MOST_CHANNELS_SHOWN]:
            (low, high), units = info.ranges[index], meaning.channel(index).units
            lines.append(
                f"{name}: {low:g} to {high:g}{f' {units}' if units else ''}; "
                f"{options.scaling} scaling, offset {info.offset[index]:.5g}, scale {info.scale[index]:.5g}"
            )
        lines.append(f"missing: {100 * info.missing_share:.3g}%")
        return "\n".join(lines)


def _period_text(split: Split) -> str:
    if not isinstance(split, ClipWindows) or not (periods := periods_of(split.spans)):
        return ""
    first, last = (stamp_text(t, split.clips[0].meaning.calendar) for t in (periods[0][0], periods[-1][1]))
    return f", {first} to {last}"


def open_dataset(options: DataOptions, info: DataInfo | None = None, in_memory: Any = None) -> Dataset:
    """All three splits. With an earlier run's `info`, nothing is fitted and the data must be the same."""
    source = source_of(options, in_memory)
    splits, label = open_splits(source, options, info), source.label(options)
    watched = {
        name: split for name, split in splits.named().items() if name != "test" or not source.is_published
    }
    if info is None:
        prints = {name: fingerprint(split) for name, split in watched.items()}
        fitted = fit_info(splits, options, label)
        info = dataclasses.replace(fitted, fingerprint=prints, in_memory=in_memory is not None)
    else:
        if info.meaning is None and splits.meaning:
            check_read_as_before(splits.meaning, info, options, label)
        advice = "restore it, or train in a new folder"
        if info.meaning is None:
            advice += ". If it is unchanged, this release reads or splits it otherwise: see the changelog"
        for name in filter(info.fingerprint.__contains__, watched):
            check_unchanged(watched[name], name, info.fingerprint[name], label, advice)
    return Dataset(splits.train, splits.val, splits.test, info, options, splits.understood)


def open_splits(source: Source, options: DataOptions, info: DataInfo | None = None) -> Splits:
    splits = source.open_splits(options, info)
    paths = {name: path for name in ("val", "test") if (path := getattr(options, f"{name}_path"))}
    if source.holds_out or not paths:
        return splits
    like = dataclasses.replace(
        info_without_data(options, splits.train.frame_shape(0)),
        meaning=splits.meaning or Meaning(),
        cadence=splits.cadence,
        reading=splits.reading,
    )
    for name, path in paths.items():
        other, leading_there = given_source(path, options)
        splits = dataclasses.replace(splits, **{name: other.open_given(leading_there, like)})  # type: ignore[arg-type]
    if source.is_published:  # Its protocol says what is trained on.
        return splits
    spans = {name: split.spans for name, split in splits.named().items() if isinstance(split, ClipWindows)}
    splitter = Splitter(spans, dataclasses.replace(options, val_from=None, test_from=None), splits.cadence)
    train = ClipWindows(splitter.split(source.label(options))["train"], options)
    return dataclasses.replace(splits, train=train, understood=splits.understood + splitter.notes)


def open_test(options: DataOptions, info: DataInfo, data: Any = None, horizon: int | None = None) -> Windows:
    """The run's own test split, or the windows of `data`, a path or an object, with `horizon` targets."""
    if horizon is not None:
        check_horizon(horizon)
    if data is None and info.in_memory:
        raise InputError(
            "the run was trained on data in memory; give test data with --data, or data= in Python"
        )
    source, lengths = source_of(options), {"out_frames": horizon or options.out_frames}
    if data is None and source.holds_out:
        own, label = source.open_test(options, info), options.test_path or source.label(options)
        if "test" in info.fingerprint:
            check_unchanged(own, "test", info.fingerprint["test"], label, "to score it anyway, pass --data")
        return _with_lengths(own, options, lengths, label)
    if (data := options.test_path if data is None else data) is None:
        return source.open_test(dataclasses.replace(options, **lengths), info)  # type: ignore[arg-type]
    source, options = given_source(data, options)
    label = source.label(options)
    if (info.in_memory or not is_path(data)) and (held := _held_out_if_trained_on(source, options, info)):
        check_unchanged(
            held, "test", info.fingerprint["test"], label, "give it as {'test': ...} to score it all"
        )
        return _with_lengths(held, options, lengths, label)
    windows = source.open_given(dataclasses.replace(options, **lengths), info)  # type: ignore[arg-type]
    _check_values(windows, info, label)
    windows.notes += _trained_on_notes(windows, info)
    return windows


def _with_lengths(split: Split, options: DataOptions, lengths: dict[str, Any], label: str) -> Split:
    assert isinstance(split, ClipWindows)
    asked = dataclasses.replace(options, **lengths)
    return split if asked == options else windows_of(split.spans, asked, label, "test", split.notes)


def _check_values(windows: Windows, info: DataInfo, label: str) -> None:
    some = windows.subset(8)
    frames = [some.read(index)[:1] for index in range(len(some))]
    alike = [each for each in frames if each.shape == frames[0].shape]
    check_frames(np.concatenate(alike), info, label)


def _trained_on_notes(windows: Split, info: DataInfo) -> list[str]:
    spans = windows.spans if isinstance(windows, ClipWindows) else []
    shared = sum(len(span.frames) for span in within(spans, info.periods.get("train", [])))
    return [f"{shared:,} of its frames are of times that the run was trained on"] if shared else []


def _held_out_if_trained_on(source: Source, options: DataOptions, info: DataInfo) -> Split | None:
    """No path leads back to data in memory. Whoever gives it again for testing means its held-out frames."""
    if not source.holds_out or "test" not in info.split | info.periods:
        return None
    try:
        splits = source.open_splits(options, info)
    except InputError:  # It cannot be split as the run's data was.
        return None
    return splits.test if is_unchanged(splits.train, info.fingerprint["train"]) else None
