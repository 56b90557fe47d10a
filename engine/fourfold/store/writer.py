"""Changing a store, in a folder or a bucket, so that a crash or a second run at any moment leaves it whole.

A run writes its files under names of its own, and then creates the manifest with the next number, unless that exists.
This is the commit: of two runs, one wins, and the other has changed nothing. A second commit ends the run, and records
its history and the published files. Only then is anything deleted.
"""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from fourfold.errors import FourfoldError, StoreBusyError
from fourfold.notes import warn
from fourfold.phrases import format_values
from fourfold.store.damage import DamagedStoreError, encode_checked_json
from fourfold.store.draft import Draft
from fourfold.store.file_reader import FileReader
from fourfold.store.format_1 import NOTIFIED_FILE
from fourfold.store.generations import (
    NoStoreError,
    encode_marker,
    has_newer_generation,
    list_generations,
    read_manifest,
    read_marker,
)
from fourfold.store.inspection import ROLLED_BACK_ADVICE, find_later_files, is_rolled_back, list_store
from fourfold.store.layout import (
    HISTORY,
    HISTORY_FILE,
    MANIFESTS_FOLDER,
    MARKER,
    locate_in_tallies,
    name_manifest,
)
from fourfold.store.manifest import FORMAT, Manifest, PublishedFile, encode_manifest
from fourfold.store.preparation import check_adds_up, find_sound_manifest, prepare_draft
from fourfold.store.publishing import publish
from fourfold.store.reader import Snapshot
from fourfold.store.retention import has_other_counts, list_garbage, retire_files
from fourfold.store.run_records import HistoryEntry, encode_history_entry, read_history_lines
from fourfold.store.run_state import Notified, Progress, encode_notified, encode_progress
from fourfold.store.storage import Storage


def has_store(storage: Storage) -> bool:
    """Whether there is a store, even a damaged one. A newer format, or a folder of other things, is refused."""
    try:
        read_marker(storage)
    except DamagedStoreError:
        pass
    except NoStoreError:
        names = sorted(storage.list_files("").keys() - {"lost+found", MANIFESTS_FOLDER})
        names = [name for name in names if not name.startswith(".")]
        if names and MARKER not in names:  # Another run may have made the store since the first look.
            raise FourfoldError(
                f"{storage.location} is no store: it holds {format_values(names, 3)} but no {MARKER}. Name a new or "
                "empty folder as the job's store.",
                option="store",
                file=storage.location,
            ) from None
        return bool(names)
    return True


@contextmanager
def open_writer(storage: Storage, *, is_new: bool = False, repairs: bool = False) -> Iterator["StoreWriter"]:
    """Take a store for one run. `is_new` is the opposite of what `has_store` said."""
    with storage.begin_writing():
        if is_new:
            storage.put_if_absent(MARKER, encode_marker(0))
        yield StoreWriter(storage, repairs=repairs)


class StoreWriter:
    """One run's changes to a store: `drafting`, and then `finish`, even if that has failed.

    A store that does not add up is refused, unless `repairs` is set. A dry run makes a writer without `open_writer`,
    and calls only `start_dry_run`.

    Attributes:
        snapshot: The latest generation that this run knows of.
    """

    def __init__(self, storage: Storage, *, repairs: bool = False, is_new_in_dry_run: bool = False) -> None:
        self._storage = storage
        self._repairs = repairs
        # Whether the latest manifest is damaged or lost. Then nothing is written until a rebuild has committed.
        self._lacks_latest_manifest = False
        self.snapshot = Snapshot(Manifest() if is_new_in_dry_run else self._read_manifest(), FileReader(storage))
        self._listing = list_store(storage)
        self._next_generation = self.snapshot.manifest.generation + 1
        self._generations: list[int] = []
        self._published: dict[str, PublishedFile | None] = {}
        self._released: set[str] = set()
        if is_rolled_back(storage, self.snapshot.manifest, self._listing):
            raise FourfoldError(f"The store {storage.location} does not add up. {ROLLED_BACK_ADVICE}", option="store")
        if repairs:
            self._skip_lost_generations()
        else:
            with self.blaming_other_runs():
                check_adds_up(self.snapshot, self._listing)

    def _read_manifest(self) -> Manifest:
        try:
            return read_manifest(self._storage)
        except DamagedStoreError as error:
            if not self._repairs:
                raise
            self._lacks_latest_manifest = True
            return find_sound_manifest(self._storage, error)

    def _skip_lost_generations(self) -> None:
        """A rebuild's number is above all that were used, so that the files of those generations stay apart."""
        manifest = self.snapshot.manifest
        if find_later_files(manifest, self._listing):
            if not self._lacks_latest_manifest and has_newer_generation(self._storage, manifest.generation):
                raise self._busy_error()
            self._lacks_latest_manifest = True
            warn(
                "The store has files from later runs than its manifest. What those runs counted is counted again as "
                "far as the log still holds it."
            )
        if self._lacks_latest_manifest:
            used = [manifest.generation, self._listing.latest_generation, *list_generations(self._storage)]
            with suppress(DamagedStoreError):
                used.append(read_marker(self._storage)["generation"])
            self._next_generation = max(used) + 1

    @contextmanager
    def blaming_other_runs(self) -> Iterator[None]:
        """An error in the block may be due to a run that has committed meanwhile. If one has, this run has lost."""
        try:
            yield
        except FourfoldError as error:
            if not isinstance(error, StoreBusyError) and has_newer_generation(self._storage, self._next_generation - 1):
                raise self._busy_error() from error
            raise

    def start_dry_run(self) -> Draft:
        """A draft that stays in memory."""
        draft = Draft(self.snapshot, self._next_generation, is_dry_run=True)
        prepare_draft(draft, self._listing, repairs=self._repairs)
        return draft

    @contextmanager
    def drafting(self) -> Iterator[Draft]:
        """Commit the block's draft, or raise `StoreBusyError`. Then bring the published files up to date."""
        draft = Draft(self.snapshot, self._next_generation)
        try:
            with self.blaming_other_runs():
                prepare_draft(draft, self._listing, repairs=self._repairs)
                yield draft
                if has_other_counts(draft.base.manifest, draft.manifest) or draft.base.manifest.format == 1:
                    draft.merge_packs()
        except BaseException:
            self._discard(draft)
            raise
        if not self._try_to_commit(draft):
            raise self._busy_error()
        self._lacks_latest_manifest = False
        marked = [name for name, file in self.snapshot.manifest.published.items() if file is None]
        self._published = publish(self.snapshot, marked)

    def _discard(self, draft: Draft) -> None:
        """Delete the files of a draft that is not to be committed. This gives a full disk its space back."""
        with suppress(FourfoldError):
            self._storage.delete([locate_in_tallies(name) for name in draft.written_files])
        draft.written_files.clear()

    def finish(
        self, entry: HistoryEntry | None = None, progress: Progress | None = None, notified: Notified | None = None
    ) -> None:
        """Record how a run ended. If another run has committed since this one did, the record follows that one's."""
        line = b"" if entry is None else encode_history_entry(entry)
        state = {}
        if progress is not None:
            state["progress"] = encode_progress(progress)
        if notified is not None:
            state["notified"] = encode_notified(notified)
        if self._lacks_latest_manifest:
            return
        if self.snapshot.manifest.format == 1:
            self._finish_in_format_1(line, state)
            return
        history = self._try_to_finish(line, state)
        while history is None:
            self._follow_other_run()
            # The last try may have been committed, and overtaken at once.
            history = self._try_to_finish(b"" if line in read_history_lines(self.snapshot) else line, state)
        manifest = self.snapshot.manifest
        self._storage.put_many({MARKER: encode_marker(manifest.generation), HISTORY_FILE: history})
        # Keys that may not delete, or a bucket that locks its objects, cost space and nothing else.
        try:
            self._storage.delete(list_garbage(manifest, self._released, self._listing.tallies, self._generations))
        except FourfoldError as error:
            warn(f"The store's outdated files could not be deleted. {error}")

    def _try_to_finish(self, line: bytes, state: Mapping[str, Any]) -> bytes | None:
        """Returns the whole history, or None if another run has taken the next generation."""
        draft = Draft(self.snapshot, self._next_generation)
        history = read_history_lines(self.snapshot)
        if line:
            history += line
            draft.write_record(HISTORY, history)
        published = {**draft.manifest.published, **self._published}
        deleted = {name for name, file in self._published.items() if file is None}
        draft.update(published={name: file for name, file in published.items() if name not in deleted}, **state)
        return history if self._try_to_commit(draft) else None

    def _follow_other_run(self) -> None:
        self.snapshot = Snapshot(read_manifest(self._storage), self.snapshot.reader)
        self._next_generation = self.snapshot.manifest.generation + 1
        # This run's copies may have overwritten that run's newer ones.
        self._published = publish(self.snapshot, self._published.keys())

    def _finish_in_format_1(self, line: bytes, state: Mapping[str, Any]) -> None:
        """A run that fails before its commit does not upgrade the store."""
        contents = {HISTORY_FILE: (self._storage.get(HISTORY_FILE) or b"") + line} if line else {}
        if "notified" in state:
            contents[NOTIFIED_FILE] = json.dumps(state["notified"]).encode()
        self._storage.put_many(contents)

    def _try_to_commit(self, draft: Draft) -> bool:
        base = draft.base.manifest
        try:
            draft.flush()
            if base.format == 1:
                self._keep_out_older_releases()
        except BaseException:
            self._discard(draft)
            raise
        manifest = retire_files(base, draft.manifest, draft.damaged_files)
        written_files, draft.written_files = draft.written_files, []  # From here on, a manifest may name them.
        if not self._storage.put_if_absent(name_manifest(manifest.generation), encode_manifest(manifest)):
            draft.written_files = written_files
            self._discard(draft)
            return False
        # A number is free again once its manifest has been deleted, so a run that was very slow can take it.
        self._generations = list_generations(self._storage)
        if self._generations[-1] > manifest.generation:
            return False
        self._released |= {*base.files, *base.retired, *written_files} - draft.damaged_files
        self.snapshot = Snapshot(manifest, self.snapshot.reader)
        self._next_generation = manifest.generation + 1
        return True

    def _keep_out_older_releases(self) -> None:
        """They would not see the new manifest, and would delete its files. The marker stays the manifest until then."""
        fields = {name: value for name, value in read_marker(self._storage).items() if name != "checksum"}
        self._storage.put_many({MARKER: encode_checked_json(fields | {"format": FORMAT})})

    def _busy_error(self) -> StoreBusyError:
        location = self._storage.location
        message = f"Another run has changed the store {location} since this one began. Try again when it has finished."
        return StoreBusyError(message, file=location)
