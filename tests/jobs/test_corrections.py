"""Correcting a store after a run has misread its files: `--append`, `--recount`, and the warnings that suggest them."""

import pytest

import fourfold as ff
from tests.jobs.project import LABELS
from tests.messages import collect_warnings

FIRST = "2020-03-01"


def run_for_warnings(project, **options):
    with collect_warnings() as warnings:
        project.run_after(1, **options)
    return " ".join(warnings)


@pytest.fixture
def replaced(project):
    """One file has vanished, and another with as many other rows has come in the same night."""
    project.old = project.write("a.parquet", project.make_rows(1))
    project.run_after(1)
    project.remove("a.parquet")
    project.new = project.write("b.parquet", project.make_rows(1))
    project.warnings = run_for_warnings(project)
    return project


def test_a_replacement_with_other_counts_warns(replaced):
    assert "'logs/a.parquet'" in replaced.warnings and f"append='{FIRST}'" in replaced.warnings
    assert replaced.holds(replaced.new)


def test_a_replacement_with_the_same_counts_does_not(project):
    rows = project.write("a.parquet", project.make_rows(1)) + project.write("b.parquet", project.make_rows(1))
    project.run_after(1)
    project.remove("a.parquet", "b.parquet")
    project.write("all.parquet", rows)
    assert run_for_warnings(project) == ""
    project.run(append=FIRST)
    assert project.holds(rows)


def test_append_brings_the_old_counts_back_once_even_nights_later(replaced):
    later = []
    for number in range(2, 8):
        later += replaced.write(f"{number}.parquet", replaced.make_rows(number))
        replaced.run()
    assert replaced.run_for_actions(append=FIRST) == {FIRST: "restored"}
    for options in ({}, {"append": FIRST}, {"rebuild": True}):
        replaced.run(**options)
        assert replaced.holds(replaced.old + replaced.new + later) and replaced.is_sound()


def test_a_replaced_file_that_has_come_back_is_not_counted_twice(replaced):
    replaced.write("a.parquet", replaced.old)
    replaced.run()
    replaced.run(append=FIRST)
    assert replaced.holds(replaced.old + replaced.new)


@pytest.mark.parametrize("copy", ["a (1).parquet", "retry/a.csv"])
def test_a_duplicated_file_warns_and_a_recount_takes_it_out(project, copy):
    rows = project.write("a.parquet", project.make_rows(1))
    other = project.write("b.parquet", project.make_rows(2))
    project.run_after(1)
    project.write(copy, rows)
    warnings = run_for_warnings(project)
    assert f"'logs/{copy}' has exactly the counts of 'logs/a.parquet'" in warnings and f"recount='{FIRST}'" in warnings
    assert project.holds(rows + rows + other)
    assert run_for_warnings(project) == ""

    project.remove(copy, "b.parquet")
    assert project.run_for_actions(recount=FIRST) == {FIRST: "recounted", "2020-03-02": "expired"}
    assert project.holds(rows + other)


def test_removing_a_copy_that_came_with_its_original_warns_that_it_still_counts(project):
    project.write("copy.parquet", project.write("a.parquet", project.make_rows(1)))
    project.run_after(1)
    project.remove("copy.parquet")
    assert f"recount='{FIRST}'" in run_for_warnings(project)


@pytest.mark.parametrize("change", [{}, {"where": "id > 0"}])
def test_an_expired_file_does_not_come_back_without_its_labels(project, change):
    project.write_job(LABELS)
    rows = project.write("a.parquet", project.make_rows(1, label=True), without=["label"])
    project.write_labels("1.csv", {row["id"]: True for row in rows})
    project.run()
    project.remove("a.parquet")
    project.remove("1.csv", under="labels")
    later = project.write("b.parquet", project.make_rows(2, label=False), without=["label"])
    project.write_labels("2.csv", {row["id"]: False for row in later})
    project.run()

    project.write("a.parquet", rows, without=["label"])
    project.write_job(LABELS, **change)
    with pytest.raises(ff.FourfoldError, match="Put the label files back"):
        project.run(rebuild=bool(change))
    assert project.run(rebuild=bool(change), replace=FIRST, dry_run=True).files_read
    assert project.holds(rows + later)
    project.write_labels("1.csv", {row["id"]: True for row in rows})
    project.run(rebuild=bool(change))
    assert project.holds(rows + later)


def test_files_of_one_size_are_no_duplicates(project):
    for number in range(30):
        project.write(f"{number}.parquet", project.make_rows(1))
    assert run_for_warnings(project) == ""


def test_a_recount_drops_what_expired_long_ago_and_can_be_undone(project):
    gone, kept = project.write("a.parquet", project.make_rows(1)), project.write("b.parquet", project.make_rows(1))
    only = project.write("c.parquet", project.make_rows(2))
    project.run()
    project.remove("a.parquet", "c.parquet")
    project.run()
    assert project.run_for_actions(recount="2020-03") == {FIRST: "recounted", "2020-03-02": "emptied"}
    assert project.holds(kept)
    project.run(append="2020-03")
    assert project.holds(gone + kept + only) and project.is_sound()


def test_a_recount_that_emptied_the_store_can_be_undone_with_no_log(project):
    rows = project.write_day(1)
    project.run()
    project.remove("1.parquet")
    assert project.run(recount=FIRST).periods == ()
    project.run(append=FIRST)
    assert project.holds(rows)


def test_a_recount_brings_back_a_forgotten_period(project):
    rows = project.write("a.parquet", project.make_rows(1) + project.make_rows(2))
    project.run()
    project.run(forget=FIRST)
    project.run(recount=FIRST)
    assert project.holds(rows)


@pytest.mark.parametrize("options", [{"append": FIRST}, {"forget": FIRST}, {"since": "2020-03-02"}])
def test_a_recount_that_contradicts_another_option_is_refused(project, options):
    with pytest.raises(ff.FourfoldError, match="recount"):
        project.run(recount=FIRST, **options)
