"""Chooses between a fused op's plain XLA version and its Triton kernel.

A fused op is a package with three modules:

- `xla.py` defines `compute(*arrays, **options)`.
- `triton_kernels.py` holds the kernels.
- `triton_call.py` defines `forward(*arrays, **options)`, which returns the result and any residuals;
  `backward(arrays, residuals, cotangent, **options)`, which returns one gradient for each array; and
  `make_examples()`, the inputs on which the two versions are compared.
"""

from pfg_jax.ops.kernels.dispatch import call_fused_op, describe_kernels
from pfg_jax.ops.kernels.selection import (
    Implementation,
    check_implementation,
    disable_kernels,
    select_kernel,
)

__all__ = [
    "Implementation",
    "call_fused_op",
    "check_implementation",
    "describe_kernels",
    "disable_kernels",
    "select_kernel",
]
