"""The benchmarks' PyTorch networks, which also check our models against an independent implementation."""

import jax
import numpy as np
import pytest

import pfg_jax as pfg
from tests.models.test_simvp import golden
from tests.support import normal, random_variables

pytest.importorskip("torchvision")
from benchmarks import peer  # noqa: E402

NARROW = {
    "flow_widths": (4, 6, 8, 8),
    "feature_widths": (32, 32, 64),
    "offset_widths": (4, 6, 8),
    "head_widths": (4, 6, 8),
}


@pytest.mark.parametrize(
    ("model", "size", "horizon"),
    [(pfg.PFGNet(8, 2, 1), 0.6, 6), (pfg.FGDFPN(**NARROW, blocks=1, flow_blocks=1), 0.04, 1)],
    ids=["pfgnet", "fgdfpn"],
)
def test_the_peer_gives_our_output_with_our_weights(model, size, horizon):
    model, past = model.clone(dtype="float32"), normal(2, 4, 16, 32, 1)
    variables = random_variables(model, past, size=size)
    if isinstance(
        model, pfg.FGDFPN
    ):  # Flows of a few pixels, and an output that depends on where they point.
        variables["params"]["flow"]["output"]["bias"] *= 50
        variables["params"]["reconstruct"] = jax.tree.map(
            lambda x: 3 * x * (x.ndim > 1), variables["params"]["reconstruct"]
        )
    ours, network = pfg.rollout(model, variables, past, horizon), peer.network(model, variables)
    assert np.std(ours[0] - ours[1]) > 0.1 * np.abs(ours).mean()
    assert peer.check_agreement(ours, lambda: network(peer.channels_first(past), horizon)) < 1e-4


@pytest.mark.parametrize("name", ["simvp", "tau"])
def test_the_baselines_peers_give_openstl_s_output(name):
    reference = golden(name)
    network = peer.network(*pfg.from_torch(reference["weights"])).eval()
    assert (
        peer.check_agreement(reference["output"], lambda: network(peer.channels_first(reference["input"]), 3))
        < 1e-5
    )
