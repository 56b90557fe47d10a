"""When the default engine hands a scan to the kernel, and when it takes it back."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import polars as pl

from fourfold.engines.kernel_status import HOW_TO_BUILD, has_kernel
from fourfold.engines.scan_error import KernelDeclinedError
from fourfold.engines.source_plan import SourcePlan
from fourfold.inputs.source import FileSource, FrameSource, LocalSource, Source
from fourfold.notes import note

_Result = TypeVar("_Result")

# Under these sizes, starting the kernel costs more than it saves.
KERNEL_LOG_BYTES = 4 << 20
KERNEL_FRAME_ROWS = 1 << 19
# Each file costs the kernel some Python, which runs on one core. With less than this a file for each core, Polars wins.
KERNEL_FILE_BYTES = 4 << 10


def suits_kernel(source_plans: Sequence[SourcePlan]) -> bool:
    """Whether the kernel can read all these sources, and one is large enough to pay for it."""
    if not all(map(_can_read, source_plans)) or not any(_is_large(plan.source) for plan in source_plans):
        return False
    if not has_kernel():
        note(f"This install has no compiled kernel, which is several times faster. To build it, {HOW_TO_BUILD}.")
    return has_kernel()


def suits_list_kernel(source: Source) -> bool:
    """Whether to count a source's lists of tags in the kernel, for which Polars reads them."""
    return isinstance(source, LocalSource) and (_is_large(source) or _is_lazy(source)) and has_kernel()


def _is_lazy(source: Source) -> bool:
    return isinstance(source, FrameSource) and source.is_lazy


def _can_read(plan: SourcePlan) -> bool:
    source = plan.source
    # The kernel would collect a lazy frame whole.
    is_at_hand = isinstance(source, FileSource) or (isinstance(source, FrameSource) and not source.is_lazy)
    if any(source.columns[name].dtype in (pl.Int128, pl.UInt128) for name in plan.input_columns):
        return False
    return is_at_hand and not plan.reads_nested_columns and not plan.staged_columns and plan.lookup is None


def _is_large(source: Source) -> bool:
    match source:
        case FrameSource(frame=pl.DataFrame() as frame):
            return frame.height >= KERNEL_FRAME_ROWS
        case FileSource():
            return source.total_bytes >= max(
                KERNEL_LOG_BYTES, KERNEL_FILE_BYTES * pl.thread_pool_size() * len(source.files)
            )
    return False


def try_kernel(run: Callable[[], _Result | None]) -> _Result | None:
    """Run a scan in the kernel, and return None if Polars has to do it instead."""
    try:
        return run()
    except KernelDeclinedError:
        return None
    except (pl.exceptions.InvalidOperationError, pl.exceptions.ComputeError, pl.exceptions.PanicException):
        # The kernel evaluates expressions before it filters, so it may fail on a row that does not count.
        return None
