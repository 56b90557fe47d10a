"""The columns of its log that a job reads, which a table may not lose."""

from collections.abc import Iterable, Sequence

from fourfold.binding.column_options import list_key_columns, list_slicing_columns
from fourfold.errors import FourfoldError
from fourfold.front_end import format_option
from fourfold.ingest.store_spec import StoreSpec
from fourfold.inputs.column_filter import ColumnFilter
from fourfold.options.keys import KnownNames
from fourfold.options.settings import Settings


def _select_read_columns(settings: Settings, stored: StoreSpec) -> ColumnFilter:
    """Unlike `keep_referenced_columns`, this leaves out the columns that the job might have read and does not."""
    spec, columns = stored.spec, KnownNames(stored.columns)
    texts = [*spec.decision_columns, *spec.scores, *list_key_columns(spec.keys[0], columns)]
    texts += list_slicing_columns(settings, columns)
    texts += filter(None, [settings.unique, spec.label if settings.labels is None else settings.id])
    return ColumnFilter(tuple(texts))


def refuse_lost_columns(
    before: Iterable[str], now: Sequence[str], table: str, settings: Settings, stored: StoreSpec
) -> None:
    """Refuse to count a table again without a column that the job reads, which would wipe out its values."""
    present = KnownNames(now)
    for name in before:
        if not present.has_column(name) and _select_read_columns(settings, stored)(name):
            raise FourfoldError(
                f"The job reads the column {name!r}, which {table} no longer has, so the store was not changed. If it "
                f"was renamed, edit the job. Then run with {format_option('rebuild', True)}.",
                option="rebuild",
                value=name,
            )
