"""Which version of a fused op runs: verification, its cache, and the platform being lowered for."""

import logging
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import pfg_jax as pfg
from pfg_jax.errors import InputError
from pfg_jax.ops import kernels
from pfg_jax.ops.group_norm import normalize_residual
from pfg_jax.ops.kernels import primitive, selection, specs, verification
from tests.support import assert_close, normal, random_variables, with_gradients

OP = "group_norm"
ARRAYS = normal(4, 5, 2, 6), normal(4), normal(4, seed=1)


def normalize(x, scale, bias, implementation="auto"):
    return normalize_residual(x, scale, bias, max_groups=2, dtype=jnp.float32, implementation=implementation)[
        1
    ]


def describe():
    return kernels.describe_kernels(lambda *arrays: normalize(*arrays), *ARRAYS)


def forget_verdicts():
    """Leaves only the verdicts on disk, as in a new process."""
    verification.get_verdict.cache_clear()
    jax.clear_caches()


@pytest.fixture
def launches(kernel, monkeypatch, tmp_path):
    """The module that launches OP's kernels, with an empty verdict cache."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(verification, "LIBRARIES", ("jax", "triton"))
    forget_verdicts()
    yield specs.import_kernel_module(OP)
    forget_verdicts()


@pytest.fixture
def verified(kernel, monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", "")
    monkeypatch.setattr(verification, "get_verdict", lambda _: verification.Verdict(True, ""))
    jax.clear_caches()
    yield
    jax.clear_caches()


def assert_falls_back_to_plain_op():
    assert describe() == "kernels: none"
    expected = with_gradients(partial(normalize, implementation="xla"), *ARRAYS)
    assert_close(with_gradients(normalize, *ARRAYS), expected, 0)


@pytest.mark.parametrize("op", specs.KERNELS)
def test_every_kernel_passes_verification(kernel, op):
    verdict = verification.compare_with_plain_op(op)
    assert verdict.passed, verdict.detail


def test_auto_uses_a_kernel_that_passes(launches, caplog):
    assert describe() == f"kernels: {OP}"
    assert not caplog.records


@pytest.mark.parametrize("factor", [1.001, np.nan])
@pytest.mark.parametrize(
    ("function", "reason"), [("forward", "the result"), ("backward", "gradient of input 0")]
)
def test_auto_rejects_a_wrong_kernel(launches, monkeypatch, caplog, function, reason, factor):
    original = getattr(launches, function)

    def launch_wrong_kernel(*arguments, **options):
        first, *others = original(*arguments, **options)
        return jax.tree.map(lambda array: factor * array, first), *others

    monkeypatch.setattr(launches, function, launch_wrong_kernel)
    assert_falls_back_to_plain_op()
    (record,) = caplog.records
    assert record.levelno == logging.WARNING
    assert OP in record.message and reason in record.message


def test_auto_rejects_a_kernel_that_does_not_compile_and_retries_in_a_new_process(
    launches, monkeypatch, caplog
):
    with monkeypatch.context() as patch:
        options = launches.get_plane_options
        patch.setattr(
            launches, "get_plane_options", lambda x: options(x) | {"ROWS": 3}
        )  # Not a power of two.
        assert_falls_back_to_plain_op()
    assert "failed to compile or run" in caplog.text and "power of 2" in caplog.text
    forget_verdicts()
    assert describe() == f"kernels: {OP}"


@pytest.mark.parametrize("passed", [True, False])
def test_a_verdict_is_reused_until_the_device_or_a_version_or_the_source_changes(
    launches, monkeypatch, passed
):
    comparisons = []

    def compare(op):
        comparisons.append(op)
        return verification.Verdict(passed, "compared")

    monkeypatch.setattr(verification, "compare_with_plain_op", compare)
    for _ in range(2):
        forget_verdicts()
        assert kernels.select_kernel(OP, "auto") == passed
    assert comparisons == [OP]
    environment = verification.describe_environment()
    for count, key in enumerate(("device", "jax", "triton", "source"), 2):
        monkeypatch.setattr(
            verification, "describe_environment", (environment | {key: environment[key] + "+"}).copy
        )
        forget_verdicts()
        assert kernels.select_kernel(OP, "auto") == passed
        assert len(comparisons) == count


def test_a_corrupt_or_unwritable_cache_does_not_reject_a_kernel(launches, monkeypatch, tmp_path):
    monkeypatch.setattr(verification, "compare_with_plain_op", lambda _: verification.Verdict(True, ""))
    verification.get_verdict(OP)
    (path,) = tmp_path.rglob("*.json")
    path.write_text("{")
    forget_verdicts()
    assert verification.get_verdict(OP).passed
    assert '"passed": true' in path.read_text()
    monkeypatch.setenv("XDG_CACHE_HOME", str(path))
    forget_verdicts()
    assert verification.get_verdict(OP).passed


def test_deterministic_runs_exclude_kernels_with_atomic_additions(verified, monkeypatch):
    def list_selected():
        return {op for op in specs.KERNELS if kernels.select_kernel(op, "auto")}

    assert list_selected() == set(specs.KERNELS) - {"deform_fusion"}
    with kernels.disable_kernels():
        assert not list_selected() and not kernels.select_kernel("sampling", "triton")
    monkeypatch.setenv("XLA_FLAGS", "--xla_gpu_deterministic_ops=true")
    assert list_selected() == set(specs.KERNELS) - {"sampling", "deform_fusion"}


def make_models(implementation):
    levels = dict.fromkeys(("flow_widths", "feature_widths", "offset_widths", "head_widths"), (4,))
    options = {"dtype": "float32", "implementation": implementation}
    return {
        "pfgnet": pfg.PFGNet(4, 2, 1, gating=pfg.Gating((3,)), **options),
        "fgdfpn": pfg.FGDFPN(2, **levels, magnitudes=(2.0,), blocks=0, flow_blocks=0, groups=2, **options),
    }


@pytest.mark.parametrize("name", ["pfgnet", "fgdfpn"])
def test_arrays_on_the_cpu_and_exports_use_the_plain_ops(verified, monkeypatch, name):
    monkeypatch.setattr(primitive, "KERNEL_PLATFORM", "cuda")
    model = make_models("auto")[name]
    past = normal(1, 2, 6, 8, 1)
    inputs = jax.device_put((random_variables(model, past), past), jax.devices("cpu")[0])
    expected_names = {
        "pfgnet": "cues, filter_bank, gated_filter, group_norm, norm_silu, response",
        "fgdfpn": "sampling",
    }
    assert kernels.describe_kernels(model.apply, *inputs) == f"kernels: {expected_names[name]}"
    expected = with_gradients(make_models("xla")[name].apply, *inputs)
    assert_close(with_gradients(model.apply, *inputs), expected, 1e-4)
    for platforms in (["cuda"], ["cpu", "cuda", "tpu"]):
        exported = jax.export.export(jax.jit(model.apply), platforms=platforms)(*inputs)
        assert "triton" not in exported.mlir_module().partition("#loc")[0]
    assert_close(jax.export.deserialize(exported.serialize(vjp_order=0)).call(*inputs), expected[0], 1e-4)


def test_an_export_with_a_symbolic_batch_size_uses_the_plain_op(verified):
    arrays = normal(3, 6, 8, 1), normal(3, 6, 8, 2)
    types = jax.export.symbolic_args_specs(arrays, "batch, ...")
    exported = jax.export.export(jax.jit(pfg.ops.warp))(*types)
    assert_close(exported.call(*arrays), pfg.ops.warp(*arrays, implementation="xla"))


def test_auto_under_vmap_matches_the_plain_op(verified):
    def normalize_batch(implementation):
        return jax.vmap(partial(normalize, implementation=implementation), (0, None, None))

    arrays = normal(3, *ARRAYS[0].shape), *ARRAYS[1:]
    assert_close(
        with_gradients(normalize_batch("auto"), *arrays), with_gradients(normalize_batch("xla"), *arrays)
    )


def test_triton_raises_where_its_kernel_cannot_run(kernel, monkeypatch):
    with pytest.raises(InputError, match="group_norm: a 65x70 plane"):
        normalize(normal(4, 65, 1, 70), *ARRAYS[1:], "triton")
    monkeypatch.setattr(primitive, "KERNEL_PLATFORM", "cuda")
    jax.clear_caches()
    with pytest.raises(InputError, match="arrays on cpu"):
        normalize(*jax.device_put(ARRAYS, jax.devices("cpu")[0]), "triton")
    monkeypatch.setattr(selection, "find_missing_requirement", lambda: "they need jax-triton")
    with pytest.raises(InputError, match="they need jax-triton"):
        normalize(*ARRAYS, "triton")
