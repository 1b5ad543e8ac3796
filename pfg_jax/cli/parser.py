"""The commands and their flags. Nothing heavy is imported here, so that `--help` is instant."""

import argparse
from collections.abc import Sequence
from typing import Any, NoReturn

from pfg_jax.errors import InputError
from pfg_jax.limits import PIXELS

OVERRIDE = "--config."
CONFIG_HELP = (
    "a preset (demo, custom, pfgnet_mmnist, ...) or a file; change any value with --config.KEY=VALUE"
)


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see {self.prog} --help")


def numbers(text: str) -> tuple[float, ...]:
    return tuple(float(item) for item in text.strip("()[] ").split(",") if item.strip())


def sizes(text: str) -> tuple[int, ...]:
    return tuple(int(item) for item in text.strip("()[] ").split(",") if item.strip())


def size(text: str) -> tuple[int, int]:
    height, width = map(int, text.lower().replace(",", "x").split("x"))
    if min(height, width) < 1:
        raise ValueError(text)
    if height * width > PIXELS:
        raise argparse.ArgumentTypeError(f"{text} is beyond the limit of {PIXELS:,} pixels")
    return height, width


FLAGS: dict[str, dict[str, Any]] = {
    "--config": {"help": CONFIG_HELP},
    "--plugin": {
        "action": "append",
        "default": [],
        "help": "a .py file or module that registers a model, loss or score",
    },
    "--workdir": {"help": "the run folder"},
    "--step": {"type": int, "help": "the checkpoint to use, instead of the best"},
    "--horizon": {"type": int, "help": "frames to forecast, instead of the run's own number"},
    "--data": {"help": "use all of this file or folder, instead of the run's test split"},
    "--thresholds": {"type": numbers, "help": "of events, in the data's units: 0.5,2"},
    "--scales": {"type": sizes, "help": "for the fractions skill score, in pixels: 5,20"},
    "--forecast": {"help": "someone else's forecasts, to score on the same windows"},
    "--start": {"help": "make a forecast from every time since this one, as 2020-10-31T08:00"},
    "--end": {"help": "and up to this one"},
    "--overwrite": {"action": "store_true", "help": "replace an earlier, unmodified forecast"},
    "--input": {"help": "the file or folder to read"},
    "--output": {"help": "the file or folder to write"},
    "--size": {"type": size, "help": "the frame size, as HEIGHTxWIDTH"},
    "--spectrum": {"help": "a text file of signal power from frequency 0 to pi, instead of the data's own"},
    "--distributed": {"action": "store_true", "help": "join the other processes of a Slurm or TPU pod job"},
    "--coordinator": {"help": "HOST:PORT of process 0, to join several processes by hand"},
    "--processes": {"type": int, "help": "with --coordinator: how many there are"},
    "--process-id": {"type": int, "help": "with --coordinator: this one's number, from 0"},
    "runs": {"nargs": "+", "metavar": "RUN", "help": "run folders"},
}
HOSTS = "--distributed --coordinator --processes --process-id"
# What each does, its required flags, and its optional ones.
COMMANDS = {
    "train": (
        "train a model; without --config, go on with the run's own settings",
        "--workdir",
        f"--config {HOSTS}",
    ),
    "eval": (
        "score a run and write a report",
        "--workdir",
        f"--data --horizon --step --thresholds --scales --forecast --output {HOSTS}",
    ),
    "predict": (
        "forecast to .nc, .zarr, .npy, .png, .gif, .mp4 or frames",
        "--workdir --input --output",
        "--horizon --step --start --end --overwrite",
    ),
    "inspect": ("print what is understood of the data", "--config", ""),
    "prepare": ("download a benchmark, or decode data once for large runs", "--config", "--output"),
    "import": ("turn a .pth or .ckpt of PFGNet, SimVP or TAU into a run", "--input --workdir", "--config"),
    "export": (
        "write a .jax artefact, or a .pth or .npz state_dict",
        "--workdir --output",
        "--horizon --step --size",
    ),
    "summary": ("count parameters and multiply-accumulates", "--config", "--size"),
    "analyze": ("look inside a trained model", "--workdir", "--data --step --spectrum --output"),
    "compare": ("lay runs side by side", "", "runs --output"),
}


def parse(argv: Sequence[str]) -> argparse.Namespace:
    """The flags, with `--config.KEY=VALUE` gathered under `overrides`."""
    parser = Parser(prog="pfg", description="Video prediction with PFGNet, FG-DFPN, SimVP and TAU.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    keys = {word.partition("=")[0] for word in argv if word.startswith(OVERRIDE)}
    for name, (purpose, required, optional) in COMMANDS.items():
        command = commands.add_parser(name, help=purpose, description=purpose)
        for flag in required.split():
            command.add_argument(flag, required=True, **FLAGS[flag])
        for flag in [*optional.split(), "--plugin"]:
            command.add_argument(flag, **FLAGS[flag])
        for key in keys if "--config" in required + optional else ():
            command.add_argument(key, dest=key, nargs="?", const="true", help=argparse.SUPPRESS)
    flags = parser.parse_args(argv)
    flags.overrides = {key.removeprefix(OVERRIDE): getattr(flags, key) for key in sorted(keys)}
    return flags
