"""Writing files and folders so that they appear whole or not at all."""

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from pfg_jax.errors import InputError

STAGING_PREFIX = ".partial-pfg_jax-"


def check_local(path: Path) -> None:
    """pathlib would turn gs://bucket into a local folder named gs:, which is lost with the machine."""
    if any(re.fullmatch(r"[A-Za-z][\w+.-]+:", part) for part in path.parts):
        raise InputError(f"{path}: must be a local path; only run folders and reports can lie in a bucket")


def is_occupied(path: Path) -> bool:
    """Whether `path` exists as anything but an empty directory. A dangling symlink counts."""
    return path.is_symlink() or (any(path.iterdir()) if path.is_dir() else path.exists())


def check_unoccupied(path: Path) -> None:
    if is_occupied(path):
        raise InputError(f"{path}: already exists; remove it, or choose another path")


@contextlib.contextmanager
def staged(target: Path, overwrite: bool = False) -> Iterator[Path]:
    """Yields a path for a file or directory, which is renamed to `target` if the block succeeds.

    A caller that sets `overwrite` must first check through `ownership` that pfg_jax wrote `target`.
    """
    check_local(target)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        # A failed writer's threads may still add files, which must not hide why it failed.
        with tempfile.TemporaryDirectory(
            prefix=STAGING_PREFIX, dir=target.parent, ignore_cleanup_errors=True
        ) as scratch:
            partial = Path(scratch) / target.name
            yield partial
            if not overwrite:
                check_unoccupied(target)
            elif partial.is_dir() and target.is_dir():  # A rename cannot replace a non-empty directory.
                os.replace(target, Path(scratch) / f"{target.name}.old")
            os.replace(partial, target)
    except OSError as error:
        raise InputError(f"{target}: cannot be written: {error.strerror or error}") from error
