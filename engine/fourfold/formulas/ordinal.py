"""Weighted kappa, for classes that have an order: an error costs by how far apart its two classes are.

It is 1 - n * O / E. O adds up the disagreement of each row, and E that of every pair of a label and a prediction.
"""

from collections.abc import Sequence

from fourfold.formulas.binary import row_squared_weight, row_weight
from fourfold.formulas.columns import CLASS, LABEL, PREDICTED, WEIGHT
from fourfold.formulas.intervals import interval_from_margins, margin_high, margin_low
from fourfold.formulas.metric import Cells, Metric, MetricSpec
from fourfold.formulas.multiclass_intervals import combine_in_quadrature, list_cell_shifts
from fourfold.ir.expressions import Column, Expr, column, first_match, greatest, literal, sqrt
from fourfold.ir.queries import Query

_CELLS = Cells.named()
_POSITION = Column("ff_position")
_LABEL_POSITION = Column("ff_label_position")
_PREDICTED_POSITION = Column("ff_predicted_position")
# What one more row with a label, or with a prediction, adds to E.
_BY_LABEL = Column("ff_by_label")
_BY_PREDICTION = Column("ff_by_prediction")
_TOTAL, _OBSERVED, _EXPECTED = Column("ff_total"), Column("ff_observed"), Column("ff_expected")
# What one more row would be of the total.
_ROW_SHARE = Column("ff_row_share")


def compute_weighted_kappa(
    matrix: Query, classes: Query, keys: Sequence[str], metric: Metric, metric_spec: MetricSpec
) -> Query:
    """A row for each slice. `classes` has the cells of each class against the rest."""
    positions = _number_classes(classes, metric_spec.classes)
    chance = _pair_classes(classes.join(positions, [CLASS]), keys, metric)
    weight = row_weight(matrix)
    totals = {_TOTAL.name: weight.sum(), _OBSERVED.name: (weight * _distance(metric)).sum()}
    totals[_ROW_SHARE.name] = row_squared_weight(matrix).sum() / weight.sum().squared()
    observed = _add_positions(matrix, positions).group(keys, totals)
    sums = observed.join(chance.group(keys, {_EXPECTED.name: (column(WEIGHT) * _BY_LABEL).sum()}), keys)
    value = _kappa(_TOTAL, _OBSERVED, _EXPECTED)
    columns = {metric.name: value if metric_spec.zero_division is None else value.coalesce(metric_spec.zero_division)}
    query: Query = sums
    if metric_spec.z is not None:
        shifts = _add_positions(list_cell_shifts(matrix, classes, keys, metric_spec.z), positions).join(sums, keys)
        query = sums.join(_compute_margins(shifts, chance, keys, metric, metric_spec.z), keys)
        columns |= interval_from_margins(value, metric.name, metric.range).to_columns(metric.name)
    return query.select(keys, columns).with_title("weighted_kappa")


def _kappa(total: Expr, observed: Expr, expected: Expr) -> Expr:
    return 1 - total * observed / expected


def _distance(metric: Metric) -> Expr:
    assert metric.disagreement is not None
    return metric.disagreement((_LABEL_POSITION - _PREDICTED_POSITION).cast("float64"))


def _number_classes(classes: Query, listed: Sequence[str]) -> Query:
    """Each class's position among those that are listed, or else among all that occur, which are then numbers."""
    distinct = classes.group([CLASS], {WEIGHT: _CELLS.positives.sum()}).add({_POSITION.name: literal(1)})
    if listed:
        position = first_match((column(CLASS).eq(name), index) for index, name in enumerate(listed))
    else:
        number = first_match((column(CLASS).eq(word), digit) for word, digit in (("false", "0"), ("true", "1")))
        position = _POSITION.cumsum_over([], number.coalesce(column(CLASS)).cast("float64"))
    return distinct.select([CLASS], {_POSITION.name: position}).with_title("positions")


def _add_positions(cells: Query, positions: Query) -> Query:
    for role, position in ((LABEL, _LABEL_POSITION), (PREDICTED, _PREDICTED_POSITION)):
        cells = cells.join(positions.select((), {role: column(CLASS), position.name: _POSITION}), [role])
    return cells


def _pair_classes(classes: Query, keys: Sequence[str], metric: Metric) -> Query:
    """For each class: its labelled WEIGHT, and its disagreement with all the predictions and with all the labels."""
    own = classes.select([*keys, CLASS], {_LABEL_POSITION.name: _POSITION, WEIGHT: _CELLS.positives})
    others = classes.select(
        keys, {_PREDICTED_POSITION.name: _POSITION, "ff_labelled": _CELLS.positives, "ff_flagged": _CELLS.flagged}
    )
    sums = {
        WEIGHT: column(WEIGHT).max(),
        _BY_LABEL.name: (column("ff_flagged") * _distance(metric)).sum(),
        _BY_PREDICTION.name: (column("ff_labelled") * _distance(metric)).sum(),
    }
    return own.join(others, keys, "inner").group([*keys, CLASS], sums).with_title("chance")


def _compute_margins(shifts: Query, chance: Query, keys: Sequence[str], metric: Metric, z: float) -> Query:
    """The cell rule on the K x K matrix, in which an error that has yet to occur is one of a neighbouring class.

    The lower end also allows for rows whose prediction is a mere guess, since a few of those outweigh all near misses.
    """
    label, predicted = column(LABEL), column(PREDICTED)
    cells = shifts.add({LABEL: label.coalesce(predicted), PREDICTED: predicted.coalesce(label)})
    for role, added in ((LABEL, _BY_LABEL), (PREDICTED, _BY_PREDICTION)):
        cells = cells.join(chance.select([*keys, added.name], {role: column(CLASS)}), [*keys, role])
    distance = _distance(metric).coalesce(1.0)

    def effect(shift: Expr) -> Expr:
        expected = _EXPECTED + shift * (_BY_LABEL + _BY_PREDICTION + shift * distance)
        return _kappa(_TOTAL + shift, _OBSERVED + shift * distance, expected) - _kappa(_TOTAL, _OBSERVED, _EXPECTED)

    low, high = combine_in_quadrature(effect)
    guesses = (z * z * _ROW_SHARE * greatest(_kappa(_TOTAL, _OBSERVED, _EXPECTED), 0.0)).max()
    low = sqrt(low.squared() + guesses.squared())
    return cells.group(keys, {margin_low(metric.name).name: low, margin_high(metric.name).name: high})
