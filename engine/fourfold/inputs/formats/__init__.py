"""The file formats that a log can have.

Engines read only Parquet. A file of any other format is staged: its needed columns are converted to a temporary
Parquet file, once, so that every engine reads the same table.

To add a format, write a module in this package that fits `FileFormat`, list it in `detect_format`, and add its
extensions to `STAGED_EXTENSION` so that its files are found in folders.
"""

import re
from typing import TYPE_CHECKING, Protocol

from fourfold.errors import FourfoldError
from fourfold.front_end import format_option
from fourfold.inputs.column_filter import ColumnFilter
from fourfold.inputs.database_kinds import PRODUCT_NAMES, detect_database_file
from fourfold.inputs.formats.staged import StagedFile
from fourfold.options.settings import Settings

if TYPE_CHECKING:
    from fourfold.inputs.formats.text_file import TextFile

PARQUET_MAGIC = b"PAR1"

_COMPRESSION = r"(\.(gz|zst|zstd|bz2))?"
PARQUET_EXTENSION = re.compile(r"\.(parquet|parq|pq)$", re.IGNORECASE)
STAGED_EXTENSION = re.compile(rf"\.(csv|tsv|jsonl|ndjson|arrows?|ipc|feather|xlsx){_COMPRESSION}$", re.IGNORECASE)
# These are data where a log has no other files. Beside other files they are taken for manifests or readmes.
AMBIGUOUS_EXTENSION = re.compile(rf"\.(json|txt){_COMPRESSION}$", re.IGNORECASE)

# The options that only some formats use, and what a message calls the files of those formats.
FORMAT_OPTIONS = {"separator": "CSV files", "encoding": "CSV and JSON files", "sheet": "workbooks"}


class FileFormat(Protocol):
    """What the module of a format defines."""

    # Those of `FORMAT_OPTIONS` that it uses.
    USED_OPTIONS: frozenset[str]

    def has_format(self, file: "TextFile") -> bool:
        """Whether a file is in this format, judged by its first bytes."""

    def stage(self, file: "TextFile", target: str, keep: ColumnFilter, settings: Settings) -> StagedFile:
        """Write the columns that `keep` accepts to the Parquet file `target`."""


def has_data_extension(path: str) -> bool:
    return any(extension.search(path) for extension in (PARQUET_EXTENSION, STAGED_EXTENSION, AMBIGUOUS_EXTENSION))


def detect_format(file: "TextFile") -> FileFormat:
    """Return the format of a file that is not Parquet."""
    from fourfold.inputs.formats import arrow, delimited, excel, json_lines, markdown

    if kind := detect_database_file(file.head):
        raise FourfoldError(
            f"{file.name} is a {PRODUCT_NAMES[kind]} database. Give it alone, as a file on this machine that is not "
            f"compressed, and name its table with {format_option('table')}.",
            file=file.name,
        )
    # The first that matches is taken. CSV has no signature and matches anything, so it stays last.
    formats: list[FileFormat] = [arrow, excel, json_lines, markdown, delimited]
    return next(file_format for file_format in formats if file_format.has_format(file))
