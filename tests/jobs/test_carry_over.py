"""A changed job keeps the counts of expired files. They must be what a copy of the whole log gives."""

import shutil
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fourfold as ff
from fourfold.notes import collect_messages
from tests.jobs.project import LABELS, SCHEMA, Project, count_cells, day, read_cells

KEPT = Path(__file__).parents[1] / "store"
CELLS = ["tp", "fp", "tn", "fn"]
EXPIRED = ("1.parquet", "2a.parquet")
CLASSES = {"label": "animal", "score": ["cat", "dog", "fox"]}
DEVICE = "device=CASE WHEN NOT expired THEN device END"


def fill(project, tail="", **job):
    """Run on three days, of which the first and half of the second then expire. `archive` keeps every file."""
    rows = []
    for name, number in (("1", 1), ("2a", 2), ("2b", 2), ("3", 3)):
        own = project.make_rows(number, 30)
        ids, score = pl.col("id"), pl.when(pl.col("id") % 17 > 0).then("score")
        frame = pl.DataFrame(own, SCHEMA).with_columns(
            device=pl.when(ids % 3 == 0).then(pl.lit("ios")).otherwise(pl.lit("web")),
            age=ids * 7 % 60,
            w=ids % 4 * 0.75,
            flag=ids % 2 == 0,
            gappy=score,
            p32=pl.col("score").round(1).cast(pl.Float32),
            animal=(ids % 3).replace_strict({0: "cat", 1: "dog", 2: "fox"}),
            cat=pl.col("score") / 2,
            dog=(1 - pl.col("score")) / 2 + 0.2,
            fox=0.3,
            expired=f"{name}.parquet" in EXPIRED,
        )
        project.write(f"{name}.parquet", frame)
        project.write(f"{name}.parquet", frame, under="archive")
        rows += own
    project.write_job(tail, **job)
    project.run_after(3)
    project.remove(*EXPIRED)
    return rows


def change(project, tail="", *, rebuild=True, run=None, **job):
    """Edit the job and run it. Returns the run's notes and warnings."""
    project.write_job(tail, **job)
    with collect_messages() as messages:
        project.run_after(3, rebuild=rebuild, **(run or {}))
    return "\n".join(message.text for message in messages)


def assert_as_archive(project, by, metrics="f1,brier,roc_auc", **options):
    """`by` is in the log's terms, and `options` are for the log alone."""
    names = ["period", *(key.partition("=")[0] for key in by)]
    expected = ff.evaluate(
        project.folder / "archive",
        by=["period=ts:day", *by],
        metrics=metrics,
        approximate="roc_auc" in metrics,
        **{"score": "score", **options},
    )
    assert_frame_equal(ff.evaluate(project.store, by=names, metrics=metrics), expected)


def assert_refused(project, words, tail="", **job):
    contents = project.read_count_files()
    with pytest.raises(ff.FourfoldError, match=words):
        change(project, tail, **job)
    assert project.read_count_files() == contents


def write_thresholds(project, key="country", **thresholds):
    lines = [f"{key},threshold", *(f"{value},{threshold}" for value, threshold in thresholds.items())]
    (project.folder / "thresholds.csv").write_text("\n".join(lines) + "\n")
    return {"threshold_table": str(project.folder / "thresholds.csv")}


def test_a_new_key_is_null_for_expired_files_until_they_are_put_back(project):
    rows = fill(project)
    said = change(project, by="country,device")
    assert "Carried over the counts of expired files in 2020-03-01, 2020-03-02: device is null in them." in said
    assert project.holds(rows)
    assert_as_archive(project, ["country", DEVICE])
    with collect_messages() as messages:
        ff.evaluate(project.store, where="device = 'ios'")
    assert [message.text for message in messages if message.is_warning] == [
        "device is null for rows of 2020-03-01, 2020-03-02 that expired before the job had it. The filter cannot tell "
        "those apart."
    ]

    rows += project.write("4.parquet", project.make_rows(4))
    assert project.run_after(4).files_read == 1 and project.holds(rows)
    for name in EXPIRED:
        shutil.copy(project.folder / "archive" / name, project.folder / "logs")
    project.run_after(4)
    assert project.holds(rows)
    with collect_messages() as messages:
        table = ff.evaluate(project.store, by="device", where="period < '2020-03-04'")
    assert table["device"].to_list() == ["ios", "web"] and not any("is null" in message.text for message in messages)


def test_one_of_many_expired_files_that_is_put_back_for_the_rebuild_counts_once(project):
    files = {f"{size}.parquet": project.make_rows(1, size) for size in (5, 200)}
    rows = [row for name, own in files.items() for row in project.write(name, own)]
    project.write_job(by=[])
    project.run_after(1)
    project.remove(*files)
    project.run_after(1)
    project.write("5.parquet", files["5.parquet"])
    change(project)
    assert project.holds(rows[:5] + [row | {"country": None} for row in rows[5:]])


def test_a_new_threshold_is_cut_from_the_bins_and_a_dropped_key_is_summed_away(project):
    rows = fill(project, by="device,country")
    assert "device is summed away, and their cells follow the new thresholds" in change(project, threshold=0.31)
    assert project.holds([row | {"score": float(row["score"] >= 0.31)} for row in rows])
    assert "device" not in pl.read_parquet(project.store / "counts/*.parquet").columns


@pytest.mark.parametrize(
    ("before", "after", "keys"),
    [
        ({"weight": "w", "by": "device"}, {"weight": "w", "threshold": 0.7}, []),
        ({"count": "age", "by": "device"}, {"count": "age", "threshold": 0.7}, []),
        ({"score": "gappy"}, {"score": "gappy", "threshold": 0.25}, []),
        ({"score": "p32"}, {"score": "p32", "threshold": 0.7}, []),
        ({"prediction": "flag", "score": "score"}, {"threshold": 0.2, "positive": "false"}, []),
        ({"threshold_column": "cat", "score_digits": 3}, {"bins": 5}, []),
        ({"by": ["group=age:20/40"]}, {}, ["group=age:40"]),
        ({"by": "country"}, {}, ["land=country"]),
    ],
    ids=["weights", "count", "null scores", "float32", "prediction", "coarser grid", "wider bins", "renamed key"],
)
def test_carried_counts_are_those_of_the_whole_log(project, before, after, keys):
    fill(project, **before)
    change(project, by=keys, **after)
    assert_as_archive(project, keys, **after)


def test_a_multiclass_store_is_carried(project):
    fill(project, **CLASSES)
    change(project, by="device", **CLASSES)
    assert_as_archive(project, [DEVICE], "f1,top_2_accuracy,log_loss", **CLASSES)


def test_one_change_may_follow_another_even_once_the_log_is_empty(project):
    fill(project)
    change(project, by="country,device", threshold=0.3)
    project.remove("2b.parquet", "3.parquet")
    assert_refused(project, "holds no files to count again.*no column 'devise'", by="devise")
    change(project, by="device", threshold=0.6)
    assert_as_archive(project, [DEVICE], threshold=0.6)
    assert project.is_sound()


def test_late_labels_stay_with_carried_counts_and_reach_the_others(project):
    tail = LABELS + 'negative_after = "1d"\n'
    first, second = (
        project.write(f"{n}.parquet", project.make_rows(n, 20, label=False), without="label") for n in (1, 3)
    )
    project.write_labels("a.csv", {1: True, 2: True, 21: True})
    project.write_job(tail, by=[])
    project.run_after(3)
    project.remove("1.parquet")
    project.remove("a.csv", under="labels")
    change(project, tail, threshold=0.4)
    project.write_labels("b.csv", {22: True})
    project.run_after(9)
    rows = [row | {"country": None} for row in first] + second
    assert project.holds(
        [row | {"label": row["id"] in (1, 2, 21, 22), "score": float(row["score"] >= 0.4)} for row in rows]
    )


def test_replaced_counts_are_carried_and_can_still_be_brought_back(project):
    old = project.write("a.parquet", project.make_rows(1))
    project.run_after(1)
    project.remove("a.parquet")
    new = project.write("b.parquet", project.make_rows(1))
    project.run_after(1)
    shutil.copytree(project.folder, other := project.folder.with_name("other"))
    change(project, threshold=0.3)
    project.run_after(3, append=day(1))
    assert project.holds([row | {"score": float(row["score"] >= 0.3)} for row in old + new])
    assert "replaced in 2020-03-01 can no longer be brought back" in change(Project(other), threshold=0.3001)


@pytest.fixture(scope="module")
def expired(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("expired"))
    fill(project)
    return project


@pytest.mark.parametrize(
    ("job", "reason"),
    [
        ({"threshold": 0.3001}, "cannot be cut at 0.3001, though they can at 0.3 or 0.31"),
        ({"where": "age > 3"}, "A change of where needs the rows"),
        ({"weight": "w"}, "A change of weight needs the rows"),
        ({"label": "flag"}, "A change of label needs the rows"),
        ({"score": "gappy"}, "A change of score needs the rows"),
        ({"prediction": "flag", "score": "score"}, "does not hold the column that decides"),
        ({"score_digits": 3}, "only 2 digits"),
        ({"bins": 7}, "do not add up to 7"),
        ({"timezone": "Asia/Tokyo"}, "A change of timezone needs the rows"),
    ],
)
def test_what_cannot_be_carried_is_refused(expired, job, reason):
    assert_refused(expired, f"cannot be counted again.*{reason}.*forget='2020-03-01..2020-03-0", **job)


def test_a_change_of_period_is_refused_until_the_expired_periods_are_given_up(project):
    rows = fill(project, period="ts:hour")
    assert_refused(project, "cannot be moved to other periods")
    project.remove("2b.parquet")
    change(project, run={"forget": "2020-03-01..2020-03-02"})
    assert project.holds(rows[90:])


@pytest.mark.parametrize("name", ["", "_weighted_hourly", "_multiclass", "_late_labels", "_threshold_table"])
def test_a_store_in_format_1_is_upgraded_and_carried_in_one_run(tmp_path, name):
    kept = KEPT / f"version_1{name}"
    job = shutil.copytree(kept, tmp_path / "project") / "job.toml"
    (job.parent / "labels").mkdir()
    lines = [line for line in job.read_text().splitlines() if not line.startswith("by =")]
    job.write_text("\n".join(['by = ["one=1"]', *lines]))
    ff.run(job, rebuild=True, as_of="2020-03-21" if name == "_late_labels" else "2020-04-01")
    columns = ["period", "n", "f1"]
    table = ff.evaluate(job.parent / "store", by="period", metrics="f1")
    assert_frame_equal(table[columns], ff.evaluate(kept / "store", by="period", metrics="f1")[columns])
    assert ff.evaluate(job.parent / "store", by="one")["one"].to_list() == [1, None]


def test_a_store_in_a_bucket_is_carried(project, bucket):
    url = f"{bucket.url}/store"
    rows = fill(project, store=url, by="country,device")
    change(project, store=url)
    assert read_cells(ff.evaluate(url, by="period,country")) == count_cells(rows)


def test_gates_do_not_hold_a_period_against_those_from_before_its_key(project):
    """Rows with no country have always had a low recall, and there are none of them on the last day."""
    gates = "[[gate]]\nby = 'country'\nmetric = 'recall'\nmax_drop = 0.1\n[[gate]]\nby = 'country'\nrequire_rows = 9\n"
    project.write_job(by=[])
    for number in (1, 2):
        project.write_day(number, recall=0.95, size=400)
    project.run_after(2)
    project.remove("1.parquet", "2.parquet")
    project.write_day(3, recall=0.2, country=None)
    assert "so it has no baseline yet" in change(project, gates)
    assert "fail" not in ff.query("FROM gates", store=project.store)["verdict"]

    project.write_day(3, recall=0.9)
    project.write_day(4, recall=0.9)
    assert project.run_after(4).gates.filter(period=day(4)).select("segment", "verdict").rows() == [
        ("country=BR", "pass"),
        ("country=BR", "pass"),
    ]


# Threshold tables.


@pytest.mark.parametrize("by", ["country", None])
def test_a_row_for_a_slice_that_has_no_rows_yet_needs_no_rebuild(project, by):
    project.write("0.parquet", project.make_rows(0, country="BR"))
    project.write_job(by=by, **write_thresholds(project, BR=0.3001))
    project.run_after(0)
    project.remove("0.parquet")
    before = ff.evaluate(project.store).select(CELLS).row(0)
    write_thresholds(project, BR=0.3001, FR=0.7001)
    project.write("1.parquet", project.make_rows(1, 5, country="FR", label=True, score=0.7))
    assert project.run_after(1).files_read == 1
    assert ff.evaluate(project.store, by="period").select(CELLS).rows() == [before, (0, 0, 0, 5)]


@pytest.mark.parametrize("unique", [{}, {"unique": "id"}], ids=["all rows", "unique"])
def test_a_row_for_unscored_rows_decides_them_with_no_rebuild(project, unique):
    job = write_thresholds(project, BR=0.3001) | {"score": "gappy"} | unique
    fill(project, **job)
    write_thresholds(project, BR=0.3001, DE=0.6001)
    assert_refused(project, "has new rows.*'2020-03-01', '2020-03-02'.*cannot be cut at 0.6001", rebuild=False, **job)
    write_thresholds(project, BR=0.3001, DE=0.6)
    assert_refused(project, "Run once without `since", rebuild=False, run={"since": day(3)}, **job)
    assert "new rows now apply to rows that were unscored in 2020-03-01" in change(project, rebuild=False, **job)
    assert_as_archive(project, ["country"], **job)
    assert project.run_after(3).files_read == 0


@pytest.mark.parametrize("by", ["country", None])
def test_a_new_row_has_only_the_periods_that_it_reaches_counted_again(project, by):
    for number, country in ((1, "BR"), (2, "BR"), (3, "DE")):
        project.write_day(number, recall=0.5, size=10, country=country)
    project.write_job(by=by, **write_thresholds(project, BR=0.3001))
    project.run_after(3)
    project.remove("1.parquet")
    write_thresholds(project, BR=0.3001, DE=0.0999)
    assert project.run_after(3).files_read == 1
    assert ff.evaluate(project.store, by="period").select("tp", "fn").rows() == [(5, 5), (5, 5), (10, 0)]


def test_another_threshold_in_a_row_needs_a_rebuild(project):
    fill(project, threshold=0.4)
    job = write_thresholds(project, BR=0.2, DE=0.6)
    change(project, **job)
    assert_as_archive(project, ["country"], **job)
    write_thresholds(project, DE=0.7)
    assert_refused(project, "new thresholds that may apply to rows in the store", rebuild=False, **job)
    change(project, **job)
    assert_as_archive(project, ["country"], **job)


def test_a_table_is_not_applied_to_counts_in_which_its_key_is_unknown(project):
    job = write_thresholds(project, "device", ios=0.3)
    fill(project, **job)
    change(project, by="device", run={"forget": day(1)}, **job)
    # Of the second day, only the expired file's unscored rows are left without a device.
    write_thresholds(project, "device", ios=0.3, tv=0.5)
    assert_refused(project, "'2020-03-02'. The threshold table goes by 'device'", rebuild=False, by="device", **job)


def test_a_store_in_format_1_takes_a_new_row(tmp_path):
    folder = shutil.copytree(KEPT / "version_1_threshold_table", tmp_path / "project")
    (folder / "thresholds.csv").write_text("country,threshold\nBR,0.2\nCH,0.4\nDE,0.8\n")
    (folder / "logs/new.csv").write_text("ts,country,times,label,score\n2020-04-01,CH,2,fraud,0.45\n")
    ff.run(folder / "job.toml")
    table = ff.evaluate(folder / "store", by="country")
    assert table.select("country", *CELLS).rows() == [("BR", 3, 0, 5, 0), ("CH", 2, 0, 0, 0), ("DE", 0, 4, 0, 2)]
