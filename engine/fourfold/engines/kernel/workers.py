"""A thread for each core, each with a state of its own. The compiled loops release the GIL while they work."""

import math
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextvars import copy_context
from typing import TypeVar

import polars as pl
import pyarrow as pa

from fourfold.engines.scan_error import ScanError
from fourfold.phrases import summarize_error
from fourfold.progress import report_progress

Item = TypeVar("Item")
State = TypeVar("State")

_PROGRESS_SECONDS = 0.1


def run_on_all_cores(
    items: Iterable[Item],
    create_state: Callable[[], State],
    process: Callable[[State, Item], None],
    step: str,
    get_fraction_done: Callable[[], float | None] = lambda: None,
    *,
    max_threads: float = math.inf,
) -> list[State]:
    """Process each item on the next free thread, and return the threads' states. `step` labels the progress."""
    pending = iter(items)
    lock = threading.Lock()
    stop = threading.Event()

    def run_worker() -> State:
        state = create_state()
        while not stop.is_set():
            with lock:
                item = next(pending, None)
            if item is None:
                break
            process(state, item)
        return state

    # Polars' count of threads already heeds CPU affinity, container limits and POLARS_MAX_THREADS.
    threads = max(1, int(min(pl.thread_pool_size(), max_threads)))
    with ThreadPoolExecutor(threads) as pool:
        futures = [pool.submit(copy_context().run, run_worker) for _ in range(threads)]
        try:
            while True:
                done, running = wait(futures, _PROGRESS_SECONDS, FIRST_EXCEPTION)
                if not running or any(future.exception() for future in done):
                    break
                report_progress(step, get_fraction_done())
        finally:
            stop.set()
    try:
        return [future.result() for future in futures]
    except pa.ArrowException as error:
        raise ScanError(summarize_error(error)) from error
