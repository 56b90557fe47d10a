"""What a tally counts: its keys, the task, how rows are decided, and what it keeps beside the four cells."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Literal, TypeAlias

from fourfold.binding.class_columns import ListLengths
from fourfold.binding.column_options import list_amount_columns, require_column_option
from fourfold.binding.count_columns import OPTIONAL_COUNTS, check_is_not_counts, check_periods_add_up, require_cells
from fourfold.binding.decision import (
    ByThreshold,
    Decision,
    PredictionColumn,
    choose_decision,
    choose_prediction_column,
    missing_score_error,
    read_given_threshold,
)
from fourfold.binding.keys import add_category_orders, check_keys, require_key_columns
from fourfold.binding.multilabel import ResolvedColumns, resolve_columns
from fourfold.binding.task import Binary, Multiclass, Multilabel, Task, asks_for_classes, choose_task, refuse_multilabel
from fourfold.errors import FourfoldError
from fourfold.front_end import format_command, format_option
from fourfold.inputs.log import Log
from fourfold.notes import note
from fourfold.options.from_counts import needs_rows_error
from fourfold.options.keys import (
    ColumnNames,
    KeySpec,
    KnownNames,
    find_named_sql,
    parse_keys,
    split_columns,
)
from fourfold.options.settings import DEFAULT_SETTINGS, Settings
from fourfold.options.table import Slicing

# A kept tally has this many calibration bins, which add up to 1, 2, 4, 5 or 10.
KEPT_CALIBRATION_BINS = 20

# A tally's tables. Beside the keys and the label, each is grouped by: the prediction ("cells"), the binned score
# ("scores"), the calibration bin ("bands"), or the rank of the true class ("top"). Stores name their files so.
# A tally from a store may also have "clusters": its sums by unit, which are grouped by keys alone.
# A multilabel tally has each tag's cells in "tags", and each tag's binned scores in "tag_scores".
TableKind: TypeAlias = Literal["cells", "scores", "bands", "top", "clusters", "tags", "tag_scores"]


@dataclass(frozen=True)
class RequiredStats:
    """What a command needs of a tally beside the four cells.

    Attributes:
        score_needed_for: The metric or command that cannot do without a score, as a message names it.
        squared_weights: Whether to sum squared weights, for intervals.
        score_grid: Whether to count scores in the bins of the fixed grid.
        scores_by_prediction: Whether to count a log's binned scores by the prediction too. No kept tally is.
        thresholds: The edges of score bins, in place of the grid.
        calibration_bins: How many calibration bins to sum scores in, or 0 for none.
        losses: Whether those bins also sum log loss and squared error.
        true_class_rank: Whether to count the rank of the true class, for top-k accuracy.
        sweeps_thresholds: Whether the command tries thresholds itself, so that no prediction is needed.
        needs_label: Whether a log must have the label's column. If it need not and has none, every row is unlabelled.
        counts_unlabelled: Whether some metric counts the unlabelled rows, which must then have weights of their own.
        takes_any_bins: Whether a tally's own calibration bins will do, however many they are.
        cluster_sums: Whether to read a store's sums by unit, if it has any.
        takes_any_classes: Whether the metrics need no positive class, so that any labels will do.
        averages_two_classes: Whether the caller can average over the two classes of a binary task.
    """

    score_needed_for: str | None = None
    squared_weights: bool = False
    score_grid: bool = False
    scores_by_prediction: bool = False
    thresholds: tuple[float, ...] = ()
    calibration_bins: int = 0
    losses: bool = False
    true_class_rank: bool = False
    sweeps_thresholds: bool = False
    needs_label: bool = True
    counts_unlabelled: bool = False
    takes_any_bins: bool = False
    cluster_sums: bool = field(default=False, compare=False)
    takes_any_classes: bool = field(default=False, compare=False)
    averages_two_classes: bool = field(default=False, compare=False)

    @property
    def needs_only_cells(self) -> bool:
        return self == RequiredStats(
            squared_weights=self.squared_weights, needs_label=self.needs_label, counts_unlabelled=self.counts_unlabelled
        )


def choose_kept_stats(settings: Settings) -> RequiredStats:
    """What a tally or a store keeps for later calls: everything, unless `approximate=False` asks for counts alone."""
    if "approximate" in settings.given and not settings.approximate:
        return RequiredStats(squared_weights=True)
    return RequiredStats(
        squared_weights=True,
        score_grid=True,
        calibration_bins=settings.bins if "bins" in settings.given else KEPT_CALIBRATION_BINS,
        losses=True,
        true_class_rank=True,
    )


@dataclass(frozen=True)
class LateLabels:
    """How labels from files of their own are joined to the log.

    `label_option` is "weight" or "count" if that option reads the label files, so that it is not known before a label.
    """

    id: str
    order_by: str | None = None
    negative_after: timedelta | None = None
    label_id: str | None = None
    negative_where: str | None = None
    label_option: str | None = field(default=None, compare=False)


def read_late_labels(settings: Settings) -> LateLabels | None:
    if settings.id is None:
        return None
    return LateLabels(
        settings.id, settings.order_by, settings.negative_after, settings.label_id, settings.negative_where
    )


@dataclass(frozen=True)
class CountSpec:
    """Everything that decides what a tally's counts mean. Each column is a name, or `name=SQL`.

    `score_digits` and `calibration_bins` are 0 where the tally keeps no binned scores or no calibration bins.
    `is_unique_by_period` says that an id of `unique` counts once in each period, as in a store, and not once in all.
    `cluster` changes no count: it names the unit that intervals must allow for.
    `list_lengths` has the columns whose lists are read by position, each with the length that those must have.
    With `from_counts` a table of counts was read, and `label` and `decision` only describe its cells.
    `absent_counts` has those of the columns `unlabelled` and `unscored` that the table lacked.
    """

    keys: tuple[KeySpec, ...]
    task: Task
    decision: Decision
    label: str
    scores: tuple[str, ...] = ()
    weight: str | None = None
    count: str | None = None
    where: str | None = None
    late_labels: LateLabels | None = None
    slicing: Slicing = "cross"
    timezone: str = "UTC"
    score_digits: int = 0
    calibration_bins: int = 0
    unique: str | None = None
    is_unique_by_period: bool = False
    cluster: str | None = None
    list_lengths: ListLengths = ()
    from_counts: bool = False
    totals: str | None = None
    absent_counts: tuple[str, ...] = ()

    @property
    def key_names(self) -> tuple[str, ...]:
        return tuple(key.name for key in self.keys)

    @property
    def decision_columns(self) -> tuple[str, ...]:
        """The prediction or the scores: the columns without which a row is unscored."""
        return (self.decision.column,) if isinstance(self.decision, PredictionColumn) else self.scores


def allow_missing_label(log: Log) -> Log:
    """The log with a label that is null where it has no such column. One that the user named must still be there."""
    settings = log.settings
    if "label" in settings.given or log.has_column(settings.label):
        return log
    return log.with_expected_columns([settings.label])


def bind_count_spec(log: Log, stats: RequiredStats, resolved: ResolvedColumns | None = None) -> CountSpec:
    """What to count of a log, by its settings. The columns that they name must exist."""
    settings = log.settings
    check_is_not_counts(log)
    if settings.from_counts:
        require_cells(log)
    else:
        resolved = resolved or _resolve_columns(log, stats)
        _require_columns(log, resolved)
    spec = build_count_spec(settings, log, stats, resolved)
    require_key_columns(spec.keys, log)
    check_keys(spec.keys)
    spec = replace(spec, keys=add_category_orders(spec.keys, log))
    note_unused_prediction(settings, spec.decision)
    joined = (log.joined_label, *log.joined_columns)
    return find_label_option(spec, [name for name in log.column_names if name not in joined])


def _require_columns(log: Log, resolved: ResolvedColumns) -> None:
    """Refuse a log that lacks its label, a score, or a part of an id."""
    settings = log.settings
    if resolved.multilabel is None:
        require_column_option(log, settings.label, "label")
    for score in resolved.scores:
        require_column_option(log, score, "score")
    for option, columns in (("unique", settings.unique), ("cluster", settings.cluster)):
        if columns:
            for part in split_columns([columns], log):
                require_column_option(log, part, option)


def _resolve_columns(log: Log, stats: RequiredStats) -> ResolvedColumns:
    """Look into the columns that will be read. One that has a default's name, and plays no part, may hold anything."""
    settings = log.settings
    is_by_threshold = stats.sweeps_thresholds or read_given_threshold(settings) is not None
    prediction = None if is_by_threshold else choose_prediction_column(settings, log)
    reads_score = prediction is None or stats.score_needed_for or stats.score_grid
    scores = settings.score or (("score",) if reads_score and log.has_column("score") else ())
    return resolve_columns(log, scores, prediction)


def find_label_option(spec: CountSpec, log_columns: Collection[str]) -> CountSpec:
    """Set `LateLabels.label_option`, by whether the weight or the count reads a column that is not the log's own."""
    if spec.late_labels is None:
        return spec
    known = KnownNames(log_columns)
    amounts = {
        "weight": replace(DEFAULT_SETTINGS, weight=spec.weight),
        "count": replace(DEFAULT_SETTINGS, count=spec.count),
    }
    for option, settings in amounts.items():
        if not all(map(known.has_column, list_amount_columns(settings, known))):
            return replace(spec, late_labels=replace(spec.late_labels, label_option=option))
    return spec


def note_unused_prediction(settings: Settings, decision: Decision) -> None:
    if settings.prediction and isinstance(decision, ByThreshold):
        prediction = format_option("prediction", settings.prediction)
        note(f"The score and a threshold decide here, so {prediction} is not used.")


def build_count_spec(
    settings: Settings, columns: ColumnNames, stats: RequiredStats, resolved: ResolvedColumns | None = None
) -> CountSpec:
    """What these settings would count of a log with these columns. Unless `resolved` says so, none holds lists."""
    if settings.from_counts:
        return _build_spec_of_counts(settings, columns, stats)
    resolved = resolved or ResolvedColumns(tuple(split_columns(settings.score, columns)))
    scores = resolved.scores
    if not scores and resolved.multilabel is None and columns.has_column("score"):
        scores = ("score",)
    if not scores and stats.score_needed_for:
        raise missing_score_error(stats.score_needed_for, columns)

    task: Task
    if resolved.multilabel is not None:
        task = resolved.multilabel
        # One threshold serves every tag's score.
        decision = choose_decision(settings, columns, scores[:1], by_threshold=stats.sweeps_thresholds)
    else:
        decision = choose_decision(settings, columns, scores, by_threshold=stats.sweeps_thresholds)
        score_classes = _name_score_classes(scores, columns)
        settings = replace(settings, negative=settings.negative or resolved.other_classes)
        task = choose_task(settings, score_classes, is_by_threshold=isinstance(decision, ByThreshold))
    check_task_suits(task, settings, stats)

    keeps_binned_scores = stats.score_grid and bool(scores) and not isinstance(task, Multiclass)
    keeps_calibration_bins = bool(scores) and not isinstance(task, Multilabel)
    return CountSpec(
        keys=parse_keys(settings.by, columns),
        task=task,
        decision=decision,
        label=settings.label,
        scores=scores,
        weight=settings.weight,
        count=settings.count,
        where=settings.where,
        late_labels=read_late_labels(settings),
        slicing=settings.slicing,
        timezone=settings.timezone,
        score_digits=settings.score_digits if keeps_binned_scores else 0,
        calibration_bins=stats.calibration_bins if keeps_calibration_bins else 0,
        unique=settings.unique,
        cluster=settings.cluster,
        list_lengths=resolved.list_lengths,
    )


def _build_spec_of_counts(settings: Settings, columns: ColumnNames, stats: RequiredStats) -> CountSpec:
    if stats.score_needed_for or stats.sweeps_thresholds:
        raise needs_rows_error(stats.score_needed_for or "A sweep of thresholds", "it has no scores")
    keys = parse_keys(settings.by, columns)
    check_periods_add_up(keys)
    return CountSpec(
        keys=keys,
        task=choose_task(settings),
        decision=PredictionColumn("tp + fp"),
        label="tp + fn",
        where=settings.where,
        slicing=settings.slicing,
        timezone=settings.timezone,
        from_counts=True,
        totals=settings.totals,
        absent_counts=tuple(name for name in OPTIONAL_COUNTS if not columns.has_column(name)),
    )


def check_task_suits(task: Task, settings: Settings, stats: RequiredStats) -> None:
    """Refuse a task that the command, or the metric, cannot work on."""
    if stats.sweeps_thresholds:
        refuse_multilabel(task, "A sweep of thresholds")
    if stats.sweeps_thresholds and settings.average:
        raise FourfoldError(
            "A sweep of thresholds applies to the score of one class. Name that class with "
            f"{format_option('positive')}, in place of {format_option('average')}.",
            option="average",
            value=settings.average,
        )
    if isinstance(task, Binary) and asks_for_classes(settings) and not stats.averages_two_classes:
        option = "average" if settings.average else "classes"
        raise FourfoldError(
            f"Here {format_option(option)} needs a predicted class, and no {format_option('positive')} or "
            f"{format_option('negative')}: pass {format_option('prediction')}, or a score per class as "
            f"{format_option('score', 'a,b,c')}. Or leave it out: {format_command('evaluate')} can average the two "
            "classes of a binary log, tally or store.",
            option=option,
        )


def is_multiclass(settings: Settings, columns: ColumnNames) -> bool:
    """Whether labels may be any of several classes, for the steps that come before the count spec."""
    if settings.positive:
        return False
    return asks_for_classes(settings) or len(split_columns(settings.score, columns)) > 1


def _name_score_classes(scores: tuple[str, ...], columns: ColumnNames) -> list[str]:
    """With a score for each class, the classes: each score's column, or the name in its `name=SQL`."""
    if len(scores) < 2:
        return []
    classes = []
    for score in scores:
        named = find_named_sql(score, columns)
        classes.append(score if named is None else named.name)
    return classes
