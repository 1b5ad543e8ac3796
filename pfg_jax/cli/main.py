"""The `pfg` command: flags in, one library call, errors as one line."""

import signal
import sys
from collections.abc import Sequence

from pfg_jax.cli import commands
from pfg_jax.cli.parser import parse
from pfg_jax.cli.process import configure_jax, join_hosts, quieten_orbax
from pfg_jax.errors import InputError, TrainingError
from pfg_jax.registry import load_plugin


def main(argv: Sequence[str] | None = None) -> int:
    try:
        flags = parse(sys.argv[1:] if argv is None else argv)
        configure_jax()
        quieten_orbax()
        if "coordinator" in flags:  # Before the plugins, which may compute as they load.
            join_hosts(flags)
        for plugin in flags.plugin:
            load_plugin(plugin)
        return getattr(commands, f"run_{flags.command}")(flags) or 0
    except (InputError, TrainingError, OSError) as error:
        print("error:", " ".join(str(error).splitlines()), file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except MemoryError as error:
        print("error: out of memory.", error, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
