"""Whatever happens to the files, the job and the store, it equals a fresh count of everything that it should hold.

With FOURFOLD_THOROUGH=1 there are many more histories, and longer ones.
"""

import os
import shutil
import tempfile
from copy import deepcopy
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from random import Random

import polars as pl
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule, run_state_machine_as_test

import fourfold as ff
from tests.jobs.bucket_project import BucketProject
from tests.jobs.project import LABELS, Project, count_cells, day, read_cells

# The rows that a file has in each of some days.
SIZES = st.dictionaries(st.integers(1, 3), st.sampled_from([1, 3, 25, 60]), min_size=1, max_size=2)
PICKS = st.integers(0, 5)
FOLDERS = st.sampled_from(["region=eu", "region=us"])
# What a partial restore does with each part of a store: it leaves it, copies the backup over it, or replaces it.
PARTS = ("fourfold-store.json", "manifests/", "tallies/", "counts/", "history.jsonl")
MIXES = st.fixed_dictionaries(dict.fromkeys(PARTS, st.sampled_from(["leave", "copy over", "replace"])))
has_files = precondition(lambda self: self.model.files)


def choose(names, pick):
    return sorted(names)[pick % len(names)]


def list_days(rows):
    return {row["ts"].date() for row in rows}


def find_latest_manifest(files):
    return max(name for name in files if name.startswith("manifests/0"))


def mix_stores(current, backup, mix):
    files = dict(current)
    for part, how in mix.items():
        if how == "replace":
            files = {name: content for name, content in files.items() if not name.startswith(part)}
        if how != "leave":
            files |= {name: content for name, content in backup.items() if name.startswith(part)}
    return files


@dataclass
class Model:
    """What the store should hold. `expired` rows are as they were counted, less any key that was dropped since."""

    is_late: bool
    has_key: bool = True
    files: dict = field(default_factory=dict)
    expired: list = field(default_factory=list)
    # The labels that each label file brought, in the order in which they came.
    deliveries: dict = field(default_factory=dict)

    def count_as_now(self, rows):
        labels = {key: label for each in self.deliveries.values() for key, label in each.items()}
        if self.is_late:
            rows = [row | {"label": labels.get(row["id"])} for row in rows]
        return rows if self.has_key else [row | {"country": None} for row in rows]

    def list_live_rows(self):
        return [row for rows in self.files.values() for row in rows]

    def count_cells(self):
        return count_cells(self.count_as_now(self.list_live_rows()) + self.expired)

    def drop_expired(self, days):
        self.expired = [row for row in self.expired if row["ts"].date() not in days]


class History(RuleBasedStateMachine):
    def __init__(self, make_project):
        super().__init__()
        self.project = make_project(Path(tempfile.mkdtemp()))
        self.names = count()
        self.label_files = []
        self.is_run_due = False
        self.has_shrunk = False
        self.may_have_replaced_counts = False

    @initialize(is_late=st.booleans(), has_key=st.booleans(), sizes=SIZES)
    def start(self, is_late, has_key, sizes):
        (self.project.folder / "labels").mkdir()
        self.adopt(Model(is_late, has_key))
        self.add("region=eu", sizes, "parquet")
        self.back_up()

    def teardown(self):
        try:
            if hasattr(self, "backup"):
                self.check_if_due()
                assert self.project.is_sound()
        finally:
            shutil.rmtree(self.project.folder)

    def adopt(self, model):
        self.model = model
        tail = LABELS + 'order_by = "at"\n' if model.is_late else ""
        self.project.write_job(tail, by=["country"] if model.has_key else None)

    def write(self, name, rows):
        self.model.files[name] = self.project.write(name, rows, without=["label"] if self.model.is_late else [])
        self.is_run_due = True

    def write_other_rows(self, name, rows):
        # New rows beside expired ones could be either, so this is where the operator has a say.
        new_days = list_days(rows) - list_days(self.model.files.get(name, []))
        ambiguous_days = new_days & list_days(self.model.expired)
        if list_days(rows) & list_days(self.model.expired):
            self.check_if_due()
        self.write(name, rows)
        if list_days(rows) & list_days(self.model.expired):
            self.check(append=ambiguous_days)

    def make_rows(self, sizes):
        return [row for number, size in sizes.items() for row in self.project.make_rows(number, size)]

    def read_stored_cells(self, model):
        try:
            table = ff.evaluate(self.project.store, by=["period", "country"] if model.has_key else "period")
        except ff.FourfoldError as error:
            if "holds no periods" in str(error):
                return {}
            raise
        return read_cells(table if model.has_key else table.with_columns(country=None))

    def run_job(self, **options):
        try:
            self.project.run(**options)
        except ff.FourfoldError as error:
            if "The log is empty" not in str(error) or self.model.count_cells():
                raise

    def check(self, **options):
        self.run_job(**options)
        self.check_store()

    def check_store(self):
        self.is_run_due = False
        self.has_shrunk = False
        assert self.read_stored_cells(self.model) == self.model.count_cells()
        tables = self.project.read_published_tables()
        tables = tables if self.model.has_key else [table.with_columns(country=None) for table in tables]
        assert (read_cells(pl.concat(tables)) if tables else {}) == self.model.count_cells()

    def check_if_due(self):
        if self.is_run_due:
            self.check()

    # What happens to the log.

    @rule(folder=FOLDERS, sizes=SIZES, suffix=st.sampled_from(["parquet", "csv"]))
    def add(self, folder, sizes, suffix):
        self.write_other_rows(f"{folder}/{next(self.names)}.{suffix}", self.make_rows(sizes))

    @has_files
    @rule(pick=PICKS, sizes=SIZES)
    def rewrite(self, pick, sizes):
        if self.has_shrunk:  # To a run that never saw a compaction's output, its inputs have simply expired.
            self.check_if_due()
        self.write_other_rows(choose(self.model.files, pick), self.make_rows(sizes))
        self.has_shrunk = self.is_run_due

    @has_files
    @rule(pick=PICKS, in_place=st.booleans())
    def compact(self, pick, in_place):
        if self.has_shrunk:
            self.check_if_due()
        files = self.model.files
        folder = choose({name.partition("/")[0] for name in files}, pick)
        names = sorted(name for name in files if name.startswith(folder))[:3]
        rows = [row for name in names for row in files.pop(name)]
        self.project.remove(*names)
        self.write(names[0] if in_place else f"{folder}/{next(self.names)}.parquet", rows)
        self.has_shrunk = self.may_have_replaced_counts = True

    @has_files
    @rule(pick=PICKS)
    def expire(self, pick):
        self.check_if_due()
        name = choose(self.model.files, pick)
        self.model.expired += self.model.count_as_now(self.model.files.pop(name))
        self.project.remove(name)
        self.check()

    @precondition(lambda self: self.model.is_late and self.model.count_cells())
    @rule(seed=st.integers(0, 99), expires_oldest=st.booleans())
    def deliver_labels(self, seed, expires_oldest):
        random = Random(seed)
        if expires_oldest and self.label_files:
            self.check_if_due()
            self.project.remove(self.label_files.pop(0), under="labels")
        rows = self.model.list_live_rows() + self.model.expired
        labels = {row["id"]: random.random() < 0.5 for row in random.sample(rows, (len(rows) + 1) // 2)}
        moment = next(self.names)
        self.label_files.append(f"{moment}.{random.choice(['csv', 'parquet'])}")
        self.project.write_labels(self.label_files[-1], labels, at=moment)
        self.model.deliveries[self.label_files[-1]] = labels
        self.is_run_due = True

    @has_files
    @rule(pick=PICKS, folder=FOLDERS, runs_between=st.booleans())
    def duplicate_and_take_out(self, pick, folder, runs_between):
        self.check_if_due()
        rows = self.model.files[choose(self.model.files, pick)]
        name = f"{folder}/{next(self.names)}.parquet"
        self.write_other_rows(name, rows)
        self.check_if_due()
        self.project.remove(name)
        self.model.expired += self.model.count_as_now(self.model.files.pop(name))
        if runs_between:
            self.check()
        self.recount_days(list_days(rows))

    # What the operator does.

    @rule(rebuild=st.booleans())
    def run(self, rebuild):
        self.check(rebuild=rebuild)

    @rule(number=st.integers(1, 3), is_undone=st.booleans())
    def recount(self, number, is_undone):
        is_undone = is_undone and not self.may_have_replaced_counts
        expired = self.model.expired
        self.recount_days({day(number)})
        if is_undone:
            self.model.expired = expired
            self.check(append=day(number))

    def recount_days(self, days):
        self.model.drop_expired(days)
        self.may_have_replaced_counts = True
        self.check(recount=days)

    @has_files
    @rule()
    def add_or_drop_the_key(self):
        if self.has_shrunk:  # Counts under other keys cannot show that a compaction kept the rows.
            self.check_if_due()
        expired = [row | {"country": None} for row in self.model.expired]
        self.adopt(replace(self.model, has_key=not self.model.has_key, expired=expired))
        self.check(rebuild=True)

    @rule()
    def back_up(self):
        self.check_if_due()
        self.backup = self.project.read_store_files()
        self.backed_up_model = deepcopy(self.model)

    def plan_restore(self):
        """The model after a run on the backup, and the days that the operator recounts since they are unclear."""
        old, files = self.backed_up_model, self.model.files
        gone = [row for name, rows in old.files.items() if name not in files for row in rows]
        expired = old.expired + old.count_as_now(gone)
        new_rows = [row for name, rows in files.items() if rows != old.files.get(name) for row in rows]
        unclear_days = list_days(new_rows) & list_days(expired)
        deliveries = old.deliveries | {name: self.model.deliveries[name] for name in self.label_files}
        model = replace(old, files=files, expired=expired, deliveries=deliveries)
        model.drop_expired(unclear_days)
        return model, unclear_days

    @rule()
    def restore(self):
        """The log stays as it is today, and the job goes back with the store."""
        self.check_if_due()
        self.project.replace_store_files(self.backup)
        assert self.read_stored_cells(self.backed_up_model) == self.backed_up_model.count_cells()
        model, unclear_days = self.plan_restore()
        self.adopt(model)
        self.recount_days(unclear_days)

    @rule(mix=MIXES)
    def restore_in_part(self, mix):
        """A run leaves the mixture untouched, or else ends as it would on the store whose manifest that has."""
        self.check_if_due()
        current, model_before = self.project.read_store_files(), self.model
        mixed = mix_stores(current, self.backup, mix)
        self.project.replace_store_files(mixed)
        model, unclear_days = model_before, ()
        if find_latest_manifest(mixed) != find_latest_manifest(current):
            model, unclear_days = self.plan_restore()
        self.adopt(model)
        try:
            self.run_job(recount=unclear_days)
        except ff.FourfoldError as error:
            assert "verify" in str(error)
            assert self.project.read_store_files() == mixed
            self.project.replace_store_files(current)
            self.adopt(model_before)
        self.may_have_replaced_counts = True
        self.check_store()


def take_every_step(history):
    """A few random histories may miss some."""
    history.start(is_late=True, has_key=False, sizes={1: 25, 2: 25})
    history.add("region=us", {2: 25, 3: 3}, "csv")
    history.deliver_labels(seed=0, expires_oldest=False)
    history.restore_in_part({"manifests/": "replace"})
    history.expire(0)
    history.recount(2, is_undone=True)
    history.add_or_drop_the_key()
    history.duplicate_and_take_out(0, "region=us", runs_between=False)
    history.rewrite(0, {3: 25})
    history.compact(0, in_place=False)
    history.restore()
    history.teardown()


def check_histories(make_project, examples):
    take_every_step(History(make_project))
    steps, phases = 10, settings.default.phases
    if os.environ.get("FOURFOLD_THOROUGH"):
        examples, steps, phases = 100, 20, [Phase.generate]
    limits = settings(settings.default, max_examples=examples, stateful_step_count=steps, phases=phases)
    run_state_machine_as_test(lambda: History(make_project), settings=limits)


def test_any_history_in_a_folder():
    check_histories(Project, examples=6)


def test_any_history_in_a_bucket(minio_bucket):
    check_histories(lambda folder: BucketProject(folder, minio_bucket, prefix=folder.name), examples=2)
