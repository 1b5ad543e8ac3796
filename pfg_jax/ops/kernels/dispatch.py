"""Calls a fused op, and reports which kernels a function uses."""

from collections.abc import Callable, Iterator
from typing import Any

import jax
from jax.extend.core import Jaxpr, jaxprs_in_params

from pfg_jax.ops.kernels import selection
from pfg_jax.ops.kernels.differentiation import KernelCall, call_kernel
from pfg_jax.ops.kernels.primitive import kernel_call_p
from pfg_jax.ops.kernels.selection import Implementation


def call_fused_op(
    op: str, *arrays: Any, implementation: Implementation, unsupported_reason: str | None, **options: Any
) -> Any:
    """Computes `op` with its kernel or its plain version.

    Args:
        op: A key of `KERNELS`.
        *arrays: The differentiable arguments: arrays, pytrees of arrays, or None.
        implementation: "auto", "xla" or "triton".
        unsupported_reason: Why the kernel cannot take these arguments, if it cannot.
        **options: The hashable static arguments.
    """
    call = KernelCall(op, tuple(options.items()), implementation == "triton")
    dimensions = [dimension for array in jax.tree.leaves(arrays) for dimension in array.shape]
    if any(map(jax.export.is_symbolic_dim, dimensions)):
        unsupported_reason = "its shapes are symbolic"
    if 0 in dimensions or not selection.select_kernel(op, implementation, unsupported_reason):
        return call.compute_plain(*arrays)
    return call_kernel(call, arrays)


def _iterate_kernel_names(jaxpr: Jaxpr) -> Iterator[str]:
    for equation in jaxpr.eqns:
        if equation.primitive is kernel_call_p:
            yield equation.params["alternatives"].op
        for inner_jaxpr in jaxprs_in_params(equation.params):
            yield from _iterate_kernel_names(inner_jaxpr)


def describe_kernels(function: Callable[..., Any], *arguments: Any) -> str:
    """Returns a log line that names the kernels which `function` uses for these abstract `arguments`."""
    if missing_requirement := selection.find_missing_requirement():
        return f"kernels: none; {missing_requirement}"
    names = set(_iterate_kernel_names(jax.make_jaxpr(function)(*arguments).jaxpr))
    return f"kernels: {', '.join(sorted(names)) or 'none'}"
