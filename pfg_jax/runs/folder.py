"""The run folder: all that is needed to resume, evaluate or forecast. It holds no code and can be moved."""

import contextlib
import dataclasses
import functools
import io
import logging
import re
import uuid
from collections.abc import Iterator
from pathlib import Path

import filelock
import numpy as np
from clu import parameter_overview

from pfg_jax import ownership
from pfg_jax.config.options import Options
from pfg_jax.data.info import DataInfo
from pfg_jax.errors import InputError, TrainingError
from pfg_jax.forecasting.pipeline import Pipeline, traits_of
from pfg_jax.models.weights import Variables
from pfg_jax.runs import storage
from pfg_jax.runs.checkpoints import FORMAT, Absent, Arrays, Checkpoints, shaped_like
from pfg_jax.runs.files import read_json, serialize_json, write_files
from pfg_jax.runs.migration import from_format_1, with_channels
from pfg_jax.runs.storage import write_bytes

MANIFEST, CONFIG, DATA = "run.json", "config.json", "data.json"
MEAN_FRAME, MAPS, PARAMETERS, LOCK = "mean_frame.npy", "maps.npy", "parameters.txt", ".lock"
PARAMETER_TABLE = re.compile(rb"([+|].*[+|]\n)+Total: [\d,]+( -- [\d,]+ bytes)?\n")
PROCESS = uuid.uuid4().hex.encode()


@dataclasses.dataclass(frozen=True)
class Run:
    path: Path
    options: Options
    info: DataInfo
    imported: bool = False  # The weights came from elsewhere, so the training data is unknown.

    @classmethod
    def open(cls, path: str | Path) -> "Run":
        path = storage.located(path)
        if not is_run(path):
            cause = f"is not a run folder: it has no {MANIFEST}" if path.exists() else "does not exist"
            raise InputError(f"{path}: {cause}")
        manifest = read_json(path / MANIFEST)
        if manifest.get("format") not in range(1, FORMAT + 1):
            raise InputError(f"{path}: has format {manifest.get('format')}, not {FORMAT}; upgrade pfg_jax")
        arrays = {}
        for name in (MEAN_FRAME, MAPS):
            with _naming(path / name):
                if manifest.get(key := name.removesuffix(".npy")):
                    arrays[key] = np.load(io.BytesIO((path / name).read_bytes()), allow_pickle=False)
        config, data = read_json(path / CONFIG), read_json(path / DATA)
        with _naming(path / CONFIG):
            options = Options.as_stored(config)
        with _naming(path / DATA):
            return cls(
                path,
                options,
                DataInfo.from_json(with_channels(data), **arrays),
                bool(manifest.get("imported")),
            )

    def write(self) -> None:
        """`run.json` goes last: without it, the folder is not yet a run."""
        if storage.in_bucket(self.path):
            write_bytes(self.path / LOCK, PROCESS)
        params = self.pipeline.abstract_variables["params"]
        overview = parameter_overview.get_parameter_overview(params, include_stats=False)
        files = {
            CONFIG: serialize_json(self.options.to_json()),
            DATA: serialize_json(self.info.to_json()),
            PARAMETERS: (overview + "\n").encode(),
        }
        facts = {"imported": self.imported}
        for name, array in ((MEAN_FRAME, self.info.mean_frame), (MAPS, self.info.context.maps)):
            facts[name.removesuffix(".npy")] = array is not None
            if array is not None:
                np.save(buffer := io.BytesIO(), array)
                files[name] = buffer.getvalue()
        files[MANIFEST] = serialize_json({"format": FORMAT, **facts})
        manifest = ownership.Manifest(self.path, "run")
        write_files(manifest, files, _recognize_run_files(manifest))

    @property
    def name(self) -> str:
        return storage.absolute(self.path).name

    @property
    def checkpoints(self) -> Checkpoints:
        return Checkpoints(self.path / "checkpoints")

    @functools.cached_property
    def pipeline(self) -> Pipeline:
        """Only this needs the run's model to be registered."""
        data, channels = self.options.data, self.info.frame_shape[2]
        model = self.options.build_model(channels, traits_of(self.info, len(data.known_channels or ())))
        roles = data.targets(channels), data.known_channels or ()
        return Pipeline(
            model, self.info, data.in_frames, data.out_frames, *roles, knows_its_size=not self.imported
        )

    def load(self, step: int, item: str) -> Arrays:
        """A checkpoint's "weights" or "training" under today's names, whichever release wrote it."""
        arrays, progress = self.checkpoints.load(step, item)
        if progress.get("format", 1) == 1:
            return from_format_1(arrays, item, self.options.model)
        return arrays

    def variables(self, step: int) -> Variables:
        template = self.pipeline.abstract_variables
        return shaped_like(template, self.load(step, "weights"), self.checkpoints.path(step))

    def chosen(self, step: int | None, like: Pipeline | None = None) -> tuple[int, Variables]:
        """That step; by default the best that can be read, with a warning about any that is passed over."""
        if step is not None:
            return step, self.variables(step)
        damaged: dict[int, str] = {}
        while True:  # Training may replace the best one meanwhile.
            order, causes = self.checkpoints.ranked()
            causes, step = [*causes, *damaged.values()], next((s for s in order if s not in damaged), None)
            if step is None:
                raise InputError("; ".join(causes) or f"{self.path}: has no checkpoint yet")
            try:
                weights = self.load(step, "weights")
                break
            except InputError as error:
                damaged |= {} if isinstance(error, Absent) else {step: str(error)}
        for cause in causes:
            logging.getLogger(__name__).warning("%s; using step %d", cause, step)
        template = (like or self.pipeline).abstract_variables
        return step, shaped_like(template, weights, self.checkpoints.path(step))


def is_run(path: Path) -> bool:
    return (path / MANIFEST).is_file()


def _recognize_run_files(manifest: ownership.Manifest) -> set[str]:
    """Returns the files of an existing run that are identified by their content instead of a digest."""
    if not is_run(manifest.directory):
        return set()
    run = Run.open(manifest.directory)
    names = {MANIFEST, CONFIG, DATA}  # They were just parsed as this run's state, with any edits.
    if manifest.digests:
        return names
    # An earlier release wrote no manifest.
    if run.info.mean_frame is not None:
        names.add(MEAN_FRAME)
    if run.info.context.maps is not None:
        names.add(MAPS)
    overview = run.path / PARAMETERS
    if overview.is_file() and PARAMETER_TABLE.fullmatch(overview.read_bytes()):
        names.add(PARAMETERS)
    return names


def check_usable(path: Path) -> None:
    """Raises if a run in `path` would mix with a user's files or replace one."""
    if not path.exists():
        return
    if not path.is_dir():
        raise InputError(f"{path}: is a file, not a folder")
    manifest = ownership.Manifest(path, "run")
    if is_run(path):
        recognized = _recognize_run_files(manifest)
        manifest.check_replaceable({PARAMETERS, *manifest.digests, *recognized}, recognized)
        return
    # A process that was killed while creating the run left these.
    ours = {name for name in manifest.digests if manifest.find_foreign([name]) is None}
    # Logs are let be, since a job's output is often sent into its folder.
    names = (name for name in storage.names_in(path) if not name.startswith("."))
    foreign = [name for name in names if name not in ours and not name.endswith((".log", ".out", ".err"))]
    if foreign:
        raise InputError(
            f"{path}: is not a run folder and is not empty (it holds {foreign[0]}); choose another"
        )
    # A lock file is empty on a file system, and contains a process identifier in a bucket.
    lock = path / LOCK
    if not manifest.digests and lock.is_file() and not re.fullmatch(rb"([0-9a-f]{32})?", lock.read_bytes()):
        ownership.raise_not_owned(lock)


@contextlib.contextmanager
def locked(path: Path, *, must_be_new: bool = False) -> Iterator[None]:
    """The right to write a run. The system drops it when the process dies."""
    check_usable(path)
    with contextlib.nullcontext() if storage.in_bucket(path) else _acquired(path):
        if must_be_new and is_run(path) and not _is_interrupted_import(path):
            raise InputError(f"{path}: already holds a run; choose another folder")
        yield


def _is_interrupted_import(path: Path) -> bool:
    run = Run.open(path)
    return run.imported and not run.checkpoints.steps()


def _acquired(path: Path) -> contextlib.AbstractContextManager[object]:
    try:
        path.mkdir(parents=True, exist_ok=True)
        return filelock.FileLock(path / LOCK).acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"{path}: another process is training in this folder") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from error


def check_still_ours(path: Path) -> None:
    """A bucket has no locks, so there the process that came last goes on, and an earlier one stops."""
    if storage.in_bucket(path) and (path / LOCK).read_bytes() != PROCESS:
        raise TrainingError(f"{path}: another process has taken this run over")


@contextlib.contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, ValueError, TypeError, LookupError, AttributeError) as error:
        raise InputError(f"{path}: is damaged: {error}") from error
