"""Small files of every kind, written with each format's own library."""

import gzip
import struct
from contextlib import contextmanager

import av
import h5py
import numpy as np
import pytest
import xarray as xr
from PIL import Image

import pfg_jax as pfg
from pfg_jax.data import DataOptions, open_dataset
from pfg_jax.errors import InputError

START = np.datetime64("2024-03-01T00:00", "s")


def noise(*shape, dtype=np.uint8, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape).astype(dtype)


def counting(frames, height=6, width=7, first=0):
    """[T,H,W] float32 in which every pixel is its frame's number."""
    return (
        np.zeros((frames, height, width), np.float32)
        + np.arange(first, first + frames, dtype="f")[:, None, None]
    )


def numbers(windows):
    """The frame numbers in each window of counting frames."""
    return [windows.read(index)[:, 0, 0, 0].astype(int).tolist() for index in range(len(windows))]


def dataset(path, **options):
    return open_dataset(DataOptions(path=str(path), **options))


def frames_of(data):
    """All frames of a single recording, put together again from the windows of its splits."""
    parts = []
    for split in (data.train, data.val, data.test):
        parts += [split.read(0), *(split.read(index)[-1:] for index in range(1, len(split)))]
    return np.concatenate(parts)


@contextmanager
def refused(*words):
    """Expects a one-line InputError that has all these words."""
    with pytest.raises(InputError) as caught:
        yield
    message = str(caught.value)
    assert "\n" not in message
    for word in words:
        assert str(word) in message


def save_images(folder, frames, name="{}.png", first=0):
    folder.mkdir(parents=True, exist_ok=True)
    for index, frame in enumerate(frames, first):
        Image.fromarray(frame).save(folder / name.format(index))


def save_video(path, frames, codec="ffv1", pixels="bgr0", source="rgb24", **container_options):
    with av.open(str(path), "w", options=container_options) as container:
        stream = container.add_stream(codec, 25)
        for index, values in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(values, format=source)
            if not index:
                encoder = stream.codec_context
                encoder.width, encoder.height, encoder.pix_fmt = frame.width, frame.height, pixels
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def yuv_bytes(luma, frame_header=b""):
    return b"".join(frame_header + plane.tobytes() + b"\x60" * (plane.size // 2) for plane in luma)


def save_y4m(path, luma):
    header = f"YUV4MPEG2 W{luma.shape[2]} H{luma.shape[1]} F30:1 Ip A1:1 C420jpeg\n"
    path.write_bytes(header.encode() + yuv_bytes(luma, b"FRAME\n"))


def labelled(values, minutes=10, start=START):
    times = start + np.arange(len(values)) * np.timedelta64(minutes, "m")
    coords = {"time": times, "y": -2.0 * np.arange(values.shape[1]), "x": 2.0 * np.arange(values.shape[2])}
    return xr.Dataset({"rain": (("time", "y", "x"), values, {"units": "mm"})}, coords)


def save_radar(folder, values, minutes=10):
    """One packed file a step, dated only by a scalar, and named so that the names' order is wrong."""
    folder.mkdir(parents=True, exist_ok=True)
    whole, files = labelled(values, minutes), []
    for index in range(len(values)):
        step = whole.isel(time=index, drop=True)
        step["start_time"] = whole.time.values[index] - np.timedelta64(minutes, "m")
        step["valid_time"] = whole.time.values[index]
        step["proj"] = xr.DataArray(0, attrs={"grid_mapping_name": "albers_conical_equal_area"})
        step["y_bounds"] = ("y", "n2"), step.y.values[:, None] + [1, -1]
        step.y.attrs["bounds"], step.rain.attrs["grid_mapping"] = "y_bounds", "proj"
        files.append(folder / f"scan_{999 - index}.nc")
        step.to_netcdf(
            files[-1], encoding={"rain": {"dtype": "int16", "scale_factor": 0.5, "_FillValue": -1}}
        )
    return files


def idx_bytes(digits):
    return gzip.compress(struct.pack(">4i", 2051, *digits.shape) + digits.tobytes(), mtime=0)


def save_odim(path, stored, time, what, *, nested=False, where=None):
    """`what` goes beside the array as in version 2.4, or a level up as in 2.0."""
    with h5py.File(path, "w") as file:
        file.attrs["Conventions"] = np.bytes_("ODIM_H5/V2_2")
        stamp = time.item()
        file.create_group("what").attrs.update(
            date=np.bytes_(f"{stamp:%Y%m%d}"), time=np.bytes_(f"{stamp:%H%M%S}")
        )
        corner = {"UL_lon": 10.0, "UL_lat": 55.0, "xscale": 2000.0, "yscale": 2000.0}
        projection = np.bytes_("+proj=laea +lat_0=55 +lon_0=10 +x_0=-1000 +y_0=1000 +units=m +ellps=WGS84")
        file.create_group("where").attrs.update(corner | (where or {}), projdef=projection)
        file["dataset1/data1/data"], file["dataset2/data1/data"] = stored, np.ones_like(stored)
        file.create_group("dataset1/data1/what" if nested else "dataset1/what").attrs.update(what)
        file.create_group("dataset2/what").attrs["quantity"] = np.bytes_("QIND")


def save_knmi(path, stored, time, formula="GEO=0.01*PV+0.0", parameter="ACCUMULATED_PRECIPITATION_[MM]"):
    with h5py.File(path, "w") as file:
        file["image1/image_data"] = stored
        file["image1"].attrs["image_geo_parameter"] = np.bytes_(parameter)
        file.create_group("image1/calibration").attrs.update(
            calibration_formulas=np.bytes_(formula),
            calibration_missing_data=[65535],
            calibration_out_of_image=[65534],
        )
        end = f"{time.item():%d-%b-%Y;%H:%M:%S}.000".upper()
        file.create_group("overview").attrs["product_datetime_end"] = np.array([end], "S25")
        file.create_group("geographic").attrs.update(
            geo_dim_pixel=np.bytes_("KM,KM"),
            geo_pixel_size_x=[2.0],
            geo_pixel_size_y=[-2.0],
            geo_row_offset=[-0.5],
            geo_column_offset=[-0.5],
        )
        proj4 = np.bytes_("+proj=stere +lat_0=90 +lon_0=0.0 +lat_ts=60.0 +a=6378.137 +b=6356.752")
        file.create_group("geographic/map_projection").attrs["projection_proj4_params"] = proj4


@contextmanager
def geotiff(path, bands, *, north_up=True, **settings):
    """[bands, H, W] on the grid of `labelled`, through GDAL. Yields the open file, for more declarations."""
    rasterio = pytest.importorskip("rasterio")
    count, height, width = bands.shape
    place = (
        rasterio.Affine(2, 0, -1, 0, -2, 1) if north_up else rasterio.Affine(2, 0, -1, 0, 2, 1 - 2 * height)
    )
    with rasterio.open(
        path, "w", "GTiff", width, height, count, "EPSG:3067", place, bands.dtype, **settings
    ) as file:
        file.write(bands)
        yield file


def times(count, minutes=10, start=START):
    return start + np.arange(count) * np.timedelta64(minutes, "m")


def stamped(folder, count, pattern, minutes=10):
    """Paths named after their times, and those."""
    folder.mkdir(parents=True, exist_ok=True)
    return [(folder / time.item().strftime(pattern), time) for time in times(count, minutes)]


def only_clip(path, **options):
    (clip,) = pfg.read(path, **options)
    return clip
