import json
import shutil
from pathlib import Path

import pytest

import ccd
from ccd import load_release
from ccd.core.progress import Progress
from ccd.images.codec import decode, encode_jpeg
from ccd.maintenance.gc import collect_garbage
from tests.support import fakes
from tests.support.loopback import Response
from tests.support.photos import photo, photo_row, write_corpus, write_rows
from tests.support.projects import Project, rows_of
from tests.support.search_servers import SearchServer


def retract(cli, project, image):
    return cli("retract", project.root, image, "--reason", "Private request 17.")


def names(rows):
    return {row.source_image for row in rows}


def newest_rows(project):
    return load_release(project.workspace.releases / project.versions()[-1]).rows


def list_with(corpus, seeds, **images):
    """The corpus, with these images added at another size and in another encoding."""
    rows = [photo_row(corpus, seed) for seed in seeds]
    for name, image in images.items():
        image.resize((240, 180)).save(corpus / f"{name}.jpg", quality=70)
        rows.append({"file_name": f"{name}.jpg", "caption": "A picture."})
    write_rows(corpus, rows)


def test_an_anchor_leaves_with_its_edits_and_old_releases_are_listed(project, cli):
    first = project.build()
    files = [row.file_name for row in rows_of(first) if row.source_image == "2.png"]

    said = retract(cli, project, "2.png").out
    second = project.build()

    assert f"Still in {first.release}: {', '.join(files)}" in said
    assert (names(rows_of(second)), second.rejected) == ({"1.png", "3.png"}, {"retracted": 1})
    assert "retracted (" in cli("diff", first.release, second.release).out
    assert "Private request 17." in cli("why", project.root, "2.png").out
    assert not any(b"Private request" in f.read_bytes() for f in Path(second.release).glob("*.*"))
    assert retract(cli, project, "2.png").out == said


def test_a_twin_leaves_a_reopened_group_at_once_and_is_replaced(project, script, cli):
    twin = rows_of(project.build(limit=1))[1]
    project.build(redo="caption", until="screen")

    retract(cli, project, twin.id)
    cli("release", project.root)

    assert len(newest_rows(project)) == 2
    rows = rows_of(project.build())
    assert (len(rows), twin.id in {row.id for row in rows}) == (3, False)


def test_neither_it_nor_its_edit_returns_re_encoded(project, tmp_path, cli):
    first = project.build()
    edit = next(r for r in rows_of(first) if r.source_image == "2.png" and r.anchor_id)
    edited = decode((Path(first.release) / edit.file_name).read_bytes())
    retract(cli, project, "2.png")
    write_corpus(tmp_path / "corpus", [1])
    project.build()
    (Path(first.release)).rename(tmp_path / "withdrawn")
    collect_garbage(project.workspace, Progress())
    list_with(tmp_path / "corpus", [1], again=photo(2), edited=edited)
    project.configure(screen={"duplicate_radius": 0})

    result = project.build()

    assert (names(rows_of(result)), result.rejected) == ({"1.png"}, {"retracted": 2})


def test_it_does_not_return_as_a_search_hit(project, script, cli):
    project.build(limit=2, until="ingest")
    retract(cli, project, "2.png")
    script.hooks["propose"] = lambda request: [fakes.strategy("red", method="search")]
    found = Response(encode_jpeg(photo(2, (320, 240)), 80), headers={"Content-Type": "image/jpeg"})
    with SearchServer() as server:
        server.intercept = lambda request: found if request.path.endswith("photo0.jpg") else None
        project.configure(backends={"search": ["openverse"]}, **server.settings)

        result = project.build()

    _, twin = rows_of(result)
    assert (twin.provenance.attempt, result.rejected) == (2, {"retracted": 2})


def test_a_copy_under_another_id_in_an_old_release_is_listed(project, tmp_path, cli):
    first = project.build()
    list_with(tmp_path / "corpus", [1], again=photo(2))
    second = project.build(allow_loss=True)

    said = retract(cli, project, "again.jpg").out

    assert [line.count("images/") for line in said.splitlines() if "Still in" in line] == [3, 3]
    assert first.release in said
    assert second.release in said


def test_imported_groups_lose_it_too(project, tmp_path, cli):
    earlier = project.build()
    twin = next(r for r in rows_of(earlier) if r.source_image == "1.png" and r.anchor_id)
    anchor = next(r for r in rows_of(earlier) if r.source_image == "2.png")
    later = Project(tmp_path / "later", write_corpus(tmp_path / "more", [4]))
    later.configure(corpus={"extends": earlier.release})
    before = {row.id for row in rows_of(later.build())}

    retract(cli, later, twin.id)
    retract(cli, later, anchor.id)

    gone = before - {row.id for row in rows_of(later.build())}
    assert gone == {twin.id} | {id for id in before if id.startswith(anchor.id)}


@pytest.mark.parametrize(
    ("image", "reason", "message"),
    [("9.png", "Asked.", "has no image"), ("", "Asked.", "has no image"), ("1.png", " ", "empty")],
)
def test_bad_input_retracts_nothing(project, cli, image, reason, message):
    project.build(until="ingest")

    refused = cli("retract", project.root, image, "--reason", reason)

    assert (refused.code, message in refused.err) == (2, True)
    with project.workspace.reading() as ledger:
        assert ledger.db.value("SELECT count(*) FROM retractions") == 0


def test_status_says_when_the_newest_release_still_holds_one(project, cli):
    def held():
        return json.loads(cli("status", project.root, "--json").out)["retracted_in_release"]

    ids = [row.id for row in rows_of(project.build()) if row.source_image == "2.png"]
    assert held() == []
    retract(cli, project, "2.png")

    assert (held(), "3 retracted" in cli("status", project.root).out) == (ids, True)
    assert (project.build().retracted_in_release, held()) == ((), [])


@pytest.mark.parametrize("source", ["the release before", "the release after", "a copy"])
@pytest.mark.slow
def test_extending_a_release_keeps_its_takedowns(project, cli, tmp_path, source):
    release = project.build().release
    retract(cli, project, "2.png")
    if source != "the release before":
        release = project.build().release
    if source == "a copy":
        release = shutil.copytree(release, tmp_path / "copy")

    for n in range(2):
        corpus = write_corpus(tmp_path / f"corpus {n}", [2, 4 + n])
        made = cli("init", root := tmp_path / f"w{n}", "--corpus", corpus, "--extend", release)
        assert made.code == 0
        later = Project(root, corpus)
        later.configure(corpus={"extends": str(release)})
        result = later.build()

        assert names(rows_of(result)) == {"1.png", "3.png", "4.png", f"{4 + n}.png"}
        release = shutil.copytree(result.release, tmp_path / f"copy {n}")


def test_a_release_on_another_disk_is_not_exported_either(project, cli, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    project.workspace.releases.symlink_to(disk)
    release = load_release(project.build().release)
    retract(cli, project, "2.png")

    with pytest.raises(ccd.CcdError, match="retracted"):
        ccd.export(release, "coco", out=tmp_path / "out")
    assert ccd.export(project.build().release, "coco", out=tmp_path / "out").is_dir()
