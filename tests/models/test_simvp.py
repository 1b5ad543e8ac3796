"""SimVP and TAU against OpenSTL's own numbers."""

from functools import partial

import jax
import numpy as np
import optax
import pytest
from jax.sharding import PartitionSpec

import pfg_jax as pfg
from pfg_jax.sharding import AXIS
from tests.support import GOLDEN, assert_close, cpu_devices, normal

each_model = pytest.mark.parametrize("name", ["simvp", "tau"])


def golden(name):
    file = np.load(GOLDEN / f"{name}.npz")
    values = {key: np.moveaxis(file[key], 2, 4) for key in ("input", "target", "output", "train_output")}
    for group in ("weights", "grads", "after"):
        values[group] = {key.split("/")[1]: file[key] for key in file if key.startswith(group)}
    return values | {"loss": file["loss"]}


@each_model
def test_outputs_match_with_stored_and_with_batch_statistics(formulation, name):
    reference = golden(name)
    model, variables = pfg.from_torch(reference["weights"])
    assert type(model).__name__.lower() == name
    assert_close(pfg.rollout(model, variables, reference["input"], 3), reference["output"], 1e-5)
    output, _ = jax.jit(partial(model.apply, train=True, mutable="batch_stats"))(
        variables, reference["input"]
    )
    assert_close(output, reference["train_output"], 1e-5)


@each_model
@pytest.mark.parametrize("devices", [1, 3])
def test_a_step_gives_openstl_s_loss_gradients_and_running_statistics(name, devices):
    reference, rows = golden(name), PartitionSpec(AXIS)
    model, variables = pfg.from_torch(reference["weights"])
    keeps_gradient = optax.chain(optax.trace(0.0), optax.set_to_zero())
    state = pfg.create_state(
        model,
        keeps_gradient,
        jax.random.key(0),
        reference["input"],
        variables["params"],
        collections=variables,
    )
    step = partial(pfg.train_step, loss={"simvp": "mse", "tau": "tau"}[name])
    if devices > 1:
        specs = {"in_specs": (PartitionSpec(), rows, rows), "out_specs": PartitionSpec()}
        step = jax.shard_map(partial(step, axis_name=AXIS), mesh=cpu_devices(devices).mesh, **specs)
    state, logged = jax.jit(step)(jax.device_get(state), reference["input"], reference["target"])
    assert_close(logged["loss"], reference["loss"], 1e-5)
    assert_close(pfg.to_torch(model, {"params": state.opt_state[0].trace}), reference["grads"], 1e-4)
    after = pfg.to_torch(model, state.variables)
    assert_close({key: after[key] for key in reference["after"]}, reference["after"], 1e-5)


@each_model
def test_weights_survive_the_round_trip_exactly(name):
    weights = golden(name)["weights"]
    again = pfg.to_torch(*pfg.from_torch(weights))
    counters = {key: 0 for key in weights if key.endswith("num_batches_tracked")}
    np.testing.assert_equal(again, weights | counters)


def test_drop_path_rises_from_a_hundredth_even_to_zero():
    np.testing.assert_allclose(pfg.SimVP(depth=3, drop_path=0.0).drop_rates(), [0.01, 0.005, 0])
    np.testing.assert_allclose(pfg.TAU(depth=4, drop_path=0.1).drop_rates(), [0.01, 0.04, 0.07, 0.1])


def test_initial_values_are_openstl_s():
    simvp, tau = (
        kind(32, 2, 64, 2).lazy_init(jax.random.key(0), jax.ShapeDtypeStruct((1, 4, 2, 2, 1), "f"))["params"][
            "layer_0"
        ]
        for kind in (pfg.SimVP, pfg.TAU)
    )
    for weights, deviation in [
        (simvp["attention"]["far"]["kernel"], (2 / 49) ** 0.5),
        (simvp["attention"]["mix"]["kernel"], (2 / 256) ** 0.5),
        (simvp["reduction"]["kernel"], (3 * 128) ** -0.5),
        (tau["attention"]["far"]["kernel"], (3 * 49) ** -0.5),
        (tau["attention"]["excite"], (3 * 16) ** -0.5),
        (tau["mlp"]["input"]["kernel"], (2 / 1024) ** 0.5),
    ]:
        np.testing.assert_allclose(weights.std(), deviation, rtol=0.06)
    assert not simvp["attention"]["mix"]["bias"].any() and tau["attention"]["mix"]["bias"].all()
    np.testing.assert_allclose(tau["mlp_scale"], 0.01)


def test_tau_s_loss_is_the_squared_error_for_two_frames_and_has_finite_gradients_on_wild_data():
    prediction, target = 50 * normal(2, 4, 5, 5, 1), 50 * normal(2, 4, 5, 5, 1, seed=1)
    assert_close(pfg.losses.tau(prediction[:, :2], target[:, :2]), (prediction - target)[:, :2] ** 2)
    assert np.isfinite(jax.grad(lambda x: pfg.losses.tau(x, target).mean())(prediction)).all()
