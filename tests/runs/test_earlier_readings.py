"""A run from a release that read some files as stored says so when it is given them."""

import json

import numpy as np
import pytest

import pfg_jax as pfg
from pfg_jax import predict
from tests.data.files import geotiff, refused, save_knmi, save_odim, stamped
from tests.support import SAVED_RUNS, saved_run, tiny_config

KELVIN = np.load(SAVED_RUNS / "kelvin.npy").reshape(-1, 8, 8)


def save_scaled_geotiff(path, frame, _):
    with geotiff(path, frame[None]) as file:
        file.scales = (1.01,)


@pytest.mark.parametrize(
    "save",
    [
        lambda path, frame, time: save_knmi(path, frame.astype("u2"), time, "GEO=1.01*PV+0"),
        lambda path, frame, time: save_odim(path, frame, time, {"quantity": "RATE", "undetect": 285}),
        save_scaled_geotiff,
    ],
)
def test_files_that_are_now_read_otherwise_are_refused_with_the_reason(tmp_path, save):
    workdir, _ = saved_run(tmp_path)
    for frame, (path, time) in zip(
        KELVIN, stamped(tmp_path / "data", len(KELVIN), "%Y%m%d%H%M"), strict=True
    ):
        save(path, frame, time)
    stored = json.loads((workdir / "config.json").read_text())
    stored["data"]["path"] = str(tmp_path / "data")
    (workdir / "config.json").write_text(json.dumps(stored))
    for use in (
        lambda: predict(workdir, tmp_path / "data", tmp_path / "next.npy"),
        lambda: pfg.evaluate(workdir, data=tmp_path / "data"),
        lambda: pfg.train(None, workdir),
    ):
        with refused("no longer suits", "calibration", "arrays"):
            use()
    assert np.isfinite(pfg.load(workdir)(KELVIN)).all()


def test_channels_are_scored_and_drawn_one_by_one_and_holes_stay(tmp_path):
    rng = np.random.default_rng(0)
    frames = np.stack([rng.gamma(1, 1, (60, 8, 8)), rng.normal(101325, 100, (60, 8, 8))], -1).astype("f4")
    frames[:, 0, :2], frames[-1, 5, 5] = np.nan, np.nan
    pfg.train(tiny_config(None, train__steps=0), tmp_path, data=frames)
    result = pfg.evaluate(tmp_path, data=frames, quiet=True)
    held_out, spans = frames[-6:], np.nanmax(frames[:48], (0, 1, 2)) - np.nanmin(frames[:48], (0, 1, 2))
    squares = np.stack([np.square(held_out[n + 2 : n + 4] - held_out[n + 1]) for n in range(3)])
    for channel, scores in enumerate(result["baselines"]["repeat_last"]["channels"].values()):
        errors = np.nanmean(squares[..., channel], (2, 3))
        assert scores["mse"] == pytest.approx(errors.mean(), 1e-4)
        assert scores["psnr"] == pytest.approx(np.mean(10 * np.log10(spans[channel] ** 2 / errors)), abs=1e-2)
    assert result["psnr"] < 25 and result["ssim"] < 0.5 and (tmp_path / "eval/forecast_1.png").exists()
    np.testing.assert_array_equal(np.isnan(pfg.load(tmp_path)(frames)), np.isnan(frames[:2]))
