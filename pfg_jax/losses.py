"""Losses: functions of a prediction and a target that give a value for each element."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from pfg_jax.errors import InputError
from pfg_jax.registry import Registry

Values = Float[Array, "B T H W C"]
Loss = Callable[[Values, Values], Values]
TAU_WEIGHT, TAU_TEMPERATURE, TAU_FLOOR = 0.1, 0.1, 1e-12


def mse(prediction: Values, target: Values) -> Values:
    return jnp.square(prediction - target)


def mae(prediction: Values, target: Values) -> Values:
    return jnp.abs(prediction - target)


def mse_mae(prediction: Values, target: Values) -> Values:
    """The absolute error keeps a forecast from spreading a thin haze of rain over dry ground."""
    return mse(prediction, target) + 0.3 * mae(prediction, target)


def charbonnier(prediction: Values, target: Values) -> Values:
    return jnp.sqrt(mse(prediction, target) + 1e-6)


def tau(prediction: Values, target: Values) -> Values:
    """TAU's: the squared error, plus a divergence between where the two change from frame to frame."""
    frames = target.shape[1]
    if frames <= 2:
        return mse(prediction, target)
    p, q = (jax.nn.softmax(jnp.diff(x, axis=1) / TAU_TEMPERATURE, (2, 3, 4)) for x in (prediction, target))
    # The logarithm of p / q, taken apart: its gradient would square a q too small for float32.
    divergence = p * (jnp.log(p + TAU_FLOOR * (q + TAU_FLOOR)) - jnp.log(q + TAU_FLOOR))
    # The first frame has no change, so the others count for more, and the mean is that over the changes.
    per_frame = jnp.concatenate([jnp.zeros_like(divergence[:, :1]), divergence], 1) * frames / (frames - 1)
    return mse(prediction, target) + TAU_WEIGHT * per_frame


LOSSES = Registry[Loss](
    "loss", {"mse": mse, "mae": mae, "mse_mae": mse_mae, "charbonnier": charbonnier, "tau": tau}
)


def register_loss(name: str) -> Callable[[Loss], Loss]:
    """A decorator that lets `train.loss` name a function of (prediction, target).

    Both are [batch, time, height, width, channels] on the model's scale, and so is the result. Where the
    target is missing both hold zero, and the result is left out.

    Args:
        name: What configs and run folders call it.
    """

    def register(loss: Loss) -> Loss:
        LOSSES.add(name, loss)
        return loss

    return register


def without_missing(prediction: Values, target: Values) -> tuple[Values, Values]:
    """Both with zero where the target is missing, which also keeps any gradient from there."""
    missing = jnp.isnan(target)
    return jnp.where(missing, 0, prediction), jnp.where(missing, 0, target)


def where_present(loss: str | Loss, prediction: Values, target: Values) -> Values:
    """The loss of each element, and zero where the target is missing."""
    values = (LOSSES[loss] if isinstance(loss, str) else loss)(*without_missing(prediction, target))
    if jnp.shape(values) != target.shape:
        raise InputError(
            f"the loss {getattr(loss, '__name__', loss)!r} must give a value for each element, "
            f"{target.shape}, not {jnp.shape(values)}; leave the mean to the training step"
        )
    return jnp.where(jnp.isnan(target), 0, values)
