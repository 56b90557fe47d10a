"""Where the tests and benchmarks find the public data sets and the cases, which are not in the repository."""

import os
from pathlib import Path

NO_SHARED_FOLDER = "FOURFOLD_SHARED does not name the folder of public data and cases"


def find_shared(name):
    """The path of `data` or `cases` in the folder that FOURFOLD_SHARED names, or None if that is not set."""
    folder = os.environ.get("FOURFOLD_SHARED")
    if not folder:
        return None
    path = Path(folder, name).resolve()
    if not path.is_dir():  # Skipping would hide a mistyped path.
        raise FileNotFoundError(f"FOURFOLD_SHARED is {folder}, which has no folder {name}/.")
    return path
