"""SimVP on TaxiBJ. The PFGNet paper gives it mse_frame 0.3246.

pfg train --config=simvp_taxibj --workdir=runs/simvp_taxibj
"""

from ml_collections import ConfigDict

from pfg_jax.configs import pfgnet_taxibj
from pfg_jax.configs.base import with_model

SIZES = {"width": 32, "stages": 2, "hidden": 256, "depth": 8, "drop_path": 0.1}


def get_config() -> ConfigDict:
    config = with_model(pfgnet_taxibj.get_config(), "simvp", **SIZES)
    config.optimizer.learning_rate = 5e-4
    return config
