"""Dense convolution with PyTorch's padding, and the pixel shuffle."""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float

from pfg_jax.ops.backend import matmul, on_cpu, precision_for, varying_alike
from pfg_jax.ops.planar import Features, Images

LAYOUT = ("NHWC", "HWIO", "NHWC")
Kernel = Float[Array, "k k C O"]
MATRIX_UNIT_CHANNELS = 8  # A GPU's matrix units take channels in multiples of this.


def _convolve(x: Images, kernel: Array, stride: int) -> Features:
    padding = [(len(kernel) // 2,) * 2] * 2
    return lax.conv_general_dilated(
        x, kernel, (stride, stride), padding, dimension_numbers=LAYOUT, precision=precision_for(x)
    )


def _with_margin(x: Array, size: int) -> Array:
    return jnp.pad(x, [(0, 0), *[(size // 2,) * 2] * 2] + [(0, 0)] * (x.ndim - 3))


def _backward_cpu(stride: int, inputs: tuple[Images, Array], cotangent: Features) -> tuple[Images, Array]:
    """Inside a loop, XLA runs the convolutions that autodiff writes on a path that is 50 times slower."""
    x, kernel = inputs
    size, margin = len(kernel), len(kernel) // 2
    spans = [(side - 1) * stride + 1 for side in cotangent.shape[1:3]]
    padding = [(margin, margin + side - span) for side, span in zip(x.shape[1:3], spans, strict=True)]
    flipped = kernel[::-1, ::-1].swapaxes(2, 3)
    x_grad = lax.conv_general_dilated(
        cotangent, flipped, (1, 1), padding, lhs_dilation=(stride, stride), dimension_numbers=LAYOUT
    )
    padded = _with_margin(x, size)
    rows = lax.optimization_barrier(cotangent.reshape(-1, kernel.shape[3]).T)

    def tap_grad(tap: Array) -> Array:
        seen = lax.dynamic_slice(padded, (0, tap // size, tap % size, 0), (len(x), *spans, x.shape[3]))
        return rows @ seen[:, ::stride, ::stride].reshape(-1, x.shape[3])

    return x_grad, lax.map(tap_grad, jnp.arange(size * size)).swapaxes(1, 2).reshape(kernel.shape)


_convolve_cpu = jax.custom_vjp(_convolve, nondiff_argnums=(2,))
_convolve_cpu.defvjp(lambda x, kernel, stride: (_convolve(x, kernel, stride), (x, kernel)), _backward_cpu)


def _per_pixel(x: Images, matrix: Array) -> Features:
    return matmul(x.reshape(-1, x.shape[3]), matrix).reshape(*x.shape[:3], -1)


@jax.custom_jvp
def _fusing_per_pixel(x: Images, matrix: Array) -> Features:
    """As a convolution, a 1x1 takes in the bias, ReLU and residual sum that follow it."""
    if matrix.shape[1] % MATRIX_UNIT_CHANNELS:
        return _per_pixel(x, matrix)
    return _convolve(x, matrix[None, None], 1)


# Training has to store what lies between those, so there a product, which launches faster, is better.
_fusing_per_pixel.defjvp(lambda inputs, tangents: jax.jvp(_per_pixel, inputs, tangents))


def _convolve_patches(x: Images, kernel: Kernel, stride: int) -> Features:
    """For too few input channels to fill a matrix unit: each pixel's whole patch becomes its channels."""
    padded, (height, width) = _with_margin(x, len(kernel)), x.shape[1:3]
    taps = np.ndindex(kernel.shape[:2])
    patches = [padded[:, i : i + height : stride, j : j + width : stride] for i, j in taps]
    matrix = lax.collapse(kernel, 0, 3)
    spare = -len(matrix) % MATRIX_UNIT_CHANNELS
    patches.append(jnp.zeros((*patches[0].shape[:3], spare), x.dtype))
    return _fusing_per_pixel(jnp.concatenate(patches, -1), jnp.pad(matrix, ((0, spare), (0, 0))))


def conv2d(x: Images, kernel: Kernel, stride: int = 1) -> Features:
    """Pads k // 2 zeros on every side, which at stride 2 is not `SAME`. Computes in the type of `x`."""
    x, kernel = varying_alike(x, kernel.astype(x.dtype))
    if len(kernel) == 1 and stride == 1:
        return (_per_pixel if on_cpu() else _fusing_per_pixel)(x, kernel[0, 0])
    if on_cpu():
        return _convolve_cpu(x, kernel, stride)
    return (_convolve_patches if x.shape[3] < MATRIX_UNIT_CHANNELS else _convolve)(x, kernel, stride)


def conv2d_of_joined(
    parts: Sequence[Float[Array, "N H W _"]], kernel: Kernel, bias: Array, stride: int = 1
) -> Features:
    """`conv2d` of the parts' channels side by side, plus the bias. Only a CPU copies them together."""
    parts = [jnp.concatenate(parts, -1)] if on_cpu() else parts
    kernels = jnp.split(kernel, np.cumsum([part.shape[3] for part in parts[:-1]], dtype=int), 2)
    results = (conv2d(part, share, stride) for part, share in zip(parts, kernels, strict=True))
    return sum(results, bias.astype(parts[0].dtype))


def conv2d_to_float32(x: Images, kernel: Kernel) -> Float[Array, "N H W O"]:
    """Multiplies in the type of `x`, but keeps the sums in float32."""
    if x.dtype == jnp.float32:
        return conv2d(x, kernel)
    (size, *_, outputs), (height, width) = kernel.shape, x.shape[1:3]
    kernel = kernel.astype(x.dtype)
    if outputs >= MATRIX_UNIT_CHANNELS:
        # The default precision loses nothing of narrow operands, and runs on matrix units.
        wide = x.astype(jnp.float32), kernel.astype(jnp.float32)
        return lax.conv_general_dilated(*wide, (1, 1), "SAME", dimension_numbers=LAYOUT)
    by_tap = jnp.einsum("nhwc,ijco->nhwijo", x, kernel, preferred_element_type=jnp.float32)
    padded = _with_margin(by_tap, size)
    first, *rest = (padded[:, i : i + height, j : j + width, i, j] for i, j in np.ndindex(size, size))
    return sum(rest, first)


def copies_first(weights: Array) -> Array:
    """Reorders a convolution's outputs for the pixel shuffle, from PyTorch's 4c + copy to copy * C + c."""
    return weights.reshape(*weights.shape[:-1], -1, 4).mT.reshape(weights.shape)


def spread_copies(x: Float[Array, "N H W copies"]) -> Float[Array, "N 2*H 2*W copies//4"]:
    """The pixel shuffle, for channels in that order. It then moves whole rows, not single values."""
    batch, height, width, _ = x.shape
    return x.reshape(batch, height, width, 2, -1).swapaxes(2, 3).reshape(batch, 2 * height, 2 * width, -1)


def pixel_shuffled(
    convolve: Callable[[Array, Array], Array], kernel: Kernel, bias: Array
) -> Float[Array, "N h w O//4"]:
    """PyTorch's pixel shuffle of `convolve(kernel, bias)`."""
    if on_cpu():  # There a kernel is often larger than one clip's result.
        return spread_copies(copies_first(convolve(kernel, bias)))
    return spread_copies(convolve(copies_first(kernel), copies_first(bias)))
