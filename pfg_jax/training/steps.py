"""The training state and steps: pure functions, for `jax.jit`, `jax.shard_map` or `jax.pmap`.

Frames are on the model's own scale. NaN in `future` marks a value that is left out of the loss.
"""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from flax import struct
from jax import Array, lax
from jaxtyping import Float

from pfg_jax import losses
from pfg_jax.errors import InputError
from pfg_jax.forecasting.contract import collections_of, initial_variables, takes_keys
from pfg_jax.forecasting.rollout import rollout, training_rollout
from pfg_jax.models.ahead import Ahead
from pfg_jax.models.layers import Video
from pfg_jax.models.weights import Variables
from pfg_jax.ops import chunks
from pfg_jax.ops.backend import varying_alike

Future = Float[Array, "B frames H W targets"]
EVAL_LOSSES = ("mse", "mae", "charbonnier")


class TrainState(struct.PyTreeNode):
    step: Array
    params: Any
    opt_state: Any
    key_data: Array  # Never changes: each draw folds in the step and the clip's row in the whole batch.
    model: nn.Module = struct.field(pytree_node=False)
    optimizer: optax.GradientTransformation = struct.field(pytree_node=False)
    collections: Variables = struct.field(default_factory=dict)  # Beside "params", such as "batch_stats".
    average: Variables | None = None
    average_decay: float | None = struct.field(pytree_node=False, default=None)

    @property
    def latest_variables(self) -> Variables:
        return {"params": self.params, **self.collections}

    @property
    def variables(self) -> Variables:
        """Those to forecast with: the moving average, if one is kept."""
        return self.latest_variables if self.average is None else self.average


def create_state(
    model: nn.Module,
    optimizer: optax.GradientTransformation,
    key: Array,
    past: Any,
    params: Any = None,
    *,
    collections: Variables | None = None,
    average_decay: float | None = None,
) -> TrainState:
    """The state at step 0.

    Args:
        model: Any Flax module that maps frames to the next ones.
        optimizer: Any optax optimiser.
        key: For the initial weights, and for every random draw of training.
        past: Past frames, [batch, time, height, width, channels]. Only their shape counts.
        params: Weights to start from, instead of fresh ones.
        collections: The model's other collections, such as "batch_stats", instead of fresh ones.
        average_decay: If given, `state.variables` is a moving average with this decay.
    """
    init_key, train_key = jax.random.split(key)

    def fresh() -> Variables:
        return initial_variables(model, init_key, past.shape[1:])

    if params is None or (collections is None and collections_of(jax.eval_shape(fresh))):
        variables = fresh()
        params = variables["params"] if params is None else params
        collections = variables if collections is None else collections
    state = TrainState(
        jnp.zeros((), jnp.int32),
        params,
        jax.jit(optimizer.init)(params),
        jax.random.key_data(train_key),
        model,
        optimizer,
        collections_of(collections or {}),
    )
    if average_decay is None:
        return state
    # A copy, since a step that donates its state must not be given one buffer twice.
    return state.replace(average=jax.tree.map(jnp.array, state.latest_variables), average_decay=average_decay)


def _over_devices(tree: Any, axis_name: str | None) -> Any:
    return tree if axis_name is None else lax.psum(tree, axis_name)


def _check_shapes(forecast: Array, future: Array) -> None:
    if forecast.shape != future.shape:
        raise ValueError(f"the model forecasts {forecast.shape}, but future has shape {future.shape}")


def check_micro_batch(micro_batch: int | None, clips: int, collections: Variables) -> None:
    if collections and micro_batch is not None and micro_batch < clips:
        raise InputError(
            f"micro_batch would change the result, since the model keeps {', '.join(collections)} of the "
            "whole batch; leave it out, and use a smaller batch or model.remat"
        )


def train_step(
    state: TrainState,
    past: Video,
    future: Future,
    *,
    loss: str | losses.Loss = "mse",
    micro_batch: int | None = None,
    axis_name: str | None = None,
    ahead: Ahead | None = None,
) -> tuple[TrainState, dict[str, Array]]:
    """One update, and the loss before it with whatever else the model wants logged.

    Args:
        state: From `create_state` or from the step before.
        past: The model's input, which must be finite unless the model takes missing values.
        future: The target. Its length is the horizon, and NaN in it is left out of the loss.
        loss: A registered name, or a function of (prediction, target) with a value for each element.
        micro_batch: How many clips go through the model at a time, which does not change the result. The
            default is the fastest. A model with batch statistics takes the whole batch.
        axis_name: Under `shard_map` or `pmap`, the axis along which each device has its rows of the batch.
        ahead: Inputs known ahead, for a model that takes them.
    """
    check_micro_batch(micro_batch, len(past), state.collections)
    rows = jnp.arange(len(past)) + (0 if axis_name is None else lax.axis_index(axis_name) * len(past))
    step_key = jax.random.fold_in(jax.random.wrap_key_data(state.key_data), state.step)
    present = jnp.sum(~jnp.isnan(future), (1, 2, 3, 4), jnp.float32)
    values, clips = (
        jnp.maximum(total, 1) for total in _over_devices((present.sum(), (present > 0).sum()), axis_name)
    )

    def share_of_loss(params: Any, past: Array, future: Array, rows: Array, ahead: Any) -> tuple[Array, Any]:
        keys = jax.vmap(jax.random.fold_in, (None, 0))(step_key, rows)
        variables = {"params": params, **state.collections}
        result = training_rollout(state.model, variables, past, future.shape[1], keys, axis_name, ahead)
        _check_shapes(result.future, future)
        share = losses.where_present(loss, result.future, future).sum() / values
        is_real = ~jnp.isnan(future).all((1, 2, 3, 4))
        monitored = {name: jnp.sum(each * is_real) / clips for name, each in result.monitored.items()}
        return share, ({"loss": share} | monitored, result.collections)

    # Marked as this device's own, or shard_map would sum their gradients once more by itself.
    own_params = jax.tree.map(lambda weights: varying_alike(weights, past)[0], state.params)

    def gradients(batch: tuple[Any, ...]) -> Any:
        return jax.grad(share_of_loss, has_aux=True)(own_params, *batch)

    takes_parts = takes_keys(state.model) and not state.collections
    size = micro_batch or (chunks.clips_per_pass(len(past)) if takes_parts else len(past))
    grads, (logged, collections) = _accumulate(gradients, past, future, rows, ahead, size)
    grads, logged = _over_devices((grads, logged), axis_name)
    updates, opt_state = state.optimizer.update(grads, state.opt_state, state.params)
    params = optax.apply_updates(state.params, updates)
    moved = state.replace(step=state.step + 1, params=params, opt_state=opt_state, collections=collections)
    return _averaged(moved), logged


def _averaged(state: TrainState) -> TrainState:
    if state.average is None or state.average_decay is None:
        return state
    # It forgets faster at first, or the initial weights would linger.
    decay = jnp.minimum(state.average_decay, state.step / (state.step + 9))

    def moved(old: Array, new: Array) -> Array:
        is_float = jnp.issubdtype(new.dtype, jnp.floating)
        return (new + decay * (old - new)).astype(new.dtype) if is_float else new

    return state.replace(average=jax.tree.map(moved, state.average, state.latest_variables))


def _accumulate(function: Any, past: Array, future: Array, rows: Array, ahead: Any, size: int) -> Any:
    """The sum of `function` over micro-batches. The last is filled with clips whose future is missing."""
    if size >= len(past):
        return function((past, future, rows, ahead))

    def in_parts(x: Array, fill: float) -> Array:
        margins = [(0, -len(x) % size)] + [(0, 0)] * (x.ndim - 1)
        return jnp.pad(x, margins, constant_values=fill).reshape(-1, size, *x.shape[1:])

    past, rows, ahead = jax.tree.map(lambda x: in_parts(x, 0), (past, rows, ahead))
    parts = past, in_parts(future.astype(jnp.float32), jnp.nan), rows, ahead
    function = jax.jit(function)  # Traced once, for its shape and for the loop.
    shapes = jax.eval_shape(function, jax.tree.map(lambda part: part[0], parts))
    zeros = jax.tree.map(lambda x: varying_alike(jnp.zeros(x.shape, x.dtype), past)[0], shapes)
    return lax.scan(lambda total, part: (jax.tree.map(jnp.add, total, function(part)), None), zeros, parts)[0]


def eval_step(
    state: TrainState,
    past: Video,
    future: Future,
    *,
    axis_name: str | None = None,
    ahead: Ahead | None = None,
) -> dict[str, Array]:
    """`mse`, `mae` and `charbonnier` of `state.variables`, and the `count` of values that they average.

    Args:
        state: Its model runs outside training mode.
        past: The model's input.
        future: The target. NaN in it is left out.
        axis_name: As for `train_step`; the means are then those of the whole batch.
        ahead: As for `train_step`.
    """
    forecast = rollout(state.model, state.variables, past, future.shape[1], ahead=ahead)
    _check_shapes(forecast, future)
    sums = {name: losses.where_present(name, forecast, future).sum() for name in EVAL_LOSSES}
    sums, count = _over_devices((sums, jnp.sum(~jnp.isnan(future), dtype=jnp.float32)), axis_name)
    return {name: total / jnp.maximum(count, 1) for name, total in sums.items()} | {"count": count}
