"""Settings of the whole process, which a library must not make for its host program."""

import argparse
import ipaddress
import logging
import os
import sys
from pathlib import Path

import platformdirs

from pfg_jax.errors import InputError

# Each holds its own copy of the weights and of one clip's activations.
MOST_CPU_DEVICES = 4
CACHE_BYTES = 2**31
HOUR = 3600
LOOPBACK_NAMES = ("localhost", "localhost.localdomain", "localhost6", "ip6-localhost", "ip6-loopback")


def configure_jax() -> None:
    """Call it before JAX is imported. Whatever the user has set stays."""
    environment, flags = os.environ, os.environ.get("XLA_FLAGS", "")
    # XLA takes anything but flags for the name of a file that holds them.
    names_a_file = flags.strip() and not flags.lstrip().startswith("--")
    flags = Path(flags).read_text() if names_a_file else flags
    if "JAX_COMPILATION_CACHE_DIR" not in environment:
        environment["JAX_COMPILATION_CACHE_DIR"] = str(platformdirs.user_cache_path("pfg_jax") / "programs")
        environment.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(CACHE_BYTES))
    environment.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    environment.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    if "xla_force_host_platform_device_count" not in flags:
        # XLA spreads one small operation over cores badly; cores that each take whole clips never wait.
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        environment.setdefault("JAX_NUM_CPU_DEVICES", str(min(cores, MOST_CPU_DEVICES)))
    # By default XLA aborts when one CPU device is 40 seconds behind another.
    patience = f"--xla_cpu_collective_call_terminate_timeout_seconds={24 * HOUR}"
    if not names_a_file and patience not in flags:
        environment["XLA_FLAGS"] = f"{patience} {flags}".strip()


def quieten_orbax() -> None:
    """A failed save is reported as one line; Orbax would add a traceback for every array in flight.

    It closes its event loop at the first failure, so asyncio reports the other arrays too.
    """
    from absl.logging import get_absl_logger

    def report(ignored: "sys.UnraisableHookArgs") -> None:
        if str(ignored.exc_value) != "Event loop is closed":
            sys.__unraisablehook__(ignored)

    for logger in (get_absl_logger(), logging.getLogger("asyncio")):
        logger.setLevel(logging.CRITICAL)
    sys.unraisablehook = report


def select_bind_address(coordinator: str) -> str | None:
    """Returns the address on which process 0 listens, or None for JAX's default of all interfaces.

    Debian resolves a machine's own name to 127.0.1.1, which other hosts cannot reach, so only an IP address
    or a loopback name selects an interface.
    """
    host = coordinator.rpartition(":")[0].strip("[]").rstrip(".").lower()
    if host in LOOPBACK_NAMES or host.endswith(".localhost"):
        return coordinator
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return None
    return coordinator


def join_hosts(flags: argparse.Namespace) -> None:
    by_hand = (flags.coordinator, flags.processes, flags.process_id)
    if None in by_hand and any(value is not None for value in by_hand):
        raise InputError("--coordinator, --processes and --process-id go together")
    if not flags.distributed and flags.coordinator is None:
        return
    import jax

    # The loop handles SIGTERM itself; JAX's service would take the signal and deadlock.
    jax.config.update("jax_enable_preemption_service", False)
    if flags.coordinator is not None:
        jax.distributed.initialize(
            *by_hand,
            cluster_detection_method="deactivate",
            coordinator_bind_address=select_bind_address(flags.coordinator),
        )
        return
    try:
        # A task that Slurm gave one GPU sees it as device 0, and JAX would ask for the task's number.
        visible = os.environ.get("CUDA_VISIBLE_DEVICES", "")
        jax.distributed.initialize(local_device_ids=[0] if visible and "," not in visible else None)
    except ValueError as error:
        raise InputError(f"--distributed found no cluster; use --coordinator ({error})") from error
