"""Sharing torch's threads out among whole jobs, which keeps cores busier than splitting each small operation."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor

import torch

MAX_WORKERS = 8  # more would only queue for the GIL


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], workers: int
) -> Generator[Result]:
    """Map in order on up to `workers` threads, one job ahead of them. Codecs, NumPy and torch release the GIL.

    The workers divide the caller's torch threads, so a nested call uses only its worker's share.
    Closing the generator waits for the running jobs and starts no more.
    """
    threads = torch.get_num_threads()
    if (workers := min(workers, threads, MAX_WORKERS)) < 2:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(workers, initializer=_use_threads, initargs=(threads // workers,))
    jobs: deque[Future[Result]] = deque()
    try:
        for item in items:
            jobs.append(pool.submit(function, item))
            if len(jobs) > workers:
                yield jobs.popleft().result()
        while jobs:
            yield jobs.popleft().result()
    finally:
        try:
            pool.shutdown(cancel_futures=True)
        finally:  # even after a second Ctrl-C
            torch.set_num_threads(threads)


def _use_threads(count: int) -> None:
    """The count holds for this thread, and is also what later threads start with."""
    torch.get_num_threads()  # or the first operation would apply that shared starting value
    torch.set_num_threads(count)
