"""Which entry of a PyTorch state_dict is which of our arrays, for PFGNet, SimVP and TAU."""

from collections.abc import Iterator
from typing import NamedTuple

from pfg_jax.models.pfgnet.model import PFGNet
from pfg_jax.models.simvp.model import SimVP

# Their axes in our order. The axes left out have length one.
DENSE, DEPTHWISE, POINTWISE, VECTOR, ROW = (2, 3, 1, 0), (2, 3, 0), (0, 1), (0,), (1,)


class Link(NamedTuple):
    theirs: str
    ours: tuple[str, ...]  # several are stacked along their first axis
    axes: tuple[int, ...] = VECTOR
    rank: int = 4
    collection: str = "params"

    @property
    def order(self) -> list[int]:
        return [*self.axes, *(axis for axis in range(self.rank) if axis not in self.axes)]


def _vector(theirs: str, *ours: str) -> Link:
    return Link(theirs, ours, VECTOR, 1)


def _norm(theirs: str, ours: str) -> Iterator[Link]:
    yield _vector(f"{theirs}.weight", f"{ours}/scale")
    yield _vector(f"{theirs}.bias", f"{ours}/bias")


def _filters(theirs: str, ours: str, **others: str) -> Iterator[Link]:
    for name, our_name in {"dw_h": "horizontal", "dw_v": "vertical", **others}.items():
        yield Link(f"{theirs}.{name}.weight", (f"{ours}/{our_name}",), DEPTHWISE)


def _pfg_block(theirs: str, ours: str, scales: int) -> Iterator[Link]:
    for name, path in (("dw", "spatial"), ("pw", "channel")):
        yield from _norm(f"{theirs}.norm_{name}", f"{ours}/{path}_norm")
        yield _vector(f"{theirs}.gamma_{name}", f"{ours}/{path}_scale")
        yield Link(f"{theirs}.grn_{name}.gamma", (f"{ours}/{path}_response/scale",), ROW)
        yield Link(f"{theirs}.grn_{name}.beta", (f"{ours}/{path}_response/bias",), ROW)
    for i in range(scales):
        yield from _filters(f"{theirs}.tm.branches.{i}", f"{ours}/gating/scale_{i}", dw_c="center")
        yield Link(f"{theirs}.tm.branches.{i}.beta", (f"{ours}/gating/scale_{i}/beta",), ROW)
    projections = {"tm.gate_head": ["gating/gate"], "pw_in": ["mixer/gate", "mixer/value"]}
    for name, parts in (projections | {"pw_out": ["mixer/output"]}).items():
        yield Link(f"{theirs}.{name}.weight", tuple(f"{ours}/{part}" for part in parts), POINTWISE)
        yield _vector(f"{theirs}.{name}.bias", *(f"{ours}/{part}_bias" for part in parts))
    yield Link(f"{theirs}.dw_v.weight", (f"{ours}/mixer/local",), DEPTHWISE)


def _pfgnet_translator(model: PFGNet, channels: int) -> Iterator[Link]:
    branches = {f"branches.{i}": f"branch_{i}" for i in range(3)} | ({"tail": "tail"} if channels % 3 else {})
    for theirs, ours in branches.items():
        yield from _filters(f"hid.cel.{theirs}.0", f"msinit/{ours}", dw_s="local")
        yield Link(f"hid.cel.{theirs}.0.dw_i.weight", (f"msinit/{ours}/identity",))
        yield Link(f"hid.cel.{theirs}.1.weight", (f"msinit/{ours}/projection",), POINTWISE)
    yield from _norm("hid.cel.norm", "msinit/norm")
    for i in range(model.depth):
        yield from _pfg_block(f"hid.blocks.{i}", f"block_{i}", len(model.gating.scales))


def _convolution(theirs: str, ours: str, axes: tuple[int, ...]) -> Iterator[Link]:
    yield Link(f"{theirs}.weight", (f"{ours}/kernel",), axes)
    yield _vector(f"{theirs}.bias", f"{ours}/bias")


def _simvp_block(theirs: str, ours: str, is_tau: bool) -> Iterator[Link]:
    for number, path in ((1, "attention"), (2, "mlp")):
        yield _vector(f"{theirs}.layer_scale_{number}", f"{ours}/{path}_scale")
        yield from _norm(f"{theirs}.norm{number}", f"{ours}/{path}_norm")
        for moment in ("mean", "var"):
            running = _vector(f"{theirs}.norm{number}.running_{moment}", f"{ours}/running/{path}/{moment}")
            yield running._replace(collection="batch_stats")
    unit = "attn.spatial_gating_unit"
    for name, our_name, axes in (
        ("attn.proj_1", "attention/input", POINTWISE),
        (f"{unit}.conv0", "attention/near", DEPTHWISE),
        (f"{unit}.conv_spatial", "attention/far", DEPTHWISE),
        (f"{unit}.conv1", "attention/mix", POINTWISE),
        ("attn.proj_2", "attention/output", POINTWISE),
        ("mlp.fc1", "mlp/input", POINTWISE),
        ("mlp.dwconv.dwconv", "mlp/local", DEPTHWISE),
        ("mlp.fc2", "mlp/output", POINTWISE),
    ):
        yield from _convolution(f"{theirs}.{name}", f"{ours}/{our_name}", axes)
    if is_tau:
        yield Link(f"{theirs}.{unit}.fc.0.weight", (f"{ours}/attention/squeeze",), POINTWISE, rank=2)
        yield Link(f"{theirs}.{unit}.fc.2.weight", (f"{ours}/attention/excite",), POINTWISE, rank=2)


def _simvp_translator(model: SimVP, channels: int) -> Iterator[Link]:
    for i in range(model.depth):
        yield from _simvp_block(f"hid.enc.{i}.block", f"layer_{i}", model.attention == "temporal")
        if i in (0, model.depth - 1) and channels != model.hidden:
            yield from _convolution(f"hid.enc.{i}.reduction", f"layer_{i}/reduction", POINTWISE)


def links(model: PFGNet | SimVP, channels: int) -> Iterator[Link]:
    """`channels` are those that go into the translator."""
    for i in range(model.stages):
        for part, name in (("enc", "encoder"), ("dec", "decoder")):
            stage, ours = f"{part}.{part}.{i}.conv", f"{name}_{i}"
            conv = f"{stage}.conv.0" if part == "dec" and i % 2 == 0 else f"{stage}.conv"
            yield Link(f"{conv}.weight", (f"{ours}/kernel",), DENSE)
            yield _vector(f"{conv}.bias", f"{ours}/conv_bias")
            yield from _norm(f"{stage}.norm", ours)
    yield from _convolution("dec.readout", "readout", DENSE)
    if isinstance(model, PFGNet):
        yield from _pfgnet_translator(model, channels)
    else:
        yield from _simvp_translator(model, channels)
