"""Launches the kernels of the gated depthwise filter."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from pfg_jax.ops.gated_filter import triton_kernels
from pfg_jax.ops.kernels.specs import Example
from pfg_jax.ops.planar import Planar
from pfg_jax.ops.triton_launch import (
    draw_normal,
    get_stencil_options,
    launch_kernel,
    make_float32_type,
    sum_partials,
)

TAP_COUNT = 9
FORWARD_TILING = {"max_vector": 8, "max_rows": 8, "max_warps": 4}
BACKWARD_TILING = {"max_vector": 4, "max_rows": 16, "max_warps": 4}


def forward(projections: Planar, biases: tuple[Array, Array], taps: Array) -> tuple[Array, None]:
    channels = taps.shape[2]
    options = get_stencil_options(projections, **FORWARD_TILING)
    result_type = jax.ShapeDtypeStruct((channels, *projections.shape[1:]), projections.dtype)
    arrays = (projections, *biases, taps)
    program_count = channels * options["BLOCKS"]
    result = launch_kernel(
        triton_kernels.forward, arrays, result_type, program_count, CHANNELS=channels, **options
    )
    return result, None


def backward(arrays: tuple[Any, ...], _residuals: None, cotangent: Planar) -> Any:
    projections, biases, taps = arrays
    channels = taps.shape[2]
    options = get_stencil_options(projections, **BACKWARD_TILING)
    projection_grads, partials = launch_kernel(
        triton_kernels.backward,
        (projections, *biases, taps, cotangent),
        (projections, make_float32_type(options["BLOCKS"], TAP_COUNT + len(biases), channels)),
        channels * options["BLOCKS"],
        CHANNELS=channels,
        **options,
    )
    weight_grads = sum_partials(partials)
    return projection_grads, tuple(weight_grads[TAP_COUNT:]), weight_grads[:TAP_COUNT].reshape(taps.shape)


def make_examples() -> list[Example]:
    rng = np.random.default_rng(0)
    examples = []
    for shape, dtype in (((10, 16, 4, 16), jnp.bfloat16), ((10, 37, 3, 50), jnp.float32)):
        arrays = (
            draw_normal(rng, *shape, dtype=dtype),
            tuple(draw_normal(rng, 2, 5)),
            draw_normal(rng, 3, 3, 5),
        )
        examples.append(Example(arrays, {}))
    return examples
