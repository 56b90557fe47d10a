"""Counting the arms of a comparison. `compare`, `explain` and `find` all start from these counts."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from fourfold.analysis.comparison.arms import (
    Arm,
    ComparisonSpec,
    check_arms_occur,
    cross_with_arm,
    list_key_values,
    resolve_arms,
    split_into_arms,
)
from fourfold.analysis.comparison.pairs import Pairs, pair_columns, pair_rows
from fourfold.analysis.last_periods import Span, find_last_span
from fourfold.analysis.load_counts import (
    SlicedCounts,
    holds_only_counts,
    load_counts,
    open_log_for_pairing,
    read_count_spec,
    uses_binned_scores,
)
from fourfold.analysis.metric_query import choose_required_stats
from fourfold.analysis.tally_checks import check_metrics_against_counts
from fourfold.binding.decision import ByThreshold
from fourfold.binding.keys import Groupings, expand_slicing, resolve_keys
from fourfold.binding.lists import has_float_items, has_list_type
from fourfold.binding.models import choose_model, find_model_column
from fourfold.binding.open_log import keep_referenced_columns
from fourfold.binding.scores import is_class_list
from fourfold.binding.task import refuse_multilabel
from fourfold.counts.spec import RequiredStats
from fourfold.counts.task_changes import settle_task
from fourfold.engines.pair_join import PAIR, PairJoin, add_pair_id, count_against
from fourfold.engines.plan import plan_scan
from fourfold.engines.scan import count_log
from fourfold.errors import FourfoldError
from fourfold.formulas.metric import MetricSpec
from fourfold.formulas.significance import DEFAULT_LEVEL
from fourfold.front_end import format_command, format_option, format_options
from fourfold.inputs.log import Log
from fourfold.inputs.opening import no_rows_error
from fourfold.notes import note
from fourfold.options.from_counts import needs_rows_error
from fourfold.options.keys import KeySpec, KnownNames, find_named_sql, parse_key
from fourfold.options.settings import Settings
from fourfold.options.table import LogInput
from fourfold.phrases import format_values


@dataclass(frozen=True, eq=False)
class ArmCounts:
    """The counts of each arm in each slice.

    Attributes:
        counts: The counts, with each of `groupings` crossed with ARM.
        metric_spec: The metrics, with the average of the task that was counted.
        keys: The keys of `by`.
        groupings: The groupings of those keys.
        names: The baseline's name, and then each candidate's.
        on: The key that tells the arms apart, or None where they are two columns.
        arms: With `on`, the baseline and then each candidate.
        pairs: The pairs, where both models saw the same rows.
    """

    counts: SlicedCounts
    metric_spec: MetricSpec
    keys: tuple[KeySpec, ...]
    groupings: Groupings
    names: tuple[str, ...]
    on: KeySpec | None = None
    arms: tuple[Arm, ...] = ()
    pairs: Pairs | None = None

    @property
    def key_names(self) -> tuple[str, ...]:
        return tuple(key.name for key in self.keys)

    @property
    def candidate_count(self) -> int:
        return len(self.names) - 1

    def to_overall(self) -> "ArmCounts":
        """Return the same arms with one slice, which holds all their rows."""
        overall = self.counts.to_overall()
        counts = replace(overall, groupings=cross_with_arm(overall.groupings))
        return replace(self, counts=counts, groupings=overall.groupings, keys=())


def apply_default_level(settings: Settings) -> Settings:
    """A comparison always has intervals, whether or not `ci` asks for them."""
    return replace(settings, ci=settings.ci or DEFAULT_LEVEL)


@contextmanager
def count_arms(
    log: LogInput, comparison: ComparisonSpec, settings: Settings, metric_spec: MetricSpec, *, pooled: bool = False
) -> Iterator[ArmCounts]:
    """Count all the arms in one scan. The log stays open in the block. With `pooled`, the candidates become one."""
    keys = settings.by if comparison.on is None else (comparison.on, *settings.by)
    scan_settings = replace(settings.for_verdict(needs_label=metric_spec.needs_label), by=keys, slicing="cross")
    if span := find_last_span(log, scan_settings):
        check_arms_are_not_periods(log, comparison, span)
        settings, scan_settings = span.restrict(settings), span.restrict(scan_settings)

    if not comparison.against and not comparison.pair_by:
        stats = choose_required_stats(metric_spec, settings, binned=uses_binned_scores(log, settings))
        has_ranges = any(".." in text for text in (comparison.baseline or "", *comparison.candidates))
        if not has_ranges and (not pooled or len(comparison.candidates) == 1):
            scan_settings = replace(scan_settings, unsummed_keys=keys[:1])
        with load_counts(log, scan_settings, stats) as counts:
            arm_counts = _split_by_key(counts, comparison, settings, metric_spec, pooled=pooled)
            yield replace(arm_counts, metric_spec=check_metrics_against_counts(arm_counts.counts, metric_spec))
        return

    _check_can_pair(log, _name_pairing_option(comparison, settings), settings, metric_spec)
    id_text = comparison.pair_by.text if comparison.pair_by else None
    column_filter = keep_referenced_columns(scan_settings, comparison.against, id_text)
    stats = choose_required_stats(metric_spec, settings, binned=False)
    with open_log_for_pairing(log, scan_settings, stats, column_filter) as opened:
        if comparison.against:
            yield _count_paired_columns(opened, comparison.against, settings, stats, metric_spec)
        else:
            yield _count_paired_rows(opened, comparison, settings, stats, metric_spec, pooled=pooled)


def check_arms_are_not_periods(log: LogInput, comparison: ComparisonSpec, span: Span) -> None:
    """`last` keeps the same periods of every arm, so it would cut off a baseline of earlier ones."""
    if comparison.on is None:
        return
    counted = read_count_spec(log)
    origins = [key.source for key in counted.keys if key.name == span.time.source] if counted else []
    times = KnownNames([span.time.source, *origins])
    on = parse_key(comparison.on, times)
    if times.has_column(on.source):
        raise FourfoldError(
            f"{format_option('last')} keeps the same periods on both sides, and {format_option('on', on.text)} "
            f"compares periods. In its place, pass {format_option('candidate', span.to_range())}. The span before "
            f"that is {span.shift_back().to_range()}.",
            option="last",
        )


def _split_by_key(
    counts: SlicedCounts, comparison: ComparisonSpec, settings: Settings, metric_spec: MetricSpec, *, pooled: bool
) -> ArmCounts:
    """Split counts into arms by their first key, which is the `on` key."""
    on, *keys = counts.tally.spec.keys
    values = list_key_values(counts.tally, on)
    arms = resolve_arms(comparison, values, on, pooled=pooled)
    try:
        check_arms_occur(arms, values, on)
    except FourfoldError as error:
        late_labels = counts.tally.spec.late_labels
        leaves_out_provisional = metric_spec.needs_label and not settings.include_provisional
        if late_labels and late_labels.negative_after is not None and leaves_out_provisional:
            error.message += (
                f" A period that still waits for labels counts only with {format_option('include_provisional', True)}."
            )
        raise
    if pooled and len(comparison.candidates) != 1 and len(arms[1].values) > 1:
        note(
            f"The candidate is {format_values(arms[1].values, 3)} together. For one alone, pass "
            f"{format_option('candidate')}."
        )
    groupings = expand_slicing([key.name for key in keys], settings.slicing)
    return ArmCounts(
        counts=replace(split_into_arms(counts, on, arms, groupings), settings=settings),
        metric_spec=metric_spec,
        keys=tuple(keys),
        groupings=groupings,
        names=tuple(arm.name for arm in arms),
        on=on,
        arms=tuple(arms),
    )


def _name_pairing_option(comparison: ComparisonSpec, settings: Settings) -> str:
    """The option by which the user asked for a paired comparison."""
    if settings.models:
        return "models"
    return "against" if comparison.against else "pair_by"


def _check_can_pair(log: LogInput, option: str, settings: Settings, metric_spec: MetricSpec) -> None:
    if settings.from_counts:
        raise needs_rows_error(format_option(option), "it has no rows to pair", option)
    if holds_only_counts(log):
        raise FourfoldError(
            f"{format_option(option)} pairs rows, and a tally or a store holds only counts. Compare the log itself.",
            option=option,
        )
    if option == "pair_by" and settings.count:
        raise FourfoldError(
            f"{format_option('pair_by')} needs a row for each request, so it cannot go with {format_option('count')}.",
            option=option,
        )
    unsupported = [metric for metric in metric_spec.filter_family("probability", "top") if not metric.is_mean_loss]
    if settings.average or settings.approximate:
        unsupported += metric_spec.filter_family("ranking")
    if settings.average:
        unsupported += metric_spec.mean_losses
    if unsupported:
        raise FourfoldError(
            f"{format_option(option)} takes count metrics, those that need no label, and for two classes log_loss, "
            f"brier and exact ranking metrics, which leaves out {unsupported[0].name} here. Run "
            f"{format_command('evaluate')} on each model for that.",
            option="metrics",
            value=unsupported[0].name,
        )


def _count_paired_columns(
    log: Log, against: str, settings: Settings, stats: RequiredStats, metric_spec: MetricSpec
) -> ArmCounts:
    """Count the log's own model as the candidate, and the column `against` as the baseline."""
    reads_scores = bool(metric_spec.filter_family("ranking", "probability", "score"))
    is_against_score = reads_scores or _holds_scores(log, against)
    if settings.models:
        log = choose_model(log, settings.models[0], needs_score=reads_scores, beside=[against])
        against = find_model_column(log, against)
    elif is_against_score and not settings.prediction and not settings.score and log.has_column("score"):
        # A score is compared with a score, though the column `prediction` would otherwise come first.
        log = log.with_settings(replace(log.settings, score=("score",)))
    plan = plan_scan(log, stats)
    spec = plan.spec
    if reads_scores:
        refuse_multilabel(spec.task, f"On the same rows, {stats.score_needed_for}")
    if reads_scores and not isinstance(spec.decision, ByThreshold):
        raise FourfoldError(
            f"{stats.score_needed_for} compares two scores. Pass {format_options(score='NEW', against='OLD')}, and no "
            f"{format_option('prediction')}.",
            option="against",
        )

    tally = count_against(plan, against)
    if not tally.rows:
        raise no_rows_error(settings)
    if not spec.cluster:
        tally = settle_task(tally, settings, stats)
    pairs = pair_columns(tally, PairJoin(plan, spec.keys, tally.rows, against=against))
    groupings = expand_slicing(spec.key_names, settings.slicing)
    arm_counts = ArmCounts(
        counts=SlicedCounts(tally, settings, cross_with_arm(groupings), plan),
        metric_spec=metric_spec,
        keys=spec.keys,
        groupings=groupings,
        names=(_get_column_name(against, log), _get_column_name(spec.decision_columns[0], log)),
    )
    return _restrict_to_pairs(arm_counts, pairs)


def _holds_scores(log: Log, name: str) -> bool:
    """Whether a column holds floats, or lists of classes and their probabilities."""
    if not log.column_names or not log.has_column(name):
        return False
    if has_list_type(log, name):
        return is_class_list(log, name) or has_float_items(log, name)
    return is_class_list(log, name) or log.resolve_column_type(name) in ("float32", "float64")


def _get_column_name(text: str, log: Log) -> str:
    """The name of a column that is given as itself or as `name=SQL`."""
    computed = find_named_sql(text, log)
    return text if computed is None else computed.name


def _count_paired_rows(
    log: Log,
    comparison: ComparisonSpec,
    settings: Settings,
    stats: RequiredStats,
    metric_spec: MetricSpec,
    *,
    pooled: bool,
) -> ArmCounts:
    """Count the arms of the `on` key, keeping only the rows that have a partner with the same id."""
    assert comparison.pair_by is not None
    (id_key,) = resolve_keys([comparison.pair_by], log)
    plan = add_pair_id(plan_scan(log, stats), id_key)
    refuse_multilabel(plan.spec.task, format_option("pair_by"))
    tally = count_log(plan)
    if not tally.rows:
        raise no_rows_error(settings)
    arm_counts = _split_by_key(
        SlicedCounts(tally, settings, {}, plan), comparison, settings, metric_spec, pooled=pooled
    )
    by_arm = arm_counts.counts
    assert by_arm.plan is not None
    arm_key = by_arm.tally.spec.keys[0]
    join = PairJoin(by_arm.plan, arm_counts.keys, tally.rows, arm_key=arm_key, id_key=replace(id_key, name=PAIR))
    return _restrict_to_pairs(arm_counts, pair_rows(by_arm.tally, join, arm_counts.arms, comparison.pair_by.text))


def _restrict_to_pairs(arm_counts: ArmCounts, pairs: Pairs) -> ArmCounts:
    # The joint counts are checked, so that a note on rows left out counts each pair once.
    metric_spec = check_metrics_against_counts(replace(arm_counts.counts, tally=pairs.joint), arm_counts.metric_spec)
    counts = replace(arm_counts.counts, tally=pairs.count_each_model())
    return replace(arm_counts, counts=counts, metric_spec=metric_spec, pairs=pairs)
