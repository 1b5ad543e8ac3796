"""Someone else's forecasts, matched to the windows that are scored."""

import dataclasses
from pathlib import Path

import numpy as np

from pfg_jax.data.clips import Clip, shape_text
from pfg_jax.data.discovery.listing import list_files
from pfg_jax.data.info import DataInfo
from pfg_jax.data.matching import check_same, same_place, turned
from pfg_jax.data.meaning import Meaning
from pfg_jax.data.options import DataOptions, flag
from pfg_jax.data.readers.request import Request
from pfg_jax.data.readers.transforms import transformed
from pfg_jax.data.times import TOLERANCE
from pfg_jax.data.windows import Subset, Windows
from pfg_jax.errors import InputError


@dataclasses.dataclass(frozen=True)
class OtherForecasts:
    windows: Windows  # Those for which there is a forecast.
    clips: list[Clip]
    horizon: int

    def read(self, index: int) -> np.ndarray:
        return self.clips[index].read(range(self.horizon)).astype(np.float32)


def other_forecasts(path: Path, windows: Windows, options: DataOptions, info: DataInfo) -> OtherForecasts:
    """Dated forecasts go by their times. Undated ones must be one for each window, in order."""
    targets = options.targets(info.frame_shape[2]) or range(info.frame_shape[2])
    trained = info.meaning or Meaning()
    wanted = dataclasses.replace(
        trained, channels=tuple(trained.channels[c] for c in targets if trained.channels)
    )
    request = Request(
        DataOptions(resize=options.resize), dataclasses.replace(info, meaning=wanted), len(targets)
    )
    opened = (
        clip for file, read in list_files(path).files.items() for clip in read(file, file.name, request)
    )
    clips = [transformed(turned(clip, wanted), request.options, request.spool) for clip in opened]
    horizon = len(windows.read(0)) - options.in_frames
    # Other programs choose their own name for the variable.
    unnamed = tuple(dataclasses.replace(each, variable=None, label=None) for each in wanted.channels)
    for clip in clips:
        check_same(clip, dataclasses.replace(wanted, channels=unnamed), "the run forecasts")
    span = windows.span(0)
    is_dated = span is not None and len(span.times) > 0 and clips[0].times is not None
    matched = _by_time(clips, windows, options, horizon) if is_dated else None
    if matched is None and len(clips) != len(windows):
        raise InputError(
            f"{path}: holds {len(clips):,} forecast(s) for {len(windows):,} windows. Without times on "
            "both sides, it must be [windows, leads, height, width], with or without channels last"
        )
    matched = dict(enumerate(clips)) if matched is None else matched
    if not matched:
        raise InputError(f"{path}: has no forecast for the {horizon} target times of any window")
    for index, clip in matched.items():
        shape = (*windows.frame_shape(index)[:2], len(targets))
        if clip.frame_shape != shape or len(clip) < horizon:
            raise InputError(
                f"{clip.path}: has {len(clip)} frame(s) of {shape_text(clip.frame_shape)}, not {horizon} of "
                f"{shape_text(shape)}; see --horizon and {flag('resize')}"
            )
    common = windows if len(matched) == len(windows) else Subset(windows, list(matched))
    return OtherForecasts(common, list(matched.values()), horizon)


def _by_time(clips: list[Clip], windows: Windows, options: DataOptions, horizon: int) -> dict[int, Clip]:
    dated = sorted((c for c in clips if c.times is not None and len(c) >= horizon), key=lambda c: c.times[0])  # type: ignore[index]
    times, matched = (
        np.array([np.asarray(clip.times)[:horizon] for clip in dated]).reshape(-1, horizon),
        dict[int, Clip](),
    )
    for index in range(len(windows)):
        span = windows.span(index)
        assert span is not None
        slack, own = TOLERANCE * (span.times[1] - span.times[0]), span.times[options.in_frames :]
        near = range(*times[:, 0].searchsorted([own[0] - slack, own[0] + slack]))
        fitting = [
            dated[n]
            for n in near
            if np.abs(times[n] - own).max() <= slack and same_place(dated[n].meaning, span.clip.meaning)
        ]
        if len(fitting) > 1:
            raise InputError(
                f"{fitting[1].path}: holds more than one forecast for the same start; give one member"
            )
        matched |= dict.fromkeys([index] * len(fitting), *fitting)
    return matched
