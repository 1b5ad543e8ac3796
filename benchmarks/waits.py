"""Times what else a user waits for, through the commands and `pfg.load`.

python -m benchmarks.waits [--preset demo] [--only help start trace loop eval forecast sizes]
"""

import argparse
import dataclasses
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np

import pfg_jax as pfg
from benchmarks.rows import ModelRow
from benchmarks.timing import (
    Workload,
    abstract_batches,
    make_step_workload,
    perturbed_variables,
    random_frames,
    stepping,
)
from pfg_jax.runs.folder import Run
from pfg_jax.sharding import Devices


@dataclasses.dataclass(frozen=True)
class Waits:
    preset: str
    overrides: dict[str, Any]
    folder: Path
    steps: int

    def seconds(self, *arguments: str) -> float:
        environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(self.folder / "cache")}
        start = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "pfg_jax", *arguments], env=environment, check=True, capture_output=True
        )
        return time.perf_counter() - start

    def trained(self) -> Run:
        pfg.train(pfg.load_config(self.preset, self.overrides | {"train.steps": 0}), self.folder / "run")
        return Run.open(self.folder / "run")

    def help(self) -> Iterator[str]:
        milliseconds = Workload(lambda: self.seconds("--help")).measure_milliseconds(1)
        yield f"pfg --help: {milliseconds / 1000:.2f} s"

    def start(self) -> Iterator[str]:
        """Until the first step's line is in the log."""
        for cache in ("cold", "warm"):
            settings = self.overrides | {"train.log_every": 1}
            log = self.folder / cache / "metrics.jsonl"
            command = [
                sys.executable,
                "-m",
                "pfg_jax",
                "train",
                f"--config={self.preset}",
                f"--workdir={log.parent}",
            ]
            command += [f"--config.{key}={value}" for key, value in settings.items()]
            environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(self.folder / "first-cache")}
            start = time.perf_counter()
            with subprocess.Popen(
                command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
            ) as process:
                while not (log.exists() and log.stat().st_size):
                    if process.poll() is not None:
                        raise subprocess.CalledProcessError(process.returncode, command)
                    time.sleep(0.05)
                waited = time.perf_counter() - start
                process.kill()
            yield f"first step, {cache} cache: {waited:.1f} s"

    def trace(self) -> Iterator[str]:
        """Of the call that training makes, with its optimiser, at two depths."""

        def seconds(depth: int) -> float:
            options = dataclasses.replace(run.options, model=run.options.model | {"depth": depth})
            stepper, first_state = stepping(deep := dataclasses.replace(run, options=options), devices)
            state = jax.eval_shape(first_state, deep.pipeline.abstract_variables)
            jax.clear_caches()
            start = time.perf_counter()
            stepper.compiled.trace(state, np.int32(1), abstract_batches(run, 1))
            return time.perf_counter() - start

        run, devices = ModelRow(self.preset, 1, trains=True).run(), Devices.for_batch(1)
        shallow, deep = (min(seconds(depth) for _ in range(3)) for depth in (1, 8))
        yield f"tracing a step of 1 block: {shallow:.2f} s; of 8: {deep:.2f} s; {deep / shallow:.2f}x"

    def loop(self) -> Iterator[str]:
        """Between the first and the last checkpoint of a real run, which logs and saves on its way."""
        settings = {"train.steps": 4 * self.steps, "train.checkpoint_every": self.steps, "train.val_every": 0}
        pfg.train(
            pfg.load_config(self.preset, self.overrides | settings | {"train.keep_checkpoints": 9}),
            self.folder / "loop",
        )
        run = Run.open(self.folder / "loop")
        first, last = (run.checkpoints.path(n * self.steps).stat().st_mtime for n in (1, 3))
        clips = random_frames(run.options.train.batch, run.options.data.window_frames, *run.info.frame_shape)
        real = 1000 * (last - first) / (2 * self.steps)
        bare = make_step_workload(run, perturbed_variables(run), clips).measure_milliseconds()
        yield f"step in the loop: {real:.1f} ms; bare: {bare:.1f} ms; {100 * (real / bare - 1):+.1f}%"

    def eval(self) -> Iterator[str]:
        run = self.trained()
        windows = len(pfg.data.open_test(run.options.data, run.info))
        for cache in ("cold", "warm"):
            taken = self.seconds("eval", f"--workdir={run.path}")
            yield f"pfg eval of {windows:,} clips, {cache} cache: {taken:.1f} s"

    def forecast(self) -> Iterator[str]:
        forecast = pfg.load(self.trained().path)
        for batch in (1, 16):
            past = random_frames(batch, *forecast.pipeline.example.shape[1:])
            milliseconds = Workload(partial(forecast, past)).measure_milliseconds()
            yield f"pfg.load(run)(past), batch {batch}: {milliseconds:.2f} ms"

    def sizes(self) -> Iterator[str]:
        """Whole frames, without tiles."""
        run = self.trained()
        variables, (_, frames, *_, channels) = jax.device_put(run.variables(0)), run.pipeline.example.shape
        for side in (32, 64, 128, 256, 512, 1024):
            past = jax.device_put(random_frames(1, frames, side, side, channels))
            compiled = pfg.rollout.lower(run.pipeline.model, variables, past, frames).compile()
            workload = Workload(lambda: compiled(variables, past).block_until_ready())  # noqa: B023
            taken = workload.measure_milliseconds(1)
            memory = compiled.memory_analysis().temp_size_in_bytes  # type: ignore[union-attr]
            per_pixel = f"{1000 * taken / side**2:.2f} us and {memory / side**2:,.0f} bytes a pixel"
            yield f"{side}x{side}: {taken:.1f} ms, {per_pixel}"


def main() -> None:
    parts = ["help", "start", "trace", "loop", "eval", "forecast", "sizes"]
    parser = argparse.ArgumentParser("python -m benchmarks.waits", description=__doc__)
    parser.add_argument("--preset", default="demo")
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE", help="config overrides")
    parser.add_argument("--only", nargs="+", default=parts, choices=parts)
    parser.add_argument("--steps", type=int, default=250, help="between the checkpoints of the timed loop")
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        waits = Waits(flags.preset, dict(each.split("=", 1) for each in flags.set), Path(folder), flags.steps)
        lines = [line for part in flags.only for line in getattr(waits, part)()]
    print("", *lines, sep="\n")


if __name__ == "__main__":
    main()
