"""Optimisers, and the papers' schedules."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import DTypeLike

from pfg_jax.config.options import OptimizerOptions
from pfg_jax.ops.packing import is_matrix
from pfg_jax.training.muon import muon


def _cycle(start: float, middle: float, end: float, steps: int) -> optax.Schedule:
    """PyTorch's one-cycle curve: half a cosine to step 0.3n - 1, and another to step n - 1."""
    turn, last = 0.3 * steps - 1, steps - 1

    def glide(first: float, second: float, share: Array) -> Array:
        return second + (first - second) * jnp.sin(jnp.pi / 2 * (1 - jnp.clip(share, 0, 1))) ** 2

    def schedule(step: Any) -> Array:
        rising = glide(start, middle, step / max(turn, 1e-9))
        return jnp.where(step <= turn, rising, glide(middle, end, (step - turn) / max(last - turn, 1e-9)))

    return schedule


def _cosine_by_epoch(peak: float, warmup: int, steps: int, steps_per_epoch: int) -> optax.Schedule:
    """As released: it changes once an epoch, and one epoch late."""
    epochs = max(math.ceil(steps / steps_per_epoch), 1)
    first, floor = min(1e-5, peak), min(1e-6, peak)

    def schedule(step: Any) -> Array:
        epoch = jnp.clip(step // steps_per_epoch - 1, 0, epochs)
        warming = first + epoch * (peak - first) / max(warmup, 1)
        return jnp.where(
            epoch < warmup, warming, floor + (peak - floor) * (1 + jnp.cos(jnp.pi * epoch / epochs)) / 2
        )

    return schedule


def learning_rate(options: OptimizerOptions, steps: int, steps_per_epoch: int = 1) -> optax.Schedule:
    """Past the schedule's end, "onecycle" and "cosine" stay at their last rate."""
    peak, steps = options.learning_rate, options.schedule_steps or steps
    return {
        "onecycle": _cycle(peak / 25, peak, peak / 250_000, steps),
        "cosine": _cosine_by_epoch(peak, options.warmup_epochs, steps, steps_per_epoch),
        "halving": optax.exponential_decay(peak, options.halve_every, 0.5, staircase=True),
        "constant": optax.constant_schedule(peak),
    }[options.schedule]


def create_optimizer(
    options: OptimizerOptions, steps: int, steps_per_epoch: int = 1, *, dtype: DTypeLike | None = None
) -> optax.GradientTransformation:
    """The presets' optimisers and schedules.

    Args:
        options: The kind, the rate and the schedule.
        steps: The run's length, which is the schedule's unless `options` says otherwise.
        steps_per_epoch: For the "cosine" schedule, which changes once an epoch.
        dtype: The type in which Muon orthogonalises. None is bfloat16 on an accelerator.
    """
    rate, steps = learning_rate(options, steps, steps_per_epoch), options.schedule_steps or steps
    if options.name == "muon":
        optimizer = muon(rate, options.weight_decay, dtype)
    else:

        def adam(learning_rate: Array, b1: Array) -> optax.GradientTransformation:
            matrices = lambda params: jax.tree.map(is_matrix, params)  # noqa: E731
            return optax.adamw(learning_rate, b1, weight_decay=options.weight_decay, mask=matrices)

        # One-cycle moves the momentum against the rate, and bias correction uses its current value.
        b1 = _cycle(0.95, 0.85, 0.95, steps) if options.schedule == "onecycle" else 0.9
        optimizer = optax.inject_hyperparams(adam)(rate, b1)
    clip = optax.identity() if options.clip_norm is None else optax.clip_by_global_norm(options.clip_norm)
    return optax.chain(clip, optimizer)
