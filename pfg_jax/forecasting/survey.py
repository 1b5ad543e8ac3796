"""Finds out what a data set is like, for a model that asks: whether it moves, and what is known ahead."""

import dataclasses

import numpy as np

from pfg_jax.data.batching import training_batch
from pfg_jax.data.climate import fit_context
from pfg_jax.data.dataset import Dataset
from pfg_jax.data.info import DataInfo
from pfg_jax.forecasting.baselines import inflow
from pfg_jax.ops.advection import advect

WINDOWS = 32
# Of advection over persistence: as they are, and both smoothed. Any resampling smooths, and that alone
# gains on noisy data that stands still.
LEAST_GAINS = np.array([0.1, 0.05])


def _smoothed(frames: np.ndarray) -> np.ndarray:
    """Each value of [..., H, W, C] averaged with its four neighbours."""
    edged = np.pad(frames, [(0, 0)] * (frames.ndim - 3) + [(1, 1), (1, 1), (0, 0)], "edge")
    down, across = edged[..., 1:-1, :], edged[..., 1:-1, :, :]
    return (
        frames + down[..., :-2, :, :] + down[..., 2:, :, :] + across[..., :-2, :] + across[..., 2:, :]
    ) / 5


def surveyed(dataset: Dataset) -> Dataset:
    """By training windows alone, and the same for every seed."""
    info, options = dataset.info, dataset.options
    plain = dataclasses.replace(options, flips=False, reverse=False, speeds=(1,))
    targets = list(options.targets(info.frame_shape[2]) or range(info.frame_shape[2]))
    fill, sums = inflow(info, targets), np.zeros((2, info.frame_shape[2]))
    scale, errors = np.array(info.scale, np.float32)[targets], np.zeros((2, 2))
    for step in range(min(WINDOWS, len(dataset.train))):
        batch = training_batch(
            dataclasses.replace(dataset, options=plain), seed=0, step=step, batch_size=1, rows=range(1)
        )
        frames = info.in_units(batch.frames)
        steps = np.diff(frames, axis=1)
        sums += np.nansum(steps.astype(float) ** 2, (0, 1, 2, 3)), np.isfinite(steps).sum((0, 1, 2, 3))
        past, future = np.split(frames[..., targets], [options.in_frames], 1)
        carried = np.asarray(advect(past, options.out_frames, fill))
        both = np.stack([np.broadcast_to(past[:, -1:], future.shape), carried])
        wrong = (np.stack([both, _smoothed(both)], 1) - future) / scale
        errors += np.sum(wrong**2, (2, 3, 4, 5, 6), float, where=np.isfinite(wrong).all(0))
    moves = bool(np.all(errors[1] < (1 - LEAST_GAINS) * errors[0]))
    change = np.sqrt(sums[0] / np.maximum(sums[1], 1))
    is_patchy = all(info.is_patchy(channel) for channel in targets)
    # Where one storm's rain fell says nothing of the next. People keep to the week; the weather does not.
    context = fit_context(dataset, with_usual=not (moves and is_patchy), with_week=is_patchy and not moves)
    found: DataInfo = dataclasses.replace(info, moves=moves, change=tuple(change.tolist()), context=context)
    return dataclasses.replace(dataset, info=found)
