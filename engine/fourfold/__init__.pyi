# Written by `make generated`, so that editors show every option. The functions are in api/.
# ruff: noqa
# fmt: off
from collections.abc import Sequence
from datetime import date
from fourfold import expr as expr
from fourfold.api.demo import demo as demo
from fourfold.api.install_macros import install_macros as install_macros
from fourfold.api.metric import Cells as Cells
from fourfold.api.metric import metric as metric
from fourfold.api.metrics import metrics as metrics
from fourfold.api.plot import plot as plot
from fourfold.api.query import query as query
from fourfold.api.run import run as run
from fourfold.api.tally import Tally as Tally
from fourfold.api.verify import verify as verify
from fourfold.errors import FourfoldError as FourfoldError
from fourfold.errors import StoreBusyError as StoreBusyError
from fourfold.options.table import ArmValue
from fourfold.options.table import Classes
from fourfold.options.table import Column
from fourfold.options.table import Columns
from fourfold.options.table import EngineName
from fourfold.options.table import LogInput
from fourfold.options.table import Names
from fourfold.options.table import PathLike
from fourfold.options.table import Slicing
from fourfold.version import __version__ as __version__
from pathlib import Path
import os
import polars as pl

__all__ = ["Cells", "FourfoldError", "StoreBusyError", "Tally", "calibration", "compare", "curve", "demo", "disparity", "estimate", "evaluate", "explain", "expr", "find", "init", "install_macros", "matrix", "metric", "metrics", "plot", "query", "report", "run", "sql", "tally", "threshold", "verify"]

def calibration(
    log: LogInput = None,
    *,
    table: str | None = None,
    label: Columns | None = "label",
    prediction: Columns | None = None,
    score: Columns | None = None,
    positive: Classes | None = None,
    negative: Classes | None = None,
    weight: Column | None = None,
    count: Column | None = None,
    unique: Columns | None = None,
    from_counts: bool = False,
    totals: str | None = None,
    models: Columns | None = None,
    by: Columns | None = None,
    slicing: Slicing = "cross",
    where: Column | None = None,
    last: str | None = None,
    timezone: str = "UTC",
    ci: float | None = None,
    average: Names | None = None,
    classes: Classes | None = None,
    bins: int = 10,
    min_rows: int = 0,
    sort: Names | None = None,
    top: int | None = None,
    labels: LogInput = None,
    label_table: str | None = None,
    id: Names | None = None,
    label_id: Names | None = None,
    order_by: str | None = None,
    negative_after: str | None = None,
    negative_where: str | None = None,
    period: str | None = None,
    as_of: str | date | None = None,
    skip_unreadable: bool = False,
    separator: str | None = None,
    decimal: str | None = None,
    date_format: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    engine: EngineName = "auto",
    master: str | None = None,
    memory: str | int | None = None,
    max_slices: int = 5000000,
) -> pl.DataFrame:
    """Compare the mean score with the observed rate of positives, in bins of the score.

    Bins are closed on the right, and the first includes 0. For a multiclass task the score is the confidence in the
    predicted class, and the observed rate is how often that class is correct.

    Args:
        log: Files, folders or globs, a dataframe, a tally or a store. Leave it out where the options are arrays.

    Returns:
        A row for each slice and bin that has rows: `score_low`, `score_high`, `n`, `mean_score` and `observed_rate`.

    Example:
        >>> ff.calibration("logs/", by="model_version", bins=20)

    Other Parameters:
        table: The table or view to read, where the log is a database.
        label: The truth, or a comma list with a column for each tag. Any column may be name=SQL. Default: label.
        prediction: The predicted class or tags. Default: prediction, where it exists.
        score: The score, or one for each class or tag, as in a,b,c or p_*.
        positive: A value of the positive class. Repeatable.
        negative: A value of the negative class; others are left out.
        weight: A sampling or importance weight.
        count: How many rows each row stands for.
        unique: Count rows that share this id once. A column, or a comma list.
        from_counts: Read a table of keys and tp, fp, tn and fn in place of a log.
        totals: What stands in the keys of its totals, where that cannot be told: null, a word, or none.
        models: A score or prediction column for each model. Repeat or list.
        by: A column, ts:day, age:18/40/65 or name=SQL. Repeat or list.
        slicing: cross, each, pairs, rollup or cube. Default: cross.
        where: Keep the rows for which this is true.
        last: Keep the newest periods that have rows, as in 24h, 7d, 4w or 3mo.
        timezone: The zone in which days and hours begin. Default: UTC.
        ci: Add intervals at this level, such as 0.95.
        average: Over classes or tags: macro, micro, weighted, samples or none. evaluate takes a list.
        classes: The classes or tags that an average runs over, in order. They name the positions of a list of scores.
        bins: Calibration bins. Default: 10.
        min_rows: Leave out slices with fewer rows than this.
        sort: Sort by this column, lowest first; -COL for highest first.
        top: Keep the first N rows.
        labels: Files that hold the labels, joined by id.
        label_table: The table that holds the labels: in the log's database, or in that of labels.
        id: The column that joins labels to predictions, or a comma list.
        label_id: The id in the label files, where it has another name there.
        order_by: The labels' column by which the latest of an id wins.
        negative_after: A row with no label turns negative at this age, such as 30d.
        negative_where: Only rows that meet this turn negative, as in "NOT blocked".
        period: The key that dates a row, such as ts:day.
        as_of: The date or time to take for now.
        skip_unreadable: Go on without damaged files, and say which they were.
        separator: A CSV file's separator, where it cannot be told.
        decimal: The decimal mark, . or , where 1,234 could be read both ways.
        date_format: dmy, mdy or a format such as %d/%m/%Y, for dates like 03/04/2026.
        encoding: A text file's encoding, where it cannot be told.
        sheet: The sheet of a workbook that has several.
        engine: auto, polars, duckdb or spark. All give the same table. Default: auto.
        master: The Spark master, when no session is active.
        memory: Memory for ranking and joins, such as 4GB. Default: half of the machine's.
        max_slices: Refuse to count more slices than this. Default: 5,000,000.

    Note:
        A `Column` is a column's name, "name=SQL", a Polars expression, or an array, list or Series with a value for
        each row. `Columns` may also be a list, a dict or a frame of those, and labels and scores may be 2-D arrays.
    """

def compare(
    log: LogInput = None,
    *,
    on: Column | None = None,
    baseline: ArmValue = None,
    candidate: ArmValue = None,
    against: Column | None = None,
    pair_by: Column | None = None,
    max_drop: float | None = None,
    table: str | None = None,
    label: Columns | None = "label",
    prediction: Columns | None = None,
    score: Columns | None = None,
    positive: Classes | None = None,
    negative: Classes | None = None,
    weight: Column | None = None,
    count: Column | None = None,
    unique: Columns | None = None,
    from_counts: bool = False,
    totals: str | None = None,
    models: Columns | None = None,
    by: Columns | None = None,
    slicing: Slicing = "cross",
    where: Column | None = None,
    last: str | None = None,
    timezone: str = "UTC",
    metrics: Names | None = None,
    beta: float | Sequence[float] | None = None,
    ci: float | None = None,
    average: Names | None = None,
    classes: Classes | None = None,
    cluster: Columns | None = None,
    threshold: float | None = None,
    threshold_column: Column | None = None,
    threshold_table: LogInput = None,
    score_digits: int = 2,
    approximate: bool = False,
    bins: int = 10,
    min_rows: int = 0,
    sort: Names | None = None,
    top: int | None = None,
    labels: LogInput = None,
    label_table: str | None = None,
    id: Names | None = None,
    label_id: Names | None = None,
    order_by: str | None = None,
    negative_after: str | None = None,
    negative_where: str | None = None,
    period: str | None = None,
    as_of: str | date | None = None,
    include_provisional: bool = False,
    skip_unreadable: bool = False,
    separator: str | None = None,
    decimal: str | None = None,
    date_format: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    engine: EngineName = "auto",
    master: str | None = None,
    memory: str | int | None = None,
    max_slices: int = 5000000,
) -> pl.DataFrame:
    """Test how the metrics of each slice changed from a baseline to a candidate: two models, or two periods.

    Args:
        log: Files, folders or globs, a dataframe, a tally or a store. Leave it out where the options are arrays.
        on: The key whose values are compared, such as "model_version" or "ts:day". It goes with `baseline`.
        baseline: The value of `on` to compare with, or a range such as "2026-11-01..2026-11-07".
        candidate: The value, values or range of `on` to compare. Default: all but the baseline.
        against: Another model's prediction or score column, to compare with on the same rows.
        pair_by: An id column that pairs the baseline's rows with the candidate's.
        max_drop: The largest worsening that passes. A failure raises nothing.
        ci: The level of the confidence intervals and the tests. Default: 0.95.

    Returns:
        A row for each slice, candidate and metric: `baseline`, `candidate`, `change` with its interval, `p_value` and
        `verdict`. The verdict is corrected for the number of tests in the table, and the p-value is not. With
        `max_drop`, the column `gate` is "pass", "fail" or "undecided". For `score_drift` and `psi`, `change` is the
        distance between the two sides' scores, and `baseline` and `candidate` are null.

    Example:
        >>> ff.compare("logs/", on="model_version", baseline="v1", by="country", metrics="f1")

    Other Parameters:
        table: The table or view to read, where the log is a database.
        label: The truth, or a comma list with a column for each tag. Any column may be name=SQL. Default: label.
        prediction: The predicted class or tags. Default: prediction, where it exists.
        score: The score, or one for each class or tag, as in a,b,c or p_*.
        positive: A value of the positive class. Repeatable.
        negative: A value of the negative class; others are left out.
        weight: A sampling or importance weight.
        count: How many rows each row stands for.
        unique: Count rows that share this id once. A column, or a comma list.
        from_counts: Read a table of keys and tp, fp, tn and fn in place of a log.
        totals: What stands in the keys of its totals, where that cannot be told: null, a word, or none.
        models: A score or prediction column for each model. Repeat or list.
        by: A column, ts:day, age:18/40/65 or name=SQL. Repeat or list.
        slicing: cross, each, pairs, rollup or cube. Default: cross.
        where: Keep the rows for which this is true.
        last: Keep the newest periods that have rows, as in 24h, 7d, 4w or 3mo.
        timezone: The zone in which days and hours begin. Default: UTC.
        metrics: Names, name=FORMULA, or as in recall@fpr=0.01. Repeat or list. Default: accuracy, precision, recall, f1.
        beta: Add the F-score with this beta.
        average: Over classes or tags: macro, micro, weighted, samples or none. evaluate takes a list.
        classes: The classes or tags that an average runs over, in order. They name the positions of a list of scores.
        cluster: The unit whose rows are not independent, such as a customer. It widens intervals.
        threshold: Flag rows whose score is at least this. Default: 0.5.
        threshold_column: The column that holds each row's threshold.
        threshold_table: A threshold per slice, as the command threshold writes it.
        score_digits: Significant digits of binned scores, 2 to 4. Default: 2.
        approximate: Rank binned scores, in constant memory, with bounds.
        bins: Calibration bins. Default: 10.
        min_rows: Leave out slices with fewer rows than this.
        sort: Sort by this column, lowest first; -COL for highest first.
        top: Keep the first N rows.
        labels: Files that hold the labels, joined by id.
        label_table: The table that holds the labels: in the log's database, or in that of labels.
        id: The column that joins labels to predictions, or a comma list.
        label_id: The id in the label files, where it has another name there.
        order_by: The labels' column by which the latest of an id wins.
        negative_after: A row with no label turns negative at this age, such as 30d.
        negative_where: Only rows that meet this turn negative, as in "NOT blocked".
        period: The key that dates a row, such as ts:day.
        as_of: The date or time to take for now.
        include_provisional: Let periods that still wait for labels count toward a verdict.
        skip_unreadable: Go on without damaged files, and say which they were.
        separator: A CSV file's separator, where it cannot be told.
        decimal: The decimal mark, . or , where 1,234 could be read both ways.
        date_format: dmy, mdy or a format such as %d/%m/%Y, for dates like 03/04/2026.
        encoding: A text file's encoding, where it cannot be told.
        sheet: The sheet of a workbook that has several.
        engine: auto, polars, duckdb or spark. All give the same table. Default: auto.
        master: The Spark master, when no session is active.
        memory: Memory for ranking and joins, such as 4GB. Default: half of the machine's.
        max_slices: Refuse to count more slices than this. Default: 5,000,000.

    Note:
        A `Column` is a column's name, "name=SQL", a Polars expression, or an array, list or Series with a value for
        each row. `Columns` may also be a list, a dict or a frame of those, and labels and scores may be 2-D arrays.
    """

def curve(
    log: LogInput = None,
    *,
    threshold: float | Sequence[float] | None = None,
    all_thresholds: bool = False,
    table: str | None = None,
    label: Columns | None = "label",
    prediction: Columns | None = None,
    score: Columns | None = None,
    positive: Classes | None = None,
    negative: Classes | None = None,
    weight: Column | None = None,
    count: Column | None = None,
    unique: Columns | None = None,
    from_counts: bool = False,
    totals: str | None = None,
    models: Columns | None = None,
    by: Columns | None = None,
    slicing: Slicing = "cross",
    where: Column | None = None,
    last: str | None = None,
    timezone: str = "UTC",
    metrics: Names | None = None,
    beta: float | Sequence[float] | None = None,
    ci: float | None = None,
    average: Names | None = None,
    classes: Classes | None = None,
    zero_division: int | str | None = None,
    score_digits: int = 2,
    approximate: bool = False,
    min_rows: int = 0,
    sort: Names | None = None,
    top: int | None = None,
    labels: LogInput = None,
    label_table: str | None = None,
    id: Names | None = None,
    label_id: Names | None = None,
    order_by: str | None = None,
    negative_after: str | None = None,
    negative_where: str | None = None,
    period: str | None = None,
    as_of: str | date | None = None,
    skip_unreadable: bool = False,
    separator: str | None = None,
    decimal: str | None = None,
    date_format: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    engine: EngineName = "auto",
    master: str | None = None,
    memory: str | int | None = None,
    max_slices: int = 5000000,
) -> pl.DataFrame:
    """Compute the cells and count metrics at many thresholds in one scan: the ROC and precision-recall curves.

    Args:
        log: Files, folders or globs, a dataframe, a tally or a store. Leave it out where the options are arrays.
        threshold: The thresholds. Default: at most 50 round numbers, spread as the scores are.
        all_thresholds: Take every distinct score of each slice as a threshold.
        metrics: Count metrics. Default: precision, recall, fpr, f1.

    Returns:
        A row for each slice and `threshold`, with the cells and metrics that `evaluate` gives at that threshold.

    Example:
        >>> ff.curve("logs/", by="model_version", threshold=[0.3, 0.5, 0.7])

    Other Parameters:
        table: The table or view to read, where the log is a database.
        label: The truth, or a comma list with a column for each tag. Any column may be name=SQL. Default: label.
        prediction: The predicted class or tags. Default: prediction, where it exists.
        score: The score, or one for each class or tag, as in a,b,c or p_*.
        positive: A value of the positive class. Repeatable.
        negative: A value of the negative class; others are left out.
        weight: A sampling or importance weight.
        count: How many rows each row stands for.
        unique: Count rows that share this id once. A column, or a comma list.
        from_counts: Read a table of keys and tp, fp, tn and fn in place of a log.
        totals: What stands in the keys of its totals, where that cannot be told: null, a word, or none.
        models: A score or prediction column for each model. Repeat or list.
        by: A column, ts:day, age:18/40/65 or name=SQL. Repeat or list.
        slicing: cross, each, pairs, rollup or cube. Default: cross.
        where: Keep the rows for which this is true.
        last: Keep the newest periods that have rows, as in 24h, 7d, 4w or 3mo.
        timezone: The zone in which days and hours begin. Default: UTC.
        beta: Add the F-score with this beta.
        ci: Add intervals at this level, such as 0.95.
        average: Over classes or tags: macro, micro, weighted, samples or none. evaluate takes a list.
        classes: The classes or tags that an average runs over, in order. They name the positions of a list of scores.
        zero_division: What an undefined metric reads: null (default), 0 or 1.
        score_digits: Significant digits of binned scores, 2 to 4. Default: 2.
        approximate: Rank binned scores, in constant memory, with bounds.
        min_rows: Leave out slices with fewer rows than this.
        sort: Sort by this column, lowest first; -COL for highest first.
        top: Keep the first N rows.
        labels: Files that hold the labels, joined by id.
        label_table: The table that holds the labels: in the log's database, or in that of labels.
        id: The column that joins labels to predictions, or a comma list.
        label_id: The id in the label files, where it has another name there.
        order_by: The labels' column by which the latest of an id wins.
        negative_after: A row with no label turns negative at this age, such as 30d.
        negative_where: Only rows that meet this turn negative, as in "NOT blocked".
        period: The key that dates a row, such as ts:day.
        as_of: The date or time to take for now.
        skip_unreadable: Go on without damaged files, and say which they were.
        separator: A CSV file's separator, where it cannot be told.
        decimal: The decimal mark, . or , where 1,234 could be read both ways.
        date_format: dmy, mdy or a format such as %d/%m/%Y, for dates like 03/04/2026.
        encoding: A text file's encoding, where it cannot be told.
        sheet: The sheet of a workbook that has several.
        engine: auto, polars, duckdb or spark. All give the same table. Default: auto.
        master: The Spark master, when no session is active.
        memory: Memory for ranking and joins, such as 4GB. Default: half of the machine's.
        max_slices: Refuse to count more slices than this. Default: 5,000,000.

    Note:
        A `Column` is a column's name, "name=SQL", a Polars expression, or an array, list or Series with a value for
        each row. `Columns` may also be a list, a dict or a frame of those, and labels and scores may be 2-D arrays.
    """

def disparity(
    log: LogInput = None,
    *,
    on: Columns | None = None,
    baseline: ArmValue = None,
    summary: bool = False,
    min_ratio: float | None = None,
    table: str | None = None,
    label: Columns | None = "label",
    prediction: Columns | None = None,
    score: Columns | None = None,
    positive: Classes | None = None,
    negative: Classes | None = None,
    weight: Column | None = None,
    count: Column | None = None,
    unique: Columns | None = None,
    from_counts: bool = False,
    totals: str | None = None,
    by: Columns | None = None,
    slicing: Slicing = "cross",
    where: Column | None = None,
    last: str | None = None,
    timezone: str = "UTC",
    metrics: Names | None = None,
    beta: float | Sequence[float] | None = None,
    ci: float | None = None,
    average: Names | None = None,
    classes: Classes | None = None,
    cluster: Columns | None = None,
    threshold: float | None = None,
    threshold_column: Column | None = None,
    threshold_table: LogInput = None,
    score_digits: int = 2,
    approximate: bool = False,
    bins: int = 10,
    min_rows: int | None = None,
    sort: Names | None = None,
    top: int | None = None,
    labels: LogInput = None,
    label_table: str | None = None,
    id: Names | None = None,
    label_id: Names | None = None,
    order_by: str | None = None,
    negative_after: str | None = None,
    negative_where: str | None = None,
    period: str | None = None,
    as_of: str | date | None = None,
    include_provisional: bool = False,
    skip_unreadable: bool = False,
    separator: str | None = None,
    decimal: str | None = None,
    date_format: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    engine: EngineName = "auto",
    master: str | None = None,
    memory: str | int | None = None,
    max_slices: int = 5000000,
) -> pl.DataFrame:
    """Measure how the model's metrics differ between groups, such as sexes or age bands.

    Args:
        log: Files, folders or globs, a dataframe, a tally or a store. Leave it out where the options are arrays.
        on: The key whose values are the groups, such as "sex" or "age:25/45". Several give their intersections.
        baseline: The reference group, by its value of each key of `on`. Default: the rest of the slice.
        summary: Return each metric's largest gap and smallest ratio, in place of a row for each group.
        min_ratio: The least share that one group's value may be of another's, such as 0.8. With `baseline`, only
            pairs with that group count. A failure raises nothing.
        metrics: The metrics to compare. Default: selection_rate, fpr, fnr; or accuracy for an average of classes.
        ci: The level of the confidence intervals and the tests. Default: 0.95.
        min_rows: Leave out groups with fewer rows than this. They still count toward the rest.

    Returns:
        A row for each slice, metric and group: `n`, `value`, `reference`, `difference` and `ratio` with their
        intervals, and the difference's `p_value`, which is not corrected. With `summary`, a row for each slice and
        metric: `gap` and `ratio` with their intervals, of which `gap_low` and `ratio_high` allow for the number of
        groups. With `min_ratio`, the column `gate` is "pass", "fail" or "undecided".

    Example:
        >>> ff.disparity("logs/", on="race", metrics=["selection_rate", "fpr", "fnr"])

    Other Parameters:
        table: The table or view to read, where the log is a database.
        label: The truth, or a comma list with a column for each tag. Any column may be name=SQL. Default: label.
        prediction: The predicted class or tags. Default: prediction, where it exists.
        score: The score, or one for each class or tag, as in a,b,c or p_*.
        positive: A value of the positive class. Repeatable.
        negative: A value of the negative class; others are left out.
        weight: A sampling or importance weight.
        count: How many rows each row stands for.
        unique: Count rows that share this id once. A column, or a comma list.
        from_counts: Read a table of keys and tp, fp, tn and fn in place of a log.
        totals: What stands in the keys of its totals, where that cannot be told: null, a word, or none.
        by: A column, ts:day, age:18/40/65 or name=SQL. Repeat or list.
        slicing: cross, each, pairs, rollup or cube. Default: cross.
        where: Keep the rows for which this is true.
        last: Keep the newest periods that have rows, as in 24h, 7d, 4w or 3mo.
        timezone: The zone in which days and hours begin. Default: UTC.
        beta: Add the F-score with this beta.
        average: Over classes or tags: macro, micro, weighted, samples or none. evaluate takes a list.
        classes: The classes or tags that an average runs over, in order. They name the positions of a list of scores.
        cluster: The unit whose rows are not independent, such as a customer. It widens intervals.
        threshold: Flag rows whose score is at least this. Default: 0.5.
        threshold_column: The column that holds each row's threshold.
        threshold_table: A threshold per slice, as the command threshold writes it.
        score_digits: Significant digits of binned scores, 2 to 4. Default: 2.
        approximate: Rank binned scores, in constant memory, with bounds.
        bins: Calibration bins. Default: 10.
        sort: Sort by this column, lowest first; -COL for highest first.
        top: Keep the first N rows.
        labels: Files that hold the labels, joined by id.
        label_table: The table that holds the labels: in the log's database, or in that of labels.
        id: The column that joins labels to predictions, or a comma list.
        label_id: The id in the label files, where it has another name there.
        order_by: The labels' column by which the latest of an id wins.
        negative_after: A row with no label turns negative at this age, such as 30d.
        negative_where: Only rows that meet this turn negative, as in "NOT blocked".
        period: The key that dates a row, such as ts:day.
        as_of: The date or time to take for now.
        include_provisional: Let periods that still wait for labels count toward a verdict.
        skip_unreadable: Go on without damaged files, and say which they were.
        separator: A CSV file's separator, where it cannot be told.
        decimal: The decimal mark, . or , where 1,234 could be read both ways.
        date_format: dmy, mdy or a format such as %d/%m/%Y, for dates like 03/04/2026.
        encoding: A text file's encoding, where it cannot be told.
        sheet: The sheet of a workbook that has several.
        engine: auto, polars, duckdb or spark. All give the same table. Default: auto.
        master: The Spark master, when no session is active.
        memory: Memory for ranking and joins, such as 4GB. Default: half of the machine's.
        max_slices: Refuse to count more slices than this. Default: 5,000,000.

    Note:
        A `Column` is a column's name, "name=SQL", a Polars expression, or an array, list or Series with a value for
        each row. `Columns` may also be a list, a dict or a frame of those, and labels and scores may be 2-D arrays.
    """

def estimate(
    log: LogInput = None,
    *,
    reference: LogInput = None,
    reference_table: str | None = None,
    calibrate_by: Names | None = None,
    backtest: bool = False,
    table: str | None = None,
    label: Columns | None = "label",
    prediction: Columns | None = None,
    score: Columns | None = None,
    positive: Classes | None = None,
    negative: Classes | None = None,
    weight: Column | None = None,
    count: Column | None = None,
    unique: Columns | None = None,
    from_counts: bool = False,
    totals: str | None = None,
    by: Columns | None = None,
    slicing: Slicing = "cross",
    where: Column | None = None,
    last: str | None = None,
    timezone: str = "UTC",
    metrics: Names | None = None,
    beta: float | Sequence[float] | None = None,
    ci: float | None = None,
    threshold: float | None = None,
    threshold_column: Column | None = None,
    threshold_table: LogInput = None,
    score_digits: int = 2,
    min_rows: int = 0,
    sort: Names | None = None,
    top: int | None = None,
    labels: LogInput = None,
    label_table: str | None = None,
    id: Names | None = None,
    label_id: Names | None = None,
    order_by: str | None = None,
    negative_after: str | None = None,
    negative_where: str | None = None,
    period: str | None = None,
    as_of: str | date | None = None,
    skip_unreadable: bool = False,
    separator: str | None = None,
    decimal: str | None = None,
    date_format: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    engine: EngineName = "auto",
    master: str | None = None,
    memory: str | int | None = None,
    max_slices: int = 5000000,
) -> pl.DataFrame:
    """Estimate the cells and the metrics that each slice will show once its labels have arrived.

    Scores are calibrated on labelled rows, and each row that waits counts as its chance of being positive. That cannot
    see concept drift, or a shift in the share of positives.

    Args:
        log: Files, folders or globs, a dataframe, a tally or a store. Leave it out where the options are arrays.
        reference: The labelled rows to learn from, in any of those forms. Default: the log's own. For each option
            that is an array it needs a column of that name, as in {"label": y_test, "score": p_test}.
        reference_table: The table that holds them: in the log's database, or in that of `reference`.
        calibrate_by: The keys whose slices are calibrated apart, or [] for none. Default: those of `by` that are not
            times, and that the reference has.
        backtest: Return, in place of the estimates, how far off they were on the reference's own periods.
        period: The key of the reference's periods, such as "ts:day". Default: a time in `by`, or a store's period.
        ci: The level of the intervals. Default: 0.95.

    Returns:
        A row for each slice: its keys, `n` (the rows with a label), `estimated` (those without), the expected `tp`,
        `fp`, `tn` and `fn`, each metric with its `_low` and `_high`, and `extrapolated`, which marks a slice that the
        reference never had. With `backtest`, a row for each slice and metric.

    Example:
        >>> ff.estimate("store/", by=["period", "country"], metrics=["f1", "roc_auc"])

    Other Parameters:
        table: The table or view to read, where the log is a database.
        label: The truth, or a comma list with a column for each tag. Any column may be name=SQL. Default: label.
        prediction: The predicted class or tags. Default: prediction, where it exists.
        score: The score, or one for each class or tag, as in a,b,c or p_*.
        positive: A value of the positive class. Repeatable.
        negative: A value of the negative class; others are left out.
        weight: A sampling or importance weight.
        count: How many rows each row stands for.
        unique: Count rows that share this id once. A column, or a comma list.
        from_counts: Read a table of keys and tp, fp, tn and fn in place of a log.
        totals: What stands in the keys of its totals, where that cannot be told: null, a word, or none.
        by: A column, ts:day, age:18/40/65 or name=SQL. Repeat or list.
        slicing: cross, each, pairs, rollup or cube. Default: cross.
        where: Keep the rows for which this is true.
        last: Keep the newest periods that have rows, as in 24h, 7d, 4w or 3mo.
        timezone: The zone in which days and hours begin. Default: UTC.
        metrics: Names, name=FORMULA, or as in recall@fpr=0.01. Repeat or list. Default: accuracy, precision, recall, f1.
        beta: Add the F-score with this beta.
        threshold: Flag rows whose score is at least this. Default: 0.5.
        threshold_column: The column that holds each row's threshold.
        threshold_table: A threshold per slice, as the command threshold writes it.
        score_digits: Significant digits of binned scores, 2 to 4. Default: 2.
        min_rows: Leave out slices with fewer rows than this.
        sort: Sort by this column, lowest first; -COL for highest first.
        top: Keep the first N rows.
        labels: Files that hold the labels, joined by id.
        label_table: The table that holds the labels: in the log's database, or in that of labels.
        id: The column that joins labels to predictions, or a comma list.
        label_id: The id in the label files, where it has another name there.
        order_by: The labels' column by which the latest of an id wins.
        negative_after: A row with no label turns negative at this age, such as 30d.
        negative_where: Only rows that meet this turn negative, as in "NOT blocked".
        as_of: The date or time to take for now.
        skip_unreadable: Go on without damaged files, and say which they were.
        separator: A CSV file's separator, where it cannot be told.
        decimal: The decimal mark, . or , where 1,234 could be read both ways.
        date_format: dmy, mdy or a format such as %d/%m/%Y, for dates like 03/04/2026.
        encoding: A text file's encoding, where it cannot be told.
        sheet: The sheet of a workbook that has several.
        engine: auto, polars, duckdb or spark. All give the same table. Default: auto.
        master: The Spark master, when no session is active.
        memory: Memory for ranking and joins, such as 4GB. Default: half of the machine's.
        max_slices: Refuse to count more slices than this. Default: 5,000,000.

    Note:
        A `Column` is a column's name, "name=SQL", a Polars expression, or an array, list or Series with a value for
        each row. `Columns` may also be a list, a dict or a frame of those, and labels and scores may be 2-D arrays.
    """

def evaluate(
    log: LogInput = None,
    *,
    require: Names | None = None,
    table: str | None = None,
    label: Columns | None = "label",
    prediction: Columns | None = None,
    score: Columns | None = None,
    positive: Classes | None = None,
    negative: Classes | None = None,
    weight: Column | None = None,
    count: Column | None = None,
    unique: Columns | None = None,
    from_counts: bool = False,
    totals: str | None = None,
    models: Columns | None = None,
    by: Columns | None = None,
    slicing: Slicing = "cross",
    where: Column | None = None,
    last: str | None = None,
    timezone: str = "UTC",
    metrics: Names | None = None,
    beta: float | Sequence[float] | None = None,
    ci: float | None = None,
    average: Names | None = None,
    classes: Classes | None = None,
    zero_division: int | str | None = None,
    cluster: Columns | None = None,
    threshold: float | None = None,
    threshold_column: Column | None = None,
    threshold_table: LogInput = None,
    score_digits: int = 2,
    approximate: bool = False,
    bins: int = 10,
    min_rows: int = 0,
    sort: Names | None = None,
    top: int | None = None,
    labels: LogInput = None,
    label_table: str | None = None,
    id: Names | None = None,
    label_id: Names | None = None,
    order_by: str | None = None,
    negative_after: str | None = None,
    negative_where: str | None = None,
    period: str | None = None,
    as_of: str | date | None = None,
    include_provisional: bool = False,
    skip_unreadable: bool = False,
    separator: str | None = None,
    decimal: str | None = None,
    date_format: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    engine: EngineName = "auto",
    master: str | None = None,
    memory: str | int | None = None,
    max_slices: int = 5000000,
) -> pl.DataFrame:
    """Compute the confusion matrix's cells and the metrics of each slice.

    Args:
        log: Files, folders or globs, a dataframe, a tally or a store. Leave it out where the options are arrays.
        require: Conditions that every row should meet, such as "recall>=0.6". A failure raises nothing.

    Returns:
        A row for each slice: its keys, the row counts `n`, `unlabelled` and `unscored`, the cells `tp`, `fp`, `tn` and
        `fn`, and the metrics. An undefined metric is null, and a note says why. With `require`, the column `verdict`
        is "pass" or "fail".

    Example:
        >>> ff.evaluate("logs/", by=["model_version", "country"], metrics=["precision", "f2"])

    Other Parameters:
        table: The table or view to read, where the log is a database.
        label: The truth, or a comma list with a column for each tag. Any column may be name=SQL. Default: label.
        prediction: The predicted class or tags. Default: prediction, where it exists.
        score: The score, or one for each class or tag, as in a,b,c or p_*.
        positive: A value of the positive class. Repeatable.
        negative: A value of the negative class; others are left out.
        weight: A sampling or importance weight.
        count: How many rows each row stands for.
        unique: Count rows that share this id once. A column, or a comma list.
        from_counts: Read a table of keys and tp, fp, tn and fn in place of a log.
        totals: What stands in the keys of its totals, where that cannot be told: null, a word, or none.
        models: A score or prediction column for each model. Repeat or list.
        by: A column, ts:day, age:18/40/65 or name=SQL. Repeat or list.
        slicing: cross, each, pairs, rollup or cube. Default: cross.
        where: Keep the rows for which this is true.
        last: Keep the newest periods that have rows, as in 24h, 7d, 4w or 3mo.
        timezone: The zone in which days and hours begin. Default: UTC.
        metrics: Names, name=FORMULA, or as in recall@fpr=0.01. Repeat or list. Default: accuracy, precision, recall, f1.
        beta: Add the F-score with this beta.
        ci: Add intervals at this level, such as 0.95.
        average: Over classes or tags: macro, micro, weighted, samples or none. evaluate takes a list.
        classes: The classes or tags that an average runs over, in order. They name the positions of a list of scores.
        zero_division: What an undefined metric reads: null (default), 0 or 1.
        cluster: The unit whose rows are not independent, such as a customer. It widens intervals.
        threshold: Flag rows whose score is at least this. Default: 0.5.
        threshold_column: The column that holds each row's threshold.
        threshold_table: A threshold per slice, as the command threshold writes it.
        score_digits: Significant digits of binned scores, 2 to 4. Default: 2.
        approximate: Rank binned scores, in constant memory, with bounds.
        bins: Calibration bins. Default: 10.
        min_rows: Leave out slices with fewer rows than this.
        sort: Sort by this column, lowest first; -COL for highest first.
        top: Keep the first N rows.
        labels: Files that hold the labels, joined by id.
        label_table: The table that holds the labels: in the log's database, or in that of labels.
        id: The column that joins labels to predictions, or a comma list.
        label_id: The id in the label files, where it has another name there.
        order_by: The labels' column by which the latest of an id wins.
        negative_after: A row with no label turns negative at this age, such as 30d.
        negative_where: Only rows that meet this turn negative, as in "NOT blocked".
        period: The key that dates a row, such as ts:day.
        as_of: The date or time to take for now.
        include_provisional: Let periods that still wait for labels count toward a verdict.
        skip_unreadable: Go on without damaged files, and say which they were.
        separator: A CSV file's separator, where it cannot be told.
        decimal: The decimal mark, . or , where 1,234 could be read both ways.
        date_format: dmy, mdy or a format such as %d/%m/%Y, for dates like 03/04/2026.
        encoding: A text file's encoding, where it cannot be told.
        sheet: The sheet of a workbook that has several.
        engine: auto, polars, duckdb or spark. All give the same table. Default: auto.
        master: The Spark master, when no session is active.
        memory: Memory for ranking and joins, such as 4GB. Default: half of the machine's.
        max_slices: Refuse to count more slices than this. Default: 5,000,000.

    Note:
        A `Column` is a column's name, "name=SQL", a Polars expression, or an array, list or Series with a value for
        each row. `Columns` may also be a list, a dict or a frame of those, and labels and scores may be 2-D arrays.
    """

def explain(
    log: LogInput = None,
    *,
    on: Column | None = None,
    baseline: ArmValue = None,
    candidate: ArmValue = None,
    against: Column | None = None,
    pair_by: Column | None = None,
    table: str | None = None,
    label: Columns | None = "label",
    prediction: Columns | None = None,
    score: Columns | None = None,
    positive: Classes | None = None,
    negative: Classes | None = None,
    weight: Column | None = None,
    count: Column | None = None,
    unique: Columns | None = None,
    from_counts: bool = False,
    totals: str | None = None,
    by: Columns | None = None,
    slicing: Slicing = "cross",
    where: Column | None = None,
    last: str | None = None,
    timezone: str = "UTC",
    metrics: Names | None = None,
    beta: float | Sequence[float] | None = None,
    average: Names | None = None,
    classes: Classes | None = None,
    threshold: float | None = None,
    threshold_column: Column | None = None,
    threshold_table: LogInput = None,
    min_rows: int = 0,
    sort: Names | None = None,
    top: int | None = None,
    labels: LogInput = None,
    label_table: str | None = None,
    id: Names | None = None,
    label_id: Names | None = None,
    order_by: str | None = None,
    negative_after: str | None = None,
    negative_where: str | None = None,
    period: str | None = None,
    as_of: str | date | None = None,
    include_provisional: bool = False,
    skip_unreadable: bool = False,
    separator: str | None = None,
    decimal: str | None = None,
    date_format: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    engine: EngineName = "auto",
    master: str | None = None,
    memory: str | int | None = None,
    max_slices: int = 5000000,
) -> pl.DataFrame:
    """Split the overall change in a metric into each slice's contribution, from its traffic and from the model.

    Args:
        log: Files, folders or globs, a dataframe, a tally or a store. Leave it out where the options are arrays.
        on: The key whose values are compared, such as "model_version" or "ts:day". It goes with `baseline`.
        baseline: The value of `on` to compare with, or a range such as "2026-11-01..2026-11-07".
        candidate: The value, values or range of `on` to compare, taken together. Default: all but the baseline.
        against: Another model's prediction or score column, to compare with on the same rows.
        pair_by: An id column that pairs the baseline's rows with the candidate's.

    Returns:
        A row for each slice and metric. `mix_effect` comes from the change in the slice's traffic, `model_effect` from
        the change in its rates, and `total_effect` is their sum. The total effects add up to the overall change.

    Example:
        >>> ff.explain("logs/", on="model_version", baseline="v1", by="country", metrics="recall")

    Other Parameters:
        table: The table or view to read, where the log is a database.
        label: The truth, or a comma list with a column for each tag. Any column may be name=SQL. Default: label.
        prediction: The predicted class or tags. Default: prediction, where it exists.
        score: The score, or one for each class or tag, as in a,b,c or p_*.
        positive: A value of the positive class. Repeatable.
        negative: A value of the negative class; others are left out.
        weight: A sampling or importance weight.
        count: How many rows each row stands for.
        unique: Count rows that share this id once. A column, or a comma list.
        from_counts: Read a table of keys and tp, fp, tn and fn in place of a log.
        totals: What stands in the keys of its totals, where that cannot be told: null, a word, or none.
        by: A column, ts:day, age:18/40/65 or name=SQL. Repeat or list.
        slicing: cross, each, pairs, rollup or cube. Default: cross.
        where: Keep the rows for which this is true.
        last: Keep the newest periods that have rows, as in 24h, 7d, 4w or 3mo.
        timezone: The zone in which days and hours begin. Default: UTC.
        metrics: Names, name=FORMULA, or as in recall@fpr=0.01. Repeat or list. Default: accuracy, precision, recall, f1.
        beta: Add the F-score with this beta.
        average: Over classes or tags: macro, micro, weighted, samples or none. evaluate takes a list.
        classes: The classes or tags that an average runs over, in order. They name the positions of a list of scores.
        threshold: Flag rows whose score is at least this. Default: 0.5.
        threshold_column: The column that holds each row's threshold.
        threshold_table: A threshold per slice, as the command threshold writes it.
        min_rows: Leave out slices with fewer rows than this.
        sort: Sort by this column, lowest first; -COL for highest first.
        top: Keep the first N rows.
        labels: Files that hold the labels, joined by id.
        label_table: The table that holds the labels: in the log's database, or in that of labels.
        id: The column that joins labels to predictions, or a comma list.
        label_id: The id in the label files, where it has another name there.
        order_by: The labels' column by which the latest of an id wins.
        negative_after: A row with no label turns negative at this age, such as 30d.
        negative_where: Only rows that meet this turn negative, as in "NOT blocked".
        period: The key that dates a row, such as ts:day.
        as_of: The date or time to take for now.
        include_provisional: Let periods that still wait for labels count toward a verdict.
        skip_unreadable: Go on without damaged files, and say which they were.
        separator: A CSV file's separator, where it cannot be told.
        decimal: The decimal mark, . or , where 1,234 could be read both ways.
        date_format: dmy, mdy or a format such as %d/%m/%Y, for dates like 03/04/2026.
        encoding: A text file's encoding, where it cannot be told.
        sheet: The sheet of a workbook that has several.
        engine: auto, polars, duckdb or spark. All give the same table. Default: auto.
        master: The Spark master, when no session is active.
        memory: Memory for ranking and joins, such as 4GB. Default: half of the machine's.
        max_slices: Refuse to count more slices than this. Default: 5,000,000.

    Note:
        A `Column` is a column's name, "name=SQL", a Polars expression, or an array, list or Series with a value for
        each row. `Columns` may also be a list, a dict or a frame of those, and labels and scores may be 2-D arrays.
    """

def find(
    log: LogInput = None,
    *,
    depth: int = 3,
    on: Column | None = None,
    baseline: ArmValue = None,
    candidate: ArmValue = None,
    against: Column | None = None,
    pair_by: Column | None = None,
    table: str | None = None,
    label: Columns | None = "label",
    prediction: Columns | None = None,
    score: Columns | None = None,
    positive: Classes | None = None,
    negative: Classes | None = None,
    weight: Column | None = None,
    count: Column | None = None,
    unique: Columns | None = None,
    from_counts: bool = False,
    totals: str | None = None,
    by: Columns | None = None,
    slicing: Slicing = "cross",
    where: Column | None = None,
    last: str | None = None,
    timezone: str = "UTC",
    metrics: Names | None = None,
    beta: float | Sequence[float] | None = None,
    ci: float | None = None,
    average: Names | None = None,
    classes: Classes | None = None,
    cluster: Columns | None = None,
    threshold: float | None = None,
    threshold_column: Column | None = None,
    threshold_table: LogInput = None,
    min_rows: int | None = None,
    sort: Names | None = None,
    top: int | None = None,
    labels: LogInput = None,
    label_table: str | None = None,
    id: Names | None = None,
    label_id: Names | None = None,
    order_by: str | None = None,
    negative_after: str | None = None,
    negative_where: str | None = None,
    period: str | None = None,
    as_of: str | date | None = None,
    include_provisional: bool = False,
    skip_unreadable: bool = False,
    separator: str | None = None,
    decimal: str | None = None,
    date_format: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    engine: EngineName = "auto",
    master: str | None = None,
    memory: str | int | None = None,
    max_slices: int = 5000000,
) -> pl.DataFrame:
    """Search for the slices where a metric is worse than in the rest of the log or, given a baseline, where it fell.

    Args:
        log: Files, folders or globs, a dataframe, a tally or a store. Leave it out where the options are arrays.
        depth: The most keys that one slice combines.
        on: The key whose values are compared, such as "model_version" or "ts:day". It goes with `baseline`.
        baseline: The value of `on` to compare with, or a range such as "2026-11-01..2026-11-07".
        candidate: The value, values or range of `on` to compare, taken together. Default: all but the baseline.
        against: Another model's prediction or score column, to compare with on the same rows.
        pair_by: An id column that pairs the baseline's rows with the candidate's.
        by: The keys to search. Default: those of a tally or a store, but for its period.
        metrics: Count metrics that have a worse direction. Default: f1, or accuracy for a multiclass task.
        ci: The level of the tests. Default: 0.95.
        min_rows: Skip slices with fewer rows than this. Default: 20.

    Returns:
        A row for each finding, with the most `excess_errors` first: the slice, `n`, the metric's `value`, the
        `reference` that it is worse than, and a `p_value` that is corrected for the search.

    Example:
        >>> ff.find("logs/", by=["country", "device", "channel"], metrics="recall")

    Other Parameters:
        table: The table or view to read, where the log is a database.
        label: The truth, or a comma list with a column for each tag. Any column may be name=SQL. Default: label.
        prediction: The predicted class or tags. Default: prediction, where it exists.
        score: The score, or one for each class or tag, as in a,b,c or p_*.
        positive: A value of the positive class. Repeatable.
        negative: A value of the negative class; others are left out.
        weight: A sampling or importance weight.
        count: How many rows each row stands for.
        unique: Count rows that share this id once. A column, or a comma list.
        from_counts: Read a table of keys and tp, fp, tn and fn in place of a log.
        totals: What stands in the keys of its totals, where that cannot be told: null, a word, or none.
        slicing: cross, each, pairs, rollup or cube. Default: cross.
        where: Keep the rows for which this is true.
        last: Keep the newest periods that have rows, as in 24h, 7d, 4w or 3mo.
        timezone: The zone in which days and hours begin. Default: UTC.
        beta: Add the F-score with this beta.
        average: Over classes or tags: macro, micro, weighted, samples or none. evaluate takes a list.
        classes: The classes or tags that an average runs over, in order. They name the positions of a list of scores.
        cluster: The unit whose rows are not independent, such as a customer. It widens intervals.
        threshold: Flag rows whose score is at least this. Default: 0.5.
        threshold_column: The column that holds each row's threshold.
        threshold_table: A threshold per slice, as the command threshold writes it.
        sort: Sort by this column, lowest first; -COL for highest first.
        top: Keep the first N rows.
        labels: Files that hold the labels, joined by id.
        label_table: The table that holds the labels: in the log's database, or in that of labels.
        id: The column that joins labels to predictions, or a comma list.
        label_id: The id in the label files, where it has another name there.
        order_by: The labels' column by which the latest of an id wins.
        negative_after: A row with no label turns negative at this age, such as 30d.
        negative_where: Only rows that meet this turn negative, as in "NOT blocked".
        period: The key that dates a row, such as ts:day.
        as_of: The date or time to take for now.
        include_provisional: Let periods that still wait for labels count toward a verdict.
        skip_unreadable: Go on without damaged files, and say which they were.
        separator: A CSV file's separator, where it cannot be told.
        decimal: The decimal mark, . or , where 1,234 could be read both ways.
        date_format: dmy, mdy or a format such as %d/%m/%Y, for dates like 03/04/2026.
        encoding: A text file's encoding, where it cannot be told.
        sheet: The sheet of a workbook that has several.
        engine: auto, polars, duckdb or spark. All give the same table. Default: auto.
        master: The Spark master, when no session is active.
        memory: Memory for ranking and joins, such as 4GB. Default: half of the machine's.
        max_slices: Refuse to count more slices than this. Default: 5,000,000.

    Note:
        A `Column` is a column's name, "name=SQL", a Polars expression, or an array, list or Series with a value for
        each row. `Columns` may also be a list, a dict or a frame of those, and labels and scores may be 2-D arrays.
    """

def init(
    log: str | os.PathLike[str],
    output: str | os.PathLike[str] | None = "job.toml",
    *,
    store: str | os.PathLike[str] | None = None,
    force: bool = False,
    table: str | None = None,
    label: Columns | None = "label",
    prediction: Columns | None = None,
    score: Columns | None = None,
    positive: Classes | None = None,
    negative: Classes | None = None,
    weight: Column | None = None,
    count: Column | None = None,
    unique: Columns | None = None,
    from_counts: bool = False,
    totals: str | None = None,
    by: Columns | None = None,
    slicing: Slicing = "cross",
    where: Column | None = None,
    last: str | None = None,
    timezone: str = "UTC",
    metrics: Names | None = None,
    beta: float | Sequence[float] | None = None,
    ci: float | None = None,
    average: Names | None = None,
    classes: Classes | None = None,
    zero_division: int | str | None = None,
    cluster: Columns | None = None,
    threshold: float | None = None,
    threshold_column: Column | None = None,
    threshold_table: LogInput = None,
    score_digits: int = 2,
    approximate: bool = False,
    bins: int = 10,
    min_rows: int = 0,
    sort: Names | None = None,
    top: int | None = None,
    labels: LogInput = None,
    label_table: str | None = None,
    id: Names | None = None,
    label_id: Names | None = None,
    order_by: str | None = None,
    negative_after: str | None = None,
    negative_where: str | None = None,
    period: str | None = None,
    as_of: str | date | None = None,
    include_provisional: bool = False,
    skip_unreadable: bool = False,
    separator: str | None = None,
    decimal: str | None = None,
    date_format: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    engine: EngineName = "auto",
    master: str | None = None,
    memory: str | int | None = None,
    max_slices: int = 5000000,
) -> str:
    """Look at a log, and write a commented job file for `run`.

    The job is tried on a sample of the log, so that one which `run` would refuse is not written. The options that are
    given become its keys.

    Args:
        log: A folder, a glob, a file, an s3:// URL, or a database's path or URL.
        output: The job file. With None, nothing is written. One at an s3:// URL has its paths from the working
            folder, and is to be copied to the machine that runs it.
        store: The store's folder, or an s3:// URL. Default: "store" beside job.toml, and "NAME-store" beside any
            other NAME.toml.
        force: Overwrite the job file if it exists.
        period: The key that dates a row, such as "ts:day". Default: the log's likeliest time, by day.
        by: The keys that the store can slice by. Default: a few that are chosen from the log.

    Returns:
        The job file's text.

    Example:
        >>> ff.init("logs/", "fraud.toml", by=["model_version", "country"], positive="fraud")
        >>> ff.run("fraud.toml")

    Other Parameters:
        table: The table or view to read, where the log is a database.
        label: The truth, or a comma list with a column for each tag. Any column may be name=SQL. Default: label.
        prediction: The predicted class or tags. Default: prediction, where it exists.
        score: The score, or one for each class or tag, as in a,b,c or p_*.
        positive: A value of the positive class. Repeatable.
        negative: A value of the negative class; others are left out.
        weight: A sampling or importance weight.
        count: How many rows each row stands for.
        unique: Count rows that share this id once. A column, or a comma list.
        from_counts: Read a table of keys and tp, fp, tn and fn in place of a log.
        totals: What stands in the keys of its totals, where that cannot be told: null, a word, or none.
        slicing: cross, each, pairs, rollup or cube. Default: cross.
        where: Keep the rows for which this is true.
        last: Keep the newest periods that have rows, as in 24h, 7d, 4w or 3mo.
        timezone: The zone in which days and hours begin. Default: UTC.
        metrics: Names, name=FORMULA, or as in recall@fpr=0.01. Repeat or list. Default: accuracy, precision, recall, f1.
        beta: Add the F-score with this beta.
        ci: Add intervals at this level, such as 0.95.
        average: Over classes or tags: macro, micro, weighted, samples or none. evaluate takes a list.
        classes: The classes or tags that an average runs over, in order. They name the positions of a list of scores.
        zero_division: What an undefined metric reads: null (default), 0 or 1.
        cluster: The unit whose rows are not independent, such as a customer. It widens intervals.
        threshold: Flag rows whose score is at least this. Default: 0.5.
        threshold_column: The column that holds each row's threshold.
        threshold_table: A threshold per slice, as the command threshold writes it.
        score_digits: Significant digits of binned scores, 2 to 4. Default: 2.
        approximate: Rank binned scores, in constant memory, with bounds.
        bins: Calibration bins. Default: 10.
        min_rows: Leave out slices with fewer rows than this.
        sort: Sort by this column, lowest first; -COL for highest first.
        top: Keep the first N rows.
        labels: Files that hold the labels, joined by id.
        label_table: The table that holds the labels: in the log's database, or in that of labels.
        id: The column that joins labels to predictions, or a comma list.
        label_id: The id in the label files, where it has another name there.
        order_by: The labels' column by which the latest of an id wins.
        negative_after: A row with no label turns negative at this age, such as 30d.
        negative_where: Only rows that meet this turn negative, as in "NOT blocked".
        as_of: The date or time to take for now.
        include_provisional: Let periods that still wait for labels count toward a verdict.
        skip_unreadable: Go on without damaged files, and say which they were.
        separator: A CSV file's separator, where it cannot be told.
        decimal: The decimal mark, . or , where 1,234 could be read both ways.
        date_format: dmy, mdy or a format such as %d/%m/%Y, for dates like 03/04/2026.
        encoding: A text file's encoding, where it cannot be told.
        sheet: The sheet of a workbook that has several.
        engine: auto, polars, duckdb or spark. All give the same table. Default: auto.
        master: The Spark master, when no session is active.
        memory: Memory for ranking and joins, such as 4GB. Default: half of the machine's.
        max_slices: Refuse to count more slices than this. Default: 5,000,000.
    """

def matrix(
    log: LogInput = None,
    *,
    table: str | None = None,
    label: Columns | None = "label",
    prediction: Columns | None = None,
    score: Columns | None = None,
    positive: Classes | None = None,
    negative: Classes | None = None,
    weight: Column | None = None,
    count: Column | None = None,
    unique: Columns | None = None,
    from_counts: bool = False,
    totals: str | None = None,
    models: Columns | None = None,
    by: Columns | None = None,
    slicing: Slicing = "cross",
    where: Column | None = None,
    last: str | None = None,
    timezone: str = "UTC",
    average: Names | None = None,
    classes: Classes | None = None,
    threshold: float | None = None,
    threshold_column: Column | None = None,
    threshold_table: LogInput = None,
    min_rows: int = 0,
    sort: Names | None = None,
    top: int | None = None,
    labels: LogInput = None,
    label_table: str | None = None,
    id: Names | None = None,
    label_id: Names | None = None,
    order_by: str | None = None,
    negative_after: str | None = None,
    negative_where: str | None = None,
    period: str | None = None,
    as_of: str | date | None = None,
    skip_unreadable: bool = False,
    separator: str | None = None,
    decimal: str | None = None,
    date_format: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    engine: EngineName = "auto",
    master: str | None = None,
    memory: str | int | None = None,
    max_slices: int = 5000000,
) -> pl.DataFrame:
    """Compute the confusion matrix of each slice, as a long table.

    Args:
        log: Files, folders or globs, a dataframe, a tally or a store. Leave it out where the options are arrays.

    Returns:
        A row for each slice, `actual` class and `predicted` class, with its number of rows in `n` and, given weights,
        their sum in `weight`. A binary task has all four cells, and a multiclass one has those that occur.

    Example:
        >>> ff.matrix("animals.csv", label="species", prediction="guess")

    Other Parameters:
        table: The table or view to read, where the log is a database.
        label: The truth, or a comma list with a column for each tag. Any column may be name=SQL. Default: label.
        prediction: The predicted class or tags. Default: prediction, where it exists.
        score: The score, or one for each class or tag, as in a,b,c or p_*.
        positive: A value of the positive class. Repeatable.
        negative: A value of the negative class; others are left out.
        weight: A sampling or importance weight.
        count: How many rows each row stands for.
        unique: Count rows that share this id once. A column, or a comma list.
        from_counts: Read a table of keys and tp, fp, tn and fn in place of a log.
        totals: What stands in the keys of its totals, where that cannot be told: null, a word, or none.
        models: A score or prediction column for each model. Repeat or list.
        by: A column, ts:day, age:18/40/65 or name=SQL. Repeat or list.
        slicing: cross, each, pairs, rollup or cube. Default: cross.
        where: Keep the rows for which this is true.
        last: Keep the newest periods that have rows, as in 24h, 7d, 4w or 3mo.
        timezone: The zone in which days and hours begin. Default: UTC.
        average: Over classes or tags: macro, micro, weighted, samples or none. evaluate takes a list.
        classes: The classes or tags that an average runs over, in order. They name the positions of a list of scores.
        threshold: Flag rows whose score is at least this. Default: 0.5.
        threshold_column: The column that holds each row's threshold.
        threshold_table: A threshold per slice, as the command threshold writes it.
        min_rows: Leave out slices with fewer rows than this.
        sort: Sort by this column, lowest first; -COL for highest first.
        top: Keep the first N rows.
        labels: Files that hold the labels, joined by id.
        label_table: The table that holds the labels: in the log's database, or in that of labels.
        id: The column that joins labels to predictions, or a comma list.
        label_id: The id in the label files, where it has another name there.
        order_by: The labels' column by which the latest of an id wins.
        negative_after: A row with no label turns negative at this age, such as 30d.
        negative_where: Only rows that meet this turn negative, as in "NOT blocked".
        period: The key that dates a row, such as ts:day.
        as_of: The date or time to take for now.
        skip_unreadable: Go on without damaged files, and say which they were.
        separator: A CSV file's separator, where it cannot be told.
        decimal: The decimal mark, . or , where 1,234 could be read both ways.
        date_format: dmy, mdy or a format such as %d/%m/%Y, for dates like 03/04/2026.
        encoding: A text file's encoding, where it cannot be told.
        sheet: The sheet of a workbook that has several.
        engine: auto, polars, duckdb or spark. All give the same table. Default: auto.
        master: The Spark master, when no session is active.
        memory: Memory for ranking and joins, such as 4GB. Default: half of the machine's.
        max_slices: Refuse to count more slices than this. Default: 5,000,000.

    Note:
        A `Column` is a column's name, "name=SQL", a Polars expression, or an array, list or Series with a value for
        each row. `Columns` may also be a list, a dict or a frame of those, and labels and scores may be 2-D arrays.
    """

def report(
    log: LogInput = None,
    output: PathLike = "report.html",
    *,
    on: Column | None = None,
    baseline: object = None,
    candidate: object = None,
    against: Column | None = None,
    pair_by: Column | None = None,
    title: str | None = None,
    table: str | None = None,
    label: Columns | None = "label",
    prediction: Columns | None = None,
    score: Columns | None = None,
    positive: Classes | None = None,
    negative: Classes | None = None,
    weight: Column | None = None,
    count: Column | None = None,
    unique: Columns | None = None,
    from_counts: bool = False,
    totals: str | None = None,
    models: Columns | None = None,
    by: Columns | None = None,
    slicing: Slicing = "cross",
    where: Column | None = None,
    last: str | None = None,
    timezone: str = "UTC",
    metrics: Names | None = None,
    beta: float | Sequence[float] | None = None,
    ci: float | None = None,
    average: Names | None = None,
    classes: Classes | None = None,
    zero_division: int | str | None = None,
    cluster: Columns | None = None,
    threshold: float | None = None,
    threshold_column: Column | None = None,
    threshold_table: LogInput = None,
    score_digits: int = 2,
    approximate: bool = False,
    bins: int = 10,
    min_rows: int = 0,
    sort: Names | None = None,
    top: int | None = None,
    labels: LogInput = None,
    label_table: str | None = None,
    id: Names | None = None,
    label_id: Names | None = None,
    order_by: str | None = None,
    negative_after: str | None = None,
    negative_where: str | None = None,
    period: str | None = None,
    as_of: str | date | None = None,
    include_provisional: bool = False,
    skip_unreadable: bool = False,
    separator: str | None = None,
    decimal: str | None = None,
    date_format: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    engine: EngineName = "auto",
    master: str | None = None,
    memory: str | int | None = None,
    max_slices: int = 5000000,
) -> Path | str:
    """Write one self-contained HTML page about a log, a tally or a store.

    The page leads with what needs attention: warnings, failed gates, a model that got worse, and the weakest slices.
    Then come the confusion matrix, the metrics over time and by slice, and the curves of the scores. It takes
    `evaluate`'s options, and `compare`'s for a comparison. The page needs the extra fourfold[report].

    Args:
        log: Files, folders or globs, a dataframe, a tally or a store. Leave it out where the options are arrays.
        output: The HTML file to write, or an s3:// URL. A name that ends in .md gives the top of the page as Markdown.
            An existing file is replaced once the new one is complete.
        on: The key whose values are compared, such as "model_version". It goes with `baseline`.
        baseline: The value of `on` to compare with, or a range of periods such as "2026-11-01..2026-11-21".
        candidate: The value, values or range of `on` to compare. Default: all but the baseline.
        against: Another model's prediction or score column, to compare with on the same rows.
        pair_by: An id column that pairs the baseline's rows with the candidate's.
        title: The page's name. Default: the last part of the log's path.
        by: The keys to slice by. Default: a time, a model version and a few more that are chosen from the log's first
            rows, or all the keys of a tally or a store. Pass [] for none.
        models: A score or prediction column for each of several models. The page ranks them, and is otherwise of the
            first.
        ci: The level of the confidence intervals, which a report always shows. Default: 0.95.

    Returns:
        The path of the file that was written, which a notebook shows as the page itself. A URL is returned as text.

    Example:
        >>> ff.report("logs/", "rollout.html", by=["ts:day", "country"], on="model_version", baseline="v1")
        PosixPath('rollout.html')

    Other Parameters:
        table: The table or view to read, where the log is a database.
        label: The truth, or a comma list with a column for each tag. Any column may be name=SQL. Default: label.
        prediction: The predicted class or tags. Default: prediction, where it exists.
        score: The score, or one for each class or tag, as in a,b,c or p_*.
        positive: A value of the positive class. Repeatable.
        negative: A value of the negative class; others are left out.
        weight: A sampling or importance weight.
        count: How many rows each row stands for.
        unique: Count rows that share this id once. A column, or a comma list.
        from_counts: Read a table of keys and tp, fp, tn and fn in place of a log.
        totals: What stands in the keys of its totals, where that cannot be told: null, a word, or none.
        slicing: cross, each, pairs, rollup or cube. Default: cross.
        where: Keep the rows for which this is true.
        last: Keep the newest periods that have rows, as in 24h, 7d, 4w or 3mo.
        timezone: The zone in which days and hours begin. Default: UTC.
        metrics: Names, name=FORMULA, or as in recall@fpr=0.01. Repeat or list. Default: accuracy, precision, recall, f1.
        beta: Add the F-score with this beta.
        average: Over classes or tags: macro, micro, weighted, samples or none. evaluate takes a list.
        classes: The classes or tags that an average runs over, in order. They name the positions of a list of scores.
        zero_division: What an undefined metric reads: null (default), 0 or 1.
        cluster: The unit whose rows are not independent, such as a customer. It widens intervals.
        threshold: Flag rows whose score is at least this. Default: 0.5.
        threshold_column: The column that holds each row's threshold.
        threshold_table: A threshold per slice, as the command threshold writes it.
        score_digits: Significant digits of binned scores, 2 to 4. Default: 2.
        approximate: Rank binned scores, in constant memory, with bounds.
        bins: Calibration bins. Default: 10.
        min_rows: Leave out slices with fewer rows than this.
        sort: Sort by this column, lowest first; -COL for highest first.
        top: Keep the first N rows.
        labels: Files that hold the labels, joined by id.
        label_table: The table that holds the labels: in the log's database, or in that of labels.
        id: The column that joins labels to predictions, or a comma list.
        label_id: The id in the label files, where it has another name there.
        order_by: The labels' column by which the latest of an id wins.
        negative_after: A row with no label turns negative at this age, such as 30d.
        negative_where: Only rows that meet this turn negative, as in "NOT blocked".
        period: The key that dates a row, such as ts:day.
        as_of: The date or time to take for now.
        include_provisional: Let periods that still wait for labels count toward a verdict.
        skip_unreadable: Go on without damaged files, and say which they were.
        separator: A CSV file's separator, where it cannot be told.
        decimal: The decimal mark, . or , where 1,234 could be read both ways.
        date_format: dmy, mdy or a format such as %d/%m/%Y, for dates like 03/04/2026.
        encoding: A text file's encoding, where it cannot be told.
        sheet: The sheet of a workbook that has several.
        engine: auto, polars, duckdb or spark. All give the same table. Default: auto.
        master: The Spark master, when no session is active.
        memory: Memory for ranking and joins, such as 4GB. Default: half of the machine's.
        max_slices: Refuse to count more slices than this. Default: 5,000,000.

    Note:
        A `Column` is a column's name, "name=SQL", a Polars expression, or an array, list or Series with a value for
        each row. `Columns` may also be a list, a dict or a frame of those, and labels and scores may be 2-D arrays.
    """

def sql(
    log: LogInput = None,
    *,
    dialect: str | None = None,
    macros: bool = False,
    table: str | None = None,
    label: Columns | None = "label",
    prediction: Columns | None = None,
    score: Columns | None = None,
    positive: Classes | None = None,
    negative: Classes | None = None,
    weight: Column | None = None,
    count: Column | None = None,
    unique: Columns | None = None,
    from_counts: bool = False,
    totals: str | None = None,
    by: Columns | None = None,
    slicing: Slicing = "cross",
    where: Column | None = None,
    last: str | None = None,
    timezone: str = "UTC",
    metrics: Names | None = None,
    beta: float | Sequence[float] | None = None,
    ci: float | None = None,
    average: Names | None = None,
    classes: Classes | None = None,
    zero_division: int | str | None = None,
    cluster: Columns | None = None,
    threshold: float | None = None,
    threshold_column: Column | None = None,
    threshold_table: LogInput = None,
    score_digits: int = 2,
    approximate: bool = False,
    bins: int = 10,
    min_rows: int = 0,
    sort: Names | None = None,
    top: int | None = None,
    labels: LogInput = None,
    label_table: str | None = None,
    id: Names | None = None,
    label_id: Names | None = None,
    order_by: str | None = None,
    negative_after: str | None = None,
    negative_where: str | None = None,
    period: str | None = None,
    as_of: str | date | None = None,
    include_provisional: bool = False,
    skip_unreadable: bool = False,
    separator: str | None = None,
    decimal: str | None = None,
    date_format: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    engine: EngineName = "auto",
    master: str | None = None,
    memory: str | int | None = None,
    max_slices: int = 5000000,
) -> str:
    """Write one self-contained SQL query that returns `evaluate`'s table.

    The query checks labels and weights as it runs, and fails rather than miscount them.

    Args:
        log: The files that the query reads. Given with `table`, it is a sample of that table, whose types and classes
            make the query shorter. A database's table is its own sample.
        dialect: "duckdb", "spark" or "postgres". Only DuckDB's can read files. Default: the database's, or "duckdb".
        macros: Write the statements that give DuckDB or PostgreSQL the `ff_` macros, in place of a query.
        table: The table that the query reads. It may be Jinja, such as dbt's "{{ ref('predictions') }}".

    Returns:
        The text of the query, or of the statements.

    Example:
        >>> print(ff.sql(dialect="postgres", table="predictions", by="ts:day"))

    Other Parameters:
        label: The truth, or a comma list with a column for each tag. Any column may be name=SQL. Default: label.
        prediction: The predicted class or tags. Default: prediction, where it exists.
        score: The score, or one for each class or tag, as in a,b,c or p_*.
        positive: A value of the positive class. Repeatable.
        negative: A value of the negative class; others are left out.
        weight: A sampling or importance weight.
        count: How many rows each row stands for.
        unique: Count rows that share this id once. A column, or a comma list.
        from_counts: Read a table of keys and tp, fp, tn and fn in place of a log.
        totals: What stands in the keys of its totals, where that cannot be told: null, a word, or none.
        by: A column, ts:day, age:18/40/65 or name=SQL. Repeat or list.
        slicing: cross, each, pairs, rollup or cube. Default: cross.
        where: Keep the rows for which this is true.
        last: Keep the newest periods that have rows, as in 24h, 7d, 4w or 3mo.
        timezone: The zone in which days and hours begin. Default: UTC.
        metrics: Names, name=FORMULA, or as in recall@fpr=0.01. Repeat or list. Default: accuracy, precision, recall, f1.
        beta: Add the F-score with this beta.
        ci: Add intervals at this level, such as 0.95.
        average: Over classes or tags: macro, micro, weighted, samples or none. evaluate takes a list.
        classes: The classes or tags that an average runs over, in order. They name the positions of a list of scores.
        zero_division: What an undefined metric reads: null (default), 0 or 1.
        cluster: The unit whose rows are not independent, such as a customer. It widens intervals.
        threshold: Flag rows whose score is at least this. Default: 0.5.
        threshold_column: The column that holds each row's threshold.
        threshold_table: A threshold per slice, as the command threshold writes it.
        score_digits: Significant digits of binned scores, 2 to 4. Default: 2.
        approximate: Rank binned scores, in constant memory, with bounds.
        bins: Calibration bins. Default: 10.
        min_rows: Leave out slices with fewer rows than this.
        sort: Sort by this column, lowest first; -COL for highest first.
        top: Keep the first N rows.
        labels: Files that hold the labels, joined by id.
        label_table: The table that holds the labels: in the log's database, or in that of labels.
        id: The column that joins labels to predictions, or a comma list.
        label_id: The id in the label files, where it has another name there.
        order_by: The labels' column by which the latest of an id wins.
        negative_after: A row with no label turns negative at this age, such as 30d.
        negative_where: Only rows that meet this turn negative, as in "NOT blocked".
        period: The key that dates a row, such as ts:day.
        as_of: The date or time to take for now.
        include_provisional: Let periods that still wait for labels count toward a verdict.
        skip_unreadable: Go on without damaged files, and say which they were.
        separator: A CSV file's separator, where it cannot be told.
        decimal: The decimal mark, . or , where 1,234 could be read both ways.
        date_format: dmy, mdy or a format such as %d/%m/%Y, for dates like 03/04/2026.
        encoding: A text file's encoding, where it cannot be told.
        sheet: The sheet of a workbook that has several.
        engine: auto, polars, duckdb or spark. All give the same table. Default: auto.
        master: The Spark master, when no session is active.
        memory: Memory for ranking and joins, such as 4GB. Default: half of the machine's.
        max_slices: Refuse to count more slices than this. Default: 5,000,000.
    """

def tally(
    log: LogInput = None,
    *,
    table: str | None = None,
    label: Columns | None = "label",
    prediction: Columns | None = None,
    score: Columns | None = None,
    positive: Classes | None = None,
    negative: Classes | None = None,
    weight: Column | None = None,
    count: Column | None = None,
    unique: Columns | None = None,
    from_counts: bool = False,
    totals: str | None = None,
    by: Columns | None = None,
    slicing: Slicing = "cross",
    where: Column | None = None,
    last: str | None = None,
    timezone: str = "UTC",
    average: Names | None = None,
    classes: Classes | None = None,
    threshold: float | None = None,
    threshold_column: Column | None = None,
    threshold_table: LogInput = None,
    score_digits: int = 2,
    approximate: bool | None = None,
    bins: int | None = None,
    labels: LogInput = None,
    label_table: str | None = None,
    id: Names | None = None,
    label_id: Names | None = None,
    order_by: str | None = None,
    negative_after: str | None = None,
    negative_where: str | None = None,
    period: str | None = None,
    as_of: str | date | None = None,
    skip_unreadable: bool = False,
    separator: str | None = None,
    decimal: str | None = None,
    date_format: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    engine: EngineName = "auto",
    master: str | None = None,
    memory: str | int | None = None,
    max_slices: int = 5000000,
) -> Tally:
    """Count a log once, to add, roll up and evaluate later.

    The log needs no label column, if only metrics that need no label are asked of the tally.

    Args:
        log: Files, folders or globs, a dataframe, a tally or a store. Leave it out where the options are arrays.
        by: The keys to count by. Default: a tally's own keys, and none for a log or a store.
        approximate: False keeps only the cells. By default the tally also keeps the scores, in bins, for ranking and
            probability metrics and for other thresholds.
        bins: How many calibration bins to keep. Later calls can take any divisor of it. Default: 20.

    Returns:
        The tally.

    Example:
        >>> counts = ff.tally("logs/", by=["ts:day", "country"])
        >>> ff.evaluate(counts, by="ts:week", metrics="f1")

    Other Parameters:
        table: The table or view to read, where the log is a database.
        label: The truth, or a comma list with a column for each tag. Any column may be name=SQL. Default: label.
        prediction: The predicted class or tags. Default: prediction, where it exists.
        score: The score, or one for each class or tag, as in a,b,c or p_*.
        positive: A value of the positive class. Repeatable.
        negative: A value of the negative class; others are left out.
        weight: A sampling or importance weight.
        count: How many rows each row stands for.
        unique: Count rows that share this id once. A column, or a comma list.
        from_counts: Read a table of keys and tp, fp, tn and fn in place of a log.
        totals: What stands in the keys of its totals, where that cannot be told: null, a word, or none.
        slicing: cross, each, pairs, rollup or cube. Default: cross.
        where: Keep the rows for which this is true.
        last: Keep the newest periods that have rows, as in 24h, 7d, 4w or 3mo.
        timezone: The zone in which days and hours begin. Default: UTC.
        average: Over classes or tags: macro, micro, weighted, samples or none. evaluate takes a list.
        classes: The classes or tags that an average runs over, in order. They name the positions of a list of scores.
        threshold: Flag rows whose score is at least this. Default: 0.5.
        threshold_column: The column that holds each row's threshold.
        threshold_table: A threshold per slice, as the command threshold writes it.
        score_digits: Significant digits of binned scores, 2 to 4. Default: 2.
        labels: Files that hold the labels, joined by id.
        label_table: The table that holds the labels: in the log's database, or in that of labels.
        id: The column that joins labels to predictions, or a comma list.
        label_id: The id in the label files, where it has another name there.
        order_by: The labels' column by which the latest of an id wins.
        negative_after: A row with no label turns negative at this age, such as 30d.
        negative_where: Only rows that meet this turn negative, as in "NOT blocked".
        period: The key that dates a row, such as ts:day.
        as_of: The date or time to take for now.
        skip_unreadable: Go on without damaged files, and say which they were.
        separator: A CSV file's separator, where it cannot be told.
        decimal: The decimal mark, . or , where 1,234 could be read both ways.
        date_format: dmy, mdy or a format such as %d/%m/%Y, for dates like 03/04/2026.
        encoding: A text file's encoding, where it cannot be told.
        sheet: The sheet of a workbook that has several.
        engine: auto, polars, duckdb or spark. All give the same table. Default: auto.
        master: The Spark master, when no session is active.
        memory: Memory for ranking and joins, such as 4GB. Default: half of the machine's.
        max_slices: Refuse to count more slices than this. Default: 5,000,000.

    Note:
        A `Column` is a column's name, "name=SQL", a Polars expression, or an array, list or Series with a value for
        each row. `Columns` may also be a list, a dict or a frame of those, and labels and scores may be 2-D arrays.
    """

def threshold(
    log: LogInput = None,
    *,
    maximize: str | None = None,
    minimize: str | None = None,
    subject_to: str | Sequence[str] | None = None,
    cost_fp: float | Column | None = None,
    cost_fn: float | Column | None = None,
    table: str | None = None,
    label: Columns | None = "label",
    prediction: Columns | None = None,
    score: Columns | None = None,
    positive: Classes | None = None,
    negative: Classes | None = None,
    weight: Column | None = None,
    count: Column | None = None,
    unique: Columns | None = None,
    from_counts: bool = False,
    totals: str | None = None,
    models: Columns | None = None,
    by: Columns | None = None,
    slicing: Slicing = "cross",
    where: Column | None = None,
    last: str | None = None,
    timezone: str = "UTC",
    metrics: Names | None = None,
    beta: float | Sequence[float] | None = None,
    ci: float | None = None,
    average: Names | None = None,
    classes: Classes | None = None,
    zero_division: int | str | None = None,
    score_digits: int = 2,
    approximate: bool = False,
    min_rows: int = 0,
    sort: Names | None = None,
    top: int | None = None,
    labels: LogInput = None,
    label_table: str | None = None,
    id: Names | None = None,
    label_id: Names | None = None,
    order_by: str | None = None,
    negative_after: str | None = None,
    negative_where: str | None = None,
    period: str | None = None,
    as_of: str | date | None = None,
    skip_unreadable: bool = False,
    separator: str | None = None,
    decimal: str | None = None,
    date_format: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    engine: EngineName = "auto",
    master: str | None = None,
    memory: str | int | None = None,
    max_slices: int = 5000000,
) -> pl.DataFrame:
    """Find the threshold of each slice with the best count metric, or the lowest cost. Ties go to the higher one.

    Args:
        log: Files, folders or globs, a dataframe, a tally or a store. Leave it out where the options are arrays.
        maximize: The count metric to maximize, or a formula such as "profit=100*tp-5*fp". Default: f1.
        minimize: The one to minimize, in place of `maximize`.
        subject_to: Conditions that the threshold must meet, such as "precision>=0.9".
        cost_fp: What a false positive costs: a number, or a column. It goes with `cost_fn`, in place of `maximize`.
        cost_fn: What a false negative costs: a number, or a column such as the payment's amount.

    Returns:
        A row for each slice: its `threshold`, the cells and metrics there, and with costs their total in `cost`. Where
        no threshold qualifies these are null, and `reason` says why. Other functions take it as `threshold_table`.

    Example:
        >>> ff.threshold("logs/", by="country", maximize="recall", subject_to="precision>=0.9")

    Other Parameters:
        table: The table or view to read, where the log is a database.
        label: The truth, or a comma list with a column for each tag. Any column may be name=SQL. Default: label.
        prediction: The predicted class or tags. Default: prediction, where it exists.
        score: The score, or one for each class or tag, as in a,b,c or p_*.
        positive: A value of the positive class. Repeatable.
        negative: A value of the negative class; others are left out.
        weight: A sampling or importance weight.
        count: How many rows each row stands for.
        unique: Count rows that share this id once. A column, or a comma list.
        from_counts: Read a table of keys and tp, fp, tn and fn in place of a log.
        totals: What stands in the keys of its totals, where that cannot be told: null, a word, or none.
        models: A score or prediction column for each model. Repeat or list.
        by: A column, ts:day, age:18/40/65 or name=SQL. Repeat or list.
        slicing: cross, each, pairs, rollup or cube. Default: cross.
        where: Keep the rows for which this is true.
        last: Keep the newest periods that have rows, as in 24h, 7d, 4w or 3mo.
        timezone: The zone in which days and hours begin. Default: UTC.
        metrics: Names, name=FORMULA, or as in recall@fpr=0.01. Repeat or list. Default: accuracy, precision, recall, f1.
        beta: Add the F-score with this beta.
        ci: Add intervals at this level, such as 0.95.
        average: Over classes or tags: macro, micro, weighted, samples or none. evaluate takes a list.
        classes: The classes or tags that an average runs over, in order. They name the positions of a list of scores.
        zero_division: What an undefined metric reads: null (default), 0 or 1.
        score_digits: Significant digits of binned scores, 2 to 4. Default: 2.
        approximate: Rank binned scores, in constant memory, with bounds.
        min_rows: Leave out slices with fewer rows than this.
        sort: Sort by this column, lowest first; -COL for highest first.
        top: Keep the first N rows.
        labels: Files that hold the labels, joined by id.
        label_table: The table that holds the labels: in the log's database, or in that of labels.
        id: The column that joins labels to predictions, or a comma list.
        label_id: The id in the label files, where it has another name there.
        order_by: The labels' column by which the latest of an id wins.
        negative_after: A row with no label turns negative at this age, such as 30d.
        negative_where: Only rows that meet this turn negative, as in "NOT blocked".
        period: The key that dates a row, such as ts:day.
        as_of: The date or time to take for now.
        skip_unreadable: Go on without damaged files, and say which they were.
        separator: A CSV file's separator, where it cannot be told.
        decimal: The decimal mark, . or , where 1,234 could be read both ways.
        date_format: dmy, mdy or a format such as %d/%m/%Y, for dates like 03/04/2026.
        encoding: A text file's encoding, where it cannot be told.
        sheet: The sheet of a workbook that has several.
        engine: auto, polars, duckdb or spark. All give the same table. Default: auto.
        master: The Spark master, when no session is active.
        memory: Memory for ranking and joins, such as 4GB. Default: half of the machine's.
        max_slices: Refuse to count more slices than this. Default: 5,000,000.

    Note:
        A `Column` is a column's name, "name=SQL", a Polars expression, or an array, list or Series with a value for
        each row. `Columns` may also be a list, a dict or a frame of those, and labels and scores may be 2-D arrays.
    """
