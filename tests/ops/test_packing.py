import jax
import jax.numpy as jnp
import numpy as np
import pytest

import pfg_jax as pfg
from pfg_jax.ops.packing import pack
from tests.support import normal, random_variables

WIDE = dict.fromkeys(("flow_widths", "feature_widths", "offset_widths", "head_widths"), (32,))


@pytest.mark.parametrize(
    "model",
    [pfg.PFGNet(32, 2, 1), pfg.FGDFPN(**WIDE, magnitudes=(2.0,), blocks=1, flow_blocks=0)],
    ids=["pfgnet", "fgdfpn"],
)
def test_packed_weights_give_the_very_same_forecast_from_fewer_arrays(as_on_accelerator, model):
    past = normal(1, 4, 4, 4, 1)
    variables = random_variables(model, past, size=0.05)
    packed = pack(variables, jnp.bfloat16)
    assert len(jax.tree.leaves(packed)) < len(jax.tree.leaves(variables)) / 2
    assert {leaf.dtype for leaf in packed.apart} == {np.dtype(jnp.bfloat16)}
    # Op by op, since fusions may keep more precision than bfloat16 in either program.
    np.testing.assert_array_equal(model.apply(packed.unpacked(), past), model.apply(variables, past))
