"""Several stores read as one. Expected values come from their logs, read together."""

import shutil

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fourfold as ff
from fourfold.notes import collect_messages
from tests.jobs.project import LABELS, SCHEMA, Project, count_cells, day, read_cells
from tests.render.report.pages import Sections


def fill(folder, days=(1, 2), size=40, tail="", **job):
    """A job that has run. Its files are named for its folder, and each row has that as its `region`."""
    project = Project(folder, tail, **job)
    for number in days:
        rows = pl.DataFrame(project.make_rows(number, size), SCHEMA)
        rows = rows.with_columns(region=pl.lit(folder.name), model=pl.col("id") % 2, land="country")
        project.write(f"{folder.name}{number}.parquet", rows)
    project.run_after(max(days))
    return project


def list_logs(*projects):
    return [project.folder / "logs" for project in projects]


@pytest.fixture(scope="module")
def eu(tmp_path_factory):
    return fill(tmp_path_factory.mktemp("several") / "eu", size=90, by="country,model,region")


@pytest.fixture(scope="module")
def us(eu):
    gate = "[[gate]]\nname = 'enough'\nrequire_rows = 1000\n"
    return fill(eu.folder.with_name("us"), (2, 3), tail=gate, by="model,country")


@pytest.mark.parametrize(
    ("command", "options"),
    [
        (ff.evaluate, {"by": "ts:day,country", "where": "model = 1", "threshold": 0.3, "metrics": "f1,brier"}),
        (ff.matrix, {"by": "country"}),
        (ff.calibration, {"bins": 5}),
        (ff.curve, {"approximate": True}),
        (ff.compare, {"on": "model", "baseline": 0, "by": "country"}),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_stores_answer_as_their_logs_do(eu, us, command, options):
    assert_frame_equal(command([eu.store, us.store], **options), command(list_logs(eu, us), **options))


def test_by_default_the_shared_keys_are_used(eu, us):
    assert {"country", "model"} == set(ff.find([eu.store, us.store]).columns) & {"country", "model", "region"}


def test_the_report_has_all_the_rows_and_each_stores_verdicts(eu, us, cli, tmp_path):
    result = cli("report", eu.store, us.store, "-o", tmp_path / "both.html")
    report = Sections(tmp_path / "both.html")
    assert result.exit_code == 0
    assert "260 rows" in report["answer"]
    assert f"{str(us.store)[-12:]}): 40 rows" in report["answer"]
    assert f"{eu.store} ends with 2020-03-02" in report["source"]


@pytest.mark.parametrize("options", [{"by": "region"}, {"where": "region = 'eu'"}])
def test_a_key_that_one_store_lacks_is_refused_with_that_stores_name(eu, us, options):
    with pytest.raises(ff.FourfoldError, match="us/store: The store has no key 'region'"):
        ff.evaluate([eu.store, us.store], **options)


@pytest.mark.parametrize(
    ("job", "refused", "words", "answered"),
    [
        ({"threshold": 0.3}, {}, r"threshold \(0.5 in one, 0.3 in the other\)", {"threshold": 0.4}),
        ({"period": "ts:hour"}, {"by": "period"}, "Both can give by='period:day'", {"by": "ts:day"}),
        ({"period": "ts:week"}, {"where": "period > '2020-03-01'"}, "period=ts:week", {}),
        ({"timezone": "Asia/Tokyo"}, {"by": "period:week"}, "differ in timezone", {"by": "country"}),
        ({"by": "model=id:5"}, {"where": "model IS NULL"}, "model=id:5", {}),
        ({"score_digits": 3}, {"metrics": "roc_auc"}, r"score_digits \(2 in one, 3", {"metrics": "brier"}),
    ],
)
def test_stores_that_differ_answer_only_what_does_not_depend_on_that(eu, tmp_path, job, refused, words, answered):
    other = fill(tmp_path / "other", size=5, **job)
    with pytest.raises(ff.FourfoldError, match=f"cannot be read as one: .*{words}"):
        ff.evaluate([eu.store, other.store], **refused)
    assert_frame_equal(ff.evaluate([eu.store, other.store], **answered), ff.evaluate(list_logs(eu, other), **answered))


def test_a_report_takes_the_period_that_all_stores_can_give(eu, tmp_path):
    hourly = fill(tmp_path / "hourly", size=3, period="ts:hour", by="country=land")
    with collect_messages() as messages:
        ff.report([hourly.store, eu.store], output=tmp_path / "page.html")
    assert "186 rows" in (tmp_path / "page.html").read_text()
    assert any("differ in by" in message.text and message.is_warning for message in messages)


def test_the_same_store_twice_and_a_store_beside_a_log_are_refused(eu, us):
    with pytest.raises(ff.FourfoldError, match="given twice"):
        ff.evaluate([eu.store, us.store, us.store / ".." / ".." / "eu" / "store"])
    with pytest.raises(ff.FourfoldError, match="cannot be read together with"):
        ff.evaluate([eu.store, *list_logs(us)])


def test_query_adds_counts_and_stacks_records(eu, us, cli):
    expected = ff.evaluate(list_logs(eu, us), by="period=ts:day,country,model")
    for view in ("counts", "metrics"):
        table = ff.query(f"FROM {view}", store=[eu.store, us.store])
        assert read_cells(table) == read_cells(expected) and table.height == expected.height
    sql = "SELECT store, sum(rows) FROM files GROUP BY ALL ORDER BY ALL"
    result = cli("query", "--store", eu.store, "--store", us.store, sql, "--format", "csv")
    assert result.stdout.splitlines()[1:] == [f"{eu.store},180", f"{us.store},80"]


def test_tally_takes_several_stores(eu, us):
    assert ff.evaluate(ff.tally([eu.store, us.store], by="country")).equals(
        ff.evaluate(list_logs(eu, us), by="country")
    )


def test_a_store_in_a_bucket_is_read_with_one_in_a_folder(eu, us, bucket):
    bucket.upload_folder(us.store, "us")
    assert_frame_equal(ff.evaluate([eu.store, f"{bucket.url}/us"]), ff.evaluate(list_logs(eu, us)))
    with pytest.raises(ff.FourfoldError, match="given twice"):
        ff.evaluate([f"{bucket.url}/us", f"{bucket.url}/us/"])


def test_periods_that_two_stores_took_from_the_same_file_are_refused(eu, tmp_path):
    late = Project(tmp_path, log=str(eu.folder / "logs"), by=[])
    late.run_after(2, since=day(2))
    with pytest.raises(ff.FourfoldError, match=r"both counted 'logs/eu2\.parquet', and overlap in 2020-03-02, so rows"):
        ff.evaluate([eu.store, late.store])
    first_day = ff.evaluate([eu.store, late.store], where="period < '2020-03-02'")
    assert first_day.select(pl.col("n") + pl.col("unlabelled")).item() == 90
    with pytest.raises(ff.FourfoldError, match="would count twice"):
        ff.evaluate([eu.store, shutil.copytree(eu.store, tmp_path / "copy")])


@pytest.mark.parametrize(("by", "warns"), [("model", False), ("country", True)])
def test_stores_may_split_a_log_by_their_filters(eu, tmp_path, by, warns):
    halves = [Project(tmp_path / str(n), log=str(eu.folder / "logs"), where=f"model = {n}", by=by) for n in (0, 1)]
    for half in halves:
        half.run_after(2)
    with collect_messages() as messages:
        assert_frame_equal(ff.evaluate([half.store for half in halves]), ff.evaluate(list_logs(eu)))
    assert any("counts twice" in message.text for message in messages) == warns


def test_a_period_is_provisional_while_it_is_so_in_any_store(tmp_path):
    projects, rows = [], []
    for name, delay in (("quick", "1d"), ("slow", "2d")):
        project = Project(tmp_path / name, f'{LABELS}negative_after = "{delay}"\n')
        for number in (1, 2, 3, 4):
            rows += project.write(f"{name}{number}.parquet", project.make_rows(number, 6, label=False), without="label")
        project.write_labels("a.csv", {999: True})
        project.run_after(4)
        projects.append(project)
    stores = [project.store for project in projects]
    table = ff.evaluate(stores, by="period")
    assert table.select("n", "provisional").rows() == [(12, False), (12, False), (6, True), (0, True)]
    assert read_cells(ff.evaluate(stores, by="period,country", require="n>=0")) == count_cells(
        row for row in rows if row["ts"].date() < day(3)
    )
    waiting = ff.query("SELECT period FROM counts WHERE provisional GROUP BY ALL ORDER BY ALL", store=stores)
    assert waiting["period"].to_list() == [day(3), day(4)]
