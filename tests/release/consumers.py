"""Loads each export with its real consumer. Run it with `make test-consumers`."""

import json
import runpy
from types import SimpleNamespace

import mlcroissant
import mteb
import numpy as np
import pytest
import torch
from clip_benchmark.datasets.builder import build_dataset, get_dataset_collate_fn
from clip_benchmark.metrics import zeroshot_retrieval
from mteb.models.abs_encoder import AbsEncoder
from pycocotools.coco import COCO

import ccd
from ccd.core.progress import Progress
from ccd.release.export.selection import Part
from ccd.release.export.twins import export_twins
from tests.support.photos import photo_row, write_rows
from tests.support.releases import fair_group, write_npz, write_release

CUTOFFS = (1, 5, 10)


@pytest.fixture
def world(tmp_path, monkeypatch):
    """A release whose images are known by their width, and one model's vectors for it."""
    monkeypatch.setattr("ccd.release.export.twins._IMAGES_PER_SHARD", 25)
    monkeypatch.setattr("ccd.release.export.parquet._ROWS_PER_GROUP", 5)
    monkeypatch.setattr("ccd.release.export.parquet._GROUPS_PER_SHARD", 5)
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "datasets")
    groups = [fair_group(seed, captions=3 + seed % 4) for seed in range(30)]
    shots = [shot for group in groups for shot in group]
    for row, shot in enumerate(shots):
        shot.image = shot.image.resize((40 + row, 30))
    release = write_release(tmp_path / "release", groups)
    npz = write_npz(tmp_path / "model.npz", [len(shot.captions) for shot in shots], noise=2.5)
    arrays = {name: array.astype(np.float32) for name, array in np.load(npz).items()}
    texts = dict(zip((c for shot in shots for c in shot.captions), arrays["text"], strict=True))

    def export(format):
        export_twins(release, format, tmp_path / format, Part(), Progress())
        return tmp_path / format

    return SimpleNamespace(
        rows=ccd.load_release(release).rows,
        recall=ccd.evaluate(release, embeddings=npz)["recall"],
        export=export,
        of_image=lambda image: arrays["image"][image.width - 40],
        of_text=texts.__getitem__,
    )


def test_clip_benchmark_finds_our_recall(world):
    root = str(world.export("clip-benchmark"))
    shards = build_dataset(
        "wds/ccd",
        root,
        lambda image: torch.tensor(world.of_image(image)),
        task="zeroshot_retrieval",
    )
    batches = shards.batched(16, collation_fn=get_dataset_collate_fn("mscoco_captions"))
    theirs = zeroshot_retrieval.evaluate(
        SimpleNamespace(encode_image=lambda rows: rows, encode_text=lambda rows: rows),
        torch.utils.data.DataLoader(batches, batch_size=None),
        lambda texts: torch.tensor(np.array([world.of_text(text) for text in texts])),
        "cpu",
        amp=False,
        recall_k_list=CUTOFFS,
    )
    for direction, found in (("i2t", "text"), ("t2i", "image")):
        ours = [world.recall["all"][direction][f"r{k}"] for k in CUTOFFS]
        assert 0 < ours[0] < ours[1] < 100
        recalls = [100 * theirs[f"{found}_retrieval_recall@{k}"] for k in CUTOFFS]
        assert recalls == pytest.approx(ours, abs=0.001)


def test_mteb_finds_our_recall(world):
    class Lookup(AbsEncoder):
        mteb_model_meta = mteb.get_model_meta("mteb/baseline-random-encoder")

        def encode(self, inputs, **_):
            vectors = []
            for batch in inputs:
                vectors += map(world.of_image, batch.get("image", ()))
                vectors += map(world.of_text, batch.get("text", ()))
            return np.array(vectors)

    tasks = runpy.run_path(str(world.export("mteb") / "ccd_tasks.py"))
    for direction, name in (("i2t", "ImageToText"), ("t2i", "TextToImage")):
        result = mteb.evaluate(Lookup(), [tasks[name]()], cache=None, co2_tracker=False)
        (scores,) = result.task_results[0].scores["test"]
        ours = [world.recall["anchors_vs_all"][direction][f"r{k}"] for k in CUTOFFS]
        assert [100 * scores[f"hit_rate_at_{k}"] for k in CUTOFFS] == pytest.approx(ours, abs=0.001)


def test_mlcroissant_validates_the_metadata_and_reads_every_record(world):
    folder = world.export("parquet")
    dataset = mlcroissant.Dataset(folder / "croissant.json")
    assert not dataset.metadata.issues.errors
    records = {record["images/id"].decode(): record for record in dataset.records("images")}
    assert len(records) == len(world.rows)
    for place, row in enumerate(world.rows):
        assert records[row.id]["images/image"].size == (40 + place, 30)
        assert tuple(text.decode() for text in records[row.id]["images/captions"]) == row.captions


def test_mlcroissant_reads_the_kept_columns(project, tmp_path):
    folder, names = tmp_path / "corpus", ["category", "Größe (EU)"]
    write_rows(folder, [photo_row(folder, 1, **dict(zip(names, ("shoe", 42), strict=True)))])
    project.configure(corpus={"keep_columns": names})
    exported = ccd.export(project.build().release, "parquet", out=tmp_path / "parquet")

    record = next(iter(mlcroissant.Dataset(exported / "croissant.json").records("images")))

    assert [value for key, value in record.items() if "extra" in key] == [b"shoe", b"42"]


def test_pycocotools_reads_the_captions_and_takes_results(world, tmp_path):
    folder = world.export("coco")
    coco = COCO(folder / "captions.json")
    for image, row in zip(coco.loadImgs(coco.getImgIds()), world.rows, strict=True):
        annotations = coco.loadAnns(coco.getAnnIds(imgIds=image["id"]))
        assert tuple(annotation["caption"] for annotation in annotations) == row.captions
        assert (folder / "images" / image["file_name"]).is_file()
    (tmp_path / "results.json").write_text(json.dumps([{"image_id": 2, "caption": "A thing."}]))
    assert coco.loadRes(str(tmp_path / "results.json")).getImgIds() == [2]
