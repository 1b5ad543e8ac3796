"""Writing a run's model for use without this package."""

import dataclasses
import os
from pathlib import Path

import jax
import jax.numpy as jnp
from jax import Array, lax

from pfg_jax.data.sources import source_of
from pfg_jax.errors import InputError
from pfg_jax.forecasting.contract import compute_type
from pfg_jax.limits import VALUES_AT_ONCE, at_most
from pfg_jax.models.pfgcast.model import PFGCast
from pfg_jax.models.weights import Variables
from pfg_jax.ops.kernels import disable_kernels
from pfg_jax.runs.folder import Run
from pfg_jax.serving.torch_files import write_state_dict
from pfg_jax.staging import staged

PLATFORMS = ("cpu", "cuda", "tpu")


def _frame_size(run: Run) -> tuple[int, ...]:
    if run.info.mean_frame is not None:
        return run.info.mean_frame.shape[:2]
    if run.info.cropped or (run.imported and source_of(run.options.data).frame_shape is None):
        raise InputError(f"{run.path}: has no single frame size; give one with --size=HEIGHTxWIDTH")
    return run.info.frame_shape[:2]


def exported_forecast(
    run: Run, variables: Variables, horizon: int, size: tuple[int, ...]
) -> jax.export.Exported:
    """Takes float32 [any batch, time, height, width, channels] in units, with scaling and tiling inside."""
    model = run.pipeline.model
    if compute_type(model) is not None or isinstance(
        model, PFGCast
    ):  # So that it gives one answer everywhere.
        model = model.clone(dtype=model.dtype or "float32")
    pipeline, variables = dataclasses.replace(run.pipeline, model=model), jax.tree.map(jnp.asarray, variables)

    def one(frames: Array) -> Array:
        past = frames[:, : pipeline.in_frames]
        return pipeline.where_seen(
            pipeline.forecast(variables, past, horizon, pipeline.ahead(frames, horizon)), past
        )

    def forecast(frames: Array) -> Array:
        return lax.map(lambda clip: one(clip[None])[0], frames)

    # Its name is the one text that an artefact keeps, and that shows even where it does not load.
    forecast.__name__ = f"forecast_exported_by_jax_{jax.__version__}"
    at_most(horizon * size[0] * size[1], VALUES_AT_ONCE, "the number of pixels in this forecast")
    count = pipeline.in_frames + horizon * bool(pipeline.known_channels)
    shape = (*jax.export.symbolic_shape("batch"), count, *size, run.info.frame_shape[2])
    with disable_kernels():  # They would tie the artefact to this package.
        return jax.export.export(jax.jit(forecast), platforms=PLATFORMS)(
            jax.ShapeDtypeStruct(shape, jnp.float32)
        )


def export(
    workdir: str | Path,
    output: str | Path,
    *,
    horizon: int | None = None,
    step: int | None = None,
    size: tuple[int, int] | None = None,
) -> str:
    """Writes a `jax.export` artefact (.jax), or the weights under their authors' names (.pth, .npz)."""
    run, target = Run.open(workdir), Path(output).expanduser()
    kind = target.suffix.lower()
    if kind not in (".jax", ".pth", ".pt", ".npz"):
        raise InputError(f"{target}: an export is written as .jax, .pth or .npz")
    if os.path.lexists(target):
        raise InputError(f"{target}: already exists; remove it, or choose another --output")
    variables = run.chosen(step)[1]
    with staged(target) as partial:
        if kind != ".jax":
            write_state_dict(run, variables, partial)
            return (
                f"wrote {target}; the model takes (value - {list(run.info.offset)}) / {list(run.info.scale)}"
            )
        horizon = run.pipeline.checked_horizon(horizon)
        exported = exported_forecast(run, variables, horizon, size or _frame_size(run))
        partial.write_bytes(exported.serialize())
    given, result = exported.in_avals[0].str_short(), exported.out_avals[0].str_short()
    return f"wrote {target} with jax {jax.__version__}: {given} to {result}"
