"""PFGNet on TaxiBJ. The paper: mse_frame 0.2881, mae_frame 14.75, ssim_published 0.9857.

pfg prepare --config=pfgnet_taxibj
pfg train --config=pfgnet_taxibj --workdir=runs/taxibj
"""

from ml_collections import ConfigDict

from pfg_jax.configs.base import base_config


def get_config() -> ConfigDict:
    return base_config(
        "pfgnet",
        model={"width": 32, "stages": 2, "depth": 8, "drop_path": 0.1},
        data={"name": "taxibj", "scaling": "unit"},
        train={"epochs": 50, "batch_size": 16},
        optimizer={"learning_rate": 2e-3, "schedule": "cosine", "warmup_epochs": 5},
        eval={"paper": "taxibj"},
    )
