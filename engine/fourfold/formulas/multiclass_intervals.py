"""The margins of an average over classes, from how it changes with each cell of the K x K confusion matrix.

The cell rule alone loses coverage as classes multiply: the average's noise shrinks with their number, and each small
class's bias does not. So the interval is widened to include the jackknife's, which is corrected for that bias.
That holds only for a mean of many noisy classes. Where one tiny class makes most of the noise, the mean is as skewed as
that class is and the cell rule is right, so the jackknife counts by how many classes share the noise.

Each cell of the matrix is shifted in three directions: to its upper limit, to its lower limit, and by leaving one row
out. A shift changes the one-vs-rest cells of two classes, and through them the sums that the average is a formula of.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal, TypeAlias

from fourfold.formulas.binary import SQUARED_CELLS, row_squared_weight, row_weight
from fourfold.formulas.columns import CELLS, CLASS, LABEL, PREDICTED, SQUARED_WEIGHT, WEIGHT
from fourfold.formulas.intervals import WeightedCell, margin_high, margin_low
from fourfold.formulas.metric import Cells, MetricSpec
from fourfold.ir.expressions import Column, Expr, column, greatest, least, literal, null, sqrt, when
from fourfold.ir.queries import Query, union

# How a mean weighs the classes: all alike, all that have labelled rows alike, or by those rows.
ClassMean: TypeAlias = Literal["macro", "balanced", "weighted"]

_ZERO = literal(0.0).cast("float64")
# The one-vs-rest cells of a class, of a matrix cell's label, and of its prediction.
_CELLS = Cells.named()
_LABEL_CELLS = Cells.named("ff_label_")
_PREDICTED_CELLS = Cells.named("ff_predicted_")

# Columns of the table of shifts, which has a row for each cell of the matrix.
_IS_CORRECT = Column("ff_is_correct")
_TO_UPPER_LIMIT = Column("ff_to_upper")
_TO_LOWER_LIMIT = Column("ff_to_lower")
_LEAVE_ONE_OUT = Column("ff_one_out")
# The factor on a shift's effect in the cell rule, which makes up for the cell's being only a part of its pool.
_POOL_FACTOR = Column("ff_pool_factor")
_EFFECTIVE_ROWS = Column("ff_cell_rows")
# The smaller of the cell's two classes, which its noise is put down to.
_SMALLER_CLASS = "ff_smaller_class"


def compute_average_margins(
    matrix: Query,
    classes: Query,
    keys: Sequence[str],
    terms: Mapping[str, Expr],
    values: Mapping[str, Expr],
    means: Mapping[str, ClassMean],
    metric_spec: MetricSpec,
) -> Query:
    """Compute `margin_low(name)` and `margin_high(name)` for each of the `values`, with a row per slice.

    A value is a formula of sums over the classes. `terms` gives what each class adds to a sum, by the sum's name.
    `means` names the values that average a ratio over the classes, and so need the jackknife.
    """
    z = metric_spec.z
    assert z is not None
    shifted_sums: dict[str, Expr] = {}

    def effect(value: Expr, shift: Column) -> Expr:
        """How much a shift changes a value. The sums that this needs are added to `shifted_sums`."""
        replacements = {}
        for name in sorted(value.columns()):
            shifted_name = name + shift.name.removeprefix("ff")
            shifted_sums[shifted_name] = _shift_sum(
                name, terms[name], shift, has_listed_classes=bool(metric_spec.classes)
            )
            replacements[name] = column(shifted_name)
        return value.replace_columns(replacements) - value

    weighted = SQUARED_WEIGHT in matrix.names
    effects, margins = {}, {}
    class_variances: dict[str, Expr] = {}
    for name, value in values.items():
        shifts = [_TO_UPPER_LIMIT, _TO_LOWER_LIMIT]
        if name in means:
            shifts.append(_LEAVE_ONE_OUT)
        moves = [Column(f"{shift.name}_{name}") for shift in shifts]
        for move, shift in zip(moves, shifts, strict=True):
            effects[move.name] = when(
                _changes_classes(shift, means.get(name), weighted=weighted), 0.0, effect(value, shift)
            )
        fall, rise = -least(0.0, *moves[:2]), greatest(0.0, *moves[:2])
        low, high = _add_in_quadrature(fall), _add_in_quadrature(rise)
        if name in means:
            class_variance = Column(f"ff_class_variance_{name}")
            variance = _EFFECTIVE_ROWS * moves[2].squared()
            class_variances[class_variance.name] = variance.sum_over([*keys, _SMALLER_CLASS])
            jackknife_low, jackknife_high = _find_jackknife_margins(moves[2], class_variance, z)
            # The mean cannot move further than with every cell at its limit at once.
            low = greatest(low, least(jackknife_low, fall.sum()))
            high = greatest(high, least(jackknife_high, rise.sum()))
        margins[margin_low(name).name] = low
        margins[margin_high(name).name] = high

    query = _join_class_cells(list_cell_shifts(matrix, classes, keys, z), classes, keys, terms)
    label_size, predicted_size = (cells.positives + cells.fp for cells in (_LABEL_CELLS, _PREDICTED_CELLS))
    effects[_SMALLER_CLASS] = when(
        predicted_size < label_size, column(PREDICTED), column(LABEL).coalesce(column(PREDICTED))
    )
    query = query.add(shifted_sums).with_title("shifted_sums").add(effects).with_title("effects")
    return query.add(class_variances).group(keys, margins).with_title("margins")


def list_cell_shifts(matrix: Query, classes: Query, keys: Sequence[str], z: float) -> Query:
    """A row for each cell of the matrix, with how far it shifts. An error that has yet to occur has one null class."""
    return _compute_shifts(_complete_matrix(matrix, classes, keys), keys, z)


def combine_in_quadrature(effect: Callable[[Expr], Expr]) -> tuple[Expr, Expr]:
    """The margins below and above, as aggregates of `list_cell_shifts`. `effect` is what a shift does to the value."""
    moves = effect(_TO_UPPER_LIMIT), effect(_TO_LOWER_LIMIT)
    return _add_in_quadrature(least(0.0, *moves)), _add_in_quadrature(greatest(0.0, *moves))


def _add_in_quadrature(move: Expr) -> Expr:
    return sqrt((_POOL_FACTOR * move).squared().sum())


def _changes_classes(shift: Expr, mean: ClassMean | None, *, weighted: bool) -> Expr:
    """Whether a shift adds a class to a value or takes one from a plain mean. Such a jump is no sampling noise."""
    label, predicted = _LABEL_CELLS, _PREDICTED_CELLS
    if mean == "macro":
        sizes = (label.positives + label.fp, when(~_IS_CORRECT, predicted.positives + predicted.fp))
        return least(*sizes) + shift <= 0
    was_never_a_label = label.positives.eq(0)
    if mean == "balanced":
        return was_never_a_label | (label.positives + shift <= 0)
    # A down-sampled log needs that allowance, which moves a value that weighs classes by their rows only a little.
    return literal(False) if weighted else was_never_a_label


def _find_jackknife_margins(without_one: Expr, class_variance: Expr, z: float) -> tuple[Expr, Expr]:
    """The margins below and above, from the effect of leaving out one row of each cell."""
    cell_variance = _EFFECTIVE_ROWS * without_one.squared()
    variance, bias = cell_variance.sum(), (_EFFECTIVE_ROWS * without_one).sum()
    effective_classes = variance.squared() / (cell_variance * class_variance).sum()
    # This is 0 where one class makes all the noise, and soon near 1. `benchmarks.coverage` chose the power.
    reliance = sqrt(greatest(1 - effective_classes.pow(-3.0), 0.0))
    return reliance * (z * sqrt(variance) + bias), reliance * (z * sqrt(variance) - bias)


def _complete_matrix(matrix: Query, classes: Query, keys: Sequence[str]) -> Query:
    """Sum the matrix's cells, and add an empty cell for each class that lacks tp, fn or fp.

    An empty cell has an upper limit too. Where it is an error, its other class is null.
    """
    sums = {WEIGHT: row_weight(matrix).sum(), SQUARED_WEIGHT: row_squared_weight(matrix).sum()}
    filled = matrix.group([*keys, LABEL, PREDICTED], sums).with_title("filled_cells").where(column(WEIGHT) > 0)

    # Light false positives say little about the heavy ones that a down-sampled class could still add.
    if SQUARED_WEIGHT in matrix.names:
        typical_weight = SQUARED_CELLS.positives.sum_over(keys) / _CELLS.positives.sum_over(keys)
    else:
        typical_weight = literal(1.0)
    lacks_fp = Column("ff_lacks_fp")
    classes = classes.add({lacks_fp.name: (_CELLS.fp < 0.5 * typical_weight).coalesce(True)})

    def empty_cells(condition: Expr, label: Expr, predicted: Expr) -> Query:
        cell = {LABEL: label, PREDICTED: predicted, WEIGHT: _ZERO, SQUARED_WEIGHT: _ZERO}
        return classes.where(condition).select(keys, cell)

    this_class, other_class = column(CLASS), null("text")
    parts = [
        filled,
        empty_cells(_CELLS.tp.eq(0), label=this_class, predicted=this_class),
        empty_cells(_CELLS.fn.eq(0), label=this_class, predicted=other_class),
        empty_cells(lacks_fp, label=other_class, predicted=this_class),
    ]
    is_correct = column(LABEL).eq(column(PREDICTED)).coalesce(False)
    return union(parts).with_title("matrix").add({_IS_CORRECT.name: is_correct})


def _compute_shifts(matrix: Query, keys: Sequence[str], z: float) -> Query:
    """Compute how far each cell of the matrix shifts in each direction.

    A label's errors shift as one pool, since the skew of many small cells would otherwise add up.
    """
    weight, squares = column(WEIGHT), column(SQUARED_WEIGHT)
    label_keys = [*keys, LABEL]
    pool_keys = [*label_keys, _IS_CORRECT.name]
    typical_in_label = squares.sum_over(label_keys) / weight.sum_over(label_keys)
    typical_in_slice = squares.sum_over(keys) / weight.sum_over(keys)
    pool_columns = {
        "ff_pool_weight": weight.sum_over(pool_keys),
        "ff_pool_squares": squares.sum_over(pool_keys),
        "ff_unit": typical_in_label.coalesce(typical_in_slice, 1.0),
    }
    pool = WeightedCell(*map(column, pool_columns))

    fraction_of_pool = (weight / pool.weight).coalesce(1.0)
    upper_limit = pool.upper_limit(z)
    effective_rows = weight.squared() / squares
    shifts = {
        _TO_UPPER_LIMIT.name: (upper_limit - pool.weight) * fraction_of_pool,
        _TO_LOWER_LIMIT.name: (pool.lower_limit(upper_limit) - pool.weight) * fraction_of_pool,
        # Leaving out a cell's only row must leave exactly 0, with no rounding error.
        _LEAVE_ONE_OUT.name: -when(effective_rows > 1 + 1e-9, squares / weight, weight),
        _POOL_FACTOR.name: (sqrt(squares / pool.squares) / fraction_of_pool).coalesce(1.0),
        _EFFECTIVE_ROWS.name: effective_rows.coalesce(0.0),
    }
    pools = matrix.add(pool_columns).with_title("pools")
    return pools.select([*keys, LABEL, PREDICTED, _IS_CORRECT.name], shifts).with_title("shifts")


def _join_class_cells(shifts: Query, classes: Query, keys: Sequence[str], terms: Mapping[str, Expr]) -> Query:
    """Give each cell of the matrix its slice's sums, and the one-vs-rest cells of its label and of its prediction."""
    aggregates = {name: term.sum() for name, term in terms.items()}
    aggregates |= {_slope_column(name).name: _tn_slope(term, _CELLS).sum() for name, term in terms.items()}
    query = shifts.join(classes.group(keys, aggregates), keys)
    for role, role_cells in ((LABEL, _LABEL_CELLS), (PREDICTED, _PREDICTED_CELLS)):
        renamed = {role: column(CLASS)}
        renamed |= {role_cell.name: cell for role_cell, cell in zip(role_cells, _CELLS, strict=True)}
        query = query.join(classes.select(keys, renamed), [*keys, role])
    return query


def _slope_column(sum_name: str) -> Column:
    return Column(f"{sum_name}_slope")


def _term_at(term: Expr, cells: Cells) -> Expr:
    return term.replace_columns(dict(zip(CELLS, cells, strict=True)))


def _tn_slope(term: Expr, cells: Cells) -> Expr:
    """The derivative of a class's term with respect to its true negatives, by a finite difference."""
    if "tn" not in term.columns():
        return _ZERO
    step = cells.total * 1e-6
    return (_term_at(term, cells._replace(tn=cells.tn + step)) - _term_at(term, cells)) / step


def _shift_sum(name: str, term: Expr, shift: Expr, *, has_listed_classes: bool) -> Expr:
    """A sum over the classes, after one cell of the matrix has shifted.

    For every class but the cell's own two, the shift is one of true negatives, and the term follows its slope. The
    sum of all slopes is applied first, and the two classes are then corrected to their exact change.
    """

    def correction(role: str, before: Cells, after: Cells) -> Expr:
        own_term = term.replace_columns({CLASS: column(role)})
        term_after = _term_at(own_term, after)
        if not has_listed_classes:  # A class that loses its last row no longer occurs, and leaves the average.
            term_after = when((shift < 0) & (after.positives + after.fp).eq(0), 0.0, term_after)
        change = term_after - _term_at(own_term, before)
        return when(before.tp.is_not_null(), change - _tn_slope(own_term, before) * shift, 0.0)

    label: Cells = _LABEL_CELLS
    label_after = label._replace(
        tp=greatest(label.tp + when(_IS_CORRECT, shift, 0.0), 0.0),
        fn=greatest(label.fn + when(_IS_CORRECT, 0.0, shift), 0.0),
    )
    predicted: Cells = _PREDICTED_CELLS
    predicted_after = predicted._replace(fp=greatest(predicted.fp + shift, 0.0))
    for_label = correction(LABEL, label, label_after)
    for_prediction = when(_IS_CORRECT, 0.0, correction(PREDICTED, predicted, predicted_after))
    return column(name) + _slope_column(name) * shift + for_label + for_prediction
