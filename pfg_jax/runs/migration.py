"""Reading what earlier formats wrote.

In format 1 a checkpoint's weights had no collection before their names, its optimiser state lay under
optax's positional paths, and FG-DFPN's layers were numbered in the order in which they were made.
Until format 3, `data.json` had one range for all channels, and nothing on what the frames mean.
"""

import re
from collections.abc import Mapping
from typing import Any

from pfg_jax.runs.checkpoints import Arrays

MOMENT = re.compile(r"opt_state\..*?\.(mu|nu)\.(.+)")
BRANCH_LAYERS = {"Conv_0": "input", "Conv_1": "spatial", "Conv_2": "output"}


def _fgdfpn_layers(model: Mapping[str, Any]) -> dict[str, list[str]]:
    """Each part's layers, in the order in which format 1 made them."""
    flow_levels, levels = len(model["flow_widths"]), len(model["feature_widths"])

    def down(count: int) -> list[str]:
        return [f"down_{level}" for level in range(count)]

    def up(count: int, *kinds: str) -> list[str]:
        return [f"{kind}_{level}" for level in reversed(range(count)) for kind in kinds]

    return {
        "flow": [*down(flow_levels), "bottom", *up(flow_levels - 1, "up", "merge"), "output"],
        "features": down(levels),
        "offset_predictor": [*down(levels), "bottom", *up(levels, "up", "output", "head", "merge")],
        "reconstruct": ["bottom", *up(levels - 1, "up", "merge"), "output"],
    }


def _fgdfpn_name(name: str, layers: Mapping[str, list[str]]) -> str:
    part, *path, weight = name.split(".")
    if part not in layers:
        return name
    number = int(path[0].rpartition("_")[2])
    if len(path) == 1:
        return f"{part}.{[layer for layer in layers[part] if layer != 'bottom'][number]}.{weight}"
    with_blocks = [layer for layer in layers[part] if not layer.startswith(("up", "output"))]
    return f"{part}.{with_blocks[number]}_{path[1]}.{BRANCH_LAYERS[path[2]]}.{weight}"


def from_format_1(arrays: Arrays, item: str, model: Mapping[str, Any]) -> Arrays:
    """A checkpoint's "weights" or "training" under today's names. `model` is the run's config section."""

    def renamed(name: str) -> str:
        return _fgdfpn_name(name, _fgdfpn_layers(model)) if model["name"] == "fgdfpn" else name

    if item == "weights":
        return {f"params.{renamed(name)}": array for name, array in arrays.items()}
    moments = {found: array for name, array in arrays.items() if (found := MOMENT.fullmatch(name))}
    kept = {name: arrays[name] for name in ("step", "key_data")}
    return kept | {f"optimizer.{found[1]}.{renamed(found[2])}": array for found, array in moments.items()}


def with_channels(data: dict[str, Any]) -> dict[str, Any]:
    """`data.json` as it is written today."""
    if "range" not in data:
        return data
    ranges = [data["range"]] * data["frame_shape"][2]
    is_benchmark = data.get("bytes_to_unit")
    added = {"ranges": ranges, "real": [] if is_benchmark else ranges, "meaning": None}
    return {name: value for name, value in data.items() if name != "range"} | added
