"""Two models' predictions side by side, for paired comparisons: from two columns, or from two rows that share an id."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

import polars as pl

from fourfold.binding.class_columns import read_class_columns
from fourfold.binding.decision import HighestScore, PredictionColumn
from fourfold.binding.keys import bind_key
from fourfold.binding.labels import ClassMapping, class_text
from fourfold.binding.lists import check_list_lengths
from fourfold.binding.resolver import ColumnResolver, TypedExpr
from fourfold.binding.task import Multilabel, get_score_classes
from fourfold.counts.spec import CountSpec, bind_count_spec
from fourfold.counts.tally import Counts, sum_duplicate_rows
from fourfold.engines.base import Engine
from fourfold.engines.exact_ranking import measure_largest_slice, read_scored_rows, widen_score
from fourfold.engines.kernel_dispatch import suits_kernel, try_kernel
from fourfold.engines.normalize import map_distinct_values, name_key_bins, normalize_key_types
from fourfold.engines.plan import CountedValue, ScanPlan
from fourfold.engines.ranking_memory import can_rank_slice
from fourfold.engines.registry import choose_engine_class, create_engine, create_spilling_engine
from fourfold.engines.scan import count_log
from fourfold.engines.scan_error import SCAN_ERRORS, ScanError
from fourfold.engines.source_plan import SourcePlan
from fourfold.engines.unit_rows import add_unit_ids, run_in_passes
from fourfold.errors import FourfoldError, UnreadableFileError
from fourfold.formulas.cluster_sums import UNIT
from fourfold.formulas.columns import ACTUAL, HAS_PREDICTION, LABEL, PREDICTED, ROWS, SCORE, SCORE_OUT_OF_RANGE, WEIGHT
from fourfold.formulas.metric import MetricSpec
from fourfold.formulas.paired_intervals import (
    BASELINE_PREDICTED,
    BASELINE_SCORE,
    compute_paired_ranking,
    needs_precision_influence,
)
from fourfold.formulas.ranking import ThresholdDetail
from fourfold.front_end import format_option, format_options
from fourfold.inputs.source import Source, get_column_type
from fourfold.ir.expressions import Expr, any_of, column, count_rows, literal
from fourfold.ir.queries import Query
from fourfold.notes import suppress_messages
from fourfold.options.keys import KeySpec, split_named_sql
from fourfold.phrases import summarize_error
from fourfold.progress import report_progress

ARM = "ff_arm"  # 0 for the baseline, 1 and up for the candidates, and null for rows of neither.
PAIR = "ff_pair"  # The id that a pair's two rows share.
BASELINE_LABEL = "ff_baseline_label"
KEYS_DIFFER = "ff_keys_differ"  # Whether a pair's two rows fall in different slices.
WEIGHTS_DIFFER = "ff_weights_differ"  # Whether they differ in weight.

_BASELINE_OUT_OF_RANGE = "ff_baseline_out_of_range"
# A rough peak of memory for a join or two rankings in Polars, for each row of the log.
_POLARS_BYTES_PER_ROW = 500


def pair_label(pairs: Query) -> Expr:
    """A pair's label: that of the candidate's row, or the baseline's where it has none."""
    return column(LABEL).coalesce(column(BASELINE_LABEL)) if BASELINE_LABEL in pairs.names else column(LABEL)


def count_against(plan: ScanPlan, against: str) -> Counts:
    """Count the cells in one scan, with the prediction of the column `against` beside them as BASELINE_PREDICTED."""
    baseline_plan = _plan_baseline(plan, against)
    # The baseline's dimensions are counted as if they were more keys.
    derived_keys = {BASELINE_PREDICTED: partial(_bind_dimension, baseline_plan, PREDICTED)}
    checks_range = SCORE_OUT_OF_RANGE in plan.tables["cells"].dimensions
    if checks_range:
        derived_keys[_BASELINE_OUT_OF_RANGE] = partial(_bind_dimension, baseline_plan, SCORE_OUT_OF_RANGE)
    keys = [*plan.spec.keys, *map(KeySpec.for_column, derived_keys)]
    joint_plan = _with_keys(
        replace(plan, derived_keys=derived_keys, paired_values=partial(_bind_baseline_values, baseline_plan)), keys
    )

    cells = count_log(joint_plan, {"tags": []}).get_table("cells", joint_plan.spec.key_names)
    predictions = cells[BASELINE_PREDICTED]
    as_text = class_text(column(BASELINE_PREDICTED), get_column_type(predictions.dtype))
    cells = cells.with_columns(map_distinct_values(predictions, as_text))
    if checks_range:
        is_either_out_of_range = pl.col(SCORE_OUT_OF_RANGE) | pl.col(_BASELINE_OUT_OF_RANGE)
        cells = cells.with_columns(is_either_out_of_range).drop(_BASELINE_OUT_OF_RANGE)
    return Counts(plan.spec, {("cells", plan.spec.key_names): sum_duplicate_rows(cells)})


def count_tags_against(plan: ScanPlan, against: str) -> pl.DataFrame:
    """Each model's table of tags, by ARM, of the rows for which both have a prediction."""
    baseline_plan = _plan_baseline(plan, against)
    tables = []
    for arm, (own, other) in enumerate([(baseline_plan, plan), (plan, baseline_plan)]):
        has_partner = {HAS_PREDICTION: partial(_bind_has_prediction, other)}
        own = replace(own, spec=replace(own.spec, unique=None), derived_keys=has_partner)
        tags = count_log(_with_keys(own, [*plan.spec.keys, KeySpec.for_column(HAS_PREDICTION)])).get_table("tags")
        tables.append(tags.filter(HAS_PREDICTION).drop(HAS_PREDICTION).with_columns(pl.lit(arm, pl.Int64).alias(ARM)))
    return pl.concat(tables)


def _bind_has_prediction(plan: ScanPlan, resolver: ColumnResolver) -> TypedExpr:
    return TypedExpr(_bind_dimension(plan, PREDICTED, resolver).expr.is_not_null(), "boolean")


def _plan_baseline(plan: ScanPlan, against: str) -> ScanPlan:
    """The same plan, with the column `against` in place of the prediction or the score."""
    spec, log = plan.spec, plan.log
    if split_named_sql(against) is None and read_class_columns([against], log, "against") is None:
        log.require_column(against, "against")
    if isinstance(spec.decision, PredictionColumn):
        settings = replace(log.settings, prediction=against, score=())
    else:
        settings = replace(log.settings, score=(against,))
    # The column may hold lists, as the candidate's may.
    with suppress_messages():
        own = bind_count_spec(log.with_settings(settings), plan.stats)
    if _describe_task(own) != _describe_task(spec):
        raise FourfoldError(
            f"{format_option('against')} needs a value for the same classes or tags as the other model. Or pass each "
            f"model's class: {format_options(prediction='NEW', against='OLD')}.",
            option="against",
        )
    check_list_lengths(log, own.list_lengths)
    scores = spec.scores if isinstance(spec.decision, PredictionColumn) else own.scores
    task = own.task if isinstance(own.task, Multilabel) else spec.task
    return replace(plan, spec=replace(spec, decision=own.decision, scores=scores, task=task))


def _describe_task(spec: CountSpec) -> object:
    """What two models must agree on to be compared."""
    if isinstance(spec.task, Multilabel):
        return "tags", spec.task.tags
    return "classes", get_score_classes(spec.task) if isinstance(spec.decision, HighestScore) else ()


def _bind_baseline_values(baseline_plan: ScanPlan, resolver: ColumnResolver) -> dict[str, CountedValue]:
    values = baseline_plan.bind_counted_values(resolver.source)
    output = "prediction" if isinstance(baseline_plan.spec.decision, PredictionColumn) else "score"
    return {name.replace("the", "the baseline's", 1): each for name, each in values.items() if each.output == output}


def add_pair_id(plan: ScanPlan, id_key: KeySpec) -> ScanPlan:
    """The plan of a log whose rows will be paired by this key."""
    return replace(plan, paired_values=lambda resolver: {id_key.name: CountedValue(bind_key(id_key, resolver), "key")})


def _bind_dimension(plan: ScanPlan, name: str, resolver: ColumnResolver) -> TypedExpr:
    return plan.plan_counting(resolver.source).get_dimension(name)


@contextmanager
def _explain_failure() -> Iterator[None]:
    try:
        yield
    except SCAN_ERRORS as error:
        if isinstance(error, ScanError) and error.file is not None:
            raise UnreadableFileError(error.file.path, str(error)) from error
        raise FourfoldError(
            f"The rows could not be paired: {summarize_error(error)}. Try more {format_option('memory')}."
        ) from error


def _with_keys(plan: ScanPlan, keys: Sequence[KeySpec]) -> ScanPlan:
    return replace(plan, spec=replace(plan.spec, keys=tuple(keys)))


@dataclass(frozen=True, eq=False)
class PairJoin:
    """How to read a log as pairs of a baseline and a candidate. It has either `against`, or both keys.

    Attributes:
        plan: The plan by which the log was counted.
        keys: The keys of the slices.
        num_rows: The number of rows in the log, by which the engine is chosen.
        against: The baseline's score, where each row holds both models' scores.
        arm_key: The key that gives ARM, where each model has rows of its own.
        id_key: The key that gives PAIR, by which those rows are joined.
    """

    plan: ScanPlan
    keys: tuple[KeySpec, ...]
    num_rows: int
    against: str | None = None
    arm_key: KeySpec | None = None
    id_key: KeySpec | None = None

    @property
    def amounts(self) -> tuple[str, ...]:
        return self.plan.amounts

    def run(self, build_query: Callable[[Query], Query], *, scores: bool = False) -> pl.DataFrame:
        """Run a query on the pairs, which have both models' predictions, or with `scores` both models' scores."""
        return self._run_on_rows(lambda rows: build_query(self._to_pairs(rows, scores=scores)), scores=scores)

    def run_by_unit(self, build_query: Callable[[Query], Query]) -> pl.DataFrame:
        """`run_in_passes` on the pairs' predictions. A pair has the UNIT of the baseline's row."""
        with self._read_rows(add_unit_ids(self.plan, self._plan_sources(scores=False))) as (engine, rows):
            result = run_in_passes(engine, self._to_pairs(rows, scores=False), build_query, self.num_rows)
        return name_key_bins(result, self.keys)

    def run_on_labels(self, build_query: Callable[[Query], Query], labels: ClassMapping) -> pl.DataFrame:
        """Run a query on the pairs, which have ACTUAL and both models' scores."""

        def build_on_labels(pairs: Query) -> Query:
            return build_query(pairs.add({ACTUAL: labels.binarize(pair_label(pairs))}))

        return self.run(build_on_labels, scores=True)

    def rank(self, joint: Counts, keys: Sequence[str], metric_spec: MetricSpec) -> pl.DataFrame:
        """`compute_paired_ranking` by some keys. `joint` has the pairs' counts."""
        result = self._rank_in_kernel(joint, keys, metric_spec)
        if result is not None:
            return result
        build_query = partial(compute_paired_ranking, keys=keys, metric_spec=metric_spec)
        return self.run_on_labels(build_query, joint.label_rule.labels)

    def _rank_in_kernel(self, joint: Counts, keys: Sequence[str], metric_spec: MetricSpec) -> pl.DataFrame | None:
        """Return None where the kernel cannot: it joins no rows, so each must hold both scores."""
        settings = self.plan.log.settings
        if self.against is None or not choose_engine_class(self.plan.log).uses_kernel:
            return None
        labels = joint.label_rule.labels
        source_plans = self._plan_kernel_sources(self.against, labels, keys)
        rows, positives = measure_largest_slice(joint, labels, keys)
        # Each row's influence on average precision about doubles what it takes.
        memory = settings.memory_limit // 2 if needs_precision_influence(metric_spec) else settings.memory_limit
        fits = can_rank_slice(source_plans[0], ThresholdDetail.AT_CORNERS, rows, positives, memory)
        if not fits or not suits_kernel(source_plans):
            return None
        from fourfold.engines.kernel.ranking import rank_pairs_in_kernel

        with _explain_failure():
            result = try_kernel(lambda: rank_pairs_in_kernel(source_plans, keys, metric_spec, memory))
        return None if result is None else name_key_bins(normalize_key_types(result, keys), self.keys)

    def _plan_kernel_sources(self, against: str, labels: ClassMapping, keys: Sequence[str]) -> list[SourcePlan]:
        plan = _with_keys(self.plan, self.keys)
        source_plans = []
        for source in plan.log.sources:
            own, baseline = plan.plan_ranking(source, plan.spec.scores[0]), plan.plan_ranking(source, against)
            columns = {
                ARM: literal(1).cast("integer"),
                ACTUAL: labels.binarize(own.format_class(LABEL)),
                BASELINE_SCORE: baseline.columns[SCORE],
            }
            paired = replace(own.with_columns(columns), types={**own.types, BASELINE_SCORE: baseline.types[SCORE]})
            source_plans.append(paired.select({*keys, ACTUAL, SCORE, BASELINE_SCORE, *self.amounts}))
        for name in (SCORE, BASELINE_SCORE):
            if len({source_plan.types[name] for source_plan in source_plans}) > 1:
                source_plans = [widen_score(source_plan, name) for source_plan in source_plans]
        return source_plans

    def find_first_faulty_id(self) -> pl.DataFrame:
        """The first id that is null or that an arm repeats, if any: its PAIR, ARM and ROWS.

        The column "ff_ids" says how many such ids there are in all.
        """

        def find_first_fault(rows: Query) -> Query:
            is_null = column(PAIR).is_null()
            faults = rows.group([PAIR, ARM], {ROWS: count_rows()}).where((column(ROWS) > 1) | is_null)
            faults = faults.add({"ff_one": literal(1)}).add({"ff_ids": column("ff_one").sum_over([]).cast("integer")})
            return faults.order((is_null, True), (column(PAIR), False), (column(ARM), False), top=1)

        return self._run_on_rows(find_first_fault, scores=False)

    def _run_on_rows(self, build_query: Callable[[Query], Query], *, scores: bool) -> pl.DataFrame:
        with self._read_rows(self._plan_sources(scores=scores)) as (engine, rows):
            result = normalize_key_types(engine.run(build_query(rows)), [*self._key_names, ARM])
        return name_key_bins(result, self.keys)

    @contextmanager
    def _read_rows(self, source_plans: Sequence[SourcePlan]) -> Iterator[tuple[Engine, Query]]:
        """An engine, and the rows of the baseline and the candidates on it, before they are joined."""
        report_progress("Pairing")
        log = self.plan.log
        fits_in_memory = self.num_rows * _POLARS_BYTES_PER_ROW <= log.settings.memory_limit
        with _explain_failure(), create_engine(log) if fits_in_memory else create_spilling_engine(log) as engine:
            yield engine, read_scored_rows(engine, source_plans, self._key_names).where(column(ARM).is_not_null())

    @property
    def _key_names(self) -> list[str]:
        return [key.name for key in (*self.keys, self.id_key) if key is not None]

    def _to_pairs(self, rows: Query, *, scores: bool) -> Query:
        return rows if self.against else self._join_arms(rows, scores=scores)

    def _plan_sources(self, *, scores: bool) -> list[SourcePlan]:
        plan = _with_keys(self.plan, [key for key in (*self.keys, self.arm_key, self.id_key) if key is not None])
        return [self._plan_source(plan, source, scores=scores) for source in plan.log.sources]

    def _plan_source(self, plan: ScanPlan, source: Source, *, scores: bool) -> SourcePlan:
        """One source's rows, with classes as text and scores as float64 so that those of any two rows compare."""
        source_plan = plan.plan_ranking(source, plan.spec.scores[0]) if scores else plan.plan_counting(source)
        columns = {name: source_plan.format_class(name) for name in (LABEL, PREDICTED) if name in source_plan.columns}
        if scores:
            columns[SCORE] = source_plan.columns[SCORE].cast("float64")
        if self.against and scores:
            columns[BASELINE_SCORE] = plan.plan_ranking(source, self.against).columns[SCORE].cast("float64")
        elif self.against:
            baseline = _plan_baseline(plan, self.against).plan_counting(source)
            columns[BASELINE_PREDICTED] = baseline.format_class(PREDICTED)
        if self.against:
            columns[ARM] = literal(1).cast("integer")
        return source_plan.with_columns(columns).select({*plan.spec.key_names, *columns, *self.amounts})

    def _join_arms(self, rows: Query, *, scores: bool) -> Query:
        """Join each candidate's row to the baseline's row of the same id. A pair has the baseline's keys and weight."""
        key_names = [key.name for key in self.keys]
        output = SCORE if scores else PREDICTED
        baseline_output = BASELINE_SCORE if scores else BASELINE_PREDICTED
        shared = [name for name in (UNIT, *self.amounts) if name in rows.names]
        baseline = rows.where(column(ARM).eq(0)).select(
            [PAIR, *key_names, *shared], {BASELINE_LABEL: column(LABEL), baseline_output: column(output)}
        )
        # The candidate's own keys and weight come along under other names, only to be compared.
        aliases = {name: f"ff_new_{index}" for index, name in enumerate([*key_names, WEIGHT]) if name in rows.names}
        candidates = rows.where(column(ARM) > 0).select(
            [PAIR, ARM, LABEL, output], {alias: column(name) for name, alias in aliases.items()}
        )

        def differs_in(names: Sequence[str]) -> Expr:
            differences = [~column(aliases[name]).eq_missing(column(name)) for name in names if name in aliases]
            return any_of(differences) if differences else literal(False)

        pairs = candidates.join(baseline, [PAIR], "inner")
        return pairs.add({KEYS_DIFFER: differs_in(key_names), WEIGHTS_DIFFER: differs_in([WEIGHT])})
