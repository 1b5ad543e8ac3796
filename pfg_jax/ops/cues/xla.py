"""The frequency cues in plain XLA, for every device."""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from pfg_jax.ops.backend import materialise_on_cpu
from pfg_jax.ops.planar import Planar, depthwise

SOBEL = np.array([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]], np.float32)
LAPLACIAN = np.array([[0, 1, 0], [1, -4, 1], [0, 1, 0]], np.float32)
BOX = np.full((3, 3), 1 / 9, np.float32)


def _apply(x: Planar, kernel: np.ndarray) -> Planar:
    return depthwise(x, jnp.asarray(kernel[:, :, None]))


def gradient_magnitude(x: Planar) -> Planar:
    return jnp.sqrt(_apply(x, SOBEL) ** 2 + _apply(x, SOBEL.T) ** 2 + 1e-6)


def curvature(x: Planar) -> Planar:
    return jnp.abs(_apply(x, LAPLACIAN))


def local_variance(x: Planar) -> Planar:
    return jnp.maximum(_apply(x.astype(jnp.float32) ** 2, BOX) - _apply(x, BOX) ** 2, 0)


CUES: dict[str, Callable[[Planar], Planar]] = {
    "gradient": gradient_magnitude,
    "laplacian": curvature,
    "variance": local_variance,
}


def compute(x: Planar, *, names: tuple[str, ...]) -> Float[Array, "cues H N W"]:
    maps = [CUES[name](x) for name in names]
    # A GPU gains by fusing the filters into the mean; a CPU then writes out every tap.
    return jnp.stack([materialise_on_cpu(cue).mean(0) for cue in maps])
