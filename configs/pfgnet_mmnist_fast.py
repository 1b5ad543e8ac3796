"""The Moving MNIST model with a recipe for time to quality. Its score has not been measured.

It aims at mse_frame 27.6, the paper's 100-epoch figure, within 8 minutes on one H100.

pfg train --config=pfgnet_mmnist_fast --workdir=runs/mmnist_fast
"""

from ml_collections import ConfigDict

from pfg_jax.configs import pfgnet_mmnist
from pfg_jax.configs.base import QUICK_LAYER_SCALE, QUICK_OPTIMIZER


def get_config() -> ConfigDict:
    config = pfgnet_mmnist.get_config()
    config.model.layer_scale = QUICK_LAYER_SCALE
    config.optimizer.update(QUICK_OPTIMIZER)
    # Muon costs the same at any batch size, so a larger batch leaves more of the time to the model.
    # These 21,216 steps take 8 minutes at 22.6 ms each.
    config.train.update(epochs=68, batch_size=32)
    return config
