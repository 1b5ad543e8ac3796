"""A published set as a source."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

from pfg_jax.data.info import DataInfo
from pfg_jax.data.options import DataOptions
from pfg_jax.data.sources.source import Source, Splits
from pfg_jax.data.windows import Split
from pfg_jax.staging import staged


@dataclasses.dataclass(frozen=True)
class Benchmark(Source):
    holds: Callable[[Path], bool]  # Whether a path has this set's layout.
    fetch: Callable[[DataOptions], str]  # Downloads what is absent and may be fetched; returns a line.
    splits: Callable[[DataOptions], Splits]
    test: Callable[[DataOptions, bool], Split]  # If told to, it takes all of a folder that has no test set.
    frame_shape: tuple[int, int, int] | None = None
    is_generated: bool = False
    is_published: bool = True

    def open_splits(self, options: DataOptions, info: DataInfo | None = None) -> Splits:
        return self.splits(options)

    def open_test(self, options: DataOptions, info: DataInfo) -> Split:
        return self.test(options, False)

    def open_given(self, options: DataOptions, info: DataInfo | None) -> Split:
        return self.test(options, True)

    def download(self, options: DataOptions) -> list[str]:
        if options.path and not Path(options.path).exists():
            with staged(Path(options.path)) as folder:
                folder.mkdir()
        return [self.fetch(options)]
