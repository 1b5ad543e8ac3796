"""Decides whether pfg_jax wrote a file, by a SHA-256 digest that was recorded when it was written.

A binary file has its digest in a trailer. Files whose format allows none are listed in a manifest.
"""

import dataclasses
import functools
import hashlib
import json
import os
import posixpath
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Literal, NoReturn

from pfg_jax.errors import InputError

EMPTY_DIRECTORY = "empty directory"
# The trailer is an MP4 "free" box. Readers of HDF5, NumPy, PNG and GIF files stop before it.
TRAILER_SIZE = 88
TRAILER_PREFIX = TRAILER_SIZE.to_bytes(4, "big") + b"free" + b"pfg_jax sha256 "
TRAILER_SUFFIX = b";"  # A GIF that ends in another byte looks truncated.
CHUNK_SIZE = 2**20


def is_symlink(path: Path) -> bool:
    """Unlike `Path.is_symlink`, accepts a bucket path."""
    return isinstance(path, Path) and path.is_symlink()


def raise_not_owned(path: Path) -> NoReturn:
    raise InputError(
        f"{path}: is not an unmodified output of pfg_jax, so it is not replaced; move it, or write elsewhere"
    )


def list_tree(directory: Path) -> Iterator[str]:
    """Yields the relative paths of files, symlinks and empty directories."""
    for name in sorted(path.name for path in directory.iterdir() if path.name):
        path = directory / name
        children = list(list_tree(path)) if path.is_dir() and not is_symlink(path) else []
        yield from [f"{name}/{child}" for child in children] or [name]


def _hash_file(path: Path, byte_count: int = sys.maxsize, salt: str = "") -> str:
    digest = hashlib.sha256(os.fsencode(salt))
    with path.open("rb") as file:
        while chunk := file.read(min(CHUNK_SIZE, byte_count - file.tell())):
            digest.update(chunk)
    return digest.hexdigest()


def _compute_digest(path: Path) -> str | None:
    if path.is_dir():
        return None if any(path.iterdir()) else EMPTY_DIRECTORY
    return _hash_file(path) if path.is_file() else None


@dataclasses.dataclass(frozen=True)
class Manifest:
    """The files that pfg_jax wrote to a local or bucket directory. An instance reads its file only once.

    The methods' `recognized` parameter lists files for which the caller has other evidence, such as those
    of a release that wrote no manifest.
    """

    directory: Path
    kind: Literal["checkpoint", "forecast", "report", "run"]
    subdirectory: str = ""  # Where the manifest file is stored, relative to `directory`.

    @property
    def name(self) -> str:
        return posixpath.join(self.subdirectory, f".pfg_jax-{self.kind}.json")

    @property
    def path(self) -> Path:
        return self.directory / self.name

    @functools.cached_property
    def digests(self) -> dict[str, list[str]]:
        """The accepted digests by relative path. Empty if the manifest is absent or invalid."""
        try:
            return dict(json.loads(self.path.read_bytes())["sha256"]) if self.path.is_file() else {}
        except (ValueError, KeyError, TypeError):
            return {}

    def find_foreign(self, names: Iterable[str], recognized: Collection[str] = ()) -> Path | None:
        """Returns the first existing path among `names` and the manifest that pfg_jax did not write."""
        for name in (*names, self.name):
            path = self.directory / name
            if is_symlink(path) or (path.exists() and name not in recognized and not self._matches(name)):
                return path
        return None

    def check_replaceable(self, names: Iterable[str], recognized: Collection[str] = ()) -> None:
        if (path := self.find_foreign(names, recognized)) is not None:
            raise_not_owned(path)

    def serialize_update(self, files: Mapping[str, bytes], recognized: Collection[str] = ()) -> bytes:
        """Returns a manifest that accepts both the current and the new content of `files`."""
        digests = dict(self.digests)
        for name in (*recognized, *files):
            path = self.directory / name
            digests[name] = [_hash_file(path)] if path.is_file() else []
        for name, content in files.items():
            digests[name].append(hashlib.sha256(content).hexdigest())
        return _serialize(digests)

    def record_tree(self) -> None:
        """Writes the manifest of a staging directory, which contains only files of pfg_jax."""
        digests = {name: [_compute_digest(self.directory / name)] for name in list_tree(self.directory)}
        self.path.write_bytes(_serialize(digests))

    def _matches(self, name: str) -> bool:
        if name == self.name:
            return bool(self.digests)
        return name in self.digests and _compute_digest(self.directory / name) in self.digests[name]


def _serialize(digests: Mapping[str, object]) -> bytes:
    return (json.dumps({"sha256": digests}, sort_keys=True) + "\n").encode()


def append_trailer(path: Path, salt: str = "") -> None:
    """Appends the digest of `salt` and the content. The trailer is valid only for the same `salt`."""
    trailer = TRAILER_PREFIX + _hash_file(path, salt=salt).encode() + TRAILER_SUFFIX
    with path.open("ab") as file:
        file.write(trailer)


def _has_valid_trailer(path: Path, salt: str) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    content_size = max(path.stat().st_size - TRAILER_SIZE, 0)
    with path.open("rb") as file:
        file.seek(content_size)
        prefix = file.read(len(TRAILER_PREFIX))
        digest = file.read().removesuffix(TRAILER_SUFFIX)
    return prefix == TRAILER_PREFIX and digest == _hash_file(path, content_size, salt).encode()


def check_file_replaceable(path: Path, salt: str = "") -> None:
    """Raises unless `path` is absent or has a valid trailer."""
    if os.path.lexists(path) and not _has_valid_trailer(path, salt):
        raise_not_owned(path)
