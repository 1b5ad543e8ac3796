"""Each switch against the paper's equations, written out with XLA's own convolutions."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import pfg_jax as pfg
from pfg_jax.models.pfgnet.gating import peripheral_gating
from pfg_jax.ops.planar import from_planar, to_planar
from tests.support import assert_close, cue_reference, depthwise_reference, normal, random_variables


def equations(y, weights, scales=(9, 15, 31), cues=("gradient", "laplacian", "variance"), **switches):
    if switches.get("fusion") == "mean":
        alpha = np.full(len(scales), 1 / len(scales))
    else:
        logits = jnp.einsum(
            "cnhw,sc->nhws",
            jnp.stack([cue_reference(name, y) for name in cues]),
            weights["gate"],
            precision="highest",
        )
        alpha = jax.nn.softmax(logits + weights["gate_bias"])
    total, n, c = 0, switches.get("thickness", 1), switches.get("center_size", 3)
    for i, k in enumerate(scales):
        branch = weights[f"scale_{i}"]
        assert [branch[name].shape[:2] for name in ("horizontal", "vertical", "center")] == [
            (n, k),
            (k, n),
            (c, c),
        ]
        assert ("beta" in branch) == ("fixed_beta" not in switches)
        beta = switches.get("fixed_beta", branch.get("beta"))
        factor = 1 / (1 + jnp.exp(-beta)) if switches.get("beta_activation") == "sigmoid" else jnp.tanh(beta)
        periphery = depthwise_reference(depthwise_reference(y, branch["horizontal"]), branch["vertical"])
        total += alpha[..., i, None] * (periphery - factor * depthwise_reference(y, branch["center"]))
    return total


@pytest.mark.parametrize(
    "switches",
    [
        {},
        {"fusion": "mean"},
        {"center_size": 5},
        {"fixed_beta": -1.0},
        {"fixed_beta": 0.0},
        {"beta_activation": "sigmoid"},
        {"scales": (31,)},
        {"scales": (3, 5, 9, 15)},
        {"cues": ("laplacian",)},
        {"cues": ("variance", "gradient")},
        {"thickness": 3},
    ],
    ids=str,
)
def test_gating_computes_what_its_switches_say(switches):
    y, gating = normal(2, 6, 7, 3), pfg.Gating(**switches)
    weights = random_variables(pfg.PFGBlock(gating), y)["params"]["gating"]
    expected = jax.jit(lambda y, weights: equations(y, weights, **switches))(y, weights)
    ours, _ = jax.jit(peripheral_gating, static_argnums=2)(to_planar(y), weights, gating)
    assert_close(from_planar(ours), expected)


def tiny(**options):
    return pfg.PFGNet(4, 2, gating=pfg.Gating((3,)), dtype="float32", **options)


def test_without_msinit_the_first_block_takes_the_encoder_s_output():
    model, past = tiny(depth=1, msinit=False), normal(1, 2, 4, 4, 1)
    variables = random_variables(model, past)
    _, seen = jax.jit(lambda v: model.apply(v, past, capture_intermediates=True))(variables)
    encoded, output = (seen["intermediates"][name]["__call__"][0] for name in ("encoder_1", "block_0"))
    block = pfg.PFGBlock(model.gating, dtype="float32")
    assert "msinit" not in variables["params"]
    assert_close(
        output, jax.jit(block.apply)({"params": variables["params"]["block_0"]}, np.dstack(encoded)[None])
    )


def test_depth_adds_blocks_and_nothing_else():
    deep, past = tiny(depth=2), normal(1, 2, 4, 4, 1)
    variables = random_variables(deep, past)
    shallow = jax.jit(tiny(depth=1).apply)(variables, past)
    assert not np.allclose(jax.jit(deep.apply)(variables, past), shallow, atol=1e-3)
    for path in ("spatial", "channel"):
        variables["params"]["block_1"][f"{path}_scale"][:] = 0
    assert_close(jax.jit(deep.apply)(variables, past), shallow)


def test_residual_adds_the_last_frame_s_target_channels():
    plain, past = tiny(depth=0, target_channels=(2,)), normal(1, 2, 4, 4, 3)
    variables = random_variables(plain, past)
    expected = jax.jit(plain.apply)(variables, past) + past[:, -1:, ..., 2:]
    assert_close(jax.jit(plain.clone(residual=True).apply)(variables, past), expected)
