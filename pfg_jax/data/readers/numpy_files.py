"""NumPy's .npy and .npz. Only headers and raw bytes are read, so a pickle is never loaded."""

import dataclasses
import functools
import math
import struct
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import IO

import numpy as np

from pfg_jax.data.clips import Clip
from pfg_jax.data.readers.arrays import Index, StoredArray, array_clips, variable_clips
from pfg_jax.data.readers.compressed import opening
from pfg_jax.data.readers.dates import dates_in, may_hold_dates
from pfg_jax.data.readers.request import Request
from pfg_jax.data.readers.spool import Spool, mapped, once
from pfg_jax.data.readers.variables import choose_variables
from pfg_jax.errors import InputError

# What stands before a zip member's bytes; it ends with the lengths of a name and of extra fields.
LOCAL_HEADER = struct.Struct("<26xHH")


@dataclasses.dataclass(frozen=True)
class Header:
    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype
    offset: int

    def view(self, map_bytes: Callable[[tuple[int, ...], np.dtype], np.ndarray]) -> np.ndarray:
        if self.fortran_order:
            return map_bytes(self.shape[::-1], self.dtype).T
        return map_bytes(self.shape, self.dtype)


def open_npy(path: Path, name: str, request: Request) -> list[Clip]:
    return array_clips(npy_array(path), path, name, request)


def open_npz(path: Path, name: str, request: Request) -> list[Clip]:
    arrays = npz_arrays(path, request.spool)
    if arrays.keys() >= {"input_raw_data", "clips"} and "output_raw_data" not in arrays:
        return _marked_clips(arrays, path, name, request)
    hopeful = (
        array
        for key, array in arrays.items()
        if len(array.shape) <= 1 and not array.dtype.hasobject and may_hold_dates(key, array.dtype, {})
    )
    dates = [found for array in hopeful if (found := dates_in(np.ravel(array.get(())), {}))]
    times = dates[0].seconds if len(dates) == 1 else None
    groups = choose_variables({key: array.shape for key, array in arrays.items()}, request, path)
    chosen = [{key: dataclasses.replace(arrays[key], times=times) for key in group} for group in groups]
    return variable_clips(list(chosen), path, name, request)


def _marked_clips(arrays: dict[str, StoredArray], path: Path, name: str, request: Request) -> list[Clip]:
    """PredRNN's layout: all frames in a row, and the start and length of each clip's past and future."""
    frames, marks = arrays["input_raw_data"], arrays["clips"].get(())
    is_sound = (
        len(frames.shape) == 4 and marks.shape[::2] == (2, 2) and marks.dtype.kind in "iu" and marks.size
    )
    if not is_sound or marks.min() < 0 or marks.sum(-1).max() > frames.shape[0]:
        raise InputError(f"{path}: its array 'clips' does not mark clips in 'input_raw_data'")
    (whole,) = array_clips(dataclasses.replace(frames, axes="TCHW"), path, name, request)

    def clip(number: int) -> Clip:
        places = np.concatenate([start + np.arange(length) for start, length in marks[:, number]])
        return dataclasses.replace(
            whole,
            name=f"{name}#{number}",
            member=str(number),
            has_published_split=True,
            count=places.__len__,
            load=lambda wanted: frames.get((places[list(wanted)],)).transpose(0, 2, 3, 1),
        )

    return [clip(number) for number in range(marks.shape[1])]


def npy_array(path: Path) -> StoredArray:
    with opening(path, "a NumPy array") as plain, plain.open("rb") as file:
        header, size = _header(file), plain.stat().st_size
    if header.dtype.hasobject:
        raise InputError(f"{path}: holds pickled Python objects, which are never loaded; save plain arrays")
    if size < header.offset + math.prod(header.shape) * header.dtype.itemsize:
        raise InputError(f"{path}: is truncated: it is too short for its array of shape {header.shape}")
    # A compressed file is copied, rather than decompressed for every read.
    chunks = None if plain == path else (1,) * len(header.shape)
    return StoredArray(header.shape, header.dtype, _in_place(path, header, 0), "NumPy array", chunks=chunks)


def npz_arrays(path: Path, spool: Spool) -> dict[str, StoredArray]:
    arrays = {}
    with (
        opening(path, "a NumPy archive") as plain,
        plain.open("rb") as raw,
        zipfile.ZipFile(plain) as archive,
    ):
        for member in archive.infolist():
            key = member.filename.removesuffix(".npy")
            if key == member.filename:
                continue
            with archive.open(member) as file:
                header = _header(file)
            raw.seek(member.header_offset)
            lengths = LOCAL_HEADER.unpack(raw.read(LOCAL_HEADER.size))
            start = raw.tell() + sum(lengths)
            if member.compress_type == zipfile.ZIP_STORED and plain == path:
                get = _in_place(path, header, start)
            else:
                get = _unpacked(path, member, header, start, spool)
            arrays[key] = StoredArray(header.shape, header.dtype, get, f"NumPy array {key!r}")
    return arrays


def _in_place(path: Path, header: Header, start: int) -> Callable[[Index], np.ndarray]:
    def get(index: Index) -> np.ndarray:
        with opening(path, "a NumPy array") as plain, open(plain, "rb", buffering=0) as file:
            return header.view(functools.partial(mapped, file.fileno(), start + header.offset))[index]

    return get


def _unpacked(
    path: Path, member: zipfile.ZipInfo, header: Header, start: int, spool: Spool
) -> Callable[[Index], np.ndarray]:
    @once
    def unpack() -> int:
        # Straight from its place: opening the archive would list all of its members again.
        with opening(path, "a NumPy archive") as plain, plain.open("rb") as raw:
            raw.seek(start)
            file = zipfile.ZipExtFile(raw, "r", member)
            file.read(header.offset)
            return spool.append(iter(lambda: file.read(2**22), b""))[0]

    return lambda index: header.view(functools.partial(spool.view, unpack()))[index]


def _header(file: IO[bytes]) -> Header:
    formats = np.lib.format
    read = (
        formats.read_array_header_1_0 if formats.read_magic(file) == (1, 0) else formats.read_array_header_2_0
    )
    return Header(*read(file), file.tell())
