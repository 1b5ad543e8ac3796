"""Joins a kernel's forward and backward launches into one differentiable function."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from pfg_jax.ops.backend import varying_alike
from pfg_jax.ops.kernels.primitive import Alternatives, kernel_call_p
from pfg_jax.ops.kernels.specs import import_kernel_module, import_plain_module


class KernelCall(NamedTuple):
    op: str
    options: tuple[tuple[str, Any], ...]
    is_kernel_required: bool

    def compute_plain(self, *arrays: Any) -> Any:
        return import_plain_module(self.op).compute(*arrays, **dict(self.options))


def _bind(
    call: KernelCall, kernel: Callable[..., Any], plain: Callable[..., Any], arguments: Any, like: Any
) -> Any:
    """Applies the primitive to a pytree of `arguments`. The result has the structure and types of `like`."""
    arrays, argument_tree = jax.tree.flatten(arguments)
    results, result_tree = jax.tree.flatten(like)
    result_types = tuple(jax.ShapeDtypeStruct(result.shape, result.dtype) for result in results)

    def flatten(function: Callable[..., Any]) -> Callable[..., list[Array]]:
        def flat_function(*arrays: Array) -> list[Array]:
            results = jax.tree.leaves(function(*jax.tree.unflatten(argument_tree, arrays)))
            return [varying_alike(result, arrays[0])[0] for result in results]

        return flat_function

    alternatives = Alternatives(
        call.op, flatten(kernel), flatten(plain), call.is_kernel_required, result_types
    )
    flat_results = kernel_call_p.bind(*varying_alike(*arrays), alternatives=alternatives)
    return jax.tree.unflatten(result_tree, flat_results)


def _forward(call: KernelCall, arrays: tuple[Any, ...]) -> tuple[Any, Any]:
    kernel = partial(import_kernel_module(call.op).forward, **dict(call.options))
    result_types, residual_types = jax.eval_shape(kernel, *arrays)

    def plain(*arrays: Any) -> tuple[Any, Any]:
        # The plain gradient recomputes what it needs, so its residuals are placeholders.
        residuals = jax.tree.map(lambda like: jnp.zeros(like.shape, like.dtype), residual_types)
        return call.compute_plain(*arrays), residuals

    result, residuals = _bind(call, kernel, plain, arrays, (result_types, residual_types))
    return result, (arrays, residuals)


def _backward(call: KernelCall, saved: tuple[Any, Any], cotangent: Any) -> tuple[Any]:
    arrays, residuals = saved
    kernel = partial(import_kernel_module(call.op).backward, **dict(call.options))

    def plain(arrays: tuple[Any, ...], _residuals: Any, cotangent: Any) -> Any:
        return jax.vjp(call.compute_plain, *arrays)[1](cotangent)

    return (_bind(call, kernel, plain, (arrays, residuals, cotangent), arrays),)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _call_with_gradient(call: KernelCall, arrays: tuple[Any, ...]) -> Any:
    return _forward(call, arrays)[0]


_call_with_gradient.defvjp(_forward, _backward)


@partial(jax.jit, static_argnums=0)
def call_kernel(call: KernelCall, arrays: tuple[Any, ...]) -> Any:
    """Applies the op to `arrays` with its kernel, if it is lowered for a GPU."""
    leaves, tree = jax.tree.flatten(arrays)
    return _call_with_gradient(call, jax.tree.unflatten(tree, varying_alike(*leaves)))
