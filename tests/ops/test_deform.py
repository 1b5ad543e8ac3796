from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.sharding import NamedSharding, PartitionSpec
from scipy.ndimage import map_coordinates

import pfg_jax as pfg
from pfg_jax.ops.conv import LAYOUT
from pfg_jax.ops.deform_fusion import apply_deform_fusion
from pfg_jax.ops.deform_fusion.layout import Geometry, OffsetHead
from pfg_jax.sharding import AXIS, Devices
from tests.support import GOLDEN, assert_close, normal, with_gradients

CASES = np.load(GOLDEN / "deform_conv.npz")


@pytest.fixture
def deform(implementation):
    return partial(pfg.ops.deform_conv2d, implementation=implementation)


def small_problem(batch, outputs=2):
    return normal(batch, 3, 4, 2), normal(batch, 2, 3, 8), normal(2, 2, 2, outputs), normal(batch, 2, 3, 4)


@pytest.mark.parametrize("case", sorted({name.split("/")[0] for name in CASES}))
def test_output_and_gradients_match_torchvision(deform, formulation, case):
    def read(name):
        values = CASES[f"{case}/{name}"]
        return (
            values
            if values.ndim == 1
            else values.transpose((2, 3, 1, 0) if "weight" in name else (0, 2, 3, 1))
        )

    names = [name for name in ("input", "offset", "weight", "mask", "bias") if f"{case}/{name}" in CASES]
    geometry = [tuple(read(name).tolist()) for name in ("stride", "padding", "dilation")]

    def convolve(given):
        return deform(
            given["input"], given["offset"], given["weight"], given.get("mask"), given["bias"], *geometry
        )

    @jax.jit
    def both(given):
        output, backward = jax.vjp(convolve, given)
        return output, *backward(read("grad_output"))

    expected = read("output"), {name: read(f"grad_{name}") for name in names}
    assert_close(both({name: read(name) for name in names}), expected)


@pytest.mark.parametrize("seed", range(5))
def test_zero_offsets_equal_a_plain_convolution(deform, seed):
    rng = np.random.default_rng(seed)
    size, strides, dilation, padding = (
        tuple(rng.integers(*ends, 2).tolist()) for ends in ((1, 4), (1, 3), (1, 3), (0, 3))
    )
    groups, offset_groups = (int(count) for count in rng.choice([1, 2, 3], 2))
    x, kernel = normal(1, 6, 7, 6), normal(*size, 6 // groups, groups * int(rng.integers(1, 5)))
    margins = [(side, side) for side in padding]
    plain = lax.conv_general_dilated(
        x, kernel, strides, margins, None, dilation, LAYOUT, groups, precision="highest"
    )
    offsets = np.zeros((*plain.shape[:3], 2 * size[0] * size[1] * offset_groups), np.float32)
    assert_close(
        jax.jit(partial(deform, strides=strides, padding=padding, dilation=dilation))(x, offsets, kernel),
        plain,
    )


@pytest.mark.parametrize("batch", [33, 80])
def test_a_batch_equals_its_samples_one_by_one(deform, batch):
    x, offsets, kernel, mask = small_problem(batch)
    convolve = jax.jit(deform)
    singly = [convolve(x[i : i + 1], offsets[i : i + 1], kernel, mask[i : i + 1]) for i in range(batch)]
    assert_close(convolve(x, offsets, kernel, mask), np.concatenate(singly))


@pytest.mark.parametrize("outputs", [2, 5], ids=["weights first", "sampling first"])
def test_vmap_equals_a_batch_with_gradients(deform, outputs):
    def mapped(x, offsets, kernel, mask):
        return jax.vmap(lambda x, o, m: deform(x[None], o[None], kernel, m[None])[0])(x, offsets, mask)

    problem = small_problem(3, outputs)
    assert_close(with_gradients(mapped, *problem), with_gradients(deform, *problem))


def test_a_sharded_batch_gives_the_same_with_gradients():
    problem, mesh = small_problem(8), Devices.for_batch(8).mesh
    specs = [PartitionSpec(AXIS), PartitionSpec(AXIS), PartitionSpec(), PartitionSpec(AXIS)]
    sharded = [jax.device_put(x, NamedSharding(mesh, spec)) for x, spec in zip(problem, specs, strict=True)]
    by_hand = jax.shard_map(pfg.ops.deform_conv2d, mesh=mesh, in_specs=tuple(specs), out_specs=specs[0])
    expected = with_gradients(pfg.ops.deform_conv2d, *problem)
    assert_close(with_gradients(pfg.ops.deform_conv2d, *sharded), expected)
    assert_close(with_gradients(by_hand, *sharded), expected)


def test_bfloat16_keeps_fractions_far_from_the_origin(deform):
    x, kernel = normal(1, 1, 300, 2), normal(1, 1, 2, 2)
    offsets = np.tile(np.float32([0, 0.375]), (1, 1, 300, 1))
    narrow = with_gradients(deform, x.astype(jnp.bfloat16), offsets, kernel)
    assert narrow[0].dtype == jnp.bfloat16
    assert_close(narrow, with_gradients(deform, x, offsets, kernel), 2e-2)


def test_wild_offsets_read_nothing_and_nan_stays_in_its_pixel(deform, formulation):
    offsets = np.float32([[1e30, 0], [0, -3e9], [np.inf, 0], [0, -np.inf], [np.nan, 0], [0, 0]]).reshape(
        1, 1, 6, 2
    )
    output = jax.jit(deform)(np.ones((1, 1, 6, 1), np.float32), offsets, np.ones((1, 1, 1, 1), np.float32))
    np.testing.assert_array_equal(output.ravel(), [0, 0, 0, 0, np.nan, 1])


@pytest.mark.parametrize(
    "change",
    [
        {"offsets": (1, 2, 3, 8)},
        {"offsets": (2, 1, 3, 8)},
        {"offsets": (2, 2, 3, 9)},
        {"offsets": (2, 2, 3, 24)},
        {"mask": (2, 2, 3, 1)},
        {"bias": (1,)},
        {"kernel": (2, 2, 3, 2)},
        {"kernel": (2, 2, 1, 3)},
        {"kernel": (5, 2, 2, 2)},
        {"x": (3, 4, 2)},
    ],
)
def test_mismatched_shapes_raise(change):
    given = dict(zip(("x", "offsets", "kernel", "mask"), small_problem(2), strict=True))
    with pytest.raises(ValueError, match=next(iter(change))):
        pfg.ops.deform_conv2d(**given | {name: normal(*shape) for name, shape in change.items()})


@pytest.mark.parametrize(("size", "backward"), [(3, False), (5, True)])
def test_a_large_frame_never_holds_all_its_patches(formulation, size, backward):
    def total(*inputs):
        return pfg.ops.deform_conv2d(*inputs, padding=(size // 2,) * 2).sum()

    shapes = [(1, 540, 960, 64), (1, 540, 960, 2 * size**2), (size, size, 64, 64)]
    function = jax.jit(jax.grad(total, (0, 1, 2)) if backward else total)
    compiled = function.lower(*(jax.ShapeDtypeStruct(shape, jnp.float32) for shape in shapes)).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 0.6 * size**2 * 4 * np.prod(shapes[0])


@pytest.mark.parametrize(("has_mask", "has_flow"), [(True, True), (False, True), (True, False)])
@pytest.mark.parametrize(("inputs", "outputs"), [(8, 2), (12, 3)])
def test_a_raw_head_equals_its_decoded_offsets(implementation, inputs, outputs, has_mask, has_flow):
    def fuse(x, kernel, bias, raw, flow):
        options = {
            "geometry": Geometry(),
            "head": OffsetHead(3.0, has_mask),
            "implementation": implementation,
        }
        return apply_deform_fusion(x, kernel, bias, raw, flow=flow, **options)

    def reference(x, kernel, bias, raw, flow):
        offsets = 3 * jnp.tanh(raw[..., :72]).reshape(2, 4, 5, 2, 18, 2)
        offsets += 0 if flow is None else flow.reshape(2, 4, 5, 2, 1, 2)
        mask = jax.nn.sigmoid(raw[..., 72:]) if has_mask else None
        offsets = offsets.reshape(2, 4, 5, 72)
        return pfg.ops.deform_conv2d(x, offsets, kernel, mask, bias, padding=1, implementation="xla")

    raw = normal(2, 4, 5, 108 if has_mask else 72)
    flow = normal(2, 4, 5, 4) if has_flow else None
    arrays = normal(2, 4, 5, 4 * inputs), normal(3, 3, inputs, 4 * outputs), normal(4 * outputs), raw, flow
    assert_close(with_gradients(fuse, *arrays), with_gradients(reference, *arrays))


@pytest.mark.parametrize("outputs", [9, 20], ids=["weights first", "sampling first"])
def test_wide_groups_equal_their_narrow_slices(deform, outputs):
    def convolve_in_slices(x, offsets, kernel, mask):
        convolve = partial(pfg.ops.deform_conv2d, x, offsets, mask=mask, implementation="xla")
        return jnp.concatenate([convolve(kernel[..., i : i + 5]) for i in range(0, outputs, 5)], -1)

    arrays = normal(2, 3, 4, 17), normal(2, 2, 3, 8), normal(2, 2, 17, outputs), normal(2, 2, 3, 4)
    assert_close(with_gradients(deform, *arrays), with_gradients(convolve_in_slices, *arrays))


def test_warp_under_vmap_equals_a_batch(implementation):
    warp = partial(pfg.ops.warp, implementation=implementation)
    x = normal(2, 4, 5, 3)
    flows = normal(3, 2, 4, 5, 2)
    expected = with_gradients(lambda x, flows: jnp.stack([warp(x, flow) for flow in flows]), x, flows)
    assert_close(with_gradients(jax.vmap(warp, (None, 0)), x, flows), expected)


def test_warp_equals_scipy_with_repeated_edges(implementation, formulation):
    x, flow = normal(2, 5, 6, 3), 3 * normal(2, 5, 6, 2)
    expected = np.zeros_like(x)
    for n, c in np.ndindex(2, 3):
        positions = np.mgrid[:5, :6] + np.moveaxis(flow[n], 2, 0)
        expected[n, ..., c] = map_coordinates(x[n, ..., c], positions, order=1, mode="nearest")
    assert_close(jax.jit(partial(pfg.ops.warp, implementation=implementation))(x, flow), expected)


def test_warp_s_gradient_at_zero_flow_is_the_forward_difference_inside(implementation):
    x = normal(1, 4, 5, 1)
    gradient = jax.grad(lambda flow: pfg.ops.warp(x, flow, implementation=implementation).sum())(
        np.zeros((1, 4, 5, 2), "f")
    )
    assert_close(gradient[0, :, 1:-1, 1], np.diff(x[0, ..., 0])[:, 1:])
    assert not gradient[0, :, -1, 1].any()


def test_warp_refuses_a_flow_that_would_broadcast():
    with pytest.raises(ValueError, match="flow"):
        pfg.ops.warp(normal(2, 4, 5, 1), normal(1, 4, 5, 2))


def test_one_number_stands_for_both_axes():
    x, kernel, offsets = normal(1, 7, 8, 2), normal(3, 3, 2, 2), normal(1, 3, 3, 18)
    as_pairs = pfg.ops.deform_conv2d(x, offsets, kernel, None, None, (2, 2), [1, 1], (2, 2))
    np.testing.assert_array_equal(pfg.ops.deform_conv2d(x, offsets, kernel, None, None, 2, 1, 2), as_pairs)


def test_an_empty_batch_gives_an_empty_result_and_no_gradient(deform):
    output, gradients = with_gradients(deform, *small_problem(0))
    assert output.shape == (0, 2, 3, 2)
    assert gradients[2].shape == (2, 2, 2, 2) and not gradients[2].any()
