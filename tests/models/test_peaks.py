"""Giving blurred rain some of its peaks back."""

import jax
import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from pfg_jax.models.pfgcast.peaks import with_peaks
from tests.support import assert_close, normal

restored = jax.jit(with_peaks, static_argnums=3)


def showers(seed):
    field = gaussian_filter(normal(90, 120, seed=seed), 2)
    return np.maximum(field / field.std() - 0.5, 0) ** 2


@pytest.mark.parametrize("seed", range(5))
def test_blurred_rain_comes_closer_to_the_distribution_of_sharp_rain(seed):
    start = showers(seed)
    mean = gaussian_filter(start, 2)
    result = np.asarray(restored(mean, start, 0.75, 1))
    before, after = (np.abs(np.sort(x, None) - np.sort(start, None)).mean() for x in (mean, result))
    assert after < 0.9 * before
    assert np.quantile(mean, 0.99) < np.quantile(result, 0.99) < np.quantile(start, 0.99)
    assert result.min() >= 0 and not result[mean == 0].any()
    assert_close(restored(mean / 50, start / 50, 0.75, 1) * 50, result)


def test_rain_that_lost_nothing_is_left_alone():
    start = showers(0)
    for mean in (start, 2 * start, 0 * start):
        assert_close(restored(mean, start, 1.0, 1), mean)


def test_a_cell_that_was_kept_is_not_raised_past_the_strongest_value_seen():
    start = showers(0)
    mean = np.where(start == start.max(), start, gaussian_filter(start, 3))
    assert restored(mean, start, 1.0, 1).max() == start.max()


def test_a_forecast_below_zero_never_turns_into_rain():
    start = showers(0)
    mean = 0.01 * start - 0.5 * (start < 1)
    assert not np.asarray(restored(mean, start, 1.0, 1))[mean < 0].any()
