"""Recognizes the NetCDF and Zarr forecasts of releases that recorded no digests, by their metadata."""

import json
import re
from collections.abc import Iterable
from pathlib import Path

from pfg_jax.data.readers.netcdf import LOCK
from pfg_jax.ownership import list_tree

# Later releases add pfg_jax_format, and tools such as NCO and CDO add history.
GLOBAL_ATTRIBUTES = {"Conventions", "title", "source", "pfg_jax_model", "pfg_jax_run", "pfg_jax_step"}


def _are_legacy_attributes(names: Iterable[str]) -> bool:
    return {name for name in names if not name.startswith("input_")} == GLOBAL_ATTRIBUTES


def is_legacy_netcdf(path: Path) -> bool:
    if path.suffix.lower() != ".nc" or not path.is_file():
        return False
    import netCDF4

    try:
        with LOCK, netCDF4.Dataset(path) as dataset:
            return _are_legacy_attributes(dataset.ncattrs())
    except OSError:
        return False


def find_legacy_zarr_files(directory: Path) -> set[str]:
    """Returns the metadata files and the chunks of the arrays in the store's consolidated metadata."""
    try:
        metadata = json.loads((directory / ".zmetadata").read_bytes())["metadata"]
        if not _are_legacy_attributes(metadata[".zattrs"]):
            return set()
    except (OSError, ValueError, KeyError, TypeError):
        return set()
    chunks = {
        name
        for name in list_tree(directory)
        if (match := re.fullmatch(r"(.+)/\d+(\.\d+)*", name)) and f"{match[1]}/.zarray" in metadata
    }
    return {".zmetadata", *metadata, *chunks}
