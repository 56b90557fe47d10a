"""What a multilabel scan reads of each row of one source: its true tags, its predicted tags, and each tag's score."""

from dataclasses import dataclass
from functools import cached_property

from fourfold.binding.column_options import bind_number_option
from fourfold.binding.decision import FixedThreshold, PredictionColumn, ThresholdColumn
from fourfold.binding.resolver import ColumnResolver, TypedExpr
from fourfold.binding.scores import bind_scores
from fourfold.binding.tags import (
    RowTags,
    TagFlags,
    Tags,
    bind_tag_flags,
    bind_tag_list,
    check_has_no_other_tags,
    has_all_values,
    only_where,
)
from fourfold.binding.task import Multilabel
from fourfold.binding.thresholds import meets_threshold
from fourfold.counts.spec import CountSpec
from fourfold.formulas.columns import SCORE_OUT_OF_RANGE, SCORED
from fourfold.formulas.probability import is_probability
from fourfold.ir.expressions import Expr, any_of


@dataclass(frozen=True, eq=False)
class TagPlan:
    """`label` is the option, or the column in which labels from other files were joined."""

    resolver: ColumnResolver
    spec: CountSpec
    task: Multilabel
    label: str

    @property
    def has_only_lists(self) -> bool:
        """Whether labels and predictions are both lists of tags, so that only the tags which occur cost anything."""
        has_columns = self.task.label_columns or self.task.prediction_columns
        return isinstance(self.spec.decision, PredictionColumn) and not has_columns

    @cached_property
    def row_tags(self) -> RowTags:
        return RowTags(self.true_tags, self._bind_predicted_tags(), self.task.tags)

    @cached_property
    def true_tags(self) -> Tags:
        return self._bind_tags(self.label, self.task.label_columns, "label")

    @cached_property
    def scores(self) -> dict[str, TypedExpr]:
        return dict(zip(self.task.tags, bind_scores(self.resolver, self.spec.scores), strict=True))

    @cached_property
    def is_scored(self) -> Expr:
        """A row that lacks any tag's score is unscored for every tag."""
        return has_all_values(self.resolver, [score.expr for score in self.scores.values()])

    def bind_dimensions(self, names: tuple[str, ...]) -> dict[str, TypedExpr]:
        """The named dimensions of the tally's cells."""
        dimensions = self.row_tags.count()
        if SCORED in names:
            dimensions[SCORED] = TypedExpr(self.is_scored, "boolean")
        if SCORE_OUT_OF_RANGE in names:
            is_out_of_range = any_of(~is_probability(score.expr) for score in self.scores.values())
            dimensions[SCORE_OUT_OF_RANGE] = TypedExpr(is_out_of_range, "boolean")
        return dimensions

    def bind_actual(self, tag: str) -> TypedExpr:
        """Whether a row has a tag. It is null if the row is unlabelled."""
        return TypedExpr(only_where(self.true_tags.is_known, self.true_tags.has_tag(tag)), "boolean")

    def bind_flagged(self, tag: str) -> TypedExpr:
        predicted = self.row_tags.predicted
        return TypedExpr(only_where(predicted.is_known, predicted.has_tag(tag)), "boolean")

    def bind_score(self, tag: str) -> TypedExpr:
        return TypedExpr(only_where(self.is_scored, self.scores[tag].expr), self.scores[tag].kind)

    def _bind_tags(self, text: str, columns: tuple[str, ...], option: str) -> Tags:
        if columns:
            return bind_tag_flags(self.resolver, self.task.tags, columns, option)
        tags = bind_tag_list(self.resolver, text, option, self.task.tags)
        if self.task.tags and not self.task.skips_other_tags:
            check_has_no_other_tags(self.resolver, tags, option)
        return tags

    def _bind_predicted_tags(self) -> Tags:
        decision = self.spec.decision
        if isinstance(decision, PredictionColumn):
            return self._bind_tags(decision.column, self.task.prediction_columns, "prediction")
        is_known = self.is_scored
        threshold: float | Expr
        if isinstance(decision, ThresholdColumn):
            threshold = bind_number_option(self.resolver, decision.column, "threshold_column").expr.cast("float64")
            is_known &= threshold.is_not_null()
        else:
            assert isinstance(decision, FixedThreshold)
            threshold = decision.value
        return TagFlags({tag: meets_threshold(score, threshold) for tag, score in self.scores.items()}, is_known)
