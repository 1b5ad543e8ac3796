"""The source: wherever windows come from, be it files, arrays, a prepared set or a benchmark."""

import abc
import dataclasses
from typing import Any

from pfg_jax.data.info import DataInfo, Range
from pfg_jax.data.meaning import Meaning
from pfg_jax.data.options import DataOptions
from pfg_jax.data.windows import Split


@dataclasses.dataclass(frozen=True)
class Splits:
    """What a source gives, before any scaling is fitted."""

    train: Split
    val: Split
    test: Split
    understood: list[str]  # lines for the user
    bytes_to_unit: bool = False
    # As in DataInfo:
    meaning: Meaning | None = Meaning()
    cadence: float | None = None
    frame_rates: Range | None = None
    positions: dict[str, list[list[Any]]] = dataclasses.field(default_factory=dict)
    periods: dict[str, list[list[float]]] = dataclasses.field(default_factory=dict)
    reading: dict[str, Any] = dataclasses.field(default_factory=dict)

    def named(self) -> dict[str, Split]:
        return {"train": self.train, "val": self.val, "test": self.test}


class Source(abc.ABC):
    """Where it lies is in the options that each method gets."""

    frame_shape: tuple[int, int, int] | None = None  # If that is known without any file at hand.
    # A protocol fixes the test set, whose file may be fetched after training. So it has no fingerprint.
    is_published: bool = False
    is_generated: bool = False  # Its clips are made afresh every epoch.
    # It reads `val_path` and `test_path` itself, and checks its test split against the run's fingerprint.
    holds_out: bool = False

    def label(self, options: DataOptions) -> str:
        """What to call it in a message."""
        return options.path or options.name

    @abc.abstractmethod
    def open_splits(self, options: DataOptions, info: DataInfo | None = None) -> Splits:
        """`info` is that of a run which was already trained on it."""

    @abc.abstractmethod
    def open_test(self, options: DataOptions, info: DataInfo) -> Split:
        """The test split of the run that `info` describes. Needs none of the training files."""

    @abc.abstractmethod
    def open_given(self, options: DataOptions, info: DataInfo | None) -> Split:
        """What is scored when a user names this source as test data: as a rule, all of it."""

    def download(self, options: DataOptions) -> list[str]:
        """Fetches what is absent and may be fetched; returns lines for the user."""
        return []
