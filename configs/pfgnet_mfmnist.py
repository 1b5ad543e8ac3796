"""PFGNet on Moving Fashion-MNIST. The paper: mse_frame 23.55, ssim_published 0.9024.

pfg train --config=pfgnet_mfmnist --workdir=runs/mfmnist
"""

from ml_collections import ConfigDict

from pfg_jax.configs import pfgnet_mmnist


def get_config() -> ConfigDict:
    config = pfgnet_mmnist.get_config()
    config.data.name = "moving_fmnist"
    config.train.epochs = 200  # OpenSTL's; the paper does not say.
    config.optimizer.learning_rate = 1.5e-3
    config.eval.paper = "mfmnist"
    return config
