"""Finds the reader for a file: by its extension if that is a known one, and otherwise by what it holds."""

import functools
from collections.abc import Callable
from pathlib import Path

from pfg_jax.data.clips import Clip
from pfg_jax.data.readers import (
    grib,
    hdf5,
    images,
    netcdf,
    numpy_files,
    records,
    tiff,
    video,
    yuv,
    zarr_store,
)
from pfg_jax.data.readers.compressed import plain_name, stream
from pfg_jax.data.readers.request import Request

Reader = Callable[[Path, str, Request], list[Clip]]

BY_EXTENSION: dict[str, Reader] = {
    ".npy": numpy_files.open_npy,
    ".npz": numpy_files.open_npz,
    ".yuv": yuv.open_yuv,
    **dict.fromkeys((".h5", ".hdf5", ".hdf", ".he5"), hdf5.open_hdf5),
    **dict.fromkeys((".nc", ".nc4", ".cdf", ".netcdf"), netcdf.open_netcdf),
    **dict.fromkeys((".grib", ".grib1", ".grib2", ".grb", ".grb1", ".grb2"), grib.open_grib),
    **dict.fromkeys((".tif", ".tiff"), tiff.open_tiff),
    **dict.fromkeys(video.SUFFIXES, video.open_video),
}
BY_SIGNATURE: dict[tuple[bytes, ...], Reader] = {
    (b"\x89HDF",): hdf5.open_hdf5,
    (b"CDF\x01", b"CDF\x02", b"CDF\x05", b"\x0e\x03\x13\x01"): netcdf.open_netcdf,  # The last is HDF4.
    (b"GRIB",): grib.open_grib,
    (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"): tiff.open_tiff,
    (b"\x93NUMPY",): numpy_files.open_npy,
    (b"\x89PNG", b"\xff\xd8\xff", b"GIF8", b"P5\n", b"P6\n", b"\x59\xa6\x6a\x95"): images.open_image,
}
# Backups, unfinished downloads, and what GDAL and cfgrib put beside a file.
LEFTOVERS = ("~", ".bak", ".old", ".orig", ".tmp", ".temp", ".part", ".partial", ".crdownload", ".download")
SIDECARS = (".ovr", ".msk", ".aux", ".idx", ".ico", ".db")
TEXT = bytes([9, 10, 13, *range(32, 256)])


def reader_for(path: Path) -> Reader | None:
    """Some formats are folders, known by what they hold."""
    if path.is_dir():
        if any((path / name).exists() for name in ("zarr.json", ".zgroup", ".zarray")):
            return zarr_store.open_zarr
        return records.open_records if (path / "dataset_info.json").exists() else None
    name = plain_name(path)
    if name.name.lower().endswith(LEFTOVERS + SIDECARS):
        return None
    reader = BY_EXTENSION.get(name.suffix.lower())
    if reader in (hdf5.open_hdf5, netcdf.open_netcdf):  # Each goes by the other's extensions too.
        return functools.partial(_by_signature_or, reader)
    if reader is None and name.suffix.lower() in images.suffixes():
        return images.open_image
    return reader or _by_content(path)


def _head(path: Path) -> bytes:
    try:
        with stream(path) as file:
            return file.read(512)
    except Exception:  # What cannot be read is in no known format; if it has a reader, that says why.
        return b""


def _by_signature(head: bytes) -> Reader | None:
    return next((reader for signatures, reader in BY_SIGNATURE.items() if head.startswith(signatures)), None)


def _by_signature_or(reader: Reader, path: Path, name: str, request: Request) -> list[Clip]:
    return (_by_signature(_head(path)) or reader)(path, name, request)


def _by_content(path: Path) -> Reader | None:
    head = _head(path) if path.is_file() else b""
    if reader := _by_signature(head):
        return reader
    is_text = not head.translate(None, TEXT) and not head.startswith(b"YUV4MPEG")
    return video.open_video if not is_text and video.holds_video(path) else None
