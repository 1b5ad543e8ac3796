"""A run's checkpoints, and the only use of Orbax.

`checkpoints/STEP/` holds `weights/`, `training/` (the rest of the state) and `progress.json`. It counts
only when whole. Every device holds the whole state, so it is saved from one host's memory,
and restores on any number of devices.
"""

import dataclasses
import os
import re
import zlib
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp

from pfg_jax import ownership
from pfg_jax.errors import InputError, TrainingError
from pfg_jax.runs import storage
from pfg_jax.runs.files import read_json, write_json

FORMAT = 3  # Of the run folder. A checkpoint states it too, since a resumed run keeps its older ones.
PROGRESS = "progress.json"
# The files of a checkpoint from a release that wrote no manifest.
LEGACY_FILE = re.compile(
    r"progress\.json|(weights|training)/(_CHECKPOINT_METADATA|_METADATA|_sharding|commit_success\.txt"
    r"|array_metadatas(/process_\d+)?|(ocdbt\.process_\d+/)?(manifest\.ocdbt|d/[0-9a-f]{32}))"
)
Arrays = dict[str, np.ndarray]


class Absent(InputError):
    """There is no such checkpoint, or no longer."""


def name_of(path: tuple[Any, ...]) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".")


def named_arrays(tree: Any) -> dict[str, Any]:
    """A tree's leaves under their paths, so that the format does not depend on any library's classes."""
    return {name_of(path): leaf for path, leaf in jax.tree.leaves_with_path(tree)}


def shaped_like(template: Any, arrays: Arrays, source: Path | str) -> Any:
    """Puts named arrays back into the tree that `template` describes."""
    wanted = named_arrays(template)
    for name in sorted(wanted.keys() | arrays.keys()):
        needs, has = (tuple(side[name].shape) if name in side else "nothing" for side in (wanted, arrays))
        if needs != has:
            raise InputError(f"{source}: does not fit the model: for {name} it has {has}, not {needs}")
    return jax.tree.unflatten(jax.tree.structure(template), [arrays[name] for name in wanted])


def _checksum(arrays: Arrays) -> int:
    total = 0
    for name in sorted(arrays):
        total = zlib.crc32(np.ascontiguousarray(arrays[name]).data, total)
    return total


def _checkpointer() -> ocp.Checkpointer:
    alone = ocp.options.MultiprocessingOptions(
        primary_host=jax.process_index(), active_processes={jax.process_index()}
    )
    handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=alone)
    return ocp.Checkpointer(handler, multiprocessing_options=alone)


def _is_owned(directory: Path) -> bool:
    manifest = ownership.Manifest(directory, "checkpoint")
    names = list(ownership.list_tree(directory))
    if not manifest.digests:
        recognized = set(filter(LEGACY_FILE.fullmatch, names))
    elif storage.in_bucket(directory):
        recognized = set(manifest.digests)  # Comparing digests would download the checkpoint.
    else:
        recognized = set()
    return not ownership.is_symlink(directory) and manifest.find_foreign(names, recognized) is None


@dataclasses.dataclass(frozen=True)
class Checkpoints:
    folder: Path

    def path(self, step: int) -> Path:
        return self.folder / str(step)

    def steps(self) -> list[int]:
        return sorted(int(name) for name in storage.whole_folders(self.folder) if name.isdecimal())

    def progress(self, step: int) -> dict[str, Any]:
        progress = read_json(self.path(step) / PROGRESS)
        if progress.get("step") != step or not isinstance(progress.get("checksums"), dict):
            raise InputError(f"{self.path(step) / PROGRESS}: is damaged, or belongs to another step")
        return progress

    def ranked(self) -> tuple[list[int], list[str]]:
        """By validation loss, then the newest first; and what is wrong with any that cannot be judged."""
        losses, causes = {}, {}
        for step in self.steps():
            try:
                losses[step] = self.progress(step).get("val_loss")
            except InputError as error:
                causes[step] = str(error)
        validated = sorted((loss, step) for step, loss in losses.items() if loss is not None)
        order = [step for _, step in validated] + [step for step in reversed(losses) if losses[step] is None]
        return order, [causes[step] for step in (self.steps() if causes else ()) if step in causes]

    def best(self) -> int:
        order, causes = self.ranked()
        if not order:
            raise InputError("; ".join(causes) or f"{self.folder.parent}: has no checkpoint yet")
        return order[0]

    def load(self, step: int, item: str) -> tuple[Arrays, dict[str, Any]]:
        """The arrays and the progress. One that training removes while it is read is not damaged."""
        try:
            if step in self.steps():
                return self._read(step, item)
        except InputError:
            if step in self.steps():
                raise
        kept = ", ".join(map(str, self.steps())) or "none"
        raise Absent(f"{self.folder.parent}: has no checkpoint of step {step}; it keeps {kept}")

    def _read(self, step: int, item: str) -> tuple[Arrays, dict[str, Any]]:
        path, progress = self.path(step) / item, self.progress(step)
        try:
            with storage.local_copy(path) as local, _checkpointer() as checkpointer:
                arrays = checkpointer.restore(local, args=ocp.args.PyTreeRestore())
        except Exception as error:  # Orbax and TensorStore raise many types, none of which names the cause.
            raise InputError(f"{path}: is damaged: files are missing, cut short or unreadable") from error
        if _checksum(arrays) != progress["checksums"].get(item):
            raise InputError(f"{path}: is damaged: its checksum is wrong")
        return arrays, progress

    def save(self, step: int, items: dict[str, Arrays], **progress: Any) -> None:
        try:
            with storage.new_folder(self.path(step)) as partial, _checkpointer() as checkpointer:
                for item, arrays in items.items():
                    checkpointer.save((partial / item).absolute(), args=ocp.args.PyTreeSave(arrays))
                checksums = {item: _checksum(arrays) for item, arrays in items.items()}
                write_json(
                    partial / PROGRESS, {"format": FORMAT, "step": step, **progress, "checksums": checksums}
                )
                ownership.Manifest(partial, "checkpoint").record_tree()
        except Exception as error:
            code = re.search(r"os_error_code='(\d+)'", str(error))
            cause = os.strerror(int(code[1])) if code else str(error).partition("\n")[0]
            raise TrainingError(
                f"saving step {step} failed; earlier checkpoints are whole: {cause}"
            ) from error

    def prune(self, keep: int) -> None:
        """Keeps the best, the newest `keep`, and any that cannot be ranked or that contains a user's file."""
        order, _ = self.ranked()
        for step in set(sorted(order)[:-keep]) - set(order[:1]):
            if _is_owned(self.path(step)):
                storage.remove_folder(self.path(step))

    def remove_incomplete(self) -> None:
        """Deletes what a killed process left of a save or a deletion."""
        storage.remove_partial(self.folder)
        for name in storage.names_in(self.folder):
            if match := re.fullmatch(rf"{re.escape(storage.PARTIAL)}(\d+)", name):
                storage.remove_marked_directory(self.folder / match[1])

    def set_aside(self, step: int) -> Path:
        """Frees a damaged checkpoint's name without deleting it."""
        return storage.set_aside(self.path(step), f"damaged-{step}-")
