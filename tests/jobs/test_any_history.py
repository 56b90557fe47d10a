"""Whatever happens to the files, the store equals a fresh count of everything that it should hold."""

import shutil
import tempfile
from itertools import count
from pathlib import Path
from random import Random

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

from tests.jobs.project import LABELS, Project

# The rows that a file has in each of some days.
SIZES = st.dictionaries(st.integers(1, 3), st.sampled_from([1, 3, 25, 60]), min_size=1, max_size=2)
FOLDERS = st.sampled_from(["region=eu", "region=us"])
has_files = precondition(lambda self: self.files)


def list_days(rows):
    return {row["ts"].date() for row in rows}


class History(RuleBasedStateMachine):
    """`expired` rows have the labels that they had when their file went."""

    @initialize(is_late=st.booleans(), sizes=SIZES)
    def start(self, is_late, sizes):
        self.project = Project(Path(tempfile.mkdtemp()), LABELS + 'order_by = "at"\n' if is_late else "")
        (self.project.folder / "labels").mkdir()
        self.is_late = is_late
        self.names = count()
        self.files = {}
        self.expired = []
        self.labels = {}
        self.label_files = []
        self.is_run_due = False
        self.has_shrunk = False
        self.add("region=eu", sizes, "parquet")

    def teardown(self):
        if hasattr(self, "project"):
            self.check_if_due()
            shutil.rmtree(self.project.folder)

    def apply_labels(self, rows):
        return [row | {"label": self.labels.get(row["id"])} for row in rows] if self.is_late else rows

    def write(self, name, rows):
        self.files[name] = self.project.write(name, rows, without=["label"] if self.is_late else [])
        self.is_run_due = True

    def write_new_rows(self, name, sizes):
        rows = [row for number, size in sizes.items() for row in self.project.make_rows(number, size)]
        # New rows beside expired ones could be either, so this is where the operator has a say.
        ambiguous_days = list_days(rows) & list_days(self.expired)
        if ambiguous_days:
            self.check_if_due()
        self.write(name, rows)
        if ambiguous_days:
            self.check(append=ambiguous_days)

    def check(self, **options):
        self.project.run(**options)
        self.is_run_due = False
        self.has_shrunk = False
        live = [row for rows in self.files.values() for row in rows]
        assert self.project.holds(self.apply_labels(live) + self.expired)

    def check_if_due(self):
        if self.is_run_due:
            self.check()

    @rule(folder=FOLDERS, sizes=SIZES, suffix=st.sampled_from(["parquet", "csv"]))
    def add(self, folder, sizes, suffix):
        self.write_new_rows(f"{folder}/{next(self.names)}.{suffix}", sizes)

    @has_files
    @rule(data=st.data(), sizes=SIZES)
    def rewrite(self, data, sizes):
        self.write_new_rows(data.draw(st.sampled_from(sorted(self.files))), sizes)
        self.has_shrunk = self.is_run_due

    @has_files
    @rule(data=st.data(), in_place=st.booleans())
    def compact(self, data, in_place):
        if self.has_shrunk:
            self.check_if_due()
        folder = data.draw(st.sampled_from(sorted({name.partition("/")[0] for name in self.files})))
        names = sorted(name for name in self.files if name.startswith(folder))[:3]
        rows = [row for name in names for row in self.files.pop(name)]
        self.project.remove(*names)
        self.write(names[0] if in_place else f"{folder}/{next(self.names)}.parquet", rows)
        self.has_shrunk = True

    @has_files
    @rule(data=st.data())
    def expire(self, data):
        self.check_if_due()
        name = data.draw(st.sampled_from(sorted(self.files)))
        self.expired += self.apply_labels(self.files.pop(name))
        self.project.remove(name)
        self.check()

    @precondition(lambda self: self.is_late)
    @rule(seed=st.integers(0, 99), expires_oldest=st.booleans())
    def deliver_labels(self, seed, expires_oldest):
        random = Random(seed)
        if expires_oldest and self.label_files:
            self.check_if_due()
            self.project.remove(self.label_files.pop(0), under="labels")
        rows = [row for rows in (*self.files.values(), self.expired) for row in rows]
        labels = {row["id"]: random.random() < 0.5 for row in random.sample(rows, (len(rows) + 1) // 2)}
        moment = next(self.names)
        self.label_files.append(f"{moment}.{random.choice(['csv', 'parquet'])}")
        self.project.write_labels(self.label_files[-1], labels, at=moment)
        self.labels |= labels
        self.is_run_due = True

    @rule(rebuild=st.booleans())
    def run(self, rebuild):
        self.check(rebuild=rebuild)


TestHistory = History.TestCase
TestHistory.settings = settings(settings.default, max_examples=10, stateful_step_count=10)
