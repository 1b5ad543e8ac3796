"""PFGNet on KTH, 10 frames in and 20 out. The paper: ssim_published 0.911, psnr_published 34.10.

pfg prepare --config=pfgnet_kth20
pfg train --config=pfgnet_kth20 --workdir=runs/kth20
"""

from ml_collections import ConfigDict

from pfg_jax.configs.base import base_config


def get_config() -> ConfigDict:
    return base_config(
        "pfgnet",
        model={"stages": 2, "depth": 6, "drop_path": 0.1},
        data={"name": "kth", "in_frames": 10, "out_frames": 20, "scaling": "unit"},
        train={"epochs": 100, "batch_size": 8},
        optimizer={"learning_rate": 2e-4, "schedule": "onecycle"},
        eval={"paper": "kth20"},
    )
