"""Launches the kernels of the response norm and residual sum."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from pfg_jax.ops.kernels.specs import Example
from pfg_jax.ops.planar import Planar
from pfg_jax.ops.response import triton_kernels
from pfg_jax.ops.triton_launch import (
    draw_normal,
    get_plane_options,
    launch_kernel,
    make_float32_type,
    sum_partials,
)


def _launch(kernel: Any, arrays: tuple[Array, ...], result_types: Any, **options: Any) -> Any:
    plane_count = len(arrays[0]) * arrays[0].shape[2]
    return launch_kernel(kernel, arrays, result_types, plane_count, **get_plane_options(arrays[0]), **options)


def forward(
    x: Planar, y: Planar, weights: tuple[Array, ...], clip_scale: Array, *, with_gelu: bool
) -> tuple[Planar, None]:
    return _launch(triton_kernels.forward, (x, y, *weights, clip_scale), x, GELU=with_gelu), None


def backward(arrays: tuple[Any, ...], _residuals: None, cotangent: Planar, *, with_gelu: bool) -> Any:
    _, y, weights, clip_scale = arrays
    channels, _, batch, _ = y.shape
    y_grad, partials = _launch(
        triton_kernels.backward,
        (y, *weights, clip_scale, cotangent),
        (y, make_float32_type(batch, len(weights), channels)),
        GELU=with_gelu,
        CHANNELS=channels,
    )
    return cotangent, y_grad, tuple(sum_partials(partials)), jnp.zeros_like(clip_scale)


def make_examples() -> list[Example]:
    rng = np.random.default_rng(0)
    examples = []
    for shape, dtype, with_gelu in (
        ((5, 16, 2, 16), jnp.bfloat16, False),
        ((5, 37, 2, 50), jnp.float32, True),
    ):
        x = draw_normal(rng, *shape)
        y = draw_normal(rng, *shape, dtype=dtype)
        weights = tuple(draw_normal(rng, 4, len(x)))
        examples.append(Example((x, y, weights, draw_normal(rng, 2)), {"with_gelu": with_gelu}))
    return examples
