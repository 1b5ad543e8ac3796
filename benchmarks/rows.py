"""The work that is timed or compiled: one row each."""

import dataclasses
import math
from pathlib import Path

import numpy as np

import pfg_jax as pfg
from benchmarks import timing
from pfg_jax.config.options import Options
from pfg_jax.data import info_without_data
from pfg_jax.data.sources import source_of
from pfg_jax.models.weights import Variables
from pfg_jax.runs.folder import Run


@dataclasses.dataclass(frozen=True)
class ModelRow:
    preset: str
    batch: int
    trains: bool
    size: tuple[int, int] | None = None  # Instead of the benchmark's own.
    tuned_twin: str | None = None  # For a size that nobody tuned to: the row to compare with, per pixel.

    def run(self, implementation: str = "auto", dtype: str | None = None) -> Run:
        """A run that needs no data and is never written."""
        config = pfg.load_config(self.preset)
        config.train.batch_size, config.optimizer.learning_rate = self.batch, 1e-5
        if "implementation" in config.model:
            config.model.implementation = implementation
        config.model.dtype = dtype
        options = Options.from_config(config)
        height, width, channels = source_of(options.data).frame_shape or (128, 128, 1)
        shape = (*(self.size or (height, width)), channels)
        return Run(Path("unwritten"), options, info_without_data(options.data, shape))

    def make_clips(self, run: Run) -> np.ndarray:
        return timing.random_frames(self.batch, run.options.data.window_frames, *run.info.frame_shape)

    def make_workload(self, run: Run, variables: Variables) -> timing.Workload:
        clips = self.make_clips(run)
        if self.trains:
            return timing.make_step_workload(run, variables, clips)
        return timing.make_forecast_workload(run, variables, clips[:, : run.options.data.in_frames])

    @property
    def pixels(self) -> int:
        return self.batch * math.prod(self.run().info.frame_shape[:2])


@dataclasses.dataclass(frozen=True)
class OperatorRow:
    """FG-DFPN's finest fusion, in float32."""

    pixels: tuple[int, int, int]
    backward: bool

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        """Of the input, offsets, kernel and mask."""
        return [(*self.pixels, 256), (*self.pixels, 576), (3, 3, 8, 64), (*self.pixels, 288)]


def _step_and_forecast(
    name: str, preset: str, batch: int, size: tuple[int, int] | None = None, twin: str | None = None
) -> dict[str, ModelRow]:
    return {
        f"{name}-{work}": ModelRow(preset, batch, work == "step", size, twin and f"{twin}-{work}")
        for work in ("step", "forecast")
    }


Row = ModelRow | OperatorRow
ROWS: dict[str, Row] = {
    **_step_and_forecast("mmnist", "pfgnet_mmnist", 16),
    **_step_and_forecast("taxibj", "pfgnet_taxibj", 16),
    **_step_and_forecast("kth20", "pfgnet_kth20", 2),
    **_step_and_forecast("human", "pfgnet_human", 2),
    "fgdfpn-frame": ModelRow("fgdfpn_vimeo", 1, trains=False),
    "fgdfpn-step": ModelRow("fgdfpn_vimeo", 8, trains=True, size=(96, 96)),
    "operator-forward": OperatorRow((1, 288, 352), backward=False),
    "operator-backward": OperatorRow((8, 96, 96), backward=True),
    **_step_and_forecast("simvp-taxibj", "simvp_taxibj", 16),
    **_step_and_forecast("tau-taxibj", "tau_taxibj", 16),
    **_step_and_forecast("simvp-mmnist", "simvp_mmnist", 16),
    **_step_and_forecast("tau-mmnist", "tau_mmnist", 16),
    "muon-step": ModelRow("pfgnet_mmnist_fast", 32, trains=True),
    **_step_and_forecast("batch32", "pfgnet_mmnist", 32, twin="mmnist"),
    **_step_and_forecast("batch64", "pfgnet_mmnist", 64, twin="mmnist"),
    **_step_and_forecast("custom128", "custom:pfgnet", 4),
    **_step_and_forecast("custom200x300", "custom:pfgnet", 4, (200, 300), twin="custom128"),
    "fgdfpn-1080p": ModelRow("fgdfpn_vimeo", 1, False, (1080, 1920), tuned_twin="fgdfpn-frame"),
}
# The two papers' models at the sizes that their papers use.
MAIN_ROWS = (
    *(f"{data}-{work}" for work in ("step", "forecast") for data in ("mmnist", "taxibj", "kth20", "human")),
    "fgdfpn-frame",
    "fgdfpn-step",
)


def per_pixel_against_twin(name: str, costs: dict[str, float]) -> str | None:
    """A row's cost per pixel over its tuned twin's, if both were measured."""
    row = ROWS[name]
    if not isinstance(row, ModelRow) or row.tuned_twin not in costs:
        return None
    twin = ROWS[row.tuned_twin]
    assert isinstance(twin, ModelRow)
    return f"{costs[name] / row.pixels / (costs[row.tuned_twin] / twin.pixels):.2f}x"
