import flax.linen as nn
import jax
import pytest

import pfg_jax as pfg
from tests.support import assert_close, depthwise_reference, normal, random_variables

X = normal(2, 6, 7, 4)


@pytest.mark.parametrize(
    "fields",
    [
        {"kernel_size": (3, 3)},
        {"kernel_size": (2, 3), "strides": 2, "feature_group_count": 2},
        {"kernel_size": (3, 1), "padding": "VALID", "kernel_dilation": (2, 1), "use_bias": False},
        {"kernel_size": (3, 3), "padding": ((2, 0), 1)},
    ],
    ids=str,
)
def test_a_fresh_deform_conv_equals_nn_conv(fields):
    layer = pfg.DeformConv(6, **fields, offset_groups=2)
    variables = layer.lazy_init(jax.random.key(0), jax.ShapeDtypeStruct(X.shape, X.dtype))
    assert_close(
        jax.jit(layer.apply)(variables, X), nn.Conv(6, **fields, precision="highest").apply(variables, X)
    )


def test_deform_conv_uses_the_offsets_and_mask_it_is_given():
    layer, offsets, mask = pfg.DeformConv(3, use_bias=False), normal(2, 6, 7, 18), normal(2, 6, 7, 9)
    variables = random_variables(layer, X, offsets)
    expected = jax.jit(lambda k: pfg.ops.deform_conv2d(X, offsets, k, mask, padding=(1, 1)))(
        variables["params"]["kernel"]
    )
    assert_close(jax.jit(layer.apply)(variables, X, offsets, mask), expected)


def test_separable_conv_layer_applies_both_kernels():
    variables = random_variables(pfg.SeparableConv(5), X)
    horizontal, vertical = variables["params"]["horizontal"], variables["params"]["vertical"]
    expected = depthwise_reference(depthwise_reference(X, horizontal[None]), vertical[:, None])
    assert_close(jax.jit(pfg.SeparableConv(5).apply)(variables, X), expected)
