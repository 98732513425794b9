"""Runs each benchmark at a tiny size, on generated photos. Nothing here judges speed."""

import base64
import csv
import gzip
import json
import re
import threading
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from benchmarks.workloads import generated, prepare
from ccd.core.files import DATA
from tests.support.fakes import patched
from tests.support.photos import photo, textured, write_corpus
from tests.support.projects import REPOSITORY, run_ccd
from tests.support.qwen_servers import VlmServer, answer_to

pytestmark = pytest.mark.slow
BENCHMARKS = REPOSITORY / "benchmarks"


@pytest.fixture
def run(request):
    """Runs the benchmark that the test is named after, and returns what it printed."""
    module = "benchmarks." + request.node.originalname.removeprefix("test_")

    def output_of(*arguments):
        done = run_ccd(*arguments, module=module)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return output_of


def save(image, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path)


def write_jpegs(folder, count):
    for seed in range(count):
        save(photo(seed), folder / f"{seed}.jpg")
    return folder


def write_coco(folder, count):
    images = [{"id": n, "file_name": f"{n}.jpg", "license": 1} for n in range(count)]
    captions = ("A dog on a lawn.", "A dog is resting.")
    document = {
        "licenses": [{"id": 1, "url": "http://creativecommons.org/licenses/by/2.0/"}],
        "images": images,
        "annotations": [{"image_id": n, "caption": c} for n in range(count) for c in captions],
    }
    write_jpegs(folder / "images", count)
    (folder / "captions.json").write_text(json.dumps(document))
    return folder / "captions.json"


def write_edits(folder, count):
    rows = []
    for seed in range(count):
        names = {"before": f"{seed}_before.jpg", "after": f"{seed}_after.jpg"}
        save(textured(seed), folder / names["before"])
        save(patched(textured(seed), seed), folder / names["after"])
        edit = {"instruction": "Invert a patch.", "editor": "stand-in", "aspect": "entity.type"}
        rows.append(names | edit | {"label": "good"})
    (folder / "index.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return folder


def labels(name):
    return json.loads(gzip.decompress((BENCHMARKS / name).read_bytes()))


def test_every_benchmark_has_a_test():
    runnable = {path.stem for path in BENCHMARKS.rglob("*.py") if "__main__" in path.read_text()}

    assert "scaling" in runnable
    assert {name for name in runnable if f"test_{name}" not in globals()} == set()


def test_caption_tokens(run):
    assert re.search(r"4 images: one request for each caption takes \d+ tokens", run())


def test_card_audit(run):
    assert re.search(r"^200 images.* of [1-9]\d* tests leak", run("--groups", 50), re.DOTALL)


def test_coco_entities(run, tmp_path):
    run(write_coco(tmp_path / "coco", 3), tmp_path / "table")

    rows = csv.DictReader((tmp_path / "table/entities.csv").read_text("utf-8-sig").splitlines())
    assert [row["entity"] for row in rows] == ["dog"] * 3


def test_corpus_reading(run):
    output = run("--rows", 10)

    assert "target: at most 3" in output
    assert re.search(r"10 links.* 10 downloads", output)
    assert "10 unchanged anchors" in output
    assert output.count("10 photos take") == 2


def test_cpu_profile(run, tmp_path):
    # The models must find something to change, or there is no release to report on.
    save(Image.open(files("skimage.data") / "camera.png"), tmp_path / "images" / "1.png")
    (tmp_path / "captions.csv").write_text("image,caption\n1.png,A man films on a lawn.\n")

    output = run(tmp_path / "captions.csv", tmp_path / "images", tmp_path / "out")

    assert "1 editable photos of 1, {'entity.relationship': 1}" in output


def test_evaluation(run):
    output = run("--scale", 0.01)

    assert "196 images, 980 captions" in output
    assert "R@1 agrees" in output


def test_files_run(run):
    assert re.search(r"^[1-9]\d* of \d+ files$", run(), re.MULTILINE)


def test_fit_facing(run, tmp_path):
    # The first six boxes are in five photos, one for each fold.
    for seed, (name, _, _) in enumerate(labels("facing_labels.json.gz")[:6]):
        save(photo(seed), tmp_path / name)

    assert "Of 6 boxes" in run(tmp_path, "--boxes", 6, "--out", tmp_path / "head.npy")
    assert np.load(tmp_path / "head.npy").shape == np.load(DATA / "facing.npy").shape


def test_fit_prints(run, tmp_path):
    # The last of these is the first with a large top and no lettering.
    grids = list(labels("region_labels.json.gz").items())[:4]
    for seed, (name, (grid, _)) in enumerate(grids):
        save(photo(seed, (14 * len(grid[0]), 14 * len(grid))), tmp_path / name)

    run(tmp_path, "--photos", len(grids), "--out", tmp_path / "head.npy")

    assert np.load(tmp_path / "head.npy").shape == np.load(DATA / "prints.npy").shape


def test_fit_regions(run, tmp_path):
    # The first two photos both have lettering, and between them every surface.
    for seed, (name, (grid, _)) in enumerate(list(labels("region_labels.json.gz").items())[:2]):
        save(photo(seed, (14 * len(grid[0]), 14 * len(grid))), tmp_path / name)

    assert "of 2 photos with words" in run(tmp_path, "--photos", 2, "--out", tmp_path / "head.npy")
    assert np.load(tmp_path / "head.npy").shape == np.load(DATA / "regions.npy").shape


def test_mmir_scaling(run):
    assert re.search(r"10 photos, [1-9]\d* queries.*\n  nothing changed", run(10))


def test_near_copies(run, tmp_path):
    assert "mirrored: 3 of 3 found, 0 other pairs" in run(write_jpegs(tmp_path, 3))


def test_near_duplicates(run):
    output = run("--hashes", 500, "--queries", 50)

    assert "500 hashes, 50 queries" in output
    assert "by_faiss: the same" in output


def test_prefect_cost(run):
    assert re.search(r"plain threads: .*\nccd build: .*x CPU", run(2))


def test_quality_sample(run, project, tmp_path):
    run(project.build().release, tmp_path / "sheets")

    pairs = list(map(json.loads, (tmp_path / "sheets/pairs.jsonl").read_text().splitlines()))
    assert len(pairs) == 6
    assert all((tmp_path / "sheets" / pair["picture"]).exists() for pair in pairs)


def test_rate_limit(run):
    output = run("--anchors", 1, "--kind", "bucket", "--per-minute", 600)

    assert re.search(r"exit status 0, [1-9]\d* twins, 0 failed, 0 waiting", output)


@pytest.mark.parametrize(
    ("measure", "expected"),
    [
        ("screen", r"good +kept +2"),
        ("cost", r"our registration and paste +\d+ CPU ms"),
        ("audit", r"(?s)with paste-back: .*file_size.*without: .*file_size"),
    ],
    ids=["screen", "cost", "audit"],
)
def test_real_edits(run, tmp_path, measure, expected):
    assert re.search(expected, run(measure, write_edits(tmp_path, 12 if measure == "audit" else 2)))


def test_real_photos(run, tmp_path):
    assert "4 of 4 images released" in run(write_jpegs(tmp_path, 2), "--rounds", 1)


def test_release_storage(run, tmp_path):
    assert "2 releases of up to 2 anchors" in run(write_jpegs(tmp_path, 2), "--nights", 2)


def test_review_sync(run):
    assert re.search(r"full export: .*; 5 tasks", run("--tasks", 5, "--changed", 1))


def test_same_picture(run, tmp_path):
    write_jpegs(tmp_path / "coco/images", 1)
    for name in ("pairs", "edits"):
        write_edits(tmp_path / name, 1)

    output = run(tmp_path, 1)

    assert "| same: photo, JPEG at 30 | 1 |" in output
    assert "| other: good edits in edits | 1 |" in output


def test_scaling(run):
    output = run(1, 2, "--rounds", 1)

    assert "2 photos, 2 twins" in output
    assert "large against small" in output


def test_stand_ins(run, tmp_path):
    assert json.loads(run("on-threads", prepare(tmp_path, generated(2)).root))["twins"] == 2


def test_vlm_throughput(run):
    output = run("--anchors", 2, "--reply-seconds", 0.01)

    for client in ("ccd, under Prefect", "bare async client", "lockstep batches of 16"):
        assert f"{client}: 2 requests" in output


def test_checker(run, tmp_path):
    """The stand-in answers what waits in the mailbox, from the files alone."""

    def answer_all():
        while not done.wait(0.1):
            for asked in tmp_path.glob("out/mailbox/*/*.txt"):
                if not asked.with_suffix(".json").exists():
                    text, _, schema = asked.read_text().rpartition("JSON Schema of the reply: ")
                    images = (Path(name).read_bytes() for name in re.findall(r"\[(.*png)\]", text))
                    urls = [f"data:,{base64.b64encode(image).decode()}" for image in images]
                    reply = answer_to(json.loads(schema), urls, text, text)
                    asked.with_suffix(".json").write_text(json.dumps(reply))

    done = threading.Event()
    threading.Thread(target=answer_all).start()
    try:
        said = run(write_edits(tmp_path / "edits", 2), tmp_path / "out")
    finally:
        done.set()

    assert re.search(r"good +kept +2", said) and said.count("caught 10 of 10") == 2


def test_budget(run):
    said = run("--photos", 8, "--dollars", 0.6, "--refused", 0.3)

    assert 80 < float(re.search(r"([\d.]+)% of it", said)[1]) < 100


def test_audit_calibration(run):
    assert run("--runs", 1).count("cover 50") == 5


def test_two_way_plans(run, tmp_path):
    with VlmServer() as server:
        asked = ("--url", server.url, "--model", server.model, "--anchors", 5)
        output = run(write_corpus(tmp_path / "photos", [1, 2]), tmp_path, *asked)

    assert output.startswith("2 photos, 6 plans, 0% two-way")
