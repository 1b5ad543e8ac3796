"""Scores of [..., H, W, C] frames: one value per frame.

NaN in the target marks a missing value, which is left out. A frame with nothing to score gives NaN.
"""

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Float, Int

Frames = Float[Array, "... H W C"]
PerFrame = Float[Array, "..."]
Counts = Int[Array, "..."]
# A span, counted from zero, or (low, high). Each may be one number, or one for each channel.
Range = ArrayLike | tuple[ArrayLike, ArrayLike]

FRAME_AXES = (-3, -2, -1)
MOST_DECIBELS = 100.0  # Real videos repeat frames, and one infinity would spoil an average.
WINDOW = 7


def _checked(prediction: ArrayLike, target: ArrayLike) -> tuple[Frames, Frames]:
    prediction, target = jnp.asarray(prediction, jnp.float32), jnp.asarray(target, jnp.float32)
    if prediction.shape != target.shape or target.ndim < 3:
        raise ValueError(f"need two [..., H, W, C] arrays of one shape: {prediction.shape}, {target.shape}")
    return prediction, target


def _clipped(prediction: ArrayLike, target: ArrayLike, data_range: Range) -> tuple[Frames, Array]:
    """And the range's span. Where a true frame leaves the range, that is no bound, and nothing is clipped."""
    prediction, target = _checked(prediction, target)
    ends = data_range if isinstance(data_range, tuple) else (0.0, data_range)
    low, high = (jnp.asarray(end, jnp.float32) for end in ends)
    rounding = 1e-6 * (high - low)
    leaves = jnp.any((target < low - rounding) | (target > high + rounding), (-3, -2), keepdims=True)
    return jnp.where(leaves, prediction, jnp.clip(prediction, low, high)), high - low


def _errors(prediction: ArrayLike, target: ArrayLike) -> Frames:
    prediction, target = _checked(prediction, target)
    return jnp.where(jnp.isnan(target), 0, prediction - target)


def present(target: ArrayLike) -> Counts:
    """How many values of each frame are not missing."""
    return jnp.sum(~jnp.isnan(target), FRAME_AXES)


def mse_frame(prediction: ArrayLike, target: ArrayLike) -> PerFrame:
    """Summed over the frame: the "MSE" of PFGNet's tables."""
    return jnp.sum(_errors(prediction, target) ** 2, FRAME_AXES)


def mae_frame(prediction: ArrayLike, target: ArrayLike) -> PerFrame:
    """Summed over the frame: the "MAE" of PFGNet's tables."""
    return jnp.sum(jnp.abs(_errors(prediction, target)), FRAME_AXES)


def mse(prediction: ArrayLike, target: ArrayLike) -> PerFrame:
    return mse_frame(prediction, target) / present(target)


def mae(prediction: ArrayLike, target: ArrayLike) -> PerFrame:
    return mae_frame(prediction, target) / present(target)


def _decibels(peak: float, mean_square: PerFrame) -> PerFrame:
    return jnp.minimum(10 * jnp.log10(peak**2 / mean_square), MOST_DECIBELS)


def psnr(prediction: ArrayLike, target: ArrayLike, data_range: Range = 1.0) -> PerFrame:
    """At most 100 dB. The prediction is clipped to the range, unless the true frame leaves it.

    Args:
        prediction: [..., height, width, channels].
        target: The same, with NaN where a value is missing.
        data_range: A span from zero, or (low, high). Each is one number, or one for each channel.
    """
    prediction, span = _clipped(prediction, target, data_range)
    return _decibels(1.0, jnp.sum((_errors(prediction, target) / span) ** 2, FRAME_AXES) / present(target))


def _window_mean(x: Frames) -> Float[Array, "... h w channels"]:
    for axis in (x.ndim - 3, x.ndim - 2):
        length = max(x.shape[axis] - WINDOW + 1, 0)
        if not length:
            return x[..., :0, :0, :]
        first, *rest = (lax.slice_in_dim(x, i, i + length, axis=axis) for i in range(WINDOW))
        x = sum(rest, first)
    return x / WINDOW**2


def whole_windows(target: ArrayLike) -> Counts:
    """How many of SSIM's windows in each frame hold no missing value."""
    return present(_window_mean(jnp.asarray(target, jnp.float32)))


def _ssim(prediction: ArrayLike, target: ArrayLike, span: Array | float) -> PerFrame:
    prediction, target = _checked(prediction, target)
    # Variances round a far-off mean, as in kelvin, would drown in float32's rounding.
    centre = jnp.nan_to_num(jnp.nanmean(target, (-3, -2), keepdims=True))
    missing = jnp.isnan(_window_mean(target))
    x, y = prediction - centre, jnp.where(jnp.isnan(target), 0, target - centre)
    mean_x, mean_y, sample = _window_mean(x), _window_mean(y), WINDOW**2 / (WINDOW**2 - 1)
    variances = sample * (_window_mean(x * x + y * y) - mean_x**2 - mean_y**2)
    covariance = sample * (_window_mean(x * y) - mean_x * mean_y)
    mean_x, mean_y, c1, c2 = mean_x + centre, mean_y + centre, (0.01 * span) ** 2, (0.03 * span) ** 2
    luminance = (2 * mean_x * mean_y + c1) / (mean_x**2 + mean_y**2 + c1)
    similarity = luminance * ((2 * covariance + c2) / (variances + c2))
    return jnp.sum(jnp.where(missing, 0, similarity), FRAME_AXES) / whole_windows(target)


def ssim(prediction: ArrayLike, target: ArrayLike, data_range: Range = 1.0) -> PerFrame:
    """scikit-image's default, with a 7x7 uniform window, and with the prediction clipped as for `psnr`.

    Args:
        prediction: [..., height, width, channels].
        target: The same, with NaN where a value is missing.
        data_range: A span from zero, or (low, high). Each is one number, or one for each channel.
    """
    prediction, span = _clipped(prediction, target, data_range)
    return _ssim(prediction, target, span)


def ssim_published(prediction: ArrayLike, target: ArrayLike) -> PerFrame:
    """As PFGNet's released code: a range of 2 on data in 0..1, which reads high."""
    return _ssim(jnp.clip(prediction, 0, 1), target, 2.0)


def psnr_published(prediction: ArrayLike, target: ArrayLike) -> PerFrame:
    """As PFGNet's released code: differences of bytes, squared modulo 256. It never goes below 24 dB."""
    prediction, target = _checked(jnp.clip(prediction, 0, 1), target)
    # The nudge keeps k / 255 * 255 at k however the device rounds.
    difference = (prediction * 255).astype(jnp.int32) - (target * 255 + 3e-5).astype(jnp.int32)
    # An explicit modulus, since XLA's fused CPU reductions do not wrap bytes.
    return _decibels(255.0, jnp.mean((difference * difference % 256).astype(jnp.float32), FRAME_AXES))
