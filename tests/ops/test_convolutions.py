import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import pfg_jax as pfg
from pfg_jax.ops.conv import LAYOUT, conv2d, conv2d_of_joined, conv2d_to_float32, pixel_shuffled
from pfg_jax.ops.planar import from_planar, to_planar
from pfg_jax.ops.separable import wide_depthwise
from tests.support import assert_close, depthwise_reference, normal, with_gradients


@pytest.mark.parametrize(
    ("height", "width", "kh", "kw"),
    [(5, 7, 3, 9), (1, 2, 31, 1), (97, 3, 15, 3), (3, 200, 5, 31), (130, 128, 71, 9)],
)
def test_separable_conv_equals_two_depthwise_convolutions(height, width, kh, kw):
    def reference(x, horizontal, vertical):
        return depthwise_reference(depthwise_reference(x, horizontal[None]), vertical[:, None])

    inputs = normal(2, height, width, 3), normal(kw, 3), normal(kh, 3, seed=1)
    assert_close(with_gradients(pfg.ops.separable_conv, *inputs), with_gradients(reference, *inputs))


@pytest.mark.parametrize("taps", [(4, 3), (3, 1), (3,)])
def test_separable_conv_refuses_kernels_that_would_broadcast_or_shift(taps):
    with pytest.raises(ValueError, match="horizontal"):
        pfg.ops.separable_conv(normal(1, 4, 4, 3), normal(*taps), normal(3, 3))


def xla_conv(x, kernel, stride=1):
    padding = [(len(kernel) // 2,) * 2] * 2
    return lax.conv_general_dilated(
        x, kernel, (stride,) * 2, padding, None, None, LAYOUT, precision="highest"
    )


@pytest.mark.parametrize("channels", [3, 8])
@pytest.mark.parametrize(
    ("size", "stride", "height"), [(1, 1, 5), (3, 1, 5), (3, 2, 6), (3, 2, 7), (5, 2, 8)]
)
def test_conv2d_has_the_gradients_of_xla_s_convolution(formulation, size, stride, height, channels):
    inputs = normal(2, height, 6, channels), normal(size, size, channels, 8)
    expected = with_gradients(lambda x, k: xla_conv(x, k, stride), *inputs)
    assert_close(with_gradients(lambda x, k: conv2d(x, k, stride), *inputs), expected)
    assert_close(conv2d(*inputs, stride), expected[0])  # Without a gradient, it may take another way.


def test_a_convolution_of_parts_is_that_of_their_concatenation(formulation):
    def reference(parts, kernel, bias):
        return xla_conv(jnp.concatenate(parts, -1), kernel) + bias

    inputs = [normal(2, 5, 6, 3), normal(2, 5, 6, 9)], normal(3, 3, 12, 4), normal(4)
    assert_close(with_gradients(conv2d_of_joined, *inputs), with_gradients(reference, *inputs))


@pytest.mark.parametrize(("size", "outputs"), [(1, 1), (3, 2), (3, 8)])
def test_a_last_convolution_does_not_round_its_sums(size, outputs):
    x, kernel = (v.astype(jnp.bfloat16) for v in (normal(2, 5, 6, 16), normal(size, size, 16, outputs)))
    ours, expected = (
        with_gradients(conv2d_to_float32, x, kernel),
        with_gradients(xla_conv, np.float32(x), np.float32(kernel)),
    )
    assert_close(ours[0], expected[0])
    assert_close(ours[1], expected[1], 1e-2)


def test_pixel_shuffle_has_pytorch_s_channel_order(formulation):
    x = normal(1, 2, 3, 8)
    shuffled = pixel_shuffled(
        lambda kernel, bias: conv2d(x, kernel) + bias, jnp.eye(8)[None, None], jnp.zeros(8)
    )
    for dy, dx, channel in np.ndindex(2, 2, 2):
        np.testing.assert_array_equal(
            shuffled[0, dy::2, dx::2, channel], x[0, ..., 4 * channel + 2 * dy + dx]
        )


@pytest.mark.parametrize(
    ("height", "width", "size", "dilation"), [(6, 7, 5, 1), (16, 16, 7, 3), (2, 1, 7, 3), (131, 4, 7, 3)]
)
def test_wide_depthwise_equals_a_dilated_convolution(height, width, size, dilation):
    def reference(x, kernel):
        spread = jnp.zeros((dilation * (size - 1) + 1,) * 2 + (3,)).at[::dilation, ::dilation].set(kernel)
        return to_planar(depthwise_reference(from_planar(x), spread))

    inputs = normal(3, height, 2, width), normal(size, size, 3)
    ours = with_gradients(lambda x, kernel: wide_depthwise(x, kernel, dilation), *inputs)
    assert_close(ours, with_gradients(reference, *inputs))
