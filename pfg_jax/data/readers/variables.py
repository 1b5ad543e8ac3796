"""Chooses among the arrays of a file."""

import fnmatch
from collections.abc import Mapping
from pathlib import Path

from pfg_jax.data.clips import NoFrames, some_of
from pfg_jax.data.options import flag
from pfg_jax.data.readers.request import Request
from pfg_jax.data.readers.split_names import split_named
from pfg_jax.errors import InputError

Shapes = Mapping[str, tuple[int, ...]]


def listed(wanted: str | None) -> list[str]:
    """The names in a `variable` option that is no pattern."""
    return [] if wanted is None or "*" in wanted else [name.strip().strip("/") for name in wanted.split(",")]


def wanted_variables(request: Request) -> list[str]:
    """Those of the option, or else those that the run was trained on."""
    if request.options.variable or not (request.run and request.run.meaning):
        return listed(request.options.variable)
    return list(dict.fromkeys(each.variable for each in request.run.meaning.channels if each.variable))


def choose_variables(
    shapes: Shapes, request: Request, path: Path, *, in_part: bool = False
) -> list[list[str]]:
    """Groups of variables to stack as channels: one group, or one for each match of a * or named split.

    With `in_part`, other files may hold the rest of what is wanted.
    """
    from natsort import natsorted

    option, wanted = request.options.variable, wanted_variables(request)
    if option and (matches := fnmatch.filter(shapes, option)) and not wanted:
        return [[name] for name in natsorted(matches)]
    found = {name: key for name in wanted if (key := _key_of(name, shapes, path))}
    if found and (in_part or len(found) == len(wanted)):
        first, *others = found.values()
        for key in others:
            if shapes[key] != shapes[first]:
                raise InputError(f"{path}: {first} and {key} differ in shape, so cannot be channels")
        return [[first, *others]]
    if (
        request.is_static
        and not option
        and (maps := [key for key, shape in shapes.items() if sum(side > 2 for side in shape) == 2])
    ):
        return [[name] for name in maps]
    names = _frame_arrays(shapes)
    splits = {split_named(name) for name in names}
    are_several = len(names) > 1 and (None in splits or len(splits) < len(names))
    if option or (wanted and are_several):
        absent = next((name for name in wanted if name not in found), option)
        asker = flag("variable") if option else "which the run was trained on"
        raise NoFrames(f"{path}: has no array {absent!r} ({asker}), only {some_of(shapes)}")
    if not names:
        raise NoFrames(f"{path}: holds no array of frames, only {some_of(shapes) or 'other things'}")
    if are_several:
        raise _several(names, path)
    return [[name] for name in names]


def _key_of(name: str, shapes: Shapes, path: Path) -> str | None:
    """A variable in a group needs its group's name only if another has the same."""
    keys = [name] if name in shapes else [key for key in shapes if key.endswith(f"/{name}")]
    if len(keys) > 1:
        raise _several(keys, path)
    return keys[0] if keys else None


def _frame_arrays(shapes: Shapes) -> list[str]:
    """Beside arrays with a time axis, single maps are masks or coordinates."""
    grids = [name for name, shape in shapes.items() if sum(side > 2 for side in shape) >= 2]
    most_axes = max((len(shapes[name]) for name in grids), default=0)
    return [name for name in grids if len(shapes[name]) >= min(most_axes, 3)]


def _several(names: list[str], path: Path) -> InputError:
    return InputError(f"{path}: holds several arrays ({some_of(names)}); choose with {flag('variable')}")
