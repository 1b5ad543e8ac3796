"""Reading ahead on threads. Decoders and NumPy release the interpreter's lock while they work."""

import collections
import os
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor

MOST_THREADS = 16


def prefetch[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], threads: int | None = None
) -> Generator[Result, None, None]:
    """`map(function, items)`, in order and at most one result a thread ahead. Closing it ends the threads."""
    threads = threads or min(os.cpu_count() or 1, MOST_THREADS)
    pending: collections.deque[Future[Result]] = collections.deque()
    pool = ThreadPoolExecutor(threads, thread_name_prefix="prefetch")
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        # Not waiting: the garbage collector may close this generator from one of the pool's own threads.
        pool.shutdown(wait=False, cancel_futures=True)
