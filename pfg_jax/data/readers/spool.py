"""Decoded frames wait in a temporary file: compressed sources are decoded once, and memory stays flat."""

import dataclasses
import math
import mmap
import os
import shutil
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable

import numpy as np

from pfg_jax.data.clips import Clip, as_slice
from pfg_jax.data.options import flag
from pfg_jax.errors import InputError


def once[Result](function: Callable[[], Result]) -> Callable[[], Result]:
    """Like `functools.cache`, but threads that arrive together wait for a single call."""
    lock, results = threading.Lock(), list[Result]()

    def call() -> Result:
        with lock:
            if not results:
                results.append(function())
        return results[0]

    return call


def mapped(descriptor: int, offset: int, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """A view of part of a file. Mapping afresh for each read keeps touched pages from piling up."""
    lead = offset % mmap.ALLOCATIONGRANULARITY
    size = lead + math.prod(shape) * dtype.itemsize
    pages = mmap.mmap(descriptor, size, access=mmap.ACCESS_READ, offset=offset - lead)
    return np.ndarray(shape, dtype, pages, lead)


class Spool:
    """A nameless file, which the system deletes however the process ends."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()
        self._end = 0
        self._room = shutil.disk_usage(tempfile.gettempdir()).free // 2

    def append(self, pieces: Iterable[bytes | np.ndarray]) -> tuple[int, int]:
        """Stores a stream of unknown length; returns its offset and its size in bytes."""
        with self._lock:
            start = end = self._end
            for piece in pieces:
                end += self._write(end, piece)
            self._end = end
        return start, end - start

    def view(self, offset: int, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        return mapped(self._file.fileno(), offset, shape, dtype)

    def cached(self, clip: Clip, block: int = 1) -> Clip:
        """The same clip, loading each `block` of frames from its source only once.

        Caching takes at most half of the free disk; clips beyond that are read from their source each time.
        """
        frame_bytes = math.prod(clip.frame_shape) * clip.dtype.itemsize
        stored = set[int]()
        reserve = once(lambda: self._reserve(len(clip) * frame_bytes))

        def load(frames: range) -> np.ndarray:
            offset = reserve()
            if offset is None:
                return clip.read(frames)
            # Two threads may store the same block; they write the same bytes.
            for index in {frame // block for frame in frames}:
                if index not in stored:
                    part = range(index * block, min((index + 1) * block, len(clip)))
                    self._write(offset + part.start * frame_bytes, clip.read(part))
                    stored.add(index)
            return self.view(offset, (frames[-1] + 1, *clip.frame_shape), clip.dtype)[as_slice(frames)]

        return dataclasses.replace(clip, load=load, stored_dtype=clip.dtype, calibration=None)

    def _reserve(self, size: int) -> int | None:
        with self._lock:
            if self._end + size > self._room:
                return None
            self._end += size
            return self._end - size

    def _write(self, offset: int, piece: bytes | np.ndarray) -> int:
        data = memoryview(piece if isinstance(piece, bytes) else piece.tobytes())
        done = 0
        try:
            while done < len(data):
                done += os.pwrite(self._file.fileno(), data[done:], offset + done)
        except OSError as error:
            raise InputError(
                f"{tempfile.gettempdir()}: cannot hold the decoded frames ({error.strerror}); "
                f"point TMPDIR at a larger disk, or set {flag('resize')}"
            ) from error
        return done
