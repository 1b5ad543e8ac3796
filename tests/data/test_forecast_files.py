"""The newest frames go in; the forecast comes out in the input's own terms."""

import av
import numpy as np
import pytest
import xarray as xr
from PIL import Image, ImageSequence

from pfg_jax.data import DataInfo, DataOptions, Origin, check_output, open_dataset, read_past, write_forecast
from pfg_jax.data.forecasts.writing import output_format
from pfg_jax.staging import staged

from .files import (
    START,
    counting,
    labelled,
    noise,
    only_clip,
    refused,
    save_images,
    save_odim,
    save_radar,
    save_y4m,
    stamped,
    times,
)


def past_of(path, channels=1, cadence=None, **options):
    zeros, ones, ranges = (0.0,) * channels, (1.0,) * channels, ((0.0, 255.0),) * channels
    info = DataInfo((6, 7, channels), False, zeros, ones, zeros, ranges, cadence=cadence)
    return read_past(path, DataOptions(**options), info)


def write(path, future, past):
    check_output(path, past.source)
    with staged(path) as partial:
        write_forecast(partial, output_format(path), future, past, Origin("pfgnet", "radar", 250))
    return path


@pytest.mark.parametrize(
    ("shape", "channels", "time_axis"),
    [
        ((9, 6, 7), 1, 0),
        ((2, 9, 6, 7), 1, 1),
        ((9, 6, 7, 2), 2, 0),
        ((9, 6, 7, 5), 5, 0),
        ((1, 9, 3, 6, 7), 3, 1),
    ],
)
def test_arrays_come_back_in_their_own_layout(tmp_path, shape, channels, time_axis):
    values = noise(*shape)
    np.save(tmp_path / "past.npy", values)
    past = past_of(tmp_path / "past.npy", channels)
    assert past.frames.shape[1:] == (4, 6, 7, channels) and ("N" in past.axes) == bool(time_axis)
    future = np.load(write(tmp_path / "future.npy", past.frames - 1000.5, past))
    np.testing.assert_array_equal(future, values.take(range(5, 9), time_axis) - 1000.5)


def test_the_training_layout_applies_with_or_without_its_clip_axis(tmp_path):
    values = noise(9, 2, 6, 7)
    np.save(tmp_path / "both.npy", values)
    np.save(tmp_path / "one.npy", values[:, 1])
    both, one = (past_of(tmp_path / name, axes="TNHW", frame_step=2) for name in ("both.npy", "one.npy"))
    np.testing.assert_array_equal(both.frames[1, ..., 0], values[2::2, 1])
    np.testing.assert_array_equal(one.frames[0], both.frames[1])


def test_unfit_input_is_refused(tmp_path):
    files = save_radar(tmp_path / "latest", counting(7))
    with refused("latest", "10 min", "5 min"):
        past_of(tmp_path / "latest", cadence=300)
    with refused("latest", "1 channel", "3"):
        past_of(tmp_path / "latest", channels=3)
    with refused(files[0].name, "1 frame", "needs 4"):
        past_of(files[0])
    files[1].unlink()
    assert past_of(tmp_path / "latest", cadence=600).frames[0, :, 0, 0, 0].tolist() == [3, 4, 5, 6]
    files[4].unlink()
    with refused("latest", "missing before 2024-03-01 00:50:00"):
        past_of(tmp_path / "latest", cadence=600)


def test_netcdf_keeps_coordinates_and_continues_time(tmp_path):
    save_radar(tmp_path / "latest", counting(4))
    past = past_of(tmp_path / "latest", cadence=600)
    future = np.random.default_rng(0).normal(0, 1e5, (1, 12, 6, 7, 1)).astype(np.float32)
    with xr.open_dataset(write(tmp_path / "next.nc", future, past)) as result:
        np.testing.assert_array_equal(result.rain, future[0, ..., 0])
        np.testing.assert_array_equal(result.valid_time, START + np.arange(4, 16) * np.timedelta64(10, "m"))
        assert result.rain.attrs == {"units": "mm", "grid_mapping": "proj"} and "start_time" not in result
        assert result.proj.grid_mapping_name == "albers_conical_equal_area"
        assert result.y.values.tolist() == [0, -2, -4, -6, -8, -10] and result.y_bounds.shape == (6, 2)
    np.testing.assert_array_equal(past_of(tmp_path / "next.nc", cadence=600).frames, future[:, -4:])


def test_netcdf_of_resized_frames_and_one_of_several_variables(tmp_path):
    field = labelled(counting(8, 6, 8))
    field["wind"] = field.rain.assign_attrs(units="m/s")
    field.expand_dims(level=[850], axis=1).to_netcdf(tmp_path / "a.nc")
    past = past_of(
        tmp_path / "a.nc", 2, 600, variable="rain,wind", resize=(3, 4), frame_step=2, target_channels=1
    )
    with xr.open_dataset(write(tmp_path / "next.nc", past.frames[:, :1, ..., 1:], past)) as result:
        assert list(result.data_vars) == ["wind"] and result.wind.units == "m/s" and result.level == 850
        assert result.x.values.tolist() == [1, 5, 9, 13]
        assert result.time.values == [START + np.timedelta64(90, "m")]


@pytest.mark.parametrize(
    ("frequency", "calendar"), [("MS", "noleap"), ("ME", "standard"), ("30D", "standard")]
)
def test_months_go_on_by_the_calendar(tmp_path, frequency, calendar):
    dates = xr.date_range("2003-10-01", periods=8, freq=frequency, calendar=calendar)
    labelled(counting(4)).assign_coords(time=dates[:4]).to_netcdf(tmp_path / "a.nc")
    past = past_of(tmp_path / "a.nc")
    with xr.open_dataset(write(tmp_path / "next.nc", past.frames, past)) as result:
        assert list(result.indexes["time"]) == list(dates[4:])


def test_netcdf_from_a_plain_array(tmp_path):
    np.save(tmp_path / "a.npy", noise(2, 4, 6, 7, 3))
    past = past_of(tmp_path / "a.npy", 3)
    with xr.open_dataset(write(tmp_path / "next.nc", past.frames, past)) as result:
        assert result.forecast.dims == ("clip", "time", "y", "x", "channel")
        np.testing.assert_array_equal(result.forecast, past.frames)


def test_pictures(tmp_path):
    shades = np.array([10, 90, 170, 250], np.uint8)[:, None, None] * np.ones((59, 101), np.uint8)
    save_images(tmp_path / "past", shades)
    past = past_of(tmp_path / "past")
    future, expected = past.frames + 10.4, (shades + 10.0).clip(0, 255)
    files = sorted(write(tmp_path / "frames", future, past).iterdir())
    np.testing.assert_array_equal([np.asarray(Image.open(file)) for file in files], expected)
    with Image.open(write(tmp_path / "a.GIF", future, past)) as gif:
        np.testing.assert_array_equal(
            [np.asarray(f.convert("L")) for f in ImageSequence.Iterator(gif)], expected
        )
    with av.open(str(write(tmp_path / "a.mp4", future, past))) as video:
        decoded = [frame.to_ndarray(format="rgb24")[:59, :101, 1] for frame in video.decode(video=0)]
    np.testing.assert_allclose(decoded, expected, atol=3)


def test_grey_frames_saved_as_colour_suit_a_grey_run(tmp_path):
    grey = noise(4, 6, 7, 1)
    save_images(tmp_path, grey.repeat(3, -1))
    np.testing.assert_array_equal(past_of(tmp_path).frames[0], grey)
    save_images(tmp_path, noise(1, 6, 7, 3))
    with refused(tmp_path, "3 channels"):
        past_of(tmp_path)


def test_sixteen_bit_frames_stay_sixteen_bit(tmp_path):
    values = noise(4, 6, 7, dtype=np.uint16) * 2
    save_images(tmp_path / "past", values)
    past = past_of(tmp_path / "past")
    write(tmp_path / "next", past.frames, past)
    np.testing.assert_array_equal(np.asarray(Image.open(tmp_path / "next/0003.png")), values[3])


def test_nothing_is_overwritten_or_left_half_written(tmp_path):
    save_images(tmp_path / "past", noise(4, 6, 7))
    past = past_of(tmp_path / "past")
    for name, cause in (("past", "exists"), ("a.avi", ".mp4"), ("past/0.png/a.npy", "writable")):
        with refused(name, cause):
            check_output(tmp_path / name)
    with refused("inside"):
        write(tmp_path / "past/next.npy", past.frames, past)
    with pytest.raises(ValueError, match="reshape"):
        write(tmp_path / "next.npy", np.concatenate([past.frames] * 2), past)
    assert [path.name for path in tmp_path.iterdir()] == ["past"]


def forecast_file(tmp_path, source, horizon=2, **options):
    past = past_of(source, **options)
    return xr.load_dataset(write(tmp_path / "next.nc", past.frames[:, :horizon], past))


@pytest.mark.parametrize("west", [0, -180])
def test_resized_longitudes_that_jump(tmp_path, west):
    field = labelled(counting(4, 6, 6)).rename(x="lon")
    field.assign_coords(lon=(np.arange(-3.0, 3) % 360) + west).to_netcdf(tmp_path / "a.nc")
    result = forecast_file(tmp_path, tmp_path / "a.nc", resize=(6, 3))
    assert (result.lon - west).values.tolist() == [357.5, 359.5, 1.5]


@pytest.mark.parametrize("shift", [0, 100])
def test_stations_that_end_apart_keep_their_names_coordinates_and_times(tmp_path, shift):
    for name, count in (("a", 4), ("b", 5)):
        (tmp_path / "in" / name).mkdir(parents=True)
        field = labelled(counting(count))
        field.assign_coords(x=field.x + shift * (name == "b")).to_netcdf(tmp_path / "in" / name / "r.nc")
    result = forecast_file(tmp_path, tmp_path / "in")
    assert result.rain.units == "mm" and list(result["clip"].values) == ["a/r.nc", "b/r.nc"]
    np.testing.assert_array_equal(result.time, [times(6)[4:], times(7)[5:]])
    np.testing.assert_array_equal(result.forecast_reference_time, times(5)[3:])
    assert result.x_of_clip[:, 1].values.tolist() == [2, 102] if shift else result.x[1] == 2


@pytest.mark.parametrize(
    "dates",
    [
        "2020-07-21 2020-08-01 2020-08-11 2020-08-21 2020-09-01 2020-09-11",
        "2021-02-01 2021-02-11 2021-02-21 2021-03-01 2021-03-11 2021-03-21",
        "2021-01-01 2021-01-16 2021-02-01 2021-02-16 2021-03-01 2021-03-16",
        "2021-12-03 2021-12-11 2021-12-19 2021-12-27 2022-01-01 2022-01-09",
        "2020-07-22 2020-08-01 2020-08-11 2020-08-21 2020-08-31 2020-09-10",
    ],
)
def test_parts_of_months_and_years_go_on_by_the_calendar(tmp_path, dates):
    dates = np.array(dates.split(), "M8[s]")
    labelled(counting(4)).assign_coords(time=dates[:4]).to_netcdf(tmp_path / "a.nc")
    np.testing.assert_array_equal(forecast_file(tmp_path, tmp_path / "a.nc").time, dates[4:])


def test_a_forecast_says_what_made_it(tmp_path):
    labelled(counting(4)).assign_attrs(title="Radar", institution="A service").to_netcdf(tmp_path / "a.nc")
    about = forecast_file(tmp_path, tmp_path / "a.nc").attrs
    assert (about["title"], about["input_title"], "institution" in about) == (
        "Forecast by pfgnet",
        "Radar",
        False,
    )
    assert about["source"].endswith("pfgnet, run radar, step 250")


def test_a_radar_files_forecast_has_its_grid_and_projection(tmp_path):
    for frame, (path, time) in zip(counting(4), stamped(tmp_path / "in", 4, "%H%M.h5"), strict=True):
        save_odim(path, frame, time, {"quantity": "RATE"})
    result = forecast_file(tmp_path, tmp_path / "in")
    assert (result.RATE.dims, result.RATE.units) == (("time", "y", "x"), "mm/h")
    assert result[result.RATE.grid_mapping].grid_mapping_name == "lambert_azimuthal_equal_area"
    np.testing.assert_allclose(result.y, -2000 * np.arange(6), atol=1e-3)
    np.testing.assert_array_equal(result.time, times(6)[4:])


def test_a_forecast_lies_as_its_input_did(tmp_path):
    field = xr.concat(
        [labelled(noise(30, 6, 7, dtype="f4", seed=n)) for n in range(2)], "band"
    ).assign_coords(band=["a", "b"])
    run = open_dataset(DataOptions(), in_memory=field)
    given = field.isel(y=slice(None, None, -1), band=[1, 0]).transpose("x", "band", "time", "y")
    given.to_netcdf(tmp_path / "a.nc")
    past = read_past(tmp_path / "a.nc", run.options, run.info)
    newest = given.rain.isel(time=slice(-4, None))
    np.testing.assert_array_equal(np.load(write(tmp_path / "next.npy", past.frames, past)), newest)
    result = xr.load_dataset(write(tmp_path / "next.nc", past.frames, past)).rain
    xr.testing.assert_equal(result.drop_vars(["time", "forecast_reference_time"]), newest.drop_vars("time"))


def test_grey_video_keeps_its_levels_and_equal_frames_stay(tmp_path):
    save_images(tmp_path / "past", np.tile(np.uint8([16, 235]).repeat(16), (4, 32, 1)))
    past = past_of(tmp_path / "past")
    future = past.frames[:, :1].repeat(12, 1)
    for name in ("a.mp4", "a.gif"):
        np.testing.assert_allclose(
            only_clip(write(tmp_path / name, future, past), grey=True), future[0], atol=1
        )
    save_y4m(tmp_path / "studio.y4m", future[0, ..., 0])
    past = past_of(tmp_path / "studio.y4m", grey=True)
    in_colour = only_clip(write(tmp_path / "b.mp4", future, past))
    np.testing.assert_allclose(in_colour[0, 0, [0, -1], 1], [0, 255], atol=3)


@pytest.mark.parametrize("name", ["a.mp4", "a.gif"])
def test_many_channels_make_a_grid(tmp_path, name):
    np.save(tmp_path / "a.npy", noise(4, 8, 1000, 70))
    past = past_of(tmp_path / "a.npy", 70)
    assert only_clip(write(tmp_path / name, past.frames[:, :1], past)).shape[1:3] == (32, 4500)
