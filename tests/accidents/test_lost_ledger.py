"""A ledger that is gone, damaged or old is refused, and `ccd recover` goes on without it."""

import shutil

import pytest

import ccd
from ccd.core.hashing import sha256_of_file
from tests.support import fakes
from tests.support.photos import photo
from tests.support.projects import REPOSITORY, Project, metadata_of, rows_of

pytestmark = pytest.mark.slow
HARMS = {
    "is missing": lambda ledger, old: ledger.unlink(),
    "is empty": lambda ledger, old: ledger.write_bytes(b""),
    "is damaged": lambda ledger, old: ledger.write_bytes(b"junk" * 2000),
    "older than the release": lambda ledger, old: ledger.write_bytes(old),
}


def release_a_takedown(nightly):
    """Returns the ledger as it was before."""
    old = nightly.project.workspace.ledger_file.read_bytes()
    nightly.run("retract", "2.png", "--reason", "asked")
    nightly.project.build()
    return old


def test_it_is_refused_until_it_is_back(nightly):
    old, ledger = release_a_takedown(nightly), nightly.project.workspace.ledger_file
    nightly.grow()
    sound = ledger.read_bytes()

    for words, harm in HARMS.items():
        harm(ledger, old)
        nightly.assert_stops(words, "ccd recover")
        assert (nightly.run("status").code, nightly.run("verify").code) == (2, 1)

    ledger.write_bytes(sound)
    nightly.assert_goes_on()


@pytest.mark.parametrize("harm", HARMS)
def test_twins_go_on_from_the_newest_release_and_pay_only_for_what_is_new(twins, harm):
    old = release_a_takedown(twins)
    twins.grow()
    HARMS[harm](twins.project.workspace.ledger_file, old)

    assert "3 retracted image(s) stay barred" in twins.run("recover").out

    assert twins.run("gc").code == 2
    twins.assert_goes_on()
    assert (twins.run("gc").code, twins.run("verify").code) == (0, 0)
    assert "asked" in twins.run("why", "2.png").out


def test_a_takedown_and_a_limit_that_no_release_shows_outlast_the_ledger(nightly):
    nightly.project.build(limit=5)
    ledger = nightly.project.workspace.ledger_file
    old = ledger.read_bytes()
    nightly.run("retract", "2.png", "--reason", "asked")
    ledger.write_bytes(old)
    nightly.assert_stops("older than the takedown")
    ledger.unlink()

    assert [nightly.run(command).code for command in ("recover", "build")] == [0, 0]

    assert "2.png" not in nightly.released_names()
    assert (ccd.status(nightly.root).limit, nightly.newest().name) == (5, "3.0.0")


@pytest.mark.parametrize("until", ["caption", "release"])
def test_an_older_ledger_goes_on_after_a_takedown_and_gc(project, script, cli, until):
    def larger(request):
        # As a real editor's, its file is not the twin's, and so is freed.
        anchor = photo(int(seeds[request.anchor_id]))
        edit = fakes.patched(anchor, request.strategy.instruction, request.attempt)
        return edit.resize((320, 240))

    files = (project.root.parent / "corpus").glob("*.png")
    seeds = {sha256_of_file(path)[:16]: path.stem for path in files}
    script.hooks["edit"] = larger
    gone = rows_of(project.build())[0].id
    old = project.workspace.ledger_file.read_bytes()
    cli("retract", project.root, gone, "--reason", "asked")
    project.build(until=until)
    assert "Freed 0" not in cli("gc", project.root, "--paid").out
    project.workspace.ledger_file.write_bytes(old)

    assert cli("recover", project.root).code == 0

    assert gone not in {row.id for row in rows_of(project.build())}
    assert [cli(command, project.root).code for command in ("gc", "verify")] == [0, 0]


def test_the_releases_alone_keep_a_takedown(nightly):
    release_a_takedown(nightly)
    expected = metadata_of(ccd.status(nightly.root))
    nightly.project.workspace.ledger_file.unlink()
    nightly.project.workspace.safeguards.unlink()
    shutil.rmtree(nightly.project.workspace.blobs)

    assert "Repeat any" in nightly.run("recover").out

    built = nightly.project.build()
    assert (metadata_of(built), built.new_release) == (expected, False)


def test_a_stored_workspace_recovers_without_a_model_call(tmp_path, script, cli):
    root = shutil.copytree(REPOSITORY / "tests/fixtures/format-1", tmp_path / "w")
    (root / "ledger.sqlite").unlink()
    assert (cli("build", root).code, cli("recover", root).code) == (2, 0)

    built = Project(root, "corpus", screen={"min_side": 32}).build()

    assert (built.model_calls, built.new_release, built.twins) == (0, False, 4)


def test_a_sound_workspace_is_left_as_it_is(twins):
    assert "nothing to recover" in twins.run("recover").out
    assert (twins.run("gc").code, twins.project.build().model_calls) == (0, 0)
