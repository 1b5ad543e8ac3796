"""A training state as a checkpoint's named arrays, and back.

"weights" holds the variables that forecast. "training" holds the step, the random key, the optimiser's
moments and, if the weights are averaged, the variables that the optimiser moves. Nothing in the names
depends on how optax nests its states.
"""

from pathlib import Path
from typing import Any

import jax
import numpy as np

from pfg_jax.forecasting.contract import collections_of
from pfg_jax.runs.checkpoints import Arrays, name_of, named_arrays, shaped_like
from pfg_jax.training.steps import TrainState

MOMENTS = ("mu", "nu")


def _moment_name(path: tuple[Any, ...]) -> str | None:
    fields = [getattr(key, "name", None) for key in path]
    start = next((i for i, field in enumerate(fields) if field in MOMENTS), None)
    return None if start is None else name_of(path[start:])


def _training(state: TrainState) -> dict[str, Any]:
    leaves = jax.tree.leaves_with_path(state.opt_state)
    moments = {name: leaf for path, leaf in leaves if (name := _moment_name(path))}
    latest = None if state.average is None else state.latest_variables
    return {"step": state.step, "key_data": state.key_data, "optimizer": moments, "latest": latest}


def checkpoint_items(state: TrainState) -> dict[str, Arrays]:
    return {"weights": named_arrays(state.variables), "training": named_arrays(_training(state))}


def restored(fresh: TrainState, training: Arrays, source: Path) -> TrainState:
    """`fresh` is a state at step 0 that was made from the checkpoint's weights."""
    saved = shaped_like(_training(fresh), training, source)

    def leaf(path: tuple[Any, ...], initial: Any) -> Any:
        if name := _moment_name(path):
            return saved["optimizer"][name]
        # All else is a count of steps, a constant, or worked out from the count in every step.
        return (
            np.asarray(saved["step"], initial.dtype) if getattr(path[-1], "name", "") == "count" else initial
        )

    state = fresh.replace(
        step=saved["step"],
        key_data=saved["key_data"],
        opt_state=jax.tree.map_with_path(leaf, fresh.opt_state),
    )
    latest = saved["latest"]
    return (
        state
        if latest is None
        else state.replace(params=latest["params"], collections=collections_of(latest))
    )
