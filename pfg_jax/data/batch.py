"""The batch: what goes from the data to a device."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

PADDING = -1


class Batch(NamedTuple):
    """Each field has one entry for each row, or is None. On a device they are JAX arrays."""

    frames: Any  # [rows, in + out, H, W, C]: uint8, or float32 with NaN where a value is missing
    indices: Any  # Each row's window, or PADDING for a row that only fills the batch.
    clock: Any = None  # As `Context.clock` gives it.
    maps: Any = None  # The context's, cropped and mirrored as the frames are.
    other: Any = None  # [rows, out, H, W, targets]: someone else's forecast

    @classmethod
    def of_rows(cls, rows: Sequence["Batch"]) -> "Batch":
        return cls(*(None if field[0] is None else np.stack(field) for field in zip(*rows, strict=True)))

    def rows(self, chosen: slice) -> "Batch":
        return Batch(*(None if field is None else field[chosen] for field in self))

    def padded(self, rows: int) -> "Batch":
        spare = rows - len(self.indices)
        if not spare:
            return self
        fields = (None if x is None else np.pad(x, [(0, spare)] + [(0, 0)] * (x.ndim - 1)) for x in self)
        return Batch(*fields)._replace(indices=np.pad(self.indices, (0, spare), constant_values=PADDING))
