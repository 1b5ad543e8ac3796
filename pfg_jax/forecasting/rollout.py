"""Any horizon from any model, by feeding its forecasts back."""

from collections.abc import Callable
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float

from pfg_jax.errors import InputError
from pfg_jax.forecasting.contract import Pass, collections_of, forecast_pass, takes_keys, training_pass
from pfg_jax.forecasting.tiling import in_tiles
from pfg_jax.limits import check_horizon
from pfg_jax.models.ahead import Ahead
from pfg_jax.models.drop_path import keys_for
from pfg_jax.models.layers import Video
from pfg_jax.models.weights import Variables
from pfg_jax.ops import chunks

# From the newest frames, what is known ahead of them, the collections and the number of the pass.
Predict = Callable[[Array, Ahead | None, Variables, Any], Pass]


def _for_pass(ahead: Ahead | None, first: Any, count: int) -> Ahead | None:
    """`count` times from the `first`. The last one is repeated if they run out."""
    if ahead is None:
        return None
    timed = jax.tree.map(
        lambda x: jnp.take(x, first + jnp.arange(count), 1, mode="clip"), ahead._replace(static=None)
    )
    return timed._replace(static=ahead.static)


def as_input(model: nn.Module, future: Array, window: Array, known: Array | None) -> Array:
    """With all channels. Those that are not forecast take their `known` values, or else keep their newest."""
    targets, known_channels = getattr(model, "target_channels", None), getattr(model, "known_channels", ())
    if targets is None:
        return future
    if len(targets) == window.shape[-1]:
        return future[..., np.argsort(targets)]
    frames = jnp.repeat(window[:, -1:], future.shape[1], 1).at[..., list(targets)].set(future)
    if known is None or not known_channels:
        return frames
    return frames.at[..., list(known_channels)].set(known[:, : future.shape[1]])


def _feed_back(
    model: nn.Module,
    predict: Predict,
    past: Array,
    ahead: Ahead | None,
    collections: Variables,
    horizon: int,
    most_unrolled: int,
) -> Pass:
    """Calls `predict` on the newest frames until `horizon` are forecast. Monitors the first pass."""
    check_horizon(horizon)
    past = jnp.asarray(past, jnp.float32)
    predict = jax.jit(predict)  # Traced once, for its shape and for every pass.
    times = past.shape[1] + getattr(model, "out_frames", horizon)
    shape = jax.eval_shape(predict, past, _for_pass(ahead, 0, times), collections, 0).future.shape
    frames_per_pass, channels = shape[1], shape[4]
    passes = -(-horizon // frames_per_pass)
    if passes > 1 and channels != len(getattr(model, "target_channels", None) or range(past.shape[-1])):
        raise InputError(
            f"cannot forecast {horizon} frames: the model gives {frames_per_pass} at a time, with {channels} "
            f"of the {past.shape[-1]} channels that it needs as input, so they cannot be fed back"
        )

    def advance(carried: tuple[Array, Variables], index: Any) -> tuple[Any, Any]:
        (window, collections), own = carried, _for_pass(ahead, index * frames_per_pass, times)
        future, collections, monitored = predict(window, own, collections, index)
        if passes > 1:
            known = None if own is None or own.known is None else own.known[:, past.shape[1] :]
            window = jnp.concatenate([window, as_input(model, future, window, known)], 1)[:, -past.shape[1] :]
        return (window, collections), (future, monitored)

    if passes > most_unrolled:
        (_, collections), (futures, monitored) = lax.scan(advance, (past, collections), jnp.arange(passes))
        future = lax.collapse(futures.swapaxes(0, 1), 1, 3)
        return Pass(future[:, :horizon], collections, jax.tree.map(lambda x: x[0], monitored))
    carried, results = (past, collections), []
    for index in range(passes):
        carried, result = advance(carried, index)
        results.append(result)
    return Pass(jnp.concatenate([future for future, _ in results], 1)[:, :horizon], carried[1], results[0][1])


def training_rollout(
    model: nn.Module,
    variables: Variables,
    past: Video,
    horizon: int,
    keys: Array,
    axis_name: str | None = None,
    ahead: Ahead | None = None,
) -> Pass:
    """In training mode, with the collections that result and the values that the model wants logged."""

    def predict(window: Array, ahead: Ahead | None, collections: Variables, index: Any) -> Pass:
        return training_pass(
            model, {**variables, **collections}, window, ahead, keys_for(keys, index), axis_name
        )

    most_unrolled = chunks.most_unrolled_passes(plain_gradients=not takes_keys(model))
    return _feed_back(model, predict, past, ahead, collections_of(variables), horizon, most_unrolled)


@partial(jax.jit, static_argnames=("model", "horizon", "tile"))
def rollout(
    model: nn.Module,
    variables: Variables,
    past: Video,
    horizon: int,
    *,
    keys: Array | None = None,
    tile: tuple[int, int] | None = None,
    ahead: Ahead | None = None,
) -> Float[Array, "B horizon H W targets"]:
    """Forecasts any number of frames, feeding the model's own forecasts back.

    Args:
        model: Any Flax module that maps frames to the next ones.
        variables: Its "params" and other collections.
        past: [batch, time, height, width, channels], on the model's own scale.
        horizon: The number of frames to forecast.
        keys: One random key for each clip. They put the model in training mode, so DropPath is on.
        tile: Frames larger than this (height, width) go in overlapping tiles.
        ahead: Inputs known ahead, over the past and the horizon, for a model that takes them.
    """
    if keys is not None:
        if tile is not None:
            raise ValueError("tiles are for forecasting, and keys for training: give only one")
        return training_rollout(model, variables, past, horizon, keys, ahead=ahead).future

    whole = partial(forecast_pass, model, variables)

    def predict(window: Array, ahead: Ahead | None, _collections: Variables, _index: Any) -> Pass:
        return Pass(whole(window, ahead) if tile is None else in_tiles(whole, window, tile), {}, {})

    return _feed_back(model, predict, past, ahead, {}, horizon, chunks.most_unrolled_passes()).future
