"""The table of fused ops, and access to their modules."""

import importlib
from types import ModuleType
from typing import Any, NamedTuple

OPS_PACKAGE = "pfg_jax.ops"


class KernelSpec(NamedTuple):
    is_deterministic: bool = True  # False if the gradient uses atomic additions.
    is_batchable: bool = False  # True if all arrays and results share a leading batch axis.
    is_default: bool = True  # False if only `implementation="triton"` selects it.


class Example(NamedTuple):
    """The arguments of one call of a fused op."""

    arrays: tuple[Any, ...]
    options: dict[str, Any]


KERNELS = {
    "cues": KernelSpec(),
    # It replaces the sampling kernel, and becomes a default once it has been timed faster than that.
    "deform_fusion": KernelSpec(is_deterministic=False, is_default=False),
    "filter_bank": KernelSpec(),
    "gated_filter": KernelSpec(),
    "group_norm": KernelSpec(),
    "norm_silu": KernelSpec(),
    "response": KernelSpec(),
    "sampling": KernelSpec(is_deterministic=False, is_batchable=True),
}


def import_plain_module(op: str) -> ModuleType:
    return importlib.import_module(f"{OPS_PACKAGE}.{op}.xla")


def import_kernel_module(op: str) -> ModuleType:
    return importlib.import_module(f"{OPS_PACKAGE}.{op}.triton_call")
