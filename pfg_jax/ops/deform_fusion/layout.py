"""The sizes and the channel grouping of a deformable convolution, shared by both of its versions."""

import math
from typing import NamedTuple

from jax import Array
from jaxtyping import Float

Pair = tuple[int, int]


class Geometry(NamedTuple):
    strides: Pair = (1, 1)
    padding: Pair = (1, 1)
    dilation: Pair = (1, 1)


class OffsetHead(NamedTuple):
    """How a network's raw output encodes offsets and masks.

    Its first channels are the offsets, before magnitude * tanh and the flow. Any others are mask logits.
    """

    magnitude: float
    has_mask: bool


class Grouping(NamedTuple):
    """A unit is a run of input channels that share both their offsets and their output channels."""

    taps: int
    weight_groups: int
    offset_groups: int
    units: int
    unit_inputs: int
    unit_outputs: int


def infer_grouping(x: Array, kernel: Array, offsets: Array, head: OffsetHead | None) -> Grouping:
    taps = math.prod(kernel.shape[:2])
    weight_groups = x.shape[3] // kernel.shape[2]
    offset_groups = offsets.shape[3] // (taps * (3 if head and head.has_mask else 2))
    units = math.lcm(weight_groups, offset_groups)
    unit_outputs = kernel.shape[3] // weight_groups
    return Grouping(taps, weight_groups, offset_groups, units, x.shape[3] // units, unit_outputs)


def split_kernel(kernel: Array, grouping: Grouping) -> Float[Array, "taps units inputs outputs"]:
    by_group = kernel.reshape(grouping.taps, -1, grouping.weight_groups, grouping.unit_outputs).swapaxes(1, 2)
    return by_group.reshape(grouping.taps, grouping.units, grouping.unit_inputs, grouping.unit_outputs)
