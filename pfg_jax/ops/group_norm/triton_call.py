"""Launches the kernels of planar GroupNorm."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import triton
from jax import Array
from jax.typing import DTypeLike

from pfg_jax.ops.group_norm import triton_kernels
from pfg_jax.ops.kernels.specs import Example
from pfg_jax.ops.norms import EPSILON
from pfg_jax.ops.planar import Planar
from pfg_jax.ops.triton_launch import (
    THREADS_PER_WARP,
    draw_normal,
    get_plane_options,
    launch_kernel,
    make_float32_type,
    sum_partials,
)

MAX_TILE_VALUES = 8192
VALUES_PER_THREAD = 16


def _launch(kernel: Any, arrays: tuple[Array, ...], result_types: Any, groups: int, **options: Any) -> Any:
    x = arrays[0]
    options |= get_plane_options(x)
    plane_size = options["ROWS"] * options["COLUMNS"]
    group_size = len(x) // groups
    block_c = min(triton.next_power_of_2(group_size), MAX_TILE_VALUES // plane_size)
    options["num_warps"] = max(block_c * plane_size // (VALUES_PER_THREAD * THREADS_PER_WARP), 1)
    program_count = groups * x.shape[2]
    return launch_kernel(
        kernel, arrays, result_types, program_count, GROUP_SIZE=group_size, BLOCK_C=block_c, **options
    )


def forward(x: Planar, scale: Array, bias: Array, *, groups: int, dtype: DTypeLike) -> tuple[Any, Array]:
    result_types = jax.ShapeDtypeStruct(x.shape, dtype), make_float32_type(groups * x.shape[2], 2)
    result, statistics = _launch(
        triton_kernels.forward, (x, scale, bias), result_types, groups, EPSILON=EPSILON
    )
    return (x, result), statistics


def backward(
    arrays: tuple[Array, ...], statistics: Array, cotangents: Any, *, groups: int, dtype: Any
) -> Any:
    x, scale, _ = arrays
    result_types = x, make_float32_type(x.shape[2], 2, len(x))
    x_grad, partials = _launch(
        triton_kernels.backward, (x, scale, statistics, *cotangents), result_types, groups, CHANNELS=len(x)
    )
    return x_grad, *sum_partials(partials)


def make_examples() -> list[Example]:
    rng = np.random.default_rng(0)
    examples = []
    for shape in ((40, 16, 2, 16), (6, 37, 2, 50)):
        arrays = (1 + draw_normal(rng, *shape), *draw_normal(rng, 2, shape[0]))
        examples.append(Example(arrays, {"groups": 2, "dtype": jnp.float32}))
    return examples
