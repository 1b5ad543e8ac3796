"""Measures each reader's rate on files that it generates, and memory as a data set grows tenfold.

python -m benchmarks.readers [--only NAME ...] [--seconds 2] [--threads N]
"""

import argparse
import concurrent.futures
import dataclasses
import itertools
import multiprocessing
import resource
import struct
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from pfg_jax.data import Batch, DataOptions, Dataset, open_dataset, prefetch, prepare, training_batch

SIDE, FRAMES = 256, 200  # of the recordings that stand for a user's own data
BATCH = 16
CROP = (128, 128)


def scene(count: int, height: int, width: int, channels: int = 3) -> np.ndarray:
    """A drifting texture with some grain, which compresses about as badly as a photograph."""
    from PIL import Image

    rng = np.random.default_rng(0)
    coarse = Image.fromarray(rng.integers(0, 240, (height // 8, width // 4, 3), np.uint8))
    texture = np.asarray(coarse.resize((2 * width, height), Image.Resampling.BICUBIC)).clip(0, 248)
    texture = (texture + rng.integers(0, 6, texture.shape, np.uint8))[..., :channels]
    return np.stack([texture[:, index % width :][:, :width] for index in range(count)])


def save_images(folder: Path, names: list[str], frames: np.ndarray) -> None:
    from PIL import Image

    folder.mkdir(parents=True, exist_ok=True)
    for name, frame in zip(names, frames, strict=True):
        Image.fromarray(frame).save(folder / name, quality=95, compress_level=1)


def write_moving_mnist(folder: Path) -> DataOptions:
    digits = struct.pack(">4i", 2051, 1000, 28, 28) + scene(1000, 28, 28, 1).tobytes()
    for name in ("train", "t10k"):
        (folder / f"{name}-images-idx3-ubyte").write_bytes(digits)
    return DataOptions("moving_mnist", str(folder), in_frames=10, out_frames=10)


def write_taxibj(folder: Path) -> DataOptions:
    half = np.random.default_rng(0).uniform(-1, 1, (1000, 4, 2, 32, 32))
    np.savez(folder / "dataset.npz", X_train=half, Y_train=half, X_test=half[:9], Y_test=half[:9])
    return DataOptions("taxibj", str(folder))


def write_kth(folder: Path) -> DataOptions:
    names = [f"image_{number:04}.jpg" for number in range(1, 201)]
    for person in (1, 2, 3):
        save_images(folder / f"running/person{person:02}_running_d1_uncomp", names, scene(200, 120, 160))
    return DataOptions("kth", str(folder), in_frames=10, out_frames=20)


def write_human(folder: Path) -> DataOptions:
    prefixes = [f"S1_Take{take}.1_" for take in range(3)]
    for prefix in prefixes:
        save_images(folder / "images", [f"{prefix}{n:06}.jpg" for n in range(100)], scene(100, 256, 256))
    lines = "".join(f"images/{prefix},{first},{first + 70}\n" for prefix in prefixes for first in range(60))
    for name in ("train.txt", "test.txt"):
        (folder / name).write_text(lines)
    return DataOptions("human", str(folder))


def write_vimeo(folder: Path) -> DataOptions:
    names = [f"im{number}.png" for number in range(1, 8)]
    for video in range(10):
        save_images(folder / f"sequences/{video:05}/0001", names, scene(7, 256, 448))
    return DataOptions("vimeo", str(folder), out_frames=1, grey=True, crop=(96, 96))


def write_prepared_vimeo(folder: Path) -> DataOptions:
    options = write_vimeo(folder)
    prepare(options, str(folder / "prepared"))
    return dataclasses.replace(options, path=str(folder / "prepared"))


def write_recording(kind: str, folder: Path, frames: int) -> DataOptions:
    import av
    import h5py
    import xarray as xr

    path = folder / f"recording.{kind}"
    field = scene(frames, SIDE, SIDE, 1)[..., 0].astype(np.float32)
    times = np.datetime64("2024-01-01", "s") + 600 * np.arange(frames)
    labelled = xr.Dataset({"rain": (("time", "y", "x"), field)}, {"time": times})
    if kind == "npy":
        np.save(path, field)
    elif kind == "npz":
        np.savez_compressed(path, rain=field)
    elif kind == "h5":
        with h5py.File(path, "w") as file:
            file.create_dataset("rain", data=field, chunks=(1, SIDE, SIDE), compression=1)
    elif kind == "zarr":
        labelled.to_zarr(path, consolidated=False, encoding={"rain": {"chunks": (10, SIDE, SIDE)}})
    elif kind == "netcdf-steps":
        path.mkdir()
        for index in range(frames):
            step = labelled.isel(time=index)
            step.to_netcdf(path / f"{index}.nc", encoding={"rain": {"zlib": True, "complevel": 1}})
    elif kind == "png":
        save_images(path, [f"{index}.png" for index in range(frames)], scene(frames, SIDE, SIDE))
    else:
        with av.open(str(path), "w") as container:
            stream = container.add_stream("h264", 25, {"preset": "veryfast"})
            stream.codec_context.width = stream.codec_context.height = SIDE
            for frame in scene(frames, SIDE, SIDE):
                container.mux(stream.encode(av.VideoFrame.from_ndarray(frame)))
            container.mux(stream.encode())
    return DataOptions(path=str(path), crop=CROP)


# Beside each writer: the windows a second that its preset's target step on an H100 consumes.
BENCHMARKS: dict[str, tuple[Callable[[Path], DataOptions], float]] = {
    "moving_mnist": (write_moving_mnist, 16 / 0.0098),
    "taxibj": (write_taxibj, 16 / 0.0029),
    "kth": (write_kth, 2 / 0.026),
    "human": (write_human, 2 / 0.0084),
    "vimeo": (write_vimeo, 8 / 0.015),
    "vimeo-prepared": (write_prepared_vimeo, 8 / 0.015),
}
RECORDINGS = ("npy", "npz", "h5", "zarr", "netcdf-steps", "png", "mp4")


def rate(dataset: Dataset, seconds: float, threads: int | None) -> float:
    """Training windows a second, once an epoch has filled the caches."""

    def batch(step: int) -> Batch:
        return training_batch(dataset, seed=0, step=step, batch_size=BATCH, rows=range(BATCH))

    for _ in prefetch(batch, range(len(dataset.train) // BATCH + 1)):
        pass
    start = time.perf_counter()
    for done, _ in enumerate(prefetch(batch, itertools.count(), threads), 1):
        if done >= 4 * (threads or 1) and time.perf_counter() - start > seconds:
            break
    return done * BATCH / (time.perf_counter() - start)


def measure(options: DataOptions, seconds: float, threads: int | None) -> tuple[float, float, float, float]:
    """Seconds to open, the rates on one thread and on all, and the process's peak memory in MB."""
    start = time.perf_counter()
    dataset = open_dataset(options)
    opening = time.perf_counter() - start
    rates = rate(dataset, seconds, 1), rate(dataset, seconds, threads)
    return opening, *rates, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only", nargs="+", choices=[*BENCHMARKS, *RECORDINGS], default=[*BENCHMARKS, *RECORDINGS]
    )
    parser.add_argument("--seconds", type=float, default=2)
    parser.add_argument("--threads", type=int, help="by default one for each core")
    arguments = parser.parse_args()
    print("| Source | Opens in (s) | Windows/s, 1 thread | All threads | Needed | Peak memory (MB) |")
    print("| --- " * 6 + "|")
    # A fresh process for each task, so that a peak belongs to one source and owes nothing to writing it.
    context = multiprocessing.get_context("spawn")
    with concurrent.futures.ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        for name in arguments.only:
            for frames in (0,) if name in BENCHMARKS else (FRAMES, 10 * FRAMES):
                with tempfile.TemporaryDirectory() as folder:
                    if name in BENCHMARKS:
                        written = pool.submit(BENCHMARKS[name][0], Path(folder))
                        label, needed = name, f"{BENCHMARKS[name][1]:,.0f}"
                    else:
                        written = pool.submit(write_recording, name, Path(folder), frames)
                        label, needed = f"{name}, {frames:,} frames", ""
                    task = pool.submit(measure, written.result(), arguments.seconds, arguments.threads)
                    opening, alone, together, memory = task.result()
                cells = f"{opening:.1f} | {alone:,.0f} | {together:,.0f} | {needed} | {memory:.0f}"
                print(f"| {label} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
