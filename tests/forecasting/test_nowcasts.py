"""The default of `custom` on moving rain: what it starts from, what it never does, and running it."""

import json
import os
import shutil
from functools import partial

import jax
import numpy as np
import pytest
import xarray as xr
from PIL import Image

import pfg_jax as pfg
from pfg_jax.cli.main import main
from pfg_jax.forecasting.pipeline import traits_of
from tests.data.files import labelled, refused, save_images, save_radar, times
from tests.ops.test_advection import drifting
from tests.support import assert_close, cast_config, random_variables

pytestmark = pytest.mark.xdist_group("nowcasts")
RAIN = (
    (5 * drifting((40, 48), (1, 2), 60)[..., 0] * np.linspace(2, 1, 60)[:, None, None]).round(2).astype("f4")
)
FIELD = labelled(RAIN)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rain")
    FIELD.to_netcdf(folder / "rain.nc")
    assert pfg.train(cast_config(folder / "rain.nc", train__steps=60), folder / "run").beaten_by is None
    return folder / "run"


@pytest.fixture(scope="module")
def forecast(run):
    return pfg.load(run)


@pytest.fixture(scope="module")
def result(run):
    return pfg.evaluate(run, quiet=True)


def test_it_beats_advection_which_beats_persistence(run, forecast, result):
    assert forecast.run.info.moves and not forecast.run.info.context.waves
    assert (
        result["mse"]
        < result["baselines"]["advection"]["mse"]
        < 0.5 * result["baselines"]["repeat_last"]["mse"]
    )
    wet = RAIN[:48][RAIN[:48] > 0]
    thresholds = [each[0] for each in result["thresholds"].values()]
    np.testing.assert_allclose(thresholds, np.quantile(wet, [0.5, 0.9, 0.99]), 0.05)
    name = next(iter(result["thresholds"]))
    assert all(len(result["per_lead"][f"{kind}_{name}"]) == 2 for kind in ("csi", "pod", "far", "bias"))
    assert result[f"fss_{name}_20"] > result[f"fss_{name}_5"] > result[f"csi_{name}"] > 0.5
    assert any("almost no events" in note for note in result["notes"])
    assert np.shape(result["spectrum"]["forecasts"]["advection"]) == (2, 1, 24)
    assert Image.open(run / "eval/spectrum.png").width > 300


def test_whatever_its_weights_dry_stays_dry_nothing_is_negative_and_units_do_not_matter(forecast):
    pipeline, past = forecast.pipeline, RAIN[None, :3, ..., None]
    wild = random_variables(pipeline.model, past, size=1.0)
    holed = np.where(np.arange(48)[:, None] < 9, np.nan, 0 * past)
    pasts = np.concatenate([past, past / 8, 0 * past, holed])
    storm, drizzle, dry, beyond = jax.jit(pipeline.forecast, static_argnums=2)(wild, pasts, 6)
    assert not dry.any() and not beyond.any() and storm.min() == 0 and np.isfinite(storm).all()
    assert_close(8 * drizzle[:2], storm[:2], 0.02)


@pytest.mark.parametrize(("residual", "rate"), [(False, 0.4), (True, 0.0)])
def test_by_default_only_moving_rain_trains_with_dropped_paths(forecast, residual, rate):
    model, past = forecast.pipeline.model.clone(residual=residual), RAIN[None, :3, ..., None]
    variables = jax.eval_shape(model.init, jax.random.key(0), past)

    def program(drop_path):
        apply = model.clone(drop_path=drop_path).apply
        return str(jax.make_jaxpr(apply)(variables, past, jax.random.split(jax.random.key(0), 1)))

    assert model.drop_path is None and program(None) == program(rate) != program(0.4 - rate)


def test_forecasts_get_peaks_back_and_training_does_not(forecast):
    past = RAIN[None, :3, ..., None] * np.random.default_rng(0).gamma(4, 0.25, (1, 3, 40, 48, 1)).astype("f4")
    model, past = forecast.pipeline.model, forecast.pipeline.encode(past)
    variables = model.lazy_init(jax.random.key(0), past)

    def future(train=False, **settings):
        return jax.jit(partial(model.clone(**settings).apply, train=train))(variables, past)

    mean = future(peaks=0)
    assert np.quantile(future(), 0.99) > np.quantile(mean, 0.99)
    np.testing.assert_array_equal(future(train=True), mean)
    with refused("peaks", "0 to 1"):
        model.clone(peaks=1.5)


def test_a_large_frame_goes_in_one_pass_without_seams(forecast):
    assert forecast.pipeline.tile is None
    large = forecast(np.tile(RAIN[:3], (1, 4, 4)))
    assert_close(large[:, 40:80, 48:96], large[:, 80:120, 96:144], 0.05)


def test_a_bound_that_the_input_breaks_is_none(forecast):
    assert traits_of(forecast.run.info).channels[0].is_patchy
    assert forecast(RAIN[:3] - 1).min() < -0.5


def test_hindcasts_equal_single_forecasts_and_are_scored_as_anyone_elses(run, forecast, result, tmp_path):
    source = run.parent / "rain.nc"
    for name in ("a.nc", "a.zarr"):
        lines = pfg.predict(run, source, tmp_path / name, start="2024-03-01T08:50", end="2024-03-01T09:30")
        with xr.open_dataset(tmp_path / name, decode_timedelta=True) as hindcasts:
            assert "5 forecast(s)" in lines[-1] and hindcasts.rain.dims == (
                "forecast_reference_time",
                "step",
                "y",
                "x",
            )
            np.testing.assert_array_equal(hindcasts.valid_time[:, 1], times(60)[55:])
            np.testing.assert_array_equal(hindcasts.rain[3], forecast(FIELD.isel(time=slice(57))).rain)
    # Others give a start and a lead, their own name, and rows the other way round.
    theirs = hindcasts.load().drop_vars("valid_time").rename(rain="tp", forecast_reference_time="time")
    theirs.isel(y=slice(None, None, -1)).drop_attrs().to_netcdf(tmp_path / "theirs.nc")
    scored = pfg.evaluate(run, forecast=tmp_path / "theirs.nc", quiet=True)
    assert scored["baselines"]["forecast"]["mse"] == pytest.approx(result["mse"], 1e-4)
    assert (
        json.loads((run / "eval/metrics.json").read_text())["baselines"].keys() == result["baselines"].keys()
    )
    np.save(tmp_path / "few.npy", np.zeros((9, 2, 40, 48)))
    with refused("few.npy", "9 forecast(s) for 2 windows"):
        pfg.evaluate(run, forecast=tmp_path / "few.npy")


def test_hindcasts_skip_gaps_and_say_so(run, tmp_path):
    FIELD.drop_isel(time=5).isel(time=slice(10)).to_netcdf(tmp_path / "a.nc")
    lines = pfg.predict(run, tmp_path / "a.nc", tmp_path / "b.nc", end="2025-01-01")
    assert "4 start(s) were skipped" in lines[0] and "6 forecast(s)" in lines[1]
    for start, output, cause in (
        ("2030-01-01", "c.nc", "no frame"),
        ("soon", "c.nc", "dates"),
        ("2024-03", "c.gif", ".zarr"),
    ):
        with refused(cause):
            pfg.predict(run, tmp_path / "a.nc", tmp_path / output, start=start)


@pytest.mark.parametrize("name", ["a.nc", "a.zarr", "frames"])
def test_overwriting_replaces_only_a_forecast_and_only_with_a_whole_one(run, tmp_path, name):
    flags = [
        "predict",
        f"--workdir={run}",
        f"--output={tmp_path / name}",
        f"--input={run.parent / 'rain.nc'}",
    ]
    assert [main(flags), main(flags), main([*flags, "--overwrite"])] == [0, 2, 0]
    assert main([*flags[:-1], "--input=nowhere", "--overwrite"]) == 2
    assert os.listdir(tmp_path) == [name] and len(pfg.read(tmp_path / name)[0]) == 2
    save_images(tmp_path / "holiday", np.zeros((1, 6, 7), np.uint8), "beach{}.png")
    with refused("holiday", "not replaced"):
        pfg.predict(run, run.parent / "rain.nc", tmp_path / "holiday", overwrite=True)


def test_a_picture_for_a_forecaster(run, forecast, tmp_path):
    from pfg_jax.data.meaning import Meaning
    from pfg_jax.reporting.forecast_picture import Scene, panels_of

    pfg.predict(run, run.parent / "rain.nc", tmp_path / "a.png")
    assert Image.open(tmp_path / "a.png").height > 400
    rows = {"past": RAIN[:3, ..., None], "forecast": RAIN[3:5, ..., None]}
    scene = Scene(rows, forecast.run.info, [0], Meaning(), 600.0 * np.arange(5))
    (panels,) = panels_of(scene)
    assert (scene.title(0), scene.title(2)) == ("00:20", "00:40  (+20 min)")
    assert panels.heading == "rain in mm, forecast from 1970-01-01 00:20 UTC"
    assert panels.palettes["forecast"].levels[0] <= RAIN.max() / 300


def test_it_is_analysed_summarised_and_exported(run, forecast, tmp_path):
    workdir = shutil.copytree(run, tmp_path / "run")
    assert main(["analyze", f"--workdir={workdir}"]) == 0
    assert main(["summary", "--config=custom", "--size=40x48", "--config.model.depth=1"]) == 0
    assert main(["export", f"--workdir={workdir}", f"--output={tmp_path / 'a.jax'}"]) == 0
    exported = jax.export.deserialize(bytearray((tmp_path / "a.jax").read_bytes()))
    assert_close(exported.call(RAIN[None, :3, ..., None])[0, ..., 0], forecast(RAIN[:3]), 1e-3)
    assert main(["export", f"--workdir={workdir}", f"--output={tmp_path / 'a.npz'}"]) == 2


def names_opened(monkeypatch):
    opened, original = [], xr.open_groups
    monkeypatch.setattr(
        xr, "open_groups", lambda path, **more: opened.append(path.name) or original(path, **more)
    )
    return opened


@pytest.mark.parametrize(
    "pattern", ["66_%Y%m%d_%H%M.nc", "%Y/%m/%d/r%Y%m%d%H%M.nc", "scan_{}.nc", "x%y%j%H%M.nc"]
)
def test_only_the_newest_files_are_opened(forecast, tmp_path, monkeypatch, pattern):
    field = labelled(RAIN[:30], start=np.datetime64("2024-02-29T19:20", "s"))
    for index, time in enumerate(field.time.values.astype("M8[s]")):
        (path := tmp_path / time.item().strftime(pattern.format(index))).parent.mkdir(
            parents=True, exist_ok=True
        )
        field.isel(time=index).to_netcdf(path) if index > 1 else path.write_bytes(b"")
    next(path for path in tmp_path.rglob("*.nc") if not path.stat().st_size).write_bytes(b"damaged")
    opened = names_opened(monkeypatch)
    past = pfg.data.read_past(tmp_path, forecast.run.options.data, forecast.run.info)
    np.testing.assert_array_equal(past.frames[0, ..., 0], RAIN[27:30])
    assert 3 <= len(set(opened)) <= 4


@pytest.mark.parametrize("order", ["backwards", "ring"])
def test_names_that_do_not_tell_the_order_are_not_trusted(forecast, tmp_path, order):
    values = np.rint(RAIN[:12])
    for index, file in enumerate(save_radar(tmp_path, values)):
        os.utime(file, (index, index))
        if order == "ring":
            file.rename(tmp_path / f"slot{(index + 4) % 12}.nc")
    past = pfg.data.read_past(tmp_path, forecast.run.options.data, forecast.run.info)
    np.testing.assert_array_equal(past.frames[0, ..., 0], values[-3:])
