"""Giving rain back some of its peaks.

The forecast of least error is a mean of what may happen, and a mean has less heavy rain than will fall.
"""

import jax.numpy as jnp
from jax import Array

from pfg_jax.models.pfgcast.scene import TINY, typical_rain
from pfg_jax.ops.pyramid import enlarged, halved

PIVOT = 0.35  # Rain below about this share of the typical is lowered, and the rest is raised.


def with_peaks(mean: Array, start: Array, strength: float, halvings: int) -> Array:
    """Raises the contrast of [..., H, W] amounts by how much lighter they are than `start`'s nearby."""
    mean, start = jnp.maximum(mean, 0), jnp.maximum(start, 0)
    typical, at_start = (typical_rain(halved(x, halvings), halved(x * x, halvings)) for x in (mean, start))
    lost = jnp.maximum(at_start - typical, 0) / (at_start + TINY)
    typical, lost = (enlarged(x, mean.shape[-2:], halvings) for x in (typical, lost))
    raised = mean * (1 + strength * lost * (jnp.tanh(mean / (typical + TINY)) - PIVOT))
    return jnp.minimum(raised, jnp.maximum(mean, start.max((-2, -1), keepdims=True)))
