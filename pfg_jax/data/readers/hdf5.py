"""HDF5 files: plain ones here, and those that keep to a convention through its reader."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pfg_jax.data.clips import Clip
from pfg_jax.data.readers import knmi, netcdf, odim
from pfg_jax.data.readers.compressed import opening
from pfg_jax.data.readers.request import Request
from pfg_jax.data.readers.trees import tree_clips


def open_hdf5(path: Path, name: str, request: Request) -> list[Clip]:
    import h5py

    kept: dict[str, Any] = {}

    @contextlib.contextmanager
    def opened(key: str) -> Iterator[Any]:
        with opening(path, "HDF5") as plain, contextlib.ExitStack() as stack:
            yield (kept.get("file") or stack.enter_context(h5py.File(plain, "r")))[key]

    with opened("/") as root:
        if "_NCProperties" not in root.attrs:
            for convention in (odim, knmi):
                if convention.holds(root):
                    return convention.read(root, opened, path, name, request)
            keys: list[str] = []
            root.visit(keys.append)
            nodes = {key: node for key in keys if isinstance(node := root[key], h5py.Dataset) and node.size}
            if not any("DIMENSION_LIST" in node.attrs for node in nodes.values()):
                if len(nodes) > netcdf.FEW_VARIABLES:
                    kept["file"] = h5py.File(root.file.filename, "r")
                return tree_clips(nodes, opened, "HDF5", path, name, request)
    return netcdf.open_netcdf(path, name, request)
