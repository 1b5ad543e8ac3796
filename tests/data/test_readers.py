"""Each format gives back exactly the frames that were saved in it, or one line saying why not."""

import h5py
import numpy as np
import pytest
import xarray as xr
import zarr
from PIL import Image

from .files import (
    counting,
    dataset,
    frames_of,
    labelled,
    noise,
    refused,
    save_images,
    save_video,
    save_y4m,
    yuv_bytes,
)

SHORT = {"in_frames": 1, "out_frames": 1}


def save_hdf5(path, values):
    with h5py.File(path, "w") as file:
        file.create_dataset("run/frames", data=values, compression="gzip")
        file["run/labels"] = np.arange(len(values))


def save_netcdf(path, values, **settings):
    xr.Dataset({"v": (("time", "lat", "lon", "band"), values)}).to_netcdf(path, **settings)


def save_named_zarr(path, values):
    xr.Dataset({"v": (("time", "y", "x", "band"), values)}).to_zarr(path, consolidated=False)


SAVERS = {
    "a.npy": np.save,
    "fortran.npy": lambda path, values: np.save(path, np.asfortranarray(values)),
    "big-endian.npy": lambda path, values: np.save(path, values.astype(">f8")),
    "a.npz": lambda path, values: np.savez(path, labels=np.arange(3), frames=values),
    "packed.npz": np.savez_compressed,
    "a.H5": save_hdf5,
    "a.nc": save_netcdf,
    "classic.nc": lambda path, values: save_netcdf(path, values, format="NETCDF3_CLASSIC"),
    "a.zarr": zarr.save_array,
    "named.zarr": save_named_zarr,
}


@pytest.mark.parametrize("name", SAVERS)
def test_array_formats_keep_values_and_mark_what_is_missing(tmp_path, name):
    values = noise(9, 59, 101, 2, dtype=np.float32)
    values[2, 3, 4], values[5, 6, 7] = np.nan, np.inf
    folder = tmp_path / "données de l'été"
    folder.mkdir()
    SAVERS[name](folder / name, values)
    read = frames_of(dataset(folder / name, **SHORT))
    assert read.dtype == np.float32
    np.testing.assert_array_equal(read, np.where(np.isinf(values), np.nan, values))


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "packed.npz", "a.H5", "a.nc"])
def test_a_truncated_array_file_is_named(tmp_path, name):
    SAVERS[name](tmp_path / name, noise(30, 16, 16, 2, dtype=np.float32))
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:9000])
    with refused(name):
        dataset(tmp_path)


def test_clips_of_channels_first_need_no_option(tmp_path):
    values = noise(6, 53, 3, 100, 100)
    np.save(tmp_path / "a.npy", values)
    data = dataset(tmp_path)
    assert (len(data.train), len(data.val), len(data.test)) == (4 * 46, 46, 46)
    np.testing.assert_array_equal(data.test.read(2), values[5, 2:10].transpose(0, 2, 3, 1))
    assert "NTCHW" in data.describe()


@pytest.mark.parametrize("shape", [(20, 5, 8, 9), (20, 5, 8, 9, 1)])
def test_a_time_first_array_asks_for_its_axes(tmp_path, shape):
    values = noise(1, *shape[1:], dtype=np.float32) + np.arange(20).reshape(-1, *[1] * (len(shape) - 1))
    np.save(tmp_path / "a.npy", values)
    with refused("a.npy", "--config.data.axes"):
        dataset(tmp_path)
    data = dataset(tmp_path, axes="TNHWC"[: len(shape)])
    np.testing.assert_array_equal(data.train.read(0), values[:8, 0].reshape(8, 8, 9, 1))


def test_any_order_of_axes_can_be_stated(tmp_path):
    values, rng = noise(3, 4, 5, 6, 2), np.random.default_rng(0)
    for trial in range(10):
        order = rng.permutation(5)
        np.save(tmp_path / f"{trial}.npy", values.transpose(order))
        data = dataset(tmp_path / f"{trial}.npy", axes="".join("nthwc"[axis] for axis in order), **SHORT)
        np.testing.assert_array_equal(data.val.read(1), values[1, 1:3])


def test_several_arrays_need_a_choice_and_can_be_channels(tmp_path):
    u, v = counting(9), -counting(9)
    np.savez(tmp_path / "wind.npz", u=u, v=v)
    with refused("wind.npz", "u, v", "--config.data.variable"):
        dataset(tmp_path)
    with refused("wind.npz", "'w'", "u, v"):
        dataset(tmp_path, variable="w")
    np.testing.assert_array_equal(
        frames_of(dataset(tmp_path, variable="v, u", **SHORT)), np.stack([v, u], -1)
    )


def test_a_pattern_makes_each_array_a_clip(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for number in (1, 2, 10):
            file[f"clips/{number}"] = counting(8 + number)
    data = dataset(tmp_path, variable="clips/*")
    assert (len(data.train), len(data.val), data.test.label(0)) == (2, 3, ("a.h5:clips/10", 4))


def test_pickles_are_never_loaded(tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "sprung").mkdir, ()

    objects = np.full((9, 6, 7), Trap())
    np.save(tmp_path / "a.npy", objects)
    np.savez(tmp_path / "a.npz", objects)
    for name in ("a.npy", "a.npz"):
        with refused(name, "object"):
            dataset(tmp_path / name)
    assert not (tmp_path / "sprung").exists()


def test_hdf5_packing_fill_values_and_times(tmp_path):
    stored = counting(9).astype(np.int16)
    stored[1, 2, 3] = -7
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["v"], file["time"] = stored, np.arange(9)[::-1]
        file["v"].attrs.update(_FillValue=-7, scale_factor=0.5, add_offset=270.0)
        file["time"].attrs["units"] = "hours since 2020-01-01"
    data = dataset(tmp_path, **SHORT)
    np.testing.assert_array_equal(
        frames_of(data)[::-1, ..., 0], np.where(stored < 0, np.nan, stored / 2 + 270)
    )
    assert data.info.cadence == 3600


def test_netcdf_values_outside_the_valid_range_are_missing(tmp_path):
    field = labelled(counting(9))
    field.rain.attrs["valid_range"] = np.array([10, 70], np.int16)
    field.to_netcdf(
        tmp_path / "a.nc", encoding={"rain": {"dtype": "i2", "scale_factor": 0.1, "_FillValue": -1}}
    )
    expected = [np.nan, 1, 2, 3, 4, 5, 6, 7, np.nan]
    np.testing.assert_allclose(frames_of(dataset(tmp_path, **SHORT))[:, 0, 0, 0], expected)


@pytest.mark.parametrize("shape", [(6, 7), (1, 6, 7)])
def test_one_array_file_for_each_step(tmp_path, shape):
    for index, frame in enumerate(counting(11)):
        np.save(tmp_path / f"step{index}.npy", frame.reshape(shape))
    np.testing.assert_array_equal(frames_of(dataset(tmp_path, **SHORT))[..., 0], counting(11))
    assert np.isnan(dataset(tmp_path, fill_value=1, **SHORT).train.read(0)[1]).all()


def test_frame_folders_in_natural_order_with_clutter(tmp_path):
    values, folder = noise(12, 6, 7, 3), tmp_path / "mes vidéos"
    save_images(folder, values, "frame_{}.PNG")
    for name in (".DS_Store", "Thumbs.db", "._frame_1.PNG"):
        (folder / name).write_bytes(b"\0\1")
    data = dataset(tmp_path, **SHORT)
    np.testing.assert_array_equal(frames_of(data), values)
    assert ".DS_Store" in data.describe() and "Thumbs.db" in data.describe()
    assert data.info.range == (0, 255)


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_sixteen_bit_frames(tmp_path, suffix):
    values = noise(7, 6, 7, dtype=np.uint16) * 250
    save_images(tmp_path, values, "{}." + suffix)
    data = dataset(tmp_path, **SHORT)
    np.testing.assert_array_equal(frames_of(data)[..., 0], values)
    assert data.info.range == (0, 65535)


def test_sixteen_bit_colour_keeps_all_bits(tmp_path):
    values = noise(7, 6, 8, 3, dtype=np.uint16) * 250
    save_video(tmp_path / "%d.png", values, "png", "rgb48be", "rgb48le")
    np.testing.assert_array_equal(frames_of(dataset(tmp_path, **SHORT)), values)


@pytest.mark.filterwarnings("ignore:Truncated File Read")
@pytest.mark.parametrize("name", ["a.gif", "a.tiff"])
def test_animated_images(tmp_path, name):
    values = noise(7, 6, 7, 3)
    first, *rest = map(Image.fromarray, values)
    first.save(tmp_path / name, save_all=True, append_images=rest)
    np.testing.assert_array_equal(frames_of(dataset(tmp_path, **SHORT)), values)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-200])
    with refused(name):
        dataset(tmp_path, **SHORT)


def test_two_series_in_one_folder_are_two_clips(tmp_path):
    save_images(tmp_path, noise(9, 6, 7), "cam1_{:03}.png")
    save_images(tmp_path, noise(5, 6, 7, seed=1), "cam2_{:03}.png")
    data = dataset(tmp_path, **SHORT)
    assert len(data.train) == 8
    assert data.test.label(0) == (f"{tmp_path.name}#cam2_000", 4)


def test_a_missing_damaged_or_odd_frame_is_named(tmp_path):
    save_images(tmp_path, noise(12, 6, 7))
    (tmp_path / "4.png").unlink()
    with refused("5.png", "missing", "3.png", "allow_gaps"):
        dataset(tmp_path, **SHORT)
    assert len(dataset(tmp_path, allow_gaps=True, **SHORT).train) == 3 + 2
    (tmp_path / "4.png").write_bytes((tmp_path / "3.png").read_bytes()[:60])
    with refused("4.png", "truncated"):
        dataset(tmp_path, **SHORT)
    save_images(tmp_path, noise(1, 7, 7), first=4)
    with refused("4.png", "7x7x1", "6x7x1"):
        dataset(tmp_path, **SHORT)


def test_grey_is_bt601_and_resize_keeps_holes_their_size(tmp_path):
    colour = noise(7, 6, 7, 3)
    save_images(tmp_path / "colour", colour)
    grey = frames_of(dataset(tmp_path / "colour", grey=True, **SHORT))
    np.testing.assert_allclose(grey[..., 0], colour @ [0.299, 0.587, 0.114], atol=0.51)
    field = counting(7, 16, 24)
    field[:, :, :8] = np.nan
    np.save(tmp_path / "a.npy", field)
    small = frames_of(dataset(tmp_path / "a.npy", resize=(4, 6), **SHORT))
    np.testing.assert_allclose(small[..., 0], field[:, ::4, ::4], rtol=1e-6)


def test_a_lossless_video_is_read_exactly(tmp_path):
    values = noise(7, 59, 101, 3)
    save_video(tmp_path / "a.MKV", values)
    np.testing.assert_array_equal(frames_of(dataset(tmp_path, **SHORT)), values)


@pytest.mark.parametrize("name", ["a.y4m", "a_22x16.yuv", "a.mkv"])
def test_grey_video_is_the_stored_luma(tmp_path, name):
    luma, path = noise(7, 16, 22), tmp_path / name
    if name.endswith("y4m"):
        save_y4m(path, luma)
    elif name.endswith("yuv"):
        path.write_bytes(yuv_bytes(luma))
    else:
        planes = np.frombuffer(yuv_bytes(luma), np.uint8).reshape(7, 24, 22)
        save_video(path, planes, pixels="yuv420p", source="yuv420p")
    np.testing.assert_array_equal(frames_of(dataset(path, grey=True, **SHORT))[..., 0], luma)
    assert dataset(path, **SHORT).info.frame_shape == (16, 22, 3)


def test_raw_yuv_needs_its_size(tmp_path):
    (tmp_path / "a.yuv").write_bytes(yuv_bytes(noise(7, 16, 22)))
    with refused("a.yuv", "--config.data.yuv_size"):
        dataset(tmp_path)
    with refused("a.yuv", "truncated"):
        dataset(tmp_path, yuv_size=(16, 24))
    assert dataset(tmp_path, yuv_size=(16, 22), grey=True, **SHORT).info.frame_shape == (16, 22, 1)


@pytest.mark.parametrize("name", ["a.mp4", "streamable.mp4", "a.avi", "a.mkv", "a.y4m"])
def test_a_truncated_video_is_named(tmp_path, name):
    path = tmp_path / name
    if name.endswith("y4m"):
        save_y4m(path, noise(30, 32, 32))
    else:
        index_first = {"movflags": "faststart"} if name.startswith("streamable") else {}
        save_video(path, noise(30, 32, 32, 3), "mpeg4", "yuv420p", **index_first)
    assert len(frames_of(dataset(path))) == 30
    whole = path.read_bytes()
    for share in (0.55, 0.8):
        path.write_bytes(whole[: int(share * len(whole))])
        with refused(name):
            dataset(path, **SHORT)


def test_huge_frames_are_refused_before_any_is_read(tmp_path):
    np.lib.format.open_memmap(tmp_path / "a.npy", "w+", np.uint8, (30, 5000, 4000))
    with refused("a.npy", "5000x4000", "--config.data.resize"):
        dataset(tmp_path)
