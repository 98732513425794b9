"""The `cpu` profile with its real models."""

import csv
import json
import shutil

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps
from skimage import data

import ccd
from ccd.backends.models.detector import Detector
from ccd.backends.models.loading import ModelSource
from ccd.core.backend_settings import ModelSettings
from ccd.store.model_cache import ModelCache
from ccd.store.pictures import BlobStore, Pictures
from tests.support.photos import write_rows
from tests.support.projects import Project, rows_of

pytestmark = pytest.mark.slow

PHOTOS = ("210839948.jpg", "2101426869.jpg", "200778857.jpg", "1921398767.jpg")
HER_FACE = (288, 162, 303, 190)
# Model-written captions for MagicBrush's photos: before each edit, and after it.
PAIRS = {
    "82041_2": (
        ["Toy carrots lying next to a banana.", "A wooden table with carrots and a rabbit."],
        "A teddy bear, a rabbit and a banana on a table.",
    ),
    "294080_1": (
        ["A bowl of beef stew with carrots.", "Meat and carrots served in broth."],
        "Beef with cucumber in a bowl.",
    ),
}


def test_coco_photos_get_the_right_kinds_of_twin_and_style_is_rationed(sample_data, tmp_path):
    coco = json.loads((sample_data / "coco" / "captions.json").read_text())
    cat_on_left, stop_sign, no_derivatives = 196393, 525891, 493652
    wanted = (cat_on_left, stop_sign, no_derivatives)
    coco["images"] = [image for image in coco["images"] if image["id"] in wanted]
    coco["annotations"] = [note for note in coco["annotations"] if note["image_id"] in wanted]
    (tmp_path / "captions.json").write_text(json.dumps(coco))
    edits = {"pixel_edits": ["recolour", "mirror", "restyle"], "restyles_per_twin": 1}
    project = Project(tmp_path / "w", tmp_path / "captions.json", base={"strategies": edits})
    project.configure(corpus={"images": str(sample_data / "coco" / "images")})

    rows = rows_of(project.build())

    twins = {(int(r.source_image[:-4]), r.strategy.operation): r for r in rows if r.strategy}
    assert set(twins) == {(cat_on_left, "mirror"), (cat_on_left, "restyle")}
    mirrored = twins[cat_on_left, "mirror"]
    side = {"cat": "on the right", "bird": "on the left"}[mirrored.strategy.subject]
    assert all(side in text.lower() for text in mirrored.captions)


def test_no_face_is_painted_and_no_print_is_reversed(sample_data, tmp_path, cli):
    with (sample_data / "painted" / "captions.csv").open() as file:
        header, *lines = file
    climber, toddler, italia, beach = PHOTOS
    (tmp_path / "c.csv").write_text("".join([header, *(x for x in lines if x.startswith(PHOTOS))]))
    images = sample_data / "painted" / "images"
    project = Project(tmp_path / "w", tmp_path / "c.csv", base={})
    project.configure(corpus={"images": str(images)})
    project.configure(strategies={"pixel_edits": ["recolour", "scenery", "mirror"]})

    assert cli("build", tmp_path / "w").code == 0

    release = ccd.load_release(tmp_path / "w" / "releases" / "1.0.0")
    pairs = {
        (anchor.source_image, twin.strategy.operation): (anchor, twin)
        for anchor, twin in release.pairs()
    }
    assert set(pairs) == {(climber, "recolour"), (beach, "scenery"), (beach, "mirror")}
    assert all("gray sky" in text for text in pairs[beach, "scenery"][1].captions)
    was, now = (
        Image.open(release.image_path(row)).crop(HER_FACE) for row in pairs[climber, "recolour"]
    )
    assert np.abs(np.asarray(now, int) - np.asarray(was, int)).max() < 25
    assert "paint_spill" in cli("why", tmp_path / "w", toddler).out
    assert "mirrored_lettering" in cli("why", tmp_path / "w", italia).out


def test_no_signature_is_reversed_and_no_donkey_is_called_a_horse(sample_data, tmp_path, cli):
    signed, donkey = ("1510078253", "1552065993"), "152836785"
    lines = []
    for part in sorted((sample_data / "flickr30k-fresh").glob("*/captions.csv")):
        for row in csv.DictReader(part.read_text().splitlines()):
            if row["image"].startswith((*signed, donkey)):
                shutil.copy(part.parent / "images" / row["image"], tmp_path)
                lines.append({"file_name": row["image"], "caption": row["caption"]})
    project = Project(tmp_path / "w", write_rows(tmp_path, lines), base={})

    result = project.build()

    assert result.rejected == {"mirrored_lettering": len(signed)}
    assert "horse" not in {row.strategy.subject for row in rows_of(result) if row.strategy}


def test_a_garment_names_nobody_if_another_wears_its_colour(sample_data, tmp_path):
    two_in_blue, two_in_white = "13061918.jpg", "1144874057.jpg"
    header, *lines = (sample_data / "flickr30k" / "captions.csv").read_text().splitlines(True)
    wanted = [line for line in lines if line.startswith((two_in_blue, two_in_white))]
    (tmp_path / "c.csv").write_text("".join([header, *wanted]))
    project = Project(tmp_path / "w", tmp_path / "c.csv", base={})
    project.configure(corpus={"images": str(sample_data / "flickr30k" / "images")})

    result = project.build()

    assert (result.anchors, result.twins) == (2, 0)


def test_lettering_stops_a_mirror(tmp_path):
    (folder := tmp_path / "photos").mkdir()
    plain = Image.fromarray(data.camera()).convert("RGB")
    lettered = ImageOps.mirror(plain)
    ImageDraw.Draw(lettered).text((30, 60), "Open daily", "black", font_size=22)
    plain.save(folder / "plain.png")
    lettered.save(folder / "lettered.png")
    rows = [{"file_name": path.name, "caption": "A man films."} for path in folder.iterdir()]
    project = Project(tmp_path / "w", write_rows(folder, rows), base={})

    twins = [row for row in rows_of(project.build()) if row.anchor_id]

    assert [(t.source_image, t.captions) for t in twins] == [
        ("plain.png", ("A man, facing left, films.",))
    ]


def test_a_subject_in_the_middle_is_mirrored_if_it_faces_one_way(tmp_path):
    (folder := tmp_path / "photos").mkdir()
    filming = ImageOps.mirror(Image.fromarray(data.camera()).crop((0, 30, 360, 512)))
    filming.convert("RGB").save(folder / "profile.png")
    Image.fromarray(data.chelsea()).save(folder / "front.png")
    captions = {"profile.png": "A man films.", "front.png": "A cat stares."}
    rows = [{"file_name": name, "caption": caption} for name, caption in captions.items()]
    project = Project(tmp_path / "w", write_rows(folder, rows), base={})

    written = {row.captions for row in rows_of(project.build())}

    assert written == {
        ("A man, facing left, films.",),
        ("A man, facing right, films.",),
        ("A cat stares.",),
    }


def test_the_detector_finds_what_the_unaltered_model_does(tmp_path):
    from transformers import AutoImageProcessor, AutoModelForObjectDetection

    source, pictures = ModelSource(ModelSettings().detector), Pictures(BlobStore(tmp_path))
    picture = pictures.save(Image.fromarray(data.coffee()))
    ours, plain = (Detector(source, pictures, ModelCache(tmp_path / name)) for name in "ab")
    plain._loaded = (source.load(AutoModelForObjectDetection), source.load(AutoImageProcessor))

    found, expected = (detector.detect(picture, 320) for detector in (ours, plain))

    assert "cup" in {thing.label for thing in found}
    for thing, same in zip(found, expected, strict=True):
        assert (thing.score, *thing.box) == pytest.approx((same.score, *same.box), abs=0.002)


def test_pool_search_finds_planted_matches_and_nothing_else(sample_data, tmp_path):
    corpus, pool = tmp_path / "corpus", tmp_path / "pool"
    shutil.copytree(sample_data / "pairs" / "near_duplicates", pool)
    distractors = [{"file_name": path.name, "licence": "Apache-2.0"} for path in pool.iterdir()]
    corpus.mkdir()
    anchors, matches = [], []
    for name, (captions, after) in PAIRS.items():
        shutil.copy(sample_data / f"pairs/magicbrush/{name}_before.png", corpus / f"{name}.png")
        shutil.copy(sample_data / f"pairs/magicbrush/{name}_after.png", pool / f"{name}.png")
        anchors.append(
            {"file_name": f"{name}.png", "captions": captions, "licence": "CC-BY-ND-2.0"}
        )
        matches.append({"file_name": f"{name}.png", "caption": after, "licence": "CC-BY-NC-4.0"})
    write_rows(pool, distractors)
    project = Project(
        tmp_path / "w", write_rows(corpus, anchors), base={}, pool={"path": str(pool)}
    )

    assert project.build().twins == 0

    write_rows(pool, distractors + matches)
    twins = {row.source_image: row for row in rows_of(project.build()) if row.anchor_id}
    for name, twin in twins.items():
        assert (twin.origin, twin.provenance.found_as, twin.licence) == (
            "search",
            name,
            "CC-BY-NC-4.0",
        )
    assert twins["82041_2.png"].captions == (
        "A teddy bear lying next to a banana.",
        "A wooden table with a teddy bear and a rabbit.",
    )
    assert twins["294080_1.png"].captions == (
        "A bowl of beef stew with cucumber.",
        "Meat and cucumber served in broth.",
    )

    project.configure(licences={"policy": "commercial"})
    result = project.build()
    assert (result.twins, result.rejected) == (0, {"licence_not_allowed": len(twins)})


def test_a_bare_folder_is_captioned_first_and_doctor_runs_each_model(tmp_path, cli):
    (tmp_path / "photos").mkdir()
    Image.fromarray(data.chelsea()).save(tmp_path / "photos" / "pet.png")
    project = Project(tmp_path / "w", tmp_path / "photos", base={})

    anchor, *_ = rows_of(project.build())

    assert "cat" in anchor.original_captions[0]
    assert anchor.provenance.described_by == "small-models: HuggingFaceTB/SmolVLM-500M-Instruct"
    doctor = cli("doctor", project.root)
    assert (doctor.code, doctor.out.count("ok   ")) == (0, 6)
