"""Declaring a module's weights from a table, and their initial values."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.core import Scope
from flax.errors import ScopeParamShapeError
from jax import Array
from jax.nn.initializers import Initializer
from jax.typing import DTypeLike

Variables = Mapping[str, Any]  # Flax's: "params", and any other collections.
Weights = Mapping[str, Any]  # Arrays by name, nested as the table that declared them.


class Weight(NamedTuple):
    initialise: Initializer
    shape: tuple[int, ...]


def declare(module: nn.Module, table: Mapping[str, Any]) -> Weights:
    """The parameters that a nested table of `Weight`s describes, as `module.param` would give them.

    `module.param` traces its initialiser on every call, which for a deep model is most of the tracing.
    """

    def within(scope: Scope, table: Mapping[str, Any]) -> Weights:
        return {
            name: _weight(scope, name, entry)
            if isinstance(entry, Weight)
            else within(scope.push(name), entry)
            for name, entry in table.items()
        }

    assert module.scope is not None
    return within(module.scope, table)


def _weight(scope: Scope, name: str, weight: Weight) -> Any:
    if not scope.has_variable("params", name):
        return scope.param(name, weight.initialise, weight.shape)
    value = nn.unbox(scope.get_variable("params", name))
    if value.shape != weight.shape:
        raise ScopeParamShapeError(name, scope.path_text, value.shape, weight.shape)
    return value


def constant(value: float, *shape: int) -> Weight:
    return Weight(nn.initializers.constant(value), shape)


def norm_weights(channels: int) -> dict[str, Weight]:
    return {"scale": constant(1, channels), "bias": constant(0, channels)}


def uniform_by_fan_in(fan_in: int) -> Initializer:
    """PyTorch's default for a convolution's kernel and bias."""
    bound = 1 / math.sqrt(fan_in)

    def initialise(key: Array, shape: tuple[int, ...], dtype: DTypeLike = jnp.float32) -> Array:
        return jax.random.uniform(key, shape, dtype, -bound, bound)

    return initialise  # type: ignore[return-value]


def normal_by_fan_out(fan_out: int) -> Initializer:
    return nn.initializers.normal(math.sqrt(2 / fan_out))
