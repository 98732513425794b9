"""Builds from links, from folders, and from datasets that already have twins."""

import json
import shutil
import socket
from itertools import islice
from pathlib import Path

import pytest

from ccd.backends.search.pool import PoolIndex
from ccd.core.errors import InputError, Unavailable
from ccd.core.progress import Progress
from ccd.corpus import listing
from ccd.corpus.download import addresses
from ccd.engine import scanning
from ccd.engine.losses import LossGuard
from ccd.pipeline.backends import TwinContext
from ccd.pipeline.ingest.corpus import index_pool
from ccd.recipes import settings_of
from ccd.release.verify import verify_release
from ccd.store.groups import StagedAnchors
from ccd.store.pictures import BlobStore
from tests.support.corpora import jsonl, opened, write, write_tar
from tests.support.image_server import ImageServer, jpeg, reply
from tests.support.photos import photo, photo_row, write_corpus, write_rows
from tests.support.projects import Project, metadata_of, rows_of, thread_runner

pytestmark = pytest.mark.usefixtures("script")
BUSY = reply(status=503, Retry_After=0)


@pytest.fixture
def server():
    with ImageServer() as running:
        yield running


def linked(tmp_path, urls):
    text = "".join(f"A thing number {at}\t{url}\n" for at, url in enumerate(urls))
    corpus = write(tmp_path / "links.tsv", text)
    return Project(tmp_path / "workspace", corpus, download={"allow_private_addresses": True})


def anchors_of(project):
    with project.workspace.reading() as ledger:
        query = "SELECT anchor FROM groups WHERE present ORDER BY position"
        return [json.loads(anchor) for (anchor,) in ledger.db.run(query)]


def test_links_are_downloaded_once_and_their_secrets_kept_nowhere(tmp_path, server):
    urls = [server.serve(f"/{n}.jpg?token=hush", reply(jpeg(n))) for n in (1, 2)]
    project = linked(tmp_path, [*urls, server.url("/gone.jpg")])
    result = project.build()
    assert (result.anchors, result.rejected) == (2, {"dead_link": 1})
    project.build(limit=3)
    assert server.paths.count("/gone.jpg") == 1
    project.configure(screen={"min_side": 50})
    assert project.build().anchors == 2
    assert server.paths.count("/1.jpg?token=hush") == 1
    files = [path for path in project.root.rglob("*") if path.is_file()]
    assert not [path for path in files if b"hush" in path.read_bytes()]


def test_a_passing_fault_keeps_its_place_and_is_tried_next_build(tmp_path, server):
    urls = [server.serve(f"/{n}.jpg", reply(jpeg(n))) for n in (1, 2, 3)]
    server.serve("/2.jpg", BUSY, BUSY, BUSY, reply(jpeg(2)))
    project = linked(tmp_path, urls)
    first = project.build(limit=2, until="ingest")
    assert (first.anchors, first.failed, first.rejected) == (1, 1, {})
    assert first.needs_another_build
    assert project.build().failed == 0
    assert [anchor["source_image"] for anchor in anchors_of(project)] == urls[:2]
    assert "/3.jpg" not in server.paths


def test_a_link_that_always_fails_is_given_up_and_the_next_takes_its_place(tmp_path, server):
    urls = [server.serve(f"/{n}.jpg", reply(jpeg(n))) for n in (1, 2, 3)]
    server.serve("/2.jpg", BUSY)
    project = linked(tmp_path, urls)
    assert [project.build(limit=2).failed for _ in range(3)] == [1, 1, 0]
    result = project.build()
    assert (result.anchors, result.rejected) == (2, {"gave_up": 1})
    assert server.paths.count("/2.jpg") == 9


def test_an_offline_machine_gives_up_on_nothing(tmp_path, server, monkeypatch):
    def offline(*_, **__):
        raise socket.gaierror(socket.EAI_NONAME, "unknown")

    urls = [server.serve("/1.jpg", reply(jpeg(1)))]
    linked(tmp_path, urls).build()
    project = linked(tmp_path, [*urls, "http://photos.test/2.jpg"])
    monkeypatch.setattr(addresses.socket, "getaddrinfo", offline)
    for _ in range(4):
        result = project.build()
        assert (result.anchors, result.waiting, result.rejected) == (1, 1, {})
    with pytest.raises(Unavailable, match="no link was rejected"):
        linked(tmp_path / "other", ["http://photos.test/2.jpg"]).build()


def test_a_long_list_of_links_is_read_only_as_far_as_it_is_needed(tmp_path, monkeypatch):
    monkeypatch.setattr(listing, "MOST_HELD_ROWS", 50)
    lines = [{"url": f"https://photos.test/{n // 2}", "caption": f"No {n}"} for n in range(3000)]
    corpus = opened(write(tmp_path / "c.jsonl", jsonl(lines) + "not JSON"))
    assert [entry.captions for entry in islice(corpus.entries(), 2)][1] == ["No 2", "No 3"]
    with pytest.raises(InputError, match="line 3001"):
        list(corpus.entries())


def test_a_pool_of_links_is_indexed_by_its_local_copies(project, tmp_path, server, monkeypatch):
    # The pool's own probe would load a model.
    monkeypatch.setattr(scanning, "probe_pool", scanning.probe_anchors)
    pool = write(tmp_path / "pool.txt", server.serve("/7.jpg?key=hush", reply(jpeg(7))))
    project.configure(download={"allow_private_addresses": True})
    context = TwinContext(root=project.root, settings=settings_of(project.workspace), run="test")
    with project.workspace.writing() as ledger, thread_runner() as runner:
        losses = LossGuard(ledger, context.root, 0.05, False, Progress())
        blob = index_pool(ledger, runner, context, opened(pool), losses)
    index = BlobStore(project.workspace.blobs).get(blob)
    assert b"hush" not in index
    assert PoolIndex.model_validate_json(index).images[0].location.read() == jpeg(7)
    assert len(server.paths) == 1


def test_a_tar_builds(tmp_path):
    tar = write_tar(tmp_path / "a.tar", {"1.jpg": jpeg(1), "1.txt": b"A thing.", "2.jpg": jpeg(2)})
    result = Project(tmp_path / "workspace", tar).build()
    assert (result.anchors, result.twins, result.rejected) == (1, 2, {"no_captions": 1})


def test_a_bare_folder_gives_anchors_without_captions(tmp_path):
    project = Project(tmp_path / "workspace", write(tmp_path / "photos" / "a.jpg", jpeg(1)).parent)
    project.build(until="ingest")
    assert [anchor["captions"] for anchor in anchors_of(project)] == [[]]


def test_an_unchanged_corpus_is_not_listed_again_but_any_change_is_seen(project, monkeypatch):
    corpus, readings = Path(project.settings["corpus"]["path"]), []
    apply = StagedAnchors.apply
    monkeypatch.setattr(StagedAnchors, "apply", lambda *given: readings.append(1) or apply(*given))

    def is_read_again(**options):
        readings.clear()
        project.build(until="ingest", **options)
        return bool(readings)

    assert (is_read_again(), is_read_again()) == (True, False)
    changes = [
        lambda: photo(9).save(corpus / "1.png"),
        lambda: write_corpus(corpus, [1, 2, 3, 4]),
        lambda: write_rows(corpus, [photo_row(corpus, n, licence="CC0") for n in (1, 2, 3, 4)]),
        lambda: (corpus / "4.png").unlink(),
        lambda: project.configure(images={"max_side": 128}),
        lambda: shutil.rmtree(project.workspace.blobs),
    ]
    for change in changes:
        change()
        assert (is_read_again(), is_read_again()) == (True, False)
    assert (is_read_again(limit=2), is_read_again()) == (True, False)
    assert len(anchors_of(project)) == 2


def test_a_release_comes_back_byte_for_byte_without_any_model_call(project, tmp_path):
    first = project.build()
    again = Project(tmp_path / "again", first.release).build()
    assert metadata_of(again) == metadata_of(first)
    assert again.model_calls == 0


def test_extending_a_release_processes_only_the_new_anchors(project, tmp_path, script):
    first = project.build()
    script.calls.clear()
    script.version = 2
    corpus = write_corpus(tmp_path / "corpus", [1, 2, 4, 5])
    extended = Project(tmp_path / "extended", corpus)
    extended.configure(corpus={"extends": first.release})
    result = extended.build(limit=1)
    assert (result.anchors, result.twins, result.rejected) == (4, 8, {})
    assert script.count("propose") == 1
    assert set(rows_of(first)) < set(rows_of(result))
    assert verify_release(Path(result.release), Progress()) == []
    assert extended.build(redo="propose").release == result.release


def test_an_export_in_the_authors_format_comes_back_with_its_groups(project, tmp_path, cli):
    first, out = project.build(), tmp_path / "export"
    assert cli("export", first.release, "--format", "ccd", "--out", out).code == 0
    again = Project(tmp_path / "again", out).build()
    assert (again.anchors, again.twins, again.model_calls) == (3, 6, 0)
    assert {row.origin for row in rows_of(again) if row.anchor_id} == {"edit"}


def test_a_released_image_that_was_altered_is_left_out_by_name(project, tmp_path):
    first = project.build()
    twin = next(row for row in rows_of(first) if row.anchor_id)
    copy = shutil.copytree(first.release, tmp_path / "copy")
    write(copy / twin.file_name, jpeg(7))
    result = Project(tmp_path / "again", copy).build()
    assert (result.twins, result.rejected) == (5, {"unreadable": 1})


def authors(folder, aspect="Event Attribute"):
    sizes = {"1_c_0.jpg": (322, 240), "1.jpg": (160, 120), "1_c_1.jpg": (300, 400)}
    sizes |= {"2.jpg": (160, 120), "9_c_0.jpg": (160, 120)}
    lines = []
    for seed, (name, size) in enumerate(sizes.items(), start=20):
        write(folder / "images" / name, jpeg(seed, size))
        twin = {"contrastive_aspect": aspect} if "_" in name else {}
        lines.append({"image": name, "captions": [f"A thing in {name}."], **twin})
    lines[0] |= {"verification": "human", "origin": "edit"}
    return write(folder / "dataset.jsonl", jsonl(lines))


def test_the_authors_groups_are_kept_and_their_lone_anchors_get_twins(tmp_path, script):
    result = Project(tmp_path / "workspace", authors(tmp_path / "theirs")).build()
    assert (result.anchors, result.twins, result.rejected) == (2, 4, {"no_anchor": 1})
    assert [request.captions for step, request in script.calls if step == "propose"] == [
        ("A thing in 2.jpg.",)
    ]
    imported = {row.provenance.found_as: row for row in rows_of(result) if row.provenance.found_as}
    assert {name: (r.aspect, r.origin, r.verification) for name, r in imported.items()} == {
        "1_c_0.jpg": ("event.element", "edit", "human"),
        "1_c_1.jpg": ("event.element", "corpus", "machine"),
    }
    assert imported["1_c_1.jpg"].captions == ("A thing in 1_c_1.jpg.",)
    assert verify_release(Path(result.release), Progress()) == []


def test_an_extended_dataset_is_kept_whole(project, tmp_path, script):
    project.configure(corpus={"extends": str(authors(tmp_path / "theirs"))})
    assert (project.build().anchors, script.count("propose")) == (5, 3)


def test_an_unknown_aspect_or_a_plain_corpus_to_extend_is_refused(project, tmp_path):
    project.configure(corpus={"extends": str(authors(tmp_path / "theirs", aspect="Mood"))})
    with pytest.raises(InputError, match=r"'Mood'.*taxonomy.toml"):
        project.build()
    project.configure(corpus={"extends": project.settings["corpus"]["path"]})
    with pytest.raises(InputError, match="has no twins"):
        project.build()
