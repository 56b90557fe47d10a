"""What `compare`, `explain` and `find` show in the terminal: a table, and the conclusion in words."""

import textwrap
from typing import TYPE_CHECKING, Any

import polars as pl
from rich.cells import cell_len, set_cell_size

from fourfold.formulas.metric import Cells, Metric
from fourfold.notes import plural
from fourfold.render.escaping import printable
from fourfold.render.terminal.table_layout import MOST_ROWS, paragraph, screen_width, table_text

if TYPE_CHECKING:
    from fourfold.analysis.compare import Comparison
    from fourfold.analysis.explain import Explanation
    from fourfold.analysis.find.find import Search

MOST_NAMED = 3
# Effects under this are rounding.
_NOTHING = 1e-12


def _page(table: str, sentences: list[str]) -> str:
    return "\n".join([*[table, ""] * bool(table), *map(paragraph, sentences)])


def _places(*values: float) -> int:
    """Enough decimals to show the smallest of these changes."""
    smallest = min((abs(value) for value in values if abs(value) > _NOTHING), default=1.0)
    return next((places for places in (3, 4) if smallest >= 5 * 10.0**-places), 5)


def _moved(before: float, after: float) -> str:
    places = _places(after - before)
    if abs(after - before) < _NOTHING:
        return f"stayed at {before:.3f}"
    return f"{'rose' if after > before else 'fell'} from {before:.{places}f} to {after:.{places}f}"


def _overall(row: dict[str, Any], name: str, baseline: str) -> str:
    metric = row["metric"]
    if row["change"] is None:
        return f"{metric} is undefined for {baseline if row['baseline'] is None else name}"
    doubt = "" if row["p_value"] is None else " (could be chance)" if row["verdict"] == "unclear" else ""
    return f"{metric} {_moved(row['baseline'], row['candidate'])}{doubt}"


def _finding(row: dict[str, Any]) -> str:
    where = "overall" if row["segment"] == "overall" else f"in {row['segment']}"
    return f"{row['metric']} {where} ({row['change']:+.{_places(row['change'])}f})"


def comparison_sentences(result: "Comparison") -> list[str]:
    baseline, sentences = result.names[0], []
    overall = result.overall
    if "class" not in overall.columns and len(result.names) <= 1 + MOST_NAMED:
        for rows in overall.partition_by(result.on) if result.on else [overall]:
            name = str(rows[result.on][0]) if result.on and len(result.names) > 2 else result.names[1]
            moves = "; ".join(_overall(row, name, baseline) for row in rows.iter_rows(named=True))
            sentences.append(f"Overall, from {baseline} to {name}: {moves}.")
            if "fixed" in rows.columns and rows["fixed"][0] is not None:
                sentences.append(f"{name} fixed {plural(rows['fixed'][0], 'row')} and broke {rows['broke'][0]:,}.")
    if not result.keys and sentences:
        return sentences
    for verdict in ("worse", "better", "lower", "higher"):
        if (found := result.findings.filter(pl.col("verdict") == verdict)).height:
            named = [_finding(row) for row in found.head(MOST_NAMED).iter_rows(named=True)]
            more = f"; and {found.height - MOST_NAMED:,} more" * (found.height > MOST_NAMED)
            sentences.append(f"{verdict.capitalize()}: {'; '.join(named)}{more}.")
    if unclear := result.tested - result.findings.height:
        which = "The other" if result.findings.height else "All" if unclear > 1 else "The"
        sentences.append(
            f"{which} {plural(unclear, 'change')} could be chance, at {result.level * 100:g}% over the whole table."
        )
    if result.untested:
        sentences.append(f"{plural(result.untested, 'row')} could not be tested: a side has no value, or no interval.")
    return sentences


def comparison_text(result: "Comparison") -> str:
    rows = result.table.drop("reason", strict=False)
    if rows.height > MOST_ROWS and not result.is_sorted:
        rows = rows.sort(~pl.col("verdict").is_in(["worse"]), pl.col("verdict") == "unclear", maintain_order=True)
    keys = [*result.keys, *[result.on] * bool(result.on and len(result.names) > 2)]
    if result.on and len(result.names) == 2:
        rows = rows.drop(result.on)
    if result.keys and len(result.names) == 2 and rows["metric"].n_unique() == 1:
        rows = rows.drop("metric")  # The sentences name it.
    dispensable = [("slice",), ("fixed", "broke"), ("p_value",)]
    dispensable += [("verdict",)] * ("gate" in rows.columns) + [("baseline",)]
    table = table_text(rows, [key for key in keys if key], dispensable=dispensable) if rows.height else ""
    return _page(table, comparison_sentences(result) + ["No slice has --min-rows rows."] * (not rows.height))


def _part(parts: pl.DataFrame, effect: str, way: float, metric: Metric) -> tuple[str, float]:
    """The segment whose effect goes furthest one way: what happened there, and how much that counts."""
    top = parts.row((parts[effect] * way).arg_max() or 0, named=True)
    if effect == "mix_effect":
        shares = (
            f"{top[f'{what}_before']:.1%} to {top[f'{what}_after']:.1%} of the {what}" for what in ("rows", "positives")
        )
        return f"{top['segment']} went from {' and '.join(shares)}", top[effect]
    if top["own_before"] is None or top["own_after"] is None:
        return f"The largest part is in {top['segment']}", top[effect]
    return f"In {top['segment']}, {metric.name} {_moved(top['own_before'], top['own_after'])}", top[effect]


def _explained(parts: pl.DataFrame, metric: Metric, names: tuple[str, ...], by: str) -> str:
    before, after = parts["before"][0], parts["after"][0]
    if before is None or after is None:
        return f"{metric.name} is undefined for {names[before is not None]}: {metric.undefined}."
    change, text = after - before, f"From {names[0]} to {names[1]}, {metric.name} {_moved(before, after)}."
    own = (parts["own_after"] - parts["own_before"]).drop_nulls()
    if (
        len(own) > 1
        and abs(change) > _NOTHING
        and (own * change <= _NOTHING**2).all()
        and (own * change < -(_NOTHING**2)).any()
    ):
        every = "every segment" if (own.abs() > _NOTHING).all() else "every segment that moved"
        text += f" Yet it {'rose' if change < 0 else 'fell'} in {every}, which is Simpson's paradox."
    causes = {"mix_effect": f"the mix of traffic{by}", "model_effect": "the model"}
    sums = {effect: round(float(parts[effect].sum()), 12) + 0.0 for effect in causes}
    main, other = sorted(causes, key=lambda effect: -abs(sums[effect]))
    places = _places(change, sums[main])

    def amount(value: float) -> str:
        return f"{value:+.{places}f}"

    if sums[main]:
        link = "helped by" if sums[other] / sums[main] > 0.25 else "not"
        text += (
            f" The main cause is {causes[main]} ({amount(sums[main])}), {link} {causes[other]} ({amount(sums[other])})."
        )
    was, now = parts.select("prevalence_before", "prevalence_after").row(0)
    cells = metric.formula(Cells.named()).columns()
    if main == "mix_effect" and cells & {"tp", "fn"} and cells & {"fp", "tn"} and abs(now - was) > 0.1 * was:
        text += f" Positives went from {was:.1%} to {now:.1%} of all rows."
    # Parts can cancel, so the largest may be of the other kind, or go the other way.
    peaks = {effect: parts[effect][parts[effect].abs().arg_max() or 0] for effect in causes}
    largest = max(causes, key=lambda effect: abs(peaks[effect]))
    if parts.height == 1 or abs(peaks[largest]) < _NOTHING:
        return text
    if abs(peaks[largest]) > 3 * abs(sums[main]):
        text, main, way = f"{text} But larger parts cancel out.", largest, peaks[largest]
    else:
        way = sums[main]
    happened, part = _part(parts, main, way, metric)
    others = plural(parts.height - 1, "other segment")
    return f"{text} {happened}: that accounts for {amount(part)}, and {others} for {amount(sums[main] - part)}."


def explanation_sentences(result: "Explanation") -> list[str]:
    groupings = result.parts.partition_by("grouping", as_dict=True)
    return [
        _explained(
            parts.filter(pl.col("metric") == metric.name), metric, result.names, f" by {by}" * (len(groupings) > 1)
        )
        for metric in result.metrics
        for (by,), parts in groupings.items()
    ]


def explanation_text(result: "Explanation") -> str:
    rows, effects = result.table, pl.col("mix_effect", "model_effect", "total_effect")
    most = MOST_ROWS
    if not result.is_sorted and "slice" not in rows.columns:
        order = pl.col("metric").replace_strict({metric.name: place for place, metric in enumerate(result.metrics)})
        # The largest parts of every metric come first, and are then shown metric by metric.
        rows = rows.sort(pl.col("total_effect").abs(), descending=True, nulls_last=True, maintain_order=True)
        place, shown = pl.int_range(pl.len()).over("metric"), max(5, 12 // len(result.metrics))
        rows, most = rows.sort(place >= shown, order, maintain_order=True), shown * len(result.metrics)
    # Rounding keeps one tiny part from stretching every figure, and adding 0 turns -0.0 into 0.0.
    largest = rows.select(pl.max_horizontal(effects.abs()).max()).item() or 1.0
    rows = rows.with_columns(pl.when(effects.abs() < largest * 1e-4).then(0.0).otherwise(effects).name.keep())
    whole = None
    if result.keys and "slice" not in rows.columns:
        sums = pl.when(effects.count() > 0).then(effects.sum().round(12) + 0.0)
        whole = (
            result.parts.group_by("metric")
            .agg(sums)
            .sort(pl.col("metric").cast(pl.Enum([m.name for m in result.metrics])))
        )
    table = table_text(rows, result.keys, overall=whole, most_rows=most) if rows.height else ""
    return _page(table, explanation_sentences(result))


def search_sentences(result: "Search") -> list[str]:
    searched = f"Searched {plural(result.searched, 'segment')} in {plural(result.groupings, 'grouping')}"
    names = result.names
    if result.table.is_empty():
        what = f"got worse from {names[0]} to {names[1]}" if names else "is worse than the rest"
        return [f"{searched}. None {what} by more than chance would explain."]
    top, where = result.table.row(0, named=True), result.segments[0]
    if names:
        place = "overall, and in no segment much more than in the rest" if top["slice"] == "overall" else f"in {where}"
        text = f"From {names[0]} to {names[1]}, {top['metric']} {_moved(top['reference'], top['value'])} {place}"
    else:
        text = f"{top['metric']} is {top['value']:.3f} in {where}, against {top['reference']:.3f} in the rest"
    errors = plural(round(top["excess_errors"]), "error")
    found = "this is the only one" if result.table.height == 1 else f"{result.table.height:,} are listed"
    return [
        f"{text}: about {errors} too many in {plural(top['n'], 'row')}.",
        f"{searched}, and corrected for the search; {found}.",
    ]


def search_text(result: "Search") -> str:
    rows = result.table
    if rows.is_empty():
        return _page("", search_sentences(result))
    errors = pl.col("excess_errors").round().cast(pl.Int64)
    figures = rows.select("n", "metric", "value", "reference", errors, "p_value")
    if rows["metric"].n_unique() == 1:
        figures = figures.drop("metric").rename({"value": rows["metric"][0]})
    # A segment's name is the finding, so a long one takes more lines rather than lose its middle.
    header, rule, *lines = table_text(figures, most_rows=None, dispensable=[()]).splitlines()[: 2 + rows.height]
    names = [printable(name) for name in result.segments]
    width = min(max(len("segment"), *map(cell_len, names)), max(screen_width() - len(rule) - 2, 16))
    text = [f"{'segment':<{width}}  {header}", "─" * (width + 2) + rule]
    for name, line in zip(names, lines, strict=True):
        first, *more = textwrap.wrap(name, width, subsequent_indent="  ", break_on_hyphens=False)
        text += [f"{set_cell_size(first, max(width, cell_len(first)))}  {line}", *more]
    return _page("\n".join(text), search_sentences(result))
