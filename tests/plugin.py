"""What a researcher would write: an ordinary Flax model, a loss and a score."""

from collections.abc import Callable, Sequence

import flax.linen as nn
import jax.numpy as jnp

import pfg_jax as pfg


@pfg.register_model("ordinary")
class Ordinary(nn.Module):
    widths: Sequence[int] = (6,)
    rate: float = 0.3
    activation: Callable = nn.relu
    kernel_size: int | tuple[int, int] = (3, 3)

    @nn.compact
    def __call__(self, past, *, train=False):
        x = jnp.concatenate(list(past.swapaxes(0, 1)), -1)
        for width in self.widths:
            x = nn.Conv(width, self.kernel_size, use_bias=False, precision="highest")(x)
            x = nn.BatchNorm(not train, momentum=0.5)(x)
            x = nn.Dropout(self.rate, deterministic=not train)(self.activation(x))
        passes = self.variable("counts", "passes", jnp.zeros, (), jnp.int32)
        if train and not self.is_initializing():
            passes.value += 1
        return past[:, -1:] + nn.Dense(past.shape[-1], precision="highest")(x)[:, None]


@pfg.register_loss("softer")
def softer(prediction, target):
    return jnp.log1p(jnp.square(prediction - target))
