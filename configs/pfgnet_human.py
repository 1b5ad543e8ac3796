"""PFGNet on Human3.6M. The paper: mse_frame 111.3, mae_frame 1392.4, ssim_published 0.9838.

pfg train --config=pfgnet_human --config.data.path=DATA --workdir=runs/human
"""

from ml_collections import ConfigDict

from pfg_jax.configs.base import base_config


def get_config() -> ConfigDict:
    return base_config(
        "pfgnet",
        model={"drop_path": 0.1},
        data={"name": "human", "scaling": "unit"},
        train={"epochs": 50, "batch_size": 10, "val_every": 2500, "checkpoint_every": 2500},
        optimizer={"learning_rate": 1.5e-3, "schedule": "cosine"},
        eval={"paper": "human"},
    )
