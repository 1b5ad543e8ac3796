"""The published sets, each read as it lies and cut by its own protocol.

A module here offers its sets as `SOURCES`, by the name that `data.name` takes.
"""

import importlib
import pkgutil

from pfg_jax.data.sources.benchmarks.benchmark import Benchmark

BENCHMARKS: dict[str, Benchmark] = {
    name: benchmark
    for module in pkgutil.iter_modules(__path__)
    for name, benchmark in getattr(
        importlib.import_module(f"{__name__}.{module.name}"), "SOURCES", {}
    ).items()
}
