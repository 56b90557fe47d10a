"""Refusing a call in a forked process, where it would hang: Polars' threads do not survive a fork."""

import os

from fourfold.errors import FourfoldError

# The process that made the first call.
_first_caller: int | None = None


def check_not_forked() -> None:
    """Call this before a public function does any work."""
    global _first_caller
    _first_caller = _first_caller or os.getpid()
    if _first_caller != os.getpid():
        raise FourfoldError(
            "This process was forked from one that had already called Fourfold, and the engine's threads do not "
            'survive a fork. Start workers with multiprocessing.get_context("spawn") or "forkserver", or use threads.'
        )
