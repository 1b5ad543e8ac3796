"""The forecasters' scores against their definitions, and against pysteps where it is installed."""

import numpy as np
import pytest
from scipy import ndimage

from pfg_jax import verification
from pfg_jax.forecasting.event_scores import RATIOS
from tests.support import normal

FORECAST, TRUTH = (
    ndimage.gaussian_filter(normal(3, 100, 100, 1, seed=seed), (0, 3, 3, 0)) * 10 for seed in (0, 1)
)
FORECAST = (FORECAST + TRUTH) / 2


def fss(forecast, truth, threshold, scale):
    agreed, possible = verification.fractions(forecast, truth, threshold, scale)
    return float(agreed.sum() / possible.sum())


@pytest.mark.parametrize("scale", [1, 4, 8, 20, 75, 300])
def test_fractions_by_their_definition_with_holes(scale):
    truth = TRUTH[:, :70].copy()
    truth[:, 10:30] = np.nan
    events = (FORECAST[:, :70] >= 0.5) & ~np.isnan(truth), truth >= 0.5
    ours, theirs = (
        ndimage.uniform_filter(each * 1.0, (1, scale, scale, 1), mode="constant") for each in events
    )
    expected = 1 - np.sum((ours - theirs) ** 2) / np.sum(ours**2 + theirs**2)
    assert fss(FORECAST[:, :70], truth, 0.5, scale) == pytest.approx(expected, 1e-5)


@pytest.mark.parametrize("size", [(32, 48), (31, 48), (48, 33)])
def test_a_wave_has_its_power_at_its_wavelength(size):
    wave = np.sin(2 * np.pi * np.indices(size)[np.argmax(size)] / 8)[..., None]
    assert verification.wavelengths(size)[np.argmax(verification.power_spectrum(wave)[0])] == 8


@pytest.mark.filterwarnings("ignore")
def test_against_pysteps():
    theirs = pytest.importorskip("pysteps.verification")
    from pysteps.utils.spectral import rapsd

    expected, counts = (
        theirs.det_cat_fct(FORECAST, TRUTH, 0.5),
        verification.contingency(FORECAST, TRUTH, 0.5),
    )
    for name, ratio in RATIOS.items():
        assert np.divide(*map(np.sum, ratio(counts))) == pytest.approx(expected[name.upper()], 1e-6)
    for scale in (5, 20):
        assert fss(FORECAST[0], TRUTH[0], 0.5, scale) == pytest.approx(
            theirs.fss(FORECAST[0, ..., 0], TRUTH[0, ..., 0], 0.5, scale), 1e-5
        )
    for frame in (normal(64, 64), normal(33, 33)):
        np.testing.assert_allclose(
            verification.power_spectrum(frame[..., None])[0], rapsd(frame, np.fft), 1e-3
        )


def test_contingency_counts_hits_misses_and_false_alarms():
    forecast, truth = np.float32([[2, 2, 0, 0, 2], [1, 0, 3, 0, np.nan]]).reshape(2, 1, 5, 1)
    assert tuple(verification.contingency(forecast, truth, 1.0)) == (1, 1, 1)
