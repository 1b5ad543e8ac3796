"""NetCDF files, and Zarr stores that name their axes, opened by xarray."""

from __future__ import annotations

import contextlib
import mmap
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pfg_jax.data.clips import Clip
from pfg_jax.data.readers.compressed import opening
from pfg_jax.data.readers.labelled import labelled_clips
from pfg_jax.data.readers.request import Request
from pfg_jax.errors import InputError

if TYPE_CHECKING:
    import xarray as xr

# The NetCDF library is not thread-safe, and xarray locks only some of its calls.
LOCK = threading.RLock()
# Times are decoded apart, since xarray refuses months. An index would be read before its size is checked.
SETTINGS: dict[str, Any] = {
    "cache": False,
    "create_default_indexes": False,
    "decode_coords": "all",
    "decode_times": False,
    "decode_timedelta": False,
}
# Opening costs time for each variable, so a file with more than this stays open between reads.
FEW_VARIABLES = 64
SMALL = 2**20  # bytes


def open_netcdf(path: Path, name: str, request: Request) -> list[Clip]:
    import netCDF4
    import xarray as xr

    kind = "Zarr" if path.is_dir() else "NetCDF"
    settings = SETTINGS | (
        {"engine": "zarr", "consolidated": False} if path.is_dir() else {"engine": "netcdf4"}
    )
    kept: dict[str, xr.Dataset] = {}

    @contextlib.contextmanager
    def opened(group: str) -> Iterator[xr.Dataset]:
        with LOCK, opening(path, kind) as plain:
            if kept:
                yield kept[group]
            elif not group:
                with xr.open_dataset(plain, **settings) as dataset:
                    yield dataset
            else:
                with _groups(plain, settings) as groups:
                    yield groups[group]

    # Bytes have no default fill value.
    fills = {
        key: int(value) for key, value in netCDF4.default_fillvals.items() if key[0] in "iu" and key[1] != "1"
    }
    with LOCK, opening(path, kind) as plain, _groups(plain, settings) as groups:
        if plain.is_file():
            _check_whole(plain, path)
        if plain == path and sum(len(each.variables) for each in groups.values()) > FEW_VARIABLES:
            kept.update(groups)
        return labelled_clips(groups, opened, path, name, request, None if path.is_dir() else fills)


@contextlib.contextmanager
def _groups(path: Path, settings: dict[str, Any]) -> Iterator[dict[str, xr.Dataset]]:
    """Each with the coordinates of the groups above it."""
    import xarray as xr

    with contextlib.ExitStack() as stack:
        groups: dict[str, xr.Dataset] = {}
        for key, dataset in sorted(xr.open_groups(path, **settings).items()):
            key, dataset = key.strip("/."), stack.enter_context(dataset)
            if key:
                above = groups[key.rpartition("/")[0]]
                inherited = {
                    name: value
                    for name, value in above.variables.items()
                    if name not in dataset.variables and (name in above.coords or value.ndim <= 1)
                    if all(dataset.sizes.get(dim, size) == size for dim, size in value.sizes.items())
                }
                dataset = dataset.assign_coords(inherited)
            groups[key] = dataset
        yield groups


def _check_whole(plain: Path, path: Path) -> None:
    """The library reads a classic file's missing end as zeros; from memory, it fails or reads on."""
    import netCDF4

    with plain.open("rb") as file:
        if file.read(3) != b"CDF":
            return
        content: Any = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    if len(content) < SMALL:  # It reads headers in blocks, which may reach past a small file's end.
        content = content[:] + b"\xff" * SMALL

    def last_values(dataset: Any) -> list[bytes]:
        with dataset:
            dataset.set_auto_maskandscale(False)
            return [np.array(v[(-1,) * v.ndim]).tobytes() for v in dataset.variables.values() if v.size]

    try:
        is_whole = last_values(netCDF4.Dataset("memory", memory=content)) == last_values(
            netCDF4.Dataset(plain)
        )
    except RuntimeError:
        is_whole = False
    if not is_whole:
        raise InputError(f"{path}: is truncated: it is shorter than its header says")
