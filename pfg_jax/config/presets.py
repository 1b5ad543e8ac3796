"""Finding a config by a preset's name or a file's path."""

import inspect
import runpy
from collections.abc import Mapping
from pathlib import Path

from ml_collections import ConfigDict

from pfg_jax.config import settings
from pfg_jax.errors import InputError

FOLDER = Path(__file__).parents[1] / "configs"


def preset_names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("[a-z]*.py") if path.stem != "base")


def load_config(name: str | Path, overrides: Mapping[str, object] | None = None) -> ConfigDict:
    """A config to edit or to train with.

    Args:
        name: A preset or a Python file, with `:argument` for its `get_config`.
        overrides: Values under dotted keys, such as `{"train.steps": 500}`. Text is read as in a flag.
    """
    name = str(name)
    place, colon, argument = (
        (name, "", "") if name.endswith(".py") or ":" not in name else name.rpartition(":")
    )
    path = FOLDER / f"{place}.py" if place in preset_names() else Path(place).expanduser()
    if not path.is_file():
        raise InputError(f"{place}: is neither a file nor a preset ({', '.join(preset_names())})")
    try:
        get_config = runpy.run_path(str(path)).get("get_config")
        if not callable(get_config):
            raise InputError(f"{path}: defines no get_config()")
        if colon and not inspect.signature(get_config).parameters:
            raise InputError(f"{place}: takes no :{argument}")
        config = ConfigDict(get_config(argument) if colon else get_config())
    except InputError:
        raise
    except Exception as error:  # The file is the user's own program, and may fail in any way.
        raise InputError(f"{path}: {type(error).__name__}: {error}") from error
    return overridden(config, overrides or {})


def overridden(config: ConfigDict, overrides: Mapping[str, object]) -> ConfigDict:
    for key, value in overrides.items():
        settings.override(config, key, value)
    return config.lock()
