"""DropPath: leaving a block's residual paths out at random, clip by clip."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float


def clip_keys(model: nn.Module, keys: Array | None, clips: int, train: bool) -> Array | None:
    """The keys that were given; failing those, in training, one for each clip from the dropout stream."""
    if keys is None and train and model.has_rng("dropout"):
        return jax.random.split(model.make_rng("dropout"), clips)
    return keys


@jax.jit
def keys_for(keys: Array | None, number: Array | int) -> Array | None:
    """Each clip's key for one of several draws."""
    return None if keys is None else jax.vmap(jax.random.fold_in, (0, None))(keys, number)


def kept_paths(keys: Array | None, rate: float) -> Float[Array, "2 #N"]:
    """The factor on each of a block's two paths, for each clip. Its mean is one."""
    return jnp.ones((2, 1)) if keys is None or not rate else _draw(keys, 1 - rate)


@jax.jit
def _draw(keys: Array, keep: Array | float) -> Array:
    return jax.vmap(lambda key: jax.random.bernoulli(key, keep, (2,)), out_axes=1)(keys) / keep
