"""Columns that hold a list on each row: with a list's type, or as text such as ["a", "b"] or [0.2, 0.8]."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from fourfold.binding.labels import LIST_PATTERN
from fourfold.binding.resolver import TEXT_TYPES, ColumnResolver, TypedExpr
from fourfold.binding.text.text_column import MISSING_WORDS
from fourfold.errors import FourfoldError
from fourfold.front_end import format_option
from fourfold.inputs.log import Log
from fourfold.inputs.source import instantiate_type
from fourfold.ir.expressions import Expr, column, literal, make_list, when

_LIST_TEXT = rf"^\s*({LIST_PATTERN})\s*$"
# One of a list's items: in either kind of quotes, or else up to a comma.
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_UNQUOTED = r"[^\]\[(){},\s](?:[^\]\[(){},]*[^\]\[(){},\s])?"
# Numbers or booleans, which NumPy writes with no commas between them.
_NUMBER = r"[-+0-9.eE]+|True|False|nan"
_NUMBERS = r"^\s*[\[(]([-+0-9.eE,\s]|True|False|nan)*[\])]\s*$"
# Quoted items, and among them something that is no tag: a null, or the np.str_( of one of NumPy's own values.
_NO_TAG = r"None|null|NULL|nan|np\.str_\("
_QUOTED_AND_NO_TAG = rf"^\s*[\[({{]({_QUOTED}|[,\s])*({_NO_TAG})({_QUOTED}|{_NO_TAG}|[,\s)])*[\])}}]\s*$"
_NUMPY_NUMBERS = r"^\s*[\[({](np\.\w+\([-+0-9.e]+\)[,\s]*)+[\])}]\s*$"
# NumPy prints only the ends of a long array, and its booleans as np.True_.
_UNREADABLE = r"""^\s*[\[(](np\.(True|False)_|(([-+0-9.eE]+|'[^']*'|True|False),?\s+|\s)+\.\.\.,?\s+[-+0-9'TF])"""
_SEPARATOR = "\x1f"


class ListColumn(NamedTuple):
    """One source's lists. `item_type` is None where they were read from text."""

    lists: Expr
    item_type: pl.DataType | None

    @property
    def text_items(self) -> Expr:
        return self.lists.text_items()


def list_item_types(log: Log, name: str) -> list[pl.DataType]:
    """The type of a column's items, in each source where its own type is a list."""
    dtypes = [source.columns[own].dtype for source, own in log.find_sources_with(name)]
    return [instantiate_type(dtype.inner) for dtype in dtypes if isinstance(dtype, pl.List | pl.Array)]


def has_list_type(log: Log, name: str) -> bool:
    return bool(list_item_types(log, name))


def has_float_items(log: Log, name: str) -> bool:
    return any(dtype.is_float() for dtype in list_item_types(log, name))


def list_texts_of_lists(log: Log, name: str) -> list[str]:
    """Some distinct values of a text column, if its first rows are all lists or missing. Otherwise none."""
    found: list[str] = []
    for source, own_name in log.find_sources_with(name):
        if source.columns[own_name].kind in TEXT_TYPES:
            resolver = ColumnResolver(log, source)
            text = _read_text(resolver, own_name)
            first_values = [value for value in resolver.sample_values(text) if not _is_missing(value)]
            if not all(re.match(_LIST_TEXT, value, re.DOTALL) for value in first_values):
                return []
            found += first_values
    return found


def sample_texts(log: Log, name: str) -> list[str]:
    """The distinct values in a column's first rows, as text. There are none if the log has no such column."""
    found: list[str] = []
    for source, own_name in log.find_sources_with(name):
        resolver = ColumnResolver(log, source)
        found += resolver.sample_values(_read_text(resolver, own_name))
    return found


def _is_missing(text: str) -> bool:
    return text.strip().lower() in ("", *MISSING_WORDS)


def _read_text(resolver: ColumnResolver, own_name: str) -> Expr:
    return resolver.to_text(TypedExpr(column(own_name), resolver.source.columns[own_name].kind))


def read_lists(resolver: ColumnResolver, name: str, option: str) -> ListColumn:
    """A column as lists. They are null in a source that lacks it, and where text is blank or a word such as NA."""
    resolver.log.require_column(name, option)
    own_name = resolver.log.find_column(name, resolver.source)
    stored = None if own_name is None else resolver.source.columns[own_name]
    if own_name is None or stored is None or stored.kind == "null":
        return ListColumn(when(literal(False), make_list([""])), pl.String())
    if isinstance(stored.dtype, pl.List | pl.Array):
        return ListColumn(column(own_name), instantiate_type(stored.dtype.inner))
    if stored.kind not in TEXT_TYPES:
        raise _no_list_error(resolver, name, option, f"{stored.dtype} values")

    text = _read_text(resolver, own_name)
    is_list = text.matches(f"(?s){_LIST_TEXT}")
    is_missing = text.trim().lower().is_in(["", *MISSING_WORDS])
    if others := resolver.list_values(when(~is_list & ~is_missing, text), limit=1):
        raise _no_list_error(resolver, name, option, repr(others[0][:100]))
    if unreadable := resolver.list_values(when(text.matches(_UNREADABLE), text), limit=1):
        raise FourfoldError(
            f"{format_option(option, name)} holds {unreadable[0][:100]!r} in {resolver.source.origin}, which is how "
            "NumPy shows an array and not its values. Save each row's array with tolist(), or as Parquet.",
            option=option,
            file=resolver.source.origin,
        )
    return ListColumn(_split_into_items(resolver, when(is_list, text)), None)


def _split_into_items(resolver: ColumnResolver, text: Expr) -> Expr:
    if not resolver.is_ever_true(~text.matches(_NUMBERS)):
        return text.remove_matches(r"\.\B").find_items(_NUMBER)  # NumPy's 1. is 1.
    items = text.remove_matches(r"^\s*set\(\)\s*$").find_items(_QUOTED, _UNQUOTED)
    has_no_tag, has_numpy_numbers = text.matches(_QUOTED_AND_NO_TAG), text.matches(_NUMPY_NUMBERS)
    if not resolver.is_ever_true(has_no_tag | has_numpy_numbers):
        return items
    numbers = text.remove_matches(r"np\.\w+").find_items(_QUOTED, _UNQUOTED)
    return when(has_no_tag, text.find_items(_QUOTED), when(has_numpy_numbers, numbers, items))


def holds_printed_numbers(resolver: ColumnResolver, text: Expr) -> bool:
    """Whether some text starts with lists of numbers or booleans as NumPy or Python prints them, which is no JSON."""
    return any(
        re.search(r"[0-9.en]\s+[-+0-9nTF]|\.\B|[TF(]|nan", each)
        for each in resolver.sample_values(text, matching=_NUMBERS)
    )


def _no_list_error(resolver: ColumnResolver, name: str, option: str, found: str) -> FourfoldError:
    return FourfoldError(
        f"{format_option(option, name)} needs a list on every row, and {resolver.source.origin} holds {found} there. "
        'Write each row as a list, such as ["a", "b"], ["a"] or [].',
        option=option,
        file=resolver.source.origin,
    )


def sample_lists(log: Log, name: str, option: str) -> list[list[str]]:
    """The distinct lists in a column's first rows, with their items as text."""
    lists = []
    for source, _ in log.find_sources_with(name):
        resolver = ColumnResolver(log, source)
        found = read_lists(resolver, name, option)
        if found.item_type is not None and found.item_type.is_nested():
            raise _no_list_error(resolver, name, option, f"lists of {found.item_type}")
        texts = resolver.sample_values(found.text_items.join_items(_SEPARATOR))
        lists += [text.split(_SEPARATOR) if text else [] for text in texts]
    return lists


def find_list_length(log: Log, name: str, option: str) -> int | None:
    """The length of a column's first lists, or None if it has none. `check_list_lengths` looks at the others."""
    for source, own_name in log.find_sources_with(name):
        if isinstance(dtype := source.columns[own_name].dtype, pl.Array):
            return int(dtype.size)
        resolver = ColumnResolver(log, source)
        length = read_lists(resolver, name, option).lists.list_length()
        length = when(length > 0, length)
        if lengths := resolver.sample_values(length) or resolver.list_values(length, limit=1):
            return int(max(lengths))
    return None


def check_list_lengths(log: Log, lengths: Sequence[tuple[str, int]]) -> None:
    """Refuse a list with more or fewer values than its column has classes. An empty one is a missing value."""
    for name, wanted in lengths:
        for source, own_name in log.find_sources_with(name):
            dtype = source.columns[own_name].dtype
            if isinstance(dtype, pl.Array) and dtype.size == wanted:
                continue
            resolver = ColumnResolver(log, source)
            length = read_lists(resolver, name, "score").lists.list_length()
            if others := resolver.list_values(when(length.ne(wanted) & (length > 0), length), limit=1):
                raise FourfoldError(
                    f"Each list in {name!r} needs a value for each of {wanted} classes or tags, and one in "
                    f"{source.origin} has {others[0]}. Fix those rows.",
                    file=source.origin,
                    value=name,
                )
