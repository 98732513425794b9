"""Datasets as `datasets` saves them, as the Hub's cache holds them, and by their id."""

import hashlib
import json
import os

import datasets
import pytest

from ccd.core.errors import InputError
from ccd.recipes import settings_of
from ccd.store.workspace import Workspace
from tests.support.corpora import bytes_of, captions_of, jsonl, opened, statuses_of, write
from tests.support.hub import Hub
from tests.support.image_server import jpeg
from tests.support.projects import run_ccd

PHOTOS = [jpeg(seed) for seed in range(5)]
FILES = {
    "train/metadata.jsonl": jsonl({"file_name": f"{n}.jpg", "text": f"Photo {n}"} for n in (0, 1)),
    "train/0.jpg": PHOTOS[0],
    "train/1.jpg": PHOTOS[1],
}


def dataset(numbers=range(5)):
    rows = [
        {"image": {"bytes": PHOTOS[n], "path": f"{n}.jpg"}, "text": f"Photo {n}", "kind": n % 2}
        for n in numbers
    ]
    kinds = {"image": datasets.Image(), "text": datasets.Value("string")}
    features = datasets.Features(kinds | {"kind": datasets.ClassLabel(names=["even", "odd"])})
    return datasets.Dataset.from_list(rows, features)


def snapshot(cache, files):
    """As `hf download` leaves it."""
    repository = cache / "datasets--studio--photos"
    folder = repository / "snapshots" / write(repository / "refs/main", "c4" * 20).read_text()
    for name, content in files.items():
        data = content if isinstance(content, bytes) else content.encode()
        blob = write(repository / "blobs" / hashlib.sha256(data).hexdigest(), data)
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).symlink_to(os.path.relpath(blob, (folder / name).parent))
    return folder


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "prepared")
    monkeypatch.chdir(tmp_path)
    return tmp_path / "hub"


def test_a_saved_dataset_gives_the_rows_that_were_selected(tmp_path, monkeypatch):
    monkeypatch.setattr("datasets.config.DEFAULT_MAX_BATCH_SIZE", 1)
    dataset().select([4, 0, 2]).save_to_disk(tmp_path / "saved", num_shards=2)

    corpus = opened(tmp_path / "saved")

    assert captions_of(corpus) == {f"{n}.jpg": [f"Photo {n}"] for n in (4, 0, 2)}
    assert bytes_of(corpus) == [PHOTOS[4], PHOTOS[0], PHOTOS[2]]
    assert bytes_of(opened(max((tmp_path / "saved").glob("*.arrow")))) == [PHOTOS[2]]


def test_a_saved_dictionary_has_its_splits(tmp_path):
    parts = {"train": dataset([0, 1]), "held_out": dataset([2])}
    datasets.DatasetDict(parts).save_to_disk(tmp_path / "saved")

    assert [e.split for e in opened(tmp_path / "saved").entries()] == ["train", "train", "held_out"]
    assert bytes_of(opened(tmp_path / "saved", split="held_out")) == [PHOTOS[2]]


def test_a_saved_dataset_that_is_cut_short_is_refused(tmp_path):
    dataset().save_to_disk(tmp_path / "saved")
    (shard,) = (tmp_path / "saved").glob("*.arrow")
    shard.write_bytes(shard.read_bytes()[:5000])

    with pytest.raises(InputError, match="Fetch it again"):
        opened(tmp_path / "saved")


@pytest.mark.parametrize("form", ["saved", "a.parquet"])
def test_a_kept_class_has_its_name(tmp_path, form):
    (dataset().save_to_disk if form == "saved" else dataset().to_parquet)(tmp_path / form)

    entries = opened(tmp_path / form, keep_columns="Kind").entries()

    assert [entry.cells("kind") for entry in entries][:2] == [("even",), ("odd",)]


@pytest.mark.parametrize("files", [FILES, {"0.jpg": PHOTOS[0], "0.txt": "Photo 0"}])
def test_a_snapshot_is_read_through_its_links(cache, files):
    corpus = opened(snapshot(cache, files))

    assert (bytes_of(corpus)[0], next(corpus.entries()).captions) == (PHOTOS[0], ["Photo 0"])


def test_a_snapshots_link_may_lead_to_its_caches_blobs_alone(cache, tmp_path):
    folder = snapshot(cache, FILES)
    blob = (folder / "train/1.jpg").resolve()

    def status_through(target):
        blob.unlink()
        blob.symlink_to(write(target, PHOTOS[1]))
        return statuses_of(opened(folder))["train/1.jpg"]

    assert status_through(tmp_path / "private.jpg") == "outside_root"
    assert status_through(cache / "datasets--other--set/blobs/ab") == "outside_root"
    assert status_through(cache / "blobs/ab/abcd") == "outside_root"
    write(cache / "blobs/.huggingface-shared-blobs", "1")
    assert status_through(cache / "blobs/ab/abcd") == "ok"


@pytest.mark.parametrize(
    "name",
    [
        "studio/photos",
        "studio/photos@main",
        "hf://datasets/studio/photos/train",
        "https://huggingface.co/datasets/studio/photos",
    ],
)
def test_an_id_is_read_from_the_cache(cache, name):
    snapshot(cache, FILES)

    assert bytes_of(opened(name)) == PHOTOS[:2]


@pytest.mark.slow
def test_an_id_is_downloaded_and_of_a_folder_only_that(cache, tmp_path):
    for name, content in (FILES | {"test/2.jpg": PHOTOS[2]}).items():
        write(tmp_path / "remote" / name, content)
    with Hub({"studio/photos": tmp_path / "remote"}) as hub:
        online = {"HF_ENDPOINT": hub.url, "HF_HUB_CACHE": str(cache), "HF_HUB_OFFLINE": "0"}

        done = run_ccd(
            "inspect", "hf://datasets/studio/photos/train", "--json", env=os.environ | online
        )

    assert [json.loads(line)["status"] for line in done.stdout.splitlines()] == ["ok", "ok"]
    assert len(hub.downloads()) == len(FILES)


def test_init_writes_an_id_in_full(cache, cli):
    snapshot(cache, FILES)

    assert cli("init", "bench", "--corpus", "studio/photos").code == 0
    assert settings_of(Workspace("bench")).corpus.path == "hf://datasets/studio/photos"


def test_a_mistyped_path_is_not_taken_for_an_id(cache, tmp_path):
    snapshot(cache, FILES)
    (tmp_path / "studio").mkdir()

    for name, asks in (("studio/photos", False), ("data/c.csv", False), ("data/photos", True)):
        with pytest.raises(InputError, match="does not exist") as refusal:
            opened(name)
        assert ("HF_TOKEN" in str(refusal.value)) == asks


def test_a_card_says_which_shards_belong_together(cache, tmp_path):
    files = {}
    for number, name in enumerate(("en/a.parquet", "de/a.parquet")):
        dataset([number]).to_parquet(tmp_path / "shard")
        files[name] = (tmp_path / "shard").read_bytes()
    config = "- config_name: {0}\n  data_files:\n  - split: extra\n    path: {0}/*\n"
    card = f"---\nconfigs:\n{config.format('en')}{config.format('de')}---\n"
    folder = snapshot(cache, files | {"README.md": card})

    with pytest.raises(InputError, match=r"(?s)'en', 'de'.*one configuration"):
        opened(folder)
    assert bytes_of(opened(folder / "de")) == [PHOTOS[1]]
    (folder / "README.md").write_text(card.replace("name: de\n", "name: de\n  default: true\n"))
    assert [(e.name, e.split) for e in opened(folder).entries()] == [("1.jpg", "extra")]
