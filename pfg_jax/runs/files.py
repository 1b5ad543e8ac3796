"""Small files that are written whole or not at all, and read with a clear error."""

import json
import math
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from pfg_jax.errors import InputError
from pfg_jax.ownership import Manifest
from pfg_jax.runs.storage import write_bytes


def without_nan(value: Any) -> Any:
    """JSON has no NaN or infinity: they become null."""
    if isinstance(value, dict):
        return {key: without_nan(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [without_nan(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def serialize_json(value: Any) -> bytes:
    return (json.dumps(without_nan(value), indent=2) + "\n").encode()


def write_json(path: Path, value: Any) -> None:
    write_bytes(path, serialize_json(value))


def write_files(manifest: Manifest, files: Mapping[str, bytes], recognized: Collection[str] = ()) -> None:
    """Writes `files` in order to the manifest's directory, or nothing if one would replace a user's file."""
    manifest.check_replaceable(files, recognized)
    # The manifest goes first, so that a rerun recognizes whatever an interruption leaves.
    write_bytes(manifest.path, manifest.serialize_update(files, recognized))
    for name, content in files.items():
        write_bytes(manifest.directory / name, content)


def read_json(path: Path) -> dict[str, Any]:
    try:
        value = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from error
    except ValueError as error:
        raise InputError(f"{path}: is damaged: {error}") from error
    if not isinstance(value, dict):
        raise InputError(f"{path}: is damaged: it does not hold a JSON object")
    return value
