"""Finding rows that count the same predictions again: one for each model, threshold or class, or plain copies."""

from collections.abc import Collection, Sequence

import polars as pl

from fourfold.binding.count_columns import CLASS_COLUMNS, REPEATING_COLUMNS
from fourfold.engines.from_counts.rows import AMOUNT_COLUMNS, AMOUNTS, ROW_TOTAL, CountRows
from fourfold.errors import FourfoldError
from fourfold.formulas.columns import MODEL
from fourfold.front_end import format_command, format_option
from fourfold.ir.sql.dialects import DUCKDB
from fourfold.ir.sql.expression_writer import quote_name, sql_literal
from fourfold.notes import warn
from fourfold.options.from_counts import NO_TOTALS
from fourfold.options.keys import normalize_name

_SIZE, _POSITIVES = "ff_size", "ff_positives"
_SIZES = {_SIZE: ROW_TOTAL.sum(), _POSITIVES: (pl.col(AMOUNTS["tp"]) + pl.col(AMOUNTS["fn"])).sum()}
# Smaller slices than this have the same size by chance.
_MIN_ROWS = 30
# A model that has at least this share of another's rows may have missed a few of the same.
_NEARLY_ALL = 0.9


def check_repeats(rows: CountRows, key_columns: Collection[str], unsummed_columns: Collection[str]) -> bool:
    """Refuse rows that repeat each other and would be added up. Return whether there are any that would not.

    `key_columns` are the columns that the call slices by, and `unsummed_columns` those that it never sums over.
    """
    named = [name for name in rows.keys if normalize_name(name) in REPEATING_COLUMNS]
    unsummed = set(map(normalize_name, unsummed_columns))
    summed = [name for name in named if normalize_name(name) not in unsummed]
    if repeating := _find_repeating_key(rows, summed):
        raise _repeating_key_error(rows, repeating)
    similar = _find_key_by_size(rows, [name for name in named if normalize_name(name) == MODEL], _NEARLY_ALL)
    if similar in summed:
        warn(
            f"In {rows.origin}, each value of {similar!r} counts nearly as many rows as the others. If those are the "
            f"same rows, they were counted more than once: pick one value with {format_option('where')}. If not, as in "
            f"an A/B test, pass {format_option('totals', NO_TOTALS)}."
        )
    _warn_of_equal_slices(rows, {*map(normalize_name, (*key_columns, *named))})
    _warn_of_copies(rows)
    if repeating := _find_repeating_key(rows, named):
        _warn_of_missing_slices(rows, repeating, named, key_columns)
    return bool(repeating or similar)


def _find_repeating_key(rows: CountRows, names: Sequence[str]) -> str | None:
    """One of these keys that surely counts the same rows again.

    Each model may have rows of its own, and each slice a threshold. But one slice's classes or thresholds never add.
    """
    views = [name for name in _list_varying(rows, names) if normalize_name(name) != MODEL]
    if views:
        others = [alias for name, alias in rows.keys.items() if name not in views]
        has_several = pl.struct(rows.keys[name] for name in views).n_unique() > 1
        if rows.frame.select((has_several.over(others) if others else has_several).any()).item():
            return views[0]
    return _find_key_by_size(rows, names, 1)


def _list_varying(rows: CountRows, names: Sequence[str]) -> list[str]:
    return [name for name in names if rows.frame[rows.keys[name]].n_unique() > 1]


def _find_key_by_size(rows: CountRows, names: Sequence[str], share: float) -> str | None:
    """The first of these keys, if in most slices each value of them has this share of the largest one's rows."""
    varying = _list_varying(rows, names)
    if not varying:
        return None
    aliases = [rows.keys[name] for name in varying]
    # Classes differ in their positives, and so do models that leave different rows out or unscored.
    has_classes = any(normalize_name(name) in CLASS_COLUMNS for name in varying)
    equal = [_SIZE] if has_classes or share < 1 or rows.frame[AMOUNTS["unscored"]].sum() else [_SIZE, _POSITIVES]
    is_repeated = pl.all_horizontal(pl.len() > 1, *(pl.col(name).min() >= share * pl.col(name).max() for name in equal))
    # A figure or a row number among the keys would make each row a slice, so the sure keys are tried alone too.
    for keys in (rows.keys.values(), rows.list_category_columns()):
        others = [alias for alias in keys if alias not in aliases]
        sizes = rows.frame.group_by(*others, *aliases).agg(**_SIZES)
        repeated = sizes.filter(is_repeated.over(others) if others else is_repeated)
        if 2 * float(repeated[_SIZE].sum()) > float(sizes[_SIZE].sum()):
            return varying[0]
    return None


def _repeating_key_error(rows: CountRows, name: str) -> FourfoldError:
    example = rows.frame[rows.keys[name]].drop_nulls()[0]
    shown_name = name if name.isidentifier() else quote_name(name, DUCKDB)
    shown_value = repr(example) if isinstance(example, float) else sql_literal(example, DUCKDB)
    return FourfoldError(
        f"In {rows.origin}, each value of {name!r} counts the same rows again, so they cannot be added up. Pick one, "
        f"as in {format_option('where', f'{shown_name} = {shown_value}')}. Or keep them apart: "
        f"{format_command('evaluate')} and {format_command('matrix')} do with {format_option('by', name)} and no "
        f"totals, and {format_command('compare')} with {format_option('on', name)}. If the rows are different ones, "
        f"pass {format_option('totals', NO_TOTALS)}.",
        option="from_counts",
        value=name,
    )


def _warn_of_missing_slices(rows: CountRows, name: str, named: Sequence[str], key_columns: Collection[str]) -> None:
    """A slice has no row for a class that it never saw, nor for another slice's threshold. Sums then lack its rows."""
    sliced = [key for key in rows.keys if normalize_name(key) in map(normalize_name, key_columns)]
    others = [rows.keys[key] for key in sliced if key not in named]
    sizes = rows.frame.group_by(rows.keys[key] for key in sliced).agg(**_SIZES)
    is_short = pl.col(_SIZE) < pl.col(_SIZE).max()
    if sizes.select((is_short.over(others) if others else is_short).any()).item():
        warn(_describe_missing_slices(rows, name))


def warn_of_hidden_slices(picked: CountRows, whole: CountRows, key_columns: Collection[str]) -> None:
    """The same where a filter has picked one value, so that only the rows of the others show what is missing."""
    named = [name for name in whole.keys if normalize_name(name) in REPEATING_COLUMNS]
    name = _find_repeating_key(whole, named)
    if name is None or picked.keys != whole.keys:
        return
    others = [whole.keys[key] for key in whole.keys if key not in named]
    sliced = [whole.keys[key] for key in whole.keys if normalize_name(key) in map(normalize_name, key_columns)]
    if not others:
        return
    missing = whole.frame.join(picked.frame, others, how="anti", nulls_equal=True)
    # A slice of the result that is missing as a whole is no wrong sum.
    shown = missing.join(picked.frame, sliced, how="semi", nulls_equal=True) if sliced else missing
    if shown.height:
        warn(_describe_missing_slices(whole, name))


def _describe_missing_slices(rows: CountRows, name: str) -> str:
    return (
        f"In {rows.origin}, some slices have no row for some values of {name!r}, so those values' sums lack them. "
        f"Name all of the table's keys in {format_option('by')}, or use the log itself."
    )


def _warn_of_equal_slices(rows: CountRows, skipped: Collection[str]) -> None:
    """Any other key may repeat the rows too. But the folds of a stratified split look the same, so it only warns."""
    for name, alias in rows.keys.items():
        if normalize_name(name) in skipped:
            continue
        sizes = rows.frame.group_by(alias).agg(**_SIZES).select(_SIZE, _POSITIVES)
        if sizes.height > 1 and sizes.n_unique() == 1 and sizes[_SIZE][0] >= _MIN_ROWS and sizes[_POSITIVES][0]:
            warn(
                f"In {rows.origin}, each value of {name!r} has the same numbers of positives and negatives. If they "
                f"count the same rows, those were added {sizes.height:,} times: pick one with {format_option('where')}."
                f" If not, pass {format_option('totals', NO_TOTALS)}."
            )


def _warn_of_copies(rows: CountRows) -> None:
    large = rows.frame.filter(ROW_TOTAL >= _MIN_ROWS).select(*rows.keys.values(), *AMOUNT_COLUMNS)
    if copies := large.height - large.hash_rows().n_unique():
        warn(
            f"In {rows.origin}, {copies:,} of the rows repeat another's keys and counts, and were added to it. If a "
            f"file or a load came twice, remove one. If not, pass {format_option('totals', NO_TOTALS)}."
        )
