"""Finding the table that a user names. The name is looked up among the database's own, and never reaches its SQL."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from fourfold.errors import FourfoldError
from fourfold.front_end import format_option
from fourfold.phrases import describe_choices, format_values

_QUOTED = r'"((?:[^"]|"")*)"'


class TableName(NamedTuple):
    """A table or a view.

    Attributes:
        parts: Its catalog and its schema, where the database has those, and then its own name.
        is_on_search_path: Whether the database takes its own name alone for it.
    """

    parts: tuple[str, ...]
    is_on_search_path: bool = True

    @property
    def sql(self) -> str:
        return ".".join(map(quote, self.parts))

    @property
    def short_parts(self) -> tuple[str, ...]:
        """Its name as a user would give it."""
        return self.parts[-1 if self.is_on_search_path else -2 :]

    @property
    def text(self) -> str:
        return ".".join(self.short_parts)

    def list_qualified_names(self) -> set[str]:
        """Its own name, with any of the parts before it."""
        *outer, name = self.parts
        return {name, ".".join(self.parts), *(f"{part}.{name}" for part in outer)}


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def find_table(text: str | None, tables: Sequence[TableName], database: str, option: str) -> TableName:
    """The table of this name, or with no name the only one. An exact match wins over one that ignores case."""
    if not tables:
        raise FourfoldError(f"{database} has no tables or views that can be read.", option=option, value=text)
    names = sorted(table.text for table in tables)
    if text is None:
        if len(tables) == 1:
            return tables[0]
        raise FourfoldError(
            f"{database} has several tables: {format_values(names)}. Name one with {format_option(option)}.",
            option=option,
        )
    matches = _match_name(text, tables)
    if not matches:
        message = f"{database} has no table {text!r}. {describe_choices(text, names, 'tables')}"
        raise FourfoldError(message, option=option, value=text)
    preferred = [table for table in matches if table.is_on_search_path] or matches
    if len(preferred) > 1:
        full_names = format_values(".".join(table.parts) for table in preferred)
        message = f"{format_option(option, text)} could be any of {full_names}. Write one in full."
        raise FourfoldError(message, option=option, value=text)
    return preferred[0]


def _match_name(text: str, tables: Sequence[TableName]) -> list[TableName]:
    unquoted = re.sub(_QUOTED, lambda part: part[1].replace('""', '"'), text)
    for name in (text, unquoted):
        if matches := [table for table in tables if name in table.list_qualified_names()]:
            return matches
    return [table for table in tables if unquoted.casefold() in map(str.casefold, table.list_qualified_names())]
