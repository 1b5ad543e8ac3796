"""One suite for each fused op's plain version and kernel, against the equations written out."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import PartitionSpec

import pfg_jax as pfg
from pfg_jax.ops.conv import spread_copies
from pfg_jax.ops.cues import CUE_NAMES, frequency_cues
from pfg_jax.ops.filter_bank import Filter, apply_filter_bank
from pfg_jax.ops.gated_filter import apply_gated_filter
from pfg_jax.ops.group_norm import normalize_residual
from pfg_jax.ops.norm_silu import norm_silu
from pfg_jax.ops.planar import from_planar, to_planar
from pfg_jax.ops.response import add_response
from pfg_jax.sharding import AXIS, Devices
from tests.support import (
    assert_close,
    cue_reference,
    depthwise_reference,
    normal,
    random_variables,
    with_gradients,
)

PLANES = [(16, 16), (5, 7), (1, 1), (9, 16), (40, 3), (64, 64)]
TYPES = [(jnp.float32, 2e-5), (jnp.bfloat16, 1e-2)]
each_type = pytest.mark.parametrize(("dtype", "tolerance"), TYPES, ids=["float32", "bfloat16"])


def assert_equals_reference(function, reference, inputs, tolerance):
    """The reference gets the same values, in float32."""
    wide = jax.tree.map(lambda x: np.asarray(x, np.float32), inputs)
    assert_close(with_gradients(function, *inputs), with_gradients(reference, *wide), tolerance)


def cues_reference(x, names):
    return to_planar(jnp.stack([cue_reference(name, from_planar(x)) for name in names], -1))


@each_type
@pytest.mark.parametrize(("height", "width"), [*PLANES, (65, 70)])
def test_cues(implementation, height, width, dtype, tolerance):
    x = normal(6 if height * width < 999 else 1, height, 2, width).astype(dtype)
    ours = partial(frequency_cues, names=CUE_NAMES, implementation=implementation)
    assert_equals_reference(ours, partial(cues_reference, names=CUE_NAMES), [x], tolerance)


@pytest.mark.parametrize("names", [("laplacian",), ("variance", "gradient")], ids=str)
def test_some_cues_in_any_order(implementation, names):
    ours = partial(frequency_cues, names=names, implementation=implementation)
    assert_equals_reference(ours, partial(cues_reference, names=names), [normal(3, 4, 2, 5)], 2e-5)


@each_type
@pytest.mark.parametrize(("height", "width"), PLANES)
def test_response(implementation, height, width, dtype, tolerance):
    with_gelu = width % 2 == 0
    clip_scale = np.float32([1.25, 0.5])

    def ours(x, y, gamma, beta, scale, bias):
        options = {"y_bias": bias, "with_gelu": with_gelu, "implementation": implementation}
        return add_response(x, y, gamma, beta, scale, clip_scale=clip_scale, **options)

    def reference(x, y, gamma, beta, scale, bias):
        features = from_planar(y) + bias
        features = jax.nn.gelu(features, approximate=False) if with_gelu else features
        normed = features / (jnp.linalg.norm(features, axis=(1, 2), keepdims=True) + 1e-6)
        return x + to_planar((features + gamma * normed + beta) * scale * clip_scale[:, None, None, None])

    x, y = normal(3, height, 2, width), normal(3, height, 2, width, seed=1).astype(dtype)
    weights = normal(3), normal(3, seed=1), normal(3, seed=3), normal(3, seed=2)
    assert_equals_reference(ours, reference, [x, y, *weights], tolerance)


def test_response_has_a_finite_gradient_at_zero(implementation):
    zeros, weights = jnp.zeros((2, 3, 1, 3)), (jnp.ones(2), jnp.zeros(2), jnp.ones(2))
    _, gradients = with_gradients(
        partial(add_response, clip_scale=jnp.ones(1), implementation=implementation), zeros, zeros, *weights
    )
    assert all(np.isfinite(gradient).all() for gradient in gradients)


@each_type
@pytest.mark.parametrize(("shape", "copies"), [((2, 5, 7, 6), 1), ((1, 3, 2, 16), 4), ((2, 40, 33, 24), 1)])
def test_norm_silu(implementation, shape, copies, dtype, tolerance):
    def reference(x, input_bias, scale, bias, skip):
        grouped = (x + input_bias).reshape(len(x), -1, 2, len(scale) // 2)
        normed = jax.nn.standardize(grouped, (1, 3), epsilon=1e-5).reshape(len(x), -1, len(scale))
        y = jax.nn.silu(normed * scale + bias).reshape(x.shape)
        return y if skip is None else spread_copies(y) + skip

    width = shape[3] // copies
    skip = None if copies == 1 else normal(shape[0], 2 * shape[1], 2 * shape[2], width).astype(dtype)
    weights = normal(shape[3]), normal(width, seed=1), normal(width, seed=2)
    ours = partial(norm_silu, implementation=implementation)
    assert_equals_reference(ours, reference, [normal(*shape).astype(dtype), *weights, skip], tolerance)


@each_type
@pytest.mark.parametrize(("channels", "height", "width"), [(6, 16, 16), (2, 5, 7), (10, 40, 33), (6, 64, 64)])
def test_group_norm(implementation, channels, height, width, dtype, tolerance):
    def ours(x, scale, bias):
        x, y = normalize_residual(x, scale, bias, max_groups=2, dtype=dtype, implementation=implementation)
        return jnp.stack([x, y])

    def reference(x, scale, bias):
        grouped = from_planar(x).reshape(3, -1, 2, channels // 2)
        normed = jax.nn.standardize(grouped, (1, 3), epsilon=1e-5).reshape(3, height, width, channels)
        return jnp.stack([x, to_planar(normed * scale + bias)])

    inputs = [1 + normal(channels, height, 3, width), normal(channels), normal(channels, seed=1)]
    assert_equals_reference(ours, reference, inputs, tolerance)


@each_type
@pytest.mark.parametrize(("height", "width"), [*PLANES[:-1], (18, 70)])
def test_gated_filter(implementation, height, width, dtype, tolerance):
    def reference(x, matrices, biases, taps):
        gate, value = (
            jnp.matmul(from_planar(x), matrix.T, precision="highest") + bias
            for matrix, bias in zip(matrices, biases, strict=True)
        )
        return to_planar(jax.nn.silu(gate) * depthwise_reference(value, taps))

    x = normal(4, height, 3, width).astype(dtype)
    matrices = tuple(normal(2, 3, 4).astype(dtype))
    inputs = [x, matrices, tuple(normal(2, 3)), normal(3, 3, 3)]
    ours = partial(apply_gated_filter, implementation=implementation)
    assert_equals_reference(ours, reference, inputs, tolerance)


@pytest.mark.parametrize(
    ("height", "width", "dtype", "tolerance"),
    [(*plane, *TYPES[0]) for plane in ((16, 16), (5, 7), (1, 1), (14, 9))]
    + [(*plane, *TYPES[1]) for plane in ((16, 16), (40, 3), (64, 64))],
)
def test_filter_bank(implementation, height, width, dtype, tolerance):
    def ours(x, filters):
        return jnp.stack(apply_filter_bank(x, filters, implementation=implementation))

    def reference(x, filters):
        images = from_planar(x)
        responses = [
            depthwise_reference(depthwise_reference(images, each.horizontal), each.vertical)
            + depthwise_reference(images, each.center)
            for each in filters
        ]
        return jnp.stack([to_planar(response) for response in responses])

    filters = [Filter(normal(1, size, 2), normal(size, 1, 2), normal(3, 3, 2, seed=size)) for size in (3, 31)]
    assert_equals_reference(ours, reference, [normal(2, height, 5, width).astype(dtype), filters], tolerance)


def tiny_model(implementation, **gating):
    return pfg.PFGNet(
        4, 2, 1, gating=pfg.Gating((3,), **gating), dtype="float32", implementation=implementation
    )


@pytest.mark.parametrize("way", ["whole", "vmap", "shard_map"])
def test_a_model_with_its_kernels_equals_the_plain_one(kernel, way):
    past, rows = normal(2, 2, 6, 8, 1), PartitionSpec(AXIS)
    variables, apply = random_variables(tiny_model("xla"), past), tiny_model(kernel).apply
    ours = {
        "whole": apply,
        "vmap": lambda variables, past: jax.vmap(apply, (None, 0))(variables, past[:, None])[:, 0],
        "shard_map": jax.shard_map(
            apply, mesh=Devices.for_batch(2).mesh, in_specs=(PartitionSpec(), rows), out_specs=rows
        ),
    }[way]
    expected = with_gradients(tiny_model("xla").apply, variables, past)
    assert_close(with_gradients(ours, variables, past), expected, 1e-4)
