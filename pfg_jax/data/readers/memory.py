"""Data that is already in the program: NumPy and its kin, masked arrays, lists of frames or clips, xarray."""

import contextlib
import dataclasses
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from pfg_jax.data.calibration import FLOATS
from pfg_jax.data.clips import Clip, reading
from pfg_jax.data.readers.arrays import Index, StoredArray, array_clips
from pfg_jax.data.readers.cf import FILLS, PACKING, UNNAMED
from pfg_jax.data.readers.labelled import labelled_clips
from pfg_jax.data.readers.netcdf import LOCK
from pfg_jax.data.readers.request import Request
from pfg_jax.errors import InputError


def is_labelled(data: Any) -> bool:
    """Whether it is xarray's, which it cannot be unless the program has imported that."""
    xarray = sys.modules.get("xarray")
    return xarray is not None and isinstance(data, xarray.DataArray | xarray.Dataset)


def as_array(data: Any, label: Path | str) -> np.ndarray:
    """A masked array if any part of `data` is masked. Only a list is copied."""
    with reading(label, "an array"):
        if not isinstance(data, list | tuple):
            return data if np.ma.isMaskedArray(data) else np.asarray(data)
        parts = [as_array(part, label) for part in data]
        return np.ma.stack(parts) if any(map(np.ma.is_masked, parts)) else np.stack(parts)


def unmasked(array: np.ndarray) -> np.ndarray:
    """With NaN for what is masked."""
    return np.ma.filled(array.astype(FLOATS), np.nan) if np.ma.is_masked(array) else np.asarray(array)


def memory_clips(data: Any, label: Path, request: Request) -> list[Clip]:
    if not isinstance(data, list | tuple):
        return _clips(data, label, str(label), request)
    if not data:
        raise InputError(f"{label}: is an empty list")
    if any(isinstance(part, str | Path) for part in data):
        raise InputError(f"{label}: a list must hold frames or clips; give files as the path of their folder")
    if not is_labelled(data[0]) and len({np.shape(part) for part in data}) == 1:
        return _clips(as_array(data, label), label, str(label), request)
    parts = [_clips(part, label, f"{label}#{number}", request) for number, part in enumerate(data)]
    if all(len(clips) == 1 and len(clips[0]) == 1 and clips[0].times is None for clips in parts):
        return _clips(as_array(data, label), label, str(label), request)
    return [clip for clips in parts for clip in clips]


def _clips(data: Any, label: Path, name: str, request: Request) -> list[Clip]:
    if is_labelled(data):
        return _labelled_clips(data, label, name, request)
    array = as_array(data, label)
    dtype = FLOATS if np.ma.is_masked(array) else array.dtype

    def get(index: Index) -> np.ndarray:
        return unmasked(array[index].astype(dtype, copy=False))

    stored = StoredArray(array.shape, dtype, get, "an array in memory")
    return array_clips(stored, label, name, request)


def _labelled_clips(data: Any, label: Path, name: str, request: Request) -> list[Clip]:
    import xarray as xr

    if isinstance(data, xr.DataArray):
        # The one variable needs no choosing, whatever the run's files called it.
        request = dataclasses.replace(request, options=dataclasses.replace(request.options, variable=None))
        data = data.to_dataset(name=UNNAMED if data.name is None else str(data.name))
    if any(each.attrs.keys() & {*PACKING, *FILLS} for each in data.data_vars.values()):
        with reading(label, "xarray data"):  # It was opened without unpacking.
            data = xr.decode_cf(data, decode_times=False, decode_timedelta=False, decode_coords=False)

    @contextlib.contextmanager
    def opened(_: str) -> Iterator[Any]:
        with LOCK, reading(label, "xarray data"):
            yield data

    with opened(""):
        return labelled_clips({"": data}, opened, label, name, request)
