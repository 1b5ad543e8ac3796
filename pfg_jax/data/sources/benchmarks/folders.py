"""Finds a benchmark's folder, given that folder or OpenSTL's data folder above it."""

import os
from pathlib import Path

from pfg_jax.data.clips import reading
from pfg_jax.data.options import DataOptions, flag
from pfg_jax.data.sources.benchmarks.downloads import cache_folder
from pfg_jax.errors import InputError

OPENSTL_RELEASE = "https://github.com/chengtan9907/OpenSTL/releases/download/v0.1.0/"


def find_folder(root: Path, name: str, patterns: tuple[str, ...]) -> Path | None:
    """`root/name` or `root`, whichever holds something that matches a pattern."""
    for folder in (root / name, root):
        if folder.is_dir() and any(next(folder.glob(pattern), None) for pattern in patterns):
            return folder
    return None


def benchmark_folder(options: DataOptions, name: str, patterns: tuple[str, ...]) -> Path:
    """Where the set is, or else where it would be downloaded to."""
    root = Path(options.path) if options.path else cache_folder()
    if options.path and not root.is_dir():
        raise InputError(f"{root}: no such folder ({flag('path')})")
    return find_folder(root, name, patterns) or (root if root.name == name else root / name)


def list_lines(path: Path) -> list[tuple[int, str]]:
    """The lines of a list file that are not blank, with their numbers."""
    with reading(path, "a UTF-8 list file"):
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    return [(number, line.strip()) for number, line in enumerate(lines, 1) if line.strip()]


def file_names(folder: Path) -> set[str]:
    with reading(folder, "a folder of frames"):
        return set(os.listdir(folder))
