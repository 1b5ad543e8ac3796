"""Launches the kernels of the frequency cues."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from pfg_jax.ops.cues import CUE_NAMES, triton_kernels
from pfg_jax.ops.kernels.specs import Example
from pfg_jax.ops.planar import Planar
from pfg_jax.ops.triton_launch import draw_normal, get_stencil_options, launch_kernel, make_float32_type

MAX_CHANNELS_PER_PROGRAM = 8
FORWARD_TILING = {"max_vector": 4, "max_rows": 1, "max_warps": 4}
BACKWARD_TILING = {"max_vector": 4, "max_rows": 8, "max_warps": 4}


def forward(x: Planar, *, names: tuple[str, ...]) -> tuple[Array, None]:
    channels = math.gcd(len(x), MAX_CHANNELS_PER_PROGRAM)
    run_count = len(x) // channels
    options = get_stencil_options(x, **FORWARD_TILING)
    options["CHANNELS"] = channels
    partials_type = make_float32_type(run_count, len(CUE_NAMES), *x.shape[1:])
    partials = launch_kernel(
        triton_kernels.forward, (x,), partials_type, run_count * options["BLOCKS"], **options
    )
    means = partials.sum(0) / len(x)
    return jnp.stack([means[CUE_NAMES.index(name)] for name in names]), None


def backward(arrays: tuple[Planar], _residuals: None, cotangent: Array, *, names: tuple[str, ...]) -> Any:
    (x,) = arrays
    zeros = jnp.zeros_like(cotangent[0])
    by_cue = [sum((cotangent[i] for i, name in enumerate(names) if name == cue), zeros) for cue in CUE_NAMES]
    inputs = x, jnp.stack(by_cue) / len(x)
    options = get_stencil_options(x, **BACKWARD_TILING)
    return (launch_kernel(triton_kernels.backward, inputs, x, len(x) * options["BLOCKS"], **options),)


def make_examples() -> list[Example]:
    rng = np.random.default_rng(0)
    inputs = [draw_normal(rng, 8, 16, 2, 16, dtype=jnp.bfloat16), draw_normal(rng, 3, 37, 2, 50)]
    return [Example((x,), {"names": CUE_NAMES}) for x in inputs]
