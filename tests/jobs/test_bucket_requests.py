"""How many requests a store in a bucket takes. docs/operations.md gives the figures."""

import pytest

import fourfold as ff
from fourfold.store import draft
from tests.jobs.bucket_project import BucketProject
from tests.jobs.project import LABELS, day

GATE = '[[gate]]\nmetric = "recall"\nmax_drop = 0.05\nbaseline_periods = 28\nskip_failed = true\n'
YEAR = 365  # Its last day is the last of February.


@pytest.mark.parametrize(("is_large", "nights", "limit"), [(False, 3, 37), (True, 33, 50)], ids=["small", "large"])
def test_each_night_on_a_year_of_days_and_reading_it(bucket, tmp_path, monkeypatch, is_large, nights, limit):
    """Small tables are written anew each night. Large ones gather in files of their own, which some nights merge."""
    if is_large:
        monkeypatch.setattr(draft, "SMALL_MONTH_ROWS", 0)
    project = BucketProject(tmp_path, bucket, GATE)
    project.write("year.parquet", [row for number in range(1, YEAR + 1) for row in project.make_rows(number, 20)])
    project.run_after(YEAR)
    for number in range(YEAR + 1, YEAR + 1 + nights):
        project.write(f"{number}.parquet", project.make_rows(number, 20))
        bucket.gateway.requests.clear()
        assert project.run_after(number).judged == (str(day(number)),)
        assert len(bucket.gateway.requests) <= limit, day(number)

    bucket.gateway.requests.clear()
    assert ff.evaluate(project.store, by="period").height == YEAR + nights
    assert len(bucket.gateway.requests) <= 30


def test_copies_of_label_files_are_fetched_once_and_only_for_something_new(bucket, tmp_path):
    def count_fetched_copies():
        bucket.gateway.requests.clear()
        project.run_after(3)
        return sum(each.method == "GET" and "/tallies/labels." in each.path for each in bucket.gateway.requests)

    project = BucketProject(tmp_path, bucket, LABELS + GATE)
    for number in (1, 2, 3):
        rows = project.write(f"{number}.parquet", project.make_rows(number), without=["label"])
        project.write_labels(f"{number}.parquet", {row["id"]: row["label"] for row in rows})
        assert count_fetched_copies() == number - 1
    assert count_fetched_copies() == 0
