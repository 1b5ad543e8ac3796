import math

import jax
import numpy as np
import optax
import pytest

import pfg_jax as pfg
from pfg_jax.training.optimizers import learning_rate
from tests.support import assert_close, normal


def rates(steps, per_epoch=1, **options):
    return np.asarray(learning_rate(pfg.OptimizerOptions(**options), steps, per_epoch)(np.arange(steps)))


def test_one_cycle_has_pytorch_s_turning_points():
    np.testing.assert_allclose(
        rates(100, learning_rate=1.0)[[0, 29, 64, 99]], [1 / 25, 1, 0.500002, 4e-6], rtol=1e-5
    )


@pytest.mark.parametrize("steps", [1, 2, 3, 4])
def test_one_cycle_is_positive_for_the_shortest_runs(steps):
    assert np.all((rates(steps) > 0) & (rates(steps) <= 1e-3))


def test_cosine_changes_once_an_epoch_and_one_epoch_late():
    by_epoch = rates(150, 3, schedule="cosine", learning_rate=2e-3, warmup_epochs=5).reshape(50, 3)
    np.testing.assert_array_equal(by_epoch[:, 0], by_epoch[:, 2])
    expected = [1e-5, 1e-5, 1e-5 + 1.99e-3 / 5, 1e-6 + 1.999e-3 * (1 + math.cos(math.pi / 10)) / 2]
    np.testing.assert_allclose(by_epoch[[0, 1, 2, 6], 0], expected, rtol=1e-5)


def test_halving():
    np.testing.assert_allclose(
        rates(5, schedule="halving", learning_rate=1.0, halve_every=2), [1, 1, 0.5, 0.5, 0.25]
    )


def test_muon_orthogonalises_dense_kernels_and_leaves_the_rest_to_adam():
    gradients = {
        "dense": normal(3, 3, 16, 32) * np.linspace(0.1, 1, 32, dtype="f"),
        "depthwise": normal(9, 9, 64),
    }
    optimizer = pfg.create_optimizer(pfg.OptimizerOptions("muon", 1.0, "constant"), 1)
    updates, _ = jax.jit(optimizer.update)(gradients, optimizer.init(gradients), gradients)
    singular_values = np.linalg.svd(updates["dense"].reshape(144, 32), compute_uv=False)
    np.testing.assert_allclose(singular_values, 0.2 * math.sqrt(144), rtol=0.35)
    np.testing.assert_allclose(abs(updates["depthwise"]), abs(updates["depthwise"]).mean(), rtol=1e-3)


def test_stacked_muon_takes_the_steps_of_optax_s_own(formulation):
    shapes = {"a": (32, 48), "b": (32, 48), "tall": (64, 32), "dense": (3, 3, 8, 32), "bias": (32,)}
    params = {name: normal(*shape, seed=len(name) + ord(name[0])) for name, shape in shapes.items()}
    axes = {
        name: optax.contrib.MuonDimensionNumbers(tuple(range(len(shape) - 1)), len(shape) - 1)
        for name, shape in shapes.items()
    }
    optimizers = (
        pfg.create_optimizer(pfg.OptimizerOptions("muon", 0.1, "constant", weight_decay=0.02), 3),
        optax.contrib.muon(
            0.1, weight_decay=0.02, muon_weight_dimension_numbers=axes | {"bias": None}, consistent_rms=0.2
        ),
    )
    last_updates = []
    for optimizer in optimizers:
        state, update = optimizer.init(params), jax.jit(optimizer.update)
        for step in range(3):
            updates, state = update(jax.tree.map(lambda x, k=step: np.sin(x + k), params), state, params)
        last_updates.append(updates)
    assert_close(*last_updates, 1e-4 if jax.default_backend() == "cpu" else 6e-2)
