"""`ccd publish`, through the real huggingface_hub client."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

import ccd
from tests.support.loopback import Response
from tests.support.photos import photo_row, write_rows
from tests.support.projects import REPOSITORY
from tests.support.upload_hub import TOKEN, UploadHub

NAME = "lab/twins"


@pytest.fixture
def hub(monkeypatch):
    with UploadHub() as hub:
        monkeypatch.setenv("HF_TOKEN", TOKEN)
        options = {"ENDPOINT": hub.url, "HF_HUB_OFFLINE": False, "HF_HUB_DISABLE_XET": True}
        for name, value in options.items():
            monkeypatch.setattr(f"huggingface_hub.constants.{name}", value)
        monkeypatch.setattr("ccd.release.publish._FILES_PER_COMMIT", 4)
        yield hub


@pytest.fixture
def build(project, tmp_path):
    def run(seeds=(1, 2, 3), licence="CC-BY-4.0", **tables):
        corpus = tmp_path / "corpus"
        write_rows(corpus, [photo_row(corpus, seed, licence=licence) for seed in seeds])
        project.configure(**tables)
        return Path(project.build().release)

    return run


def uploads(hub):
    return [request for request in hub.requests if request.path.startswith("/storage/")]


def test_a_release_is_private_tagged_and_sound_once_downloaded(build, hub, cli, tmp_path):
    release = build(dataset={"name": 'Twins: "v2" #1'})

    assert cli("publish", release, NAME).code == 0

    copy = hub.download(NAME, "1.0.0", tmp_path / "copy")
    assert hub.repositories[NAME].private and cli("verify", copy).code == 0
    assert (copy / "metadata.jsonl").read_bytes() == (release / "metadata.jsonl").read_bytes()
    card = (copy / "README.md").read_text()
    head = yaml.safe_load(card.split("---\n")[1])
    assert head["pretty_name"] == 'Twins: "v2" #1 1.0.0' and (copy / head["license_link"]).is_file()
    assert f'load_dataset("{NAME}", split="test", revision="1.0.0")' in card
    assert "Sent 0 of" in cli("publish", release, NAME).out


def test_an_upload_that_was_cut_off_goes_on(build, hub, cli, tmp_path):
    release, busy = build(), Response({"error": "Too many commits"}, 429)
    hub.intercept = lambda r: busy if "/commit/" in r.path and len(uploads(hub)) > 3 else None

    cut_off = cli("publish", release, NAME)

    assert (cut_off.code, list(hub.repositories[NAME].revisions)) == (3, ["main"])
    assert "Too many commits" in cut_off.err and "goes on" in cut_off.err
    hub.intercept = lambda request: None
    assert "Sent 11 of 15" in cli("publish", release, NAME).out
    assert len(uploads(hub)) == 9
    assert cli("verify", hub.download(NAME, "1.0.0", tmp_path / "copy")).code == 0


def test_a_commit_that_times_out_is_halved(build, hub, cli, monkeypatch, tmp_path):
    monkeypatch.setattr("ccd.release.publish._FILES_PER_COMMIT", 12)
    monkeypatch.setattr("ccd.release.publish._FEWEST_FILES", 2)
    hub.intercept = lambda r: (
        "/commit/" in r.path and len(r.body.splitlines()) > 5 and Response({}, 504)
    )

    assert cli("publish", build(), NAME).code == 0
    assert cli("verify", hub.download(NAME, "1.0.0", tmp_path / "copy")).code == 0


def test_a_later_release_replaces_the_files_and_keeps_the_earlier_tag(build, hub, cli, tmp_path):
    first, second = build(), build(release={"max_share": {"entity.attribute": 0}})
    assert [cli("publish", release, NAME).code for release in (first, second)] == [0, 0]

    for tag, release in (("1.0.0", first), ("2.0.0", second)):
        copy = hub.download(NAME, tag, tmp_path / tag)
        assert cli("verify", copy).code == 0
        assert ccd.load_release(copy).rows == ccd.load_release(release).rows
    assert "would also open its earlier versions" in cli("publish", second, NAME, "--public").err
    del hub.repositories[NAME].revisions["1.0.0"]
    assert "later than 1.0.0" in cli("publish", first, NAME).err
    hub.repositories[NAME].revisions["2.0.0"]["metadata.jsonl"] = b"other"
    assert "never changed" in cli("publish", second, NAME).err


def test_nothing_is_made_public_by_accident(build, hub, cli):
    release = build()

    assert cli("publish", release, NAME, "--public").code == 0

    assert not hub.repositories[NAME].private
    assert "is public. Add --public" in cli("publish", release, NAME).err


@pytest.mark.parametrize(
    ("licence", "named"),
    [
        ("unknown", "3 photos whose licence is unknown"),
        ("All rights reserved", "3 photos under LicenseRef-All"),
        ("CC-BY-ND-4.0", "passing on 6 edits of photos under CC-BY-ND-4.0."),
    ],
)
def test_images_that_may_not_be_passed_on_are_refused(build, hub, cli, licence, named):
    release = build(licence=licence, licences={"edit_no_derivatives": True})

    refused = cli("publish", release, NAME)

    assert (refused.code, named in refused.err, hub.requests) == (2, True, [])
    assert cli("publish", release, NAME, "--any-licence").code == 0


def test_a_wrong_name_token_or_release_is_named(build, hub, cli, monkeypatch):
    release = build()
    assert "OWNER/NAME" in cli("publish", release, "twins").err
    monkeypatch.setenv("HF_TOKEN", "hf_wrong")
    refused = cli("publish", release, NAME)
    assert (refused.code, "HF_TOKEN" in refused.err, "hf_wrong" in refused.err) == (2, True, False)
    hub.requests.clear()
    next(release.glob("images/*")).write_bytes(b"other")
    assert (cli("publish", release, NAME).code, hub.requests) == (1, [])


@pytest.mark.parametrize(
    "stored", ["format-1/releases/2.0.0", "mmir-format-2/releases/1.0.0", None]
)
def test_a_crowded_folder_is_divided(build, hub, cli, tmp_path, monkeypatch, stored):
    release = REPOSITORY / "tests" / "fixtures" / stored if stored else build()
    monkeypatch.setattr("ccd.release.publish.MOST_FILES_IN_A_FOLDER", 1)

    assert cli("publish", release, NAME, "--any-licence").code == 0

    copy = hub.download(NAME, release.name, tmp_path / "copy")
    assert cli("verify", copy).code == 0 and not list(copy.glob("**/images/*.jpg"))
    assert cli("verify", release).code == 0
    for name in ("report.html", "ATTRIBUTION.csv"):
        named = re.findall(r"(?:entities/)?images/[\w/-]+\.jpg", (copy / name).read_text())
        assert named and all((copy / path).is_file() for path in named)


def test_an_export_without_photos_is_published_and_restored(build, hub, cli, tmp_path, monkeypatch):
    release, bare = build(licence="unknown"), tmp_path / "bare"
    cli("export", release, "--without-corpus-images", "--out", bare)
    anchor = ccd.load_release(release).rows[0].file_name
    (bare / "images").mkdir()
    (bare / anchor).write_bytes((release / anchor).read_bytes())
    monkeypatch.setattr("ccd.release.publish.MOST_FILES_IN_A_FOLDER", 5)

    assert "passing on 6 edits" in cli("publish", bare, NAME).err
    assert cli("publish", bare, NAME, "--any-licence").code == 0

    copy, whole = hub.download(NAME, "1.0.0", tmp_path / "copy"), tmp_path / "whole"
    assert (len(list(copy.glob("sealed/*/*"))), list(copy.rglob("*.jpg"))) == (6, [])
    assert not (copy / ".made-from").exists()
    assert cli("restore", copy, "--images", tmp_path / "corpus", "--out", whole).code == 0
    assert (whole / "manifest.json").read_bytes() == (release / "manifest.json").read_bytes()
    assert cli("verify", whole).code == 0


def test_an_export_whose_edits_are_not_sealed_is_not_published(hub, cli):
    old = REPOSITORY / "tests" / "fixtures" / "without-corpus-1"
    assert (cli("publish", old, NAME, "--any-licence").code, hub.requests) == (2, [])


def test_a_release_with_a_retracted_photo_is_not_passed_on(project, build, hub, cli, tmp_path):
    release, bare, out = build(), tmp_path / "bare", tmp_path / "out"
    cli("export", release, "--without-corpus-images", "--out", bare)
    (link := tmp_path / "latest").symlink_to(release)
    cli("retract", project.root, "2.png", "--reason", "asked")

    for _ in range(2):
        refusals = [
            cli("publish", release, NAME, "--public", "--any-licence"),
            cli("publish", link, NAME),
            cli("publish", bare, NAME),
            cli("export", release, "--format", "coco", "--out", out),
            cli("export", release, "--without-corpus-images", "--out", out),
        ]
        assert [(each.code, "retracted" in each.err) for each in refusals] == [(2, True)] * 5
        # The first workspaces kept their takedowns in the ledger alone.
        project.workspace.safeguards.unlink(missing_ok=True)
    assert (hub.requests, out.exists()) == ([], False)
    assert cli("export", project.build().release, "--format", "coco", "--out", out).code == 0


@pytest.mark.parametrize("answer", ["--remove-retracted", "y"])
def test_earlier_tags_that_serve_a_retracted_photo_are_named_and_removed(
    project, build, hub, cli, tmp_path, monkeypatch, answer
):
    for release in (build([1]), build([1, 2]), third := build([1, 2, 3])):
        cli("publish", release, NAME)
    barred = {row.sha256 for row in ccd.load_release(third).rows if row.source_image == "2.png"}
    cli("retract", project.root, "2.png", "--reason", "asked")
    # A copy has only its manifest to go by.
    latest = shutil.copytree(project.build().release, tmp_path / "latest")
    revisions = hub.repositories[NAME].revisions

    assert ": 1.1.0, 1.2.0." in cli("publish", latest, NAME).out
    assert len(revisions) == 5 and barred < hub.objects.keys()
    monkeypatch.setattr("sys.stdin", SimpleNamespace(isatty=lambda: answer == "y"))
    monkeypatch.setattr("typer.confirm", lambda question: True)
    assert cli("publish", latest, NAME, *[answer] * (answer != "y")).code == 0

    assert (sorted(revisions), barred & hub.objects.keys()) == (["1.0.0", "2.0.0", "main"], set())
    assert len(hub.objects) == 6


@pytest.mark.slow
def test_the_published_card_loads_from_the_hub(build, hub, cli, tmp_path, monkeypatch):
    release = build(release={"splits": {"train": 0.5, "test": 0.5}}, seeds=range(1, 6))
    monkeypatch.setattr("ccd.release.publish.MOST_FILES_IN_A_FOLDER", 5)
    hub.most_in_a_folder = 8
    assert cli("publish", release, NAME).code == 0
    example = hub.repositories[NAME].revisions["1.0.0"]["README.md"].decode().split("```")[1]
    # The viewer's API is on a host of its own.
    script = "import datasets; datasets.config.USE_PARQUET_EXPORT = False"
    script += example.removeprefix("python")
    script += "print(len(dataset), len(train) + len(test), dataset[-1]['image'].size)"
    online = {"HF_ENDPOINT": hub.url, "HF_HOME": str(tmp_path / "hf"), "HF_HUB_DISABLE_XET": "1"}
    online |= {"HF_HUB_OFFLINE": "0", "HF_DATASETS_OFFLINE": "0", "HF_UPDATE_DOWNLOAD_COUNTS": "0"}

    said = subprocess.check_output([sys.executable, "-c", script], env=os.environ | online)

    assert said.decode().strip() == "15 15 (160, 120)"
