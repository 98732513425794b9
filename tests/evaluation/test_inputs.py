import json
import zipfile
from functools import partial

import numpy as np
import pytest

import ccd
from ccd.core.backend_settings import DownloadSettings
from ccd.core.errors import InputError
from ccd.core.settings import CorpusSettings
from ccd.evaluation.sources import open_dataset
from tests.support.image_server import ImageServer, jpeg, reply
from tests.support.photos import write_rows
from tests.support.releases import fair_group, write_npz, write_release

ANCHOR = {"image": "7.jpg", "captions": ["A café."]}
TWIN = {"image": "7_contrast_0.png", "captions": ["A bar."], "contrastive_aspect": "Scene Type"}


def authors(tmp_path, *rows, encoding="utf-8"):
    lines = (row if isinstance(row, str) else json.dumps(row, ensure_ascii=False) for row in rows)
    (tmp_path / "ccd.jsonl").write_text("\r\n".join(lines) + "\n\n", encoding=encoding)
    return open_dataset(CorpusSettings(path=str(tmp_path / "ccd.jsonl")))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_twin_may_come_before_its_anchor(tmp_path, encoding):
    twin, anchor = authors(tmp_path, TWIN, ANCHOR, encoding=encoding).items
    assert (twin.anchor, twin.aspect, anchor.anchor) == (1, "scene.type", None)
    assert anchor.captions == ("A café.",)


def test_the_rows_may_be_one_json_array(tmp_path):
    assert authors(tmp_path, json.dumps([ANCHOR, TWIN], indent=1)).anchor_of.tolist() == [0, 0]


def test_an_underscore_alone_does_not_make_a_twin(tmp_path):
    name = "val2014/COCO_val2014_000000000042.jpg"
    rows = [ANCHOR, ANCHOR | {"image": name}, TWIN | {"ori_image": name}]
    assert [item.anchor for item in authors(tmp_path, *rows).items] == [None, None, 1]


@pytest.mark.parametrize(
    ("label", "aspect", "warnings"),
    [
        ("Event Attribute", "event.element", 0),
        (" style & presentation", "style.presentation", 0),
        ("Lighting", "other.lighting", 1),
    ],
)
def test_aspect_labels(tmp_path, label, aspect, warnings):
    dataset = authors(tmp_path, ANCHOR, TWIN | {"contrastive_aspect": label})
    assert (dataset.items[1].aspect, len(dataset.warnings)) == (aspect, warnings)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (TWIN | {"image": "8_contrast_0.jpg"}, "line 3, is a twin of 8, but"),
        (ANCHOR, "line 3, lists 7.jpg again"),
        ({"image": "9.jpg", "captions": []}, "line 3, is not an image with its captions: captions"),
        ({"image": "9.jpg", "captions": [3]}, "line 3, is not an image with its captions"),
        (ANCHOR | {"image": "9.jpg", "ori_image": "7.jpg"}, "but no contrastive_aspect"),
        ('{"image": ', "line 3, is not valid JSON"),
        ("[1]", "line 3, is not an image"),
    ],
)
def test_a_bad_line_is_named(tmp_path, row, message):
    with pytest.raises(InputError, match=message):
        authors(tmp_path, ANCHOR, TWIN, row)


def test_an_image_name_cannot_lead_out_of_its_folder(tmp_path):
    dataset = authors(tmp_path, ANCHOR | {"image": "../7.jpg"}, TWIN | {"ori_image": "../7.jpg"})
    with pytest.raises(InputError, match="leads out of"):
        dataset.image(0)


def test_a_built_release_is_scored_by_origin_and_aspect(project, tmp_path):
    release = project.build().release
    npz = write_npz(tmp_path / "perfect.npz", [2] * 9, noise=0)
    result = ccd.evaluate(release, embeddings=[npz])
    assert result["pairs"] == {"overall": 6, "entity": 6, "entity.attribute": 6, "origin:edit": 6}
    assert result["group_score"]["overall"] == 100
    assert ccd.evaluate(f"{release}/metadata.jsonl", embeddings=[npz]) == result
    with pytest.raises(InputError, match=r"is a workspace.*1\.0\.0"):
        ccd.evaluate(project.root, embeddings=[npz])


def test_a_split_of_a_release(tmp_path):
    groups = [fair_group(seed) for seed in range(3)]
    for shot in groups[1]:
        shot.split = "test"
    path = str(write_release(tmp_path / "release", groups))
    assert open_dataset(CorpusSettings(path=path, split="test")).anchor_of.tolist() == [0, 0]
    with pytest.raises(InputError, match="Its splits are: test"):
        open_dataset(CorpusSettings(path=path, split="val"))


def test_a_corpus_needs_no_image_files_and_may_have_uneven_captions(tmp_path):
    counts = [1, 7, 0, 3]
    rows = [{"image": f"a_{n}.jpg", "captions": list("abcdefg"[:c])} for n, c in enumerate(counts)]
    corpus = write_rows(tmp_path / "corpus", rows)
    result = ccd.evaluate(corpus, embeddings=write_npz(tmp_path / "e.npz", counts, noise=0))
    assert result["queries"]["all"] == {"i2t": 3, "t2i": 11}
    assert (result["recall"]["all"]["rsum"], result["pairs"]) == (600, {})
    assert any("1 images have no caption" in warning for warning in result["warnings"])


def test_a_table_with_its_own_column_names_and_a_list_as_split(cli, tmp_path):
    (tmp_path / "table.csv").write_text("shot,said,note\na.jpg,One,x\nb.jpg,Two,x\nc.jpg,Three,x\n")
    (tmp_path / "test.txt").write_text("a.jpg\nc.jpg\n")
    options = [
        "--image-column",
        "shot",
        "--caption-column",
        "said,note",
        "--split",
        tmp_path / "test.txt",
    ]
    npz = write_npz(tmp_path / "e.npz", [2, 2])
    run = cli("evaluate", tmp_path / "table.csv", "--embeddings", npz, *options, "--json")
    assert json.loads(run.out)["queries"]["all"] == {"i2t": 2, "t2i": 4}


def test_an_image_given_by_url_is_downloaded_once(tmp_path, monkeypatch):
    on_loopback = partial(DownloadSettings, allow_private_addresses=True)
    monkeypatch.setattr("ccd.evaluation.sources.DownloadSettings", on_loopback)
    with ImageServer() as server:
        url = server.serve("/a.jpg", reply(jpeg(1), Content_Type="image/jpeg"))
        corpus = write_rows(tmp_path / "corpus", [{"url": url, "caption": "A thing."}])
        dataset = open_dataset(CorpusSettings(path=str(corpus)))
        assert dataset.image_bytes(0) == jpeg(1) and dataset.image(0).size == (160, 120)
    assert [path for path, _ in server.requests].count("/a.jpg") == 1


def test_twins_in_a_csv_are_not_taken_for_anchors(tmp_path):
    path = tmp_path / "ccd.csv"
    path.write_text("image,caption,contrastive_aspect\n7_c.jpg,A bar,Scene Type\n7.jpg,A cafe,\n")
    twin, _ = open_dataset(CorpusSettings(path=str(path))).items
    assert (twin.anchor, twin.aspect) == (1, "scene.type")


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"image": np.ones((24, 4))}, "must hold the arrays image and text; it holds image"),
        ({"image": np.ones((24, 4)), "text": np.ones((47, 4))}, "has 48 captions"),
        ({"image": np.ones(24), "text": np.ones((48, 4))}, "one row for each image"),
        ({"image": np.ones((24, 4)), "text": np.ones((48, 5))}, "image has 4, text has 5"),
        ({"image": np.full((24, 4), "a"), "text": np.ones((48, 4))}, "Save it as float32"),
        ({"image": np.full((24, 4), None), "text": np.ones((48, 4))}, "not an npz file of numbers"),
        (b"image,text", "not an npz file of numbers"),
        (None, "Cannot read"),
    ],
)
def test_a_bad_npz_is_explained(cli, release, tmp_path, arrays, message):
    path = tmp_path / "bad.npz"
    if isinstance(arrays, dict):
        np.savez(path, **arrays)
    elif arrays:
        path.write_bytes(arrays)
    run = cli("evaluate", release, "--embeddings", path, "--json")
    assert (run.code, run.out) == (2, "")
    assert message in run.err


def test_an_npz_can_hold_separate_query_vectors(release, npz):
    arrays = dict(np.load(npz))
    plain = ccd.evaluate(release, embeddings=npz)["recall"]["all"]
    np.savez(npz, **arrays, text_query=np.repeat(arrays["image"], 2, axis=0).astype(np.float16))
    instructed = ccd.evaluate(release, embeddings=npz)["recall"]["all"]
    assert instructed["i2t"] == plain["i2t"]
    assert instructed["t2i"]["r1"] == 100 > plain["t2i"]["r1"]


def test_invalid_vectors_are_counted(cli, release, npz):
    arrays = dict(np.load(npz))
    arrays["image"][0, 3], arrays["text"][5] = np.nan, 0
    np.savez(npz, **arrays)
    run = cli("evaluate", release, "--embeddings", npz, "--json")
    assert json.loads(run.out, parse_constant=pytest.fail)["invalid_embeddings"] == 2
    assert "2 embeddings are NaN" in run.err


def test_something_to_evaluate_is_needed(cli, release):
    run = cli("evaluate", release)
    assert run.code == 2 and "--model NAME or --embeddings" in run.err


@pytest.mark.parametrize(
    ("twin", "anchor"), [("7_contrast_0.png", 0), ("7_b.jpg", None), ("8_contrast_0.jpg", None)]
)
def test_a_twin_with_no_aspect_is_known_by_its_name_or_doubted(tmp_path, twin, anchor):
    dataset = authors(tmp_path, ANCHOR, {"image": twin, "captions": ["A bar."]})
    assert dataset.items[1].anchor == anchor
    assert sum("twins" in warning for warning in dataset.warnings) == twin.startswith("7")


@pytest.mark.parametrize("mixed_up", [1, 0.5])
def test_rows_in_the_files_own_order_are_doubted_and_ccd_lists_its_own(cli, tmp_path, mixed_up):
    owners = np.repeat(np.arange(40), 3)
    np.random.default_rng(0).shuffle(owners[: int(120 * mixed_up)])
    (corpus := tmp_path / "c.csv").write_text(
        "image,caption\n" + "".join(f"{n}.jpg,Thing {n} view {k}\n" for k, n in enumerate(owners))
    )
    np.savez(tmp_path / "file.npz", image=np.eye(40), text=np.eye(40)[owners])
    assert cli("evaluate", corpus, "--write-inputs", tmp_path / "in").code == 0
    listed = json.loads((tmp_path / "in" / "inputs.json").read_text())
    image = np.eye(40)[[int(name.removesuffix(".jpg")) for name in listed["names"]]]
    text = np.eye(40)[[int(text.split()[1]) for text in listed["texts"]]]
    np.savez(tmp_path / "listed.npz", image=image, text=text)

    wrong, right = (
        ccd.evaluate(corpus, embeddings=tmp_path / f"{n}.npz") for n in ("file", "listed")
    )

    assert [any("order" in text for text in r["warnings"]) for r in (wrong, right)] == [True, False]
    assert right["recall"]["all"]["t2i"]["r1"] == 100


def test_a_pytorch_file_is_named_and_not_unpickled(release, tmp_path):
    with zipfile.ZipFile(tmp_path / "vectors.pt", "w") as file:
        file.writestr("vectors/data.pkl", b"not even a pickle")
    with pytest.raises(InputError, match="PyTorch"):
        ccd.evaluate(release, embeddings=tmp_path / "vectors.pt")
