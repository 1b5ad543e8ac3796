"""Every setting at its default, and the recipe that the quick presets share."""

from typing import Any

from ml_collections import ConfigDict

from pfg_jax.config import settings
from pfg_jax.config.models import model_section
from pfg_jax.config.options import SECTIONS


def base_config(
    model_name: str, model: dict[str, Any] | None = None, **sections: dict[str, Any]
) -> ConfigDict:
    """A whole config. Give `model`, `data`, `train`, `optimizer` and `eval` only what differs."""
    config = ConfigDict({"seed": 0, "model": model_section(model_name, **(model or {}))})
    for name, kind in SECTIONS.items():
        config[name] = settings.section(kind, **sections.pop(name, {}))
    for name in sections:
        raise settings.unknown_key(name, SECTIONS)
    return config.lock()


def with_model(config: ConfigDict, model_name: str, /, **model: Any) -> ConfigDict:
    """The same data and recipe for another model."""
    others = {name: section for name, section in config.items() if name != "model"}
    return ConfigDict({**others, "model": model_section(model_name, **model)}).lock()


# Muon on the matrices reaches a given loss in far fewer steps than Adam; clipping guards the high rate.
QUICK_OPTIMIZER = {"name": "muon", "learning_rate": 4e-3, "weight_decay": 0.02, "clip_norm": 1.0}
# At the paper's 1e-6 the blocks stay silent for the first thousands of steps.
QUICK_LAYER_SCALE = 0.1
