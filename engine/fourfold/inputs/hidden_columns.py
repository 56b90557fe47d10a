"""Partition folders that have the name of a column in their files.

Writers often keep the column that they partition by, and then the two agree. But a folder `ts=2026-03-01` may hold
files whose `ts` has the time of day. The files' values are then the true ones, and the folder says nothing of them.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from fourfold.inputs.column_filter import ColumnFilter
from fourfold.inputs.files import LogFile
from fourfold.inputs.source import FileSource, flatten_schema
from fourfold.notes import note, warn

_FOLDER = "ff_folder"


class HiddenColumn(NamedTuple):
    """A column, with one of its values that differs from that of its folder."""

    name: str
    value: str
    folder_value: str

    def report(self) -> None:
        digits, folder_digits = (re.sub(r"[-/:_ T]", "", text) for text in (self.value, self.folder_value))
        is_within_folder = digits[:4].isdecimal() and digits.startswith(folder_digits)
        tell = note if is_within_folder else warn
        tell(
            f"Files in the folder {self.name}={self.folder_value} have a column {self.name!r} of their own, with "
            f"other values such as {self.value!r}. The files' values are used."
        )


def find_hidden_columns(sources: Sequence[FileSource], keep: ColumnFilter) -> list[HiddenColumn]:
    """The needed columns whose values in the files differ from those of a partition of their name."""
    hidden: dict[str, HiddenColumn] = {}
    for source in sources:
        if source.files[0].has_table_schema:  # Its log states the partitions' values.
            continue
        for name in source.files[0].partition.keys() & source.schema.keys():
            if keep(name) and name not in hidden and (found := _compare_with_folders(source, name)):
                hidden[name] = found
    return list(hidden.values())


def _compare_with_folders(source: FileSource, name: str) -> HiddenColumn | None:
    stored = flatten_schema({name: source.schema[name]}).get(name)
    if stored is None or stored.kind in ("other", "null", "binary"):
        return None
    files = [replace(file, partition={_FOLDER: file.partition[name]}) for file in source.files]
    both = replace(source, files=tuple(files), columns={name: stored, _FOLDER: source.columns[name]})
    try:
        pairs = both.fetch_rows([name, _FOLDER]).drop_nulls().unique().collect(engine="streaming")
    except pl.exceptions.PolarsError:  # The scan will name the damaged file.
        return None
    value, folder = pl.first().cast(pl.String), pl.col(_FOLDER)
    as_numbers = [each.cast(pl.Float64, strict=False) for each in (value, folder)]
    are_same = (_normalize(value) == _normalize(folder)) | (as_numbers[0] == as_numbers[1]).fill_null(False)
    different = pairs.filter(~are_same).select(value, folder).sort(pl.all())
    return None if different.is_empty() else HiddenColumn(name, *different.row(0))


def _normalize(text: pl.Expr) -> pl.Expr:
    """Text without what writers differ in: letter case, true for 1, and a time's marks, UTC and midnight."""
    words = text.str.to_lowercase().replace({"true": "1", "false": "0"})
    time = words.str.replace(r"(\d\d:\d\d:\d\d)(\.0+)?(z|\+00:?00)?$", "$1").str.replace(r"[ t]00:00:00$", "")
    return pl.when(time.str.contains(r"^\d{4}\D\d\d\D\d\d")).then(time.str.replace_all(r"\D", "")).otherwise(time)


def demote_partitions(file: LogFile, hidden: Sequence[HiddenColumn]) -> LogFile:
    """Let a file's own columns win over these partitions, which then serve only the files that lack them."""
    names = {each.name for each in hidden}
    partition = {name: value for name, value in file.partition.items() if name not in names}
    return replace(file, partition=partition, context={**file.context, **file.partition})
