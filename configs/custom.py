"""Your own data, with a model small enough to train in minutes on a CPU. docs/forecasting.md has its scores.

pfg train --config=custom --config.data.path=DATA --workdir=runs/mine
pfg train --config=custom:pfgnet --config.data.path=DATA --workdir=runs/mine

Any registered model can follow the colon.
"""

from ml_collections import ConfigDict

from pfg_jax.configs.base import QUICK_LAYER_SCALE, QUICK_OPTIMIZER, base_config
from pfg_jax.configs.fgdfpn_small import SMALL_MODEL

SMALL_SIMVP = {"width": 16, "stages": 4, "hidden": 64, "depth": 4}
SMALL_MODELS: dict[str, dict] = {
    "pfgnet": {"width": 16, "stages": 4, "depth": 4, "layer_scale": QUICK_LAYER_SCALE},
    "fgdfpn": SMALL_MODEL,
    "simvp": SMALL_SIMVP,
    "tau": SMALL_SIMVP,
}
# PFGCast works on a coarse grid, and needs room to see what is on its way.
PFGCAST: dict[str, dict] = {
    "data": {"crop": (512, 512)},
    "train": {
        "steps": None,
        "batch_size": None,
        "loss": "mse_mae",
        "val_every": 200,
        "checkpoint_every": 200,
    },
    "optimizer": {"learning_rate": 0.012},
}


def get_config(model: str = "pfgcast") -> ConfigDict:
    sections: dict[str, dict] = {
        "data": {"crop": (128, 128)},
        "train": {
            "steps": 1000,
            "batch_size": 4,
            "loss": "tau" if model == "tau" else "mse",
            "val_every": 250,
            "checkpoint_every": 250,
            "val_windows": None,
        },
        "optimizer": QUICK_OPTIMIZER,
    }
    if model == "pfgcast":
        sections = {name: values | PFGCAST[name] for name, values in sections.items()}
    return base_config(model, SMALL_MODELS.get(model), **sections)
