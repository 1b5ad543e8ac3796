"""Data in memory as a source: one object, or a dict of them under train, val and test."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pfg_jax.data.clips import Clip
from pfg_jax.data.discovery.opening import finished
from pfg_jax.data.info import DataInfo
from pfg_jax.data.meaning import Meaning, fullest
from pfg_jax.data.options import DataOptions
from pfg_jax.data.readers.memory import is_labelled, memory_clips
from pfg_jax.data.readers.request import Request
from pfg_jax.data.readers.split_names import SPLITS
from pfg_jax.data.sources import recordings
from pfg_jax.data.sources.source import Source, Splits
from pfg_jax.data.windows import Split
from pfg_jax.errors import InputError

LABEL = "data"


def open_in_memory(data: Any, label: str, request: Request, like: Meaning | None = None) -> list[Clip]:
    return finished(memory_clips(data, Path(label), request), Path(label), request, like)


@dataclasses.dataclass(frozen=True, eq=False)
class Arrays(Source):
    data: Any
    holds_out = True

    def label(self, options: DataOptions) -> str:
        return LABEL

    def _parts(self) -> dict[str, tuple[Any, str]]:
        """Each split that was given, and what to call it."""
        if not isinstance(self.data, Mapping) or is_labelled(self.data):
            return {"train": (self.data, LABEL)}
        if not self.data or not set(self.data) <= set(SPLITS):
            raise InputError(
                f"{LABEL}: a dict's keys must be among {', '.join(SPLITS)}, not {list(self.data)}"
            )
        return {name: (part, f"{LABEL}[{name!r}]") for name, part in self.data.items()}

    def open_splits(self, options: DataOptions, info: DataInfo | None = None) -> Splits:
        parts, request = self._parts(), Request(options, info)
        if "train" not in parts:
            raise InputError(f"{LABEL}: the dict has no 'train'")
        clips = {"train": open_in_memory(*parts["train"], request)}
        like = fullest(clip.meaning for clip in clips["train"])
        clips |= {
            name: open_in_memory(*part, request, like) for name, part in parts.items() if name != "train"
        }
        return recordings.split(clips, {name: label for name, (_, label) in parts.items()}, options, [])

    def open_test(self, options: DataOptions, info: DataInfo) -> Split:
        return self.open_splits(options, info).test

    def open_given(self, options: DataOptions, info: DataInfo | None) -> Split:
        parts = self._parts()
        if list(parts) != ["train"] and "test" not in parts:
            raise InputError(f"{LABEL}: the dict has no 'test'")
        data, label = parts.get("test") or parts["train"]
        clips = open_in_memory(data, label, Request.for_run(options, info))
        return recordings.everything(clips, label, options, info)
