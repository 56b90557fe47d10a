"""Where a run could lose or double history, it stops or says so."""

import pytest

import fourfold as ff


@pytest.mark.parametrize(
    ("period", "given", "meant"),
    [("ts:month", "2020-03-02", "2020-03-01"), ("ts:week", "2020-03", "2020-02-24..2020-03-30")],
)
def test_part_of_a_period_is_not_forgotten(project, period, given, meant):
    project.write_job(period=period)
    project.write("a.parquet", project.make_rows(1) + project.make_rows(2))
    project.run()
    with pytest.raises(ff.FourfoldError, match=f"pass forget='{meant}'"):
        project.run(forget=given)
    assert project.run(forget=meant).periods == ()


def test_a_late_file_does_not_silently_replace_one_that_expired_before_its_neighbours(project):
    rows = [row for hour in range(3) for row in project.write(f"{hour}.parquet", project.make_rows(1, 100))]
    project.run()
    project.remove("0.parquet")
    project.run()
    rows += project.write("late.parquet", project.make_rows(1, 95))
    with pytest.raises(ff.FourfoldError, match="append='2020-03-01'"):
        project.run()
    project.run(append="2020-03-01")
    assert project.holds(rows)


def test_a_compaction_that_cannot_be_matched_exactly_is_pointed_out(project, cli):
    rows = project.write("a.parquet", project.make_rows(1)) + project.write("b.parquet", project.make_rows(1))
    project.run()
    project.write("a.parquet", rows)
    project.run()
    project.remove("b.parquet")
    assert "--replace 2020-03-01" in cli("run", project.path).stderr
    project.run(replace="2020-03-01")
    assert project.holds(rows)


def test_an_expiry_beside_other_rows_is_not_taken_for_one(project, cli):
    project.write("a.parquet", project.make_rows(1))
    project.run()
    project.write("b.parquet", project.make_rows(1, 60))
    project.run()
    project.remove("a.parquet")
    assert "--replace" not in cli("run", project.path).stderr
