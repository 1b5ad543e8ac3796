"""One reader for each format. Each turns a file into clips."""

from collections.abc import Callable
from pathlib import Path

from pfg_jax.data.clips import Clip
from pfg_jax.data.readers import hdf5, images, netcdf, numpy_files, records, video, yuv, zarr_store
from pfg_jax.data.readers.request import Request

Reader = Callable[[Path, str, Request], list[Clip]]

READERS: dict[str, Reader] = {
    ".npy": numpy_files.open_npy,
    ".npz": numpy_files.open_npz,
    ".yuv": yuv.open_yuv,
    **dict.fromkeys((".h5", ".hdf5", ".hdf", ".he5"), hdf5.open_hdf5),
    **dict.fromkeys((".nc", ".nc4", ".cdf", ".netcdf"), netcdf.open_netcdf),
    **dict.fromkeys(images.STACK_SUFFIXES, images.open_stack),
    **dict.fromkeys(video.SUFFIXES, video.open_video),
}


def reader_for(path: Path) -> Reader | None:
    """Some formats are folders, known by what they hold."""
    if not path.is_dir():
        return READERS.get(path.suffix.lower())
    if any((path / name).exists() for name in ("zarr.json", ".zgroup", ".zarray")):
        return zarr_store.open_zarr
    return records.open_records if (path / "dataset_info.json").exists() else None
