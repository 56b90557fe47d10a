"""The plan of a scan: which tables to count, and what each row is grouped by and adds to them.

A table groups rows by its *dimensions*, such as the keys and the label, and sums their *amounts*, such as the weight.
`ScanPlan.tables` chooses the tables. `ScanPlan.plan_counting` then writes each dimension and amount as an expression
on one source's columns. Engines only carry this out, so they cannot differ on what a label or a weight means.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple

import polars as pl

from fourfold.binding.classes import bind_class, match_class_format, sample_classes, warn_of_classes_read_as_missing
from fourfold.binding.column_options import bind_number_option
from fourfold.binding.decision import (
    FixedThreshold,
    HighestScore,
    PredictionColumn,
    ThresholdColumn,
    ThresholdTable,
    has_default_threshold,
)
from fourfold.binding.keys import bind_key, name_bins
from fourfold.binding.labels import class_text
from fourfold.binding.resolver import ColumnResolver, TypedExpr
from fourfold.binding.row_filter import bind_where
from fourfold.binding.score_grid import Binning, get_grid_binning
from fourfold.binding.scores import bind_score, bind_scores
from fourfold.binding.tags import has_all_values, only_where
from fourfold.binding.task import Multiclass, Multilabel, get_score_classes
from fourfold.binding.threshold_table import THRESHOLD, SliceThresholds, ThresholdLookup, read_threshold_table
from fourfold.binding.thresholds import for_score_type, meets_threshold
from fourfold.binding.weights import COUNT_RULE, WEIGHT_RULE, is_valid_count, is_valid_weight
from fourfold.counts.spec import CountSpec, RequiredStats, TableKind, allow_missing_label, bind_count_spec
from fourfold.engines.source_plan import Aggregation, SourcePlan
from fourfold.engines.tag_plan import TagPlan
from fourfold.errors import QUERY_ERROR_PREFIX
from fourfold.formulas.class_scores import ClassScores
from fourfold.formulas.cluster_sums import CellSet
from fourfold.formulas.columns import (
    CALIBRATION_BIN,
    CLASS,
    CLASS_ERROR,
    CLASS_LOSS,
    LABEL,
    LOSS_IF_NEGATIVE,
    LOSS_IF_POSITIVE,
    MODEL,
    PREDICTED,
    ROWS,
    SCORE,
    SCORE_OUT_OF_RANGE,
    SCORE_SQUARES,
    SCORE_SUM,
    SCORED,
    SQUARED_WEIGHT,
    TRUE_CLASS_RANK,
    WEIGHT,
)
from fourfold.formulas.probability import calibration_bin, is_probability, score_terms, search_calibration_bin
from fourfold.inputs.formats.staged import REPEATS
from fourfold.inputs.log import Log
from fourfold.inputs.source import ColumnType, Source
from fourfold.ir.expressions import DataType, Expr, all_of, column, raise_error, when
from fourfold.ir.sql.dialects import DUCKDB
from fourfold.ir.sql.expression_writer import sql_literal
from fourfold.options.keys import KeySpec


class CountedValue(NamedTuple):
    """Something that is counted of a row, what it is read as, and which of a model's outputs it is, if any."""

    value: TypedExpr
    role: Literal["key", "class", "number"]
    output: Literal["prediction", "score"] | None = None


@dataclass(frozen=True, eq=False)
class ScanPlan:
    """What one scan of a log counts.

    Attributes:
        log: The open log.
        stats: What the command needs beside the four cells.
        spec: What the counts mean: the keys, the task, the decision and the columns.
        derived_keys: Keys that no option can name, such as a comparison's arm. Each has a function that binds it.
        paired_values: Binds what a paired comparison reads of a row besides, for `bind_counted_values`.
        model: The name of the model that is counted, where it is one of several.
        is_for_store: Whether the counts go into a store, which can wait for rows that are not yet final.
    """

    log: Log
    stats: RequiredStats
    spec: CountSpec
    derived_keys: Mapping[str, Callable[[ColumnResolver], TypedExpr]] = field(default_factory=dict)
    paired_values: Callable[[ColumnResolver], Mapping[str, CountedValue]] = lambda _: {}
    model: str | None = None
    is_for_store: bool = False

    @cached_property
    def cluster_sums(self) -> dict[tuple[tuple[str, ...], tuple[CellSet, ...]], pl.DataFrame]:
        """The sums by unit that have been taken of this log, by their keys and cells. Each costs a scan."""
        return {}

    # Which tables to count

    @cached_property
    def tables(self) -> dict[TableKind, Aggregation]:
        """The tables of the tally. Their dimensions leave out the keys, which the scan adds for each grouping."""
        tables: dict[TableKind, Aggregation] = {"cells": self._plan_cells_table()}
        if isinstance(self.spec.task, Multilabel):
            tables["tags"] = Aggregation((CLASS, LABEL, PREDICTED), self.amounts)
            if self.spec.score_digits:
                tables["tag_scores"] = Aggregation((CLASS, LABEL, SCORE), self.amounts)
            return tables
        if self.spec.score_digits or self.stats.thresholds:
            dimensions = (LABEL, PREDICTED, SCORE) if self.stats.scores_by_prediction else (LABEL, SCORE)
            tables["scores"] = Aggregation(dimensions, self.amounts)
        if self.spec.calibration_bins:
            tables["bands"] = self._plan_calibration_table()
        if self.stats.true_class_rank and self._has_class_scores:
            tables["top"] = Aggregation((LABEL, TRUE_CLASS_RANK), self.amounts)
        return tables

    @property
    def amounts(self) -> tuple[str, ...]:
        """What every table sums: the rows, and any weights."""
        if not self.spec.weight:
            return (ROWS,)
        if self.stats.squared_weights:
            return (ROWS, WEIGHT, SQUARED_WEIGHT)
        return (ROWS, WEIGHT)

    def _plan_cells_table(self) -> Aggregation:
        dimensions = [LABEL]
        if not self.stats.sweeps_thresholds:
            dimensions.append(PREDICTED)
            if has_default_threshold(self.spec.decision):
                dimensions.append(SCORE_OUT_OF_RANGE)
        if self._needs_scored_column:
            dimensions.append(SCORED)
        return Aggregation(tuple(dimensions), self.amounts)

    def _plan_calibration_table(self) -> Aggregation:
        dimensions = [LABEL]
        if self._has_class_scores:
            # A bin is that of the highest score, and rank 1 says that its class was the correct one.
            dimensions.append(TRUE_CLASS_RANK)
        elif isinstance(self.spec.decision, PredictionColumn):
            dimensions.append(PREDICTED)
        dimensions.append(CALIBRATION_BIN)

        amounts = [*self.amounts, SCORE_SUM]
        if self.stats.losses and self._has_class_scores:
            amounts += [CLASS_LOSS, CLASS_ERROR]
        elif self.stats.losses:
            amounts += [SCORE_SQUARES, LOSS_IF_POSITIVE, LOSS_IF_NEGATIVE]
        return Aggregation(tuple(dimensions), tuple(amounts))

    @property
    def _has_class_scores(self) -> bool:
        return bool(get_score_classes(self.spec.task))

    @property
    def has_score_metrics(self) -> bool:
        return bool(self.spec.scores) and (self.stats.score_needed_for is not None or self.stats.score_grid)

    @property
    def _needs_scored_column(self) -> bool:
        """Whether the scores matter, and a null PREDICTED does not already say which rows lack one."""
        if not self.has_score_metrics:
            return False
        return self.stats.sweeps_thresholds or not isinstance(self.spec.decision, FixedThreshold | HighestScore)

    # What to compute on each row

    def plan_counting(self, source: Source, *, searches_edges: bool = True) -> SourcePlan:
        """The dimensions and amounts of all the tables, on one source. `searches_edges` is the engine's capability."""
        resolver = ColumnResolver(self.log, source)
        dimensions = self._bind_keys_and_label(resolver)
        amounts = self._bind_weights(resolver)
        if isinstance(self.spec.task, Multilabel):
            dimensions |= self.plan_tags(source).bind_dimensions(self.tables["cells"].dimensions)
            return _build_source_plan(resolver, dimensions, amounts)
        scores = self._bind_scores(resolver)
        lookup = self._threshold_table.build_lookup(resolver) if self._threshold_table else None

        class_scores = self._build_class_scores(scores, dimensions[LABEL])
        if class_scores is not None and isinstance(self.spec.decision, HighestScore):
            dimensions[PREDICTED] = TypedExpr(class_scores.predicted, "text")
        else:
            dimensions |= self._bind_decision(resolver, scores)
        if class_scores is not None:
            dimensions[SCORED] = TypedExpr(class_scores.highest.is_not_null(), "boolean")
        elif scores:
            dimensions[SCORED] = TypedExpr(scores[0].expr.is_not_null(), "boolean")
        if "scores" in self.tables:
            dimensions[SCORE] = self.bind_score_bin(scores[0], searches_edges=searches_edges)
        if "bands" in self.tables or "top" in self.tables:
            dimensions |= self._bind_calibration_dimensions(scores[0], class_scores, searches_edges=searches_edges)
            terms = score_terms(scores[0].expr) if class_scores is None else class_scores.terms()
            amounts |= _apply_weights(terms, amounts)
        probability = scores[0].expr if SCORE_SUM in amounts and class_scores is None else None
        return replace(_build_source_plan(resolver, dimensions, amounts, lookup), probability=probability)

    def plan_ranking(self, source: Source, score: str) -> SourcePlan:
        """The keys, the label and the weights on one source, with the exact value of `score` as SCORE."""
        resolver = ColumnResolver(self.log, source)
        dimensions = self._bind_keys_and_label(resolver)
        amounts = self._bind_weights(resolver)
        dimensions[SCORE] = self._bind_exact_score(resolver, score)
        return _build_source_plan(resolver, dimensions, amounts)

    def plan_tags(self, source: Source) -> TagPlan:
        """How to read the tags of a multilabel source."""
        assert isinstance(self.spec.task, Multilabel)
        if source not in self._tag_plans:
            self._tag_plans[source] = TagPlan(ColumnResolver(self.log, source), self.spec, self.spec.task, self._label)
        return self._tag_plans[source]

    @cached_property
    def _tag_plans(self) -> dict[Source, TagPlan]:
        return {}

    def plan_tag_ranking(self, source: Source, tag: str) -> SourcePlan:
        """As `plan_ranking`, with whether each row has the tag as its label."""
        tags = self.plan_tags(source)
        dimensions = self._bind_keys_and_label(tags.resolver)
        dimensions |= {LABEL: tags.bind_actual(tag), SCORE: tags.bind_score(tag)}
        return _build_source_plan(tags.resolver, dimensions, self._bind_weights(tags.resolver))

    def plan_class_ranking(self, source: Source) -> SourcePlan:
        """As `plan_ranking`, with every class's score under `name_class_score`. It assumes nothing about the rows."""
        resolver = ColumnResolver(self.log, source)
        dimensions = self._bind_keys_and_label(resolver)
        scores = bind_scores(resolver, self.spec.scores)
        is_scored = _has_all_scores(scores).shared()
        for index, score in enumerate(scores):
            dimensions[name_class_score(index)] = TypedExpr(when(is_scored, score.expr), score.kind)
        return _build_source_plan(resolver, dimensions, self._bind_weights(resolver))

    def plan_score_check(self, source: Source) -> SourcePlan:
        """The label, any prediction column, and the one score as SCORE."""
        resolver = ColumnResolver(self.log, source)
        score = bind_score(resolver, self.spec.scores[0])
        dimensions = {LABEL: self.bind_class(resolver, self._label, "label"), **self._bind_decision(resolver, [score])}
        return _build_source_plan(resolver, dimensions, {SCORE: score.expr.cast("float64")})

    def bind_counted_values(self, source: Source) -> dict[str, CountedValue]:
        """All that decides how a row counts if it passes the filter, by the names that messages use."""
        resolver = ColumnResolver(self.log, source)
        values = self._bind_counted_keys(resolver) | self._bind_counted_classes(resolver)
        values |= self._bind_counted_numbers(resolver)
        if self._threshold_table:
            for key in self._threshold_table.keys:
                values.setdefault(key.name, CountedValue(bind_key(key, resolver), "key"))
        return {**values, **self.paired_values(resolver)}

    def _bind_counted_keys(self, resolver: ColumnResolver) -> dict[str, CountedValue]:
        dimensions = self._bind_keys_and_label(resolver)
        values = {}
        for key in self.spec.keys:
            if key.name not in self.derived_keys:
                value = dimensions[key.name]
                value = TypedExpr(name_bins(key, value.expr), "text") if key.edges else value
                values[key.name] = CountedValue(value, "key")
        return values

    def _bind_counted_classes(self, resolver: ColumnResolver) -> dict[str, CountedValue]:
        if isinstance(self.spec.task, Multilabel):
            row_tags = self.plan_tags(resolver.source).row_tags
            return {
                "the label": CountedValue(TypedExpr(row_tags.label.format(), "text"), "key"),
                "the prediction": CountedValue(TypedExpr(row_tags.predicted.format(), "text"), "key", "prediction"),
            }
        values = {"the label": CountedValue(self._bind_keys_and_label(resolver)[LABEL], "class")}
        if isinstance(self.spec.decision, PredictionColumn):
            prediction = self.bind_class(resolver, self.spec.decision.column, "prediction")
            values["the prediction"] = CountedValue(prediction, "class", "prediction")
        return values

    def _bind_counted_numbers(self, resolver: ColumnResolver) -> dict[str, CountedValue]:
        def bind(text: str, option: str) -> CountedValue:
            return CountedValue(bind_number_option(resolver, text, option), "number")

        spec = self.spec
        values = {}
        for text, score in zip(spec.scores, self._bind_scores(resolver), strict=False):
            name = f"the score {text}" if len(spec.scores) > 1 else "the score"
            values[name] = CountedValue(score, "number", "score")
        if isinstance(spec.decision, ThresholdColumn):
            values["the threshold"] = bind(spec.decision.column, "threshold_column")
        if spec.weight:
            values["the weight"] = bind(spec.weight, "weight")
        if spec.count:
            values["the count"] = bind(spec.count, "count")
        for text in self.log.settings.cost_columns:
            values[f"the cost {text}"] = bind(text, "cost_fn")
        return values

    def _bind_keys_and_label(self, resolver: ColumnResolver) -> dict[str, TypedExpr]:
        if resolver.source in self._keys_and_labels:  # Each class's ranking asks again.
            return dict(self._keys_and_labels[resolver.source])
        dimensions = {}
        for key in self.spec.keys:
            if key.name in self.derived_keys:
                dimensions[key.name] = self.derived_keys[key.name](resolver)
            else:
                dimensions[key.name] = bind_key(key, resolver)
        if not isinstance(self.spec.task, Multilabel):
            dimensions[LABEL] = self.bind_class(resolver, self._label, "label")
        self._keys_and_labels[resolver.source] = dimensions
        return dict(dimensions)

    @cached_property
    def _keys_and_labels(self) -> dict[Source, dict[str, TypedExpr]]:
        return {}

    @property
    def _label(self) -> str:
        return self.log.joined_label or self.spec.label

    def bind_class(self, resolver: ColumnResolver, text: str, option: str) -> TypedExpr:
        """A label or a prediction. In a multiclass task it is written as the scores' names or the labels are."""
        if not isinstance(self.spec.task, Multiclass):
            return bind_class(resolver, text, option)
        if option != "label":
            warn_of_classes_read_as_missing(resolver, self._label, text)
        return match_class_format(resolver, bind_class(resolver, text, option, is_multiclass=True), self._model_classes)

    @cached_property
    def _model_classes(self) -> Sequence[str]:
        if self._has_class_scores:
            return get_score_classes(self.spec.task)
        resolvers = [ColumnResolver(self.log, source) for source in self.log.sources]
        return [name for each in resolvers for name in sample_classes(each, bind_class(each, self._label, "label"))]

    def _bind_weights(self, resolver: ColumnResolver) -> dict[str, Expr]:
        """ROWS where rows have repeat counts, and WEIGHT and SQUARED_WEIGHT where they have weights."""
        amounts = {}
        if self.spec.count:
            count = self.fill_unlabelled(bind_number_option(resolver, self.spec.count, "count").expr.cast("float64"))
            amounts[ROWS] = when(is_valid_count(count), count, raise_error(QUERY_ERROR_PREFIX + COUNT_RULE))
        if resolver.source.text_format.has_repeats:
            amounts[ROWS] = column(REPEATS).cast("float64") * amounts.get(ROWS, 1.0)
        if self.spec.weight:
            weight = self.fill_unlabelled(bind_number_option(resolver, self.spec.weight, "weight").expr.cast("float64"))
            checked = when(is_valid_weight(weight), weight, raise_error(QUERY_ERROR_PREFIX + WEIGHT_RULE))
            amounts[WEIGHT] = checked * amounts[ROWS] if ROWS in amounts else checked
            amounts[SQUARED_WEIGHT] = amounts[WEIGHT] * weight
        return amounts

    def fill_unlabelled(self, amount: Expr) -> Expr:
        """A weight or a count that comes with the label is not known before it. The row is then in no cell."""
        if self.log.joined_label is None or self.log.settings.negative_after is not None:
            return amount
        # Where unlabelled rows count, the log's own null is an error. The label files' is refused after counting.
        if self.stats.counts_unlabelled and not (self.spec.late_labels and self.spec.late_labels.label_option):
            return amount
        return amount.coalesce(when(column(self.log.joined_label).is_null(), 1.0))

    def _bind_scores(self, resolver: ColumnResolver) -> list[TypedExpr]:
        """The scores, or none where nothing uses them: a column `score` of the wrong type is then no error."""
        if isinstance(self.spec.decision, PredictionColumn) and not self._needs_scored_column:
            return []
        return bind_scores(resolver, self.spec.scores)

    def _bind_decision(self, resolver: ColumnResolver, scores: Sequence[TypedExpr]) -> dict[str, TypedExpr]:
        """PREDICTED by a column or a threshold, and for a fixed threshold also SCORE_OUT_OF_RANGE."""
        match self.spec.decision:
            case PredictionColumn(name):
                return {PREDICTED: self.bind_class(resolver, name, "prediction")}
            case FixedThreshold(value):
                is_out_of_range = ~is_probability(scores[0].expr)
                return {
                    PREDICTED: TypedExpr(meets_threshold(scores[0], value), "boolean"),
                    SCORE_OUT_OF_RANGE: TypedExpr(is_out_of_range, "boolean"),
                }
            case ThresholdColumn(name):
                threshold = bind_number_option(resolver, name, "threshold_column").expr
            case ThresholdTable():
                threshold = column(THRESHOLD)
        return {PREDICTED: TypedExpr(meets_threshold(scores[0], threshold.cast("float64")), "boolean")}

    @cached_property
    def _threshold_table(self) -> SliceThresholds | None:
        decision = self.spec.decision
        if not isinstance(decision, ThresholdTable):
            return None
        keys = self.spec.keys
        if self.model is not None:  # The table that `threshold` wrote for several models has this key.
            keys = (*keys, KeySpec(MODEL, sql_literal(self.model, DUCKDB), is_sql=True))
        return read_threshold_table(decision.table, self.log, keys)

    def bind_score_bin(self, score: TypedExpr, *, searches_edges: bool) -> TypedExpr:
        """A value that identifies the score's bin. `Binning.find_lower_edges` gives its edge after counting."""
        binning = self.choose_binning(score.kind)
        if binning.digits and not searches_edges:
            return TypedExpr(binning.round_within_bin(score.expr), score.kind)
        return TypedExpr(binning.index_bin(score.expr), score.kind)

    def choose_binning(self, score_type: ColumnType) -> Binning:
        """The score bins: the command's own thresholds if it has any, or else the fixed grid."""
        is_float32 = score_type == "float32"
        if self.stats.thresholds:
            return Binning(tuple(sorted(self.stats.thresholds)), is_float32)
        return get_grid_binning(self.spec.score_digits, is_float32=is_float32)

    def _bind_calibration_dimensions(
        self, score: TypedExpr, class_scores: ClassScores | None, *, searches_edges: bool
    ) -> dict[str, TypedExpr]:
        """CALIBRATION_BIN, and with a score for each class also TRUE_CLASS_RANK."""
        bins = self.spec.calibration_bins or 1
        if class_scores is None:
            find_bin = search_calibration_bin if searches_edges else calibration_bin
            exprs = {CALIBRATION_BIN: for_score_type(score, lambda dtype: find_bin(score.expr, dtype, bins))}
        else:
            exprs = class_scores.dimensions(bins)
        return {name: TypedExpr(expr, "integer") for name, expr in exprs.items()}

    def _build_class_scores(self, scores: Sequence[TypedExpr], label: TypedExpr) -> ClassScores | None:
        if not scores or not self._has_class_scores:
            return None
        dtype: DataType = "float32" if all(score.kind == "float32" for score in scores) else "float64"
        widened = [score.expr.cast("float64") for score in scores]
        return ClassScores(get_score_classes(self.spec.task), widened, dtype, class_text(label.expr, label.kind))

    def _bind_exact_score(self, resolver: ColumnResolver, text: str) -> TypedExpr:
        (score,) = bind_scores(resolver, [text], warns=not self._has_class_scores)  # Counting has checked those.
        if self._has_class_scores:
            # A row that lacks any class's score is unscored for every class.
            if resolver.source not in self._is_scored:
                scores = [each.expr for each in bind_scores(resolver, self.spec.scores)]
                self._is_scored[resolver.source] = has_all_values(resolver, scores)
            return TypedExpr(only_where(self._is_scored[resolver.source], score.expr), score.kind)
        if self.stats.sweeps_thresholds and score.kind == "integer":
            # A threshold is a float64, so it cannot separate integers that round to the same one.
            return TypedExpr(score.expr.cast("float64"), "float64")
        return score

    @cached_property
    def _is_scored(self) -> dict[Source, Expr]:
        return {}

    # What to compute after counting

    def format_dimensions(self, source_plan: SourcePlan) -> dict[str, Expr]:
        """Expressions that turn counted values into a tally's: bins get their names, and classes become text.

        They run on the counts and not on the rows, so their cost does not grow with the log.
        """
        exprs = {key.name: name_bins(key, column(key.name)) for key in self.spec.keys if key.edges}
        for name in (LABEL, PREDICTED):
            if name in source_plan.types:
                exprs[name] = class_text(column(name), source_plan.types[name])
        return exprs


def plan_scan(log: Log, stats: RequiredStats) -> ScanPlan:
    """Plan the scan that a log's settings ask for."""
    log = log if stats.needs_label else allow_missing_label(log)
    return ScanPlan(log, stats, bind_count_spec(log, stats))


def name_class_score(index: int) -> str:
    return f"{SCORE}_{index + 1}"


def _has_all_scores(scores: Sequence[TypedExpr]) -> Expr:
    return all_of(score.expr.is_not_null() for score in scores)


def _apply_weights(terms: dict[str, Expr], amounts: Mapping[str, Expr]) -> dict[str, Expr]:
    """Multiply terms by the row's weight, which includes any repeat count, or else by its repeat count."""
    weight = amounts.get(WEIGHT, amounts.get(ROWS))
    if weight is None:
        return terms
    return {name: term * weight for name, term in terms.items()}


def _build_source_plan(
    resolver: ColumnResolver,
    dimensions: Mapping[str, TypedExpr],
    amounts: Mapping[str, Expr],
    lookup: ThresholdLookup | None = None,
) -> SourcePlan:
    columns = {name: dimension.expr for name, dimension in dimensions.items()}
    types = {name: dimension.kind for name, dimension in dimensions.items()}
    return SourcePlan(resolver.source, {**columns, **amounts}, types, bind_where(resolver), lookup)
