"""Trains `custom` on some data, and scores it beside pysteps and the simple methods on the same windows.

python -m benchmarks.skill DATA [--seeds 0 1 2] [--also OTHER ...] [--thresholds 0.1,0.5,2] [--keep FOLDER]
python -m benchmarks.skill DATA --speed

DATA is anything that `data.path` takes. Each OTHER is scored as plain arrays, without training on it.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import pfg_jax as pfg
from benchmarks.rivals import pysteps_forecast, ridge_forecasts
from pfg_jax.cli.parser import numbers
from pfg_jax.cli.process import configure_jax

SHOWN = ("mse", "mae", "csi_", "fss_")
SCALE = 20


def trained(data: str, workdir: Path, seed: int) -> float:
    """In a process of its own, as a user would. Returns the seconds that it took."""
    flags = [f"--config.data.path={data}", f"--config.seed={seed}", f"--workdir={workdir}"]
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "pfg_jax", "train", "--config=custom", *flags], check=True, stdout=sys.stderr
    )
    return time.perf_counter() - start


def rival_forecasts(workdir: Path, data: Any) -> tuple[str, np.ndarray]:
    """Optical flow for one moving field above zero, and a ridge regression for anything else."""
    from pfg_jax.runs.folder import Run

    run = Run.open(workdir)
    options, info = run.options.data, run.info
    windows = pfg.data.open_test(options, info, data)
    if not (info.moves and info.frame_shape[2] == 1 and info.is_patchy(0)):
        return "ridge", ridge_forecasts(
            pfg.data.open_dataset(options, info).train, windows, options.in_frames
        )
    pasts = (windows.read(index)[: options.in_frames, ..., 0] for index in range(len(windows)))
    return "pysteps", np.stack([pysteps_forecast(past, options.out_frames) for past in pasts])[..., None]


def table(workdirs: list[Path], data: Any, thresholds: tuple[float, ...] | None) -> str:
    from pfg_jax.reporting.tables import Table

    rival, forecasts = rival_forecasts(workdirs[0], data)
    with tempfile.TemporaryDirectory() as folder:
        np.save(file := Path(folder) / f"{rival}.npy", forecasts)
        settings: dict[str, Any] = {"data": data, "thresholds": thresholds, "scales": [SCALE], "quiet": True}
        results = [pfg.evaluate(workdir, forecast=file, **settings) for workdir in workdirs]
    others = results[0]["baselines"]
    rows = {name: others[name] for name in ("repeat_last", "advection")} | {rival: others["forecast"]}
    rows |= {f"custom, {workdir.name}": result for workdir, result in zip(workdirs, results, strict=True)}
    names = [name for name in results[0]["per_lead"] if name.startswith(SHOWN) and "_frame" not in name]
    cells = [
        [who, *(row[name] for name in names), row["mse"] / rows[rival]["mse"]] for who, row in rows.items()
    ]
    rounded: Any = [[who, *(float(f"{value:.3g}") for value in values)] for who, *values in cells]
    return (
        f"{results[0]['windows']:,} windows\n\n"
        + Table(["method", *names, f"mse / {rival}'s"], rounded).markdown()
    )


def median_seconds(*calls: Callable[[], Any]) -> list[float]:
    """In turns, after one call each to compile."""
    seconds: list[list[float]] = [[] for _ in calls]
    for _ in range(8):
        for call, own in zip(calls, seconds, strict=True):
            start = time.perf_counter()
            np.asarray(call())
            own.append(time.perf_counter() - start)
    return [statistics.median(own[1:]) for own in seconds]


def speed(workdir: Path, data: str) -> str:
    forecast = pfg.load(workdir)
    frames = pfg.read(data)[0].values
    past = frames[len(frames) // 2 :][: forecast.pipeline.in_frames]

    def tiled(side: int) -> np.ndarray:
        return np.pad(past, [(0, 0), (0, side), (0, side), (0, 0)], "symmetric")[:, :side, :side].copy()

    small, middle, large = map(tiled, (128, 512, 1024))
    times = median_seconds(lambda: forecast(small), lambda: forecast(large))
    ours, theirs = median_seconds(
        lambda: pfg.ops.advect(middle[None], 4, 0.0), lambda: pysteps_forecast(middle[..., 0], 4)
    )
    return (
        f"forecast: {1e3 * times[0]:.1f} ms at 128x128 and {1e3 * times[1]:.0f} ms at 1024x1024, which is "
        f"{times[1] / times[0] / 64:.2f} times as much a pixel\n"
        f"advection at 512x512: {1e3 * ours:.0f} ms, and pysteps {1e3 * theirs:.0f} ms: {theirs / ours:.1f}x"
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--also", nargs="+", default=[])
    parser.add_argument("--thresholds", type=numbers)
    parser.add_argument("--keep", help="a folder for the runs, from which finished ones are reused")
    parser.add_argument("--speed", action="store_true", help="time forecasts instead of scoring them")
    flags = parser.parse_args()
    configure_jax()
    with tempfile.TemporaryDirectory() as scratch:
        workdirs = [
            Path(flags.keep or scratch) / f"seed{seed}" for seed in flags.seeds[: 1 if flags.speed else None]
        ]
        for workdir, seed in zip(workdirs, flags.seeds, strict=False):
            print(f"{workdir.name}: pfg train took {trained(flags.data, workdir, seed):.0f} s", flush=True)
        if flags.speed:
            print(speed(workdirs[0], flags.data))
            return
        print(f"\n{flags.data}: {table(workdirs, None, flags.thresholds)}")
        for other in flags.also:
            print(f"{other}: {table(workdirs, [clip.values for clip in pfg.read(other)], flags.thresholds)}")


if __name__ == "__main__":
    main()
