"""Benchmarks, run with the settings that the `pfg` command gives its process."""

import os

from pfg_jax.cli.process import configure_jax

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # PyTorch and child processes share the GPU.
configure_jax()
