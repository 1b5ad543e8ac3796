"""Parameters and multiply-accumulates per part of a model, counted as the papers do.

A convolution costs its real taps at every output pixel, whatever matrices we compute it with. So our own
layers state their cost, and for all others the convolutions and products in the traced program are counted.
"""

import collections
import math
from collections.abc import Callable, Iterator
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.ad_checkpoint import checkpoint_name
from jax.extend.core import jaxprs_in_params

from pfg_jax.config.options import Options
from pfg_jax.data.dataset import open_dataset
from pfg_jax.data.sources import source_of
from pfg_jax.errors import InputError
from pfg_jax.forecasting.contract import forecast_pass, initial_variables
from pfg_jax.models.autoencoder import Stage
from pfg_jax.models.deform_conv import DeformConv
from pfg_jax.models.fgdfpn.parts import Fusion
from pfg_jax.models.layers import Conv, SeparableConv
from pfg_jax.models.pfgcast.network import LocalBlock
from pfg_jax.models.pfgnet.block import PFGBlock
from pfg_jax.models.pfgnet.msinit import MSInit
from pfg_jax.models.simvp.layer import Layer
from pfg_jax.reporting.tables import Table

# The paper's counter charges these per value, and sees the Sobel and Laplacian filters as convolutions.
NORM_COST = 5
CUE_COSTS = {"gradient": 18, "laplacian": 9, "variance": 0}
NORMS_IN = {
    Stage: 1,
    MSInit: 1,
    PFGBlock: 2,
    Layer: 2,
    LocalBlock: 2,
    Conv: 0,
    DeformConv: 0,
    Fusion: 0,
    SeparableConv: 0,
}
STATED = "cost_is_stated"


def _stated_cost(layer: nn.Module, output: jax.Array, norms: int) -> int:
    leaves = jax.tree.leaves_with_path(layer.variables["params"])
    # TAU's two small matrices act on a clip's mean, not on each pixel.
    taps = sum(w.size for path, w in leaves if w.ndim > 1 and path[-1].key not in ("squeeze", "excite"))
    pixels = math.prod(output.shape[1:] if isinstance(layer, LocalBlock) else output.shape[:-1]) // (
        4 if getattr(layer, "upsample", False) else 1
    )
    per_value = norms * NORM_COST
    if isinstance(layer, PFGBlock) and layer.gating.fusion == "softmax":
        per_value += sum(CUE_COSTS[cue] for cue in layer.gating.cues)
    return taps * pixels + per_value * output.size


def _stating_costs(call: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
    norms = next((count for kind, count in NORMS_IN.items() if isinstance(context.module, kind)), None)
    if norms is None or context.method_name != "__call__":
        return call(*args, **kwargs)
    with jax.named_scope(STATED):
        output = call(*args, **kwargs)
    # The mark travels with the output, so a loop round the layer multiplies it.
    with jax.named_scope(context.module.name or ""):
        return checkpoint_name(output, f"{STATED}={_stated_cost(context.module, output, norms)}")


def _cost(equation: Any) -> int:
    kind, params = equation.primitive.name, equation.params
    if kind == "name" and params["name"].startswith(STATED):
        return int(params["name"].partition("=")[2])
    if kind == "dot_general":
        (contracted, _), _ = params["dimension_numbers"]
        return equation.outvars[0].aval.size * math.prod(equation.invars[0].aval.shape[i] for i in contracted)
    if kind == "conv_general_dilated":
        kernel = equation.invars[1].aval
        taps = kernel.size // kernel.shape[params["dimension_numbers"].rhs_spec[0]]
        return equation.outvars[0].aval.size * taps // math.prod(params["lhs_dilation"])
    return 0


def _costs(jaxpr: Any, outer: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], int]]:
    """Each cost, with the names of the modules that it lies in."""
    for equation in jaxpr.eqns:
        scopes = (*outer, *(scope.name.partition(".")[0] for scope in equation.source_info.name_stack.stack))
        if STATED not in scopes:
            yield scopes, _cost(equation)
            turns = equation.params["length"] if equation.primitive.name == "scan" else 1
            for inner in jaxprs_in_params(equation.params):
                yield from ((names, turns * cost) for names, cost in _costs(inner, scopes))


def count(model: nn.Module, clip_shape: tuple[int, ...]) -> dict[str, tuple[int, int]]:
    """Each top-level part's parameters and multiply-accumulates, for one pass over a [T, H, W, C] clip."""
    variables = jax.eval_shape(lambda: initial_variables(model, jax.random.key(0), clip_shape))
    with nn.intercept_methods(_stating_costs):
        traced = jax.make_jaxpr(lambda v: forecast_pass(model, v, jnp.zeros((1, *clip_shape))))(variables)
    params, costs = variables["params"], collections.Counter[str]()
    for scopes, cost in _costs(traced.jaxpr):
        if cost:
            costs[next((name for name in scopes if name in params), "outside any part")] += cost
    sizes = {part: sum(x.size for x in jax.tree.leaves(weights)) for part, weights in params.items()}
    return {part: (sizes.get(part, 0), costs[part]) for part in [*costs, *sizes]}


def _frame_shape(options: Options, size: tuple[int, int] | None) -> tuple[int, ...]:
    shape = source_of(options.data).frame_shape
    if shape is None and options.data.path:
        shape = open_dataset(options.data).info.frame_shape
    if shape is not None:
        return (*(size or shape[:2]), shape[2])
    if size is None:
        raise InputError("give --config.data.path, or --size=HEIGHTxWIDTH for frames of one channel")
    return (*size, 1)


def summarise(options: Options, size: tuple[int, int] | None = None) -> str:
    shape = _frame_shape(options, size)
    parts = count(options.build_model(shape[2]), (options.data.in_frames, *shape))
    parts["total"] = (sum(each[0] for each in parts.values()), sum(each[1] for each in parts.values()))
    table = Table(
        ["part", "parameters", "GMAC"], [[name, params, cost / 1e9] for name, (params, cost) in parts.items()]
    )
    clip = f"{options.data.in_frames} frames of {'x'.join(map(str, shape))}"
    return f"{options.model['name']}, one pass over {clip}\n\n{table.terminal()}"
