"""Between typed dataclasses, which the library takes, and the ConfigDicts that users edit."""

import ast
import collections.abc
import contextlib
import dataclasses
import difflib
import math
import os
import types
import typing
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from ml_collections import ConfigDict, config_dict

from pfg_jax.errors import InputError

WORDS = {bool: "true or false", int: "a whole number", float: "a finite number", str: "text"}
SEQUENCES = (tuple, list, collections.abc.Sequence)


class Field(typing.NamedTuple):
    kind: Any  # bool, int, float, str, tuple or a dataclass
    item: Any  # the kind of a tuple's items
    optional: bool
    default: Any  # None if it has none
    takes_one: bool = False  # whether a single item may stand for the tuple


def fields_of(cls: Any) -> dict[str, Field]:
    """The fields that are settings. Others, such as functions and layers, keep their defaults."""
    hints: dict[str, Any] = {}
    with contextlib.suppress(NameError):  # A hint that names something local; the defaults then decide.
        hints = typing.get_type_hints(cls)
    found = {
        field.name: _setting(field, hints.get(field.name))
        for field in dataclasses.fields(cls)
        if field.init and not (field.name in ("parent", "name") and hasattr(cls, "apply"))  # Flax's own
    }
    return {name: field for name, field in found.items() if field is not None}


def _setting(field: dataclasses.Field, hint: Any) -> Field | None:
    """By the first of the hint's types that the default has, or else by the default's own."""
    default = field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
    default = None if default is dataclasses.MISSING else default
    is_union = typing.get_origin(hint) in (typing.Union, types.UnionType)
    choices = typing.get_args(hint) if is_union else (hint,)
    optional = type(None) in choices or field.default is None
    is_sequence = isinstance(default, tuple | list) and default
    own_type = types.GenericAlias(tuple, (type(default[0]), ...)) if is_sequence else type(default)  # type: ignore[index]
    for choice in (*choices, own_type):
        origin, arguments = typing.get_origin(choice), typing.get_args(choice)
        kind = type(arguments[0]) if origin is typing.Literal else tuple if origin in SEQUENCES else choice
        item = arguments[0] if kind is tuple and arguments else None
        if dataclasses.is_dataclass(kind) and isinstance(default, kind) and not hasattr(kind, "apply"):  # type: ignore[arg-type]
            return Field(kind, None, optional, default)
        if any((item or kind) is plain for plain in WORDS):
            setting = Field(kind, item, optional, None, takes_one=item is not None and item in choices)
            with contextlib.suppress(InputError):
                return setting._replace(default=None if default is None else _typed(default, setting, ""))
    return None


def section(cls: Any, without: Iterable[str] = (), /, **values: Any) -> ConfigDict:
    """The fields of a dataclass at their defaults, except for `values`."""
    config = ConfigDict()
    for name, field in fields_of(cls).items():
        if dataclasses.is_dataclass(field.kind):
            config[name] = section(field.kind, (), **as_values(field.default))
        elif name not in without:
            kind = object if field.takes_one else field.kind
            config[name] = config_dict.placeholder(kind) if field.default is None else field.default
    with config.lock().ignore_type():
        config.update(
            {
                name: value
                for name, value in values.items()
                if value is not None or config.get(name) is not None
            }
        )
    return config.unlock()


def as_values(options: Any) -> dict[str, Any]:
    """A dataclass's settings as nested dicts."""
    values = {name: getattr(options, name) for name in fields_of(type(options))}  # type: ignore[arg-type]
    return {name: as_values(v) if dataclasses.is_dataclass(v) else v for name, v in values.items()}


def unknown_key(key: str, known: Iterable[str]) -> InputError:
    close = difflib.get_close_matches(key, list(known), 1)
    return InputError(f"there is no setting {key}" + (f"; did you mean {close[0]}?" if close else ""))


def checked(cls: Any, values: Mapping[str, Any], path: str) -> dict[str, Any]:
    """The section at `path`, with every value checked against its field's type."""
    fields = fields_of(cls)
    for name in values:
        if name not in fields:
            raise unknown_key(f"{path}.{name}", (f"{path}.{known}" for known in fields))
    return {name: _typed(value, fields[name], f"{path}.{name}") for name, value in values.items()}


def build[Options](cls: type[Options], values: Mapping[str, Any], path: str) -> Options:
    return cls(**checked(cls, values, path))


def _typed(value: Any, field: Field, key: str) -> Any:
    if value is None and field.optional:
        return None
    if isinstance(field.kind, type) and dataclasses.is_dataclass(field.kind):
        return dataclasses.replace(field.default, **checked(field.kind, value, key))
    if field.kind is tuple:
        items = value if isinstance(value, list | tuple) else [value]
        return tuple(_typed(item, Field(field.item, None, False, None), key) for item in items)
    if field.kind is float and type(value) is int:
        return float(value)
    if type(value) is not field.kind or (field.kind is float and not math.isfinite(value)):
        raise InputError(f"--config.{key} must be {WORDS[field.kind]}, not {value!r}")
    return value


def flatten(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Every value of nested mappings under its dotted key."""
    flat: dict[str, Any] = {}
    for name, value in config.items():
        flat |= flatten(value, f"{prefix}{name}.") if isinstance(value, Mapping) else {prefix + name: value}
    return flat


def override(config: ConfigDict, key: str, value: Any) -> None:
    """Sets one value. Text is read as in a flag. Its type is checked when its section is built."""
    known = flatten(config.to_dict())
    if key not in known:
        raise unknown_key(key, known)
    *parents, name = key.split(".")
    for parent in parents:
        config = config[parent]
    value = _parsed(value, config.get_type(name)) if isinstance(value, str) else _plain(value, key)
    with config.ignore_type():
        config[name] = value


def _plain(value: Any, key: str) -> Any:
    """A Python value as JSON can hold it."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if value is None or type(value) in WORDS:
        return value
    if key.startswith("data.") and key.endswith("path"):
        raise InputError(
            f"{key} takes a path, not a {type(value).__name__}; give arrays as pfg.train(..., data=)"
        )
    if isinstance(value, list | tuple | range):
        return tuple(_plain(item, key) for item in value)
    if isinstance(value, type | np.dtype) and key.endswith("dtype"):
        return np.dtype(value).name
    if getattr(value, "ndim", 2) <= 1:
        return _plain(value.tolist(), key)
    raise InputError(f"{key} takes numbers, text or a tuple of them, not a {type(value).__name__}")


def _parsed(text: str, kind: type) -> Any:
    if text == "None":
        return None
    if kind in (tuple, list):
        return tuple(_literal(item.strip()) for item in text.strip("()[] ").split(",") if item.strip())
    return text if kind is str else _literal(text)


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval(text.capitalize() if text.lower() in ("true", "false") else text)
    except (ValueError, SyntaxError):
        return text
