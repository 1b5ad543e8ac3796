"""The default of `custom` on fields that stand still, and inputs that are known ahead."""

import jax
import numpy as np
import pytest
import xarray as xr

import pfg_jax as pfg
from pfg_jax.data import DataOptions, open_dataset, training_batch
from pfg_jax.forecasting.pipeline import Pipeline
from pfg_jax.forecasting.survey import surveyed
from tests.data.files import labelled, refused
from tests.support import assert_close, cast_config, normal, tiny_config, waves

pytestmark = pytest.mark.xdist_group("ahead")
HOURS = np.arange(240)[:, None, None]
LAND = (normal(8, 10) > 0).astype("f4")
HEATING = normal(240, 1, 1, seed=1) + 0 * LAND
# The sun warms the land, and a heating that is planned ahead warms everything.
KELVIN = (280 + 4 * LAND * np.sin(2 * np.pi * HOURS / 24) + HEATING + 0.05 * normal(240, 8, 10)).astype("f4")
FIELD = (
    labelled(KELVIN, 60)
    .rename(rain="t")
    .assign(heating=(("time", "y", "x"), HEATING), land=(("y", "x"), LAND))
)
FIELD.t.attrs["units"] = "K"


@pytest.fixture(scope="module")
def forecast(tmp_path_factory):
    FIELD.to_netcdf(file := tmp_path_factory.mktemp("ahead") / "a.nc")
    ahead = {"data__known_channels": (1,), "data__static_path": file, "data__static_variable": "land"}
    pfg.train(cast_config(file, data__variable="t,heating", train__steps=300, **ahead), file.parent / "run")
    return pfg.load(file.parent / "run")


def planned(start, horizon):
    return FIELD.assign(t=FIELD.t.where(FIELD.time < FIELD.time[start])).isel(time=slice(start + horizon))


def test_the_clock_and_a_known_channel_serve_at_any_horizon(forecast):
    context = forecast.run.info.context
    assert (
        not forecast.run.info.moves
        and {cycle for cycle, _ in context.waves} == {"day"}
        and context.static_fields == 1
    )
    future = forecast(planned(220, 7), 7)
    assert list(future.data_vars) == ["t"] and (future.time == FIELD.time[220:227]).all()
    assert np.square(future.t.values - KELVIN[220:227]).mean() < 0.15
    as_array = forecast(np.stack([planned(220, 7).t, HEATING[:227]], -1), 7)[..., 0]
    assert np.square(as_array - KELVIN[220:227]).mean() > np.square(future.t.values - KELVIN[220:227]).mean()


def test_known_channels_may_come_in_a_file_of_their_own(forecast, tmp_path):
    FIELD.t[:220].to_netcdf(tmp_path / "t.nc")
    FIELD.heating.to_netcdf(tmp_path / "heating.nc")
    past = pfg.data.read_past(tmp_path, forecast.run.options.data, forecast.run.info, 7)
    np.testing.assert_array_equal(forecast.from_past(past, 7)[0, ..., 0], forecast(planned(220, 7), 7).t)


def test_what_is_not_known_is_asked_for(forecast):
    for given in (planned(220, 3), np.stack([KELVIN, HEATING], -1)):
        with refused("known channels", "7 frame(s) ahead"):
            forecast(given, 7)
    with refused("static fields"):
        forecast(planned(220, 2).assign_coords(x=FIELD.x + 50))


def test_a_still_field_starts_from_persistence_and_a_worse_run_says_so(tmp_path, capsys):
    counts = np.abs(normal(60, 6, 7, 2)).round(1)
    outcome = pfg.train(cast_config(None, train__steps=0, data__target_channels=(1,)), tmp_path, data=counts)
    assert outcome.beaten_by == "training_mean" and "worse than a baseline" in capsys.readouterr().out
    assert_close(pfg.load(tmp_path)(counts, 5), counts[-1:, ..., 1:].repeat(5, 0))


def test_noise_that_stands_still_is_not_taken_to_move():
    noise = open_dataset(DataOptions(in_frames=2, out_frames=2), in_memory=normal(60, 40, 40, 1))
    assert not surveyed(noise).info.moves


def test_the_usual_course_is_fitted_and_follows_crops_flips_and_reversal():
    options = DataOptions(variable="t", crop=(5, 6), flips=True, reverse=True)
    clean = FIELD.assign(t=FIELD.t - HEATING)
    data = surveyed(open_dataset(options, in_memory=clean))
    batch = training_batch(data, seed=0, step=0, batch_size=256, rows=range(256))
    pipeline = Pipeline(pfg.PFGCast(), data.info, 4, 4)
    usual = jax.jit(pipeline.ahead, static_argnums=1)(batch.frames, 4, batch.clock, batch.maps).usual
    is_dated = ~np.isnan(batch.clock).any((1, 2))
    assert 230 < is_dated.sum() < 256
    np.testing.assert_allclose(pipeline.decode(usual)[is_dated], batch.frames[is_dated], atol=0.35)


def test_a_cycle_needs_data_that_covers_it():
    def cycles(count, minutes):
        found = surveyed(open_dataset(DataOptions(), in_memory=labelled(280 + normal(count, 6, 7), minutes)))
        return {cycle for cycle, _ in found.info.context.waves}

    assert [cycles(60, 10), cycles(120, 60), cycles(60, 1440), cycles(600, 1440)] == [
        set(),
        {"day"},
        set(),
        {"year"},
    ]


def test_other_models_hold_the_channels_that_they_do_not_forecast(tmp_path):
    frames = waves(channels=2)
    with refused("known_channels", "pfgcast"):
        pfg.train(tiny_config(None, data__known_channels=(0,)), tmp_path / "a", data=frames)
    pfg.train(tiny_config(None, train__steps=0, data__target_channels=(1,)), tmp_path / "b", data=frames)
    forecast = pfg.load(tmp_path / "b")
    first, then = np.split(forecast(frames, 4), 2)
    assert_close(then, forecast(np.concatenate([frames[[-1, -1], ..., :1], first], -1)), 1e-4)


def test_static_fields_on_another_grid_are_refused(tmp_path):
    np.save(tmp_path / "land.npy", LAND[:6])
    with refused("land.npy", "6x10", "8x10"):
        pfg.train(cast_config(None, data__static_path=tmp_path / "land.npy"), tmp_path / "run", data=KELVIN)
    xr.Dataset({"a": FIELD.land, "b": 2 * FIELD.land}).isel(y=slice(None, None, -1)).to_netcdf(
        tmp_path / "c.nc"
    )
    maps = surveyed(
        open_dataset(DataOptions(static_path=tmp_path / "c.nc"), in_memory=FIELD.t)
    ).info.context.maps
    assert_close(maps[..., :2], np.stack([(LAND - LAND.mean()) / LAND.std()] * 2, -1))
