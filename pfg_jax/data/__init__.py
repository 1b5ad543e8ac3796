"""Files to clips to batches. Nothing here imports JAX, and format libraries load only when used."""

from pfg_jax.data.batching import evaluation_batches, training_batch
from pfg_jax.data.dataset import Dataset, open_dataset, open_test
from pfg_jax.data.info import DataInfo, info_without_data
from pfg_jax.data.options import DataOptions
from pfg_jax.data.past import Past, read_past
from pfg_jax.data.prefetching import prefetch
from pfg_jax.data.preparation import prepare
from pfg_jax.data.windows import Windows
from pfg_jax.data.writers import check_output, write_forecast

__all__ = [
    "DataInfo",
    "DataOptions",
    "Dataset",
    "Past",
    "Windows",
    "check_output",
    "evaluation_batches",
    "info_without_data",
    "open_dataset",
    "open_test",
    "prefetch",
    "prepare",
    "read_past",
    "training_batch",
    "write_forecast",
]
