"""How any Flax module is initialised and called as a model.

A model maps [B, T, H, W, C] to one or more next frames. It may take `train`, draw from the dropout stream,
and keep collections beside its parameters. Ours also take `keys`, one random key for each clip.
"""

import inspect
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array, lax

from pfg_jax.errors import InputError
from pfg_jax.models.ahead import Ahead
from pfg_jax.models.batch_axes import clips_along
from pfg_jax.models.weights import Variables
from pfg_jax.ops import chunks
from pfg_jax.ops.backend import compute_dtype

CLIP_AXIS = "pfg_clip"
MONITORED = "monitored"  # A model sows one value for each clip into this, and the mean is logged.
NOT_STATE = ("params", MONITORED, "intermediates")


class Pass(NamedTuple):
    future: Array
    collections: Variables  # As they stand afterwards.
    monitored: dict[str, Array]


def _takes(model: nn.Module, argument: str) -> bool:
    return argument in inspect.signature(model.__call__).parameters


def takes_keys(model: nn.Module) -> bool:
    """Such a model keeps its clips' random draws apart by itself, and its gradients are fast inside loops."""
    return _takes(model, "keys")


def takes_ahead(model: nn.Module) -> bool:
    return _takes(model, "ahead")


def needs_tiles(model: nn.Module) -> bool:
    """Unless it says otherwise, a model is trusted only at the frame size that it trained on."""
    return getattr(model, "pools_over_frame", True) and not takes_ahead(model)


def compute_type(model: nn.Module) -> jnp.dtype | None:
    """The type to which it casts all its matrices, if it says that it does."""
    return compute_dtype(model.dtype) if getattr(model, "mixed_precision", False) else None


def collections_of(variables: Variables) -> dict[str, Any]:
    """What training changes without a gradient, such as running statistics."""
    return {name: values for name, values in variables.items() if name not in NOT_STATE}


def _mode(model: nn.Module, train: bool) -> dict[str, Any]:
    return {"train": train} if _takes(model, "train") else {}


def initial_variables(model: nn.Module, key: Array, clip_shape: tuple[int, ...]) -> Variables:
    """Fresh variables for clips of [T, H, W, C]."""
    streams, mode = {"params": key, "dropout": jax.random.fold_in(key, 1)}, _mode(model, True)
    if takes_keys(model):
        # Under jit, XLA would compile a random generator for every weight, not for every shape.
        past = jax.ShapeDtypeStruct((1, *clip_shape), jnp.float32)
        variables = model.lazy_init(streams, past, **mode)
    else:
        variables = jax.jit(lambda: model.init(streams, jnp.zeros((1, *clip_shape)), **mode))()
    variables = nn.unbox(variables)
    return {"params": variables.get("params", {}), **collections_of(variables)}


def _call(
    model: nn.Module, variables: Variables, past: Array, ahead: Ahead | None, train: bool, **arguments: Any
) -> Pass:
    arguments |= {"ahead": ahead} if takes_ahead(model) else {}
    state = collections_of(variables)
    mutable = [MONITORED, *(state if train else ())]
    future, changed = model.apply(variables, past, **_mode(model, train), **arguments, mutable=mutable)
    shape: tuple[int, ...] = getattr(future, "shape", ())
    if len(shape) != 5 or (shape[0], *shape[2:4]) != (past.shape[0], *past.shape[2:4]) or not shape[1]:
        raise InputError(
            f"{type(model).__name__} must map [batch, time, height, width, channels] to frames of the same "
            f"size with a time axis, but for {past.shape} it gives {shape or type(future).__name__}"
        )
    sown = jax.tree.leaves_with_path(changed.get(MONITORED, {}), is_leaf=lambda x: isinstance(x, tuple))
    monitored = {jax.tree_util.keystr(path, simple=True, separator="/"): values[0] for path, values in sown}
    return Pass(future.astype(jnp.float32), collections_of(changed) if train else {}, monitored)


def _clip_by_clip(
    model: nn.Module, variables: Variables, past: Array, ahead: Ahead | None, keys: Array | None
) -> Pass:
    """For a pass that changes no collection."""

    def call(past: Array, ahead: Ahead | None, keys: Array | None) -> Pass:
        given = {"keys": keys} if takes_keys(model) else {}
        return _call(model, variables, past, ahead, keys is not None, **given)

    if past.ndim != 5 or chunks.clips_per_pass(len(past)) >= len(past):
        return call(past, ahead, keys)
    results = lax.map(lambda one: call(*one), jax.tree.map(lambda x: x[:, None], (past, ahead, keys)))
    return jax.tree.map(lambda x: x.reshape(len(past), *x.shape[2:]), results)


def _under_vmap(
    model: nn.Module,
    variables: Variables,
    past: Array,
    ahead: Ahead | None,
    keys: Array,
    axis_name: str | None,
) -> Pass:
    """Each clip has a dropout stream of its own, so its draws do not depend on how the batch is split."""
    if "batch_stats" in variables and jax.typeof(past).manual_axis_type.varying:
        raise InputError("JAX cannot check an nn.BatchNorm across clips; call shard_map with check_vma=False")

    def one_clip(clip: Array, ahead: Ahead | None, key: Array) -> Pass:
        with clips_along(CLIP_AXIS, axis_name):
            return _call(
                model,
                variables,
                clip[None],
                jax.tree.map(lambda x: x[None], ahead),
                True,
                rngs={"dropout": key},
            )

    future, collections, monitored = jax.vmap(one_clip, axis_name=CLIP_AXIS)(past, ahead, keys)
    pooled = jax.tree.map(lambda x: x.mean(0) if _is_float(x) else x.max(0), collections)
    return Pass(
        future[:, 0], pooled, {name: x.reshape(len(past), -1).mean(1) for name, x in monitored.items()}
    )


def _is_float(x: Array) -> bool:
    return jnp.issubdtype(x.dtype, jnp.floating)


def forecast_pass(model: nn.Module, variables: Variables, past: Array, ahead: Ahead | None = None) -> Array:
    return _clip_by_clip(model, variables, past, ahead, None).future


def training_pass(
    model: nn.Module,
    variables: Variables,
    past: Array,
    ahead: Ahead | None,
    keys: Array,
    axis_name: str | None = None,
) -> Pass:
    """With `axis_name`, each device passes as many rows of one batch, and all get the same collections."""
    if not takes_keys(model):
        result = _under_vmap(model, variables, past, ahead, keys, axis_name)
    elif collections_of(variables):
        with clips_along(axis_name):
            result = _call(model, variables, past, ahead, True, keys=keys)
    else:
        return _clip_by_clip(model, variables, past, ahead, keys)
    if axis_name is None:
        return result
    alike = jax.tree.map(
        lambda x: (lax.pmean if _is_float(x) else lax.pmax)(x, axis_name), result.collections
    )
    return result._replace(collections=alike)
