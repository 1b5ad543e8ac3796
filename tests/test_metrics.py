import jax
import numpy as np
import pytest
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from pfg_jax import metrics
from tests.support import GOLDEN, normal

REFERENCE = np.load(GOLDEN / "metrics.npz")


@pytest.mark.parametrize("name", sorted(set(REFERENCE) - {"prediction", "target"}))
def test_matches_the_reference_values(name):
    per_frame = jax.jit(getattr(metrics, name))(REFERENCE["prediction"], REFERENCE["target"])
    assert per_frame.shape == (2, 3)
    np.testing.assert_allclose(per_frame.mean(), REFERENCE[name], rtol=1e-5)


@pytest.mark.parametrize(("low", "high"), [(0.0, 255.0), (-1.0, 1.0), (288.0, 290.0)])
def test_matches_scikit_image_in_any_units(low, high):
    target = np.random.default_rng(0).uniform(low, high, (9, 13, 2)).astype(np.float32)
    prediction = target + (high - low) * 0.2 * normal(9, 13, 2)
    pair = target.astype(float), prediction.clip(low, high).astype(float)
    expected = structural_similarity(*pair, data_range=high - low, channel_axis=2)
    np.testing.assert_allclose(metrics.ssim(prediction, target, (low, high)), expected, rtol=1e-5)
    expected = peak_signal_noise_ratio(*pair, data_range=high - low)
    np.testing.assert_allclose(metrics.psnr(prediction, target, (low, high)), expected, rtol=1e-5)


@pytest.mark.parametrize("score", [metrics.mse, metrics.mae, metrics.mse_frame, metrics.psnr, metrics.ssim])
def test_missing_values_score_like_a_frame_without_them(score):
    prediction, target = normal(12, 10, 1), normal(12, 10, 1, seed=1)
    target[9:] = np.nan
    np.testing.assert_allclose(score(prediction, target), score(prediction[:9], target[:9]), rtol=1e-5)
    prediction[0, 0] = np.nan
    assert np.isnan(score(prediction, target))


def test_equal_frames_score_100_db_and_bytes_do_not_wrap():
    frame = np.full((8, 8, 1), 3, np.uint8)
    assert metrics.psnr(frame, frame, 255) == 100
    assert metrics.mse(frame, frame + 200) == 200**2


def test_published_psnr_wraps_bytes_as_numpy_does_for_every_difference():
    forecast, truth = np.mgrid[:256, :256].astype(np.uint8).reshape(2, 4, 64, 256, 1)
    expected = 10 * np.log10(255**2 / np.mean((forecast - truth) ** 2, (1, 2, 3)))
    in_unit_range = (forecast + np.float32(0.5)) / 255, truth / np.float32(255)
    np.testing.assert_allclose(jax.jit(metrics.psnr_published)(*in_unit_range), expected, rtol=1e-5)


def test_mismatched_shapes_raise():
    with pytest.raises(ValueError, match="one shape"):
        metrics.mse(normal(2, 8, 8, 1), normal(1, 8, 8, 1))


def test_a_forecast_is_not_clipped_to_a_range_that_the_truth_has_left():
    target = np.linspace(12, 13, 64, dtype=np.float32).reshape(8, 8, 1)
    assert float(metrics.psnr(target + 0.1, target, (0.0, 10.0))) == pytest.approx(40, abs=1e-3)
    assert float(metrics.ssim(target, target, (0.0, 10.0))) == pytest.approx(1)
