"""The published files: plain copies of the counts and the verdicts under fixed names, for other tools.

They cannot change in one step, so a commit marks those that it outdates. The run then writes them, and its last commit
records their checksums. If it dies in between, the marks tell the next run what is left to do.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence

import polars as pl

from fourfold.binding.periods import PERIOD, format_period
from fourfold.notes import suppress_messages, warn
from fourfold.progress import report_progress
from fourfold.store.damage import DamagedStoreError, compute_checksum
from fourfold.store.encoding import encode_parquet
from fourfold.store.layout import (
    COUNTS_FOLDER,
    GATES_FOLDER,
    GATES_TABLE,
    VERDICTS,
    VERDICTS_FILE,
    name_period_file,
)
from fourfold.store.manifest import Manifest, PublishedFile
from fourfold.store.packs import is_in_periods
from fourfold.store.plain_counts import build_plain_counts, infer_store_label_rule
from fourfold.store.reader import Snapshot


def list_files_to_publish(manifest: Manifest) -> set[str]:
    """All the published files that a generation has, but for the history."""
    names = {name_period_file(COUNTS_FOLDER, period) for period in manifest.periods}
    names |= {name_period_file(GATES_FOLDER, period) for period in manifest.packs.get(GATES_TABLE, ())}
    if VERDICTS in manifest.records:
        names.add(VERDICTS_FILE)
    return names


def publish(snapshot: Snapshot, names: Collection[str]) -> dict[str, PublishedFile | None]:
    """Bring these published files into line with a generation. Returns them as they now are: None, if deleted."""
    surplus = sorted(set(names) - list_files_to_publish(snapshot.manifest))
    # This comes first, so that rows which moved to another period are never in both.
    snapshot.storage.delete(surplus)
    published: dict[str, PublishedFile | None] = dict.fromkeys(surplus)
    for contents in _encode_files(snapshot, set(names) - set(surplus)):
        versions = snapshot.storage.put_many(contents)
        published |= {name: PublishedFile(compute_checksum(contents[name]), versions[name]) for name in contents}
        report_progress("Writing counts", len(published) / len(names))
    return published


def _encode_files(snapshot: Snapshot, names: Collection[str]) -> Iterator[Mapping[str, bytes]]:
    """The files' contents, a pack's worth at a time."""
    manifest = snapshot.manifest
    for table, folder, encode in (("cells", COUNTS_FOLDER, _encode_counts), (GATES_TABLE, GATES_FOLDER, _encode_gates)):
        due = [period for period in sorted(manifest.packs.get(table, ())) if name_period_file(folder, period) in names]
        for periods in manifest.group_by_pack(table, due).values():
            try:
                (rows,) = snapshot.read_periods(table, periods)
            except DamagedStoreError as error:  # The copies may be all that is left of it, so they stay.
                warn(str(error))
                continue
            yield {name_period_file(folder, name): content for name, content in encode(manifest, rows, periods).items()}
    if VERDICTS_FILE in names:
        yield {VERDICTS_FILE: snapshot.read_record(VERDICTS, bytes) or b""}


def _encode_counts(manifest: Manifest, cells: pl.DataFrame, _periods: Sequence[str]) -> dict[str, bytes]:
    with suppress_messages():  # The run that counted the labels has remarked on them.
        counts = build_plain_counts(cells, manifest, infer_store_label_rule(manifest))
    return {format_period(rows[PERIOD][0]): encode_parquet(rows) for rows in counts.partition_by(PERIOD)}


def _encode_gates(_manifest: Manifest, verdicts: pl.DataFrame, periods: Sequence[str]) -> dict[str, bytes]:
    return {period: encode_parquet(verdicts.filter(is_in_periods([period]))) for period in periods}
