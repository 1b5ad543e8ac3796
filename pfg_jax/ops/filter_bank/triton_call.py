"""Launches the kernels of the filter bank."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import triton
from jax import Array

from pfg_jax.ops.filter_bank import triton_kernels
from pfg_jax.ops.filter_bank.xla import Filter
from pfg_jax.ops.kernels.specs import Example
from pfg_jax.ops.planar import Planar
from pfg_jax.ops.triton_launch import THREADS_PER_WARP, draw_normal, launch_kernel

MIN_DOT_SIZE = 16
FORWARD_TILING = {"tile_values": 1024, "values_per_thread": 32}
BACKWARD_TILING = {"tile_values": 512, "values_per_thread": 16}


def _get_span(filters: list[Filter]) -> int:
    return triton.next_power_of_2(max(len(each.vertical) for each in filters))


def _stack_taps(filters: list[Filter]) -> Array:
    """Returns the taps in the kernels' layout."""
    span = _get_span(filters)
    rows = []
    for each in filters:
        for taps in (each.horizontal[0], each.vertical[:, 0]):
            before = span // 2 - len(taps) // 2
            rows.append(jnp.pad(taps, ((before, span - before - len(taps)), (0, 0))))
        rows.append(each.center.reshape(9, -1))
    return jnp.concatenate(rows).reshape(len(filters), 2 * span + 9, -1).mT.astype(jnp.float32)


def _launch(
    kernel: Any, arrays: tuple[Array, ...], result_types: Any, span: int, tiling: dict[str, int]
) -> Any:
    channels, height, batch, width = arrays[0].shape
    filter_count = len(arrays[1])
    rows, columns = (max(triton.next_power_of_2(side), MIN_DOT_SIZE) for side in (height, width))
    clips = min(max(tiling["tile_values"] // (rows * columns), 1), triton.next_power_of_2(batch))
    thread_count = max(rows * clips * columns, max(rows, columns) ** 2) // tiling["values_per_thread"]
    if arrays[0].dtype == jnp.float32:  # Each operand is split in two, which takes more registers.
        clips = 1
        thread_count = 2 * THREADS_PER_WARP
    return launch_kernel(
        kernel,
        arrays,
        result_types,
        filter_count * channels,
        FILTERS=filter_count,
        CHANNELS=channels,
        HEIGHT=height,
        BATCH=batch,
        WIDTH=width,
        ROWS=rows,
        COLUMNS=columns,
        CLIPS=clips,
        SPAN=span,
        num_warps=max(thread_count // THREADS_PER_WARP, 1),
    )


def forward(x: Planar, filters: list[Filter]) -> tuple[list[Planar], Array]:
    taps = _stack_taps(filters)
    result_type = jax.ShapeDtypeStruct((len(filters), *x.shape), x.dtype)
    return list(
        _launch(triton_kernels.forward, (x, taps), result_type, _get_span(filters), FORWARD_TILING)
    ), taps


def backward(arrays: tuple[Any, ...], taps: Array, cotangents: list[Planar]) -> Any:
    x, filters = arrays
    cotangent = jnp.stack(cotangents)
    x_grads, tap_grads = _launch(
        triton_kernels.backward, (x, taps, cotangent), (cotangent, taps), _get_span(filters), BACKWARD_TILING
    )
    first, *others = x_grads.astype(jnp.float32)
    (filter_grads,) = jax.linear_transpose(_stack_taps, filters)(tap_grads)
    return sum(others, first).astype(x.dtype), filter_grads


def make_examples() -> list[Example]:
    rng = np.random.default_rng(0)
    examples = []
    for shape, dtype in (
        ((3, 16, 8, 16), jnp.bfloat16),
        ((3, 64, 2, 64), jnp.bfloat16),
        ((3, 9, 3, 13), jnp.float32),
    ):
        filters = [
            Filter(
                draw_normal(rng, 1, size, 3), draw_normal(rng, size, 1, 3), size * draw_normal(rng, 3, 3, 3)
            )
            for size in (9, 31)
        ]
        examples.append(Example((draw_normal(rng, *shape, dtype=dtype), filters), {}))
    return examples
