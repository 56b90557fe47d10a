"""The table that a job exports: `evaluate`'s on its store, for each period and grouping, under fixed columns."""

import gc
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import polars as pl

from fourfold.analysis.evaluate import build_result_columns, compute_metrics
from fourfold.analysis.load_counts import SlicedCounts
from fourfold.analysis.metric_query import choose_required_stats
from fourfold.analysis.results import SIZE_COLUMNS, check_key_names
from fourfold.analysis.tally_checks import check_metrics_against_counts
from fourfold.binding.keys import OVERALL, Groupings, expand_slicing
from fourfold.binding.periods import PERIOD, PROVISIONAL
from fourfold.binding.task import Binary, Multilabel
from fourfold.counts.metric_checks import bind_metrics
from fourfold.counts.spec import CountSpec
from fourfold.errors import FourfoldError
from fourfold.formulas.catalogue import CATALOGUE, parse_metrics
from fourfold.formulas.catalogue.count_metrics import support
from fourfold.formulas.columns import CELLS
from fourfold.formulas.metric import MetricSpec
from fourfold.formulas.significance import DEFAULT_LEVEL
from fourfold.ir.to_polars import col
from fourfold.jobs.job_file import Job
from fourfold.jobs.job_metrics import build_metric_settings
from fourfold.notes import suppress_messages
from fourfold.options.keys import KnownNames, parse_keys
from fourfold.options.settings import Settings
from fourfold.store.manifest import Manifest
from fourfold.store.packs import estimate_rows, is_in_periods, split_by_size
from fourfold.store.plain_counts import infer_store_label_rule
from fourfold.store.reader import Snapshot

GROUPING_COLUMN = "grouping"
_INCOMPLETE = "incomplete"
# About so many rows of binned scores are ranked at a time, so that a run's memory does not grow with the store's age.
_BATCH_ROWS = 500_000


class ExportTable:
    """A job's export. Its columns and their types follow from the job, and never from what the store's rows hold.

    Making one refuses a job whose export could not be computed.

    Attributes:
        groupings: The keys of each grouping, beside the period.
        schema: The table's columns.
    """

    def __init__(self, job: Job, spec: CountSpec) -> None:
        keys = _order_keys(job, spec)
        self._settings = replace(build_metric_settings(job, [PERIOD, *keys]), ci=job.settings.ci or DEFAULT_LEVEL)
        self._metric_spec = _choose_metrics(job, spec, self._settings)
        self.groupings = _choose_groupings(job, keys)

        flags = [PROVISIONAL] if job.settings.negative_after is None else [PROVISIONAL, _INCOMPLETE]
        values = _choose_value_types(spec, self._metric_spec)
        _check_names(spec, self._metric_spec, list(values), [GROUPING_COLUMN, *flags])
        self.schema = pl.Schema(
            {
                PERIOD: pl.Datetime("us") if job.period_unit == "hour" else pl.Date(),
                GROUPING_COLUMN: pl.String(),
                # A stored key's type changes as its values arrive: from none to integers, or from those to text.
                **dict.fromkeys(keys, pl.String()),
                **values,
                **dict.fromkeys(flags, pl.Boolean()),
            }
        )

    def compute(self, snapshot: Snapshot) -> pl.DataFrame:
        """The rows, by period and then by grouping."""
        tables = [pl.DataFrame(schema=self.schema)]
        # The run has given the warnings about these counts, and the table's flags mark the periods that are in doubt.
        with suppress_messages():
            for periods in _split_periods(snapshot.manifest):
                tables += self._compute_periods(snapshot, periods)
                gc.collect(1)  # Reference cycles hold a batch's tables, and the command line seldom collects those.
        manifest = snapshot.manifest
        flagged = {PROVISIONAL: list(filter(manifest.is_provisional, manifest.periods))}
        if _INCOMPLETE in self.schema:
            flagged[_INCOMPLETE] = list(manifest.incomplete)
        flags = {name: is_in_periods(periods).fill_null(False) for name, periods in flagged.items()}
        return (
            pl.concat(tables, how="diagonal").with_columns(**flags).sort(PERIOD, nulls_last=True, maintain_order=True)
        )

    def _compute_periods(self, snapshot: Snapshot, periods: list[str]) -> Iterator[pl.DataFrame]:
        """A table for each grouping, from one reading of these periods."""
        manifest, settings = snapshot.manifest, self._settings
        stats = choose_required_stats(self._metric_spec, settings, binned=True)
        tally = snapshot.keep_periods(set(periods)).read_regrouped(settings, stats)
        if rule := infer_store_label_rule(manifest):  # These periods may lack a class that others have.
            tally = tally.with_label_rule(rule)
        counts = SlicedCounts(tally, settings, {OVERALL: ()})
        metric_spec = check_metrics_against_counts(counts, self._metric_spec)
        for name, keys in self.groupings.items():
            table = compute_metrics(replace(counts, groupings={name: (PERIOD, *keys)}), metric_spec)
            table = table.with_columns(pl.lit(name).alias(GROUPING_COLUMN))
            yield table.select(col(each).cast(self.schema[each]) for each in table.columns)


def _choose_metrics(job: Job, spec: CountSpec, settings: Settings) -> MetricSpec:
    """The job's metrics, and ROC AUC where the job reads labels and its store keeps the scores for that."""
    metric_spec = parse_metrics(settings)
    roc_auc = CATALOGUE["roc_auc"]
    if job.needs_label and spec.score_digits and all(metric.name != roc_auc.name for metric in metric_spec.metrics):
        with suppress(FourfoldError):  # Such as for a multiclass task, whose AUC needs the log's rows.
            return bind_metrics(metric_spec.with_metrics([*metric_spec.metrics, roc_auc]), spec, binned=True)
    return bind_metrics(metric_spec, spec, binned=True)


def _order_keys(job: Job, spec: CountSpec) -> list[str]:
    """The keys beside the period, in the job's order. A store keeps the order that its first run had."""
    stored = spec.key_names[1:]
    given = [key.name for key in parse_keys(job.settings.by, KnownNames([key.source for key in spec.keys]))]
    return list(dict.fromkeys([*(name for name in given if name in stored), *stored]))


def _choose_groupings(job: Job, keys: list[str]) -> Groupings:
    """The overall row and the job's `slicing`, or else each key alone and all of them together."""
    if "slicing" in job.settings.given:
        return {OVERALL: ()} | expand_slicing(keys, job.settings.slicing)
    return expand_slicing(keys, "each") | expand_slicing(keys, "cross")


def _choose_value_types(spec: CountSpec, metric_spec: MetricSpec) -> dict[str, pl.DataType]:
    """The columns of `evaluate`'s table that follow the keys."""
    integers = set(SIZE_COLUMNS)
    if not spec.weight:
        integers |= {*CELLS, *(metric.name for metric in metric_spec.metrics if metric.formula is support)}
    types: dict[str, pl.DataType] = {"class": pl.String(), **dict.fromkeys(integers, pl.Int64())}
    return {name: types.get(name, pl.Float64()) for name in build_result_columns(metric_spec, spec, None, binned=True)}


def _check_names(spec: CountSpec, metric_spec: MetricSpec, values: list[str], added: list[str]) -> None:
    check_key_names(spec.keys, [*values, *added])
    for metric in metric_spec.metrics:
        if metric.name in added:
            message = f"The metric {metric.name} has the name of another column of the export. Rename it."
            raise FourfoldError(message, option="metrics", value=metric.name)


def _split_periods(manifest: Manifest) -> Iterator[list[str]]:
    """Batches of periods. There is only one where a period's figures depend on which classes the others have."""
    assert manifest.spec is not None
    task = manifest.spec.task
    sizes = dict.fromkeys(sorted(manifest.periods), 0.0)
    if isinstance(task, Binary) or (isinstance(task, Multilabel) and task.tags):
        table = "scores" if isinstance(task, Binary) else "tag_scores"
        sizes = {period: estimate_rows(manifest, table, period) for period in sizes}
    return split_by_size(sizes, _BATCH_ROWS)
