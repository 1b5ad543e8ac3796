"""Times rows beside every PyTorch set-up, with the same weights and in the same process."""

from pathlib import Path

import jax
import torch
import torchvision

import pfg_jax as pfg
from benchmarks import peer, timing
from benchmarks.chart import OURS, write_chart
from benchmarks.rows import ROWS, ModelRow, OperatorRow, per_pixel_against_twin
from pfg_jax.ops.backend import on_cpu
from pfg_jax.ops.kernels import Implementation
from pfg_jax.reporting.tables import Table
from pfg_jax.sharding import Devices

SECONDS_PER_CONFIGURATION = 10
Times = dict[str, float]  # Milliseconds by configuration.


def _model_times(row: ModelRow, compiled: bool, implementation: Implementation) -> Times:
    run = row.run(implementation)
    model = run.pipeline.model
    variables = timing.perturbed_variables(run)
    clips = row.make_clips(run)
    past = clips[:1, : run.options.data.in_frames]
    horizon = run.options.data.out_frames
    output = pfg.rollout(row.run("xla", "float32").pipeline.model, variables, past, horizon)
    peer.check_agreement(
        output, lambda: peer.network(model, variables).eval()(peer.channels_first(past), horizon)
    )
    torch.compiler.reset()
    workloads = {
        str(configuration): peer.make_workload(configuration, row, run, variables, clips)
        for configuration in peer.list_configurations(compiled)
    }
    workloads[OURS] = row.make_workload(run, variables)
    if on_cpu() and peer.has_bfloat16():
        workloads[f"{OURS}, bfloat16"] = row.make_workload(row.run(implementation, "bfloat16"), variables)
    return timing.measure_in_turns(workloads, SECONDS_PER_CONFIGURATION)


def _operator_times(row: OperatorRow, implementation: Implementation) -> Times:
    x, offsets, kernel, mask = (timing.random_frames(*shape) for shape in row.shapes)
    arrays = [x, 8 * offsets - 4, kernel - 0.5, mask]
    tensors = [peer.channels_first(array) for array in arrays]
    tensors[2] = torch.tensor(arrays[2].transpose(3, 2, 0, 1).copy(), device=peer.DEVICE)
    inputs, call = jax.device_put(arrays), timing.operator_call(row.backward, implementation)

    def forward() -> torch.Tensor:
        return torchvision.ops.deform_conv2d(*tensors[:3], padding=1, mask=tensors[3])

    peer.check_agreement(timing.operator_call(False, implementation)(inputs), forward)
    tensors = [tensor.requires_grad_(row.backward) for tensor in tensors]
    theirs = (lambda: torch.autograd.grad(forward().square().sum(), tensors)) if row.backward else forward
    ours = timing.Workload(lambda: jax.block_until_ready(call(inputs)))
    return timing.measure_in_turns({"torch eager": peer.make_synchronous(theirs), OURS: ours})


def compare(names: list[str], compiled: bool, implementation: Implementation, chart: Path | None) -> None:
    if (jax.default_backend() == "cpu") != (peer.DEVICE == "cpu"):
        raise SystemExit(f"JAX runs on {jax.default_backend()} but PyTorch on {peer.DEVICE}")
    print(f"{Devices.for_batch()}; jax {jax.__version__}, torch {torch.__version__}; median milliseconds")
    times: dict[str, dict[str, float]] = {}
    our_best: dict[str, float] = {}
    ratios: dict[str, str] = {}
    for name in names:
        row = ROWS[name]
        times[name] = (
            _model_times(row, compiled, implementation)
            if isinstance(row, ModelRow)
            else _operator_times(row, implementation)
        )
        our_best[name] = min(value for key, value in times[name].items() if key.startswith(OURS))
        torch_best = min(value for key, value in times[name].items() if not key.startswith(OURS))
        ratios[name] = f"{torch_best / our_best[name]:.2f}x"
        print(f"{name}: {our_best[name]:.4g} against {torch_best:.4g}", flush=True)
    columns = list(dict.fromkeys(column for row_times in times.values() for column in row_times))
    rows: list[list] = [
        [name, *map(times[name].get, columns), ratios[name], per_pixel_against_twin(name, our_best)]
        for name in names
    ]
    print(Table(["work", *columns, "against the best", "a pixel, to its twin"], rows).terminal())
    if chart:
        write_chart(chart, times, str(Devices.for_batch()))
