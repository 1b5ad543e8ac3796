"""Triton helpers for bilinear interpolation along one axis."""

import triton
import triton.language as tl
from triton.language import constexpr, tensor


@triton.jit
def split_position(position: tensor) -> tuple:
    """Returns the integer part and the fraction."""
    integer_part = tl.floor(position)
    return integer_part.to(tl.int32), position - integer_part


@triton.jit
def locate_neighbor(first_index: tensor, fraction: tensor, STEP: constexpr, SIZE: constexpr) -> tuple:
    """Returns the index of neighbor 0 or 1, its interpolation weight, and whether it is in bounds."""
    index = first_index + STEP
    return index, fraction if STEP else 1 - fraction, (index >= 0) & (index < SIZE)
