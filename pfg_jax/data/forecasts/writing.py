"""Writes a forecast in the format that its name asks for."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from pfg_jax import ownership
from pfg_jax.data.forecasts import pictures
from pfg_jax.data.forecasts.hindcasts import write_dataset
from pfg_jax.data.forecasts.labelling import Origin, as_dataset
from pfg_jax.data.forecasts.legacy_outputs import find_legacy_zarr_files, is_legacy_netcdf
from pfg_jax.data.forecasts.past import Past
from pfg_jax.data.readers.axes import from_clips
from pfg_jax.errors import InputError
from pfg_jax.staging import check_local, is_occupied, staged

SUFFIXES = (".nc", ".zarr", ".npy", ".png", ".gif", ".mp4", "")


def output_format(path: str | Path) -> str:
    suffix = Path(path).suffix.lower()
    return "" if suffix != ".zarr" and (str(path).endswith(os.sep) or Path(path).is_dir()) else suffix


def check_output(path: str | Path, source: str | Path | None = None, overwrite: bool = False) -> None:
    """Refuses an output that cannot be written, that exists, or that would become part of `source`."""
    target = Path(path).expanduser()
    check_local(target)
    if output_format(path) not in SUFFIXES:
        raise InputError(f"{target}: a forecast is written as {', '.join(SUFFIXES)}or a folder of frames")
    place, given = target.resolve(), source and Path(source).expanduser().resolve()
    if given and (place.is_relative_to(given) or given.is_relative_to(place)):
        raise InputError(f"{target}: is the input, holds it or lies inside it; choose another --output")
    if is_occupied(place):
        if not overwrite:
            raise InputError(f"{target}: already exists; add --overwrite, or choose another --output")
        _check_replaceable(place)
    parent = next(folder for folder in target.absolute().parents if folder.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise InputError(f"{target}: cannot be written, as {parent} is not a writable folder")


def _locate_zarr_manifest(path: Path) -> ownership.Manifest | None:
    """Returns None unless `path` is a Zarr store. Zarr warns about unknown files in groups, not in arrays."""
    array_names = sorted(file.parent.name for file in path.glob("*/.zarray"))
    candidates = [ownership.Manifest(path, "forecast", name) for name in array_names]
    return max(candidates, key=lambda manifest: bool(manifest.digests), default=None)


def _record_digests(path: Path) -> None:
    if manifest := _locate_zarr_manifest(path):
        manifest.record_tree()
    elif path.is_dir():
        # The salt distinguishes these frames from a user's collection of separate forecasts.
        for name in ownership.list_tree(path):
            ownership.append_trailer(path / name, salt=name)
    else:
        ownership.append_trailer(path)


def _check_replaceable(path: Path) -> None:
    if manifest := _locate_zarr_manifest(path):
        manifest.check_replaceable(ownership.list_tree(path), find_legacy_zarr_files(path))
    elif path.is_dir():
        for name in ownership.list_tree(path):
            ownership.check_file_replaceable(path / name, salt=name)
    elif not is_legacy_netcdf(path):
        ownership.check_file_replaceable(path)


@contextlib.contextmanager
def stage_forecast(path: Path, overwrite: bool) -> Iterator[Path]:
    """Like `staged`, but records the output's digests, and replaces only an unmodified forecast."""
    check_local(path)
    target = path.resolve()
    with staged(target, overwrite) as partial:
        yield partial
        _record_digests(partial)
        _check_replaceable(target)  # It may have changed since `check_output`.


def write_forecast(
    path: Path, kind: str, future: np.ndarray, past: Past, origin: Origin, overwrite: bool = False
) -> None:
    """`future` is [B, horizon, H, W, targets] in units, and `kind` is from `output_format`."""
    with stage_forecast(path, overwrite) as partial:
        _write_format(partial, kind, future, past, origin)


def _write_format(path: Path, kind: str, future: np.ndarray, past: Past, origin: Origin) -> None:
    future = np.asarray(future, np.float32)
    if kind in (".nc", ".zarr"):
        write_dataset(path, as_dataset(future, past, origin), kind == ".zarr")
    elif kind == ".npy":
        if past.turn.channels and not past.options.target_channels:
            future = future[..., np.argsort(np.take(past.turn.channels, past.targets))]
        values = from_clips(past.turn.undo_on_grid(future), _with_channels(past.axes, future))
        with path.open("wb") as file:
            np.save(file, np.ascontiguousarray(values))
    else:
        pictures.write(path, kind, past.turn.undo_on_grid(future), past)


def _with_channels(axes: str, future: np.ndarray) -> str:
    """Several variables that had no channel axis get one, last."""
    return axes + "C" if "C" not in axes and future.shape[-1] > 1 else axes
