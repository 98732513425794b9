import io
import shutil
import tarfile
from pathlib import Path

import pytest
from PIL import Image

import ccd
from ccd.core.hashing import sha256_of_file
from tests.support.photos import photo, photo_row, write_rows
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
    assert "6 of the twins are edits, and still show" in done.out
    return tmp_path / "bare"


@pytest.fixture
def restore(bare, corpus, cli, tmp_path):
    return lambda images=corpus: cli(
        "restore", bare, "--images", images, "--out", tmp_path / "whole"
    )


def test_the_export_has_no_corpus_photo(release, bare, cli):
    rows = ccd.load_release(release).rows
    images = {path.relative_to(bare).as_posix() for path in bare.rglob("*.jpg")}
    assert images == {row.file_name for row in rows if row.anchor_id}
    report = (bare / "report.html").read_text()
    assert {row.file_name for row in rows if row.file_name in report} == images
    assert "data:image" not in report and "still discloses" in (bare / "README.md").read_text()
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


def test_another_encoder_gives_a_sound_release_and_says_so(restore, cli, tmp_path, monkeypatch):
    from ccd.images.codec import encode_jpeg

    monkeypatch.setattr(
        "ccd.release.without_corpus.encode_jpeg", lambda i, q: encode_jpeg(i, q + 1)
    )

    assert "3 are the right files" in restore().out
    assert cli("verify", tmp_path / "whole").code == 0


@pytest.mark.parametrize("name", ["release.zip", "images/*"])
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
