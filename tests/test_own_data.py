"""From a user's file, through training, to scores and a forecast. tests/data covers the formats."""

import numpy as np
import pytest
import xarray as xr

import pfg_jax as pfg
from pfg_jax import predict
from tests.support import assert_close, saved, tiny_config, waves

QUICK = {
    "train__steps": 3,
    "train__batch_size": 1,
    "train__checkpoint_every": 0,
    "model__depth": 0,
    "model__msinit": False,
}


def train_and_score(folder, frames, **changes):
    folder.mkdir(exist_ok=True)
    pfg.train(tiny_config(saved(folder / "frames.npy", frames), **QUICK | changes), folder / "run")
    return pfg.load(folder / "run"), pfg.evaluate(folder / "run")


def test_uint8_and_float_copies_score_alike(tmp_path):
    frames = (255 * waves()).astype(np.uint8)
    frames[0, 0, :2, 0] = 0, 255
    _, as_bytes = train_and_score(tmp_path / "bytes", frames)
    _, as_floats = train_and_score(tmp_path / "floats", frames / np.float32(255))
    np.testing.assert_allclose(as_bytes["mse"], as_floats["mse"] * 255**2, rtol=1e-4)
    np.testing.assert_allclose(
        [as_bytes["psnr"], as_bytes["ssim"]], [as_floats["psnr"], as_floats["ssim"]], rtol=1e-4
    )


@pytest.mark.parametrize(("past", "future"), [(12, 4), (5, 23)])
def test_any_lengths_on_59x101_frames_in_tiles(tmp_path, past, future):
    frames = waves(3 * (past + future) + 2, 59, 101)
    lengths = {"data__in_frames": past, "data__out_frames": future, "data__crop": (40, 40)}
    forecast, result = train_and_score(tmp_path, frames, **lengths)
    assert forecast.pipeline.tile == (40, 40)
    windows = pfg.data.open_test(forecast.run.options.data, forecast.run.info)
    clips = np.stack([windows.read(i) for i in range(len(windows))])
    by_lead = np.mean((forecast(clips[:, :past]) - clips[:, past:]) ** 2, (0, 2, 3, 4))
    assert_close(np.array(result["per_lead"]["mse"]), by_lead, 1e-4)


def test_colour_in_and_one_channel_out(tmp_path):
    frames = waves(channels=3) * np.float32([1, 100, 1]) + np.float32([0, 1000, 0])
    forecast, result = train_and_score(tmp_path, frames, data__target_channels=(1,))
    future = forecast(frames[:2])
    assert future.shape == (2, 8, 8, 1)
    assert abs(future - frames[2:4, ..., 1:2]).mean() < 30
    assert result["mae"] < 30
    held = np.repeat(frames[1:2], 2, 0)  # Channels that are not forecast keep their newest values.
    held[..., 1:2] = future
    np.testing.assert_allclose(forecast(frames[:2], horizon=4)[2:], forecast(held), atol=0.01)


def test_kelvin_with_nan_over_land_and_a_constant_channel(tmp_path):
    sea = 280 + 15 * waves(height=12, width=12)[..., 0]
    sea[:, :3] = np.nan
    times = np.datetime64("2026-01-01") + np.arange(60) * np.timedelta64(6, "h")
    fields = {
        "sst": (("time", "lat", "lon"), sea, {"units": "K"}),
        "depth": (("time", "lat", "lon"), 0 * sea + 7),
    }
    xr.Dataset(fields, {"time": times, "lat": np.arange(12.0), "lon": np.arange(12.0)}).to_netcdf(
        tmp_path / "sea.nc"
    )
    pfg.train(
        tiny_config(tmp_path / "sea.nc", **QUICK, data__variable="sst,depth", eval__thresholds=(288,)),
        tmp_path / "run",
    )
    result = pfg.evaluate(tmp_path / "run")
    assert all(np.isfinite(result[name]) for name in result["per_lead"])
    assert 0.3 < result["csi_288"] < 1

    predict(tmp_path / "run", tmp_path / "sea.nc", tmp_path / "next.nc", horizon=3)
    with xr.open_dataset(tmp_path / "next.nc") as future:
        np.testing.assert_array_equal(np.isnan(future.sst), np.isnan(sea[:3]))
        assert 275 < future.sst.min() < future.sst.max() < 300
        np.testing.assert_allclose(future.depth, 0 * sea[:3] + 7, atol=0.2)
        np.testing.assert_array_equal(future.time, times[-1] + np.arange(1, 4) * np.timedelta64(6, "h"))
