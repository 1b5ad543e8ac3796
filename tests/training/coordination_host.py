"""One host of test_coordination.py: `python -m tests.training.coordination_host ADDRESS PROCESS_INDEX`."""

import argparse
import sys
import time
from unittest import mock

import jax
import pytest
from jax._src import distributed
from jax._src.interpreters import pxla

from pfg_jax import coordination
from pfg_jax.cli.process import join_hosts
from pfg_jax.errors import TrainingError

process_index = int(sys.argv[2])
join_hosts(
    argparse.Namespace(distributed=False, coordinator=sys.argv[1], processes=2, process_id=process_index)
)
assert jax.process_count() == 2

with mock.patch.object(pxla.ExecuteReplicated, "__call__", side_effect=AssertionError("device computation")):
    for round_index in range(200):
        if round_index % 50 == process_index:
            time.sleep(0.1)
        # Decreasing values expose a stale key; the host with the maximum alternates.
        value = -2 * round_index - (round_index + process_index) % 2
        assert coordination.reduce_max(value) == -2 * round_index

    expected_error = KeyError if process_index == 1 else TrainingError
    with pytest.raises(expected_error), coordination.propagate_host_errors():
        if process_index == 1:
            raise KeyError

print("key count:", len(distributed.global_state.client.key_value_dir_get(coordination.KEY_PREFIX)))
