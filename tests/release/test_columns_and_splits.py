"""The user's own columns reach a release, and what belongs together stays in one split."""

import json
from pathlib import Path

import datasets
import pytest

import ccd
from benchmarks.near_copies import CHANGES
from ccd.core.errors import InputError
from ccd.core.progress import Progress
from ccd.core.releases import read_manifest
from ccd.operations import release_now
from ccd.pipeline.release import write_documents
from ccd.pipeline.shaping import split_of
from tests.support.corpora import opened, write, write_tar
from tests.support.photos import photo, photo_row, write_rows
from tests.support.projects import Project, rows_of
from tests.support.releases import fair_group, write_release

HALVES = {"train": 0.5, "test": 0.5}
ODD_NAME = 'Größe "EU"'


def splits_of(result):
    return {row.source_image: row.split for row in rows_of(result)}


def patients(folder, seeds, **fields):
    rows = [photo_row(folder, n, patient_id=f"secret-{n % 4}", **fields) for n in seeds]
    return write_rows(folder, rows)


def copy_row(folder, seed, change, **fields):
    CHANGES[change](photo(seed)).save(folder / (name := f"{seed} {change}.png"))
    return photo_row(folder, seed, **fields) | {"file_name": name}


@pytest.fixture
def said(monkeypatch):
    monkeypatch.setattr(Progress, "say", lambda _, message: messages.append(message))
    return (messages := [])


@pytest.fixture
def kept(tmp_path, script):
    folder = tmp_path / "corpus"
    rows = [photo_row(folder, 1, category="shoe", **{ODD_NAME: 42}), photo_row(folder, 2)]
    project = Project(tmp_path / "workspace", write_rows(folder, rows))
    project.configure(corpus={"keep_columns": ["category", ODD_NAME]})
    return project


EXTRAS = [{"category": "", ODD_NAME: ""}] * 3 + [{"category": "shoe", ODD_NAME: "42"}] * 3


def by_category(extras):
    return sorted(extras, key=lambda extra: extra["category"])


@pytest.mark.slow
def test_kept_columns_reach_the_release_and_every_export(kept, tmp_path):
    release = Path(kept.build().release)

    def loaded(folder):
        return datasets.load_dataset(str(folder), split="test", cache_dir=tmp_path / "cache")

    def exported(format):
        return ccd.export(release, format, out=tmp_path / format)

    def lines(path):
        return map(json.loads, path.read_text().splitlines())

    tables = [
        ccd.load_release(release).to_pandas().to_dict("records"),
        loaded(release),
        loaded(exported("parquet")),
        loaded(ccd.export(release, out=tmp_path / "sealed", without_corpus_images=True)),
        json.loads((exported("coco") / "captions.json").read_text())["images"],
        lines(exported("ccd") / "dataset.jsonl"),
        *(lines(exported(f) / "extra.jsonl") for f in ("mteb", "clip-benchmark", "triplets")),
    ]

    assert [by_category(row["extra"] for row in table) for table in tables] == [EXTRAS] * 9
    assert ccd.verify(release) == []


@pytest.mark.slow
def test_datasets_takes_no_folder_for_an_earlier_one_of_its_name(tmp_path):
    for count in (1, 2):
        release = write_release(tmp_path / f"{count}/1.0.0", list(map(fair_group, range(count))))
        write_documents(release, read_manifest(release))
        for folder in (release, ccd.export(release, "parquet", out=release.parent / "parquet")):
            loaded = datasets.load_dataset(str(folder), split="test", cache_dir=tmp_path / "cache")
            assert len(loaded) == 2 * count


@pytest.mark.slow
def test_a_change_of_columns_costs_no_model_call(kept, cli):
    first = kept.build()
    kept.configure(corpus={"keep_columns": []})
    plain, _ = release_now(kept.workspace, Progress())
    kept.configure(corpus={"keep_columns": "licence"})

    with pytest.raises(InputError, match="ccd build"):
        release_now(kept.workspace, Progress())
    last = kept.build()

    assert b"extra" not in (plain / "metadata.jsonl").read_bytes()
    assert (last.model_calls, rows_of(last)[0].extra) == (0, {"licence": "CC-BY-4.0"})
    changed = json.loads(cli("diff", first.release, plain, "--json").out)["changed"]
    assert {why["reason"] for group in changed for why in group["why"]} == {"extra"}


@pytest.mark.parametrize(
    "tables", [{"corpus": {"keep_columns": "kind"}}, {"release": {"split_by": "kind"}}]
)
def test_a_column_that_the_corpus_lacks_is_refused(project, script, tables):
    project.configure(**tables)

    with pytest.raises(InputError, match=r"no column 'kind'.*captions, file_name, licence"):
        project.build()
    assert script.calls == []


def test_columns_are_kept_in_every_format(tmp_path):
    own = {"Shoot Id": 7, "tags": ["red", "é"]}
    coco = {"images": [{"id": 1, "file_name": "a.jpg", **own}], "annotations": []}
    sidecar = json.dumps({"caption": "A coat", **own}).encode()
    for path in (
        write(tmp_path / "c.json", coco),
        write(tmp_path / "c.jsonl", [{"image": "a.jpg", "caption": "A coat", **own}]),
        write(tmp_path / "c.tsv", 'image\tcaption\tshoot_id\ttags\na.jpg\tA coat\t7\t["red", "é"]'),
        write_tar(tmp_path / "0.tar", {"a.jpg": b"", "a.json": sidecar}),
    ):
        cells = [
            next(opened(path, keep_columns=n).entries()).cells(n) for n in ("shoot_id", "tags")
        ]
        assert cells == [("7",), ('["red", "é"]',)]


@pytest.mark.slow
def test_one_patient_stays_in_one_split_and_is_not_released(tmp_path, script, said):
    project = Project(tmp_path / "w", patients(tmp_path / "corpus", range(12)))
    project.configure(release={"splits": HALVES, "split_by": "patient_id"})
    first = splits_of(project.build())
    patients(tmp_path / "corpus", range(16))

    second = project.build()

    assert set(first.values()) == {"train", "test"} and first.items() < splits_of(second).items()
    assert len({(int(name[:-4]) % 4, split) for name, split in splits_of(second).items()}) == 4
    assert not any(b"secret-" in file.read_bytes() for file in Path(second.release).glob("*.*"))
    assert not [message for message in said if "split" in message]


@pytest.mark.slow
def test_a_released_photo_changes_its_split_only_aloud(tmp_path, script, said):
    project = Project(tmp_path / "w", patients(tmp_path / "corpus", range(12)))
    project.configure(release={"splits": HALVES})
    first = project.build()
    assert all(row.split == split_of(row.anchor_id or row.id, HALVES) for row in rows_of(first))
    project.configure(release={"split_by": "patient_id"})

    second = project.build()

    moved = splits_of(first).items() - splits_of(second).items()
    assert moved and Path(second.release).name == "2.0.0"
    # Four patients may all draw one split, which brings a warning of its own.
    told = [message.split()[0] for message in said if "change their split" in message]
    assert told == [str(len(moved))]


@pytest.mark.slow
@pytest.mark.parametrize("extends", [False, True])
def test_near_copies_join_the_split_of_their_released_photo(tmp_path, script, extends):
    folder, changes = tmp_path / "corpus", ("mirrored", "grey", "30% brighter")
    rows = [photo_row(folder, seed) for seed in range(3)]
    project = Project(tmp_path / "w", write_rows(folder, rows), release={"splits": HALVES})
    first = project.build()
    write_rows(folder, rows + [copy_row(folder, n, change) for n in range(3) for change in changes])
    if extends:
        project = Project(tmp_path / "bigger", folder, release={"splits": HALVES})
        project.configure(corpus={"extends": first.release})

    splits = splits_of(project.build())

    assert len(splits) == 12
    assert all(split == splits_of(first)[f"{name[0]}.png"] for name, split in splits.items())


@pytest.mark.slow
def test_a_corpuss_own_splits_stand_unless_a_column_is_to_rule_them(tmp_path, script, said):
    folder = tmp_path / "corpus"
    rows = [photo_row(folder, n, split=split, shoot=n // 2) for n, split in enumerate(HALVES)]
    rows += [photo_row(folder, 2, split="train"), copy_row(folder, 2, "mirrored", split="test")]
    project = Project(tmp_path / "w", write_rows(folder, rows))

    assert splits_of(project.build()) == {row["file_name"]: row["split"] for row in rows}
    assert [message.split()[0] for message in said if "near copy" in message] == ["1"]
    project.configure(release={"split_by": "shoot"})
    splits = splits_of(project.build())
    assert (splits["0.png"], splits["2.png"]) == (splits["1.png"], splits["2 mirrored.png"])
