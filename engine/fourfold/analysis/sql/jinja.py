"""Jinja in a printed query, as dbt and Airflow render it. It passes through unchanged, or it is refused.

It passes in the table's name, and inside quoted text in an option's SQL. Anywhere else Fourfold would have to know its
value.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from fourfold.errors import FourfoldError
from fourfold.front_end import format_option
from fourfold.notes import note

# It holds a letter, which PostgreSQL's array '{{1,2},{3,4}}' does not.
_EXPRESSION = r"\{\{(?=[^{}]*[A-Za-z])(?:[^{}]|\{[^{}]*\})*?\}\}"
_ANY_TAG = re.compile(rf"{_EXPRESSION}|\{{%.*?%\}}|\{{#.*?#\}}", re.DOTALL)
_TABLE = re.compile(rf"(?:{_EXPRESSION}|[\w.]|\"[^\"{{}}]*\")+")
_QUOTED_TEXT = re.compile(rf"'(?:{_EXPRESSION}|[^']|'')*'")
_NEEDS_VALUE = "is in a place where Fourfold has to know its value"


def has_jinja(text: str) -> bool:
    return _ANY_TAG.search(text) is not None


def is_jinja_table(table: str) -> bool:
    """Whether a table's name is to be rendered, as `{{ ref('name') }}` and `{{ target.schema }}.name` are."""
    if not has_jinja(table):
        return False
    if not _TABLE.fullmatch(table.strip()):
        raise FourfoldError(
            f"{format_option('table')} takes Jinja only for a name, as in {{{{ ref('predictions') }}}}. Put the rest "
            "in a model of its own.",
            option="table",
            value=table,
        )
    return True


class _Hidden(NamedTuple):
    option: str
    text: str


class JinjaHider:
    """Puts stand-ins in place of the Jinja in a call's options, and the Jinja back into the query."""

    def __init__(self, table: str | None, *, has_log: bool) -> None:
        self._table = table.strip() if table and is_jinja_table(table) else None
        self._has_log = has_log
        self._hidden: dict[str, _Hidden] = {}

    def hide(self, options: Mapping[str, object]) -> dict[str, object]:
        """The options without their Jinja. In a query on a log itself, what looks like Jinja is only text."""
        if self._has_log and self._table is None:
            return dict(options)
        return {name: self._hide_in(name, value) for name, value in options.items()}

    def _hide_in(self, option: str, value: object) -> object:
        if isinstance(value, list | tuple):
            return [self._hide_in(option, item) for item in value]
        if not isinstance(value, str):
            return value

        def hide(quoted: re.Match[str]) -> str:
            if not re.search(_EXPRESSION, quoted[0]):
                return quoted[0]
            if self._has_log:
                raise _refuse(option, quoted[0], "has no value with which to read the sample, so leave that out")
            self._hidden[stand_in := f"ff_jinja_{len(self._hidden)}_"] = _Hidden(option, quoted[0])
            return f"'{stand_in}'"

        text = _QUOTED_TEXT.sub(hide, value)
        if tag := _ANY_TAG.search(text):
            raise _refuse(option, tag[0], _NEEDS_VALUE)
        return text

    @contextmanager
    def explain_errors(self) -> Iterator[None]:
        """An error about a stand-in means that its value was needed, as in DATE '{{ ds }}'."""
        try:
            yield
        except FourfoldError as error:
            for stand_in, (option, text) in self._hidden.items():
                if stand_in in str(error):
                    raise _refuse(option, text, _NEEDS_VALUE) from None
            raise

    def restore(self, query: str) -> str:
        """The query with its Jinja. If it has any, what only looks like Jinja is escaped, as a class's name may."""
        if self._table or self._hidden:
            table = rf"(?<=FROM ){re.escape(self._table)}$" if self._table else "(?!)"
            table_or_tag = re.compile(rf"(?P<table>{table})|\{{(?=[{{%#])", re.MULTILINE)
            query = table_or_tag.sub(lambda found: found["table"] or "{{ '{' }}", query)
        for stand_in, (option, text) in self._hidden.items():
            if not 0 < query.count(f"'{stand_in}'") == query.count(stand_in):
                raise _refuse(option, text, _NEEDS_VALUE)
            query = query.replace(f"'{stand_in}'", text)
            note(f"{text} is passed on as Jinja. If it gives a time, the database reads that in its own time zone.")
        return query


def _refuse(option: str, tag: str, reason: str) -> FourfoldError:
    return FourfoldError(
        f"The Jinja {tag} in {format_option(option)} {reason}. Jinja passes through in {format_option('table')}, and "
        "as quoted text with no cast, such as day >= '{{ ds }}'. Put anything else in a model of its own.",
        option=option,
        value=tag,
    )
