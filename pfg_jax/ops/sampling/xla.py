"""Bilinear sampling in plain XLA, for every device."""

from jax import Array
from jax.typing import DTypeLike

from pfg_jax.ops.sampling.gather import sample_by_gather
from pfg_jax.ops.sampling.matmul import prefers_matmul, sample_by_matmul


def compute(source: Array, y: Array, x: Array, weight: Array, *, dtype: DTypeLike) -> Array:
    sample = sample_by_matmul if prefers_matmul(*source.shape[2:4]) else sample_by_gather
    return sample(source, y, x, weight).astype(dtype)
