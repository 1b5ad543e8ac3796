"""A small FG-DFPN that learns in minutes on a CPU. docs/models.md has its scores.

pfg train --config=fgdfpn_small --config.data.path=VIDEOS --workdir=runs/small
pfg eval --workdir=runs/small --data=TEST_SEQUENCES
"""

from ml_collections import ConfigDict

from pfg_jax.configs.base import QUICK_OPTIMIZER, base_config

SMALL_MODEL = {
    "flow_widths": (32, 48, 64),
    "flow_blocks": 1,
    "feature_widths": (4,),
    "offset_widths": (8,),
    "head_widths": (8,),
    "magnitudes": (2.0,),
    "blocks": 1,
    "groups": 1,
    "residual": True,
}


def get_config() -> ConfigDict:
    return base_config(
        "fgdfpn",
        model=SMALL_MODEL,
        data={
            "out_frames": 1,
            "grey": True,
            "scaling": "symmetric",
            "crop": (48, 48),
            "flips": True,
            "reverse": True,
        },
        train={"steps": 7000, "batch_size": 8, "loss": "charbonnier", "val_every": 3500, "val_windows": 64},
        optimizer=QUICK_OPTIMIZER,
        eval={"per_sequence": True},
    )
