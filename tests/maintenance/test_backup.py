import errno
import shutil
import sqlite3
import threading
from contextlib import closing

import pytest

from ccd.core.progress import Progress
from ccd.maintenance.backup import back_up
from ccd.store.database import Database
from ccd.store.receipts import Spending
from tests.support.photos import write_corpus
from tests.support.projects import Project, metadata_of


def test_a_copy_taken_during_a_build_builds_to_the_same_release(project, script, tmp_path):
    project.build()
    corpus = write_corpus(tmp_path / "corpus", range(1, 9))
    once = threading.Lock()

    def copy_midway(request):
        if once.acquire(blocking=False):
            back_up(project.workspace, tmp_path / "copy", Progress())

    script.hooks["caption"] = copy_midway
    finished = project.build()
    copy = Project(tmp_path / "copy", corpus)
    assert copy.versions() == ["1.0.0"]

    restored = copy.build()

    assert (metadata_of(restored), copy.versions()) == (metadata_of(finished), project.versions())
    assert 0 < restored.model_calls < finished.model_calls


def test_a_servers_live_database_is_copied_whole_and_stays_private(project, tmp_path, cli):
    folder = project.root / "label-studio"
    folder.mkdir(mode=0o700)
    with closing(sqlite3.connect(folder / "server.sqlite3", isolation_level=None)) as live:
        live.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t AS SELECT 'an answer'")

        assert cli("backup", project.root, tmp_path / "copy").code == 0

    copied = tmp_path / "copy" / "label-studio"
    assert [path.name for path in copied.iterdir()] == ["server.sqlite3"]
    with closing(sqlite3.connect(copied / "server.sqlite3")) as copy:
        assert copy.execute("SELECT * FROM t").fetchall() == [("an answer",)]
    assert copied.stat().st_mode & 0o777 == 0o700


def test_spending_is_copied_without_the_payment_that_is_under_way(project, tmp_path, cli):
    Spending(project.root).add(1.5)
    with closing(sqlite3.connect(project.root / "spending.sqlite")) as paying:
        paying.execute("UPDATE spent SET units = units * 2")
        assert (project.root / "spending.sqlite-journal").exists()

        assert cli("backup", project.root, tmp_path / "copy").code == 0

    assert not list((tmp_path / "copy").glob("*-journal"))
    assert Spending(tmp_path / "copy").total() == 1.5


def test_it_overwrites_nothing(project, tmp_path, cli):
    assert "already exists" in cli("backup", project.root, tmp_path / "corpus").err
    assert "inside the workspace" in cli("backup", project.root, project.root / "copy").err


def test_a_full_disk_leaves_no_half_copy(project, tmp_path, cli, monkeypatch):
    def full(*arguments, **options):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(shutil, "copy2", full)

    assert cli("backup", project.root, tmp_path / "copies" / "copy").code == 3
    assert list((tmp_path / "copies").iterdir()) == []


def test_only_its_owner_may_read_a_backup(project, cli, tmp_path):
    project.build()
    (tmp_path / "empty").mkdir(mode=0o755)

    for target in (tmp_path / "new", tmp_path / "empty"):
        assert (cli("backup", project.root, target).code, target.stat().st_mode & 0o077) == (0, 0)


def test_an_empty_folder_is_filled_in_place_as_a_mount_point_must_be(project, cli, tmp_path):
    project.build()
    (target := tmp_path / "disk").mkdir()
    before = target.stat().st_ino

    assert cli("backup", project.root, target).code == 0

    assert (target.stat().st_ino, cli("verify", target).code) == (before, 0)


@pytest.mark.parametrize("method", ["_migrate", "require_sound"])
def test_a_full_disk_is_not_taken_for_a_damaged_ledger(project, cli, monkeypatch, method):
    def fill(*arguments):
        with closing(sqlite3.connect(":memory:")) as small:
            small.executescript("PRAGMA max_page_count = 1; CREATE TABLE t (a)")

    monkeypatch.setattr(Database, method, fill)

    checked = cli("verify", project.root)

    assert (checked.code, "disk is full" in checked.err) == (3, True)
    assert "damaged" not in checked.out
