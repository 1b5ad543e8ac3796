"""The models that a config can name."""

import dataclasses
import json
from collections.abc import Callable, Mapping
from typing import Any

import flax.linen as nn
import numpy as np
from ml_collections import ConfigDict

from pfg_jax import limits
from pfg_jax.config import settings
from pfg_jax.data.options import DataOptions
from pfg_jax.errors import InputError
from pfg_jax.models.ahead import Traits
from pfg_jax.models.fgdfpn.model import FGDFPN
from pfg_jax.models.pfgcast.model import PFGCast
from pfg_jax.models.pfgnet.model import PFGNet
from pfg_jax.models.simvp.model import TAU, SimVP
from pfg_jax.registry import Registry

MODELS = Registry[type[nn.Module]](
    "model", {"pfgcast": PFGCast, "pfgnet": PFGNet, "fgdfpn": FGDFPN, "simvp": SimVP, "tau": TAU}
)
# A model that has fields of these names gets them from the data, not from its config.
FROM_DATA = ("frames", "out_frames", "channels", "target_channels", "known_channels", "traits")
SIZE_LIMITS = {  # Of the built-in models' settings, by the end of their names.
    **dict.fromkeys(("depth", "blocks"), limits.DEPTH),
    **dict.fromkeys(("width", "widths", "hidden"), limits.WIDTH),
    **dict.fromkeys(("scales", "size", "thickness", "groups", "ratio"), limits.KERNEL),
    "stages": limits.STAGES,
}


def register_model[Model: type[nn.Module]](name: str) -> Callable[[Model], Model]:
    """A decorator that makes a Flax module the preset `custom:NAME`, with its fields as `model.` settings.

    The module's `__call__(past, *, train)` maps [batch, time, height, width, channels] to one or more next
    frames. It may draw from the "dropout" stream and keep collections beside "params".

    Args:
        name: What configs and run folders call it.
    """

    def register(model: Model) -> Model:
        if not (isinstance(model, type) and issubclass(model, nn.Module)):
            raise InputError(f"the model {name!r} must be a subclass of flax.linen.Module, not {model!r}")
        for field in dataclasses.fields(model):
            is_required = field.default is field.default_factory is dataclasses.MISSING
            if is_required and field.name not in (*FROM_DATA, *settings.fields_of(model)):
                raise InputError(f"the model {name!r} needs a default for {field.name}, which is no setting")
        MODELS.add(name, model)
        return model

    return register


def model_section(name: str, /, **values: Any) -> ConfigDict:
    """`config.model` for a model at its defaults, except for `values`."""
    section = settings.section(MODELS[name], FROM_DATA, **values)
    section.name = name
    return section


def model_values(name: str, model: nn.Module) -> dict[str, Any]:
    """Every setting of a model, as JSON holds it."""
    values = {key: value for key, value in settings.as_values(model).items() if key not in FROM_DATA}
    return {"name": name, **json.loads(json.dumps(values))}


def build_model(
    section: Mapping[str, Any], data: DataOptions, channels: int = 1, traits: Traits | None = None
) -> nn.Module:
    values = dict(section)
    kind = MODELS[values.pop("name", "")]
    found = data.in_frames, data.out_frames, channels, data.targets(channels), data.known_channels or ()
    from_data = dict(zip(FROM_DATA, (*found, traits or Traits()), strict=True))
    wanted = {
        field.name: from_data[field.name] for field in dataclasses.fields(kind) if field.name in from_data
    }
    # Through the check, a setting that has no default and was not given is named.
    defaults = {name: None for name, field in settings.fields_of(kind).items() if field.default is None}
    given = {name: value for name, value in (defaults | values).items() if name not in wanted}
    checked = settings.checked(kind, given, "model")
    for key, value in settings.flatten(given).items() if section["name"] not in MODELS.added() else ():
        for ending in filter(key.endswith, SIZE_LIMITS):
            limits.at_most(max(np.ravel(value or 0).tolist()), SIZE_LIMITS[ending], f"--config.model.{key}")
    return kind(**checked, **wanted)
