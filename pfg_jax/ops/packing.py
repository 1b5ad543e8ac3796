"""Weights made ready for many forecasts on an accelerator: cast once, and with few arguments to pass."""

import dataclasses
import math
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from pfg_jax.ops.backend import on_cpu

SMALLEST_MATRIX_SIDE = 32
# A GPU's convolutions read their kernels with the outputs first, and would transpose them on every call.
OUTPUTS_FIRST, OUTPUTS_LAST = (3, 0, 1, 2), (1, 2, 3, 0)


def is_matrix(weights: Any) -> bool:
    """A dense 1x1 or k x k kernel that is not tiny. Depthwise kernels have three axes."""
    if weights.ndim not in (2, 4):
        return False
    return min(math.prod(weights.shape[:-1]), weights.shape[-1]) >= SMALLEST_MATRIX_SIDE


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Packed:
    """A tree of arrays, with the small ones joined. Call `unpacked` inside `jit`.

    Matrices stay apart: a library reads those, and cutting each out of a buffer would be a launch of its own.
    """

    apart: list[Any]
    joined: Any
    structure: Any = dataclasses.field(metadata={"static": True})
    shapes: tuple[tuple[int, ...] | None, ...] = dataclasses.field(metadata={"static": True})  # If joined.
    outputs_first: bool = dataclasses.field(metadata={"static": True})

    def unpacked(self) -> Any:
        apart, leaves, end = iter(self.apart), list[Array](), 0
        for shape in self.shapes:
            if shape is None:
                leaf = next(apart)
                leaves.append(leaf.transpose(OUTPUTS_LAST) if self.outputs_first and leaf.ndim == 4 else leaf)
            else:
                start, end = end, end + math.prod(shape)
                leaves.append(self.joined[start:end].reshape(shape))
        return jax.tree.unflatten(self.structure, leaves)


def pack(tree: Any, matrix_dtype: DTypeLike | None) -> Packed:
    """Packs on the host. Give `matrix_dtype` only for a model that casts all its matrices to it anyway."""
    leaves, structure = jax.tree.flatten(jax.device_get(tree))
    if on_cpu():  # There, cutting the buffer up again would cost more than the arguments do.
        return Packed(leaves, None, structure, (None,) * len(leaves), outputs_first=False)
    apart, small, shapes = [], [np.zeros(0, np.float32)], []
    for leaf in leaves:
        joins = leaf.dtype == np.float32 and not is_matrix(leaf)
        shapes.append(leaf.shape if joins else None)
        if joins:
            small.append(leaf.ravel())
        else:
            leaf = leaf.astype(matrix_dtype) if matrix_dtype is not None and is_matrix(leaf) else leaf
            apart.append(leaf.transpose(OUTPUTS_FIRST) if leaf.ndim == 4 else leaf)
    return Packed(apart, np.concatenate(small), structure, tuple(shapes), outputs_first=True)
