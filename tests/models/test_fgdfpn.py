import jax
import numpy as np
import optax
import pytest

import pfg_jax as pfg
from pfg_jax.models.fgdfpn.model import flow_at_level
from tests.support import assert_close, normal, random_variables

SMALL = {
    "frames": 2,
    "flow_widths": (4, 4),
    "flow_blocks": 0,
    "feature_widths": (4, 8),
    "offset_widths": (4, 4),
    "head_widths": (4, 4),
    "magnitudes": (4.0, 2.0),
    "blocks": 0,
    "groups": 2,
    "dtype": "float32",
}
PAST = normal(1, 2, 12, 16, 1)


def inside(flow=(0, 0), **options):
    """Every module's output, with the flow held constant and the offset heads at zero."""
    model = pfg.FGDFPN(**SMALL | options)
    variables = random_variables(model, PAST)
    params = variables["params"]
    for layer in params["offset_predictor"].values():
        layer["kernel"][:], layer["bias"][:] = 0, 0
    last = params["flow"]["output"]
    last["kernel"][:], last["bias"][:] = 0, np.tile(np.repeat(flow, 4), 2)
    output, seen = jax.jit(lambda v: model.apply(v, PAST, capture_intermediates=True))(variables)
    return output, seen["intermediates"], params


def fused(seen, level=1):
    return seen[f"fuse_{level}"]["__call__"][0]


@pytest.mark.parametrize("level", [1, 2])
def test_a_horizontal_flow_moves_the_fused_features_horizontally(level):
    still, moved, shift = fused(inside()[1], level), fused(inside((0, 2))[1], level), 2 // level
    assert_close(moved[:, :, :-shift], still[:, :, shift:])


def test_without_flow_guidance_the_offsets_ignore_the_flow():
    seen = inside((1, 2), flow_guidance=False)[1]
    assert np.all(seen["flows"][0] == np.float32([1, 2]))
    assert not any(offsets.any() for offsets in seen["offsets"])


def test_without_the_mask_taps_count_in_full():
    (_, masked, params), (_, bare, bare_params) = inside(), inside(mask=False)
    assert "masks" not in bare
    np.testing.assert_equal(params["fuse_1"], bare_params["fuse_1"])
    bias = params["fuse_1"]["bias"]
    assert_close(fused(bare) - bias, 2 * (fused(masked) - bias))  # sigmoid(0) is a half


@pytest.mark.parametrize("warp_features", [True, False])
def test_the_offset_predictor_sees_warped_features_only_if_asked(warp_features):
    features, flow = normal(2, 4, 6, 3), np.tile(np.float32([0, 1, 0, 2]), (1, 4, 6, 1))
    context = pfg.FGDFPN(**SMALL, warp_features=warp_features).context(features, flow)
    warps = [features[t][:, np.minimum(np.arange(6) + t + 1, 5)] for t in range(2)]
    assert_close(context[0], np.dstack([*features, *(warps if warp_features else [])]))


def test_residual_adds_the_warped_last_frame():
    difference = inside((1, 0), residual=True)[0] - inside((1, 0))[0]
    assert_close(difference[0, 0, :-1], PAST[0, -1, 1:])


@pytest.mark.parametrize("level", [1, 2])
def test_flow_is_resized_bilinearly_and_divided_by_the_stride(level):
    flow, stride = normal(1, 8, 12, 2), 2**level
    resized = jax.image.resize(flow, (1, 8 // stride, 12 // stride, 2), "bilinear", antialias=False)
    assert_close(flow_at_level(flow, level), resized / stride)


def test_every_parameter_learns_on_colour_frames_of_any_size():
    model = pfg.FGDFPN(
        **SMALL | {"channels": 3, "blocks": 1, "flow_blocks": 1, "flow_widths": (8,), "head_widths": (8, 8)}
    )
    past, future = normal(1, 2, 13, 10, 3), normal(1, 1, 13, 10, 3)
    state, step = pfg.create_state(model, optax.adam(1e-3), jax.random.key(0), past), jax.jit(pfg.train_step)
    state, first = step(state, past, future)
    for _ in range(2):
        state, logged = step(state, past, future)
    assert all(momentum.any() for momentum in jax.tree.leaves(state.opt_state[0].mu))
    assert logged["loss"] < first["loss"]
    assert 0 < logged["offset_size_1"] < 4


@pytest.mark.parametrize("frames", [1, 5, 12])
def test_any_number_of_frames_goes_in(frames):
    model, past = pfg.FGDFPN(**SMALL | {"frames": frames}), normal(1, frames, 5, 6, 1)
    assert jax.eval_shape(model.apply, random_variables(model, past), past).shape == (1, 1, 5, 6, 1)


def test_flows_and_offsets_stay_float32_under_mixed_precision():
    model = pfg.FGDFPN(**SMALL | {"dtype": "bfloat16"})
    output, seen = jax.eval_shape(
        lambda v: model.apply(v, PAST, mutable="intermediates"), random_variables(model, PAST)
    )
    kept = [output, *seen["intermediates"]["flows"], *seen["intermediates"]["offsets"]]
    assert {each.dtype for each in kept} == {np.dtype(np.float32)}
