"""Columns that a job's pattern, such as `p_*`, matches now and did not when its store was made."""

from collections.abc import Sequence

from fourfold.binding.task import Binary, Multilabel
from fourfold.errors import FourfoldError
from fourfold.front_end import format_option
from fourfold.ingest.store_spec import StoreSpec, list_patterns
from fourfold.inputs.log import Log
from fourfold.options.keys import KnownNames
from fourfold.options.settings import Settings


def describe_new_class_columns(settings: Settings, stored: StoreSpec, columns: Sequence[str]) -> dict[str, str]:
    """A phrase for each job key that matches a new column. One positive class, or chosen tags, need no others."""
    task = stored.spec.task
    if isinstance(task, Binary) or (isinstance(task, Multilabel) and task.skips_other_tags):
        return {}
    known = KnownNames(stored.columns)
    return {
        option: f"{option} matches the new column {name!r}"
        for option, pattern in list_patterns(settings)
        for name in columns
        if pattern.fullmatch(name.strip()) and not known.has_column(name)
    }


def check_no_new_class_columns(settings: Settings, stored: StoreSpec, log: Log) -> None:
    """Refuse to leave a class or a tag out, which would flatter the model."""
    if phrases := describe_new_class_columns(settings, stored, log.column_names):
        option, phrase = next(iter(phrases.items()))
        raise FourfoldError(
            f"The job's {phrase} in {log.sources[0].origin}, and the store has no such class or tag. Count the log "
            f"again with {format_option('rebuild', True)}, or name a new store in the job.",
            option=option,
        )
