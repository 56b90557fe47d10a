"""What a run refuses, or warns of, when its job has changed. `carry_over` works out what can be kept."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

from fourfold.binding.open_log import open_files, open_log
from fourfold.binding.periods import describe_periods
from fourfold.errors import FourfoldError
from fourfold.front_end import format_option
from fourfold.ingest.carry_over import CarryOver
from fourfold.ingest.contribution_tables import ContributionTables, group_by_period, ungroup
from fourfold.ingest.new_class_columns import describe_new_class_columns
from fourfold.ingest.repair import warn_of_lost_replaced
from fourfold.ingest.request import (
    IngestRequest,
    format_periods_option,
    list_files,
)
from fourfold.ingest.store_spec import (
    JobComparison,
    StoreSpec,
    compare_with_store,
    list_patterns,
)
from fourfold.inputs.log import Log
from fourfold.phrases import format_values, pluralize
from fourfold.store.ledger import Contribution
from fourfold.store.reader import Snapshot


def check_job_changes(request: IngestRequest, snapshot: Snapshot) -> JobComparison:
    """Compare the job with the store. A change that alters the counts needs a rebuild of every period."""
    job = compare_with_store(request.settings, snapshot)
    if request.options.rebuild and job.store_spec is not None:
        new_columns = _find_new_class_columns(request, job.store_spec) | _find_new_counts(request, job.store_spec)
        job = JobComparison({**job.changes, **new_columns}, None) if new_columns else job
    if job.changes and not request.options.rebuild:
        raise FourfoldError(
            f"The job has changed in a way that alters its counts: {job.describe_changes()}. Undo the change, count "
            f"the log again with {format_option('rebuild', True)}, or name a new store in the job.",
            option=next(iter(job.changes)),
        )
    window = request.options.window
    if job.changes and window.name:
        raise FourfoldError(
            f"The job has changed, so every period must be rebuilt. Leave out {format_option('since')} and "
            f"{format_option('until')}.",
            option="since" if window.first else "until",
        )
    if outside := [period for period in job.newly_decided if not window.includes(period)]:
        raise FourfoldError(
            f"The threshold table has new rows, so {describe_periods(outside)} must be counted again. Run once "
            f"without {format_option('since')} and {format_option('until')}.",
            option="since" if window.first else "until",
        )
    return job


def _find_new_class_columns(request: IngestRequest, stored: StoreSpec) -> dict[str, str]:
    if not list_patterns(request.settings):
        return {}
    # Whatever is wrong with the files is reported when they are counted.
    with suppress(FourfoldError), _open_whole_log(request) as log:
        return describe_new_class_columns(request.settings, stored, log.column_names)
    return {}


def _find_new_counts(request: IngestRequest, stored: StoreSpec) -> dict[str, str]:
    if not stored.spec.absent_counts:
        return {}
    with suppress(FourfoldError), _open_whole_log(request) as log:
        if names := list(filter(log.has_column, stored.spec.absent_counts)):
            return {"log": f"the table of counts now has {format_values(names)}"}
    return {}


def _open_whole_log(request: IngestRequest) -> Log:
    if request.database is not None:
        return open_log(request.database.table, request.settings)
    return open_files(list(list_files(request).log_files.values()), request.settings)


def carry_over_replaced(
    replaced: Mapping[str, Sequence[Contribution]], tables: ContributionTables, carry_over: CarryOver | None
) -> dict[str, Sequence[Contribution]]:
    """Replaced counts are in no answer, so those that cannot be carried over do not hold up a change of the job."""
    contributions = ungroup(replaced)
    lost = sorted(group_by_period(contributions) if carry_over is None else tables.find_carry_errors(contributions))
    if lost:
        warn_of_lost_replaced(lost)
    return {**replaced, **dict.fromkeys(lost, ())}


def cannot_carry_error(
    job: JobComparison, reasons: Mapping[str, str], stored_periods: Collection[str]
) -> FourfoldError:
    periods = sorted(reasons)
    reason = reasons[periods[0]]
    to_forget = format_periods_option("forget", periods, stored_periods, rebuild=True)
    return FourfoldError(
        f"The job has changed ({job.describe_changes()}), and {pluralize(len(periods), 'period')} cannot be counted "
        f"again, since files have expired or could not be read: {format_values(periods, 4)}. {reason} Keep this store "
        f"and name a new one in the job, or give them up with {to_forget}.",
        option="rebuild",
    )
