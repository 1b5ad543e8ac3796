"""Where a run folder lies: on a file system, or in a bucket, which has no rename, no append and no locks.

A bucket does replace an object all at once. A folder in it counts only while no marker stands beside it.
"""

import contextlib
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pfg_jax.errors import InputError
from pfg_jax.staging import STAGING_PREFIX, staged

SCHEMES = {"gs": "gcs", "s3": "s3"}  # with fsspec's names for them
PARTIAL = ".partial-"


def located(given: str | os.PathLike[str]) -> Path:
    """A local path, or one of etils for a bucket, which has the same methods."""
    text = os.fspath(given)
    # pathlib makes gs:/bucket of gs://bucket.
    address = re.fullmatch(r"([A-Za-z][\w+.-]+)://?(.*)", text)
    if address is None:
        return Path(text).expanduser()
    if address[1] not in SCHEMES:
        raise InputError(f"{text}: {address[1]}:// is not known; give a local folder, gs://... or s3://...")
    import fsspec
    from etils import epath

    # Another process adds and removes checkpoints, so a remembered listing would mislead.
    fsspec.config.conf.setdefault(SCHEMES[address[1]], {}).setdefault("use_listings_cache", False)
    place: Any = epath.Path(f"{address[1]}://{address[2]}")
    try:
        place.exists()
    except Exception as error:  # Each client has its own types for missing credentials and permissions.
        raise InputError(f"{place}: cannot be reached: {str(error).partition(chr(10))[0]}") from error
    return place


def in_bucket(path: Path) -> bool:
    return not isinstance(path, Path)


def absolute(path: Path) -> Path:
    return path if in_bucket(path) else path.resolve()


def names_in(folder: Path) -> list[str]:
    try:
        return [path.name for path in folder.iterdir() if path.name]
    except (FileNotFoundError, NotADirectoryError):
        return []


def write_bytes(path: Path, content: bytes) -> None:
    """Whole or not at all."""
    if in_bucket(path):
        try:
            path.write_bytes(content)
        except Exception as error:
            raise InputError(
                f"{path}: cannot be written: {getattr(error, 'strerror', None) or error}"
            ) from error
        return
    with staged(path, overwrite=True) as partial, partial.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _marker(folder: Path) -> Path:
    return folder.parent / f"{PARTIAL}{folder.name}"


def _copy_tree(source: Path, target: Path) -> None:
    for name in names_in(source):
        if (source / name).is_dir():
            _copy_tree(source / name, target / name)
        else:
            if not in_bucket(target):
                target.mkdir(parents=True, exist_ok=True)
            (target / name).write_bytes((source / name).read_bytes())


def whole_folders(parent: Path) -> list[str]:
    names = set(names_in(parent))
    return [name for name in names if PARTIAL + name not in names and not name.startswith(PARTIAL)]


@contextlib.contextmanager
def new_folder(target: Path) -> Iterator[Path]:
    """A local folder to fill, which becomes `target` only if the block ends well."""
    if not in_bucket(target):
        with staged(target) as partial:
            partial.mkdir()
            yield partial
        return
    with tempfile.TemporaryDirectory() as scratch:
        yield Path(scratch)
        _marker(target).write_bytes(b"")
        _copy_tree(Path(scratch), target)
        _marker(target).unlink()


@contextlib.contextmanager
def local_copy(folder: Path) -> Iterator[Path]:
    if not in_bucket(folder):
        yield folder.absolute()
        return
    with tempfile.TemporaryDirectory() as scratch:
        _copy_tree(folder, Path(scratch))
        yield Path(scratch)


def remove_folder(folder: Path) -> None:
    """So that what a kill leaves of it is never taken for the whole."""
    if in_bucket(folder):
        _marker(folder).write_bytes(b"")
        if folder.exists():
            folder.rmtree()  # type: ignore[attr-defined]
        _marker(folder).unlink()
    else:
        with tempfile.TemporaryDirectory(prefix=STAGING_PREFIX, dir=folder.parent) as trash:
            folder.rename(Path(trash) / "old")


def set_aside(folder: Path, prefix: str) -> Path:
    target = folder.parent / f"{prefix}{uuid.uuid4().hex[:8]}"
    if not in_bucket(folder):
        return folder.rename(target)
    _copy_tree(folder, target)
    remove_folder(folder)
    return target


def remove_partial(parent: Path) -> None:
    """Deletes the staging directories that a killed process left. A bucket has none."""
    for name in [] if in_bucket(parent) else names_in(parent):
        if name.startswith(STAGING_PREFIX):
            shutil.rmtree(parent / name)


def remove_marked_directory(directory: Path) -> None:
    """Deletes a bucket directory whose upload or deletion was interrupted."""
    marker = _marker(directory)
    if in_bucket(directory) and marker.is_file() and not marker.read_bytes():
        remove_folder(directory)
