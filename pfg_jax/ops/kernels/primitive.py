"""A JAX primitive that becomes a kernel when it is lowered for a GPU, and plain XLA otherwise.

`lax.platform_dependent` would trace both versions, and would put the kernel into a `jax.export` for CUDA,
which JAX refuses to serialize.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir

from pfg_jax.errors import InputError
from pfg_jax.ops.kernels.specs import KERNELS

KERNEL_PLATFORM = "cuda"
FlatFunction = Callable[..., Sequence[Array]]


@dataclasses.dataclass(frozen=True)
class Alternatives:
    """Two functions of the same arrays, with results of the same shapes and dtypes."""

    op: str
    kernel: FlatFunction
    plain: FlatFunction
    is_kernel_required: bool
    result_types: tuple[jax.ShapeDtypeStruct, ...]

    def __repr__(self) -> str:
        return self.op


kernel_call_p = Primitive("pfg_kernel_call")
kernel_call_p.multiple_results = True


@kernel_call_p.def_impl
def _evaluate(*arrays: Array, alternatives: Alternatives) -> Sequence[Array]:
    with jax.disable_jit(False):
        return jax.jit(lambda *arrays: kernel_call_p.bind(*arrays, alternatives=alternatives))(*arrays)


@kernel_call_p.def_abstract_eval
def _infer_result_types(*input_types: Any, alternatives: Alternatives) -> list[Any]:
    """Inside `shard_map`, the results vary over the same devices as the inputs."""
    first = input_types[0]
    replicated = first.sharding.update(spec=jax.P())
    return [
        first.update(shape=like.shape, dtype=like.dtype, weak_type=False, sharding=replicated)
        for like in alternatives.result_types
    ]


def _lower(context: mlir.LoweringRuleContext, *operands: Any, alternatives: Alternatives) -> Any:
    platforms = tuple(context.platforms or context.module_context.platforms)
    is_export = context.module_context.lowering_parameters.for_export
    can_run_kernel = platforms == (KERNEL_PLATFORM,) and not is_export
    if alternatives.is_kernel_required and not can_run_kernel:
        target = "jax.export" if is_export else f"arrays on {platforms[0]}"
        raise InputError(f"implementation=triton cannot run {alternatives.op} for {target}; use auto")
    function = alternatives.kernel if can_run_kernel else alternatives.plain
    return mlir.lower_fun(function, multiple_results=True)(context, *operands)


def _batch(arrays: Sequence[Array], axes: Sequence[int | None], *, alternatives: Alternatives) -> Any:
    is_batchable = KERNELS[alternatives.op].is_batchable
    result_axes = [0] * len(alternatives.result_types)
    if not (is_batchable or alternatives.is_kernel_required):
        # Faster than one launch for each element.
        return jax.vmap(alternatives.plain, tuple(axes))(*arrays), result_axes
    size = next(array.shape[axis] for array, axis in zip(arrays, axes, strict=True) if axis is not None)
    stacked = [
        lax.broadcast(array, (size,)) if axis is None else jnp.moveaxis(array, axis, 0)
        for array, axis in zip(arrays, axes, strict=True)
    ]

    def launch_once(*arrays: Array) -> list[Array]:
        results = alternatives.kernel(*(lax.collapse(array, 0, 2) for array in arrays))
        return [result.reshape(*arrays[0].shape[:2], *result.shape[1:]) for result in results]

    def launch_sequentially(*arrays: Array) -> Sequence[Array]:
        return lax.map(lambda elements: alternatives.kernel(*elements), arrays)

    batched = dataclasses.replace(
        alternatives,
        kernel=launch_once if is_batchable else launch_sequentially,
        plain=jax.vmap(alternatives.plain),
        result_types=tuple(like.update(shape=(size, *like.shape)) for like in alternatives.result_types),
    )
    return kernel_call_p.bind(*stacked, alternatives=batched), result_axes


mlir.register_lowering(kernel_call_p, _lower)
batching.primitive_batchers[kernel_call_p] = _batch
