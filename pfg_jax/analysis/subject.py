"""What an analysis looks at: one pass of a trained model over one clip."""

import dataclasses
from typing import Any

import numpy as np

from pfg_jax.reporting.drawing import Palette


@dataclasses.dataclass(frozen=True)
class Subject:
    model: Any
    params: Any
    intermediates: Any
    past: np.ndarray  # [T, H, W, C], in units.
    palette: Palette
    spectrum: np.ndarray | None  # The user's signal power, from frequency 0 to pi.

    def backdrop(self, axes: Any, title: str = "", frame: int = -1) -> None:
        """A past frame in grey, for coloured marks to stand out on."""
        dataclasses.replace(self.palette, colours="gray").show(axes, self.past[frame, ..., 0], title)

    def at_frame_size(self, values: np.ndarray, stride: int) -> np.ndarray:
        """A map that has `stride` times fewer pixels a side, enlarged and without the model's padding."""
        return values.repeat(stride, 0).repeat(stride, 1)[: self.past.shape[1], : self.past.shape[2]]
