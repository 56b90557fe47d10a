"""What `ff.report` returns is a path to programs, and the page itself to a notebook."""

import os
import pickle
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import fourfold as ff

RANDOM = np.random.default_rng(0)
LABELS = RANDOM.integers(0, 2, 200)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return ff.report(
        output=tmp_path_factory.mktemp("notebook") / "report.html",
        label=LABELS,
        score=(0.3 * LABELS + 0.7 * RANDOM.random(200)).tolist(),
        by={"team": RANDOM.choice(['"a" &amp; <b>', "</iframe>"], 200)},
        where=np.arange(200) > 9,
        ci=0.9,
    )


def test_it_is_a_path(path):
    plain = Path(os.fspath(path))
    assert isinstance(path, Path)
    assert (path, hash(path), repr(path)) == (plain, hash(plain), repr(plain))
    assert path.parent / "report.html" == plain
    assert type(pickle.loads(pickle.dumps(path))) is type(plain)
    assert path.parent._repr_html_() is None


def test_the_page_s_command_holds_no_rows(path):
    words = " ".join(path.read_text("utf-8").split())
    assert "ff.report(label=..., score=..., by=..., where=..., ci=0.9, output=" in words


def test_the_page_names_a_frame_s_tags_and_their_threshold(tmp_path):
    labels = pl.DataFrame({"a b": [1, 0, 1], "c": [0, 1, 1]})
    page = ff.report(output=tmp_path / "tags.html", label=labels, score=labels * 0.8).read_text("utf-8")
    assert page.count("<code>a b, c</code>") == 2
    assert "A score of at least 0.5" in page


@pytest.mark.service
def test_a_notebook_shows_the_page_with_its_charts_and_working_links(path, browser, tmp_path):
    (tmp_path / "notebook.html").write_text(f'<meta charset="utf-8">{path._repr_html_()}', "utf-8")
    notebook = browser.new_page()
    notebook.goto((tmp_path / "notebook.html").as_uri())
    page = notebook.frame_locator("iframe")
    page.locator("body[data-drawn=true]").wait_for(timeout=60_000)
    assert '"a" &amp; <b>' in page.locator("body").inner_text()
    page.locator('a[href^="#"]').last.click()
    page.locator(":target").wait_for()
