import flax.linen as nn
import jax.numpy as jnp
import numpy as np
import pytest

import pfg_jax as pfg
from tests.support import assert_close, normal


class Fibonacci(nn.Module):
    def __call__(self, past, keys=None):
        third = past[:, :1] + past[:, 1:]
        return jnp.concatenate([third, third + past[:, 1:]], 1)


class Doubling(nn.Module):
    def __call__(self, past, keys=None):
        return 2 * past[..., :1]


class FrameMean(nn.Module):
    def __call__(self, past, keys=None):
        return jnp.broadcast_to(past.mean((2, 3), keepdims=True), past.shape)


@pytest.mark.parametrize("horizon", [1, 2, 3, 7])
def test_forecasts_are_fed_back_and_the_end_is_cut(horizon):
    past = np.float32([[1, 1], [10, 10]]).reshape(2, 2, 1, 1, 1)
    expected = np.outer([1, 10], [2, 3, 5, 8, 13, 21, 34][:horizon])
    np.testing.assert_array_equal(pfg.rollout(Fibonacci(), {}, past, horizon)[..., 0, 0, 0], expected)


def test_a_rollout_that_lacks_channels_is_refused():
    with pytest.raises(pfg.InputError, match="1 of the 3 channels"):
        pfg.rollout(Doubling(), {}, normal(1, 2, 4, 4, 3), 3)


@pytest.mark.parametrize("size", [(8, 8), (9, 8), (5, 30), (59, 101), (500, 700)])
def test_tiles_cover_every_pixel_with_total_weight_one(formulation, size):
    past = normal(2, 1, *size, 2)
    assert_close(pfg.rollout(Doubling(), {}, past, 1, tile=(8, 8)), 2 * past[..., :1])


def test_tiles_that_disagree_blend_without_a_seam():
    ramp = np.broadcast_to(np.arange(128, dtype="f")[:, None], (1, 1, 32, 128, 1))
    steps = np.diff(pfg.rollout(FrameMean(), {}, ramp, 1, tile=(32, 32))[0, 0, 0, :, 0])
    assert steps.min() > -1e-4 and steps.max() < 2  # Neighbouring tiles differ by 11.


class Reordering(nn.Module):
    target_channels: tuple[int, ...] = (2, 0, 1)

    def __call__(self, past):
        return past[..., list(self.target_channels)] + 1


def test_channels_that_are_forecast_in_another_order_are_fed_back_to_their_own_places():
    past = np.float32([0, 10, 20]).reshape(1, 1, 1, 1, 3)
    expected = [[21, 1, 11], [22, 2, 12], [23, 3, 13]]
    np.testing.assert_array_equal(pfg.rollout(Reordering(), {}, past, 3)[0, :, 0, 0], expected)
