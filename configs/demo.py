"""A small PFGNet on digits that the package draws itself: no download, and minutes on a laptop.

pfg train --config=demo --workdir=runs/demo
"""

from ml_collections import ConfigDict

from pfg_jax.configs.base import QUICK_LAYER_SCALE, QUICK_OPTIMIZER, base_config


def get_config() -> ConfigDict:
    return base_config(
        "pfgnet",
        model={
            "width": 16,
            "stages": 4,
            "depth": 3,
            "layer_scale": QUICK_LAYER_SCALE,
            "gating": ConfigDict({"scales": (5, 9, 15)}),
        },
        data={"name": "drawn_digits", "scaling": "unit"},
        train={"steps": 3000, "batch_size": 8, "val_every": 1000, "checkpoint_every": 500},
        optimizer=QUICK_OPTIMIZER | {"learning_rate": 1e-2},
    )
