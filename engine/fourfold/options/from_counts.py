"""What cannot go with `from_counts`, and why."""

from collections.abc import Collection, Mapping

from fourfold.errors import FourfoldError
from fourfold.front_end import format_option

# The values of `totals` that are no word of the table's.
NO_TOTALS = "none"
NULL_TOTALS = "null"

_REASONS: Mapping[tuple[str, ...], str] = {
    ("label", "prediction", "positive", "negative"): "its rows are already sorted into tp, fp, tn and fn",
    ("score", "threshold", "threshold_column", "threshold_table"): "it has no scores",
    ("weight",): "its cells must be numbers of rows",
    ("count",): "its cells already say how many rows there are",
    ("models",): "it has no column for each model",
    ("unique", "cluster"): "it does not have the rows' ids",
    ("labels", "label_table", "id", "label_id", "order_by", "negative_after", "negative_where"): (
        "it has no rows to join labels to"
    ),
}


def needs_rows_error(subject: str, reason: str, option: str = "from_counts") -> FourfoldError:
    """`subject` is the option, metric or command that a table of counts cannot serve."""
    return FourfoldError(
        f"{subject} cannot go with {format_option('from_counts')}, which reads a table of counts: {reason}. Use the "
        "log itself for that.",
        option=option,
    )


def check_count_options(given: Collection[str], *, from_counts: bool) -> None:
    """Refuse the given options that have no meaning on a table of counts, or none without one."""
    if not from_counts:
        if "totals" in given:
            message = f"{format_option('totals')} goes with {format_option('from_counts', True)}."
            raise FourfoldError(message, option="totals")
        return
    for names, reason in _REASONS.items():
        for name in names:
            if name in given:
                raise needs_rows_error(format_option(name), reason, name)
