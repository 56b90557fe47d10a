"""Which of a log's columns may be the time of a prediction, where no option names it."""

import re
from collections.abc import Sequence

from fourfold.binding.count_columns import find_counted_period
from fourfold.engines.label_join import find_time_columns
from fourfold.inputs.log import Log
from fourfold.options.keys import KeySpec, truncate_column

DATE_PARTS = ("year", "month", "day")

_OTHER_TIME = re.compile(r"label|birth|signup|expir|updat|ingest|load|resolv|report|version", re.IGNORECASE)
_DATE_FROM_PARTS = KeySpec("date", "CAST(year || '-' || month || '-' || day AS DATE)", is_sql=True, period="day")


def is_other_time(name: str) -> bool:
    """Whether a name suggests the time of something other than the prediction, as signup_date does."""
    return bool(_OTHER_TIME.search(name))


def keep_likely_times(keys: Sequence[KeySpec]) -> list[KeySpec]:
    """Those of some times that are not named for something else, or all of them if each is."""
    return [key for key in keys if not is_other_time(key.source)] or list(keys)


def list_likely_times(log: Log) -> list[KeySpec]:
    """The keys that may date a row: the time columns in the log's order, or else partitions that make a date."""
    keys = []
    for name in dict.fromkeys(name for source in log.sources for name in find_time_columns(log, source)):
        unit = find_counted_period(name) if log.settings.from_counts else None
        keys.append(truncate_column(name, unit or "day", "period"))
    if not keys and all(part in log.column_names for part in DATE_PARTS):
        return [_DATE_FROM_PARTS]
    return keep_likely_times(keys)
