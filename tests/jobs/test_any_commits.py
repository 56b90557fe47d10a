"""Whatever is committed to a Delta or an Iceberg table, and whenever the job runs, its stores hold what they should.

With deletes = "correction" that is the table, as its own library reads it. With "retention" it is also the rows that
plain deletes have taken, unless a restore has gone back to before them. With FOURFOLD_THOROUGH=1 there are many more
histories, and longer ones.
"""

import os
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule, run_state_machine_as_test

from tests.jobs.lakes import LAKES, on_days
from tests.jobs.project import Project, count_cells, day

DAYS = st.integers(1, 3)
SIZES = st.dictionaries(DAYS, st.sampled_from([1, 4, 25]), min_size=1)
# With the second, a run for one day skips the files of the others.
PERIODS = st.sampled_from(["ts:day", "day"])
PICKS = st.integers(0, 50)
SHARES = st.sampled_from([0.05, 0.5, 0.95])
has_rows = precondition(lambda self: self.rows)


class State(NamedTuple):
    """The table after a step, and the rows that the step deleted if it was a plain delete."""

    version: int
    files: set
    expired: list


class Commits(RuleBasedStateMachine):
    def __init__(self, make_lake):
        super().__init__()
        self.make_lake = make_lake
        self.home = Path(tempfile.mkdtemp())
        self.corrected, self.retained = (Project(self.home / name) for name in ("corrected", "retained"))
        self.states, self.rows, self.seen_ids, self.keys = [], [], set(), {}

    @initialize(partition_by=st.sampled_from([("day",), ("day",), ("day", "country"), ()]), period=PERIODS, sizes=SIZES)
    def start(self, partition_by, period, sizes):
        self.lake = self.make_lake(self.home / "lake", partition_by)
        self.write_jobs(period=period)
        self.append(sizes)
        self.run()

    def write_jobs(self, **keys):
        self.keys |= keys
        self.corrected.write_job(log=str(self.lake.folder), deletes="correction", **self.keys)
        self.retained.write_job(log=str(self.lake.folder), deletes="retention", **self.keys)

    def make_rows(self, sizes):
        # Rows that are appended, deleted and loaded again between two runs count once, which the model does not know.
        if any(row["id"] not in self.seen_ids for state in self.states for row in state.expired):
            self.run()
        return [row for number, size in sizes.items() for row in self.corrected.make_rows(number, size)]

    def pick_ids(self, share):
        ids = sorted(row["id"] for row in self.rows)
        return ids[: max(1, int(share * len(ids)))]

    def record(self, *, is_delete=False):
        before, self.rows = self.rows, self.lake.read()
        files = self.lake.list_files()
        ids = {row["id"] for row in self.rows}
        is_plain = is_delete and files < self.states[-1].files
        expired = [row for row in before if row["id"] not in ids] if is_plain else []
        self.states.append(State(self.lake.version, files, expired))

    @rule(sizes=SIZES)
    def append(self, sizes):
        self.lake.append(self.make_rows(sizes))
        self.record()

    def delete(self, where):
        self.lake.delete(where)
        self.record(is_delete=True)

    @rule(number=DAYS)
    def delete_a_day(self, number):
        self.delete(on_days(number))

    @has_rows
    @rule(share=SHARES)
    def delete_rows(self, share):
        self.delete(f"id <= {self.pick_ids(share)[-1]}")

    @has_rows
    @rule(share=SHARES)
    def mask_rows(self, share):
        self.lake.mask(self.pick_ids(share))
        self.record()

    @has_rows
    @rule(share=SHARES, number=DAYS)
    def update_the_day(self, share, number):
        self.lake.move_to_day(f"id <= {self.pick_ids(share)[-1]}", number)
        self.record()

    @has_rows
    @rule(share=SHARES, sizes=SIZES)
    def merge(self, share, sizes):
        ids = self.pick_ids(share)
        changed = [row | {"label": not row["label"]} for row in self.rows if row["id"] in ids]
        self.lake.merge(changed + self.make_rows(sizes))
        self.record()

    @has_rows
    @rule(share=SHARES, sizes=SIZES | st.just({}))
    def merge_and_delete_the_day(self, share, sizes):
        """No run sees the files that the merge writes. Single steps would seldom fall in this order."""
        first = min(self.rows, key=lambda row: row["id"])
        self.merge(share, sizes)
        self.delete(f"day = '{first['day']}'")

    @rule(sizes=SIZES | st.just({}))
    def overwrite(self, sizes):
        self.lake.overwrite(self.make_rows(sizes))
        self.record()

    @rule(number=DAYS, size=st.sampled_from([0, 3, 25]))
    def overwrite_a_day(self, number, size):
        self.lake.overwrite(self.make_rows({number: size}), on_days(number))
        self.record()

    @rule()
    def compact(self):
        self.lake.compact()
        self.record()

    @rule(pick=PICKS)
    def restore(self, pick):
        version = self.states[pick % len(self.states)].version
        if version == self.lake.version:
            return
        self.lake.restore(version)
        self.record()
        *earlier, now = self.states
        target = max(index for index, state in enumerate(earlier) if state.files == now.files)
        for state in earlier[target + 1 :]:
            state.expired.clear()

    @rule(number=DAYS)
    def run_for_one_day(self, number):
        for project in (self.corrected, self.retained):
            project.run(since=day(number), until=day(number))

    @rule(by=st.sampled_from([["country"], ["country", "id"]]))
    def change_the_job(self, by):
        self.write_jobs(by=by)
        self.run(rebuild=True)

    @rule(rebuild=st.booleans())
    def run(self, rebuild=False):
        expired = [row for state in self.states for row in state.expired]
        self.seen_ids = {row["id"] for row in self.rows + expired}
        for project, rows in ((self.corrected, self.rows), (self.retained, self.rows + expired)):
            outcome = project.run(rebuild=rebuild)
            assert (project.read_stored_cells() if outcome.periods else {}) == count_cells(rows)

    def teardown(self):
        try:
            if self.states:
                self.run()
                assert self.corrected.is_sound() and self.retained.is_sound()
        finally:
            shutil.rmtree(self.home)


@pytest.mark.parametrize("kind", LAKES)
def test_any_commits(kind):
    examples, steps, phases = 3, 8, settings.default.phases
    if os.environ.get("FOURFOLD_THOROUGH"):
        examples, steps, phases = 100, 25, [Phase.generate]
    limits = settings(settings.default, max_examples=examples, stateful_step_count=steps, phases=phases)
    run_state_machine_as_test(lambda: Commits(LAKES[kind]), settings=limits)
