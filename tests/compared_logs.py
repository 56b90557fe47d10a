"""Small logs for comparisons, written as their cells."""

import polars as pl

KINDS = ((True, True), (False, True), (False, False), (True, False))


def counted(names, *slices):
    """An aggregated log, for `count="rows"`. Each slice is its keys' values and then (TP, FP, TN, FN)."""
    rows = [
        (*keys, label, prediction, size)
        for *keys, cells in slices
        for (label, prediction), size in zip(KINDS, cells, strict=True)
    ]
    return pl.DataFrame(rows, [*names, "label", "prediction", "rows"], orient="row", infer_schema_length=None)


def expanded(log):
    return log.filter(pl.col("rows") > 0).with_columns(rows=pl.int_ranges("rows")).explode("rows").drop("rows")


def two_models(positives=(58, 22, 2, 18), negatives=(15, 5, 10, 870)):
    """For each label, how many rows both models flag, only the new, only the old, and neither."""
    answers = ((True, True), (True, False), (False, True), (False, False))
    rows = [
        (label, *answer, size)
        for label, sizes in ((True, positives), (False, negatives))
        for answer, size in zip(answers, sizes, strict=True)
    ]
    return pl.DataFrame(rows, ["label", "new", "old", "rows"], orient="row")


def long_form(wide, column="prediction", models=("old", "new")):
    """Shadow traffic: a row for each request and model, in no order."""
    rest = [name for name in wide.columns if name not in models]
    numbered = wide.with_row_index("request")
    long = numbered.unpivot(list(models), index=["request", *rest], variable_name="model", value_name=column)
    return long.sample(fraction=1, shuffle=True, seed=0)
