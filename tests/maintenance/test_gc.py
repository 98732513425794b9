import shutil

import pytest

from ccd.annotation.sync import queue_blind_test
from ccd.core.errors import Rejection, Unavailable
from ccd.core.progress import Progress
from ccd.maintenance.gc import collect_garbage
from ccd.store.pictures import BlobStore
from tests.support import fakes
from tests.support.label_studio import choice
from tests.support.photos import photo, write_corpus
from tests.support.projects import Project, metadata_of
from tests.support.verdicts import give, waiting


def gc(project):
    return collect_garbage(project.workspace, Progress(), paid=True).blobs


def blobs_of(project):
    return {path.name for path in project.workspace.blobs.glob("*/*")}


def refusing_each_first_twin():
    seen = set()

    def check(request):
        if (request.anchor, request.strategy) not in seen:
            seen.add((request.anchor, request.strategy))
            raise Rejection("wrong_change")

    return check


def test_rejected_edits_are_freed_and_nothing_is_done_again(project, script, cli):
    script.hooks["check"] = refusing_each_first_twin()
    first, before = project.build(), blobs_of(project)
    (project.workspace.blobs / min(before)[:2] / ".killed.partial").write_bytes(b"half")

    # Each of the six edits, and the JPEG that was made ready for it.
    assert "Would free 12 blobs" in cli("gc", project.root, "--dry-run", "--paid").out
    assert before < blobs_of(project)
    assert "Freed 12 blobs" in cli("gc", project.root, "--paid").out

    assert (len(blobs_of(project) & before), gc(project)) == (len(blobs_of(project)), 0)
    project.configure(strategies={"search_attempts": 1})
    again = project.build()
    assert (again.model_calls, again.new_release, again.rejected) == (0, False, first.rejected)


@pytest.mark.parametrize("size", [(160, 120), (320, 240)])
def test_a_freed_edit_is_made_again_when_it_is_judged_again(tmp_path, script, size):
    corpus = write_corpus(tmp_path / "corpus", [1])
    script.hooks["edit"] = lambda r: fakes.patched(photo(1, size), r.strategy, r.attempt)
    expected = Project(tmp_path / "plain", corpus).build()
    script.hooks["check"] = refusing_each_first_twin()
    project = Project(tmp_path / "w", corpus)
    project.build()
    assert gc(project) >= 2

    result = project.build(redo="check")

    assert (result.failed, metadata_of(result)) == (0, metadata_of(expected))


def test_a_photo_that_left_is_freed_and_can_come_back(project, tmp_path):
    first = project.build()
    write_corpus(tmp_path / "corpus", [1, 2])
    project.build()
    assert gc(project) == 0
    expected = metadata_of(first)
    shutil.rmtree(first.release)

    assert gc(project) == 6

    write_corpus(tmp_path / "corpus", [1, 2, 3])
    assert metadata_of(project.build()) == expected


def test_what_people_saw_stays_though_its_photo_has_left(project, tmp_path):
    gates = {"strategies": {"share": 0.0}, "twins": {"share": 1.0, "people": 1}}
    project.configure(review={"tool": "label-studio", **gates})
    project.build()
    for task in waiting(project, "twins"):
        give(project, task, "first", choice("verdict", "Poor quality"))
    project.build()
    waiting(project, "twins")
    write_corpus(tmp_path / "corpus", [1])
    project.build(allow_loss=True)

    assert gc(project) == 0


def test_edits_made_ahead_for_an_open_group_stay(project, script):
    def down(request):
        raise Unavailable("The checker is down.")

    project.configure(edit={"attempts_ahead": 2})
    script.hooks["check"] = down
    project.build(limit=1)

    assert (script.count("edit"), gc(project)) == (4, 0)


def test_imported_groups_blind_tasks_and_the_pool_index_stay(project, tmp_path):
    earlier = project.build()
    later = Project(tmp_path / "later", earlier.release)
    later.build(until="ingest")
    with later.workspace.writing() as ledger:
        ledger.db.set_meta("pool_index", BlobStore(later.workspace.blobs).put(b"the pool's index"))
    other = Project(tmp_path / "other", write_corpus(tmp_path / "more", [4]))
    with other.workspace.writing() as ledger:
        queue_blind_test(other.workspace, ledger, project.workspace.releases / "1.0.0", 2)

    assert (gc(later), gc(other), len(blobs_of(other)) >= 2) == (0, 0, True)
    assert metadata_of(later.build()) == metadata_of(earlier)


def test_it_deletes_nothing_beside_a_build_a_backup_or_a_damaged_release(project, script, cli):
    script.hooks["check"] = refusing_each_first_twin()
    project.build(limit=1)
    before = blobs_of(project)

    for lock in (project.workspace.writing, project.workspace.holding_blobs):
        with lock():
            assert "already running" in cli("gc", project.root).err
    (project.workspace.releases / "1.0.0" / "metadata.jsonl").write_text("{")

    assert (cli("gc", project.root).code, blobs_of(project)) == (2, before)


@pytest.mark.parametrize("slip", ["typo = 1", "[[[ # photos of recipes"])
def test_a_slip_in_the_settings_does_not_stop_gc(project, tmp_path, cli, slip):
    undisturbed = Project(tmp_path / "undisturbed", project.settings["corpus"]["path"]).build()
    project.build(until="caption")
    config = project.workspace.config
    sound, before = config.read_text(), blobs_of(project)
    config.write_text(f"{sound}\n{slip}\n")

    assert "Freed" in cli("gc", project.root).out

    assert blobs_of(project) < before
    config.write_text(sound)
    built = project.build()
    assert (built.model_calls, metadata_of(built)) == (0, metadata_of(undisturbed))
