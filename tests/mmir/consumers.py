"""Loads the MTEB export with MTEB. Run it with `make test-consumers`."""

import runpy

import mteb
import numpy as np
import pytest
from mteb.abstasks.retrieval_dataset_loaders import RetrievalDatasetLoader
from mteb.models.abs_encoder import AbsEncoder

import ccd


@pytest.mark.parametrize("language", ["en", "de"])
def test_mteb_finds_our_recall(world, cli, tmp_path, monkeypatch, language):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "datasets")
    for seed in range(24):
        captions = [f"A dog, {seed}.", f"A cat and a dog, {seed}."][: 1 + seed % 2]
        split = "train" if seed < 4 else "test"
        world.photo(seed, captions, "dog", "cat", split=split, language=language)
    world.candidate("dog", 50)
    world.candidate("cat", 51)
    release, draw = ccd.load_release(world.build().release), np.random.default_rng(0)
    vectors = {row.photo_id: draw.standard_normal(6) for row in release.rows}
    vectors |= {row.id: vectors[row.photo_id] + draw.standard_normal(6) for row in release.rows}
    image, query = ([vectors[getattr(r, key)] for r in release.rows] for key in ("photo_id", "id"))
    arrays = dict.fromkeys(("query", "text", "caption"), query)
    np.savez(tmp_path / "v.npz", image=image, entity=np.eye(2, 6), **arrays)
    ours = ccd.evaluate(release.path, embeddings=tmp_path / "v.npz")["recall"]["mixed"]
    widths = set()

    class Lookup(AbsEncoder):
        mteb_model_meta = mteb.get_model_meta("mteb/baseline-random-encoder")

        def encode(self, inputs, **_):
            batches = list(inputs)
            widths.update(image.width for batch in batches for image in batch["image"])
            return np.array([vectors[own] for batch in batches for own in batch["id"]])

    cli("export", release.path, "--format", "mteb", "--out", tmp_path / "mteb")
    tasks = runpy.run_path(str(tmp_path / "mteb" / "ccd_tasks.py"))
    for direction, name in (("it2i", "ImageTextToImage"), ("i2it", "ImageToImageText")):
        result = mteb.evaluate(Lookup(), [tasks[name]()], cache=None, co2_tracker=False)
        (scores,) = result.task_results[0].scores["test"]
        theirs = {f"r{k}": 100 * scores[f"hit_rate_at_{k}"] for k in (1, 5, 10)}
        assert 0 < theirs["r1"] < 100 and theirs == pytest.approx(ours[direction], abs=0.001)
    assert widths == {160, 2 * 597}
    train = RetrievalDatasetLoader(str(tmp_path / "mteb" / "it2i"), "main", split="train").load()
    assert (len(train["queries"]), len(train["corpus"]), len(train["relevant_docs"])) == (6, 4, 6)
