"""Agreement between hosts through JAX's coordination service.

A device collective would wait in the device's queue behind the running training step.
"""

import contextlib
import itertools
from collections.abc import Iterator

import jax
from jax._src import distributed  # JAX has no public accessor for the client; Orbax uses this one too.

from pfg_jax.errors import InputError, TrainingError

KEY_PREFIX = "pfg_jax/reduce_max"
# Another host may compile or save for hours. The service's heartbeats detect a dead host.
TIMEOUT_MS = 24 * 3600 * 1000

# A host can be one call ahead of another but not two, so two alternating sets of keys suffice.
_key_set_indices = itertools.cycle((0, 1))


def reduce_max(value: int) -> int:
    """Returns the maximum of `value` over all hosts. Every host must call it, in the same order."""
    if jax.process_count() == 1:
        return value
    client = distributed.global_state.client
    if client is None:
        raise InputError("several hosts require --distributed or a call to jax.distributed.initialize()")
    key_directory = f"{KEY_PREFIX}/{next(_key_set_indices)}"
    client.key_value_set(f"{key_directory}/{jax.process_index()}", str(value), allow_overwrite=True)
    client.wait_at_barrier(KEY_PREFIX, TIMEOUT_MS)
    return max(int(host_value) for _, host_value in client.key_value_dir_get(key_directory))


@contextlib.contextmanager
def propagate_host_errors() -> Iterator[None]:
    """Synchronizes the hosts on exit, and raises on all of them if the block raised on any."""
    try:
        yield
    except Exception:
        reduce_max(1)
        raise
    if reduce_max(0):
        raise TrainingError("another host failed; its output names the cause")
