"""The keys of a job whose log is a table in a database: `log`, `table` and `lookback`."""

from collections.abc import Sequence
from datetime import timedelta

from fourfold.binding.database_tables import locate_tables
from fourfold.errors import FourfoldError
from fourfold.front_end import format_option
from fourfold.ingest.request import DatabaseLog
from fourfold.inputs.databases.table import DatabaseTable
from fourfold.options.checks import format_duration, parse_duration
from fourfold.options.settings import Settings

_DEFAULT_LOOKBACK = timedelta(days=35)
# How much longer than `negative_after` the default looks back, so that a missed night or two loses no label.
_MARGIN = timedelta(days=5)


def parse_database(
    log_paths: Sequence[str], lookback: str | None, settings: Settings
) -> tuple[DatabaseLog | None, Settings]:
    """The job's table, if it has one, and its settings with any table of labels located too."""
    table, settings = locate_tables(list(log_paths), settings)
    if not isinstance(table, DatabaseTable):
        if lookback is not None:
            raise FourfoldError(
                "lookback goes with a log in a database. Of files, each run counts just those that have changed.",
                option="lookback",
            )
        if isinstance(settings.labels, DatabaseTable):
            raise FourfoldError(
                "A job on files cannot take its labels from a database, which does not say which of them are new. "
                "Export them to files, or load the predictions into the database too.",
                option="labels",
            )
        return None, settings
    for own, place in ((table, ""), (settings.labels, " under [labels]")):
        if isinstance(own, DatabaseTable) and own.name is None:
            message = f'{own.location.name} is a database, so the job needs a line such as table = "NAME"{place}.'
            raise FourfoldError(message, option="table")
    # A table of counts is small, and is often rebuilt whole with corrections of any age.
    is_read_whole = settings.from_counts and lookback is None
    return DatabaseLog(table, _parse_lookback(lookback, settings), is_read_whole), settings


def choose_default_lookback(settings: Settings) -> timedelta:
    return max(_DEFAULT_LOOKBACK, (settings.negative_after or timedelta()) + _MARGIN)


def _parse_lookback(text: str | None, settings: Settings) -> timedelta:
    if text is None:
        return choose_default_lookback(settings)
    lookback = parse_duration("lookback", text)
    if settings.negative_after is not None and lookback <= settings.negative_after:
        raise FourfoldError(
            f"{format_option('lookback', text)} must be longer than "
            f"{format_option('negative_after', format_duration(settings.negative_after))}, or a row whose label comes "
            "in time could still count as negative.",
            option="lookback",
            value=text,
        )
    return lookback
