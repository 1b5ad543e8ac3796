"""The GPU kernels of the response norm and residual sum. A program processes one plane."""

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from pfg_jax.ops.triton_planes import first_plane


@triton.jit
def _locate_plane(
    HEIGHT: constexpr, BATCH: constexpr, WIDTH: constexpr, ROWS: constexpr, COLUMNS: constexpr
) -> tuple:
    channel = tl.program_id(0) // BATCH
    clip = tl.program_id(0) % BATCH
    offsets, mask = first_plane(clip, HEIGHT, BATCH, WIDTH, ROWS, COLUMNS)
    return channel, clip, channel * (HEIGHT * BATCH * WIDTH) + offsets, mask


@triton.jit
def _compute_normal_cdf(y: tensor) -> tensor:
    return 0.5 + 0.5 * tl.erf(y * 0.7071067811865476)


@triton.jit
def _compute_norm(features: tensor) -> tensor:
    return tl.sqrt(tl.sum(features * features) + 1e-20)


@triton.jit
def forward(
    xs: tensor, ys: tensor, biases: tensor, gammas: tensor, betas: tensor, scales: tensor,
    clip_scales: tensor, result: tensor,
    HEIGHT: constexpr, BATCH: constexpr, WIDTH: constexpr, ROWS: constexpr, COLUMNS: constexpr,
    GELU: constexpr,
) -> None:  # fmt: skip
    channel, clip, offsets, mask = _locate_plane(HEIGHT, BATCH, WIDTH, ROWS, COLUMNS)
    x = tl.load(xs + offsets, mask, 0)
    y = tl.where(mask, tl.load(ys + offsets, mask, 0).to(tl.float32) + tl.load(biases + channel), 0)
    gamma = tl.load(gammas + channel)
    beta = tl.load(betas + channel)
    scale = tl.load(scales + channel) * tl.load(clip_scales + clip)
    features = y * _compute_normal_cdf(y) if GELU else y
    gain = scale + scale * gamma / (_compute_norm(features) + 1e-6)
    tl.store(result + offsets, x + (features * gain + scale * beta), mask)


@triton.jit
def backward(
    ys: tensor, biases: tensor, gammas: tensor, betas: tensor, scales: tensor, clip_scales: tensor,
    cotangents: tensor, y_grad: tensor, weight_grads: tensor,
    HEIGHT: constexpr, BATCH: constexpr, WIDTH: constexpr, ROWS: constexpr, COLUMNS: constexpr,
    GELU: constexpr, CHANNELS: constexpr,
) -> None:  # fmt: skip
    """`weight_grads` is [BATCH, 4, CHANNELS]: of the bias, gamma, beta and the scale."""
    channel, clip, offsets, mask = _locate_plane(HEIGHT, BATCH, WIDTH, ROWS, COLUMNS)
    cotangent = tl.load(cotangents + offsets, mask, 0)
    y = tl.where(mask, tl.load(ys + offsets, mask, 0).to(tl.float32) + tl.load(biases + channel), 0)
    gamma = tl.load(gammas + channel)
    beta = tl.load(betas + channel)
    clip_scale = tl.load(clip_scales + clip)
    scale = tl.load(scales + channel) * clip_scale
    features = y * _compute_normal_cdf(y) if GELU else y
    norm = _compute_norm(features)
    inverse_norm = 1 / (norm + 1e-6)
    gain = 1 + gamma * inverse_norm
    gain_grad = tl.sum(features * cotangent)
    shift_grad = tl.sum(cotangent)
    norm_grad = -gain_grad * scale * gamma * inverse_norm * inverse_norm
    grad = cotangent * (scale * gain) + features * (norm_grad / norm)
    if GELU:
        grad *= _compute_normal_cdf(y) + y * tl.exp(-0.5 * y * y) * 0.3989422804014327
    tl.store(y_grad + offsets, grad, mask)
    weight_grads += clip * 4 * CHANNELS + channel
    tl.store(weight_grads, tl.sum(grad))
    tl.store(weight_grads + CHANNELS, gain_grad * scale * inverse_norm)
    tl.store(weight_grads + 2 * CHANNELS, shift_grad * scale)
    tl.store(weight_grads + 3 * CHANNELS, (gain_grad * gain + shift_grad * beta) * clip_scale)
