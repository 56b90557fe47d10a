import pytest

from fourfold import FourfoldError
from fourfold.output_files import check_output_path
from tests.messages import collect_notes


@pytest.fixture(autouse=True)
def log_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs" / "a.csv").write_text("label,prediction\n1,1\n")
    (tmp_path / "link.html").symlink_to("logs/a.csv")


@pytest.mark.parametrize("path", ["logs", "missing/result.csv"])
def test_an_output_is_a_file_in_a_folder_that_exists(path):
    with pytest.raises(FourfoldError, match="a folder that exists") as caught:
        check_output_path(path, [], "junit")
    assert (caught.value.option, caught.value.file) == ("junit", path)


@pytest.mark.parametrize(
    ("path", "log"),
    [("logs/a.csv", "logs/a.csv"), ("logs/a.csv", "logs"), ("logs/a.csv", "**/*.csv"), ("link.html", "logs/a.csv")],
)
def test_an_output_never_overwrites_an_input(path, log):
    with pytest.raises(FourfoldError, match="would overwrite the log itself"):
        check_output_path(path, [log], "output")


@pytest.mark.parametrize(
    ("path", "has_note"), [("logs/b.csv", True), ("logs/_b.csv", False), ("logs/b.html", False), ("b.csv", False)]
)
def test_a_new_file_that_the_next_run_would_read_gets_a_note(path, has_note):
    with collect_notes() as notes:
        check_output_path(path, ["logs"], "output")
    assert bool(notes) == has_note
