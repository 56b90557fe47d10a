"""Damaged stores and partial restores: readers notice, `verify` names the file, and `--rebuild` repairs it."""

import json
import random
import shutil

import polars as pl
import pytest

import fourfold as ff
from fourfold.store.generations import encode_marker
from tests.jobs.project import LABELS, Project, count_cells
from tests.messages import collect_warnings

GATE = "[[gate]]\nrequire_rows = 1\n"


@pytest.fixture
def stored(project):
    """Two runs. The 1st has two files, the 2nd has one, and the 40th is in another month."""
    project.write_job(GATE)
    project.rows = project.write("a.parquet", project.make_rows(1)) + project.write("b.parquet", project.make_rows(1))
    project.run_after(1)
    project.first_backup = shutil.copytree(project.store, project.folder / "backup")
    project.rows += project.write("c.parquet", project.make_rows(2))
    project.rows += project.write("d.parquet", project.make_rows(40))
    project.run_after(2)
    return project


def find_latest(project, pattern):
    """Of the files in `tallies` that match, the one of the latest generation."""
    return max(project.store.glob(f"tallies/{pattern}"), key=lambda path: int(path.name.split(".")[1]))


def flip_bit(path, position=None):
    content = bytearray(path.read_bytes())
    position = 4 * len(content) if position is None else position
    content[position // 8] ^= 1 << position % 8
    path.write_bytes(content)


def list_damage(project):
    return {row["file"]: row for row in ff.verify(project.store).filter(status="damaged").iter_rows(named=True)}


def name_in(project, path):
    return str(path.relative_to(project.store))


def test_verify_lists_every_file_of_a_sound_store_and_changes_none(stored, cli):
    before = stored.read_store_files()
    assert dict(ff.verify(stored.store).select("file", "status").rows()) == dict.fromkeys(before, "ok")
    result = cli("verify", stored.store)
    assert (result.exit_code, result.stdout) == (0, f"No damage in {len(before)} files.\n")
    assert stored.read_store_files() == before


def test_verify_exits_2_and_names_all_that_is_damaged(stored, cli):
    flipped, removed = find_latest(stored, "2020-04.*.scores.*"), stored.store / "counts/2020-03-02.parquet"
    flip_bit(flipped)
    removed.unlink()
    result = cli("verify", stored.store)
    assert result.exit_code == 2 and "--rebuild" in result.stdout
    assert f"{name_in(stored, flipped)}: it does not match its checksum" in result.stdout
    assert "counts/2020-03-02.parquet: it is missing" in result.stdout
    result = cli("verify", stored.store, "--format", "json")
    assert result.exit_code == 2 and [row["status"] for row in json.loads(result.stdout)].count("damaged") == 2


def test_verify_refuses_what_is_no_store(stored, cli):
    for path in (stored.folder / "logs", stored.folder / "missing"):
        result = cli("verify", path)
        assert result.exit_code == 2 and "is no store" in result.stderr


def test_no_flipped_bit_changes_an_answer_without_an_error(stored):
    def read_tallies():
        return ff.evaluate(stored.store, by="period,country", metrics="f1,roc_auc,brier").with_columns(
            pl.col(pl.Float64).round(12)
        )

    def read_view(view):
        return ff.query(f"FROM {view} ORDER BY ALL", store=stored.store)

    def list_readers(name):
        """Those that have a use for the file. Each view is read whole, which takes a while."""
        views = {"ledger": "files", "history": "history", "gates": "gates", "verdicts": "gates", "counts": "counts"}
        return [view for word, view in views.items() if word in name] or [None]

    def read(view):
        return read_tallies() if view is None else read_view(view)

    files = stored.read_store_files()
    answers = {view: read(view) for name in files for view in list_readers(name)}
    chance = random.Random(17)
    errors = 0
    for _ in range(500):
        name = chance.choice(sorted(files))
        flip_bit(stored.store / name, chance.randrange(8 * len(files[name])))
        assert name in list_damage(stored)
        for view in list_readers(name):
            try:
                assert read(view).equals(answers[view]), name
            except ff.FourfoldError as error:
                assert name in str(error)
                errors += 1
        (stored.store / name).write_bytes(files[name])
    assert errors > 100


@pytest.mark.parametrize("how", ["flip", "remove"])
def test_a_rebuild_repairs_any_one_file(stored, tmp_path, how):
    for number, name in enumerate(stored.read_store_files()):
        project = Project(shutil.copytree(stored.folder, tmp_path / str(number)), GATE)
        if how == "flip":
            flip_bit(project.store / name)
            assert "--rebuild" in list_damage(project)[name]["repair"].replace("rebuild=True", "--rebuild")
        elif "ledger" in name or not name.startswith("tallies"):
            (project.store / name).unlink()
        else:
            continue
        project.run_after(2, rebuild=True)
        assert project.holds(stored.rows) and project.is_sound(), name


@pytest.mark.parametrize("pattern", ["fourfold-store.json", "manifests/*4.json", "tallies/history.4.*"])
@pytest.mark.parametrize("content", [b"", b"[]", b'{"format": 2}', b"\xff\xfe{", b"null\n"])
def test_a_garbled_manifest_or_history_exits_2_and_changes_nothing(stored, cli, pattern, content):
    next(stored.store.glob(pattern)).write_bytes(content)
    before = stored.read_store_files()
    for command in (["run", stored.path], ["verify", stored.store], ["query", "FROM history", "--store", stored.store]):
        assert cli(*command).exit_code == 2
    assert stored.read_store_files() == before


def test_an_old_manifest_beside_new_files_is_refused_untouched(stored, cli):
    shutil.rmtree(stored.store / "manifests")
    shutil.copytree(stored.first_backup / "manifests", stored.store / "manifests")
    shutil.copy(stored.first_backup / "fourfold-store.json", stored.store)
    before = stored.read_store_files()
    result = cli("run", stored.path)
    assert result.exit_code == 2 and "does not add up" in result.stderr
    assert stored.read_store_files() == before
    assert "Restore the latest manifest" in list_damage(stored)["counts/2020-03-02.parquet"]["repair"]
    stored.run_after(2, rebuild=True)
    assert stored.holds(stored.rows) and stored.is_sound()


def test_counts_that_only_a_lost_manifest_knew_go_only_by_name(stored):
    for path in sorted(stored.store.glob("manifests/*"))[-2:]:
        path.unlink()
    stored.remove("c.parquet")
    before = stored.read_store_files()
    with pytest.raises(ff.FourfoldError, match="forget='2020-03-02'"):
        stored.run(rebuild=True)
    assert stored.read_store_files() == before
    stored.run(rebuild=True, forget="2020-03-02")
    assert stored.holds([row for row in stored.rows if row["ts"].day != 2]) and stored.is_sound()


def test_an_old_backup_copied_over_the_store_loses_nothing(stored):
    stored.remove("c.parquet")
    shutil.copytree(stored.first_backup, stored.store, dirs_exist_ok=True)
    stored.run_after(2)
    assert stored.holds(stored.rows)


def test_a_lost_ledger_keeps_what_expired_files_gave(stored):
    stored.remove("a.parquet", "c.parquet")
    stored.run()
    for path in stored.store.glob("tallies/ledger.*"):
        path.unlink()
    with pytest.raises(ff.FourfoldError, match="does not add up"):
        stored.run()
    stored.run(rebuild=True)
    assert stored.holds(stored.rows) and stored.is_sound()
    stored.rows += stored.write("e.parquet", stored.make_rows(3))
    assert stored.run().files_read == 1 and stored.holds(stored.rows)


def rebuild_without_ledger(project):
    for path in project.store.glob("tallies/ledger.*"):
        path.unlink()
    with collect_warnings() as warnings:
        project.run(rebuild=True)
    return " ".join(warnings)


def test_after_a_lost_ledger_new_partitions_and_undated_rows_need_no_decision(project):
    project.write_job(period="ts:month")
    rows = project.write("day=1/a.parquet", project.make_rows(1))
    rows += project.write("day=2/a.parquet", project.make_rows(2) + project.make_rows(2, 1, ts=None))
    project.run()
    project.remove("day=1/a.parquet")
    rebuild_without_ledger(project)
    rows += project.write("day=3/a.parquet", project.make_rows(3))
    project.run()
    assert ff.query("SELECT sum(n + unlabelled) FROM counts", store=project.store).item() == len(rows)


def test_a_lost_ledger_does_not_hide_a_compaction_that_was_caught_halfway(project):
    rows = project.write("a.parquet", project.make_rows(1)) + project.write("b.parquet", project.make_rows(1))
    project.run()
    project.write("all.parquet", rows)
    project.run()
    project.remove("a.parquet", "b.parquet")
    assert "recount='2020-03-01'" in rebuild_without_ledger(project)
    project.run(recount="2020-03-01")
    assert project.holds(rows)


def test_labels_can_still_be_withdrawn_after_a_lost_ledger(project):
    project.write_job(LABELS)
    first, second = project.write("a.parquet", project.make_rows(1, 2, label=True), without=["label"])
    project.write_labels("1.csv", {first["id"]: True, second["id"]: True})
    project.run()
    rebuild_without_ledger(project)
    project.write_labels("1.csv", {first["id"]: True})
    project.run()
    assert project.holds([first, second | {"label": None}])


def test_stores_that_may_overlap_get_a_warning_after_a_lost_ledger(stored):
    other = shutil.copytree(stored.store, stored.folder / "other")
    stored.remove("a.parquet", "b.parquet", "c.parquet", "d.parquet")
    rebuild_without_ledger(stored)
    with collect_warnings() as warnings:
        ff.evaluate([stored.store, other])
    assert any("may have counted the same files" in text for text in warnings)


def test_tallies_with_no_manifest_are_a_damaged_store_and_stay(stored):
    shutil.rmtree(stored.store / "manifests")
    (stored.store / "fourfold-store.json").unlink()
    before = stored.read_store_files()
    assert list(list_damage(stored)) == ["fourfold-store.json"]
    with pytest.raises(ff.FourfoldError, match="no manifest that can be read"):
        stored.run(rebuild=True)
    assert stored.read_store_files() == before


@pytest.mark.parametrize("option", ["forget", "recount"])
def test_damage_that_the_log_cannot_repair_stays_until_it_is_given_up(stored, option):
    stored.remove("d.parquet")
    stored.run()
    damaged = find_latest(stored, "2020-04.*.cells.*")
    flip_bit(damaged)
    assert "recount='2020-04-09'" in list_damage(stored)[name_in(stored, damaged)]["repair"]
    with collect_warnings() as warnings, pytest.raises(ff.FourfoldError, match="cannot be read"):
        stored.run(rebuild=True)
    assert any("still damaged" in text for text in warnings)
    assert damaged.exists() and (stored.store / "counts/2020-04-09.parquet").exists()
    stored.run(rebuild=True, **{option: "2020-04-09"})
    assert stored.holds(stored.rows[:-40]) and stored.is_sound()


def test_sums_are_repaired_from_their_contributions_after_the_log_has_gone(stored):
    stored.remove("a.parquet", "b.parquet")
    stored.run()
    damaged = find_latest(stored, "2020-03.*.cells.????????.parquet")
    flip_bit(damaged)
    assert "expired" not in list_damage(stored)[name_in(stored, damaged)]["repair"]
    stored.run(rebuild=True)
    assert stored.holds(stored.rows) and stored.is_sound()


def test_a_changed_copy_is_written_again_by_the_next_run(stored):
    shutil.copy(stored.store / "counts/2020-03-02.parquet", stored.store / "counts/2020-03-01.parquet")
    with collect_warnings() as warnings:
        stored.run()
    assert any("counts/2020-03-01.parquet" in text for text in warnings)
    assert stored.holds(stored.rows) and stored.is_sound()


def test_a_damaged_copy_of_a_label_file_is_noticed_and_made_again(project):
    project.write_job(LABELS)
    rows = project.write("a.parquet", project.make_rows(1, label=True), without=["label"])
    project.write_labels("1.csv", {row["id"]: True for row in rows})
    project.run()
    flip_bit(find_latest(project, "labels.*"))
    project.write("a.parquet", rows, without=["label"])
    with pytest.raises(ff.FourfoldError, match="does not match its checksum"):
        project.run()
    project.run(rebuild=True)
    assert project.holds(rows) and project.is_sound()


def test_the_generations_before_the_last_three_changes_stay_whole(project):
    states = []
    for _ in range(6):
        states.append(project.write("a.parquet", project.make_rows(1)))
        project.run()
        project.run()
    for rows in reversed(states[-4:-1]):
        current = project.read_stored_cells()
        while project.read_stored_cells() == current:
            max(project.store.glob("manifests/*.json")).unlink()
            (project.store / "fourfold-store.json").write_bytes(encode_marker(0))
        assert project.read_stored_cells() == count_cells(rows)
    assert len(list(project.store.glob("tallies/*.cells.*"))) == 4
