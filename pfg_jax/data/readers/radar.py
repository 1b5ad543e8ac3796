"""What the radar formats share: one frame a file, in one or more products."""

import collections
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pfg_jax.data.clips import Clip
from pfg_jax.data.meaning import Meaning
from pfg_jax.data.readers.arrays import Index, StoredArray, variable_clips
from pfg_jax.data.readers.request import Request
from pfg_jax.data.readers.trees import Opener
from pfg_jax.data.readers.variables import choose_variables, listed


class Product(NamedTuple):
    node: Any
    meaning: Meaning
    time: float
    is_auxiliary: bool = False  # read only if asked for


def product_clips(
    products: Mapping[str, Product], reopen: Opener, kind: str, path: Path, name: str, request: Request
) -> list[Clip]:
    """`products` go by their array's path. Users may name a quantity instead, if only one has it."""
    quantities = {key: str(product.meaning.channels[0].variable) for key, product in products.items()}
    counts, asked = collections.Counter(quantities.values()), listed(request.options.variable)
    keys = {
        quantity if counts[quantity] == 1 and key not in asked else key: key
        for key, quantity in quantities.items()
        if asked or not products[key].is_auxiliary or len(products) == 1
    }

    def array(key: str) -> StoredArray:
        def get(index: Index) -> np.ndarray:
            with reopen(key) as opened:
                return opened[index]

        node, meaning, time, _ = products[key]
        what = f"{kind} {quantities[key]}"
        return StoredArray(node.shape, node.dtype, get, what, "HW", np.array([time]), (1, 1), meaning)

    shapes = {shown: products[key].node.shape for shown, key in keys.items()}
    groups = choose_variables(shapes, request, path, in_part=True)
    return variable_clips([{shown: array(keys[shown]) for shown in g} for g in groups], path, name, request)
