"""Launching Triton kernels from JAX."""

import math
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import jax_triton
import numpy as np
import triton
from jax import Array, lax
from jax.typing import DTypeLike

from pfg_jax.ops.backend import varying_alike
from pfg_jax.ops.planar import Planar

VALUES_PER_THREAD = 8
THREADS_PER_WARP = 32
MAX_LOAD_BYTES = 16
# The default differs between Triton releases, and without it a multiply-add is two instructions.
BACKEND_OPTIONS = {"enable_fp_fusion": True}


def launch_kernel(
    kernel: Any,
    arrays: tuple[Array, ...],
    result_types: Any,
    program_count: int,
    *,
    accumulator_shape: tuple[int, ...] | None = None,
    **options: Any,
) -> Any:
    """Runs `program_count` programs of `kernel`.

    Args:
        kernel: Takes the arrays, the accumulator if there is one, and one pointer for each result.
        arrays: The inputs.
        result_types: A pytree of objects with the shape and dtype of each result.
        program_count: The size of the one-dimensional grid.
        accumulator_shape: Of a zeroed float32 array to which the kernel adds. It is returned first.
        **options: `num_warps` and the kernel's constants.
    """
    op = kernel.fn.__module__.split(".")[-2]
    call = partial(
        jax_triton.triton_call,
        kernel=kernel,
        out_type=result_types,
        grid=(program_count,),
        name=f"{op}_{kernel.fn.__name__}",
        num_stages=1,
        backend_options=BACKEND_OPTIONS,
        **options,
    )
    if accumulator_shape is None:
        results = call(*arrays)
    else:
        accumulator = jax.new_ref(jnp.zeros(accumulator_shape, jnp.float32))
        other_results = call(*arrays, accumulator)
        results = jax.freeze(accumulator), other_results
    # jax-triton does not tell shard_map that the results differ between devices.
    return jax.tree.map(lambda result: varying_alike(result, arrays[0])[0], results)


def get_plane_options(x: Planar) -> dict[str, Any]:
    """Returns the launch options of a kernel whose programs each hold one plane of `x`."""
    _, height, batch, width = x.shape
    rows = triton.next_power_of_2(height)
    columns = triton.next_power_of_2(width)
    warp_count = max(rows * columns // (VALUES_PER_THREAD * THREADS_PER_WARP), 1)
    sizes = {"HEIGHT": height, "BATCH": batch, "WIDTH": width, "ROWS": rows, "COLUMNS": columns}
    return sizes | {"num_warps": warp_count}


def get_stencil_options(x: Planar, *, max_vector: int, max_rows: int, max_warps: int) -> dict[str, Any]:
    """Returns the options of a kernel that uses `triton_stencil`. BLOCKS programs cover one channel."""
    _, height, batch, width = x.shape
    vector = math.gcd(width, max_vector, MAX_LOAD_BYTES // x.dtype.itemsize)
    strip_count = triton.cdiv(height, max_rows)
    lane_count = strip_count * batch * width // vector
    warp_count = min(triton.next_power_of_2(triton.cdiv(lane_count, THREADS_PER_WARP)), max_warps)
    lanes = warp_count * THREADS_PER_WARP
    return {
        "HEIGHT": height,
        "BATCH": batch,
        "WIDTH": width,
        "LANES": lanes,
        "VECTOR": vector,
        "ROW_COUNT": triton.cdiv(height, strip_count),
        "BLOCKS": triton.cdiv(lane_count, lanes),
        "num_warps": warp_count,
    }


def make_float32_type(*shape: int) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(shape, jnp.float32)


def sum_partials(partials: Array) -> Array:
    """Sums over axis 0 in one launch. Without the barrier, XLA reduces each slice separately."""
    return lax.optimization_barrier(partials.sum(0))


def draw_normal(rng: np.random.Generator, *shape: int, dtype: DTypeLike = np.float32) -> Any:
    """Returns standard normal values for a kernel's examples."""
    return rng.standard_normal(shape).astype(dtype)
