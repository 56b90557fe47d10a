"""Fourfold only reads, sees one moment's rows, says why a connection failed, and shows no password."""

import threading
import traceback

import pytest

import fourfold as ff
from tests.databases import Postgres
from tests.s3_servers import free_port
from tests.samples import cells, refusal, with_cells

pytestmark = [pytest.mark.service, pytest.mark.xdist_group("postgres")]
psycopg = pytest.importorskip("psycopg", reason="psycopg is not installed")

SECRET = "hunter2"


@pytest.fixture(scope="module")
def server(postgres):
    server = Postgres(postgres)
    server.create("small", with_cells(1, 2, 3, 4).with_columns(score="prediction").with_row_index("id").cast(int))
    server.execute("CREATE VIEW slow AS SELECT small.* FROM small, pg_sleep(60)")
    return server


def test_a_view_that_writes_is_refused(server):
    server.execute("CREATE SEQUENCE counter; CREATE VIEW writer AS SELECT nextval('counter') % 2 AS label, 1 AS score")
    assert "read-only transaction" in refusal(server.log, table="writer")
    assert "read-only transaction" in refusal(server.connection, table="writer")
    assert server.connection.execute("SELECT nextval('counter')").fetchone() == (1,)


def test_a_role_that_may_only_select_is_enough(server):
    server.execute("CREATE ROLE reader LOGIN; GRANT SELECT (id, label, prediction) ON small TO reader")
    server.execute("REVOKE TEMPORARY ON DATABASE postgres FROM PUBLIC")
    url = server.log.replace("fourfold@", "reader@")
    assert cells(url, table="small", unique="id", label_table="small", id="id") == (1, 2, 3, 4)
    assert "permission denied for view slow" in refusal(url, table="slow")


def test_counting_and_ranking_see_the_same_rows(server, monkeypatch):
    from fourfold.analysis import load_counts

    server.create("growing", with_cells(1, 0, 1, 0).with_columns(score="prediction"))

    def rank_after_a_write(*arguments, rank=load_counts.rank_scores):
        server.execute("INSERT INTO growing VALUES (1, 0, 0), (0, 1, 1)")
        return rank(*arguments)

    monkeypatch.setattr(load_counts, "rank_scores", rank_after_a_write)
    assert ff.evaluate(server.log, table="growing", metrics="roc_auc").select("n", "roc_auc").row(0) == (2, 1)


def test_an_open_connection_is_left_as_it_was(server):
    with psycopg.connect(server.log, row_factory=psycopg.rows.dict_row) as connection:
        assert cells(connection, table="small") == (1, 2, 3, 4)
        assert connection.info.transaction_status == psycopg.pq.TransactionStatus.IDLE
        connection.execute("CREATE TEMPORARY TABLE small AS SELECT 1 AS label, 1 AS prediction, -1 AS w")
        assert cells(connection, table="small") == (1, 0, 0, 0)
        assert "holds -1" in refusal(connection, table="small", weight="w")
        connection.execute("INSERT INTO small VALUES (1, 1, 1)")
        assert connection.execute("SHOW timezone").fetchone() == {"TimeZone": "America/Los_Angeles"}
    assert "the connection is closed" in refusal(connection, table="small")


def test_other_ways_to_name_the_server(server):
    sqlalchemy = pytest.importorskip("sqlalchemy")
    url = server.log.replace("postgresql", "postgresql+psycopg")
    engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
    with engine.connect() as connection:
        for log in (url, server.log.replace("postgresql", "postgres"), server.connection.info.dsn, connection):
            assert cells(log, table="small") == (1, 2, 3, 4)
    assert "Give an open connection" in refusal(engine, table="small")


def test_a_time_out_is_exit_2(server, cli):
    result = cli("evaluate", f"{server.log}?options=-cstatement_timeout%3D300", "--table", "slow")
    assert result.exit_code == 2 and "statement timeout" in result.stderr


def test_a_lost_connection_is_exit_2(server, cli):
    def end_the_query():
        end = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
        while not server.connection.execute(end).fetchall() and not has_ended.wait(0.02):
            pass

    has_ended = threading.Event()
    thread = threading.Thread(target=end_the_query)
    thread.start()
    result = cli("evaluate", server.log, "--table", "slow")
    has_ended.set()
    thread.join()
    assert result.exit_code == 2 and "terminating connection due to administrator command" in result.stderr


ADDRESSES = [
    "postgresql://fourfold:SECRET@127.0.0.1:PORT/postgres",
    "postgresql://fourfold@127.0.0.1:PORT/postgres?password=SECRET",
    "jdbc:postgresql://127.0.0.1:PORT/postgres?user=fourfold&password=SECRET",
    ' "postgresql://fourfold:SECRET@127.0.0.1:PORT/postgres"',
    "host=127.0.0.1 port=PORT user=fourfold dbname=postgres password='SECRET SECRET'",
]
FAULTY_ADDRESSES = [
    "postgresql://fourfold:a@SECRET@127.0.0.1:PORT/postgres",
    "postgresql://fourfold:12/SECRET@127.0.0.1:PORT/postgres",
    "postgresql://fourfold:%SECRET@127.0.0.1:PORT/postgres",
    "postgresql://fourfold:SECRET/postgres",
    "postgresql://127.0.0.1:PORT/postgres?pasword=SECRET",
    "host=127.0.0.1 port=PORT password=a SECRET dbname=postgres",
    "DATABASE_URL=postgresql://fourfold:SECRET@127.0.0.1:PORT/postgres",
    "mysql://fourfold:SECRET@127.0.0.1:PORT/postgres",
    "postgress://127.0.0.1:PORT/postgres?password=SECRET",
]


def fill(address, port):
    return address.replace("SECRET", SECRET).replace("PORT", str(port))


@pytest.mark.parametrize("address", ADDRESSES + FAULTY_ADDRESSES)
def test_no_error_shows_the_password(address):
    address = fill(address, free_port())
    frame = with_cells(1, 1, 1, 1).with_columns(score=0.5, id=1)
    calls = [
        lambda: ff.evaluate(address),
        lambda: ff.evaluate(address, table="t"),
        lambda: ff.evaluate([address, address]),
        lambda: ff.evaluate(frame, labels=address, id="id"),
        lambda: ff.evaluate(frame, threshold_table=address),
        lambda: ff.estimate(frame, reference=address),
        lambda: ff.sql(address),
    ]
    for call in calls:
        with pytest.raises(ff.FourfoldError) as raised:
            call()
        assert SECRET not in "".join(traceback.format_exception(raised.value)) + repr(vars(raised.value))


@pytest.mark.parametrize("address", ADDRESSES)
def test_no_report_shows_the_password(server, cli, tmp_path, address):
    address = fill(address, server.connection.info.port)
    labels = ["--labels", address, "--label-table", "small", "--id", "id"]
    result = cli("report", address, "--table", "small", *labels, "--output", tmp_path / "page.html")
    assert result.exit_code == 0, result.stderr
    assert SECRET not in (tmp_path / "page.html").read_text() + result.stdout + result.stderr
