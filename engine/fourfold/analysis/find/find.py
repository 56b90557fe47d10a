"""`find`: the segments that are surely worse than the rest, or that surely fell, among all combinations of keys."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, Unpack

import numpy as np
import polars as pl

from fourfold.analysis.comparison.arm_counts import binary_cells, contrast_settings, contrasted
from fourfold.analysis.comparison.arms import Question
from fourfold.analysis.comparison.options import FindOptions, SideValue
from fourfold.analysis.evaluate import checked_measures
from fourfold.analysis.find.slice_cube import Cube, Sums
from fourfold.analysis.find.slice_search import Floats, Suspects, Sweep, own_and_reference, qualities
from fourfold.analysis.gates.verdicts import segment
from fourfold.analysis.load_counts import Tallied, held_recipe, tallied
from fourfold.analysis.results import check_key_names, finished
from fourfold.binding.keys import OVERALL, Key
from fourfold.binding.periods import PERIOD
from fourfold.counts.spec import Needs
from fourfold.engines.pair_join import SIDE
from fourfold.errors import FourfoldError
from fourfold.formulas import columns as n
from fourfold.formulas.binary import cell_conditions
from fourfold.formulas.catalogue import measures_of
from fourfold.formulas.metric import Measures, Metric
from fourfold.formulas.significance import two_sided
from fourfold.ir.expressions import case, column
from fourfold.ir.queries import Query
from fourfold.ir.to_polars import collect, table
from fourfold.notes import note
from fourfold.options.settings import Settings, whole
from fourfold.options.table import Source

DEFAULT_MIN_ROWS = 20
MOST_FINDINGS = 30
MAX_GROUPINGS = 5_000
_COLUMNS = ("n", "metric", "value", "reference", "excess_errors", "p_value")
_CELL = "ff_cell"


@dataclass(frozen=True)
class Search:
    """A result, with what it takes to put it into words. `names` are the sides', if there are any."""

    table: pl.DataFrame
    segments: list[str]
    searched: int
    groupings: int
    names: tuple[str, ...]


def find(
    log: Source,
    *,
    depth: int = 3,
    on: str | None = None,
    baseline: SideValue = None,
    candidate: SideValue = None,
    against: str | None = None,
    pair_by: str | None = None,
    **options: Unpack[FindOptions],
) -> pl.DataFrame:
    """The segments of up to `depth` keys where a metric (by default F1) is worse than in the rest, most errors first.

    With `on` or `against`, those where it fell. `p_value` is corrected for the search.

    >>> ff.find("logs/", by=["country", "device", "channel"], metrics="recall")
    """
    return search(log, Question.if_asked(on, baseline, candidate, against, pair_by), depth, options).table


def search(log: Source, question: Question | None, depth: int, options: Mapping[str, Any]) -> Search:
    depth = whole(1)("--depth", depth)
    if options.get("slicing") not in (None, "cross"):
        raise FourfoldError("find tries every combination of the keys, so it takes --depth in place of --slicing.")
    settings = replace(contrast_settings(log, options, FindOptions), slicing="cross")
    if not settings.by and (recipe := held_recipe(log)):
        settings = replace(settings, by=tuple(name for name in recipe.key_names if name != PERIOD))
    if not settings.by:
        raise FourfoldError("find needs keys to search, as in --by country,device,channel.")
    measures = measures_of(settings, ("accuracy",) if settings.average else ("f1",))
    for metric in measures.metrics:
        if metric.family != "count" or metric.best is None:
            raise FourfoldError(
                f"find counts errors, so it needs a count metric that can be worse, such as recall, not {metric.name}."
            )
    counts, keys, names, measures = _counted(log, question, settings, measures)
    if not keys:
        raise FourfoldError("find needs keys to search beside the --on key, as in --by country,device,channel.")
    check_key_names(keys, ["slice", *_COLUMNS])
    if sum(math.comb(len(keys), size) for size in range(1, depth + 1)[: len(keys)]) > MAX_GROUPINGS:
        raise FourfoldError(f"{len(keys)} keys at --depth {depth} make over {MAX_GROUPINGS:,} groupings. Lower either.")
    cells, metrics = binary_cells(counts, measures, "find")
    groupings = [each for size in range(1, depth + 1)[: len(keys)] for each in combinations(range(len(keys)), size)]
    min_rows = DEFAULT_MIN_ROWS if options.get("min_rows") is None else max(settings.min_rows, 1)
    assert measures.z is not None
    sweep = Sweep(_cube(cells, keys), groupings, measures.z, min_rows)
    screened, tests, searched = sweep.screened(metrics)
    most = max(settings.top or 0, MOST_FINDINGS)
    found = [_findings(sweep, *each, keys, tests, most) for each in zip(screened, metrics, strict=True)]
    result = _result(pl.concat(found), keys, settings)
    texts = result.with_columns(ff_segment=segment([key.name for key in keys], pl.col("slice")))["ff_segment"]
    return Search(counts.marked(result), texts.to_list(), searched, len(groupings), names)


def _counted(
    log: Source, question: Question | None, settings: Settings, measures: Measures
) -> tuple[Tallied, tuple[Key, ...], tuple[str, ...], Measures]:
    if question is None:
        with tallied(log, settings, Needs(squares=True)) as counts:
            return counts, counts.tally.recipe.keys, (), checked_measures(counts, measures)
    with contrasted(log, question, settings, measures, pooled=True) as contrast:
        return contrast.counts, contrast.keys, contrast.names, contrast.measures


def _cube(cells: Query, keys: Sequence[Key]) -> Cube:
    conditions = cell_conditions(column(n.ACTUAL), column(n.FLAGGED))
    cell, has_sides = case(*((holds, place) for place, holds in enumerate(conditions))), SIDE in cells.names
    rows = collect(
        cells.add({_CELL: cell + 4 * column(SIDE) if has_sides else cell}).where(column(_CELL).is_not_null())
    )
    amounts = [name for name in (n.ROWS, n.WEIGHT, n.SQUARES) if name in rows.columns]
    return Cube.of(rows, [key.name for key in keys], _CELL, amounts, 8 if has_sides else 4)


def _excess_errors(own: Sums, reference: Sums, gap: Floats, metric: Metric) -> Floats:
    """The errors beyond those that the reference's value would leave.

    A ratio counts only its own kinds of error. For other metrics, each label has the reference's error rate.
    """
    mine, theirs = (sums[:, min(1, sums.shape[1] - 1)] for sums in (own, reference))
    if ratio := metric.ratio():
        below = np.array(ratio[1])
        return np.asarray(gap * (mine @ below) / max(below[1], below[3]))
    (tp, fp, tn, fn), (their_tp, their_fp, their_tn, their_fn) = mine.T, theirs.T
    with np.errstate(all="ignore"):
        misses, alarms = (tp + fn) * their_fn / (their_tp + their_fn), (fp + tn) * their_fp / (their_fp + their_tn)
    return np.asarray(np.nan_to_num(fn - misses) + np.nan_to_num(fp - alarms))


def _findings(
    sweep: Sweep, suspects: Suspects, metric: Metric, keys: Sequence[Key], tests: int, most: int
) -> pl.DataFrame:
    critical, total = sweep.critical(tests), sweep.total
    found, has_more = sweep.chosen(suspects, metric, critical, most)
    if has_more:
        note(f"The search stopped at {most} segments for {metric.name}. A higher --top goes on.")
    named = [
        sweep.cube.unpacked(sweep.groupings[place], int(packed))
        for place, packed in zip(found.groupings, found.segments, strict=True)
    ]
    sums = found.sums
    if not named and sweep.has_sides and sweep.scores(total, total, metric, critical)[0] > critical:
        named, sums = [{}], total
    own, reference = own_and_reference(sums, total)
    mine, theirs = qualities((own, reference), metric, sweep.z)
    sign = -1 if metric.best == "low" else 1
    p = two_sided(pl.Series(sweep.scores(sums, total, metric, critical))) * max(tests, 1)
    columns = {
        "slice": pl.Series([",".join(keys[key].name for key in codes) or OVERALL for codes in named], dtype=pl.String)
    }
    for place, (key, values) in enumerate(zip(keys, sweep.cube.values, strict=True)):
        columns[key.name] = values.gather(pl.Series([codes.get(place) for codes in named], dtype=pl.Int64))
    figures = (
        pl.Series(own[:, 0].sum(axis=1)).cast(pl.Int64),
        pl.Series([metric.name] * len(named), dtype=pl.String),
        pl.Series(sign * mine.value),
        pl.Series(sign * theirs.value),
        pl.Series(_excess_errors(own, reference, theirs.value - mine.value, metric)),
        p.clip(upper_bound=1.0),
    )
    return pl.DataFrame(columns | dict(zip(_COLUMNS, figures, strict=True)))


def _result(found: pl.DataFrame, keys: Sequence[Key], settings: Settings) -> pl.DataFrame:
    ranked = replace(settings, sort=(*settings.sort, "-excess_errors"), min_rows=0)
    columns = {name: column(name) for name in ("slice", *_COLUMNS)}
    crossed = {"": tuple(key.name for key in keys)}
    return collect(finished(table(found), keys, crossed, ranked, columns, ["slice", "metric"])).select(
        "slice", pl.exclude("slice")
    )
