"""From a source and a question to the counts of each side, on which `compare`, `explain` and `find` all work."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from fourfold.analysis.comparison.arms import Question, Side, absent, by_side, sides_of, split, values_of
from fourfold.analysis.comparison.paired_changes import (
    Pairs,
    as_right_or_wrong,
    pairs_of_columns,
    pairs_of_rows,
    right_or_wrong,
    two_sided,
)
from fourfold.analysis.evaluate import checked_measures
from fourfold.analysis.load_counts import Tallied, holds_only_counts, opened, settings_for, tallied
from fourfold.analysis.metric_query import needs_of
from fourfold.binding.keys import OVERALL, Groupings, Key, groupings_of, parse_key
from fourfold.counts.spec import Needs
from fourfold.engines.pair_join import PAIR, Pairing, count_against
from fourfold.engines.plan import Plan
from fourfold.engines.scan import count
from fourfold.errors import FourfoldError, listing
from fourfold.formulas import columns as n
from fourfold.formulas.metric import Measures, Metric
from fourfold.formulas.significance import DEFAULT_LEVEL
from fourfold.inputs.log import Log, MissingColumnError
from fourfold.inputs.opening import mentioned, no_rows
from fourfold.ir.queries import Query
from fourfold.notes import note
from fourfold.options.settings import Settings
from fourfold.options.table import Source


@dataclass(frozen=True, eq=False)
class Contrast:
    """`counts` has each of `groupings` crossed with SIDE. `names` are the baseline's, and then the candidates'."""

    counts: Tallied
    measures: Measures
    keys: tuple[Key, ...]
    groupings: Groupings
    names: tuple[str, ...]
    on: Key | None = None
    sides: tuple[Side, ...] = ()
    pairs: Pairs | None = None

    def overall(self) -> "Contrast":
        groupings: Groupings = {OVERALL: ()}
        settings = replace(self.counts.settings, slicing="cross", min_rows=0, sort=(), top=None)
        counts = replace(self.counts, groupings=by_side(groupings), settings=settings)
        return replace(self, counts=counts, groupings=groupings, keys=())


def contrast_settings(source: Source, options: Mapping[str, Any], declared: type) -> Settings:
    settings = settings_for(source, options, declared)
    return replace(settings, ci=settings.ci or DEFAULT_LEVEL)


def binary_cells(counts: Tallied, measures: Measures, command: str) -> tuple[Query, tuple[Metric, ...]]:
    """The tally's rows with ACTUAL and FLAGGED, and the metrics as formulas of those cells."""
    if not measures.average:
        return counts.sided("cells"), measures.metrics
    metrics = [as_right_or_wrong(metric) for metric in measures.metrics]
    if measures.average == "none" or None in metrics:
        raise FourfoldError(
            f"Over many classes {command} takes only overall accuracy: --average micro --metric accuracy. For one "
            "class against the rest, name it with --positive and the others with --negative."
        )
    return right_or_wrong(counts.sliced("cells"), **{n.FLAGGED: n.PREDICTED}), tuple(filter(None, metrics))


@contextmanager
def contrasted(
    source: Source, question: Question, settings: Settings, measures: Measures, *, pooled: bool = False
) -> Iterator[Contrast]:
    """Count the sides in one scan. With `pooled`, all the candidates are one."""
    crossed = replace(settings, by=(question.on, *settings.by) if question.on else settings.by, slicing="cross")
    try:
        if question.against or question.pair_by:
            option = "--against" if question.against else "--pair-by"
            _check_pairable(source, option, settings, measures)
            with opened(source, crossed, mentioned(crossed, question.against, question.pair_by)) as log:
                needs = needs_of(measures, settings, binned=False)
                paired = _of_columns if question.against else _of_rows
                yield paired(log, question, settings, needs, measures, pooled)
        else:
            needs = needs_of(measures, settings, binned=settings.approximate or holds_only_counts(source))
            with tallied(source, crossed, needs) as counts:
                yield _independent(counts, question, settings, measures, pooled)
    except MissingColumnError as error:
        # The key is counted as one of --by, but was not given as one.
        for option, text in (("--on", question.on), ("--pair-by", question.pair_by)):
            if text and error.name in (text, text.rpartition(":")[0]):
                raise FourfoldError(str(error).replace(" for --by", f" for {option}", 1)) from None
        raise


def _independent(counts: Tallied, question: Question, settings: Settings, measures: Measures, pooled: bool) -> Contrast:
    on, *keys = counts.tally.recipe.keys
    values = values_of(counts.tally, on)
    sides = sides_of(question, values, on, pooled=pooled)
    for place, side in enumerate(sides):
        if side.values.is_empty():
            raise absent("--candidate" if place else "--baseline", side, values, on)
    if len(sides) == 1:
        raise FourfoldError(f"There is no candidate: every value of {on.name!r} is in --baseline {question.baseline}.")
    if pooled and len(sides[1].values) > 1 and len(question.candidates) != 1:
        note(f"The candidate is {listing(sides[1].values, 3)} together. For one alone, pass --candidate.")
    groupings = groupings_of([key.name for key in keys], settings.slicing)
    counts = replace(split(counts, on, sides, groupings), settings=settings)
    measures = measures if question.pair_by else checked_measures(counts, measures)
    return Contrast(counts, measures, tuple(keys), groupings, tuple(side.name for side in sides), on, tuple(sides))


def _check_pairable(source: Source, option: str, settings: Settings, measures: Measures) -> None:
    if holds_only_counts(source):
        raise FourfoldError(f"{option} pairs rows, and a tally or a store holds only counts. Compare the log itself.")
    if option == "--pair-by" and settings.count:
        raise FourfoldError("--pair-by needs a row for each request, so it cannot go with --count.")
    for metric in measures.of("probability", "top", *["ranking"] * bool(settings.average or settings.approximate)):  # type: ignore[arg-type]
        raise FourfoldError(
            f"{option} takes count metrics, and exact ranking metrics of two classes, which leaves out {metric.name} "
            "here. Run `fourfold evaluate` on each model for that."
        )


def _of_columns(
    log: Log, question: Question, settings: Settings, needs: Needs, measures: Measures, pooled: bool
) -> Contrast:
    against = question.against
    assert against is not None
    is_score = measures.of("ranking") or (
        log.has(against) and log.names and log.kind(against) in ("float32", "float64")
    )
    if is_score and not (settings.prediction or settings.score) and log.has("score"):
        log.settings = replace(log.settings, score=("score",))
    plan = Plan.of(log, needs)
    if measures.of("ranking") and (plan.recipe.prediction or plan.recipe.classes):
        raise FourfoldError(
            f"{needs.purpose} compares two scores. Pass --score NEW --against OLD, and no --prediction."
        )
    tally, keys = count_against(plan, against), plan.recipe.keys
    if not tally.rows:
        raise no_rows(settings)
    pairs = pairs_of_columns(tally, Pairing(plan, keys, tally.rows, against=against))
    groupings = groupings_of(plan.recipe.key_names, settings.slicing)
    names = against, plan.recipe.prediction or plan.recipe.scores[0]
    counts = Tallied(tally, settings, by_side(groupings), plan)
    return _with_pairs(Contrast(counts, measures, keys, groupings, tuple(_short(name, log) for name in names)), pairs)


def _short(text: str, log: Log) -> str:
    return text if log.has(text) else text.partition("=")[0].strip()


def _of_rows(
    log: Log, question: Question, settings: Settings, needs: Needs, measures: Measures, pooled: bool
) -> Contrast:
    assert question.pair_by is not None
    pair = replace(parse_key(question.pair_by, log), name=PAIR)
    plan = Plan.of(log, needs)
    if not (tally := count(plan)).rows:
        raise no_rows(settings)
    contrast = _independent(Tallied(tally, settings, {}, plan), question, settings, measures, pooled)
    sided = contrast.counts.tally
    pairing = Pairing(plan, contrast.keys, tally.rows, side=sided.recipe.keys[0], pair=pair)
    return _with_pairs(contrast, pairs_of_rows(sided, pairing, contrast.sides, question.pair_by))


def _with_pairs(contrast: Contrast, pairs: Pairs) -> Contrast:
    measures = checked_measures(replace(contrast.counts, tally=pairs.joint), contrast.measures)
    counts = replace(contrast.counts, tally=two_sided(pairs.joint))
    return replace(contrast, counts=counts, measures=measures, pairs=pairs)
