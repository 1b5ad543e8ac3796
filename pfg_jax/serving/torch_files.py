"""Files of weights under their authors' names: making a run from one, and writing one from a run."""

import dataclasses
import pickle
import zipfile
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from pfg_jax.config.models import MODELS, model_values
from pfg_jax.config.options import Options
from pfg_jax.data.info import info_without_data
from pfg_jax.data.sources import source_of
from pfg_jax.errors import InputError
from pfg_jax.models.state_dicts import from_torch, input_shape, reverse_channels, to_torch
from pfg_jax.models.weights import Variables
from pfg_jax.runs.checkpoints import named_arrays
from pfg_jax.runs.folder import Run, locked
from pfg_jax.runs.storage import located

# The network takes any size; without a benchmark to name one, this only gives its examples a shape.
ANY_FRAME_SIZE = (64, 64)

SAFE_TORCH = "2.10"  # CVE-2026-24747


def _torch() -> ModuleType:
    try:
        import torch
    except ImportError as error:
        raise InputError('PyTorch files need the torch extra: pip install ".[torch]"') from error
    return torch


def _read(path: Path) -> Mapping[str, Any]:
    if not path.is_file():
        raise InputError(f"{path}: does not exist, or is not a file")
    try:
        if path.suffix.lower() == ".npz":
            return dict(np.load(path, allow_pickle=False))
        torch = _torch()
        if torch.__version__ < SAFE_TORCH:  # Its version compares as one, and not as text.
            raise InputError(
                f"{path}: torch before {SAFE_TORCH} can be made to run a file's code; upgrade it"
            )
        loaded = torch.load(path, map_location="cpu", weights_only=True)
    except InputError:
        raise
    except (
        pickle.UnpicklingError,
        zipfile.BadZipFile,
        RuntimeError,
        EOFError,
        ValueError,
        KeyError,
        IndexError,
        OSError,
    ) as error:
        if "GLOBAL" not in str(error):
            raise InputError(f"{path}: is damaged, or is not a file of weights") from error
        raise InputError(
            f"{path}: holds Python objects beside the weights, and loading those can run code. "
            "If you trust it, save the bare weights where it was made: "
            "torch.save(torch.load(FILE, 'cpu', weights_only=False)['state_dict'], 'weights.pth')"
        ) from error
    weights = loaded.get("state_dict", loaded) if isinstance(loaded, Mapping) else None
    if not isinstance(weights, Mapping):
        raise InputError(f"{path}: holds no state_dict")
    if others := [str(name) for name, value in weights.items() if not torch.is_tensor(value)]:
        raise InputError(f"{path}: is not a state_dict; these are not tensors: {', '.join(others)}")
    return {name: value.detach().float().numpy() for name, value in weights.items()}


def _in_channel_order(state_dict: dict[str, np.ndarray], options: Options) -> dict[str, np.ndarray]:
    """OpenSTL feeds Human3.6M as BGR, and we read RGB."""
    return reverse_channels(state_dict) if options.data.name == "human" else state_dict


def import_weights(source: str | Path, workdir: str | Path, options: Options) -> str:
    """Makes a run folder whose model comes from the weights, and whose data and scoring from `options`."""
    source, path = Path(source).expanduser(), located(workdir)
    weights = _read(source)
    try:
        model, variables = from_torch(_in_channel_order(to_torch(*from_torch(weights)), options))
    except InputError as error:
        raise InputError(f"{source}: {error}") from error
    frames, channels = input_shape(variables)
    data, shape = options.data, source_of(options.data).frame_shape
    if shape is None:
        data, shape = (
            dataclasses.replace(data, in_frames=frames, out_frames=frames, crop=None),
            (*ANY_FRAME_SIZE, channels),
        )
    elif (frames, channels) != (data.in_frames, shape[2]):
        raise InputError(
            f"{source}: takes {frames} frames of {channels} channel(s), "
            f"but {data.name} has {data.in_frames} of {shape[2]}"
        )
    name = next(name for name, kind in MODELS.built_in.items() if type(model) is kind)
    options = dataclasses.replace(options, data=data, model=model_values(name, model)).with_absolute_paths()
    run = Run(path, options.settled(shape), info_without_data(data, shape), imported=True)
    with locked(path, must_be_new=True):
        run.write()
        run.checkpoints.remove_incomplete()
        run.checkpoints.save(0, {"weights": {k: np.asarray(v) for k, v in named_arrays(variables).items()}})
    return (
        f"imported {type(model).__name__} for {frames} frames of {channels} channel(s), in 0..1, into {path}"
    )


def write_state_dict(run: Run, variables: Variables, path: Path) -> None:
    state_dict: Any = _in_channel_order(to_torch(run.pipeline.model, variables), run.options)  # type: ignore[arg-type]
    with path.open("wb") as file:
        if path.suffix.lower() == ".npz":
            np.savez(file, **state_dict)
        else:
            _torch().save({name: _torch().tensor(value) for name, value in state_dict.items()}, file)
