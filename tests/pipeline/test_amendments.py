"""`ccd fix` and `ccd drop`."""

import json
import shlex
import threading
from pathlib import Path

import pytest

from ccd.core.errors import InputError
from ccd.pipeline.amendments import drop_twins
from tests.support.label_studio import choice
from tests.support.photos import photo_row, write_corpus, write_rows
from tests.support.projects import Project, metadata_of, rows_of
from tests.support.verdicts import give, waiting


@pytest.fixture
def project(tmp_path, script):
    return Project(tmp_path / "w", write_corpus(tmp_path / "corpus", [1]))


def causes(cli, old, new):
    (group,) = json.loads(cli("diff", old.release, new.release, "--json").out)["changed"]
    return [(cause["image"], cause["reason"]) for cause in group["why"]]


def test_a_fix_is_released_explained_and_outlasts_a_new_model(project, script, cli):
    first = project.build()
    anchor, twin, other = rows_of(first)

    assert cli("fix", project.root, twin.id, "--caption", 2, "A slip.").code == 0
    said = cli("fix", project.root, twin.id[:20], "--caption", 2, " A <b>狗</b>\r\nhere. ")
    second = project.build()

    assert "It was: A slip." in said.out
    assert [row.captions for row in rows_of(second)] == [
        anchor.captions,
        (twin.captions[0], "A <b>狗</b> here."),
        other.captions,
    ]
    assert (second.model_calls, rows_of(second)[1].verification) == (0, "machine")
    assert causes(cli, first, second) == [(twin.id, "captions_fixed")]
    assert "the builder made caption 2" in cli("why", project.root, twin.id).out
    assert cli("verify", second.release).code == 0
    script.version = 2
    assert metadata_of(project.build()) == metadata_of(second)
    assert rows_of(project.build(redo="caption"))[1].captions[1] == "A <b>狗</b> here."
    with pytest.raises(InputError, match="set aside 1 verdict"):
        project.build(redo="acquire")


def test_a_fix_is_checked_like_any_caption(project, cli):
    anchor, twin, _ = rows_of(first := project.build())
    cli("fix", project.root, anchor.source_image, "--caption", 1, "Mine alone.")

    for arguments, cause in (
        ((twin.id, "--caption", 1, " ... "), "has no words"),
        ((twin.id, "--caption", 1, anchor.captions[1].upper()), f"{anchor.id} has the same"),
        ((twin.id, "--caption", 2, "mine, alone"), f"{anchor.id} has the same"),
        ((twin.id, "--caption", 0, "Fine."), "takes 1 to 2"),
        ((twin.id, "--caption", 3, "Fine."), "takes 1 to 2"),
        ((twin.id, "--caption", 1, "Fine \udcff"), "not valid UTF-8"),
        ((f"{anchor.id}-zz", "--caption", 1, "Fine."), "has no twin"),
        ((f"{anchor.id}-", "--caption", 1, "Fine."), "Several twins"),
    ):
        refused = cli("fix", project.root, *arguments)
        assert (refused.code, cause in refused.err) == (2, True), refused.err

    assert causes(cli, first, project.build()) == [(anchor.id, "captions_fixed")]


def test_a_fix_follows_its_original_caption(project, script, cli, tmp_path):
    corpus = tmp_path / "corpus"
    script.hooks["propose"] = lambda request: []
    anchor = rows_of(project.build())[0]
    cli("fix", project.root, anchor.id, "--caption", 2, "Mine.")

    write_rows(corpus, [photo_row(corpus, 1, captions=list(reversed(anchor.original_captions)))])
    project.build(redo="caption")
    assert rows_of(project.build())[0].captions[0] == "Mine."

    write_rows(corpus, [photo_row(corpus, 1, captions=["Another.", "And another."])])
    assert "Mine." not in rows_of(project.build(redo="caption"))[0].captions
    assert "which is not used" in cli("why", project.root, anchor.id).out


def test_a_drop_makes_no_other_attempt_and_can_be_undone(project, script, cli):
    first = project.build()
    anchor, twin, other = rows_of(first)

    assert "is an anchor" in cli("drop", project.root, anchor.id).err
    assert cli("drop", project.root, twin.id).code == 0
    second = project.build()

    assert (rows_of(second), second.rejected) == ((anchor, other), {"dropped": 1})
    assert causes(cli, first, second) == [(twin.id, "dropped")]
    assert "the builder dropped" in cli("why", project.root, twin.id).out
    assert "already dropped" in cli("drop", project.root, twin.id).out
    cli("drop", project.root, twin.id, "--undo")
    third = project.build()
    assert (metadata_of(third), second.model_calls + third.model_calls) == (metadata_of(first), 0)

    cli("drop", project.root, twin.id)
    script.version = 2
    assert [row.strategy for row in rows_of(project.build())] == [None, other.strategy]


def test_an_imported_release_can_be_amended(project, tmp_path, cli):
    again = Project(tmp_path / "again", project.build().release)
    anchor, twin, other = rows_of(first := again.build())

    cli("drop", again.root, twin.id)
    cli("fix", again.root, other.id, "--caption", 1, "Mine.")
    second = again.build()

    assert [row.captions[0] for row in rows_of(second)] == [anchor.captions[0], "Mine."]
    assert causes(cli, first, second) == [(twin.id, "dropped"), (other.id, "captions_fixed")]


def test_they_wait_their_turn_beside_a_watch_but_not_beside_a_build(project, cli):
    twin = rows_of(project.build())[1]
    drop = threading.Thread(target=lambda: drop_twins(project.workspace, [twin.id], undo=False))

    with project.workspace.writing():
        assert "already running" in cli("drop", project.root, twin.id).err
    with project.workspace.watching():
        with project.workspace.writing():
            drop.start()
            drop.join(0.3)
            assert drop.is_alive()
        drop.join()

    assert project.build().rejected == {"dropped": 1}


def test_dropping_a_rejected_twin_spares_the_one_that_replaced_it(project, cli):
    twin = rows_of(project.build())[1]
    project.configure(review={"tool": "label-studio", "twins": {"people": 1}})
    project.configure(review={"strategies": {"share": 0}, "captions": {"share": 0}})
    project.build()
    for task in waiting(project, "twins"):
        give(project, task, "ann", choice("verdict", "Unsafe"))
    project.build()

    refused = cli("drop", project.root, twin.id)

    assert (refused.code, "rejected as unsafe" in refused.err) == (2, True)


@pytest.mark.slow
def test_the_commands_that_the_report_offers_work_as_copied(
    project, cli, browser, tmp_path, monkeypatch
):
    corpus, awkward = tmp_path / "corpus", "- It's $5 `here` <b>"
    write_rows(corpus, [photo_row(corpus, 1, captions=[awkward])])
    anchor, twin, other = rows_of(first := project.build())
    page = browser.new_context(permissions=["clipboard-read", "clipboard-write"]).new_page()
    page.goto(Path(first.release, "report.html").as_uri())

    def copied(image, button):
        details = page.locator("details").nth(image)
        if details.get_attribute("open") is None:
            details.locator("summary").click()
        details.locator("button").nth(button).click()
        page.wait_for_selector(".copied:focus")
        return page.evaluate("navigator.clipboard.readText()")

    monkeypatch.chdir(project.root)
    assert (copied(0, 0), page.locator("details button").count()) == (anchor.id, 2)
    for command in (copied(1, 1).replace("thing", "item"), copied(2, 2)):
        assert cli(*shlex.split(command)[1:]).code == 0

    assert [(row.id, row.captions[0]) for row in rows_of(project.build())] == [
        (anchor.id, anchor.captions[0]),
        (twin.id, twin.captions[0].replace("thing", "item")),
    ]
    assert twin.captions[0].startswith(awkward) and other.id in command


def test_several_twins_are_dropped_together_or_not_at_all(project, cli):
    anchor, *twins = (row.id for row in rows_of(project.build()))

    assert (cli("drop", project.root, *twins, anchor).code, project.build().twins) == (2, 2)
    assert (cli("drop", project.root, *twins, twins[0]).code, project.build().twins) == (0, 0)
    assert (cli("drop", project.root, *twins, "--undo").code, project.build().twins) == (0, 2)
