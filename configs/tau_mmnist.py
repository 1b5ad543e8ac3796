"""TAU on Moving MNIST. The PFGNet paper gives it mse_frame 19.8.

pfg train --config=tau_mmnist --workdir=runs/tau_mmnist
"""

from ml_collections import ConfigDict

from pfg_jax.configs import pfgnet_mmnist
from pfg_jax.configs.base import with_model


def get_config() -> ConfigDict:
    config = with_model(pfgnet_mmnist.get_config(), "tau")
    config.train.loss = "tau"
    config.optimizer.learning_rate = 5e-3
    return config
