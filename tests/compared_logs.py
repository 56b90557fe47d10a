"""Small logs for comparisons, written as their cells."""

import polars as pl

# The label and the prediction of TP, FP, TN and FN.
CELL_VALUES = ((True, True), (False, True), (False, False), (True, False))

# The cells of COMPAS by race, at a score of 5 or more, from ProPublica's data on Broward County.
COMPAS = {
    "African-American": (1369, 805, 990, 532),
    "Asian": (6, 2, 21, 3),
    "Caucasian": (505, 349, 1139, 461),
    "Hispanic": (103, 87, 318, 129),
    "Native American": (9, 3, 5, 1),
    "Other": (43, 36, 208, 90),
}


def make_counted_log(names, *slices):
    """Build an aggregated log, for `count="rows"`. Each slice is its keys' values and then (TP, FP, TN, FN)."""
    rows = [
        (*keys, label, prediction, size)
        for *keys, cells in slices
        for (label, prediction), size in zip(CELL_VALUES, cells, strict=True)
    ]
    return pl.DataFrame(rows, [*names, "label", "prediction", "rows"], orient="row", infer_schema_length=None)


def expand_rows(log):
    """Repeat each row of an aggregated log as many times as it stands for."""
    return log.filter(pl.col("rows") > 0).with_columns(rows=pl.int_ranges("rows")).explode("rows").drop("rows")


def make_two_model_log(positives=(58, 22, 2, 18), negatives=(15, 5, 10, 870)):
    """For each label, how many rows both models flag, only the new, only the old, and neither."""
    predictions = ((True, True), (True, False), (False, True), (False, False))
    rows = [
        (label, new, old, size)
        for label, sizes in ((True, positives), (False, negatives))
        for (new, old), size in zip(predictions, sizes, strict=True)
    ]
    return pl.DataFrame(rows, ["label", "new", "old", "rows"], orient="row")


def to_long_form(wide, column="prediction", models=("old", "new")):
    """Turn a column for each model into shadow traffic: a row for each request and model, in no order."""
    others = [name for name in wide.columns if name not in models]
    numbered = wide.with_row_index("request")
    long = numbered.unpivot(list(models), index=["request", *others], variable_name="model", value_name=column)
    return long.sample(fraction=1, shuffle=True, seed=0)
