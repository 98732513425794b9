import base64
import io
import json
import re
import shutil
import tarfile
import zipfile
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
import pytest
from bs4 import BeautifulSoup
from markdown_it import MarkdownIt
from PIL import Image, ImageFilter, ImageOps

import ccd
from ccd.core.errors import Rejection
from ccd.core.hashing import sha256_of_file
from ccd.images.codec import decode, encode_jpeg
from ccd.release.sealing import seal, unseal
from tests.support.photos import photo, photo_row, write_corpus, write_rows
from tests.support.projects import REPOSITORY


def checksums(folder):
    return {p.relative_to(folder): sha256_of_file(p) for p in folder.rglob("*") if p.is_file()}


@pytest.fixture
def corpus(tmp_path, project):
    """With a photo that is stored sideways, and one that the build scales down."""
    corpus, exif = tmp_path / "corpus", Image.Exif()
    exif[0x0112] = 6
    photo(4).save(corpus / "turned.jpg", exif=exif)
    photo(5, (400, 301)).save(corpus / "large.webp")
    own = [{"file_name": name, "captions": ["One."]} for name in ("turned.jpg", "large.webp")]
    write_rows(corpus, [photo_row(corpus, 1), *own])
    return corpus


@pytest.fixture
def release(project, corpus):
    project.configure(images={"max_side": 200, "jpeg_quality": 88})
    return Path(project.build().release)


@pytest.fixture
def bare(release, cli, tmp_path):
    done = cli("export", release, "--without-corpus-images", "--out", tmp_path / "bare")
    assert done.code == 0
    return tmp_path / "bare"


@pytest.fixture
def restore(bare, corpus, cli, tmp_path):
    return lambda images=corpus: cli(
        "restore", bare, "--images", images, "--out", tmp_path / "whole"
    )


def contents_of(folder):
    """Every file's bytes, and those of every file in an archive."""
    for path in filter(Path.is_file, folder.rglob("*")):
        yield path.read_bytes()
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                yield from map(archive.read, archive.namelist())


def pictures_in(folder):
    """All that decodes: a whole file, what follows a picture's signature in it, or its Base64."""
    for data in contents_of(folder):
        starts = [found.start() for found in re.finditer(b"\xff\xd8\xff|\x89PNG|RIFF", data)]
        encoded = re.findall(rb"base64,([\w+/=]+)", data)
        for each in (data, *(data[start:] for start in starts), *map(base64.b64decode, encoded)):
            with suppress(Rejection):
                yield decode(each)


def test_no_file_of_the_export_is_a_picture(release, bare, cli):
    assert (len(list(pictures_in(release))) >= 9, list(pictures_in(bare))) == (True, [])
    assert len(list(bare.glob("sealed/*/*"))) == 6
    assert '.jpg"' not in (bare / "report.html").read_text().replace('turned.jpg"', "")
    for asked in (["verify"], ["evaluate", "--model", "any"], ["audit"], ["inspect"]):
        assert "ccd restore" in cli(*asked, bare).err


def test_restoring_gives_every_file_back(release, restore, tmp_path):
    assert restore().code == 0
    assert checksums(tmp_path / "whole") == checksums(release)


def test_photos_are_found_under_other_names_and_in_archives(release, corpus, restore, tmp_path):
    (mine := tmp_path / "mine" / "deep").mkdir(parents=True)
    shutil.copy(corpus / "turned.jpg", mine / "renamed.JPG")
    # Another file with the same pixels will do.
    Image.open(corpus / "1.png").save(mine / "1.bmp")
    with tarfile.open(mine.parent / "00000.tar", "w") as shard:
        shard.add(corpus / "large.webp", "7.webp")
        caption = tarfile.TarInfo("7.txt")
        caption.size = 4
        shard.addfile(caption, io.BytesIO(b"One."))

    assert restore(mine.parent).code == 0
    assert checksums(tmp_path / "whole") == checksums(release)


def test_each_missing_or_different_photo_is_named(corpus, restore, tmp_path):
    (corpus / "large.webp").unlink()
    photo(9).save(corpus / "turned.jpg")

    done = restore()

    assert "large.webp is missing\n  turned.jpg is different\n" in done.err
    assert (done.code, "1.png" in done.err, (tmp_path / "whole").exists()) == (1, False, False)


def test_another_encoder_gives_a_sound_release_and_says_so(
    release, restore, cli, tmp_path, monkeypatch
):
    monkeypatch.setattr("ccd.release.restore.encode_jpeg", lambda i, q: encode_jpeg(i, q + 1))

    assert "3 are the right files" in restore().out
    assert cli("verify", tmp_path / "whole").code == 0
    twins = [row for row in ccd.load_release(tmp_path / "whole").rows if row.anchor_id]
    assert twins == [row for row in ccd.load_release(release).rows if row.anchor_id]


@pytest.mark.parametrize("quality", [50, 75, 95])
@pytest.mark.parametrize("size", [(64, 48), (160, 120), (1024, 300)])
def test_a_seal_opens_for_its_photo_from_any_encoder_and_for_no_other(size, quality):
    for seed in range(4):
        source = photo(seed, size)
        ours = decode(encode_jpeg(source, quality))
        sealed = seal(b"twin", "id", ours)
        # Another library, with other tables and with colour at half the resolution.
        options = [cv2.IMWRITE_JPEG_QUALITY, quality + 3]
        theirs = cv2.imencode(".jpg", np.asarray(source)[..., ::-1], options)[1].tobytes()
        others = (
            photo(seed + 9, size),
            ImageOps.mirror(ours),
            ours.filter(ImageFilter.BoxBlur(max(size) // 5)),
            Image.new("RGB", size, "grey"),
        )

        assert unseal(sealed, "id", decode(theirs)) == b"twin"
        assert [unseal(sealed, "id", other) for other in others] == [None] * 4


def test_two_exports_of_one_release_are_the_same_files(release, bare, cli, tmp_path):
    cli("export", release, "--without-corpus-images", "--out", tmp_path / "again")
    assert checksums(tmp_path / "again") == checksums(bare)


@pytest.mark.parametrize(
    ("size", "code"), [([40000, 40000], 2), ([100000, 1], 2), ([0, -5], 2), ([9000, 9000], 1)]
)
def test_a_size_that_no_photo_has_is_refused(bare, restore, tmp_path, size, code):
    with zipfile.ZipFile(bare / "release.zip") as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    files["left-out.json"] = json.dumps(dict.fromkeys(json.loads(files["left-out.json"]), size))
    with zipfile.ZipFile(bare / "release.zip", "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)

    assert (restore().code, (tmp_path / "whole").exists()) == (code, False)


@pytest.mark.slow
@pytest.mark.parametrize("splits", [{}, {"train": 0.5, "test": 0.5}])
def test_datasets_loads_each_record_once_under_its_split(project, cli, tmp_path, splits):
    from datasets import load_dataset

    write_corpus(tmp_path / "corpus", range(6))
    project.configure(release={"splits": splits})
    release, bare = project.build().release, tmp_path / "bare"
    cli("export", release, "--without-corpus-images", "--out", bare)

    loaded = load_dataset(str(bare), cache_dir=tmp_path / "cache")

    assert sorted((row["id"], split) for split in loaded for row in loaded[split]) == [
        (row.id, row.split or "test") for row in ccd.load_release(release).rows
    ]
    assert set(loaded) == set(splits or ["test"])


@pytest.mark.parametrize("name", ["without-corpus-1", "without-corpus-2"])
def test_a_stored_export_is_restored(cli, tmp_path, name):
    stored = REPOSITORY / "tests" / "fixtures"
    photos, whole = stored / "format-1" / "corpus", tmp_path / "whole"
    assert cli("restore", stored / name, "--images", photos, "--out", whole).code == 0
    assert checksums(whole) == checksums(stored / "format-1" / "releases" / "2.0.0")


@pytest.mark.parametrize("name", ["release.zip", "sealed/*/*"])
def test_a_damaged_export_is_refused(bare, restore, tmp_path, name):
    path = next(bare.glob(name))
    path.write_bytes(path.read_bytes()[:-30])

    done = restore()

    assert (done.code, path.name in done.err, (tmp_path / "whole").exists()) == (2, True, False)


def test_a_stored_release_is_restored(cli, tmp_path):
    stored = REPOSITORY / "tests" / "fixtures" / "format-1"
    release, bare, whole = stored / "releases" / "2.0.0", tmp_path / "bare", tmp_path / "whole"
    assert cli("export", release, "--without-corpus-images", "--out", bare).code == 0
    assert cli("restore", bare, "--images", stored / "corpus", "--out", whole).code == 0
    assert checksums(whole) == checksums(release)


def test_it_takes_no_format(release, cli, tmp_path):
    done = cli(
        "export", release, "--without-corpus-images", "--format", "coco", "--out", tmp_path / "x"
    )
    assert (done.code, "Leave out --format" in done.err) == (2, True)


def test_markdown_in_the_datasets_name_stays_text(project, cli, tmp_path):
    name, author = "[x](https://example.org) *a* `b` <i> ![c](d) #", "_Lab_ | ~~one~~ &amp; \\"
    project.configure(dataset={"name": name, "authors": [author]})
    release = Path(project.build().release)
    cli("export", release, "--without-corpus-images", "--out", tmp_path / "bare")
    cli("export", release, "--format", "coco", "--out", tmp_path / "coco")

    for folder in (release, tmp_path / "bare", tmp_path / "coco"):
        body = (folder / "README.md").read_text().rpartition("---\n\n")[2]
        page = BeautifulSoup(MarkdownIt().enable("strikethrough").render(body), "html.parser")
        assert (page.h1.contents, page.p.contents) == ([f"{name} 1.0.0"], [f"By {author}."])
