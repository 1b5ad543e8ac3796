"""Joins files that each hold part of a recording."""

import collections
import dataclasses
import itertools
from pathlib import Path

import numpy as np

from pfg_jax.data.clips import Clip, shape_text
from pfg_jax.data.matching import check_same, same_place
from pfg_jax.data.readers.formats import reader_for
from pfg_jax.data.times import stamp_text
from pfg_jax.errors import InputError


def join(pieces: list[Clip], name: str, path: Path) -> Clip:
    """One clip of all the pieces' frames: in order of time if they have times, else as given."""
    first = pieces[0]
    for piece in pieces[1:]:
        _check_joinable(piece, first)
    owners = np.repeat(np.arange(len(pieces)), [len(piece) for piece in pieces])
    places = np.concatenate([np.arange(len(piece)) for piece in pieces])
    times = None
    if first.times is not None:
        times = np.concatenate([piece.times for piece in pieces if piece.times is not None])
        order = np.argsort(times, kind="stable")
        times, owners, places = times[order], owners[order], places[order]
        _check_times(times, [pieces[owner].path for owner in owners], first.meaning.calendar)
        if len(pieces) == 1 and (np.diff(order) == 1).all():
            return first
    # Calibrating last keeps crops of mapped files cheap.
    is_shared = len({piece.calibration for piece in pieces}) == 1

    def load(frames: range) -> list[np.ndarray]:
        wanted = ((pieces[owners[i]], range(places[i], places[i] + 1)) for i in frames)
        return [(piece.load if is_shared else piece.read)(place)[0] for piece, place in wanted]

    return dataclasses.replace(
        pieces[owners[-1]],
        name=name,
        path=path,
        member=first.member,
        stored_dtype=first.dtype,
        calibration=first.calibration if is_shared else None,
        count=lambda: len(owners),
        load=load,
        times=times,
    )


def _check_joinable(piece: Clip, first: Clip) -> None:
    check_same(piece, first.meaning, f"{first.path.name} has")
    if (piece.frame_shape, piece.dtype) != (first.frame_shape, first.dtype):
        raise InputError(
            f"{piece.path}: has frames of {shape_text(piece.frame_shape)} {piece.dtype}, "
            f"but {first.path.name} has {shape_text(first.frame_shape)} {first.dtype}"
        )
    if not same_place(piece.meaning, first.meaning):
        raise InputError(
            f"{piece.path}: has other grid coordinates or another projection than {first.path.name}"
        )
    if piece.meaning.calendar != first.meaning.calendar:
        raise InputError(
            f"{piece.path}: has the calendar {piece.meaning.calendar}, "
            f"but {first.path.name} has {first.meaning.calendar}"
        )


def folder_of(clip: Clip, root: Path) -> Path:
    is_series = clip.path == root or (clip.path.is_dir() and not reader_for(clip.path))
    return clip.path if is_series else clip.path.parent


def join_by_time(clips: list[Clip], root: Path) -> list[Clip]:
    """Dated files make one recording, unless they lie elsewhere or folders cover the same time."""
    folders = collections.defaultdict(list)
    for clip in clips:
        folders[folder_of(clip, root), clip.member].append(clip)
    recordings = [
        _recording(pieces, folder, part, root)
        for (folder, member), together in folders.items()
        for part, pieces in _by_place(together, member).items()
    ]
    periods = {clip: (clip.times[0], clip.times[-1]) for clip in recordings if clip.times is not None}
    recordings.sort(key=lambda clip: periods[clip][0])
    overlap = any(
        periods[later][0] <= periods[earlier][1] for earlier, later in itertools.pairwise(recordings)
    )
    if overlap:
        return list(periods)
    if len(recordings) > 1 and all(_lies_like(other, recordings[0]) for other in recordings):
        return [join(clips, root.name, root)]
    return recordings


def _lies_like(clip: Clip, other: Clip) -> bool:
    return clip.frame_shape == other.frame_shape and same_place(clip.meaning, other.meaning)


def _by_place(pieces: list[Clip], member: str) -> dict[str, list[Clip]]:
    """Stations or tiles in one folder. A lone frame that lies elsewhere is left for `join` to refuse."""
    by_grid = collections.defaultdict(list)
    for piece in pieces:
        by_grid[piece.meaning.grid, piece.meaning.projection].append(piece)
    places: list[list[Clip]] = []
    for alike in by_grid.values():
        # Only the latest few, so that the time stays linear.
        near = next((each for each in places[-8:] if same_place(each[0].meaning, alike[0].meaning)), None)
        if near is None:
            places.append(near := [])
        near += alike
    if len(places) == 1 or any(sum(map(len, each)) < 2 for each in places):
        return {member: pieces}
    return {f"{each[0].path.stem}{member}": each for each in places}


def name_of(path: Path, root: Path) -> str:
    """A clip's name, which does not change when the data set moves."""
    return path.relative_to(root).as_posix() if path != root else root.resolve().name


def _recording(pieces: list[Clip], folder: Path, part: str, root: Path) -> Clip:
    if len(pieces) == 1:
        return join(pieces, pieces[0].name, pieces[0].path)
    return join(pieces, name_of(folder, root) + (f"#{part}" if part else ""), folder)


def _check_times(times: np.ndarray, paths: list[Path], calendar: str) -> None:
    if np.isnan(times[-1]):
        raise InputError(f"{paths[-1]}: a frame's time is missing")
    for index in np.flatnonzero(np.diff(times) == 0):
        other = "twice" if paths[index] == paths[index + 1] else f"as does {paths[index].name}"
        stamp = stamp_text(times[index], calendar)
        raise InputError(f"{paths[index + 1]}: holds the time {stamp} {other}; remove the duplicate")
