import csv
import json
from pathlib import Path

import pytest
from PIL import Image

import ccd
from ccd.core.hashing import sha256_of_file
from tests.support.large_release import write_large_release
from tests.support.photos import photo, photo_row, write_rows

HOSTILE = '<script>document.title="x"</script> <b>$5</b> {{x}} 狗\u2028[red]'


@pytest.fixture
def release(project, tmp_path):
    corpus = tmp_path / "corpus"
    exif = Image.Exif()
    exif[0x0112], exif[0x013B] = 6, "Someone Private"
    photo(4).save(corpus / "turned.jpg", exif=exif)
    rows = [
        photo_row(corpus, 1, captions=[HOSTILE], creator="=1+1"),
        photo_row(corpus, 2, licence="CC-BY-ND-2.0"),
        {"file_name": "turned.jpg", "captions": ["One.", "Two.", "Three."]},
    ]
    write_rows(corpus, rows)
    return Path(project.build().release)


def rewrite_rows(release, change):
    """Alter the records and mend the checksum, as a careless script might."""
    path = release / "metadata.jsonl"
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    twin = next(row for row in rows if row["anchor_id"])
    change(rows, next(row for row in rows if row["id"] == twin["anchor_id"]), twin)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    manifest = json.loads((release / "manifest.json").read_text())
    manifest["checksums"]["metadata.jsonl"] = sha256_of_file(path)
    (release / "manifest.json").write_text(json.dumps(manifest))


def test_images_are_upright_and_alike_in_encoding(release):
    loaded = ccd.load_release(release)
    images = [Image.open(loaded.image_path(row)) for row in loaded.rows]

    assert len({(image.format, str(image.quantization), *image.getexif()) for image in images}) == 1
    turned = {i.size for i, r in zip(images, loaded.rows, strict=True) if "jpg" in r.source_image}
    assert turned == {(120, 160)}


def test_a_release_names_no_local_path(release, tmp_path):
    assert not [path for path in release.glob("*.*") if str(tmp_path) in path.read_text()]


def test_attribution_is_safe_in_a_spreadsheet_and_unknown_is_explained(release):
    with (release / "ATTRIBUTION.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))

    assert [row["creator"] for row in rows if row["creator"]] == ["'=1+1"] * 3
    assert "`unknown` means" in (release / "README.md").read_text()


@pytest.mark.parametrize("as_repository", [False, True])
def test_datasets_loads_a_release(release, tmp_path, as_repository):
    from datasets import load_dataset

    source = (
        {"path": str(release)} if as_repository else {"path": "imagefolder", "data_dir": release}
    )
    (dataset,) = load_dataset(**source, cache_dir=tmp_path / "cache").values()

    assert len(dataset) == 7
    assert {row["image"].mode for row in dataset} == {"RGB"}
    assert [HOSTILE] in list(dataset["original_captions"])


def test_a_fresh_release_verifies(release, cli):
    assert cli("verify", release).code == 0


@pytest.mark.parametrize(
    ("damage", "fault"),
    [
        (lambda r: next(r.glob("images/*")).write_bytes(b"x"), "does not match its checksum"),
        (lambda r: next(r.glob("images/*")).unlink(), "is missing"),
        (lambda r: (r / "images" / "extra.jpg").touch(), "not listed"),
        (lambda r: (r / "manifest.json").write_text("{"), "damaged"),
        (lambda r: (r / "manifest.json").unlink(), "missing"),
        (lambda r: (r / "metadata.jsonl").write_text("[]\n"), "line 1"),
    ],
)
def test_verify_finds_damaged_files(release, cli, damage, fault):
    damage(release)

    result = cli("verify", release)
    assert (result.code, fault in result.out) == (1, True)


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        (lambda rows, anchor, twin: rows.remove(anchor), "which is not in the release"),
        (lambda rows, anchor, twin: rows.reverse(), "out of order"),
        (lambda rows, anchor, twin: twin.update(captions=anchor["captions"]), "shares a caption"),
        (lambda rows, anchor, twin: twin["captions"].append("More."), "as many captions"),
        (lambda rows, anchor, twin: twin.update(aspect="a.b"), "not in the taxonomy"),
        (lambda rows, anchor, twin: twin.update(file_name="../../ccd.toml"), "disagree"),
        (lambda rows, anchor, twin: twin.update(origin="search", licence="unknown"), "policy"),
        (lambda rows, *both: [r.update(licence="CC-BY-ND-4.0") for r in both], "is an edit of"),
    ],
)
def test_verify_finds_broken_records(release, cli, change, fault):
    rewrite_rows(release, change)

    result = cli("verify", release)
    assert (result.code, fault in result.out) == (1, True)


def test_a_newer_format_is_refused(release, cli):
    (release / "manifest.json").write_text('{"format_version": 99}')

    result = cli("verify", release)
    assert (result.code, "Upgrade ccd" in result.err) == (2, True)


def test_a_release_that_fails_midway_is_not_visible(project, monkeypatch):
    def full_disk(*arguments):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr("ccd.pipeline.release.write_documents", full_disk)
        project.build()

    assert project.versions() == []
    assert (project.build().model_calls, project.versions()) == (0, ["1.0.0"])


@pytest.mark.slow
def test_the_report_works_offline_and_keeps_text_literal(release, browser):
    page = browser.new_page()
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.goto((release / "report.html").as_uri(), wait_until="networkidle")

    assert all(url.startswith(release.as_uri()) for url in requested)
    assert page.title() == "Release 1.0.0"
    assert "<b>$5</b> {{x}} 狗" in page.inner_text("body")
    assert {"red", "blue"} <= set(page.locator("mark").all_inner_texts())
    assert page.evaluate("[...document.images].filter(i => i.naturalWidth).length") == 7


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        # The card's audit would take most of the time, and test_audit.py covers it.
        patch.setattr("ccd.evaluation.audit.run.SAMPLED_GROUPS", 15)
        return write_large_release(tmp_path_factory.mktemp("large") / "1.0.0")


@pytest.mark.slow
def test_ten_thousand_rows_load_by_the_cards_own_line(large, tmp_path, monkeypatch):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path)
    example, names = (large / "README.md").read_text().split("```")[1], {}

    exec("\n".join(example.splitlines()[1:4]).replace("path/to/1.0.0", str(large)), names)

    # Left to itself, the loader would take its types from the first 10 MB.
    assert (large / "metadata.jsonl").read_bytes().index(b'"Late"') > 11 * 2**20
    assert len(names["dataset"]) == 10_400
    first, last = names["dataset"][0], names["dataset"][-1]
    assert (first["creator"], first["provenance"]["alignment"]) == (None, None)
    assert (last["creator"], last["provenance"]["reviewers"]) == ("Late", ["r1"])
    assert (last["provenance"]["alignment"], last["image"].mode) == ("pasted", "RGB")


@pytest.mark.slow
def test_the_card_loads_each_split(tmp_path, monkeypatch):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    release = write_large_release(tmp_path / "1.0.0", groups=5)
    example, names = (release / "README.md").read_text().split("```")[1], {}

    exec(example.removeprefix("python").replace("path/to/1.0.0", str(release)), names)

    assert [len(names[name]) for name in ("dataset", "train", "test")] == [20, 16, 4]
    assert set(names["test"]["split"]) == {"test"}


@pytest.mark.slow
def test_the_report_filters_and_searches_all_of_a_large_release(large, browser):
    page = browser.new_page()
    page.goto((large / "report.html").as_uri())
    count, search = page.locator("#count"), page.get_by_role("searchbox")
    assert count.inner_text() == "2600 of 2600 groups, with 7800 twins. Page 1 of 26."
    first = page.locator(".group").first.get_attribute("id")
    page.get_by_role("button", name="Next").click()
    assert "Page 2 of" in count.inner_text() and not page.locator(f'[id="{first}"]').count()

    page.select_option("[name=aspect]", "scene.type")
    assert "2600 of 2600 groups, with 2600 twins. Page 1" in count.inner_text()
    page.select_option("[name=origin]", "edit")
    assert count.inner_text().startswith("0 of 2600")
    page.select_option("[name=aspect]", "")
    page.select_option("[name=verification]", "human")
    assert "10 of 2600 groups, with 20 twins" in count.inner_text()
    last = ccd.load_release(large).rows[-1]
    for text in ('  "Thing 2599  in LOOK 3"', "look 2599 thing", last.id):
        search.fill(text)
        assert page.locator(".group").evaluate_all("all => all.map(g => g.id)") == [last.anchor_id]
