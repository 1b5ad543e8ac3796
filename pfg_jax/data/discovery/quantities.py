"""Dated files that hold different variables become channels, and never frames of one another."""

import dataclasses
import functools
from pathlib import Path

import numpy as np

from pfg_jax.data.calibration import FLOATS
from pfg_jax.data.clips import Clip, some_of, stacked
from pfg_jax.data.discovery.joining import folder_of, join_by_time, name_of
from pfg_jax.data.matching import same_place, same_quantities
from pfg_jax.data.options import flag
from pfg_jax.data.readers.request import Request
from pfg_jax.data.readers.variables import listed, wanted_variables
from pfg_jax.errors import InputError


def recordings_of(clips: list[Clip], root: Path, request: Request) -> list[Clip]:
    groups: list[list[Clip]] = []
    for clip in clips:
        alike = next((each for each in groups if same_quantities(each[0].meaning, clip.meaning)), None)
        if alike is None:
            groups.append(alike := [])
        alike.append(clip)
    wanted = [name.rpartition("/")[2] for name in wanted_variables(request)]
    asked = [group for name in wanted for group in groups if group[0].meaning.channel(0).variable == name]
    groups = asked or groups
    if len(groups) < 2:
        return join_by_time(groups[0], root) if groups else []
    folders = [{folder_of(clip, root) for clip in group} for group in groups]
    has_a_folder_each = len(set().union(*folders)) == sum(map(len, folders))
    each = [join_by_time(group, root) for group in groups]
    if not (asked or has_a_folder_each) or len(set(map(len, each))) > 1:
        raise _mixed([group[0] for group in groups], root)
    reaches_ahead = bool(request.options.known_channels and request.channels)
    return [_as_channels(parts, root, reaches_ahead) for parts in zip(*each, strict=True)]


def check_complete(clip: Clip, option: str | None) -> None:
    """Readers take the part of a list of variables that their file has."""
    found, wanted = {channel.variable for channel in clip.meaning.channels}, listed(option)
    absent = [name for name in wanted if name.rpartition("/")[2] not in found]
    if absent and None not in found and 0 < len(found) < len(wanted):
        raise InputError(f"{clip.path}: has no array {absent[0]!r} ({flag('variable')}) for the same times")


def _mixed(clips: list[Clip], root: Path) -> InputError:
    names = some_of([f"{clip.meaning.channel(0)} ({clip.path.name})" for clip in clips])
    return InputError(f"{root}: holds different variables: {names}; choose with {flag('variable')}")


def _as_channels(parts: tuple[Clip, ...], root: Path, reaches_ahead: bool) -> Clip:
    """At the times that all of them have; with `reaches_ahead`, also at the later ones of some."""
    first = parts[0]
    times = functools.reduce(np.intersect1d, (np.asarray(part.times) for part in parts))
    lie_alike = (
        p.frame_shape[:2] == first.frame_shape[:2] and same_place(p.meaning, first.meaning) for p in parts
    )
    if not len(times) or not all(lie_alike):
        raise _mixed(list(parts), root)

    if reaches_ahead:
        every = functools.reduce(np.union1d, (np.asarray(part.times) for part in parts))
        times = np.r_[times, every[every > times[-1]]]

    def at_those_times(part: Clip) -> Clip:
        places = {time: place for place, time in enumerate(np.asarray(part.times))}
        if np.array_equal(list(places), times):
            return part

        def frame(time: float) -> np.ndarray:
            if time not in places:
                return np.full(part.frame_shape, np.nan, FLOATS)
            return part.read(range(places[time], places[time] + 1))[0]

        return dataclasses.replace(
            part,
            count=times.__len__,
            load=lambda frames: [frame(times[index]) for index in frames],
            stored_dtype=FLOATS if reaches_ahead else part.dtype,
            calibration=None,
            times=times,
        )

    name = name_of(root, root) + (f"#{first.member}" if first.member else "")
    return dataclasses.replace(stacked([at_those_times(part) for part in parts]), name=name, path=root)
