"""Files that were compressed whole, as archives keep them."""

import bz2
import contextlib
import functools
import gzip
import lzma
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

from pfg_jax.data.clips import reading

OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def plain_name(path: Path) -> Path:
    """Without the extension of its compression."""
    return path.with_suffix("") if path.suffix.lower() in OPENERS else path


def stream(path: Path) -> IO[bytes]:
    return OPENERS.get(path.suffix.lower(), open)(path, "rb")


@functools.lru_cache(maxsize=16)
def _copy(path: Path, version: tuple[int, int]) -> IO[bytes]:
    """Deleted once it is neither among the latest nor in use."""
    copy = tempfile.NamedTemporaryFile(suffix=plain_name(path).suffix)  # noqa: SIM115
    with stream(path) as source:
        shutil.copyfileobj(source, copy)
    copy.flush()
    return copy


@contextlib.contextmanager
def opening(path: Path, kind: str) -> Iterator[Path]:
    """Like `reading`, and gives the path for a library to open: the file, or a decompressed copy."""
    with reading(path, kind):
        if path.suffix.lower() in OPENERS:
            status = path.stat()
            copy = _copy(path.absolute(), (status.st_mtime_ns, status.st_size))
            yield Path(copy.name)
        else:
            yield path
