"""The pysteps baseline of `benchmarks.skill`, against an analytic translation."""

import importlib.util

import numpy as np
import pytest

from benchmarks.rivals import pysteps_forecast

pytestmark = pytest.mark.skipif(importlib.util.find_spec("pysteps") is None, reason="requires pysteps")


def make_translating_blobs(frame_count):
    """Gaussian blobs that move by 1 row and -2 columns per frame, as [T, H, W]."""
    time, row, column = np.ogrid[:frame_count, :96, :128]
    return sum(
        8 * np.exp(-((row - time - top) ** 2 + (column + 2 * time - left) ** 2) / 30)
        for top, left in [(25, 50), (60, 60), (40, 95)]
    )


@pytest.mark.parametrize("has_missing_pixels", [False, True])
def test_forecast_continues_translation(has_missing_pixels):
    past, expected = np.split(make_translating_blobs(7), [4])
    if has_missing_pixels:
        past[:, -10:] = np.nan
    forecast = pysteps_forecast(past, 3)
    assert forecast.dtype == np.float32
    # Persistence has a maximum error above 5.
    np.testing.assert_allclose(forecast, expected, atol=0.2)


def test_forecast_of_dry_frames_is_zero():
    np.testing.assert_array_equal(pysteps_forecast(np.zeros((4, 32, 32)), 2), np.zeros((2, 32, 32)))
