"""What every result shares: its leading columns, its order, and the notes on rows left out."""

import re
from collections.abc import Iterable, Mapping, Sequence

from fourfold.binding.keys import Groupings, Key, clash
from fourfold.counts.tally import Tally
from fourfold.errors import FourfoldError, listing, nearest
from fourfold.formulas import columns as n
from fourfold.formulas.binary import accounts
from fourfold.ir.expressions import Formula, Kind, case, column, literal
from fourfold.ir.queries import Query
from fourfold.ir.to_polars import collect, table
from fourfold.notes import note, plural
from fourfold.options.settings import Settings

SIZE = "ff_size"  # A slice's n, for `min_rows`, in results that do not show it.


def finished(
    query: Query,
    keys: Sequence[Key],
    groupings: Groupings,
    settings: Settings,
    columns: Mapping[str, Formula],
    within: Iterable[str] = (),
) -> Query:
    """The result: `slice`, the keys and then `columns`, filtered and sorted. `within` orders a slice's own rows."""
    keys = [key for key in keys if any(key.name in grouping for grouping in groupings.values())]
    tag = column(n.SLICE) if len(groupings) > 1 else literal(next(iter(groupings))).cast("text")
    leading = {"slice": tag} if settings.slicing != "cross" else {}
    check_key_names(keys, [*leading, *columns])
    if settings.min_rows:
        query = query.where(column(SIZE if SIZE in query.names else "n") >= settings.min_rows)
    result = query.select(made=leading | {key.name: column(key.name) for key in keys} | dict(columns)).titled("result")
    orders = {key.name: key.order() for key in keys}
    if len(groupings) > 1:
        orders = {"slice": case(*((column("slice").eq(name), place) for place, name in enumerate(groupings)))} | orders
    asked = [(orders.get(name, column(name)), down) for name, down in _sort_columns(settings.sort, result.names)]
    default = [*orders.values(), *map(column, within)]
    return result.order(*asked, *((order, False) for order in default), top=settings.top)


def check_key_names(keys: Sequence[Key], columns: Sequence[str]) -> None:
    for key in keys:
        if key.name in columns:
            raise clash(key, "is a column of the result")


def _sort_columns(sort: Sequence[str], names: Sequence[str]) -> list[tuple[str, bool]]:
    chosen = []
    for text in (item.strip() for given in sort for item in ([given] if given in names else given.split(","))):
        found = re.fullmatch(r"(-?)(.*?)(?:[ :](asc|desc))?", text, re.IGNORECASE | re.DOTALL)
        assert found is not None
        name, down = (
            (text, False) if text in names else (found[2], bool(found[1]) or (found[3] or "").lower() == "desc")
        )
        name = name if name in names else name.lower().replace(".", "_")
        if name not in names:
            hint = " Intervals need --ci." if name.endswith(("_low", "_high")) else ""
            raise FourfoldError(
                f"--sort {text}: the result has no such column.{hint} {nearest(name, names, 'columns')}"
            )
        chosen.append((name, down))
    return chosen


def class_kind(values: Sequence[str]) -> Kind:
    """Classes come back as booleans or integers where they all are such."""
    if values and set(values) <= {"true", "false"}:
        return "boolean"
    return "integer" if values and all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", value) for value in values) else "text"


def typed_class(text: Formula, kind: Kind) -> Formula:
    return text.eq("true") if kind == "boolean" else text if kind == "text" else text.cast(kind)


def note_left_out(tally: Tally, *, many: bool = False, by_score: bool = False) -> None:
    """Give the totals of rows that are in no cell. With `by_score`, the score decides whatever the recipe says."""
    cells = tally.table("scores" if by_score and tally.has("scores") else "cells")
    strays = [] if many else sorted({*tally.rule.labels.left_out, *tally.rule.predictions.left_out})
    if not (by_score or strays or cells[n.LABEL].has_nulls() or cells[n.PREDICTED].has_nulls()):
        return
    label, decided = column(n.LABEL), column(n.PREDICTED)
    if not many:
        label, decided = tally.rule.labels.of(label), tally.rule.predictions.of(decided)
    if by_score:
        decided = column(n.SCORE) if n.SCORE in cells.columns else case((column(n.SCORED), True))
    dimensions = sorted(label.columns() | decided.columns())
    totals = table(cells).group(dimensions, {n.ROWS: column(n.ROWS).sum()}).group([], accounts(label, decided))
    counted, unlabelled, unscored = collect(totals).row(0)
    if unlabelled or unscored:
        parts = [f"{rows:,} {what}" for rows, what in ((unlabelled, "unlabelled"), (unscored, "unscored")) if rows]
        note(
            f"Of {plural(counted + unlabelled + unscored, 'row')}, {' and '.join(parts)} are left out of the metrics."
            + (f" That includes {listing(strays)}, in neither --positive nor --negative." if strays else "")
            + (" A row with no threshold is unscored." if unscored and tally.recipe.decider == "thresholds" else "")
        )
