"""Work on a stream of items with several cores, in order and in bounded memory."""

import collections
import itertools
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import Any, TypeVar

from das_jax.support.errors import STOP_SIGNALS

Item = TypeVar("Item")
Result = TypeVar("Result")

_RUN_CHARACTERS, _RUN_ITEMS = 1 << 20, 16384
_ITEMS_A_PROCESS = 4  # Fewer do not repay its start.
_MOST_THREADS = 8  # NumPy holds the interpreter for part of the time, so more would only wait.
_PREFETCHED = 16


def runs(
    items: Iterable[Item], characters: Callable[[Any], int] = len, most: int = 0
) -> Iterator[list[Item]]:
    """Groups texts into lists of bounded size. No texts give one empty list."""
    run, total, empty = [], 0, True
    for item in items:
        run.append(item)
        total += characters(item)
        if total >= (most or _RUN_CHARACTERS) or len(run) >= _RUN_ITEMS:
            yield run
            run, total, empty = [], 0, False
    if run or empty:
        yield run


def in_threads(
    work: Callable[[Item], Result], items: Iterable[Item], threads: int = 0
) -> Iterator[Result]:
    """Maps lazily and in order on a thread pool, for work that is mostly NumPy's or XLA's."""
    source = iter(items)
    first = list(itertools.islice(source, 2))
    if len(first) < 2:
        yield from map(work, first)
        return
    threads = threads or min(_cores(), _MOST_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        yield from _ordered(pool, work, itertools.chain(first, source), threads)


def in_chunks(
    work: Callable[[list[Item]], Result], items: Iterable[Item], size: Callable[[Any], int] = len
) -> Iterator[Result]:
    """Applies `work` to `runs` of texts, in order and in bounded memory.

    Two runs are under way at a time, so that one is tokenised while XLA works on the other.
    """
    return in_threads(work, runs(items, size), threads=2)


def in_processes(
    work: Callable[[Item], Result], items: Iterable[Item], most: int = 64
) -> Iterator[Result]:
    """Maps lazily and in order on a process pool, for work that holds the GIL, as jieba does."""
    source = iter(items)
    first = list(itertools.islice(source, _ITEMS_A_PROCESS))
    if len(first) == _ITEMS_A_PROCESS:  # A lone text must not wait for the cores to be counted.
        first += itertools.islice(source, _ITEMS_A_PROCESS * (min(_cores(), most) - 1))
    workers, items = len(first) // _ITEMS_A_PROCESS, itertools.chain(first, source)
    if workers < 2 or multiprocessing.current_process().daemon:  # That may have no children.
        yield from map(work, items)
        return
    import loky  # Unlike multiprocessing, it does not run the user's script again in each worker.

    with loky.ProcessPoolExecutor(workers, initializer=_serve, initargs=(os.getpid(),)) as pool:
        yield from _ordered(pool, work, items, 2 * workers)


def in_background(work: Callable[[], Result]) -> Future[Result]:
    """Starts `work` in another thread."""
    pool = ThreadPoolExecutor(1)
    future = pool.submit(work)
    pool.shutdown(wait=False)
    return future


def prefetched(items: Iterable[Item]) -> Iterator[Item]:
    """Yields the items, which another thread makes ahead of their use."""
    source = iter(items)
    with ThreadPoolExecutor(1) as pool:
        blocks = _ordered(
            pool, lambda count: list(itertools.islice(source, count)), itertools.repeat(_PREFETCHED)
        )
        yield from itertools.chain.from_iterable(itertools.takewhile(bool, blocks))


def shown(items: Iterable[Item], title: str, unit: str) -> Iterable[Item]:
    """Wraps items in a progress bar, which appears on a terminal once the wait is long."""
    from tqdm import tqdm

    return tqdm(items, title, leave=False, disable=None, unit=f" {unit}", delay=3)


def _ordered(
    pool: Executor, work: Callable[[Item], Result], items: Iterable[Item], ahead: int = 1
) -> Iterator[Result]:
    """Not `pool.map`, which takes in all the items at once."""
    waiting: collections.deque[Future[Result]] = collections.deque()
    for item in items:
        waiting.append(pool.submit(work, item))
        if len(waiting) > ahead:
            yield waiting.popleft().result()
    while waiting:
        yield waiting.popleft().result()


def _cores() -> int:
    import loky

    return loky.cpu_count()  # It knows a container's and a cluster job's share.


def _serve(parent: int) -> None:
    """A worker leaves signals to its parent, and ends if that one is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
