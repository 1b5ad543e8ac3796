import jax
import jax.numpy as jnp
import numpy as np
import pytest

import pfg_jax as pfg
from tests.support import GOLDEN, assert_close, normal, random_variables


def golden(name):
    file = np.load(GOLDEN / f"pfgnet_{name}.npz")
    values = {key: np.moveaxis(file[key], 2, 4) for key in ("input", "target", "output")}
    for group in ("weights", "grads"):
        values[group] = {key.split("/")[1]: file[key] for key in file if key.startswith(group)}
    return values | {"losses": file["onecycle_losses"]}


@pytest.mark.parametrize("name", "ab")
def test_output_and_gradients_match_the_authors(formulation, name):
    reference = golden(name)
    model, variables = pfg.from_torch(reference["weights"])

    def loss(variables):
        output = pfg.rollout(model, variables, reference["input"], reference["target"].shape[1])
        return jnp.mean((output - reference["target"]) ** 2), output

    gradients, output = jax.jit(jax.grad(loss, has_aux=True))(variables)
    assert_close(output, reference["output"], 1e-5)
    assert_close(pfg.to_torch(model, gradients), reference["grads"], 1e-4)


@pytest.mark.parametrize("name", "ab")
def test_twenty_one_cycle_steps_follow_the_authors(name):
    reference = golden(name)
    model, variables = pfg.from_torch(reference["weights"])
    optimizer = pfg.create_optimizer(pfg.OptimizerOptions(learning_rate=1e-3, schedule="onecycle"), steps=20)
    state = pfg.create_state(model, optimizer, jax.random.key(0), reference["input"], variables["params"])
    step, losses = jax.jit(pfg.train_step), []
    for _ in range(20):
        state, logged = step(state, reference["input"], reference["target"])
        losses.append(logged["loss"])
    np.testing.assert_allclose(losses, reference["losses"], rtol=1e-3)


def test_mixed_precision_is_the_default_on_accelerators_and_stays_close(as_on_accelerator):
    reference = golden("b")
    model, variables = pfg.from_torch(reference["weights"])
    output = pfg.rollout(model.clone(dtype=None), variables, reference["input"], 3)
    assert output.dtype == jnp.float32
    assert 1e-4 < np.linalg.norm(output - reference["output"][:, :3]) / np.linalg.norm(output) < 3e-2


def test_any_frame_size_is_padded_with_its_edge_and_cropped():
    model, past = pfg.PFGNet(6, 4, 1, dtype="float32"), normal(1, 7, 5, 9, 3)  # 42 channels: 21 groups
    variables, forecast = random_variables(model, past), jax.jit(model.apply)
    padded = np.pad(past, [(0, 0), (0, 0), (0, 3), (0, 3), (0, 0)], "edge")
    assert_close(forecast(variables, past), forecast(variables, padded)[:, :, :5, :9])


def test_initial_values_are_the_released_ones():
    params = pfg.PFGNet(32, 2, 1).lazy_init(jax.random.key(0), jax.ShapeDtypeStruct((1, 4, 2, 2, 2), "f"))[
        "params"
    ]
    block = params["block_0"]
    for weights, deviation in [
        (params["decoder_0"]["kernel"], 0.02),
        (params["msinit"]["branch_2"]["horizontal"], (3 * 7) ** -0.5),
        (block["mixer"]["gate"], (2 / 1024) ** 0.5),
        (block["mixer"]["local"], (2 / (512 * 9)) ** 0.5),
        (block["gating"]["scale_2"]["vertical"], (2 / (128 * 31)) ** 0.5),
    ]:
        np.testing.assert_allclose(weights.std(), deviation, rtol=0.06)
    np.testing.assert_allclose(block["spatial_scale"], 1e-6)
    np.testing.assert_array_equal(params["msinit"]["tail"]["identity"], 1)


def test_drop_path_rates_rise_linearly():
    np.testing.assert_allclose(pfg.PFGNet(depth=4, drop_path=0.1).drop_rates(), [0.01, 0.04, 0.07, 0.1])
    assert pfg.PFGNet(depth=1, drop_path=0.1).drop_rates() == [0.1]
    assert pfg.PFGNet(depth=2).drop_rates() == [0, 0]


def test_drop_path_is_per_sample_rescaled_and_drawn_apart():
    block, x = pfg.PFGBlock(pfg.Gating((3,)), drop_path=0.25, dtype="float32"), np.zeros((4000, 1, 1, 2), "f")
    variables = jax.tree.map(np.zeros_like, random_variables(block, x))
    for path, added in (("spatial", [1, 0]), ("channel", [0, 1])):
        variables["params"][f"{path}_scale"][:] = 1
        variables["params"][f"{path}_response"]["bias"][:] = added
    kept = 0.75 * jax.jit(block.apply)(variables, x, jax.random.split(jax.random.key(0), len(x)))[:, 0, 0]
    np.testing.assert_allclose(np.unique(kept), [0, 1], atol=1e-6)
    np.testing.assert_allclose([*kept.mean(0), kept.prod(1).mean()], [0.75, 0.75, 0.75**2], atol=0.025)


@pytest.mark.parametrize("prefix", ["", "model.", "model._orig_mod."])
def test_weights_survive_the_round_trip_exactly(prefix):
    weights = golden("a")["weights"]
    again = pfg.to_torch(*pfg.from_torch({prefix + name: value for name, value in weights.items()}))
    np.testing.assert_equal(again, weights)


def test_every_unmatched_key_is_named():
    weights = golden("b")["weights"] | {"hid.extra": np.ones(1), "dec.readout.bias": np.ones(2)}
    del weights["hid.blocks.0.gamma_pw"]
    expected = "missing: hid.blocks.0.gamma_pw; unexpected: hid.extra; wrong shape: dec.readout.bias$"
    with pytest.raises(pfg.InputError, match=expected):
        pfg.from_torch(weights)
