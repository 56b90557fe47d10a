"""Whether the compiled kernel was built."""

import sys
from functools import cache
from importlib import import_module

_EXTENSIONS = ("hash_table", "thrift", "pages", "row_loops", "rank_loops", "estimate_loops", "text_loops", "tag_loops")
HOW_TO_BUILD = "install a C compiler, and then install Fourfold again"


@cache
def has_kernel() -> bool:
    """Whether the extensions were built. An install succeeds without them, and Polars then does all the counting."""
    try:
        for name in _EXTENSIONS:
            import_module(f"fourfold.engines.kernel.{name}")
    except ImportError:
        return False
    return sys.byteorder == "little"
