import flax.linen as nn
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.signal import correlate2d

import pfg_jax as pfg
from pfg_jax.analysis import spectra
from pfg_jax.analysis.analyze import analyze
from pfg_jax.analysis.summary import count
from pfg_jax.config.options import Options
from pfg_jax.data.sources import source_of
from tests.support import normal, saved_run


@pytest.mark.parametrize(
    ("preset", "changes", "parameters", "gmac"),
    [
        ("pfgnet_mmnist", {}, 41_261_409, 15.2),
        ("pfgnet_mfmnist", {}, 41_261_409, 15.2),
        ("pfgnet_taxibj", {}, 1_855_426, 0.55),
        ("pfgnet_taxibj", {"model.depth": 2}, 525_946, 0.21),
        ("pfgnet_taxibj", {"model.depth": 4}, 969_106, 0.33),
        ("pfgnet_taxibj", {"model.depth": 6}, 1_412_266, 0.44),
        ("pfgnet_taxibj", {"model.depth": 10}, 2_298_586, 0.67),
        ("pfgnet_kth20", {}, 30_922_377, 140),
        ("pfgnet_kth40", {}, 30_922_377, 140),
        ("pfgnet_human", {}, 7_259_491, 58.3),
        ("fgdfpn_vimeo", {}, 45_798_401, 510),
    ],
)
def test_counts_match_the_papers(preset, changes, parameters, gmac):
    options = Options.from_config(pfg.load_config(preset, changes))
    shape = source_of(options.data).frame_shape
    totals = np.sum(list(count(options.build_model(shape[2]), (options.data.in_frames, *shape)).values()), 0)
    assert totals[0] == parameters
    np.testing.assert_allclose(totals[1] / 1e9, gmac, rtol=0.03)


@pytest.mark.parametrize(
    ("preset", "parameters"),
    [
        ("simvp_mmnist", 46_769_665),
        ("tau_mmnist", 44_656_001),
        ("simvp_taxibj", 9_961_058),
        ("tau_taxibj", 9_545_442),
    ],
)
def test_the_baselines_have_openstl_s_parameter_counts(preset, parameters):
    options = Options.from_config(pfg.load_config(preset))
    shape = source_of(options.data).frame_shape
    parts = count(options.build_model(shape[2]), (options.data.in_frames, *shape))
    assert sum(size for size, _ in parts.values()) == parameters


def test_any_flax_module_is_counted():
    class Cell(nn.Module):
        @nn.compact
        def __call__(self, state, frame):
            return (state := pfg.SeparableConv(5)(nn.Conv(4, (3, 3))(frame)) + state), state

    class Mine(nn.Module):
        @nn.compact
        def __call__(self, past, *, train):
            cell = nn.scan(Cell, variable_broadcast="params", split_rngs={"params": False}, in_axes=1)
            x, _ = cell(name="cell")(jnp.zeros((len(past), 6, 8, 4)), past)
            x = nn.Conv(4, (3, 3), 2, feature_group_count=2, name="down")(x)
            x = nn.BatchNorm(not train, name="norm")(nn.ConvTranspose(5, (2, 2), (2, 2), name="up")(x))
            return nn.Dense(2, name="readout")(x)[:, None]

    assert count(Mine(), (3, 6, 8, 2)) == {
        "cell": (76 + 40, 3 * 48 * (72 + 40)),
        "down": (76, 12 * 72),
        "up": (85, 12 * 80),
        "norm": (10, 0),
        "readout": (12, 48 * 10),
    }


@pytest.mark.parametrize("seed", range(5))
def test_optimal_beta_agrees_with_a_numerical_search(seed):
    large, small = (
        spectra.response(normal(9, 9, seed=seed)),
        spectra.response(np.pad(normal(3, 3, seed=seed), 3)),
    )
    signal = spectra.on_grid(np.exp(-seed * spectra.FREQUENCIES) + normal(33, seed=seed) ** 2, spectra.GRID)
    betas = np.tan(np.linspace(-1.5707, 1.5707, 2001))
    gains = abs(large - betas[:, None, None] * small) ** 2
    searched = betas[np.argmax((gains * signal).sum((1, 2)) / gains.sum((1, 2)))]
    assert np.arctan(spectra.optimal_beta(large, small, signal)) == pytest.approx(
        np.arctan(searched), abs=2e-3
    )


@pytest.mark.parametrize("thickness", [1, 3])
def test_the_effective_kernel_does_what_its_two_passes_do(thickness):
    horizontal, vertical, image = normal(thickness, 5, 1), normal(5, thickness, 1), normal(14, 15)
    twice = correlate2d(correlate2d(image, horizontal[..., 0], "valid"), vertical[..., 0], "valid")
    np.testing.assert_allclose(
        correlate2d(image, spectra.composed(horizontal, vertical)[0], "valid"), twice, atol=1e-5
    )


def test_a_radial_spectrum_survives_the_grid():
    radial = np.exp(-spectra.FREQUENCIES)
    np.testing.assert_allclose(spectra.radial_mean(spectra.on_grid(radial, 64)), radial, rtol=0.03)


@pytest.mark.parametrize(
    ("model", "pictures"),
    [
        ("pfgnet", {"scales", "cues", "beta", "kernels", "response"}),
        ("fgdfpn", {"flows", "sampling", "masks"}),
    ],
)
def test_the_report_holds_every_picture(tmp_path, model, pictures):
    workdir, data = saved_run(tmp_path, model)
    report = analyze(workdir, data=data)
    assert {file.stem for file in report.parent.glob("*.png")} == pictures | {"forecast", "scores"}
    assert report.read_text().count("data:image/") == len(pictures) + 3
