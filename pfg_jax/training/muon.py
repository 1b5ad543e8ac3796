"""`optax.contrib.muon`, with matrices of one shape orthogonalised together, and in a narrow type."""

import collections
import math
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import DTypeLike

from pfg_jax.ops.backend import compute_dtype
from pfg_jax.ops.packing import is_matrix

MOMENTUM = 0.95
UPDATE_SIZE = 0.2  # Adam's usual root mean square, so that one rate serves the matrices and the rest.


def _orthogonalised(matrices: list[Array], dtype: DTypeLike | None) -> list[Array]:
    stack = jnp.stack(
        [matrix.reshape(-1, matrix.shape[-1]).astype(compute_dtype(dtype)) for matrix in matrices]
    )
    # Without momentum, optax's transform is just its Newton-Schulz iteration.
    axes = optax.contrib.MuonDimensionNumbers(reduction_axis=1, output_axis=2)
    iterate = optax.contrib.scale_by_muon(beta=0.0, nesterov=False, weight_dimension_numbers=axes)
    stack, _ = iterate.update(stack, iterate.init(stack))
    size = UPDATE_SIZE * math.sqrt(max(stack.shape[1:]))
    return [size * new.reshape(old.shape).astype(old.dtype) for new, old in zip(stack, matrices, strict=True)]


def _by_shape(tree: Any, dtype: DTypeLike | None) -> Any:
    leaves, structure = jax.tree.flatten(tree)
    groups = collections.defaultdict(list)
    for leaf in leaves:
        groups[leaf.shape].append(leaf)
    results = {shape: iter(_orthogonalised(members, dtype)) for shape, members in groups.items()}
    return jax.tree.unflatten(structure, [next(results[leaf.shape]) for leaf in leaves])


def _update(dtype: DTypeLike | None, gradients: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
    """Nesterov's momentum as optax has it. That stays float32, which optax's own update cannot do."""
    count = optax.safe_increment(state.count)
    momentum = optax.tree.update_moment(gradients, state.mu, MOMENTUM, 1)
    ahead = optax.tree.update_moment(
        optax.tree.bias_correction(gradients, MOMENTUM, count),
        optax.tree.bias_correction(momentum, MOMENTUM, count + 1),
        MOMENTUM,
        1,
    )
    return _by_shape(ahead, dtype), state._replace(count=count, mu=momentum)


def muon(rate: optax.Schedule, weight_decay: float, dtype: DTypeLike | None) -> optax.GradientTransformation:
    """Depthwise and small weights are left to Adam."""
    on_matrices = optax.chain(
        optax.GradientTransformation(optax.contrib.scale_by_muon().init, partial(_update, dtype)),
        optax.add_decayed_weights(weight_decay),
        optax.scale_by_learning_rate(rate),
    )
    return optax.partition(
        {"muon": on_matrices, "adam": optax.adamw(rate, weight_decay=0.0, nesterov=True)},
        lambda params: jax.tree.map(lambda weights: "muon" if is_matrix(weights) else "adam", params),
    )
