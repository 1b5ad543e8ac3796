"""Holds one meaning against another: what only lies differently is put right, and the rest is refused."""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np

from pfg_jax.data.clips import Clip, some_of
from pfg_jax.data.meaning import Axis, Channel, Meaning
from pfg_jax.data.units import METRES, same_units, symbol
from pfg_jax.errors import InputError

SPACING_TOLERANCE = 0.02
PLACE_TOLERANCE = 0.25  # of a pixel


class Turn(NamedTuple):
    """What makes frames lie as others do."""

    transposed: bool = False
    flipped: tuple[bool, ...] = (False, False)  # the rows and the columns, after transposing
    channels: tuple[int, ...] | None = None  # which to take, in order

    def _flip(self, frames: np.ndarray) -> np.ndarray:
        return frames[..., :: -1 if self.flipped[0] else 1, :: -1 if self.flipped[1] else 1, :]

    def apply(self, frames: np.ndarray) -> np.ndarray:
        frames = self._flip(frames.swapaxes(-3, -2) if self.transposed else frames)
        return frames if self.channels is None else frames[..., list(self.channels)]

    def undo_on_grid(self, frames: np.ndarray) -> np.ndarray:
        return self._flip(frames).swapaxes(-3, -2) if self.transposed else self._flip(frames)

    def of_meaning(self, meaning: Meaning) -> Meaning:
        if meaning.grid:
            sides = meaning.grid[::-1] if self.transposed else meaning.grid
            rows, columns = (a.reversed() if flip else a for a, flip in zip(sides, self.flipped, strict=True))
            meaning = dataclasses.replace(meaning, grid=(rows, columns))
        if self.channels is not None:
            meaning = dataclasses.replace(meaning, channels=tuple(meaning.channels[i] for i in self.channels))
        return meaning


@functools.lru_cache(maxsize=64)
def turn_between(given: Meaning, wanted: Meaning) -> Turn:
    channels = _channel_order(given.channels, wanted.channels)
    if not (given.grid and wanted.grid):
        return Turn(channels=channels)
    transposed = given.grid[0].direction != wanted.grid[0].direction
    sides = zip(given.grid[::-1] if transposed else given.grid, wanted.grid, strict=True)
    return Turn(transposed, tuple(own.step * other.step < 0 for own, other in sides), channels)


def _channel_order(given: tuple[Channel, ...], wanted: tuple[Channel, ...]) -> tuple[int, ...] | None:
    places = {channel.name: index for index, channel in enumerate(given)}
    names = [channel.name for channel in wanted]
    if not names or None in names or len(places) < len(given) or not set(names) <= places.keys():
        return None
    order = tuple(places[name] for name in names)
    return None if order == tuple(range(len(given))) else order


def turned(clip: Clip, wanted: Meaning) -> Clip:
    """The clip with its axes' order and direction, and its channels' order, as in `wanted`."""
    turn = turn_between(clip.meaning, wanted)
    if turn == Turn():
        return clip
    return dataclasses.replace(
        clip.with_meaning(turn.of_meaning(clip.meaning)),
        frame_shape=turn.apply(np.empty((0, *clip.frame_shape))).shape[1:],
        load=lambda frames: turn.apply(np.asarray(clip.load(frames))),
    )


def _same_quantity(one: Channel, other: Channel) -> bool:
    if not (one.name and other.name):
        return True
    (variable, _, label), (other_variable, _, other_label) = (
        str(each.name).lower().partition("[") for each in (one, other)
    )
    if label and other_label and label != other_label:
        return False
    return variable == other_variable or bool(one.standard_name and one.standard_name == other.standard_name)


def same_quantities(one: Meaning, other: Meaning) -> bool:
    """Whatever their units."""
    return all(map(_same_quantity, one.channels, other.channels))


def _metres(axis: Axis, other: Axis) -> float:
    """The length of its unit, if both axes have one."""
    known = all(symbol(each.units or "") in METRES for each in (axis, other))
    return METRES[symbol(str(axis.units))] if known else 1.0


def _same_spacing(one: Axis, other: Axis) -> bool:
    if not (one.step and other.step):
        return True
    if one.units and other.units and one.is_angle != other.is_angle:
        return False
    ratio = one.step * _metres(one, other) / (other.step * _metres(other, one))
    return abs(abs(ratio) - 1) <= SPACING_TOLERANCE


@functools.lru_cache(maxsize=64)
def difference(given: Meaning, wanted: Meaning) -> tuple[str, str] | None:
    """What each has, in words, if frames that lie alike do not mean the same."""
    for own, other in zip(given.channels, wanted.channels, strict=False):
        units_agree = not (own.units and other.units) or same_units(own.units, other.units)
        if not (_same_quantity(own, other) and units_agree):
            return str(own), str(other)
    if given.channels and wanted.channels and len(given.channels) != len(wanted.channels):
        own_names, other_names = (some_of(list(map(str, each.channels))) for each in (given, wanted))
        return f"{len(given.channels)} channel(s) ({own_names})", f"{len(wanted.channels)} ({other_names})"
    for side, other_side in zip(given.grid or (), wanted.grid or (), strict=False):
        if not _same_spacing(side, other_side):
            ours, theirs = (f"{abs(a.step):.4g} {a.units or ''}".strip() for a in (side, other_side))
            return f"a grid spacing of {ours} along {side.direction}", theirs
    if given.white and wanted.white and given.white != wanted.white:
        bits = (f"{int(white).bit_length()}-bit" for white in (given.white, wanted.white))
        return f"{next(bits)} frames (white is {given.white:g})", f"{next(bits)} ones ({wanted.white:g})"
    return None


def check_same(clip: Clip, wanted: Meaning, other: str) -> None:
    """`other` introduces what is wanted, as in "the run was trained on"."""
    if found := difference(clip.meaning, wanted):
        raise InputError(f"{clip.path}: has {found[0]}, but {other} {found[1]}")


def _same_centres(one: Axis, other: Axis) -> bool:
    if not (one.step and other.step):
        return True
    if len(one.centres) != len(other.centres):
        return False
    apart = one.values * _metres(one, other) - other.values * _metres(other, one)
    apart = (apart + 180) % 360 - 180 if one.is_angle else apart
    return bool(np.abs(apart).max() <= PLACE_TOLERANCE * abs(one.step) * _metres(one, other))


@functools.lru_cache(maxsize=64)
def same_place(one: Meaning, other: Meaning) -> bool:
    """As far as both say where they lie."""
    if one.projection and other.projection and one.projection != other.projection:
        return False
    return all(map(_same_centres, one.grid or (), other.grid or ()))
