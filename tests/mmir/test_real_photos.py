import json

import pytest

import ccd
from benchmarks.coco_entities import write_table
from tests.support.projects import Project

pytestmark = pytest.mark.slow


def test_the_small_models_make_queries_of_coco_photos(sample_data, tmp_path, monkeypatch, cli):
    """Four photos of dogs, and a zebra that the table wrongly offers as one."""
    monkeypatch.setenv("CCD_CACHE", str(tmp_path / "cache"))
    corpus, table = sample_data / "coco" / "captions.json", tmp_path / "entities.csv"
    write_table(corpus, tmp_path)
    header, *rows = table.read_text().splitlines()
    dogs, zebras = ([row for row in rows if row.startswith(name)] for name in ("dog,", "zebra,"))
    chosen = [*dogs[:4], zebras[0].replace("zebra", "dog")]
    table.write_text("\n".join([header, *chosen]))
    (tmp_path / "test.txt").write_text("\n".join(row.rpartition(",")[2] for row in chosen))
    project = Project(
        tmp_path / "w", corpus, base={"recipe": "mmir"}, entities={"paths": [str(table)]}
    )
    project.configure(corpus={"split_list": str(tmp_path / "test.txt")})

    result = project.build()

    release = ccd.load_release(result.release)
    assert chosen[-1].rpartition(",")[2] not in {row.source_image for row in release.entities}
    assert result.leaks and result.queries >= 8 and cli("verify", release.path).code == 0
    assert all("dog" not in row.query.lower().split() for row in release.rows)
    assert {row.entities[0].checked_by for row in release.rows} == {
        "detector: facebook/detr-resnet-50"
    }
    model = "google/siglip2-base-patch16-224"
    found = json.loads(cli("evaluate", release.path, "--model", model, "--json").out)
    assert {kind["r1_with_leak"] for kind in found["leaks"]["kinds"].values()} == {100}
    assert found["recall"]["caption"]["it2i"]["r1"] > found["recall"]["image_only"]["it2i"]["r1"]
