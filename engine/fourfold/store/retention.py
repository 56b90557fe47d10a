"""What a store keeps of its earlier generations, and so what a run may delete.

It keeps whole the generation before each of the last few changes of counts, and the one before the current.
"""

from collections.abc import Collection, Iterable
from dataclasses import replace

from fourfold.store.format_1 import NOTIFIED_FILE, PROGRESS_FILE
from fourfold.store.layout import (
    GATES_TABLE,
    HISTORY,
    VERDICTS,
    locate_in_tallies,
    name_manifest,
    parse_file_generation,
)
from fourfold.store.manifest import Manifest, RetiredFile

KEPT_GENERATIONS = 3


def has_other_counts(first: Manifest, second: Manifest) -> bool:
    """Whether two generations differ in more than their verdicts and their history."""
    return first.definition != second.definition or _list_count_files(first) != _list_count_files(second)


def _list_count_files(manifest: Manifest) -> set[object]:
    packs = {pair for table, files in manifest.packs.items() if table != GATES_TABLE for pair in files.items()}
    return packs | {name for record, name in manifest.records.items() if record not in (HISTORY, VERDICTS)}


def retire_files(base: Manifest, draft: Manifest, damaged_files: Collection[str]) -> Manifest:
    """The manifest to commit: it lists the files that it needs, and those that the generations it keeps need."""
    kept = list(draft.kept)
    if base.spec is not None and has_other_counts(base, draft):
        kept = [*kept, base.generation][-KEPT_GENERATIONS:]
    needed = draft.list_needed_files()
    retired = dict(base.retired)
    retired |= {name: RetiredFile(draft.files[name].checksum, draft.generation) for name in base.files.keys() - needed}

    def is_kept(name: str) -> bool:
        written = parse_file_generation(name) or 0
        return any(written <= generation < retired[name].generation for generation in (*kept, base.generation))

    return replace(
        draft,
        previous=base.generation,
        kept=tuple(kept),
        files={name: draft.files[name] for name in needed},
        retired={name: file for name, file in retired.items() if is_kept(name) and name not in damaged_files},
    )


def list_garbage(
    manifest: Manifest, released: Iterable[str], tallies: Iterable[str], generations: Iterable[int]
) -> list[str]:
    """The files that a run may delete, by their names in the store.

    Args:
        released: The files that the run's own commits have stopped keeping.
        tallies: What the folder of tallies held when the run began.
        generations: Those that have a manifest.
    """
    # A file that no manifest names is most likely a killed run's. In case it is not, it lasts as long as they do.
    oldest = min(manifest.kept, default=0)
    unknown = [name for name in tallies if 0 < (parse_file_generation(name) or 0) < oldest]
    names = {*released, *unknown} - manifest.files.keys() - manifest.retired.keys()
    outdated = [each for each in generations if each < manifest.previous and each not in manifest.kept]
    garbage = [*map(name_manifest, outdated), *(locate_in_tallies(name) for name in sorted(names))]
    return [*garbage, PROGRESS_FILE, NOTIFIED_FILE]
