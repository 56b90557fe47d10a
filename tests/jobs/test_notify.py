"""Messages to a webhook, which is a real server on loopback."""

import pytest

import fourfold as ff
from fourfold.jobs import notify
from tests.messages import collect_warnings

RECALL = '[[gate]]\nname = "floor"\nmetric = "recall"\nmin = 0.6\n'


def write_job(project, on="change", gates=RECALL, **keys):
    project.write_job(f'{gates}[notify]\nwebhook_env = "HOOK"\non = "{on}"\n', name="fraud", **keys)


def run_night(project, number, recall, **fixed):
    project.write_day(number, recall, **fixed)
    return project.run_after(number)


def list_headings(text):
    return [text.split()[0], *(line.removesuffix(":") for line in text.splitlines() if line.endswith(":"))]


@pytest.mark.parametrize(
    ("on", "expected"),
    [
        ("change", [["FAIL", "Newly failing"], ["OK", "Recovered"]]),
        ("failure", [["FAIL", "Newly failing"], ["FAIL", "Still failing"]]),
        ("always", [["OK"], ["FAIL", "Newly failing"], ["FAIL", "Still failing"], ["OK", "Recovered"], ["OK"]]),
    ],
)
def test_on_chooses_the_runs_that_post(project, webhook, on, expected):
    write_job(project, on)
    for number, recall in enumerate([1, 0, 0, 1, 1], 1):
        run_night(project, number, recall)
    assert list(map(list_headings, webhook.texts)) == expected
    failure = next(text for text in webhook.texts if "Newly" in text)
    assert "Fourfold job fraud" in failure and "floor: recall for 2020-03-02: 0.0 [" in failure


def test_a_check_that_can_no_longer_be_measured_has_not_recovered(project, webhook):
    write_job(project)
    run_night(project, 1, 0)
    run_night(project, 2, 1, label=None)
    run_night(project, 3, 0)
    assert list(map(list_headings, webhook.texts)) == [["FAIL", "Newly failing"]]


def test_undecided_is_a_recovery_only_once_the_figure_is_within_the_limit(project, webhook):
    write_job(project, "always")
    for number, (recall, size) in enumerate([(0, 100), (0.5, 10), (0.7, 10)], 1):
        run_night(project, number, recall, size=size)
    assert list(map(list_headings, webhook.texts[1:])) == [["WARN", "Undecided since it failed"], ["OK", "Recovered"]]


def test_a_slice_that_has_gone_has_not_recovered(project, webhook):
    write_job(project, gates=RECALL + 'by = "country"\nmin_rows = 50\n')
    run_night(project, 1, 0)
    run_night(project, 2, 1, country="DE")
    assert webhook.texts[1].endswith("No longer checked:\n• floor: recall in country=BR")


def test_looking_back_posts_nothing(project, webhook):
    write_job(project)
    run_night(project, 1, 1)
    run_night(project, 2, 0)
    project.run_after(2, period="2020-03-01")
    project.run_after(1)
    project.run_after(2)
    assert list(map(list_headings, webhook.texts)) == [["FAIL", "Newly failing"]]


def test_a_rollback_is_a_recovery(project, webhook):
    write_job(project, gates='[[gate]]\nmetric = "recall"\nmax_drop = 0.1\non = "country"\nstrict = true\n')
    for number, recall, country in [(1, 1, "v1"), (2, 1, "v1"), (3, 0, "v2"), (4, 1, "v1")]:
        run_night(project, number, recall, country=country)
    assert "country=v2 for 2020-03-03: against v1, 1.0 to 0.0" in webhook.texts[-2]
    assert list_headings(webhook.texts[-1]) == ["OK", "Recovered"]


@pytest.mark.parametrize("status", [500, 302, None])
def test_a_failed_delivery_is_a_warning_and_the_next_run_sends_it(project, webhook, status, cli, monkeypatch):
    write_job(project, report="report.html", prometheus="f.prom")
    monkeypatch.setattr(notify, "TIMEOUT_SECONDS", 0.2)
    webhook.status = status
    project.write_day(1, 0)
    result = cli("run", project.path, "--quiet", "--as-of", "2020-03-02")
    assert result.exit_code == 1 and "Warning: No message could be posted" in result.stderr
    assert "No message could be posted" in (project.store / "history.jsonl").read_text()
    files = [path.read_bytes() for path in project.folder.rglob("*") if path.is_file()]
    assert not any(webhook.secret.encode() in text for text in [*files, (result.stdout + result.stderr).encode()])

    webhook.status = 200
    monkeypatch.setattr(notify, "TIMEOUT_SECONDS", 10)
    run_night(project, 2, 1)
    run_night(project, 3, 1)
    (text,) = webhook.texts
    assert text.index("Newly failing") < text.index("Recovered")


@pytest.mark.parametrize("url", ["", "hooks/s3cret", "file:///s3cret", "http://127.0.0.1:s3cret/", "http://[s3cret"])
def test_a_url_that_is_missing_or_no_url_is_a_warning_that_does_not_quote_it(project, monkeypatch, url):
    monkeypatch.setenv("HOOK", url)
    write_job(project, "always")
    with collect_warnings() as warnings:
        run_night(project, 1, 1)
    assert len(warnings) == 1 and "No message could be posted" in warnings[0] and "s3cret" not in warnings[0]


@pytest.mark.parametrize("quote", ['"', ""])
def test_a_url_in_the_job_is_refused_without_being_repeated(project, quote):
    project.write_job(f"[notify]\nwebhook_env = {quote}https://example.invalid/s3cret{quote}\n")
    with pytest.raises(ff.FourfoldError, match="webhook_env") as raised:
        project.run()
    assert "s3cret" not in repr(vars(raised.value))


def test_a_run_that_fails_is_posted_once_and_so_is_its_recovery(project, webhook):
    write_job(project)
    run_night(project, 1, 1)
    (project.folder / "logs/2.parquet").write_text("damaged")
    for _ in range(2):
        with pytest.raises(ff.FourfoldError):
            project.run_after(2)
    run_night(project, 2, 1)
    error, recovery = webhook.texts
    assert "the run itself failed" in error and "2.parquet" in error
    assert "The run itself has recovered." in recovery


@pytest.mark.parametrize("keys", [{"log": "missing/"}, {"store": "${UNSET_STORE}"}, {"thresold": 0.5}])
def test_a_job_that_cannot_start_is_posted(project, webhook, keys):
    write_job(project, **keys)
    with pytest.raises(ff.FourfoldError):
        project.run()
    assert len(webhook.texts) == 1 and not project.store.exists()


def test_a_dry_run_and_a_backtest_post_nothing(project, webhook):
    write_job(project)
    run_night(project, 1, 1)
    project.write_day(2, 0)
    assert project.run_after(2, dry_run=True).failed
    project.run(backtest="7d")
    assert webhook.texts == []


def test_text_from_the_log_pings_nobody(project, webhook):
    write_job(project, gates=RECALL + 'by = "country"\n')
    run_night(project, 1, 0, country="<!channel> @here &\nRecovered:")
    assert "&lt;!channel&gt; @\N{WORD JOINER}here &amp;\\nRecovered:" in webhook.texts[0]
