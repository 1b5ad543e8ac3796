"""FG-DFPN, reconstructed, with the paper's recipe. The paper's 32.09 dB has not been reproduced here.

pfg train --config=fgdfpn_vimeo --config.data.path=DATA --workdir=runs/vimeo
pfg eval --workdir=runs/vimeo --data=MPEG_SEQUENCES
"""

from ml_collections import ConfigDict

from pfg_jax.configs.base import base_config


def get_config() -> ConfigDict:
    return base_config(
        "fgdfpn",
        data={"name": "vimeo", "out_frames": 1, "grey": True, "crop": (96, 96), "scaling": "symmetric"},
        train={
            "steps": 500_000,
            "batch_size": 8,
            "loss": "charbonnier",
            "val_every": 5000,
            "checkpoint_every": 5000,
            "val_windows": 256,
        },
        optimizer={"learning_rate": 1e-4, "schedule": "halving", "halve_every": 100_000},
        eval={"per_sequence": True, "paper": "mpeg"},
    )
