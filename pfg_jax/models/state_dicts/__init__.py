"""Weights to and from the state_dicts of the PFGNet authors' model and of OpenSTL's SimVP and TAU."""

import re
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from pfg_jax.errors import InputError
from pfg_jax.models.pfgnet.gating import Gating
from pfg_jax.models.pfgnet.model import PFGNet
from pfg_jax.models.simvp.model import TAU, SimVP
from pfg_jax.models.state_dicts.links import links
from pfg_jax.models.weights import Variables

Released = PFGNet | SimVP
INPUT_KERNEL = "enc.enc.0.conv.conv.weight"
PFGNET_NORM, SIMVP_NORM = "hid.cel.norm.weight", "hid.enc.{}.block.norm1.weight"
COUNTER = "num_batches_tracked"  # PyTorch's BatchNorm keeps it, but at a fixed momentum never reads it.


def _translator_channels(variables: Variables) -> int:
    params = variables["params"]
    return len((params["msinit"]["norm"] if "msinit" in params else params["layer_0"]["mlp_norm"])["scale"])


def to_torch(model: Released, variables: Variables) -> dict[str, np.ndarray]:
    """The weights under the authors' names and in PyTorch's layouts.

    Args:
        model: A `PFGNet`, `SimVP` or `TAU`, without options that the authors' model lacks.
        variables: Its variables. Running statistics are written if they are among them.
    """
    if not isinstance(model, Released):
        raise InputError("only PFGNet, SimVP and TAU have a released PyTorch model to export weights to")
    released: dict[str, Any] = {"residual": False, "target_channels": None}
    if isinstance(model, PFGNet):
        released |= {"msinit": True, "gating": Gating(scales=model.gating.scales)}
    if changed := [name for name, value in released.items() if getattr(model, name) != value]:
        raise InputError(
            f"the authors' model cannot hold these weights: it has no {', '.join(changed)} option"
        )
    arrays, state_dict = flatten_dict(dict(variables), sep="/"), {}
    for link in links(model, _translator_channels(variables)):
        if link.collection in variables:
            stacked = np.concatenate([arrays[f"{link.collection}/{name}"] for name in link.ours])
            expanded = stacked.reshape(stacked.shape + (1,) * (link.rank - stacked.ndim))
            state_dict[link.theirs] = np.ascontiguousarray(expanded.transpose(*np.argsort(link.order)))
    norms = [name.removesuffix("running_var") for name in state_dict if name.endswith("running_var")]
    return state_dict | {norm + COUNTER: np.zeros((), np.int64) for norm in norms}


def input_shape(variables: Variables) -> tuple[int, int]:
    """The frames and channels that imported weights take."""
    _, _, channels, width = variables["params"]["encoder_0"]["kernel"].shape
    return _translator_channels(variables) // width, channels


def _infer_model(arrays: Mapping[str, np.ndarray]) -> tuple[Released, int]:
    """The model, and the channels that go into its translator."""

    def count(pattern: str) -> int:
        return max((int(found[1]) + 1 for name in arrays if (found := re.match(pattern, name))), default=0)

    def length(name: str, rank: int = 1) -> int:
        if name not in arrays or arrays[name].ndim != rank:
            raise InputError(f"these are not PFGNet's, SimVP's or TAU's weights: no {name} has {rank} axes")
        return len(arrays[name])

    width, stages = length(INPUT_KERNEL, 4), count(r"enc\.enc\.(\d+)")
    if depth := count(r"hid\.enc\.(\d+)"):
        kind = TAU if any(".fc.0." in name for name in arrays) else SimVP
        channels, hidden = (length(SIMVP_NORM.format(layer)) for layer in (0, 1))
        return kind(width, stages, hidden, depth, drop_path=None, dtype="float32"), channels
    branches = range(count(r"hid\.blocks\.0\.tm\.branches\.(\d+)"))
    kernels = (f"hid.blocks.0.tm.branches.{i}.dw_h.weight" for i in branches)
    gating = Gating(tuple(arrays[name].shape[-1] for name in kernels if name in arrays) or Gating.scales)
    depth = count(r"hid\.blocks\.(\d+)")
    return PFGNet(width, stages, depth, gating=gating, dtype="float32"), length(PFGNET_NORM)


def _check_fit(arrays: Mapping[str, np.ndarray], model: Released, channels: int) -> None:
    past = jnp.zeros((1, max(channels // model.width, 1), 4, 4, arrays[INPUT_KERNEL].shape[1]))
    abstract = jax.eval_shape(model.init, jax.random.key(0), past)
    expected = to_torch(model, jax.tree.map(lambda x: np.empty(x.shape, bool), abstract))
    problems = {
        "missing": [name for name in expected if name not in arrays and not name.endswith(COUNTER)],
        "unexpected": [name for name in arrays if name not in expected],
        "wrong shape": [
            name for name in expected if name in arrays and arrays[name].shape != expected[name].shape
        ],
        "not finite": [name for name, value in arrays.items() if not np.isfinite(value).all()],
    }
    if any(problems.values()):
        listed = "; ".join(f"{kind}: {', '.join(names)}" for kind, names in problems.items() if names)
        raise InputError(f"the weights do not fit {type(model).__name__}; {listed}")


def from_torch(state_dict: Mapping[str, Any]) -> tuple[Released, Variables]:
    """The model, in float32 and without DropPath, and its variables. Sizes are read from the shapes.

    Args:
        state_dict: The arrays or CPU tensors of the authors' PFGNet, or of OpenSTL's SimVP (gSTA) or TAU.
    """
    # Lightning prefixes "model.", DataParallel "module." and torch.compile "_orig_mod.".
    arrays = {
        re.sub(r"^((model|module|_orig_mod)\.)+", "", name): np.asarray(value, np.float32)
        for name, value in state_dict.items()
    }
    if len(arrays) != len(state_dict):
        raise InputError("the weights hold some names twice, under different prefixes")
    model, channels = _infer_model(arrays)
    _check_fit(arrays, model, channels)
    variables = {}
    for link in links(model, channels):
        ordered = arrays[link.theirs].transpose(link.order)
        parts = np.split(ordered.reshape(ordered.shape[: len(link.axes)]), len(link.ours))
        for name, part in zip(link.ours, parts, strict=True):
            variables[f"{link.collection}/{name}"] = jnp.asarray(part)
    return model, unflatten_dict(variables, sep="/")


def reverse_channels(state_dict: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The same model for frames whose channels are in the opposite order, as BGR is to RGB."""
    axes = {INPUT_KERNEL: 1, "dec.readout.weight": 0, "dec.readout.bias": 0}
    return {
        name: np.flip(value, axes[name]).copy() if name in axes else value
        for name, value in state_dict.items()
    }
