"""Where a table's columns are in one of its files, which may be older than a rename, a drop or an addition."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import polars as pl

from fourfold.errors import FourfoldError, UnreadableFileError
from fourfold.inputs.column_filter import ColumnFilter
from fourfold.inputs.files import LogFile
from fourfold.inputs.tables.base import TableField, TableSnapshot, suggest_spark
from fourfold.phrases import summarize_error

if TYPE_CHECKING:
    import pyarrow as pa

_FIELD_ID = b"PARQUET:field_id"
_UUID_BYTES = 16


class MatchedField(NamedTuple):
    """A table's field and its name in a file, which is None if the file lacks it.

    Attributes:
        is_bare_uuid: Whether it is text in the table, and in the file the bytes of a UUID that are not marked as one.
    """

    field: TableField
    stored_name: str | None
    children: tuple["MatchedField", ...]
    is_bare_uuid: bool = False


class LayoutColumn(NamedTuple):
    """A field that is not itself a struct.

    Attributes:
        path: The names that lead to it in the table.
        stored_path: Those in the file, as far as the file has them.
    """

    match: MatchedField
    path: tuple[str, ...]
    stored_path: tuple[str, ...]
    is_needed: bool


@dataclass(frozen=True, eq=False)
class Layout:
    """A table's columns in the files that hold them alike.

    Attributes:
        columns: By their names in the table, with the fields of a struct as `outer.inner`.
        stored_filter: Accepts the needed columns, by their names in the files.
    """

    table: TableSnapshot
    columns: dict[str, LayoutColumn]
    stored_filter: ColumnFilter


class LayoutFinder:
    """Finds the layouts of files. Those that hold a table's columns alike share one."""

    def __init__(self, keep: ColumnFilter) -> None:
        self._keep = keep
        self._by_footer: dict[tuple[TableSnapshot, str], Layout] = {}
        self._by_matches: dict[tuple[TableSnapshot, tuple[MatchedField, ...]], Layout] = {}

    def find(self, file: LogFile, footer_text: str) -> Layout | None:
        """Return None for a file of no table with a schema. `footer_text` is its Parquet schema, or "" if unknown."""
        table = file.table
        if table is None or table.fields is None:
            return None
        if footer_text and (table, footer_text) in self._by_footer:
            return self._by_footer[table, footer_text]
        matches = _match_fields(table.fields, _read_stored_fields(file), file)
        if (table, matches) not in self._by_matches:
            self._by_matches[table, matches] = _build_layout(table, matches, self._keep)
        self._by_footer[table, footer_text] = self._by_matches[table, matches]
        return self._by_matches[table, matches]


def _read_stored_fields(file: LogFile) -> list["pa.Field"]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        return list(pq.ParquetSchema(file.read_footer()).to_arrow_schema())
    except (OSError, ValueError, pa.ArrowException) as error:
        raise UnreadableFileError(file.path, summarize_error(error)) from error


def _match_fields(
    fields: Sequence[TableField], stored: Sequence["pa.Field"], file: LogFile
) -> tuple[MatchedField, ...]:
    """Match the fields of a table, or of one struct, with those that a file has in their place."""
    by_id = {int(each.metadata[_FIELD_ID]): each for each in stored if _FIELD_ID in (each.metadata or {})}
    if fields and stored and not by_id and not any(field.stored_names for field in fields):
        assert file.table is not None
        raise FourfoldError(
            f"{file.path} has no field ids and {file.table.title} has no name mapping, so nothing says which column "
            f"is which. {suggest_spark()}.",
            file=file.path,
        )
    by_name = {each.name: each for each in stored}
    by_folded_name = {each.name.casefold(): each for each in stored}

    def find(field: TableField) -> "pa.Field | None":
        if by_id and field.field_id is not None:
            return by_id.get(field.field_id)
        found = [by_name.get(name) for name in field.stored_names]
        if field.field_id is None:  # Delta's names ignore case, and a file has them as its writer was given them.
            found += [by_folded_name.get(name.casefold()) for name in field.stored_names]
        return next((each for each in found if each is not None), None)

    return tuple(_match_field(field, find(field), file) for field in fields)


def _match_field(field: TableField, stored: "pa.Field | None", file: LogFile) -> MatchedField:
    import pyarrow as pa

    if stored is None:
        return MatchedField(field, None, _match_fields(field.children, [], file))
    inner = [stored.type.field(index) for index in range(stored.type.num_fields)]
    if isinstance(field.dtype, pl.Struct):
        if not pa.types.is_struct(stored.type):  # Its fields are then refused, and not taken for missing.
            return MatchedField(field, stored.name, ())
        return MatchedField(field, stored.name, _match_fields(field.children, inner, file))
    if pa.types.is_map(stored.type):
        inner = [stored.type.key_field, stored.type.item_field]
    # A list's item, and a map's key and value, go by position.
    children = tuple(_match_field(*pair, file) for pair in zip(field.children, inner, strict=False))
    is_bare_uuid = field.dtype == pl.String and stored.type == pa.binary(_UUID_BYTES)
    return MatchedField(field, stored.name, children, is_bare_uuid)


def _build_layout(table: TableSnapshot, matches: Sequence[MatchedField], keep: ColumnFilter) -> Layout:
    top_level_names = {match.field.name for match in matches}
    columns = {}
    for match, path, stored_path in _walk_structs(matches, (), ()):
        name = ".".join(path)
        if len(path) == 1 or name not in top_level_names:  # A column of that very name wins over a field.
            columns[name] = LayoutColumn(match, path, stored_path, is_needed=keep(name) or keep(path[0]))
    needed = [column.stored_path for column in columns.values() if column.is_needed and column.stored_path]
    return Layout(table, columns, ColumnFilter(tuple(name for path in needed for name in (path[0], ".".join(path)))))


def _walk_structs(
    matches: Sequence[MatchedField], outer: tuple[str, ...], stored_outer: tuple[str, ...]
) -> Iterator[tuple[MatchedField, tuple[str, ...], tuple[str, ...]]]:
    for match in matches:
        path = (*outer, match.field.name)
        stored_path = stored_outer if match.stored_name is None else (*stored_outer, match.stored_name)
        if isinstance(match.field.dtype, pl.Struct) and match.children:
            yield from _walk_structs(match.children, path, stored_path)
        else:
            yield match, path, stored_path
