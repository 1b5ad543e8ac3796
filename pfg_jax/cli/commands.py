"""Each command is one library call. Imports are local, so that a command loads only what it needs."""

from argparse import Namespace
from typing import TYPE_CHECKING

import pfg_jax as pfg
from pfg_jax.errors import InputError

if TYPE_CHECKING:
    from pfg_jax.config.options import Options


def _options(flags: Namespace) -> "Options":
    from pfg_jax.config.options import Options

    return Options.from_config(pfg.load_config(flags.config or "custom", flags.overrides))


def run_train(flags: Namespace) -> int:
    from pfg_jax.config.presets import overridden
    from pfg_jax.runs.folder import Run, is_run
    from pfg_jax.runs.storage import located

    if flags.config is not None:
        config = pfg.load_config(flags.config, flags.overrides)
    elif is_run(located(flags.workdir)):
        config = overridden(Run.open(flags.workdir).options.to_config(), flags.overrides)
    else:
        raise InputError(f"{flags.workdir}: holds no run to go on with; give --config to start one")
    outcome = pfg.train(config, flags.workdir)
    # As shells report a signal, so that `train && eval` does not take a stopped run for a finished one.
    return 128 + outcome.signal if outcome.signal else 0


def run_eval(flags: Namespace) -> None:
    choices = {
        name: getattr(flags, name)
        for name in ("data", "horizon", "step", "thresholds", "scales", "forecast", "output")
    }
    pfg.evaluate(flags.workdir, **choices)


def run_predict(flags: Namespace) -> None:
    choices = {name: getattr(flags, name) for name in ("horizon", "step", "start", "end", "overwrite")}
    print(*pfg.predict(flags.workdir, flags.input, flags.output, **choices), sep="\n")


def run_inspect(flags: Namespace) -> None:
    print(pfg.data.open_dataset(_options(flags).data).describe())


def run_prepare(flags: Namespace) -> None:
    print(pfg.data.prepare(_options(flags).data, flags.output))


def run_import(flags: Namespace) -> None:
    from pfg_jax.serving.torch_files import import_weights

    print(import_weights(flags.input, flags.workdir, _options(flags)))


def run_export(flags: Namespace) -> None:
    from pfg_jax.serving.exporting import export

    print(export(flags.workdir, flags.output, horizon=flags.horizon, step=flags.step, size=flags.size))


def run_summary(flags: Namespace) -> None:
    from pfg_jax.analysis.summary import summarise

    print(summarise(_options(flags), flags.size))


def run_analyze(flags: Namespace) -> None:
    from pfg_jax.analysis.analyze import analyze

    choices = {name: getattr(flags, name) for name in ("data", "step", "spectrum", "output")}
    print(f"report: {analyze(flags.workdir, **choices)}")


def run_compare(flags: Namespace) -> None:
    print(pfg.compare(flags.runs, flags.output))
