"""What a TPU would be given, checked by tracing and by running it here."""

import math
import re

import jax
import numpy as np
import pytest
from jax.sharding import Mesh

import pfg_jax as pfg
from benchmarks import timing
from benchmarks.rows import ModelRow
from pfg_jax.ops.sampling import matmul
from pfg_jax.ops.sampling.gather import sample_by_gather
from pfg_jax.sharding import AXIS, Devices
from tests.support import assert_close, normal, random_variables, with_gradients

pytestmark = pytest.mark.emulated


def lower_step(row):
    run = row.run()
    stepper, create_state = timing.stepping(run, Devices(Mesh(np.array(jax.devices()[:1]), (AXIS,))))
    state = jax.eval_shape(create_state, run.pipeline.abstract_variables)
    traced = stepper.compiled.trace(state, np.int32(1), timing.abstract_batches(run, row.batch))
    return traced.lower(lowering_platforms=("tpu",)).as_text()


def compute_padded_bytes(shape, bits):
    """With the last two axes padded to tiles of 8x128."""
    *leading, rows, columns = [1, 1, *shape]
    return math.prod(leading) * (rows + -rows % 8) * (columns + -columns % 128) * max(bits // 8, 1)


def test_the_fgdfpn_step_has_no_gather_no_barrier_and_no_array_over_2_gb(trace_for):
    trace_for("tpu")
    program = lower_step(ModelRow("fgdfpn_vimeo", 1, trains=True, size=(96, 96)))
    types = set(re.findall(r"tensor<((?:\d+x)+)[a-z]+(\d+)>", program))
    largest = max(compute_padded_bytes(map(int, shape.split("x")[:-1]), int(bits)) for shape, bits in types)
    print(f"largest padded array: {largest / 1e9:.2f} GB")
    assert 1e8 < largest < 2e9
    assert not re.findall(r"stablehlo\.(?:gather|scatter|optimization_barrier)\b.*", program)


def test_the_pfgnet_step_has_no_barrier(trace_for):
    trace_for("tpu")
    assert "optimization_barrier" not in lower_step(ModelRow("pfgnet_taxibj", 2, trains=True))


@pytest.mark.parametrize("seed", range(4))
def test_matmul_sampling_equals_gathers_in_any_number_of_chunks(monkeypatch, seed):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(matmul, "MAX_CHUNK_VALUES", 4 ** (3 * seed))
    taps, height, width, channels = rng.integers(1, 7, 4).tolist()
    y, x, weight = rng.uniform(-2, 7, (3, 2, taps, rng.integers(1, 400))).astype(np.float32)
    y[..., ::3] = y[..., ::3].round()
    arrays = normal(2, taps, height, width, channels), y, x, weight
    assert_close(with_gradients(matmul.sample_by_matmul, *arrays), with_gradients(sample_by_gather, *arrays))


def test_matmul_sampling_confines_a_nan_pixel_to_its_neighbors():
    source = normal(1, 1, 6, 6, 2)
    source[0, 0, 2, 3, 1] = np.nan
    y, x = np.mgrid[:6, :6].reshape(2, 1, 1, -1).astype(np.float32) + 0.25
    samples = matmul.sample_by_matmul(source, y, x, np.ones_like(y))
    assert np.isnan(samples).sum() == 4
    np.testing.assert_allclose(samples, sample_by_gather(source, y, x, np.ones_like(y)), atol=1e-6)


def test_fgdfpn_has_the_same_output_and_gradients_in_the_tpu_formulation(trace_for):
    levels = dict.fromkeys(("flow_widths", "feature_widths", "offset_widths", "head_widths"), (4,))
    model = pfg.FGDFPN(2, **levels, magnitudes=(2.0,), blocks=0, flow_blocks=0, groups=2, dtype="float32")
    past = normal(1, 2, 6, 8, 1)
    variables = random_variables(model, past)
    expected = with_gradients(model.apply, variables, past)
    trace_for("tpu")
    assert_close(with_gradients(model.apply, variables, past), expected, 1e-4)
