"""The job key `unique`: an id counts once in its period, whatever becomes of the files that hold it."""

import json
import random
import tomllib

import polars as pl
import pytest
from sklearn import metrics

import fourfold as ff
from tests.jobs.project import LABELS, SCHEMA, Project, count_cells, read_cells
from tests.messages import collect_notes, collect_warnings

DAY = "2020-03-01"


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project", unique="id")


def change(rows, **values):
    return [row | values for row in rows]


def expire(project, *names):
    project.remove(*names)
    project.run()


def damage(project, pattern):
    paths = list((project.store / "tallies").glob(pattern))
    assert paths
    for path in paths:
        path.write_bytes(path.read_bytes()[:-9])


def refuses(project, match, **options):
    before = project.read_count_files()
    with pytest.raises(ff.FourfoldError, match=match):
        project.run(**options)
    assert project.read_count_files() == before
    return True


@pytest.mark.parametrize("engine", ["polars", "duckdb"])
def test_a_repeat_counts_once_within_a_file_across_files_and_across_runs(project, engine):
    project.write_job(unique="id", engine=engine)
    rows = project.make_rows(1, 60)
    project.write("a.parquet", rows[:30] + rows[:5])
    project.write("b.csv", rows[20:40])
    with collect_notes() as notes:
        project.run()
    assert project.holds(rows[:40])
    assert any("15 repeated rows in 2020-03-01" in text for text in notes)

    expire(project, "a.parquet")
    project.write("c.parquet", rows[:10] + rows[35:])
    assert project.run().changes.rows() == [(DAY, "appended", 40, 60)]
    assert project.holds(rows)


def test_an_id_counts_in_each_of_its_periods(project):
    rows = project.make_rows(1, 3, id=7, label=True, score=0.9, country="BR")
    once = [rows[0], rows[1] | {"ts": None}, *project.make_rows(2, 1, id=7), *project.make_rows(40, 1, id=7)]
    project.write("a.parquet", rows + once)
    project.run()
    assert project.holds(once)


def test_metrics_of_scores_are_those_of_the_rows_without_repeats(project):
    project.write_job(unique=["id", "country"], weight="w")
    rows = [row for row in project.make_rows(1, 150, country="BR") if row["label"] is not None and row["score"] > 0]
    rows += change(rows[:20], country="DE")
    frame = pl.DataFrame(rows, SCHEMA).with_columns(pl.col("score").round(2).clip(0.01, 0.99), w=pl.col("id") % 3 + 0.1)
    project.write("a.parquet", frame[:90])
    project.run()
    project.remove("a.parquet")
    project.write("b.parquet", frame[60:].cast({"score": pl.Float32, "w": pl.Float32, "label": pl.Int8}))
    project.run()
    found = ff.evaluate(project.store, metrics=["brier", "log_loss", "roc_auc"], approximate=True).row(0, named=True)
    expected = {"brier": metrics.brier_score_loss, "log_loss": metrics.log_loss, "roc_auc": metrics.roc_auc_score}
    for name, function in expected.items():
        assert found[name] == pytest.approx(function(frame["label"], frame["score"], sample_weight=frame["w"]))


def test_a_multiclass_job_with_counts(project):
    project.write_job(unique="id", by=None, score=["a", "b", "c"], count="n")
    lines = ["1,a,0.7,0.2,0.1,2", "2,b,0.5,0.3,0.2,1", "3,c,0.1,0.1,0.8,4"]

    def write(name, own):
        (project.folder / "logs" / name).write_text("ts,id,label,a,b,c,n\n" + "".join(f"{DAY},{x}\n" for x in own))

    write("1.csv", lines[:2])
    write("2.csv", lines)
    project.run()
    assert ff.evaluate(project.store, metrics=["accuracy"]).select("n", "accuracy").row(0) == (7, pytest.approx(6 / 7))
    write("3.csv", ["1,a,0.7,0.1,0.2,3"])
    assert refuses(project, "'1' has the count 2 in .*, but the count 3 in logs/3.csv")


@pytest.mark.parametrize(
    ("values", "phrase"),
    [
        ({"label": False}, "the label 'true' in .*, but the label 'false'"),
        ({"label": None}, "the label 'true' in .*, but the label null"),
        ({"score": 0.90001}, "the score 0.9 in .*, but the score 0.90001"),
        ({"score": None}, "the prediction 'true' in .*, but the prediction null"),
        ({"country": None}, r"country 'BR' in logs/1.parquet \(now gone\), but country null in logs/b.parquet"),
    ],
)
def test_a_repeat_that_differs_from_an_expired_row_is_an_error(project, values, phrase):
    rows = project.write_day(1, size=5)
    project.run()
    expire(project, "1.parquet")
    project.write("b.parquet", [rows[0], rows[2] | values, *project.make_rows(2)])
    assert refuses(project, f"1 id differ.* in {DAY}, '3' has {phrase}")


def test_repeats_that_differ_in_one_file_and_rows_with_no_id_are_errors(project):
    rows = project.write_day(1, size=5)
    project.run()
    project.write("b.parquet", change(rows[:1], id=9) + change(rows[:1], id=9, label=False))
    assert refuses(project, "'9' has the label 'false' in logs/b.parquet, but the label 'true' in logs/b.parquet")
    assert refuses(project, "'9' has the label", dry_run=True)
    project.write("b.parquet", change(rows[:1], id=None))
    assert refuses(project, r"finds none on 1 row of .*b\.parquet")
    project.write("b.parquet", rows, without=["id"])
    assert refuses(project, r"finds none on 5 rows of .*b\.parquet")


def test_the_filter_comes_first(project):
    project.write_job(unique="id", where="id IS NOT NULL AND country = 'BR'")
    rows = project.write_day(1, size=5)
    project.write("b.parquet", change(rows, id=None) + change(rows, country="DE"))
    project.run()
    assert project.holds(rows)


def test_a_duplicate_file_gets_no_warning_and_either_copy_can_go(project):
    rows = project.write("a.parquet", project.make_rows(1, 100))
    with collect_warnings() as warnings:
        project.run()
        project.write("b.parquet", rows)
        project.write("c.parquet", rows)
        project.run()
        expire(project, "a.parquet")
        expire(project, "c.parquet")
    assert project.holds(rows)
    assert all("overdue" in text for text in warnings)


def test_a_row_that_leaves_a_rewritten_file_still_counts_through_its_expired_copy(project):
    rows = project.make_rows(1, 30)
    project.write("a.parquet", rows[:20])
    project.run()
    project.write("b.parquet", rows[10:])
    project.run()
    expire(project, "b.parquet")
    project.write("a.parquet", rows[:5])
    project.run()
    assert project.holds(rows[:5] + rows[10:])


def test_other_ids_never_take_the_place_of_a_file_that_is_gone(project):
    rows = project.write_day(1, name="a.parquet")
    project.run()
    project.remove("a.parquet")
    rows += project.write_day(1, name="b.parquet")
    assert project.run_for_actions() == {DAY: "appended"}
    assert project.holds(rows)


def test_replace_lets_corrected_rows_in_and_keeps_other_expired_files(project):
    kept = project.write_day(1, name="a.parquet")
    wrong = project.write_day(1, name="b.parquet")
    project.run()
    project.remove("a.parquet", "b.parquet")
    corrected = project.write("c.parquet", change(wrong, label=False))
    assert refuses(project, f"100 ids differ.*replace.*{DAY}")
    project.run(replace=DAY)
    assert project.holds(kept + corrected)
    assert refuses(project, "100 ids differ", append=DAY)


def test_recount_append_and_forget(project):
    rows = project.make_rows(1, 30)
    project.write("a.parquet", rows[:20])
    project.write("b.parquet", rows[10:])
    project.run()
    expire(project, "a.parquet")
    before = project.read_store_files()
    assert project.run(recount=DAY, dry_run=True).changes.rows() == [(DAY, "recounted", 30, 20)]
    assert project.read_store_files() == before
    project.run(recount=DAY)
    assert project.holds(rows[10:])
    project.run(append=DAY)
    assert project.holds(rows)

    project.remove("b.parquet")
    project.run(forget=DAY)
    other = project.write("c.parquet", change(rows[:3], country="FR"))
    project.run()
    assert project.holds(other)


def test_a_late_label_reaches_a_row_whose_first_copy_has_expired(project):
    project.write_job(LABELS, unique="id", by=["country", "source"])
    rows = project.make_rows(1, 6, label=None)
    project.write("a.parquet", rows[:4], without=["label"])
    project.write("b.parquet", rows[2:], without=["label"])
    project.write_labels("1.parquet", {1: True}, source=["audit"])
    project.run()
    expire(project, "a.parquet")
    project.write_labels("2.parquet", {2: True, 3: False}, source=["user", "user"])
    project.run()
    rows[0]["label"], rows[2]["label"] = True, False
    assert project.holds(rows)


def test_a_repeat_keeps_the_label_of_an_expired_copy_once_the_label_file_is_gone(project):
    project.write_job(LABELS, unique="id")
    rows = project.write("a.parquet", project.make_rows(1, 1, label=True), without=["label"])
    project.write_labels("1.parquet", {1: True})
    project.run()
    project.remove("a.parquet")
    project.remove("1.parquet", under="labels")
    others = project.write("b.parquet", project.make_rows(2, 1, label=False), without=["label"])
    project.write_labels("2.parquet", {2: False})
    project.run()
    project.write("c.parquet", rows, without=["label"])
    project.run()
    assert project.holds(rows + others)


def test_repeats_must_get_their_label_by_the_same_id(project):
    project.write_job(LABELS, unique="request=id % 2")
    project.write("a.parquet", project.make_rows(1, 3, score=0.9, country="BR"), without=["label"])
    project.write_labels("1.parquet", {1: True, 3: False})
    with pytest.raises(ff.FourfoldError, match=r"'1' has the id of its label '1' .* the id of its label '3'"):
        project.run()


def test_repeats_must_agree_on_whether_they_can_turn_negative(project):
    project.write_job(LABELS + 'negative_after = "3d"\nnegative_where = "hour(ts) < 12"', unique="id")
    (row,) = project.make_rows(1, 1)
    project.write("a.parquet", [row | {"ts": row["ts"].replace(hour=hour)} for hour in (1, 23)], without=["label"])
    project.write_labels("1.parquet", {2: True})
    with pytest.raises(ff.FourfoldError, match=r"'1' has negative_where False .* but negative_where True"):
        project.run()


def test_what_cannot_work_is_refused(project):
    project.write("a.parquet", project.make_rows(1), without=["label"])
    project.write_labels("1.parquet", {1: True}, source=["audit"])
    project.write_job(LABELS, unique="id", where="source IS NULL")
    with pytest.raises(ff.FourfoldError, match="cannot read 'source' from the label files"):
        project.run()
    project.write_job(LABELS, unique="id", engine="spark")
    with pytest.raises(ff.FourfoldError, match="counts on one machine"):
        project.run()


def test_adding_changing_or_dropping_the_key_needs_the_rows(project):
    project.write_job()
    rows = project.write_day(1, size=5)
    project.write("b.parquet", rows[:2])
    project.run()
    assert not any(".ids." in name for name in project.read_store_files())
    for unique, counted in [("id,ts", rows), ("ts,id", rows), (None, rows + rows[:2]), ("id", rows)]:
        project.write_job(unique=unique)
        assert refuses(project, "unique was")
        project.run(rebuild=True)
        assert project.holds(counted)
    expire(project, "1.parquet")
    for unique in ("id,ts", None):
        project.write_job(unique=unique)
        assert refuses(project, "A change of unique needs the rows themselves", rebuild=True)


def test_ids_are_carried_over_to_a_changed_job(project):
    project.write_job(unique="id", by=["odd=id % 2"], threshold=0.3)
    rows = project.make_rows(1, 60)
    project.write("a.parquet", rows[:30] + rows[:3])
    project.write("b.parquet", rows[20:40])
    project.run()
    expire(project, "a.parquet")
    project.write_job(unique="id", threshold=0.5, bins=10)
    project.run(rebuild=True)
    assert project.holds(change(rows[:20], country=None) + rows[20:40])
    project.write("c.parquet", rows[10:])
    project.run()
    assert project.holds(change(rows[:10], country=None) + rows[10:])


@pytest.mark.parametrize("pattern", ["ledger.*", "*.cells.*"])
def test_the_stored_ids_repair_other_damage(project, pattern):
    rows = project.make_rows(1, 30)
    project.write("a.parquet", rows[:20])
    project.write("b.parquet", rows[10:])
    project.run()
    expire(project, "a.parquet")
    damage(project, pattern)
    assert not ff.verify(project.store)["repair"].str.contains("forget").any()
    project.run(rebuild=True)
    assert project.holds(rows)


def test_damaged_ids_are_noticed_and_repaired_from_the_log(project):
    rows = project.write("a.parquet", project.make_rows(1))
    project.run()
    damage(project, "*.ids.*")
    project.write("b.parquet", rows[:10])
    assert refuses(project, "damaged")
    project.run(rebuild=True)
    assert project.holds(rows)

    expire(project, "a.parquet")
    damage(project, "*.ids.*")
    assert refuses(project, "expired files are damaged", rebuild=True)
    project.run(rebuild=True, recount=DAY)
    assert project.holds(rows[:10])


def test_a_store_in_a_bucket(project, bucket):
    store = f"{bucket.url}/store"
    project.write_job(unique="id", store=store)
    rows = project.make_rows(1, 30)
    project.write("a.parquet", rows[:20])
    project.run()
    project.remove("a.parquet")
    project.write("b.parquet", rows[10:])
    project.run()
    assert read_cells(ff.evaluate(store, by=["period", "country"])) == count_cells(rows)


def test_init_writes_the_key_and_a_reader_takes_only_the_same(project, cli):
    rows = project.make_rows(1, label=True)
    project.write("a.parquet", rows + rows)
    result = cli("init", project.folder / "logs", "--unique", "id", "--output", project.path, "--force")
    assert result.exit_code == 0, result.stderr
    assert tomllib.loads(project.path.read_text())["unique"] == "id"
    project.run()
    result = cli("evaluate", project.store, "--unique", "id", "--format", "json")
    assert json.loads(result.stdout)[0]["n"] == 40
    result = cli("evaluate", project.store, "--unique", "ts")
    assert result.exit_code == 2
    assert "with --unique id" in result.stderr


class History:
    """Random changes to a log of two days, and the rows that should count, worked out with sets."""

    def __init__(self, project, seed, has_label_files):
        self.project, self.random, self.has_label_files = project, random.Random(seed), has_label_files
        self.rows = {row["id"]: row for row in project.make_rows(1, 12) + project.make_rows(2, 12)}
        self.labelled = set() if has_label_files else set(self.rows)
        self.files = {}
        self.expired = []  # For each file and day, its rows by id, as the last run saw them.
        self.step = 0

    def write(self, name, ids):
        self.files[name] = set(ids)
        self.project.write(name, [self.rows[each] for each in ids], without=["label"] * self.has_label_files)

    def remove(self, name):
        self.project.remove(name)
        self.expired += [own for day in (1, 2) if (own := self.select(self.files[name], day))]
        return self.files.pop(name)

    def select(self, ids, day):
        rows = [self.rows[each] for each in ids if self.rows[each]["ts"].day == day]
        return {row["id"]: row if row["id"] in self.labelled else row | {"label": None} for row in rows}

    def change_log(self):
        self.step += 1
        name = f"{self.step}.{self.random.choice(['parquet', 'csv'])}"
        some = self.random.sample(sorted(self.files), min(2, len(self.files)))
        any_ids = self.random.choices(list(self.rows), k=self.random.randint(1, 12))
        match self.random.choice(["add", "add", "copy", "rewrite", "expire", "expire", "compact"]) if some else "add":
            case "add":
                self.write(name, any_ids)
            case "copy":
                self.write(name, sorted(self.files[some[0]]))
            case "rewrite":
                self.write(some[0], any_ids)
            case "expire":
                self.remove(some[0])
            case "compact":
                self.write(name, [each for old in some for each in self.remove(old)])
        if self.has_label_files:
            known = [each for each, row in self.rows.items() if row["label"] is not None]
            ids = self.random.sample(known, 2)
            self.project.write_labels(f"{self.step}.parquet", {each: self.rows[each]["label"] for each in ids})
            self.labelled.update(ids)

    def run(self):
        options = self.random.choice([{}, {}, {}, {"rebuild": True}, {"recount": DAY}])
        present = set().union(*self.files.values())
        if not self.select(present, 2):
            options = {}
        self.project.run(**options)
        self.expired = [own for own in self.expired if own.keys() - present]
        if "recount" in options:
            self.expired = [own for own in self.expired if not self.select(own, 1)]
        counted = {}
        for own in [*self.expired, self.select(present, 1), self.select(present, 2)]:
            counted |= own
        assert self.project.read_published_cells() == count_cells(counted.values())


@pytest.mark.parametrize("seed", range(3))
def test_any_history(project, seed):
    has_label_files = seed % 2 == 1
    project.write_job(LABELS * has_label_files, unique="id")
    history = History(project, seed, has_label_files)
    for _ in range(10):
        history.change_log()
        history.run()
