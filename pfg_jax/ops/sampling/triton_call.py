"""Launches the kernels of bilinear sampling."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import triton
from jax import Array
from jax.typing import DTypeLike

from pfg_jax.ops.kernels.specs import Example
from pfg_jax.ops.sampling import triton_kernels
from pfg_jax.ops.triton_launch import draw_normal, launch_kernel

VALUES_PER_PROGRAM = 512


def _launch(kernel: Any, arrays: tuple[Array, ...], result_types: Any, **options: Any) -> Any:
    map_count, taps, height, width, channels = arrays[0].shape
    pixels = arrays[1].shape[2]
    block_c = triton.next_power_of_2(channels)
    block_p = max(VALUES_PER_PROGRAM // block_c, 1)
    options |= {"TAPS": taps, "HEIGHT": height, "WIDTH": width, "CHANNELS": channels, "PIXELS": pixels}
    program_count = map_count * triton.cdiv(pixels, block_p)
    return launch_kernel(
        kernel, arrays, result_types, program_count, BLOCK_P=block_p, BLOCK_C=block_c, **options
    )


def forward(source: Array, y: Array, x: Array, weight: Array, *, dtype: DTypeLike) -> tuple[Array, None]:
    result_type = jax.ShapeDtypeStruct((len(y), y.shape[2], source.shape[4]), dtype)
    return _launch(triton_kernels.forward, (source, y, x, weight), result_type), None


def backward(arrays: tuple[Array, ...], _residuals: None, cotangent: Array, *, dtype: DTypeLike) -> Any:
    source, *sampling_arrays = arrays
    source_grad, other_grads = _launch(
        triton_kernels.backward, (*arrays, cotangent), sampling_arrays, accumulator_shape=source.shape
    )
    return source_grad.astype(source.dtype), *other_grads


def make_examples() -> list[Example]:
    rng = np.random.default_rng(0)
    examples = []
    for taps, channels, dtype in ((1, 64, jnp.bfloat16), (9, 3, jnp.float32)):
        source = draw_normal(rng, 2, taps, 9, 11, channels, dtype=dtype)
        y, x = rng.uniform(-2, 9, (2, 2, taps, 300)).astype(np.float32)
        examples.append(Example((source, y, x, draw_normal(rng, *y.shape)), {"dtype": jnp.float32}))
    return examples
