"""Finds the data files under a path."""

import dataclasses
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from pfg_jax.data.clips import reading, some_of
from pfg_jax.data.discovery.joining import name_of
from pfg_jax.data.readers.formats import Reader, reader_for
from pfg_jax.errors import InputError
from pfg_jax.staging import check_local

FORMATS = "NumPy, HDF5, NetCDF, Zarr, GRIB, TIFF, video or image files"
RUN_FILES = ("config.json", "data.json", "run.json", ".lock")  # the first two, and one of the others


@dataclasses.dataclass(frozen=True)
class Listing:
    root: Path
    files: dict[Path, Reader]  # in natural order
    ignored: list[Path]

    def notes(self) -> list[str]:
        names = [name_of(path, self.root) for path in self.ignored]
        return [f"ignored in {self.root}: {some_of(names)}"] if names else []

    def only(self, files: Iterable[Path]) -> "Listing":
        return Listing(self.root, {file: self.files[file] for file in files}, [])


def list_files(root: Path) -> Listing:
    if not root.exists():
        check_local(root)
        raise InputError(f"{root}: no such file or folder")
    if _is_ours(root):
        raise InputError(f"{root}: is a run folder or a report, not data")
    listing = Listing(root, {}, [])
    with reading(root, "a folder"):
        for path in _walk(root, set()):
            if (path == root or not _is_hidden(path)) and (reader := reader_for(path)):
                listing.files[path] = reader
            else:
                listing.ignored.append(path)
    if not listing.files:
        raise InputError(f"{root}: holds no data in a known format ({FORMATS})")
    return listing


def _is_ours(folder: Path) -> bool:
    """Runs and reports hold pictures and arrays, and often lie beside their data."""
    is_run = all((folder / name).exists() for name in RUN_FILES[:2])
    return (is_run and any((folder / name).exists() for name in RUN_FILES[2:])) or _is_report(
        folder / "report.html"
    )


def _is_report(page: Path) -> bool:
    return page.is_file() and b"pfg_jax" in page.read_bytes()[:2000]


def _is_hidden(path: Path) -> bool:
    return path.name.startswith(".") or path.name in ("__MACOSX", "@eaDir")


def is_entered(folder: Path, seen: set[Path]) -> bool:
    """A folder that is linked twice is entered once."""
    return not ((seen and _is_hidden(folder)) or _is_ours(folder) or folder.resolve() in seen)


def _walk(path: Path, seen: set[Path]) -> Iterator[Path]:
    """Files, stores and the folders that are not entered."""
    from natsort import natsorted, ns

    if not path.is_dir() or reader_for(path) or not is_entered(path, seen):
        yield path
        return
    seen.add(path.resolve())
    names = natsorted(sorted(os.listdir(path)), alg=ns.IGNORECASE | ns.PATH)
    if not names:
        yield path
    for name in names:
        yield from _walk(path / name, seen)
