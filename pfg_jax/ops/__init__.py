"""Pure array functions on channels-last input."""

from pfg_jax.ops.advection import advect, extrapolate, motion
from pfg_jax.ops.deform import deform_conv2d
from pfg_jax.ops.separable import separable_conv
from pfg_jax.ops.warp import warp

__all__ = ["advect", "deform_conv2d", "extrapolate", "motion", "separable_conv", "warp"]
