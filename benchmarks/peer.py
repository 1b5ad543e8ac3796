"""The PyTorch set-ups that we time, and the check that they compute what we do."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

import pfg_jax as pfg
from benchmarks import torch_fgdfpn, torch_pfgnet, torch_simvp
from benchmarks.rows import ModelRow
from benchmarks.timing import Workload
from pfg_jax.models.state_dicts import input_shape
from pfg_jax.models.weights import Variables
from pfg_jax.runs.folder import Run

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
TOLERANCE = 1e-4
GPU_STEPS_PER_CALL = 4  # So that the host runs ahead of the device, as in a training loop.


class Configuration(NamedTuple):
    mode: str  # "eager", "channels last" or "compiled".
    bfloat16: bool

    def __str__(self) -> str:
        return f"torch {self.mode}" + (", bfloat16" if self.bfloat16 else "")


def network(model: Any, variables: Any) -> nn.Module:
    if isinstance(model, pfg.FGDFPN):
        return torch_fgdfpn.FGDFPN(variables["params"]).to(DEVICE)
    frames, channels = input_shape(variables)
    translator: nn.Module
    if isinstance(model, pfg.SimVP):
        translator = torch_simvp.Translator(
            frames * model.width, model.hidden, model.depth, isinstance(model, pfg.TAU)
        )
    else:
        translator = torch_pfgnet.Translator(frames * model.width, model.depth)
    peer = torch_pfgnet.Predictor(channels, model.width, model.stages, translator)
    peer.load_state_dict({name: torch.tensor(x) for name, x in pfg.to_torch(model, variables).items()})
    return peer.to(DEVICE)


def channels_first(x: np.ndarray) -> Tensor:
    return torch.tensor(np.moveaxis(x, -1, -3).copy(), device=DEVICE)


def _evaluate_in_float32(function: Callable[[], Tensor]) -> np.ndarray:
    """Returns the result with channels last."""
    with torch.no_grad(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        return np.moveaxis(function().cpu().numpy(), -3, -1)


def compute_forecast(run: Run, variables: Variables, clips: np.ndarray) -> np.ndarray:
    net = network(run.pipeline.model, variables).eval()
    past = channels_first(clips[:, : run.options.data.in_frames])
    return _evaluate_in_float32(lambda: net(past, run.options.data.out_frames))


def check_agreement(ours: Any, theirs: Callable[[], Tensor]) -> float:
    """Returns the relative L2 difference, and raises if it is too large for the times to be comparable."""
    expected = _evaluate_in_float32(theirs)
    difference = float(np.linalg.norm(np.asarray(ours) - expected) / np.linalg.norm(expected))
    if not difference <= TOLERANCE:
        raise AssertionError(f"PyTorch's output differs from ours by {difference:.2g}")
    return difference


def make_synchronous(call: Callable[[], Any], repetitions: int = 1) -> Workload:
    def repeat() -> None:
        for _ in range(repetitions):
            call()
        getattr(torch, DEVICE).synchronize()

    # CUDA graphs are recorded on the second and third call.
    return Workload(repeat, repetitions, warm_up_calls=-(-3 // repetitions) if DEVICE == "cuda" else 1)


def has_bfloat16() -> bool:
    """Returns whether the device has bfloat16 matrix instructions."""
    capabilities = torch.cpu.get_capabilities()
    return DEVICE == "cuda" or any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))


def list_configurations(with_compiled: bool) -> list[Configuration]:
    """On a GPU, float32 is timed only in eager mode."""
    precisions = [True] if DEVICE == "cuda" else [False, True] if has_bfloat16() else [False]
    modes = ["channels last", "compiled"] if with_compiled else ["channels last"]
    return [
        Configuration("eager", False),
        *(Configuration(mode, each) for each in precisions for mode in modes),
    ]


def make_workload(
    configuration: Configuration, row: ModelRow, run: Run, variables: Variables, clips: np.ndarray
) -> Workload:
    """Returns the row's training step or forecast in PyTorch."""
    torch.backends.cudnn.benchmark = True
    net: Any = network(run.pipeline.model, variables).train(row.trains)
    past, future = map(channels_first, np.split(clips, [run.options.data.in_frames], 1))
    if configuration.mode == "channels last":
        net = net.to(memory_format=torch.channels_last)
    if configuration.mode == "compiled":
        net = torch.compile(net, mode="reduce-overhead" if DEVICE == "cuda" else None)

    def forecast() -> Tensor:
        with (
            torch.set_grad_enabled(row.trains),
            torch.autocast(DEVICE, torch.bfloat16, configuration.bfloat16),
        ):
            return net(past, future.shape[1])

    if not row.trains:
        return make_synchronous(forecast)
    optimizer = torch.optim.Adam(net.parameters(), 1e-5, fused=True)
    loss = torch_simvp.tau_loss if run.options.train.loss == "tau" else nn.functional.mse_loss

    def step() -> None:
        optimizer.zero_grad()
        loss(forecast().float(), future).backward()
        optimizer.step()

    return make_synchronous(step, GPU_STEPS_PER_CALL if DEVICE == "cuda" else 1)
