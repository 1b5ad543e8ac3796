"""What an accelerator computes, compiled with XLA's optimisations on, learns as float32 does."""

import jax
import numpy as np
import pytest

import pfg_jax as pfg
from tests.support import waves

CLIPS = np.stack([waves(44)[start : start + 4] for start in range(0, 40, 5)]) - 0.5
STEPS = 40


@pytest.fixture(autouse=True)
def optimised():
    before = jax.config.read("jax_disable_most_optimizations")
    jax.config.update("jax_disable_most_optimizations", False)
    yield
    jax.config.update("jax_disable_most_optimizations", before)


def losses(optimizer, dtype):
    # Wide enough for the convolutions and the mixer to count as matrices.
    model = pfg.PFGNet(32, 2, 1, layer_scale=0.1, msinit=False, gating=pfg.Gating((3,)), dtype=dtype)
    options = pfg.OptimizerOptions(optimizer, 3e-3, clip_norm=1.0)
    state = pfg.create_state(
        model, pfg.create_optimizer(options, STEPS, dtype=dtype), jax.random.key(0), CLIPS[:, :2]
    )
    step, found = jax.jit(pfg.train_step), []
    for _ in range(STEPS):
        state, logged = step(state, CLIPS[:, :2], CLIPS[:, 2:])
        found.append(logged["loss"])
    return np.array(found)


@pytest.mark.parametrize("optimizer", ["adam", "muon"])
def test_the_loss_falls_in_bfloat16_as_in_float32(request, optimizer):
    exact = losses(optimizer, "float32")
    request.getfixturevalue("as_on_accelerator")
    narrow = losses(optimizer, None)
    assert not np.array_equal(narrow, exact)
    assert narrow[-1] < 0.05 * narrow[0]
    np.testing.assert_allclose(narrow[:5], exact[:5], rtol=0.03)
    np.testing.assert_allclose(narrow[-5:].mean(), exact[-5:].mean(), rtol=0.15)
