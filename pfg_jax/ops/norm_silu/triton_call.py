"""Launches the kernels of bias, GroupNorm, SiLU and pixel shuffle."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import triton
from jax import Array

from pfg_jax.ops.kernels.specs import Example
from pfg_jax.ops.norm_silu import triton_kernels
from pfg_jax.ops.norm_silu.xla import Weights
from pfg_jax.ops.norms import EPSILON
from pfg_jax.ops.planar import Features, Images
from pfg_jax.ops.triton_launch import draw_normal, launch_kernel, make_float32_type, sum_partials

TILE_VALUES = 2048
TARGET_PROGRAM_COUNT = 2048
MAX_PARTS = 128  # The kernels load an image's partial sums as one block of this size.


def _get_options(x: Images, channels: int) -> dict[str, Any]:
    image_count, height, width, column_count = x.shape
    copies = column_count // channels
    block_c = triton.next_power_of_2(channels)
    block_p = max(TILE_VALUES // (copies * block_c), 1)
    tile_count = triton.cdiv(height * width, block_p)
    tiles_per_part = triton.cdiv(tile_count, min(triton.cdiv(TARGET_PROGRAM_COUNT, image_count), MAX_PARTS))
    parts = triton.cdiv(tile_count, tiles_per_part)
    sizes = {"PIXELS": height * width, "WIDTH": width, "CHANNELS": channels, "COPIES": copies}
    blocks = {"BLOCK_P": block_p, "BLOCK_C": block_c, "PARTS": parts, "TILES": tiles_per_part}
    return sizes | blocks | {"program_count": image_count * parts}


def forward(x: Images, weights: Weights, skip: Features | None) -> tuple[Features, Array]:
    input_bias, scale, _ = weights
    options = _get_options(x, len(scale))
    moments_type = make_float32_type(options["program_count"], 4)
    moments = launch_kernel(triton_kernels.sum_moments, (x, input_bias), moments_type, **options)
    zoom = 2 if options["COPIES"] == 4 else 1
    result = launch_kernel(
        triton_kernels.forward,
        (x, *weights, moments, x if skip is None else skip),
        jax.ShapeDtypeStruct((len(x), zoom * x.shape[1], zoom * x.shape[2], len(scale)), x.dtype),
        EPSILON=EPSILON,
        HAS_SKIP=skip is not None,
        **options,
    )
    return result, moments


def backward(arrays: tuple[Any, ...], moments: Array, cotangent: Features) -> Any:
    x, weights, skip = arrays
    channels = cotangent.shape[3]
    options = _get_options(x, channels)
    options["EPSILON"] = EPSILON
    inputs = (x, *weights, moments, cotangent)
    partials_type = make_float32_type(len(moments) * options["COPIES"], 2, channels)
    group_sums, partials = launch_kernel(
        triton_kernels.sum_gradients, inputs, (moments, partials_type), **options
    )
    result_types = x, make_float32_type(len(moments), x.shape[3])
    x_grad, bias_partials = launch_kernel(
        triton_kernels.backward, (*inputs, group_sums), result_types, **options
    )
    return x_grad, (bias_partials.sum(0), *sum_partials(partials)), None if skip is None else cotangent


def make_examples() -> list[Example]:
    rng = np.random.default_rng(0)
    shuffled = (
        draw_normal(rng, 2, 8, 12, 256, dtype=jnp.bfloat16),
        (draw_normal(rng, 256), *draw_normal(rng, 2, 64)),
        draw_normal(rng, 2, 16, 24, 64, dtype=jnp.bfloat16),
    )
    unshuffled = draw_normal(rng, 3, 37, 50, 6), tuple(draw_normal(rng, 3, 6)), None
    return [Example(shuffled, {}), Example(unshuffled, {})]
