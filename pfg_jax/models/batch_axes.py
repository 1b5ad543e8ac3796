"""Batch statistics of the whole batch, when its clips lie along a device axis or a `vmap` axis."""

import contextlib
import contextvars
from collections.abc import Callable, Iterator
from typing import Any

import flax.linen as nn

_AXES = contextvars.ContextVar[tuple[str, ...]]("batch_axes", default=())


def batch_axes() -> tuple[str, ...]:
    """The named axes that a layer must average over to see every clip."""
    return _AXES.get()


def _pooling_batch_norms(call: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
    if isinstance(context.module, nn.BatchNorm):
        object.__setattr__(context.module, "axis_name", batch_axes() or None)
    return call(*args, **kwargs)


@contextlib.contextmanager
def clips_along(*axes: str | None) -> Iterator[None]:
    """While this lasts, every `nn.BatchNorm` averages over these axes too."""
    token = _AXES.set(tuple(axis for axis in axes if axis is not None))
    try:
        with nn.intercept_methods(_pooling_batch_norms):
            yield
    finally:
        _AXES.reset(token)
