"""An engine's failure on the data. Each engine translates its library's errors into ScanError where it calls it."""

from typing import Self

import polars as pl

from fourfold.errors import QUERY_ERROR_PREFIX, UnreadableFileError
from fourfold.inputs.files import LogFile
from fourfold.inputs.log import Log

POLARS_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)


class ScanError(Exception):
    """An engine failed on the data. The caller looks for the cause in the log, and raises a FourfoldError.

    `file` is the damaged one, where the engine knows it.
    """

    def __init__(self, message: str, file: LogFile | None = None) -> None:
        super().__init__(message)
        self.file = file

    @classmethod
    def from_database(cls, message: str) -> Self:
        """The error behind a database's message. If our own query raised it, only our own words are kept."""
        _, _, own_message = message.partition(QUERY_ERROR_PREFIX)
        return cls(own_message or message)


class KernelDeclinedError(Exception):
    """The kernel has found, halfway, that it cannot do a scan or would be slow at it. Polars does it instead."""


# What a scan can raise. Polars also runs outside its engine, to sample rows and to read columns' formats.
SCAN_ERRORS = (ScanError, *POLARS_ERRORS)


def skip_damaged_files(log: Log, error: BaseException) -> bool:
    """After a failed scan, drop the damaged files, or raise the first one's error. Return whether there were any."""
    if isinstance(error, ScanError) and error.file is not None:
        log.skip_file(error.file, UnreadableFileError(error.file.path, str(error)))
        log.drop_skipped_files()
        return True
    return log.skip_damaged_files()
