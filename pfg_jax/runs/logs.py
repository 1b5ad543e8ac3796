"""A run's log: `metrics.jsonl`, and the same values as TensorBoard events."""

import json
import os
import re
import struct
import time
from pathlib import Path
from typing import Any

from pfg_jax.ownership import is_symlink, raise_not_owned
from pfg_jax.runs.files import without_nan
from pfg_jax.runs.folder import check_still_ours
from pfg_jax.runs.storage import in_bucket, names_in, remove_partial, write_bytes

LINES, EVENTS = "metrics.jsonl", "tensorboard"
EVENT_FILE_PREFIX = "events.out.tfevents."
LOGGED_KEY = re.compile(r"(train|val)/.+|learning_rate")
UPLOAD_EVERY = 30  # seconds. A bucket takes the whole file each time, and not often.


def read_log(run: Path) -> list[dict[str, Any]]:
    """Every whole line. A killed process may leave the last one cut short."""
    path, records = run / LINES, []
    for line in path.read_bytes().splitlines() if path.exists() else []:
        try:
            records.append(json.loads(line))
        except ValueError:
            continue
    return records


def check_log_replaceable(run_directory: Path) -> None:
    """Raises if `metrics.jsonl` has a line that training did not write. Appending precludes a digest."""
    path = run_directory / LINES
    if is_symlink(path) or (path.exists() and not all(map(_is_own_line, path.read_bytes().splitlines()))):
        raise_not_owned(path)


def _is_own_line(line: bytes) -> bool:
    prefix = b'{"step": '
    # A kill can truncate a line, and a power failure can fill it with zeros.
    if not prefix.startswith(line.rstrip(b"\0")[: len(prefix)]):
        return False
    try:
        record = json.loads(line)
    except ValueError:
        return True
    return all(key == "step" or LOGGED_KEY.fullmatch(key) for key in record)


def _is_own_event_file(path: Path) -> bool:
    """TensorBoard's writers add a host name to the file name, and start with an event without a summary."""
    from google.protobuf.message import DecodeError
    from tensorboardX.proto.event_pb2 import Event

    if not re.fullmatch(rf"{re.escape(EVENT_FILE_PREFIX)}\d+", path.name):
        return False
    if is_symlink(path) or not path.is_file():
        return False
    content = path.read_bytes()
    event_size = int.from_bytes(content[:8], "little")
    try:
        values = Event.FromString(content[12 : 12 + event_size]).summary.value
    except DecodeError:
        return False
    return not content or (bool(values) and all(LOGGED_KEY.fullmatch(value.tag) for value in values))


def _reset_event_files(directory: Path) -> Path:
    """Deletes the event files of earlier launches, and returns an unused path for the next."""
    remove_partial(directory)
    for name in names_in(directory):
        if _is_own_event_file(directory / name):
            (directory / name).unlink()
    timestamp = int(time.time())
    while f"{EVENT_FILE_PREFIX}{timestamp}" in names_in(directory):
        timestamp += 1
    return directory / f"{EVENT_FILE_PREFIX}{timestamp}"


def _line(record: dict[str, Any]) -> bytes:
    return (json.dumps(record) + "\n").encode()


def _event(record: dict[str, Any]) -> bytes:
    """Framed here, since TensorBoard's own writer works in a thread whose death hangs the program."""
    from tensorboardX.proto.event_pb2 import Event
    from tensorboardX.record_writer import masked_crc32c

    values = [{"tag": k, "simple_value": v} for k, v in record.items() if k != "step" and v is not None]
    event = Event(wall_time=time.time(), step=record["step"], summary={"value": values}).SerializeToString()
    parts = struct.pack("<Q", len(event)), event
    return b"".join(part + struct.pack("<I", masked_crc32c(part)) for part in parts)


class Log:
    """Opening it at a step drops what was logged later, since those steps are about to run again."""

    def __init__(self, run: Path, step: int | None) -> None:
        kept = [record for record in read_log(run) if step is not None and record["step"] <= step]
        self._forms = {run / LINES: _line, _reset_event_files(run / EVENTS): _event}
        self._contents = {path: bytearray().join(map(form, kept)) for path, form in self._forms.items()}
        self._run, self._is_appended = run, not in_bucket(run)
        self._write_whole()

    def write(self, step: int, values: dict[str, float]) -> None:
        record = without_nan({"step": step, **values})
        for path, form in self._forms.items():
            if self._is_appended:
                with path.open("ab") as file:
                    file.write(form(record))
                    file.flush()
                    os.fsync(file.fileno())
            else:
                self._contents[path] += form(record)
        if time.monotonic() > self._written + UPLOAD_EVERY:
            self.flush()

    def flush(self) -> None:
        """A checkpoint must never be ahead of the log."""
        if not self._is_appended:
            check_still_ours(self._run)
            self._write_whole()

    def _write_whole(self) -> None:
        for path, content in self._contents.items():
            write_bytes(path, bytes(content))
        self._written = time.monotonic()
