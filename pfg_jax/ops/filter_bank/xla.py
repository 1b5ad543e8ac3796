"""The filter bank in plain XLA, for every device."""

from typing import NamedTuple

from jax import Array

from pfg_jax.ops.planar import Planar, depthwise
from pfg_jax.ops.separable import separable_planar


class Filter(NamedTuple):
    """The response is vertical(horizontal(x)) + center(x)."""

    horizontal: Array  # [thickness, size, C]
    vertical: Array  # [size, thickness, C]
    center: Array  # [center_size, center_size, C]


def compute(x: Planar, filters: list[Filter]) -> list[Planar]:
    return [
        (separable_planar(x, each.horizontal, each.vertical) + depthwise(x, each.center)).astype(x.dtype)
        for each in filters
    ]
