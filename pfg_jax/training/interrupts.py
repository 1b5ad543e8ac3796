"""Turning SIGTERM and Ctrl-C into a request that the loop answers with a checkpoint."""

import contextlib
import dataclasses
import signal
import threading
from collections.abc import Iterator

SIGNALS = (signal.SIGTERM, signal.SIGINT)


@dataclasses.dataclass
class StopRequest:
    signal: int = 0


@contextlib.contextmanager
def stop_requests() -> Iterator[StopRequest]:
    """A second Ctrl-C stops at once. SIGTERM never does, since launchers often send it twice."""
    request = StopRequest()

    def handle(number: int, _frame: object) -> None:
        if request.signal == number == signal.SIGINT:
            raise KeyboardInterrupt
        request.signal = number

    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():  # Only that one may handle signals.
            for number in SIGNALS:
                stack.callback(signal.signal, number, signal.signal(number, handle))
        yield request
