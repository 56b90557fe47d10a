"""`ff.verify`."""

import os

import polars as pl

from fourfold.analysis.verify import verify_store
from fourfold.errors import FourfoldError
from fourfold.forking import check_not_forked
from fourfold.notes import warn
from fourfold.options.table import PathLike
from fourfold.phrases import format_values
from fourfold.store.storage import open_storage


def verify(store: PathLike) -> pl.DataFrame:
    """Read every file of a store, and check it against its checksum. Nothing is changed, and no log is read.

    Args:
        store: A store's folder or s3:// URL.

    Returns:
        A row for each `file`. Its `status` is "ok", "damaged", or "unchecked" where there is no checksum to check it
        against. `problem` says what is wrong, and `repair` what would put it right. Damage raises nothing, and warns.

    Raises:
        FourfoldError: There is no store, it cannot be reached, or its format is too new.

    Example:
        >>> ff.verify("store/").filter(status="damaged")
    """
    check_not_forked()
    if not isinstance(store, str | os.PathLike):
        raise FourfoldError(f"verify takes the path of a store, not {store!r:.100}.", option="store", value=store)
    storage = open_storage(store)
    files = verify_store(storage)
    if damaged := files.filter(status="damaged")["file"].to_list():
        warn(f"The store {storage.location} is damaged: {format_values(damaged, 3)}.")
    return files
