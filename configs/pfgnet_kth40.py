"""PFGNet on KTH, 10 frames in and 40 out. The paper: ssim_published 0.891, psnr_published 32.64.

pfg prepare --config=pfgnet_kth40
pfg train --config=pfgnet_kth40 --workdir=runs/kth40
"""

from ml_collections import ConfigDict

from pfg_jax.configs import pfgnet_kth20


def get_config() -> ConfigDict:
    config = pfgnet_kth20.get_config()
    config.data.out_frames = 40
    config.train.batch_size = 4
    config.optimizer.learning_rate = 1e-4
    config.eval.paper = "kth40"
    return config
