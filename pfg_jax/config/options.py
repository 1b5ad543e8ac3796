"""Everything that a config says, as checked and typed values."""

import dataclasses
import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import flax.linen as nn
from ml_collections import ConfigDict

from pfg_jax import limits
from pfg_jax.config import settings
from pfg_jax.config.models import build_model, model_section, model_values
from pfg_jax.data.options import DataOptions
from pfg_jax.errors import InputError
from pfg_jax.losses import LOSSES
from pfg_jax.models.ahead import Traits

# A run of no stated length is short, since a few windows are soon learnt by heart.
SHORT_EPOCHS, FEWEST_STEPS = 10, 200
# Up to so many pixels: the batch, and the most steps. A small frame is cheap, and says little by itself.
BY_FRAME_SIZE = ((24 * 24, 16, 2000), (96 * 96, 8, 600), (320 * 320, 4, 600), (math.inf, 2, 600))


def _require(options: Any, section: str, least: float, *names: str) -> None:
    for name in names:
        value = getattr(options, name)
        if value is not None and value < least:
            raise InputError(f"--config.{section}.{name} must be at least {least}, not {value}")


def _choose(options: Any, section: str, name: str, *choices: str | None) -> None:
    if getattr(options, name) not in choices:
        listed = ", ".join(map(str, choices))
        raise InputError(f"--config.{section}.{name} must be one of {listed}, not {getattr(options, name)!r}")


@dataclasses.dataclass(frozen=True)
class TrainOptions:
    steps: int | None = None  # Wins over epochs. With neither, the amount of data decides.
    epochs: int | None = None
    batch_size: int | None = 16  # Over all devices. None: more as frames shrink.
    loss: str = "mse"
    init_from: str | None = None  # A run whose best weights this one starts from.
    micro_batch: int | None = None  # Clips that a device takes at once; their gradients are accumulated.
    steps_per_call: int | None = None
    log_every: int = 50  # Intervals are in steps. With 0, it happens only at the end.
    val_every: int = 1000
    checkpoint_every: int = 1000
    keep_checkpoints: int = 2  # The newest, beside the best.
    val_windows: int | None = 1024  # At most so many, evenly spread. None: fewer as frames grow.
    average_decay: float | None = None  # Validate and forecast with a moving average of the weights.
    patience: int | None = None  # Stop after so many validations without a new lowest loss.

    def __post_init__(self) -> None:
        _require(self, "train", 0, "steps", "epochs", "log_every", "val_every", "checkpoint_every")
        _require(self, "train", 1, "batch_size", "micro_batch", "steps_per_call", "val_windows", "patience")
        _require(self, "train", 2, "keep_checkpoints")  # One to go back to if the newest is damaged.
        for name, limit in (("batch_size", limits.BATCH), ("steps_per_call", limits.STEPS_PER_CALL)):
            limits.at_most(getattr(self, name) or 0, limit, f"--config.train.{name}")
        if self.average_decay is not None and not 0 < self.average_decay < 1:
            raise InputError(
                f"--config.train.average_decay must lie between 0 and 1, not {self.average_decay}"
            )

    @property
    def batch(self) -> int:
        assert self.batch_size is not None, "Options.for_frames settles it"
        return self.batch_size

    def lengths(self, windows: int) -> tuple[int, int]:
        """The steps of the whole run and of one epoch."""
        per_epoch = max(windows // self.batch, 1)
        return (self.epochs or 0) * per_epoch if self.steps is None else self.steps, per_epoch


@dataclasses.dataclass(frozen=True)
class OptimizerOptions:
    """A config's `optimizer` section.

    Attributes:
        name: "adam", or "muon", which leaves depthwise and small weights to Adam.
        learning_rate: The peak.
        schedule: "onecycle", "cosine", "halving" or "constant".
        warmup_epochs: For "cosine".
        halve_every: The steps between halvings, for "halving".
        weight_decay: Decoupled, and on matrices only.
        clip_norm: The gradient's largest norm.
        schedule_steps: The schedule's length, if that is not the run's.
    """

    name: str = "adam"
    learning_rate: float = 1e-3
    schedule: str = "onecycle"
    warmup_epochs: int = 0
    halve_every: int = 100_000
    weight_decay: float = 0.0
    clip_norm: float | None = None
    schedule_steps: int | None = None

    def __post_init__(self) -> None:
        _choose(self, "optimizer", "name", "adam", "muon")
        _choose(self, "optimizer", "schedule", "onecycle", "cosine", "halving", "constant")
        _require(self, "optimizer", 0, "learning_rate", "warmup_epochs", "weight_decay")
        _require(self, "optimizer", 1, "halve_every", "schedule_steps")
        _require(self, "optimizer", 1e-9, "clip_norm")


@dataclasses.dataclass(frozen=True)
class EvalOptions:
    thresholds: tuple[
        float, ...
    ] = ()  # Of events, in the data's units. By default, the training data's quantiles.
    scales: tuple[int, ...] = (5, 20, 50)  # For the fractions skill score, in pixels.
    per_sequence: bool = False  # FG-DFPN's protocol: 8-bit forecasts, averaged per sequence first.
    paper: str | None = None  # The published result to lay beside ours.

    def __post_init__(self) -> None:
        limits.at_most(
            len(self.thresholds + self.scales), limits.THRESHOLDS, "the number of thresholds and scales"
        )
        if not all(1 <= scale <= 4096 for scale in self.scales):
            raise InputError(f"--config.eval.scales must be from 1 to 4096 pixels, not {self.scales}")
        _choose(self, "eval", "paper", None, "mmnist", "mfmnist", "taxibj", "kth20", "kth40", "human", "mpeg")


SECTIONS = {"data": DataOptions, "train": TrainOptions, "optimizer": OptimizerOptions, "eval": EvalOptions}


@dataclasses.dataclass(frozen=True)
class Options:
    seed: int
    model: dict[str, Any]
    data: DataOptions
    train: TrainOptions
    optimizer: OptimizerOptions
    eval: EvalOptions

    @classmethod
    def from_config(cls, config: ConfigDict | Mapping[str, Any]) -> "Options":
        """Checks the model and the loss too, and fills in the model's settings that were left out."""
        options = cls.as_stored(config)
        LOSSES[options.train.loss]
        return options.completed()

    @classmethod
    def as_stored(cls, config: ConfigDict | Mapping[str, Any]) -> "Options":
        """Needs neither the model nor the loss to be registered."""
        values = config.to_dict() if isinstance(config, ConfigDict) else config
        known = ["seed", "model", *SECTIONS]
        for name in values.keys() - known:
            raise settings.unknown_key(name, known)
        seed = values.get("seed", 0)
        if type(seed) is not int or not 0 <= seed < 2**31:
            raise InputError(f"--config.seed must be a whole number from 0 to 2**31 - 1, not {seed!r}")
        sections: Any = {
            name: settings.build(kind, values.get(name, {}), name) for name, kind in SECTIONS.items()
        }
        model = dict(values.get("model", {}))
        if not isinstance(model.get("name"), str):
            raise InputError(f"--config.model.name must be text, not {model.get('name')!r}")
        return cls(seed, model, **sections)

    def completed(self) -> "Options":
        model = build_model(self.model, DataOptions(in_frames=self.data.in_frames))
        return dataclasses.replace(self, model=model_values(self.model["name"], model))

    def with_data(self, **changes: Any) -> "Options":
        return dataclasses.replace(self, data=dataclasses.replace(self.data, **changes))

    def settled(self, shape: tuple[int, ...], windows: int = 0) -> "Options":
        """With a batch size and a length, for so many training windows with frames of this shape."""
        batch, most = next(row[1:] for row in BY_FRAME_SIZE if shape[0] * shape[1] <= row[0])
        batch, steps = self.train.batch_size or batch, self.train.steps
        if steps is None and self.train.epochs is None:
            steps = min(max(SHORT_EPOCHS * (windows // batch), FEWEST_STEPS), most)
        return dataclasses.replace(self, train=dataclasses.replace(self.train, batch_size=batch, steps=steps))

    def with_absolute_paths(self) -> "Options":
        """So that a run finds its data from any working directory."""
        paths: Any = {
            name: getattr(self.data, name) for name in ("path", "val_path", "test_path", "static_path")
        }
        paths = {name: path and str(Path(path).absolute()) for name, path in paths.items()}
        return self.with_data(**paths)

    def to_json(self) -> dict[str, Any]:
        return json.loads(json.dumps(dataclasses.asdict(self)))

    def to_config(self) -> ConfigDict:
        sections = {
            name: settings.section(kind, (), **settings.as_values(getattr(self, name)))
            for name, kind in SECTIONS.items()
        }
        model = dict(self.completed().model)
        return ConfigDict(
            {"seed": self.seed, "model": model_section(model.pop("name"), **model), **sections}
        ).lock()

    def build_model(self, channels: int, traits: Traits | None = None) -> nn.Module:
        return build_model(self.model, self.data, channels, traits)
