"""PFGNet on Moving MNIST. The paper: mse_frame 15.2, ssim_published 0.967 (27.61 after 100 epochs).

pfg train --config=pfgnet_mmnist --workdir=runs/mmnist
"""

from ml_collections import ConfigDict

from pfg_jax.configs.base import base_config


def get_config() -> ConfigDict:
    return base_config(
        "pfgnet",
        data={"name": "moving_mnist", "in_frames": 10, "out_frames": 10, "scaling": "unit"},
        train={"epochs": 2000, "batch_size": 16, "val_every": 2500, "checkpoint_every": 2500},
        optimizer={"learning_rate": 1e-3, "schedule": "onecycle"},
        eval={"paper": "mmnist"},
    )
