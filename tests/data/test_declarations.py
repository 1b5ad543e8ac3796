"""What a file declares about its values, axes and times is honoured, whatever its format."""

import bz2
import gzip
import sys

import av
import h5py
import netCDF4
import numpy as np
import pytest
import tifffile
import xarray as xr
from PIL import Image

import pfg_jax as pfg

from .files import (
    START,
    counting,
    dataset,
    geotiff,
    labelled,
    noise,
    only_clip,
    refused,
    save_images,
    save_knmi,
    save_odim,
    save_video,
    stamped,
    times,
)

equal = np.testing.assert_array_equal
close = np.testing.assert_allclose


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize(
    ("what", "dtype", "units", "quiet"),
    [
        (
            {"quantity": "RATE", "gain": 1, "offset": 0, "nodata": -9999000, "undetect": -8888000},
            "f8",
            "mm/h",
            0,
        ),
        ({"quantity": "ACRR", "gain": 0.01, "offset": -0.01, "nodata": 65535, "undetect": 0}, "u2", "mm", 0),
        ({"quantity": "DBZH", "gain": 0.5, "offset": -30, "nodata": 255, "undetect": 0}, "u1", "dBZ", -30),
        (
            {"quantity": "DBZH", "gain": 1, "offset": 0, "nodata": -9999000, "undetect": -8888000},
            "f4",
            "dBZ",
            -32,
        ),
        ({"quantity": "VRADH", "gain": 0.1, "offset": -12, "nodata": 255, "undetect": 0}, "u1", None, np.nan),
    ],
)
def test_odim(tmp_path, what, dtype, units, quiet, nested):
    stored = (1 + noise(5, 6, 7) // 2).astype(dtype)
    expected = stored * float(what["gain"]) + what["offset"]
    stored[:, 0], stored[:, 1], expected[:, 0], expected[:, 1] = (
        what["nodata"],
        what["undetect"],
        np.nan,
        quiet,
    )
    for index, time in enumerate(times(5, 15)):
        save_odim(tmp_path / f"scan{9 - index}.hdf", stored[index], time, what, nested=nested)
    clip = only_clip(tmp_path)
    close(clip[..., 0], expected, 1e-6, 1e-6)
    assert (clip.name, clip.attrs.get("units")) == (what["quantity"], units)
    equal(clip.time, times(5, 15))
    close([clip.y[:2], clip.x[:2]], [[0, -2000], [0, 2000]], atol=1e-3)


def test_two_products_in_one_folder_are_never_pooled(tmp_path):
    for quantity, first in (("RATE", 0), ("ACRR", 100)):
        for index, (path, time) in enumerate(stamped(tmp_path, 5, f"{quantity}_%H%M.h5")):
            save_odim(path, counting(1, first=first + index)[0], time, {"quantity": quantity})
    with refused("RATE in mm/h", "ACRR in mm", "--config.data.variable"):
        pfg.read(tmp_path)
    equal(only_clip(tmp_path, variable="RATE")[..., 0], counting(5))
    equal(only_clip(tmp_path, variable="RATE,ACRR")[:, 0, 0], [[n, 100 + n] for n in range(5)])
    with refused("DBZH"):
        pfg.read(tmp_path, variable="RATE,DBZH")


@pytest.mark.parametrize(
    ("formula", "gain", "offset"),
    [
        ("GEO=0.01*PV+0.0", 0.01, 0),
        ("GEO=0.500000*PV+-32.000000", 0.5, -32),
        ("GEO = 0.5 * PV - 31.5", 0.5, -31.5),
    ],
)
def test_knmi(tmp_path, formula, gain, offset):
    stored = noise(30, 8, 7, dtype=np.uint16)
    stored[:, 0], stored[:, 1] = 65535, 65534
    for frame, (path, time) in zip(stored, stamped(tmp_path, 30, "RAD_%H%M.h5", 5), strict=True):
        save_knmi(path, frame, time, formula)
    clip = only_clip(tmp_path)
    close(clip[..., 0], np.where(stored > 255, np.nan, stored * gain + offset), 1e-6)
    equal(clip.time, times(30, 5))
    assert " mm;" in (lines := dataset(tmp_path).describe()) and "missing: 25%" in lines


def test_options_calibrate_only_files_that_declare_nothing(tmp_path):
    stored = noise(4, 6, 7)
    for frame, (path, _) in zip(
        stored, stamped(tmp_path / "fmi", 4, "%Y%m%d%H%M_fmi.radar.pgm.gz"), strict=True
    ):
        path.write_bytes(gzip.compress(b"P5\n# a comment\n7 6\n255\n" + frame.tobytes()))
    clip = only_clip(tmp_path / "fmi", gain=0.5, offset=-32, fill_value=(255, 7))
    equal(clip[..., 0], np.where(np.isin(stored, (255, 7)), np.nan, stored / 2 - 32))
    equal(clip.time, times(4))
    save_knmi(tmp_path / "a.h5", stored[0], START)
    with refused("a.h5", "declares its own scaling"):
        pfg.read(tmp_path / "a.h5", gain=0.5)


@pytest.mark.parametrize("given", [-9999, "-9999", (-9999, 7), "-9999,7"])
def test_a_config_takes_one_fill_value_or_several(given):
    from pfg_jax.config.options import Options

    assigned = pfg.load_config("custom")
    assigned.data.fill_value = -9999.0
    for config in (assigned, pfg.load_config("custom", {"data.fill_value": given})):
        options = Options.from_config(config)
        assert options.data.fill_values[0] == -9999 and Options.from_config(options.to_config()) == options


@pytest.mark.parametrize(
    "settings", [{}, {"compress": "lzw", "predictor": 2}, {"tiled": True, "compress": "zstd"}]
)
def test_geotiff_scale_nodata_and_overviews(tmp_path, settings):
    stored = noise(4, 1, 32, 48, dtype=np.uint16)
    stored[..., :8] = 65535
    for bands, (path, _) in zip(stored, stamped(tmp_path, 4, "s_%Y%m%d%H%M.tif"), strict=True):
        with geotiff(path, bands, nodata=65535, **settings) as file:
            file.scales, file.offsets, file.units = (0.1,), (5,), ("mm",)
            file.build_overviews([2, 4])
    clip = only_clip(tmp_path)
    close(clip[..., 0], np.where(stored > 255, np.nan, stored / 10 + 5)[:, 0], 1e-6)
    assert clip.units == "mm" and "3067" in clip.crs.crs_wkt
    equal(clip.y, -2 * np.arange(32))


def test_geotiff_calibration_in_a_services_own_items(tmp_path):
    stored = noise(1, 6, 7)
    items = '<Item name="Quantity" unit="dBZ">x</Item>' + "".join(
        f'<Item name="{name}">{value}</Item>'
        for name, value in (("Gain", 0.5), ("Offset", -32), ("Nodata", 255))
    )
    with geotiff(tmp_path / "a.tif", stored) as file:
        file.update_tags(GDAL_METADATA=f"<GDALMetadata>{items}</GDALMetadata>")
    clip = only_clip(tmp_path)
    equal(clip[..., 0], np.where(stored == 255, np.nan, stored / 2 - 32))
    assert clip.units == "dBZ"


@pytest.mark.parametrize("interleave", ["pixel", "band"])
@pytest.mark.parametrize(("count", "dtype"), [(2, "f4"), (4, "u1"), (1, "f8"), (3, "i2"), (13, "u2")])
def test_geotiff_bands_are_channels(tmp_path, count, dtype, interleave):
    stored = noise(3, count, 6, 7, dtype=dtype)
    for bands, (path, _) in zip(stored, stamped(tmp_path, 3, "%Y%m%d.tif", 1440), strict=True):
        with geotiff(path, bands, interleave=interleave, alpha="unspecified") as file:
            file.scales = range(1, count + 1)
    equal(only_clip(tmp_path), np.moveaxis(stored, 1, -1) * np.arange(1, count + 1))


@pytest.mark.parametrize("kind", ["alpha", "mask"])
def test_what_a_geotiff_masks_is_missing(tmp_path, kind):
    stored = noise(4, 6, 7)
    stored[3] = 255 * (stored[3] > 99)
    with geotiff(tmp_path / "a.tif", stored if kind == "alpha" else stored[:3], alpha="yes") as file:
        if kind == "mask":
            file.write_mask(stored[3])
    equal(only_clip(tmp_path)[0], np.moveaxis(np.where(stored[3], stored[:3], np.nan), 0, -1))


@pytest.mark.parametrize("interleave", ["pixel", "band"])
def test_bands_as_times_need_saying_so(tmp_path, interleave):
    with geotiff(tmp_path / "a.tif", counting(9), interleave=interleave):
        pass
    with refused("a.tif", "ambiguous", "--config.data.axes"):
        pfg.read(tmp_path)
    equal(only_clip(tmp_path, axes="THW")[..., 0], counting(9))
    with geotiff(tmp_path / "a.tif", counting(9), interleave=interleave) as file:
        file.descriptions = [str(time) for time in times(9)]
    equal(only_clip(tmp_path).time, times(9))


@pytest.mark.parametrize(
    ("shape", "settings"),
    [
        ((9, 2, 6, 7), {"imagej": True, "metadata": {"axes": "TCYX"}}),
        ((9, 6, 7), {"imagej": True, "truncate": True, "metadata": {"axes": "TYX"}}),
        ((9, 5, 6, 7), {"ome": True, "metadata": {"axes": "TCYX"}, "compression": "zlib"}),
        ((9, 6, 7, 3), {"photometric": "rgb", "byteorder": ">"}),
        ((9, 6, 7), {"metadata": None, "compression": "lzw", "bigtiff": True}),
    ],
)
def test_tiff_stacks(tmp_path, shape, settings):
    stored, path = noise(*shape, dtype=np.uint16) * 200, tmp_path / "cells.tif"
    tifffile.imwrite(path, stored, **settings)
    expected = stored if shape[-1] == 3 else np.moveaxis(stored.reshape(9, -1, 6, 7), 1, -1)
    equal(only_clip(path), expected)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with refused("cells.tif"):
        only_clip(path).load()


def test_tiff_frames_that_were_appended_one_by_one(tmp_path):
    for frame in counting(5):
        tifffile.imwrite(tmp_path / "a.tif", frame, append=True)
    equal(only_clip(tmp_path)[..., 0], counting(5))


@pytest.mark.parametrize(("magic", "channels", "largest"), [("P5", 1, 4095), ("P6", 3, 1023), ("P2", 1, 100)])
def test_netpbm_keeps_its_values(tmp_path, magic, channels, largest):
    stored = np.random.default_rng(0).integers(0, largest + 1, (30, 6, 7, channels))
    for index, frame in enumerate(stored):
        body = " ".join(map(str, frame.flat)).encode() if magic == "P2" else frame.astype(">u2").tobytes()
        (tmp_path / f"{index}.pnm").write_bytes(f"{magic}\n7 6\n{largest}\n".encode() + body)
    equal(only_clip(tmp_path), stored)
    assert dataset(tmp_path).info.range == (0, largest)


def test_any_picture_that_pillow_reads(tmp_path):
    stored = noise(3, 6, 8)
    for index, frame in enumerate(stored):
        Image.fromarray(frame).convert("P").save(tmp_path / f"{index}.tga")
    equal(only_clip(tmp_path)[..., 0], stored)


def test_an_animated_png_and_a_turned_mpo(tmp_path):
    stored = noise(5, 16, 24, 3)
    first, *rest = map(Image.fromarray, stored)
    first.save(tmp_path / "a.png", save_all=True, append_images=rest)
    equal(only_clip(tmp_path / "a.png"), stored)
    (exif := Image.Exif())[0x0112] = 6
    first.save(tmp_path / "a.jpg", "MPO", save_all=True, append_images=rest[:1], exif=exif)
    assert only_clip(tmp_path / "a.jpg").shape == (1, 24, 16, 3)


def save_field(path):
    labelled(counting(9)).to_netcdf(path, format="NETCDF4" if "4" in path.name else "NETCDF3_64BIT")


def save_raw_h264(path):
    with av.open(str(path), "w", format="h264") as container:
        stream = container.add_stream("h264", 25, {"qp": "0"}, width=16, height=16)
        for frame in counting(9, 24, 16).astype(np.uint8):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="yuv420p")))
        container.mux(stream.encode())


def save_open(path):
    with path.open("wb") as file:
        np.save(file, counting(9))


@pytest.mark.parametrize("compression", [None, gzip, bz2])
@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("wrfout_d01_00:00:00", save_field),
        ("version4", save_field),
        ("really4.h5", save_field),
        ("a.nc", save_field),
        ("a.264", save_raw_h264),
        ("a.dat", save_open),
        ("a.npz", lambda path: np.savez(path, counting(9))),
        ("a.gtiff", lambda path: tifffile.imwrite(path, counting(9))),
    ],
)
def test_no_format_is_refused_for_its_extension_or_compression(tmp_path, name, save, compression):
    save(path := tmp_path / name)
    (tmp_path / f"{name}.bak").write_bytes(path.read_bytes())
    (tmp_path / "notes.txt").write_text("nothing to play\n" * 200)
    (tmp_path / "list.m3u8").write_text(f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{name}\n")
    if compression:
        (tmp_path / f"{name}.{'gz' if compression is gzip else 'bz2'}").write_bytes(
            compression.compress(path.read_bytes())
        )
        path.unlink()
    equal(only_clip(tmp_path, grey=True)[:, 0, 0, 0], range(9))


def save_grib(path, values):
    eccodes = pytest.importorskip("eccodes")
    with path.open("wb") as file:
        for frame, time in zip(values, times(len(values), 60), strict=True):
            message = eccodes.codes_grib_new_from_samples("regular_ll_sfc_grib2")
            keys = {"dataDate": int(f"{time.item():%Y%m%d}"), "dataTime": time.item().hour * 100}
            keys |= {"Nj": frame.shape[0], "Ni": frame.shape[1], "bitmapPresent": 1, "shortName": "2t"}
            keys |= {"latitudeOfFirstGridPointInDegrees": 0, "longitudeOfFirstGridPointInDegrees": 0}
            keys |= {"latitudeOfLastGridPointInDegrees": 2 - 2 * frame.shape[0]}
            keys |= {"longitudeOfLastGridPointInDegrees": 2 * frame.shape[1] - 2}
            eccodes.codes_set_key_vals(message, keys)
            eccodes.codes_set_values(message, np.nan_to_num(frame, nan=9999).ravel().astype(float))
            eccodes.codes_write(message, file)
            eccodes.codes_release(message)


def test_grib(tmp_path, monkeypatch):
    values = 200 + noise(5, 6, 7, dtype=np.float32)
    values[:, 0, 0] = np.nan
    save_grib(tmp_path / "era5", values)
    clip = only_clip(tmp_path)
    close(clip[..., 0], values, 1e-5)
    equal(clip.time, times(5, 60))
    assert (clip.name, clip.units) == ("t2m", "K") and [path.name for path in tmp_path.iterdir()] == ["era5"]
    (tmp_path / "era5").write_bytes((tmp_path / "era5").read_bytes()[:-40])
    with refused("era5"):
        pfg.read(tmp_path)
    monkeypatch.setitem(sys.modules, "cfgrib", None)
    with refused("era5", "pfg_jax[grib]"):
        pfg.read(tmp_path)


@pytest.mark.parametrize("version", ["NETCDF3_CLASSIC", "NETCDF3_64BIT", "NETCDF3_64BIT_DATA"])
@pytest.mark.parametrize("unlimited", [[], ["time"]])
def test_a_cut_classic_netcdf_file_is_refused(tmp_path, version, unlimited):
    field = labelled(counting(9)).assign_attrs(history="long " * 2000)
    field.to_netcdf(path := tmp_path / "a.nc", format=version, engine="netcdf4", unlimited_dims=unlimited)
    equal(only_clip(path)[..., 0], counting(9))
    whole = path.read_bytes()
    end = whole.rindex(np.full(7, 8, ">f4").tobytes()) + 28  # of the last frame
    for kept in (end - 3, end - 700):
        path.write_bytes(whole[:kept])
        with refused("a.nc", "truncated"):
            pfg.read(path)


@pytest.mark.parametrize("kind", ["nc", "h5"])
@pytest.mark.parametrize(
    ("stored", "attributes", "expected"),
    [
        (
            [5, -7, -1],
            {"_Unsigned": "true", "valid_range": np.int16([0, -6]), "scale_factor": 2.0},
            [10, 131058, np.nan],
        ),
        (
            [5, 50, 51],
            {"valid_range": np.int16([6, 50]), "scale_factor": np.float32(0.1)},
            [np.nan, 5, np.nan],
        ),
        ([5, 50, 70], {"valid_max": 6.0, "scale_factor": 0.1}, [0.5, 5, np.nan]),
        ([5, -1, -2], {"missing_value": np.int16([-1]), "valid_min": np.int16(-1)}, [5, np.nan, np.nan]),
    ],
)
def test_cf_attributes_mean_the_same_in_every_format(tmp_path, kind, stored, attributes, expected):
    values, path = np.int16(stored)[:, None, None] * np.ones((6, 7), "i2"), tmp_path / f"a.{kind}"
    if kind == "h5":
        with h5py.File(path, "w") as file:
            file.create_dataset("v", data=values).attrs.update(attributes)
    else:
        xr.Dataset({"v": (("t", "y", "x"), values, attributes)}).to_netcdf(path)
        with xr.open_dataset(path, mask_and_scale=False) as packed:
            close(only_clip(packed)[:, 0, 0, 0], expected, 1e-6)
    close(only_clip(path)[:, 0, 0, 0], expected, 1e-6)


@pytest.mark.parametrize("dtype", ["i2", "u2", "i4", "f4"])
def test_cells_that_were_never_written_are_missing(tmp_path, dtype):
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        dims = [file.createDimension(*side) for side in (("time", 3), ("y", 6), ("x", 7))]
        file.createVariable("v", dtype, dims)[:2] = 5
    equal(only_clip(tmp_path)[:, 0, 0, 0], [5, 5, np.nan])


@pytest.mark.parametrize("kind", ["nc", 2, 3])
def test_groups(tmp_path, kind):
    field, path = labelled(counting(9)), tmp_path / "a.nc"
    field.rain[0, 0, 0], field.rain.encoding["_FillValue"] = np.nan, -5.0
    tree = xr.DataTree.from_dict({"/": field.drop_vars("rain"), "/radar/low": field})
    tree.to_netcdf(path) if kind == "nc" else tree.to_zarr(path, zarr_format=kind, consolidated=False)
    for variable in (None, "rain", "radar/low/rain"):
        clip = only_clip(path, variable=variable)
        xr.testing.assert_equal(clip.isel(channel=0, drop=True), field.rain)


MONTHS = np.arange("2019-11", "2020-03", dtype="M8[M]")


@pytest.mark.parametrize(
    ("name", "values", "attributes", "expected"),
    [
        ("time", np.arange(4) + 10, {"units": "months since 2019-01-01"}, MONTHS),
        ("date", [20191101, 20191201, 20200101, 20200201], {}, MONTHS),
        ("time", [201911, 201912, 202001, 202002], {}, MONTHS),
        ("time", 20240301 + np.arange(4) / 4, {"units": "day as %Y%m%d.%f"}, times(4, 360)),
        ("Times", np.array([str(t).replace("T", "_") for t in times(4)], "S19"), {}, times(4)),
        ("time", np.float32(np.arange(4) / 144), {"units": "days since 2024-03-01 01:00 +01:00"}, times(4)),
    ],
)
def test_ways_to_write_dates(tmp_path, name, values, attributes, expected):
    xr.Dataset({"v": (("n", "y", "x"), counting(4)), name: ("n", values, attributes)}).to_netcdf(
        tmp_path / "a.nc"
    )
    equal(only_clip(tmp_path).time, expected)


def test_a_model_calendar_is_printed_as_itself(tmp_path):
    years = xr.date_range("2060-06-01", periods=40, freq="360D", calendar="360_day")
    labelled(counting(40)).assign_coords(time=years).to_netcdf(tmp_path / "a.nc")
    assert "2060-06-01 00:00:00 to 2099-06-01 00:00:00" in dataset(tmp_path).describe()
    assert list(only_clip(tmp_path).time.values) == list(years)


def test_era5s_two_releases_are_one_field(tmp_path):
    field = labelled(counting(6))
    xr.concat([field.where(field.rain < 4), field.where(field.rain >= 4)], "expver").transpose(
        "time", ...
    ).to_netcdf(tmp_path / "a.nc")
    equal(only_clip(tmp_path)[..., 0], counting(6))


def test_axes_go_by_the_words_in_their_names(tmp_path):
    values, dims = (
        noise(9, 6, 7, 11, dtype=np.float16),
        ("time", "y_geostationary", "x_geostationary", "variable"),
    )
    field = xr.DataArray(values, {"time": times(9), "variable": list("abcdefghijk")}, dims, "data")
    field.transpose("variable", "x_geostationary", ...).to_zarr(
        tmp_path / "sat.zarr", consolidated=False, zarr_format=2
    )
    equal(clip := only_clip(tmp_path), values)
    assert "".join(clip.channel.values) == "abcdefghijk"


def test_a_folder_for_each_variable_gives_channels(tmp_path):
    for folder, name, units, first in (
        ("2m_temperature", "t2m", "K", 280),
        ("total_cloud_cover", "tcc", "1", 0),
    ):
        (tmp_path / folder).mkdir()
        field = labelled(counting(8, first=first)).rain.rename(name).assign_attrs(units=units)
        for half in (0, 4):
            field[half : half + 4].to_netcdf(tmp_path / folder / f"{half}.nc")
    clip = only_clip(tmp_path)
    equal(clip[:, 0, 0], [[280 + n, n] for n in range(8)])
    assert (list(clip.channel), list(clip["units"])) == (["t2m", "tcc"], ["K", "1"])


def test_traffic_files_with_a_slot_for_each_half_hour(tmp_path):
    slots = [f"201503{day:02}{slot:02}" for day in (1, 2) for slot in range(1, 49)]
    with h5py.File(tmp_path / "BJ15.h5", "w") as file, h5py.File(tmp_path / "weather.h5", "w") as weather:
        file["data"], file["date"] = noise(90, 2, 14, 8), np.array(slots[:60] + slots[66:], "S10")
        weather["Weather"], weather["date"] = np.zeros((96, 17)), np.array(slots, "S10")
    first, second = pfg.read(tmp_path)
    assert (first.shape, len(second), second.time[0]) == (
        (60, 14, 8, 2),
        30,
        np.datetime64("2015-03-02T09:00"),
    )


def test_predrnn_archives_mark_their_clips(tmp_path):
    marks = [[[start + half, 10] for start in range(0, 120, 20)] for half in (0, 10)]
    np.savez(tmp_path / "a.npz", input_raw_data=counting(120)[:, None], clips=marks, dims=[[1, 6, 7]])
    equal(np.stack(pfg.read(tmp_path))[..., 0, 0, 0], np.arange(120).reshape(6, 20))


@pytest.mark.parametrize("shape", [(90, 180, 365), (180, 360, 12), (180, 360, 365), (64, 64, 20)])
def test_three_axes_that_may_end_in_time_are_ambiguous(shape):
    with refused("ambiguous"):
        pfg.read(np.broadcast_to(np.float32(0), shape))
    assert only_clip(np.broadcast_to(np.float32(0), (20, 128, 416))).shape == (20, 128, 416, 1)


def save_timed_video(path, seconds):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("ffv1", 1000, width=8, height=8, pix_fmt="gray")
        for values, second in zip(noise(len(seconds), 8, 8), seconds, strict=True):
            frame = av.VideoFrame.from_ndarray(values, format="gray")
            frame.pts = round(1000 * second)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def test_a_video_breaks_where_its_clock_does(tmp_path):
    steady = np.arange(30) / 25
    save_timed_video(tmp_path / "hole.mkv", [*steady, *(61 + steady)])
    assert list(map(len, pfg.read(tmp_path / "hole.mkv"))) == [30, 30]
    save_timed_video(tmp_path / "slower.mkv", [*steady, *(1.36 + np.arange(9) / 5)])
    assert list(map(len, pfg.read(tmp_path / "slower.mkv"))) == [30] + [1] * 9
    save_timed_video(tmp_path / "phone.mkv", steady + np.random.default_rng(0).uniform(0, 0.008, 30))
    assert len(only_clip(tmp_path / "phone.mkv")) == 30


def test_a_video_of_another_frame_rate_is_refused(tmp_path):
    for rate in (10, 12, 60):
        save_timed_video(tmp_path / f"{rate}.mkv", np.arange(30) / rate)
    data = dataset(tmp_path / "10.mkv")
    assert pfg.data.read_past(tmp_path / "12.mkv", data.options, data.info).frames.shape[1] == 4
    with refused("60.mkv", "frames a second", "10"):
        pfg.data.read_past(tmp_path / "60.mkv", data.options, data.info)


@pytest.mark.parametrize(
    ("pattern", "first", "step", "options"),
    [
        ("AQC%y%j%H%M{letter}_00005.801.gif", "2017-01-31T09:45", "5m", {}),
        ("r_{start:%Y%m%d%H%M}_%Y%m%d%H%M.png", "2020-01-01T01:00", "60m", {}),
        ("ndvi_%m-%Y.png", "2000-01", "1M", {}),
        ("ndvi_%b%Y.png", "2000-01", "1M", {}),
        ("rx_%y%m%d%H%M.png", "1999-12-31T23:00", "10m", {}),
        ("%y%m%d.png", "2020-01-20", "1D", {}),
        ("MOD.A%Y%j.png", "2020-12-20", "1D", {}),
        ("%d.%m.%Y_%H%M.png", "2020-01-31T22:00", "10m", {}),
        ("%H%M_on_%d%m%y.png", "2020-01-31T22:00", "10m", {"date_format": "%H%M_on_%d%m%y"}),
    ],
)
def test_dates_in_names(tmp_path, pattern, first, step, options):
    dates = (np.datetime64(first) + np.arange(30) * np.timedelta64(int(step[:-1]), step[-1])).astype("M8[s]")
    for index in {*range(30)} - {20}:
        name = pattern.format(
            letter="FV"[index % 7 == 0], start=(dates[index] - np.timedelta64(1, "h")).item()
        )
        Image.fromarray(np.full((6, 7), index, np.uint8)).save(tmp_path / dates[index].item().strftime(name))
    before, after = pfg.read(tmp_path, **options)
    equal([*before[:, 0, 0, 0], *after[:, 0, 0, 0]], np.delete(range(30), 20))
    equal([*before.time.values, *after.time.values], np.delete(dates, 20))


def test_counters_stay_counters_and_a_wrong_date_format_is_named(tmp_path):
    save_images(tmp_path, noise(9, 6, 7), "{:06}.png", first=10101)
    assert "time" not in only_clip(tmp_path).coords
    for date_format in ("%Y-%m-%d", "%Q"):
        with refused("--config.data.date_format"):
            pfg.read(tmp_path, date_format=date_format)


def test_a_video_is_not_taken_from_a_file_that_only_names_one(tmp_path):
    (tmp_path / "data").mkdir()
    save_video(tmp_path / "a.mkv", noise(9, 16, 16, 3))
    (tmp_path / "data" / "list").write_bytes(b"ffconcat version 1.0\nfile ../a.mkv\n#\0")
    with refused("no data"):
        pfg.read(tmp_path / "data")
