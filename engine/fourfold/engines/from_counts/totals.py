"""Finding totals that nothing declares. A total is never less than its parts, so the counts rule most rows out.

A row with a word such as "Total" is left out where it is exactly a sum of the others. A null may always be a slice of
its own, so rows of nulls that could be totals are refused.
"""

from collections.abc import Sequence
from itertools import combinations

import polars as pl

from fourfold.engines.from_counts.groupings import Grouping, describe_how_to_settle, is_null, split_by_marks
from fourfold.engines.from_counts.rows import AMOUNT_COLUMNS, ROW_TOTAL, CountRows
from fourfold.errors import FourfoldError
from fourfold.inputs.formats.header import TOTAL_WORDS
from fourfold.notes import note, warn
from fourfold.options.from_counts import NULL_TOTALS
from fourfold.phrases import format_values, pluralize

# These nearly always mean a total, as does a pivot table's "Spain Total". The others are often real values too.
_SURE_WORD = rf"(?i)^\W*(?:{TOTAL_WORDS}|overall|.+ total)\W*$"
_ANY_WORD = rf"{_SURE_WORD}|(?i)^\W*(?:all(?:[ _].+)?|any|alle|todos|tous|\*)[\W_]*$|(?i)^_+all_+$"
# R, pandas and people write these for null, but they may be values too, so they are never taken for totals unasked.
_ANY_MARK = rf"{_ANY_WORD}|(?i)^(?:n/?a|<na>|nan|-)$"
# Fewer rows than this add up to another slice's by chance.
_MIN_ROWS = 30


def leave_out_totals(rows: CountRows, *, marks_its_totals: bool) -> CountRows:
    """The rows without their totals, or an error where that is in doubt.

    With `marks_its_totals`, the table is like Fourfold's own results, and only exact sums put it in doubt.
    """
    rows = _drop_worded_totals(rows)
    marks = {name: is_null(rows, alias) | _has_word(rows, alias, _ANY_MARK) for name, alias in rows.keys.items()}
    groupings = split_by_marks(rows, marks)
    finest = [each for each in groupings if not any(other.summed_keys < each.summed_keys for other in groupings)]
    for parts in finest:
        for totals in groupings:
            if parts.summed_keys < totals.summed_keys and _may_be_totals(totals, parts, marks_its_totals):
                raise _may_be_totals_error(totals, totals.summed_keys - parts.summed_keys)
    for first, second in combinations(finest, 2):
        if _may_be_same_rows(first, second, groupings, marks_its_totals):
            raise _may_be_same_rows_error(first, second)
    _warn_of_suspect_values(rows)
    return rows


def _has_word(rows: CountRows, alias: str, pattern: str) -> pl.Expr:
    if rows.frame.schema[alias] != pl.String:
        return pl.lit(False)
    distinct = rows.frame[alias].unique()
    return pl.col(alias).is_in(distinct.filter(distinct.str.contains(pattern)).implode()).fill_null(False)


def _list_words(rows: CountRows, names: Sequence[str], pattern: str = _ANY_MARK) -> list[str]:
    aliases = [rows.keys[name] for name in names]
    found = [rows.frame.filter(_has_word(rows, alias, pattern))[alias].unique().sort() for alias in aliases]
    return list(dict.fromkeys(word for words in found for word in words))


def _sum_counts(rows: CountRows) -> tuple[float, ...]:
    return rows.frame.select(pl.col(AMOUNT_COLUMNS).sum()).row(0)


def _drop_worded_totals(rows: CountRows) -> CountRows:
    """Each level of totals adds up to the other rows, so all the levels together are a multiple of those."""
    for pattern in (_SURE_WORD, _ANY_WORD):
        has_word = pl.any_horizontal(False, *(_has_word(rows, alias, pattern) for alias in rows.keys.values()))
        totals, parts = rows.filter(has_word), rows.filter(~has_word)
        total_sums, part_sums = _sum_counts(totals), _sum_counts(parts)
        levels = sum(total_sums) // max(sum(part_sums), 1)
        is_multiple = levels > 0 and total_sums == tuple(levels * each for each in part_sums)
        if is_multiple and (pattern == _SURE_WORD or sum(part_sums) >= _MIN_ROWS):
            words = format_values(_list_words(totals, list(rows.keys), pattern), 3)
            note(f"Left out {pluralize(totals.frame.height, 'row')} of totals ({words}) in {rows.origin}.")
            rows = parts
    return rows


def _may_be_totals(totals: Grouping, parts: Grouping, needs_proof: bool) -> bool:
    total_sums, part_sums = _sum_counts(totals.rows), _sum_counts(parts.rows)
    if not sum(part_sums) or any(total < part for total, part in zip(total_sums, part_sums, strict=True)):
        return False
    if total_sums == part_sums and sum(part_sums) >= _MIN_ROWS:
        return True
    if not _covers_each_group(totals, parts):
        return False
    # Totals are more than their parts where small slices were dropped, or where real nulls have rows beside them.
    has_repeated_keys = totals.rows.frame.select(list(totals.rows.keys.values())).is_duplicated().any()
    return total_sums == part_sums or has_repeated_keys or not needs_proof


def _covers_each_group(totals: Grouping, parts: Grouping) -> bool:
    """Whether the totals are no less than the parts in each slice of their other keys."""
    summed = {totals.rows.keys[name] for name in totals.summed_keys}
    # A key with one value in all the parts may be there to tell them from the totals.
    keys = [
        alias
        for alias in parts.rows.list_category_columns()
        if alias not in summed and (parts.rows.frame[alias].n_unique() > 1 or parts.rows.frame.schema[alias] == pl.Date)
    ]
    if not keys:
        return True
    amounts = pl.col(AMOUNT_COLUMNS)
    signed = pl.concat([totals.rows.frame.select(*keys, amounts), parts.rows.frame.select(*keys, -amounts)])
    return bool(signed.group_by(keys).agg(amounts.sum()).select(pl.all_horizontal(amounts >= 0).all()).item())


def _may_be_same_rows(first: Grouping, second: Grouping, groupings: Sequence[Grouping], needs_proof: bool) -> bool:
    """Groupings by different keys have equal sums, but for the rows in which both keys are really null."""
    first_sums, second_sums = _sum_counts(first.rows), _sum_counts(second.rows)
    if not sum(first_sums) or needs_proof:
        return bool(sum(first_sums)) and first_sums == second_sums
    both = first.summed_keys | second.summed_keys
    slack = next((_sum_counts(each.rows) for each in groupings if each.summed_keys == both), (0,) * len(first_sums))
    return all(abs(one - other) <= most for one, other, most in zip(first_sums, second_sums, slack, strict=True))


def _may_be_totals_error(totals: Grouping, names: frozenset[str]) -> FourfoldError:
    rows = totals.rows
    keys = [name for name in rows.keys if name in names]
    words = _list_words(rows, keys)
    advice = describe_how_to_settle(words[0] if words else NULL_TOTALS)
    if not words:
        advice += " Where there are both, add a column `GROUPING(keys) AS grouping` to the table."
    return FourfoldError(
        f"In {rows.origin}, the rows with {format_values(words, 3) or 'null'} in {format_values(keys)} count as many "
        f"as the others or more, so they may be totals, which would count twice. {advice}",
        option="totals",
        value=keys[0],
    )


def _may_be_same_rows_error(first: Grouping, second: Grouping) -> FourfoldError:
    words = _list_words(first.rows, sorted(first.summed_keys))
    return FourfoldError(
        f"In {first.rows.origin}, the rows by {first.describe()} and those by {second.describe()} may be two groupings "
        f"of the same rows, which would count twice. {describe_how_to_settle(words[0] if words else NULL_TOTALS)}",
        option="totals",
    )


def _warn_of_suspect_values(rows: CountRows) -> None:
    """Warn of a value that is named like a total and is no exact one, or is an exact one under another name."""
    amounts = pl.col(AMOUNT_COLUMNS)
    for name, alias in rows.keys.items():
        by_value = rows.frame.group_by(alias).agg(amounts.sum())
        is_sum_of_others = pl.all_horizontal(2 * amounts == amounts.sum()) & (ROW_TOTAL >= _MIN_ROWS) & (pl.len() > 2)
        suspects = by_value.filter(is_sum_of_others | _has_word(rows, alias, _SURE_WORD))[alias].drop_nulls().sort()
        if len(suspects) and by_value.height > 1:
            warn(
                f"In {rows.origin}, {format_values(suspects, 3)} in {name!r} may be a total, and was counted as a "
                f"slice. {describe_how_to_settle(str(suspects[0]))}"
            )
