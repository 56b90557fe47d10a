"""Stopping on SIGTERM and SIGHUP as on Ctrl-C, so that temporary files and locks are cleaned up."""

import os
import signal
import threading
import time
from types import FrameType

# DuckDB may not look up from one long task. The process then ends as it is, and a later run cleans up after it.
_GRACE_SECONDS = 10
_SECONDS_BETWEEN_WAKE_UPS = 0.1
# The signal that asked the process to stop, if it was not Ctrl-C.
_received: list[int] = []


def get_exit_status() -> int:
    """The shell's status for the signal that stopped the command."""
    return 128 + (_received[0] if _received else signal.SIGINT)


def stop_on_termination() -> None:
    """Turn these signals into SIGINT, the only one that Polars and DuckDB heed in mid-query. Call it before they load.

    Python runs its own handlers only between queries, so a thread waits for the signal and passes it on.
    """
    if os.name != "posix":
        return
    # A signal that is ignored, as SIGHUP is under nohup, stays so.
    watched = [each for each in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(each) == signal.SIG_DFL]
    for each in watched:
        signal.signal(each, lambda *_: None)
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:  # As it is in a script's background jobs.
        signal.signal(signal.SIGINT, _interrupt_if_terminated)
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    threading.Thread(target=_pass_on, args=(reader, watched, threading.get_ident()), daemon=True).start()


def _interrupt_if_terminated(_number: int, _frame: FrameType | None) -> None:
    if _received:
        raise KeyboardInterrupt


def _pass_on(reader: int, watched: list[int], main_thread: int) -> None:
    while (number := os.read(reader, 1)[0]) not in watched:
        pass
    _received.append(number)
    signal.pthread_kill(main_thread, signal.SIGINT)
    # A read from a pipe carries on after SIGINT once Polars has loaded, and misses a signal that comes just before it.
    # So keep waking the main thread, for Python to see the interrupt.
    deadline = time.monotonic() + _GRACE_SECONDS
    while time.monotonic() < deadline:
        signal.pthread_kill(main_thread, number)
        time.sleep(_SECONDS_BETWEEN_WAKE_UPS)
    os._exit(get_exit_status())
