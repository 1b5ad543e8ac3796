"""Choices that depend on the device: the compute type, and how matrix products are written."""

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike

from pfg_jax.errors import InputError

MAX_MERGED_VALUES = 2**17


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def on_gpu() -> bool:
    return jax.default_backend() == "gpu"


def on_tpu() -> bool:
    return jax.default_backend() == "tpu"


def check_dtype(dtype: DTypeLike | None) -> None:
    if isinstance(dtype, str) and dtype not in ("float32", "bfloat16"):
        raise InputError(f"dtype must be float32 or bfloat16, not {dtype!r}")


def compute_dtype(dtype: DTypeLike | None) -> jnp.dtype:
    """Resolves `None` to mixed precision on accelerators and float32 on CPU."""
    check_dtype(dtype)
    return jnp.dtype(dtype if dtype is not None else jnp.float32 if on_cpu() else jnp.bfloat16)


def precision_for(x: Array) -> lax.Precision | None:
    """Accelerators round float32 operands to 10 bits or fewer unless told not to."""
    return lax.Precision.HIGHEST if x.dtype == jnp.float32 else None


def varying_alike(*arrays: Array) -> list[Array]:
    """Inside shard_map, marks all as varying over the same devices, as loops and custom gradients need."""
    axes = [jax.typeof(array).manual_axis_type.varying for array in arrays]
    missing = [tuple(frozenset().union(*axes) - own) for own in axes]
    return [lax.pcast(x, more, to="varying") if more else x for x, more in zip(arrays, missing, strict=True)]


def _matmul(a: Array, b: Array) -> Array:
    return jnp.matmul(a, b, precision=precision_for(a))


def materialise(x: Array) -> Array:
    """Makes XLA write `x` to memory, instead of computing it again inside each of its consumers."""
    if not on_cpu():
        return apart(x)[0]
    # The CPU compiler drops barriers before it fuses, but it cannot fuse through a branch.
    return lax.cond(lax.optimization_barrier(True), lambda x: x, jnp.zeros_like, x)


def materialise_on_cpu(x: Array) -> Array:
    return materialise(x) if on_cpu() else x


def _backward_cpu(inputs: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array]:
    a, b = inputs
    return _matmul(cotangent, b.mT), _matmul(lax.optimization_barrier(a.mT), cotangent)


_matmul_cpu = jax.custom_vjp(_matmul)
_matmul_cpu.defvjp(lambda a, b: (_matmul(a, b), (a, b)), _backward_cpu)


def matmul(a: Array, b: Array) -> Array:
    """A product of matrices, or of equal stacks of them, in full precision if they are float32."""
    return _matmul_cpu(*varying_alike(a, b)) if on_cpu() else _matmul(a, b)


def apart(*operands: Array) -> tuple[Array, ...]:
    """Hides from XLA that other ops read one of these too.

    On a GPU it would merge those ops: matrix products into one whose result is then copied apart, and
    reductions into one that spills its registers.
    """
    return lax.optimization_barrier(operands) if on_gpu() else operands


def pin_row_major(x: Array) -> Array:
    """Makes a GPU store `x` and its gradient row-major. Unlike a layout constraint, this can be exported."""
    return apart(x.ravel())[0].reshape(x.shape) if on_gpu() else x


def select_tree[Tree](predicate: Array, on_true: Tree, on_false: Tree) -> Tree:
    """Returns `on_true` if the scalar `predicate` holds, and `on_false` otherwise.

    On a GPU, small leaves read the predicate from one stored mask. XLA merges operations of one shape that
    share an array operand, so an optimizer's update takes one launch for a dozen small parameters.
    """
    (mask,) = apart(jnp.broadcast_to(predicate, MAX_MERGED_VALUES))

    def select_leaf(true_leaf: Array, false_leaf: Array) -> Array:
        if on_gpu() and 1 < true_leaf.size <= MAX_MERGED_VALUES:
            return jnp.where(mask[: true_leaf.size].reshape(true_leaf.shape), true_leaf, false_leaf)
        return jnp.where(predicate, true_leaf, false_leaf)

    return jax.tree.map(select_leaf, on_true, on_false)
