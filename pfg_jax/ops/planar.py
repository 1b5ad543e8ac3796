"""Operations in the planar layout, [channels, height, batch, width].

There a 1x1 convolution and both passes of a separable one are plain matrix products, with no transposes.
"""

import math

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from pfg_jax.ops.backend import apart, materialise, matmul, varying_alike

Planar = Float[Array, "C H N W"]
Images = Float[Array, "N H W C"]
Features = Float[Array, "N h w O"]  # What a layer makes of images: as many, of any size and channels.
MAX_PLANE_PIXELS = 64 * 64
MAX_KERNEL_VALUES = 2**29


def to_planar(x: Images) -> Planar:
    return x.transpose(3, 1, 0, 2)


def from_planar(x: Planar) -> Images:
    return x.transpose(2, 1, 3, 0)


def per_channel(values: Array) -> Float[Array, "C 1 1 1"]:
    return values.reshape(-1, 1, 1, 1)


def find_size_violation(shape: tuple[int, ...]) -> str | None:
    """Returns why a kernel's 32-bit offsets cannot address an array of `shape`, or None if they can."""
    if math.prod(shape) >= MAX_KERNEL_VALUES:
        return f"shape {shape} has {MAX_KERNEL_VALUES:,} values or more"
    return None


def find_plane_violation(x: Planar) -> str | None:
    """Returns why one program cannot hold a plane of `x`, padded to powers of two, or None if it can."""
    if violation := find_size_violation(x.shape):
        return violation
    height, width = x.shape[1::2]
    if (1 << (height - 1).bit_length()) * (1 << (width - 1).bit_length()) > MAX_PLANE_PIXELS:
        return f"a {height}x{width} plane, padded to powers of two, exceeds {MAX_PLANE_PIXELS:,} pixels"
    return None


def pointwise(
    x: Planar, kernel: Float[Array, "O C"], bias: Float[Array, " O"] | None = None
) -> Float[Array, "O H N W"]:
    """A 1x1 convolution, in the type of `x`."""
    y = matmul(*apart(kernel.astype(x.dtype), x.reshape(len(x), -1))).reshape(-1, *x.shape[1:])
    return y if bias is None else y + per_channel(bias).astype(x.dtype)


def _shifted_copies(x: Planar, size: int) -> list[Planar]:
    _, height, _, width = x.shape
    margin = (size // 2, size // 2)
    padded = jnp.pad(x, ((0, 0), margin, (0, 0), margin))
    return [
        padded[:, i : i + height, :, j : j + width].astype(jnp.float32)
        for i in range(size)
        for j in range(size)
    ]


def _filter(x: Planar, kernel: Array) -> Planar:
    taps = kernel.reshape(-1, kernel.shape[-1])
    first, *rest = (copy * per_channel(taps[i]) for i, copy in enumerate(_shifted_copies(x, len(kernel))))
    return sum(rest, first)


@jax.custom_vjp
def _depthwise(x: Planar, kernel: Array) -> Planar:
    return _filter(x, kernel)


def _depthwise_backward(inputs: tuple[Planar, Array], cotangent: Planar) -> tuple[Planar, Array]:
    x, kernel = inputs
    # Otherwise XLA computes the cotangent again for every tap.
    cotangent = materialise(cotangent.astype(x.dtype))
    x_grad = _filter(cotangent, kernel[::-1, ::-1]).astype(x.dtype)
    x, cotangent = apart(x, cotangent)
    products = [copy * cotangent for copy in _shifted_copies(x, len(kernel))]
    # One reduction with many results reads its operands once.
    sums = lax.reduce(products, [0.0] * len(products), lambda a, b: list(map(jnp.add, a, b)), (1, 2, 3))
    return x_grad, jnp.stack(sums).reshape(kernel.shape)


_depthwise.defvjp(lambda x, kernel: (_filter(x, kernel), (x, kernel)), _depthwise_backward)


def depthwise(x: Planar, kernel: Float[Array, "k k #C"]) -> Planar:
    """A small square depthwise convolution as shifted multiply-adds. The result is float32."""
    kernel = jnp.broadcast_to(kernel.astype(jnp.float32), (*kernel.shape[:2], len(x)))
    return _depthwise(*varying_alike(x, kernel))
