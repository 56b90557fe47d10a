"""The summary as Markdown, read back by a CommonMark parser."""

import html
import re
import sys

import polars as pl
import pytest
from markdown_it import MarkdownIt

import fourfold as ff
from tests.render.report.pages import Sections
from tests.samples import with_cells


def to_html(path):
    return MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(path.read_text("utf-8"))


def to_text(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", markup)).split())


def test_it_says_what_the_top_of_the_page_says(cli, fraud_log, tmp_path):
    for name in ("summary.md", "page.html"):
        assert cli("report", fraud_log, "--last", "7d", "-o", tmp_path / name).exit_code == 0
    summary, page = to_text(to_html(tmp_path / "summary.md")), Sections(tmp_path / "page.html")
    sentences = re.findall(r'<h1>(.*)</h1>|<span class="line">(.*)</span>', page.markup["answer"])
    assert len(sentences) > 4
    for sentence in sentences:
        assert to_text("".join(sentence)) in summary
    row = ff.evaluate(fraud_log, where="day >= '2026-11-22'", ci=0.95).row(0, named=True)
    assert "Recall {recall:.3f} {recall_low:.3f} to {recall_high:.3f}".format(**row) in summary


@pytest.mark.parametrize(
    "name",
    ["**x** _y_ ~~z~~", "<img src=x>", "[a](http://b.c)", "![a](b)", "a|b`c", "@everyone", "#12", "1. a &amp; b\\"],
)
def test_the_logs_text_stays_text(tmp_path, name):
    cells = {name: (20, 5, 50, 80), "other": (90, 5, 50, 10)}
    log = pl.concat(with_cells(*own, name, "no").with_columns(shop=pl.lit(shop)) for shop, own in cells.items())
    markup = to_html(ff.report(log, tmp_path / "summary.md", by="shop", positive=name, title=name))
    assert set(re.findall(r"<(\w+)", markup)) <= {
        *["h2", "p", "ul", "li", "strong", "code", "table", "thead", "tbody", "tr", "th", "td"]
    }
    assert to_text(markup).count(name) >= 5
    assert markup.count("<td") == 16
    assert not re.search(r"@\w|#\d|://", re.sub(r"<code>.*?</code>", "", markup))


def test_it_needs_no_extra_and_a_job_can_write_it(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "vl_convert", None)
    with_cells(8, 2, 89, 1).with_columns(day=pl.date(2026, 3, 1)).write_parquet(tmp_path / "log.parquet")
    (tmp_path / "job.toml").write_text('log = "log.parquet"\nstore = "store"\nperiod = "day"\nreport = "night.md"')
    ff.run(tmp_path / "job.toml")
    assert (tmp_path / "night.md").read_text("utf-8").startswith("## The model catches 8 of 9, with 2 false alarms\n")
