"""SimVP on Moving MNIST, for as long as PFGNet's preset trains. Its score has not been measured.

pfg train --config=simvp_mmnist --workdir=runs/simvp_mmnist
"""

from ml_collections import ConfigDict

from pfg_jax.configs import pfgnet_mmnist
from pfg_jax.configs.base import with_model


def get_config() -> ConfigDict:
    return with_model(pfgnet_mmnist.get_config(), "simvp")
