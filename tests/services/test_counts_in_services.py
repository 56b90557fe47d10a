"""A table of counts that PostgreSQL or Spark made with its own ROLLUP."""

import fourfold as ff
from tests.count_tables import CELLS, count_by, list_cells, make_log
from tests.databases import Postgres

LOG = make_log()
WHERE = "country <> 'BR'"
PASSING = [row for row in list_cells(LOG, "country") if row[0] in ("DE", "US")]
SUMS = ", ".join(f"sum({name}) AS {name}" for name in CELLS)


def read(log, **options):
    return ff.evaluate(log, from_counts=True, by="country", **options).select("country", *CELLS).rows()


def test_postgres_sums_are_numeric(postgres):
    database = Postgres(postgres)
    database.create("daily_counts", count_by(LOG))
    database.execute(
        f"CREATE VIEW rolled_counts AS SELECT day, country, GROUPING(day, country), {SUMS} FROM daily_counts "
        "GROUP BY ROLLUP (day, country)"
    )
    assert read(database.log, table="rolled_counts") == list_cells(LOG, "country")
    assert read(database.log, table="rolled_counts", where=WHERE) == PASSING
    database.execute("DROP TABLE daily_counts CASCADE")


def test_a_spark_frame(spark):
    spark.createDataFrame(count_by(LOG).to_arrow()).createOrReplaceTempView("daily_counts")
    rolled = spark.sql(f"SELECT day, country, grouping_id(), {SUMS} FROM daily_counts GROUP BY ROLLUP (day, country)")
    assert read(rolled) == list_cells(LOG, "country")
    assert read(rolled, where=WHERE) == PASSING
