"""Tables of named models, losses and scores, and the plugins that add to them."""

import functools
import importlib
import importlib.metadata
import importlib.util
import re
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from pfg_jax.errors import InputError

ENTRY_POINTS = "pfg_jax.plugins"
# It goes into flags, JSON keys and tables.
NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]*")


class Registry[Entry]:
    def __init__(self, kind: str, built_in: Mapping[str, Entry]) -> None:
        self.kind, self.built_in = kind, dict(built_in)
        self._added: dict[str, Entry] = {}

    def add(self, name: str, entry: Entry) -> None:
        """A name may be given again, as when a notebook's cell is run again, unless it is built in."""
        if not isinstance(name, str) or not NAME.fullmatch(name):
            usage = f'@pfg.register_{self.kind}("mine")'
            raise InputError(f"a {self.kind} needs a name of letters, digits, - and _, as in {usage}")
        if name in self.built_in:
            raise InputError(f"the {self.kind} {name!r} is built in; choose another name")
        self._added[name] = entry

    def added(self) -> dict[str, Entry]:
        _load_installed_plugins()
        return dict(self._added)

    def __getitem__(self, name: str) -> Entry:
        if name in self.built_in:
            return self.built_in[name]
        if name not in self.added():
            raise InputError(
                f"the {self.kind} {name!r} is not registered; pass --plugin=FILE with the code that defines "
                f"it, or import that first in Python. Registered: {', '.join([*self.built_in, *self._added])}"
            )
        return self._added[name]


def _loading(what: str, load: Callable[[], Any]) -> None:
    try:
        load()
    except Exception as error:  # It is the user's own program, and may fail in any way.
        raise InputError(f"{what}: {type(error).__name__}: {error}") from error


@functools.cache
def _load_installed_plugins() -> None:
    for entry_point in importlib.metadata.entry_points(group=ENTRY_POINTS):
        _loading(f"the installed plugin {entry_point.value}", entry_point.load)


def load_plugin(place: str) -> None:
    """Runs a Python file, or imports a module, for its registrations."""
    path = Path(place).expanduser()
    if path.suffix != ".py":
        _loading(f"--plugin={place}", lambda: importlib.import_module(place))
        return
    if not path.is_file():
        raise InputError(f"--plugin={place}: no such file")
    # Under a name of its own, so that a file called models.py shadows nothing. It can import its neighbours.
    spec = importlib.util.spec_from_file_location(f"pfg_plugin_{path.stem}", path)
    assert spec is not None and spec.loader is not None
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    sys.path.append(str(path.resolve().parent))
    _loading(f"--plugin={place}", functools.partial(spec.loader.exec_module, module))
