"""What the macros compute, whatever they are written for: the metrics, their descriptions, and their intervals."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from fourfold.binding.labels import AMBIGUITY_RULE, AMBIGUOUS_WORDS, BOOLEAN_RULE
from fourfold.binding.text.text_column import MISSING_WORDS
from fourfold.formulas.binary import SQUARED_CELLS, cells_with_variance
from fourfold.formulas.catalogue import CATALOGUE, f_score
from fourfold.formulas.intervals import Interval, combine_changes
from fourfold.formulas.metric import Cells, Family, Metric, MetricSpec, Predictions
from fourfold.formulas.multiclass import average_over_classes
from fourfold.formulas.probability import CALIBRATION_BINS, log_loss_term
from fourfold.ir.expressions import Call, Column, Expr, Op, case, greatest, least, literal, when
from fourfold.ir.queries import Relation
from fourfold.options.table import Average

# The F-scores that have names of their own.
_NAMED_BETAS = (2, 0.5)
_AVERAGES: dict[Average, str] = {
    "macro": "the plain mean over the classes",
    "micro": "from the cells summed over the classes",
    "weighted": "the mean over the classes, weighted by their labelled rows",
}

OF_COUNTS = ", from cells that are already counted"
INTERVAL = ": its confidence interval, low and high"
FBETA = "The F-score, with recall beta times as important as precision"
CELL_MEANINGS = {
    "tp": "True positives: the positive rows that are flagged.",
    "fp": "False positives: the negative rows that are flagged.",
    "tn": "True negatives: the negative rows that are not flagged.",
    "fn": "False negatives: the positive rows that are not flagged.",
}
FLAG_MEANING = "Whether a score is at least the threshold. A float32 0.7 passes 0.7, and NaN gives NULL."
CLASS_MEANING = "TRUE for a positive, FALSE for a negative, and NULL for a missing value."
COMPARE_FIRST = (
    "Compare it first, as in label = 'fraud' or ff_flag(score, 0.5). If it means missing, use nullif(label, 'NA')."
)

# A 0 and a -1 each mark their group with a bit. A group with both is refused.
MARKS = {word: 1 << position for position, word in enumerate(AMBIGUOUS_WORDS)}
BOTH_MARKS = sum(MARKS.values())

BAD_CLASS = f"A class must be {BOOLEAN_RULE}"
BAD_PROBABILITY = "A score must be within 0..1"
BAD_BETA = "Beta must be a finite number from 0 up."
BAD_LEVEL = "A level must be between 0 and 1, such as 0.95."
BAD_COUNTS = "An interval takes cells that are whole numbers of rows, with no weights."
AMBIGUOUS_LABELS = f"The labels {AMBIGUITY_RULE}."
AMBIGUOUS_PREDICTIONS = f"The predictions {AMBIGUITY_RULE}."
NEEDS_THRESHOLD = "The scores leave 0..1, so the default threshold means nothing. Give a threshold."
MISSING_OR_CLASS = "A class must be no word that may mean missing"
RENAME_OR_NULL = "If it does, use nullif(label, 'NA'). If it is a class, give it another name in both columns."
SCORES_AS_CLASSES = "The predictions hold fractions, so they are scores rather than classes."


def list_metrics(*families: Family) -> list[Metric]:
    """The metrics of these families that have macros. One that depends on a choice of bins has none."""
    metrics = [*CATALOGUE.values(), *map(f_score, _NAMED_BETAS)]
    return [metric for metric in metrics if metric.family in families and not metric.needs_calibration_bins]


def list_names(metric: Metric) -> tuple[str, ...]:
    return (metric.name, *metric.aliases)


def describe_metric(metric: Metric, form: str = "") -> str:
    """A macro's comment. `form` says what it takes and gives, where it is not the metric of a group's rows."""
    reading = metric.format_reading(80 if metric.is_total else 0.8)
    return f"{metric.name}{form}. Example reading: {reading} Undefined, and so NULL, with: {metric.undefined}."


class MulticlassForm(NamedTuple):
    """A count metric of many classes. Its formula is an aggregate over a table of each class's tp, fp, tn and fn."""

    suffix: str
    formula: Expr
    description: str


def list_multiclass_forms(metric: Metric) -> list[MulticlassForm]:
    """A metric's averages, or its one form for all classes at once. One that needs the classes' order has none."""
    if metric.disagreement is not None:
        return []
    if metric.multiclass is not None:
        formula = average_over_classes(metric, MetricSpec((metric,), average="macro"))
        return [MulticlassForm("multiclass", formula, f"Multiclass {metric.name}, of all the classes at once.")]
    return [
        MulticlassForm(
            average,
            average_over_classes(metric, MetricSpec((metric,), average=average)),
            f"Multiclass {metric.name}: {meaning}.",
        )
        for average, meaning in _AVERAGES.items()
    ]


def name_class(text: Expr, if_ambiguous: Expr) -> Expr:
    """A class of a multiclass task, from its text. True is 1, and 1.0 is 1, as they are beside each other in a log.

    Only a file's format tells whether a word such as NA is missing, and a macro does not see the file.
    """
    word = text.trim().lower()
    return case(
        (~text.matches(r"[^ \t\r\n]"), None),
        (word.is_in(MISSING_WORDS), if_ambiguous),
        (word.eq("true"), "1"),
        (word.eq("false"), "0"),
        (text.matches(r"^-?[0-9]+\.0+$"), text.remove_matches(r"\.0+$")),
        otherwise=text,
    )


def list_typical_weights(own: Sequence[Expr], total: Sequence[Expr]) -> list[Expr]:
    """What one more row in each cell would weigh.

    `own` has a slice's four cells and then their four sums of squared weights, and `total` those of all the slices.
    """
    names = [cell.name for cell in (*Cells.named(), *SQUARED_CELLS)]
    own_columns, total_columns = (dict(zip(names, sums, strict=True)) for sums in (own, total))

    def read_total(node: Expr) -> Expr | None:
        is_total = isinstance(node, Call) and node.op is Op.SUM_OVER
        return node.args[0].replace_columns(total_columns) if is_total else None

    cells = cells_with_variance(Relation("", dict.fromkeys(names, "")), Cells.named())
    return [cell.unit.substitute(read_total).replace_columns(own_columns) for cell in cells]


def apply_cell_rule(value: Expr, moved: Sequence[Expr], lowest: Expr, highest: Expr) -> Interval:
    """The interval of a value in a range. `moved` has its values with each cell at its upper limit, then its lower."""
    changes = [(each - value).coalesce(0.0) for each in moved]
    below, above = combine_changes(list(zip(changes[::2], changes[1::2], strict=True)))
    return Interval(greatest(value - below, lowest), least(value + above, highest)).where(value.is_not_null())


def list_score_terms(actual: Expr | None, probability: Expr, weight: Expr) -> dict[str, Expr]:
    """What a row adds to each of the `CalibrationBins`. It is null with no score, or no label where one is read."""
    bins = CALIBRATION_BINS
    terms: dict[Column, Expr | float] = {bins.weight: 1.0, bins.score: probability}
    is_counted = probability.is_not_null()
    if actual is not None:
        is_counted &= actual.is_not_null()
        likelihood = when(actual, probability, 1 - probability)
        terms[bins.positives] = when(actual, 1.0, 0.0)
        terms[bins.loss] = log_loss_term(likelihood)
        terms[bins.squared_error] = (1 - likelihood).squared()
    return {name.name: weight * when(is_counted, term) for name, term in terms.items()}


def apply_to_one_bin(metric: Metric, sums: Mapping[str, Expr]) -> Expr:
    """A metric of `CalibrationBins`, where all the rows are in one bin that has these sums."""

    def drop_sum(node: Expr) -> Expr | None:
        return node.args[0].replace_columns(sums) if isinstance(node, Call) and node.op is Op.SUM else None

    return metric.formula(CALIBRATION_BINS).substitute(drop_sum)


def apply_to_cells(metric: Metric, cells: Cells) -> Expr:
    """A count metric, or a metric of the predictions over the rows in these cells alone."""
    if metric.family == "count":
        return metric.formula(cells)
    return metric.formula(Predictions(cells.flagged, cells.unflagged, literal(0.0)))
