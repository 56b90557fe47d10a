"""Finding totals that nothing declares. A total is never less than its parts, so the counts rule most rows out.

A row with a word such as "Total" is left out where it is exactly a sum of the others. A null may always be a slice of
its own, so rows of nulls that could be totals are refused. Both are judged on the whole table, but only the rows that
pass the filter can be at fault.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import polars as pl

from fourfold.engines.from_counts.groupings import (
    Grouping,
    TableGroupings,
    is_null,
    read_marked_groupings,
    split_by_marks,
)
from fourfold.engines.from_counts.rows import AMOUNT_COLUMNS, PASSES, ROW_TOTAL, CountRows
from fourfold.errors import FourfoldError
from fourfold.front_end import format_option
from fourfold.inputs.formats.header import TOTAL_WORDS
from fourfold.notes import note, warn
from fourfold.options.from_counts import NO_TOTALS, NULL_TOTALS
from fourfold.phrases import format_values, pluralize

# These nearly always mean a total, as does a pivot table's "Spain Total". The others are often real values too.
_SURE_WORD = rf"(?i)^\W*(?:{TOTAL_WORDS}|overall|.+ total)\W*$"
_ANY_WORD = rf"{_SURE_WORD}|(?i)^\W*(?:all(?:[ _].+)?|any|alle|todos|tous|\*)[\W_]*$|(?i)^_+all_+$"
# R, pandas and people write these for null, but they may be values too, so they are never taken for totals unasked.
_ANY_MARK = rf"{_ANY_WORD}|(?i)^(?:n/?a|<na>|nan|-)$"
# Fewer rows than this add up to another slice's by chance.
_MIN_ROWS = 30


def separate_totals(table: TableGroupings, mark: str | None) -> TableGroupings:
    """The table with no totals left inside any grouping, or an error where that is in doubt.

    `mark` is the option `totals`. The rows that have it become groupings of their own, which are checked in turn.
    """
    groupings = []
    for stated in table.groupings:
        open_rows = _drop_worded_totals(stated.rows.without_keys([*table.stated_keys, *stated.summed_keys]))
        marked_groupings = read_marked_groupings(open_rows, mark) if mark else [Grouping(open_rows, frozenset())]
        for marked in marked_groupings:
            rows = _drop_worded_totals(marked.rows.without_keys(marked.summed_keys))
            _check_has_no_totals(rows, mark)
            groupings.append(Grouping(replace(rows, keys=stated.rows.keys), stated.summed_keys | marked.summed_keys))
    is_marked = [each.summed_keys for each in groupings] != [each.summed_keys for each in table.groupings]
    if mark and not is_marked and _count_rows(groupings) == _count_rows(table.groupings):
        reason = f"{table.stated_by[0]!r} says which rows are totals" if table.stated_by else "no key holds that"
        note(f"{format_option('totals', mark)} has no effect here: {reason}.")
    return replace(table, groupings=groupings, is_marked=is_marked)


def _count_rows(groupings: Sequence[Grouping]) -> int:
    return sum(each.rows.frame.height for each in groupings)


def _check_has_no_totals(rows: CountRows, mark: str | None) -> None:
    marks = {name: is_null(rows, alias) | _has_word(rows, alias, _ANY_MARK) for name, alias in rows.keys.items()}
    groupings = split_by_marks(rows, marks)
    read = [each for each in groupings if each.rows.any_passes]
    finest = [each for each in read if not any(other.summed_keys < each.summed_keys for other in read)]
    for parts in finest:
        for totals in read:
            if parts.summed_keys < totals.summed_keys and _may_be_totals(totals, parts):
                raise _may_be_totals_error(totals, totals.summed_keys - parts.summed_keys, mark)
    for first, second in combinations(finest, 2):
        if _may_be_same_rows(first, second, groupings):
            raise _may_be_same_rows_error(first, second, mark)
    if len(read) > 1 and not rows.is_whole:
        warn(
            f"{rows.origin} is too large to check as a whole, so a row with a null or a word such as 'All' may be a "
            f"total of rows that {format_option('where')} leaves out. Raise {format_option('max_slices')} or, if it "
            f"has no totals, pass {format_option('totals', NO_TOTALS)}."
        )
    _warn_of_suspect_values(rows, mark)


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
        # A filter that only totals pass asks for those.
        if is_multiple and (pattern == _SURE_WORD or sum(part_sums) >= _MIN_ROWS) and parts.any_passes:
            if (left_out := totals.keep_passing()).any_passes:
                words = format_values(_list_words(left_out, list(rows.keys), pattern), 3)
                note(f"Left out {pluralize(left_out.frame.height, 'row')} of totals ({words}) in {rows.origin}.")
            rows = parts
    return rows


def _may_be_totals(totals: Grouping, parts: Grouping) -> bool:
    if _are_mostly_exact_sums(totals, parts):
        return True
    # Totals are more than their parts where small slices were dropped, or where real nulls have rows beside them.
    total_sums, part_sums = _sum_counts(totals.rows), _sum_counts(parts.rows)
    if not sum(part_sums) or any(total < part for total, part in zip(total_sums, part_sums, strict=True)):
        return False
    return (total_sums == part_sums and sum(part_sums) >= _MIN_ROWS) or _covers_each_group(totals, parts)


def _are_mostly_exact_sums(totals: Grouping, parts: Grouping) -> bool:
    """This shows totals that only some slices have, as after LIMIT."""
    summed = {totals.rows.keys[name] for name in totals.summed_keys}
    amounts = pl.col(AMOUNT_COLUMNS)
    # A figure or a row number among the keys would make each row a slice, so the sure keys are tried alone too.
    for aliases in (parts.rows.keys.values(), parts.rows.list_category_columns()):
        if keys := [alias for alias in aliases if alias not in summed]:
            own, others = (each.rows.frame.group_by(keys).agg(amounts.sum()) for each in (totals, parts))
            exact = own.join(others, own.columns, how="semi", nulls_equal=True).select(ROW_TOTAL.sum()).item()
            if exact >= _MIN_ROWS and 2 * exact > totals.size:
                return True
    return False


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


def _may_be_same_rows(first: Grouping, second: Grouping, groupings: Sequence[Grouping]) -> bool:
    """Groupings by different keys have equal sums, but for the rows in which both keys are really null."""
    first_sums, second_sums = _sum_counts(first.rows), _sum_counts(second.rows)
    if not sum(first_sums):
        return False
    both = first.summed_keys | second.summed_keys
    slack = next((_sum_counts(each.rows) for each in groupings if each.summed_keys == both), (0,) * len(first_sums))
    return all(abs(one - other) <= most for one, other, most in zip(first_sums, second_sums, slack, strict=True))


def _describe_how_to_settle(suspect: str, mark: str | None) -> str:
    """`suspect` stands in the rows that are in doubt, and `mark` is the option `totals`."""
    no_totals = format_option("totals", NO_TOTALS)
    if mark:
        return (
            f"{format_option('totals', mark)} does not cover them. Leave out all the totals with "
            f"{format_option('where')}, and pass {no_totals}."
        )
    return (
        f"If those rows are totals, pass {format_option('totals', suspect)}. If they are slices of their own, pass "
        f"{no_totals}."
    )


def _may_be_totals_error(totals: Grouping, names: frozenset[str], mark: str | None) -> FourfoldError:
    rows = totals.rows
    keys = [name for name in rows.keys if name in names]
    words = _list_words(rows, keys)
    advice = _describe_how_to_settle(words[0] if words else NULL_TOTALS, mark)
    if not words and not mark:
        advice += " Where there are both, give the table a column `GROUPING(keys) AS grouping` of all its keys."
    return FourfoldError(
        f"In {rows.origin}, the rows with {format_values(words, 3) or 'null'} in {format_values(keys)} count as many "
        f"as the others or more, so they may be totals, which would count twice. {advice}",
        option="totals",
        value=keys[0],
    )


def _may_be_same_rows_error(first: Grouping, second: Grouping, mark: str | None) -> FourfoldError:
    words = _list_words(first.rows, sorted(first.summed_keys))
    advice = _describe_how_to_settle(words[0] if words else NULL_TOTALS, mark)
    return FourfoldError(
        f"In {first.rows.origin}, the rows by {first.describe()} and those by {second.describe()} may be two groupings "
        f"of the same rows, which would count twice. {advice}",
        option="totals",
    )


def _warn_of_suspect_values(rows: CountRows, mark: str | None) -> None:
    """Warn of a value that is named like a total and is no exact one, or is an exact one under another name."""
    amounts = pl.col(AMOUNT_COLUMNS)
    for name, alias in rows.keys.items():
        by_value = rows.frame.group_by(alias).agg(amounts.sum(), pl.col(PASSES).any())
        is_sum_of_others = pl.all_horizontal(2 * amounts == amounts.sum()) & (ROW_TOTAL >= _MIN_ROWS) & (pl.len() > 2)
        is_suspect = is_sum_of_others | _has_word(rows, alias, _SURE_WORD)
        suspects = by_value.filter(is_suspect, PASSES)[alias].drop_nulls().sort()
        if len(suspects) and by_value[PASSES].sum() > 1:
            warn(
                f"In {rows.origin}, {format_values(suspects, 3)} in {name!r} may be a total, and was counted as a "
                f"slice. {_describe_how_to_settle(str(suspects[0]), mark)}"
            )
