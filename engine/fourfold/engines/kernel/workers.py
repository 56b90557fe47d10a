"""A thread for each core, each with a state of its own. Arrow and NumPy release the GIL while they work."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import TypeVar

import polars as pl
import pyarrow as pa

from fourfold.engines.base import ScanError
from fourfold.errors import first_line
from fourfold.notes import progress

Task = TypeVar("Task")
State = TypeVar("State")


def in_parallel(
    tasks: Iterable[Task],
    start: Callable[[], State],
    work: Callable[[State, Task], None],
    doing: str,
    share_done: Callable[[], float | None] = lambda: None,
) -> list[State]:
    waiting, lock, stop = iter(tasks), threading.Lock(), threading.Event()

    def worker() -> State:
        state = start()
        while not stop.is_set():
            with lock:
                task = next(waiting, None)
            if task is None:
                break
            work(state, task)
        return state

    # Polars' count of threads already heeds CPU affinity, container limits and POLARS_MAX_THREADS.
    with ThreadPoolExecutor(threads := pl.thread_pool_size()) as pool:
        futures = [pool.submit(worker) for _ in range(threads)]
        try:
            while (waited := wait(futures, 0.1, FIRST_EXCEPTION)).not_done and not any(
                f.exception() for f in waited.done
            ):
                progress(doing, share_done())
        finally:
            stop.set()
    try:
        return [future.result() for future in futures]
    except pa.ArrowException as error:
        raise ScanError(first_line(error)) from error
