"""TAU on TaxiBJ. The PFGNet paper gives it mse_frame 0.3108.

pfg train --config=tau_taxibj --workdir=runs/tau_taxibj
"""

from ml_collections import ConfigDict

from pfg_jax.configs import simvp_taxibj
from pfg_jax.configs.base import with_model


def get_config() -> ConfigDict:
    config = with_model(simvp_taxibj.get_config(), "tau", **simvp_taxibj.SIZES)
    config.train.loss = "tau"
    return config
