"""Splitting batches over devices and hosts."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from pfg_jax.errors import InputError
from pfg_jax.ops import chunks

AXIS = "batch"


@dataclasses.dataclass(frozen=True)
class Devices:
    """Devices in a row. Each takes an equal run of a batch's rows, the last of which may be padding."""

    mesh: Mesh

    @classmethod
    def for_batch(
        cls, batch_size: int | None = None, *, local: bool = False, evenly: bool = False
    ) -> "Devices":
        """All devices; on one host, only as many as a batch of this size keeps busy.

        With `evenly`, their number divides the batch, so that no row is padding.
        """
        devices = jax.local_devices() if local else sorted(jax.devices(), key=lambda d: d.process_index)
        if batch_size and (local or jax.process_count() == 1):
            rows_each = -(-batch_size // len(devices))
            while evenly and batch_size % rows_each:
                rows_each += 1
            devices = devices[: -(-batch_size // rows_each)]
        if evenly and batch_size and batch_size % len(devices):
            raise InputError(
                f"the model keeps batch statistics, so --config.train.batch_size must be a multiple of the "
                f"{len(devices)} devices, not {batch_size}"
            )
        return cls(Mesh(np.array(devices), (AXIS,)))

    def __len__(self) -> int:
        return self.mesh.size

    def __str__(self) -> str:
        first, hosts = self.mesh.devices[0], jax.process_count()
        kind = "CPU" if first.platform == "cpu" else f"{first.platform.upper()} ({first.device_kind})"
        return f"{len(self)} x {kind}" + (f" on {hosts} hosts" if hosts > 1 else "")

    def padded(self, batch_size: int) -> int:
        return batch_size + -batch_size % len(self)

    def forecast_batch_size(self, clips: int, pixels_each: int) -> int:
        """Splits `clips` evenly into batches that each device can take its share of at once."""
        batches = math.ceil(clips / (len(self) * chunks.clips_per_forecast(pixels_each)))
        return self.padded(math.ceil(clips / batches))

    def host_rows(self, batch_size: int) -> range:
        """This host's rows of the padded batch."""
        mine = [i for i, d in enumerate(self.mesh.devices) if d.process_index == jax.process_index()]
        each = self.padded(batch_size) // len(self)
        return range(mine[0] * each, (mine[-1] + 1) * each)

    def by_rows(self, axis: int = 0) -> NamedSharding:
        return NamedSharding(self.mesh, PartitionSpec(*[None] * axis, AXIS))

    def split(self, host_rows: Any, axis: int = 0) -> Any:
        """The global batch, from each host's rows along `axis`."""
        sharding = self.by_rows(axis)
        return jax.tree.map(lambda rows: jax.make_array_from_process_local_data(sharding, rows), host_rows)

    def replicate(self, tree: Any) -> Any:
        """Copies to every device a tree that all hosts hold alike."""
        sharding = NamedSharding(self.mesh, PartitionSpec())
        return jax.tree.map(lambda x: jax.make_array_from_process_local_data(sharding, np.asarray(x)), tree)

    def map(self, function: Callable[[Any, Any], Any], axis: int = 0, *, by_row: bool = False) -> Any:
        """Runs `function(shared, rows)` on each device. Results are alike on all, or else `by_row`.

        The models' reshapes merge the batch with other axes, which defeats automatic sharding.
        """
        return jax.shard_map(
            function,
            mesh=self.mesh,
            in_specs=(PartitionSpec(), PartitionSpec(*[None] * axis, AXIS)),
            out_specs=PartitionSpec(AXIS) if by_row else PartitionSpec(),
            check_vma=False,
        )


def describe_unused_capacity(batch_size: int, used_device_count: int, device_count: int) -> str | None:
    """Describes the idle devices and padding rows of a training step, or returns None if there are none."""
    rows_per_device = math.ceil(batch_size / used_device_count)
    row_count = rows_per_device * used_device_count
    causes = []
    if used_device_count < device_count:
        causes.append(f"{device_count - used_device_count} of {device_count} devices are idle")
    if batch_size < row_count:
        causes.append(f"{row_count - batch_size} of {row_count} batch rows are padding")
    if not causes:
        return None
    unused_fraction = 1 - batch_size / (rows_per_device * device_count)
    full_batch_size = math.ceil(batch_size / device_count) * device_count
    return (
        f"batch size {batch_size} wastes {100 * unused_fraction:.3g}% of the device capacity: "
        f"{' and '.join(causes)}; --config.train.batch_size={full_batch_size} would use all "
        f"{device_count} devices fully"
    )


def is_lead_host() -> bool:
    """The one that writes and prints."""
    return jax.process_index() == 0
