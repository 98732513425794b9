"""The steps of docs/corpora.md, in each profile, for a shop's garments."""

import re

import pytest

import ccd
from tests.support.photos import photo_row, write_rows
from tests.support.projects import REPOSITORY
from tests.support.providers import KEY, Provider

pytestmark = pytest.mark.slow


@pytest.fixture
def built(cli, tmp_path):
    def build(corpus, *options, settings=""):
        root, page = tmp_path / "shop", (REPOSITORY / "docs/corpora.md").read_text(encoding="utf-8")
        assert cli("init", root, "--corpus", corpus, *options).code == 0
        (root / "taxonomy.toml").write_text(re.search(r"toml\n(\[\[aspects.*?)```", page, re.S)[1])
        text = re.sub("(?m)^# search = .*", "search = []", (root / "ccd.toml").read_text())
        text = re.sub("(?m)^# pixel_edits = .*", 'pixel_edits = ["recolour"]', text)
        (root / "ccd.toml").write_text(text.replace("[release]\n", f"[release]\n{settings}\n"))
        done = cli("build", root)
        assert done.code == 0, done.err
        release = ccd.load_release(ccd.status(root).release)
        assert ccd.verify(release) == []
        return {twin.aspect for _, twin in release.pairs()}

    return build


@pytest.fixture
def coats(tmp_path):
    captions = ["A checked coat on a hanger.", "A long coat with a belt."]
    return write_rows(folder := tmp_path / "coats", [photo_row(folder, 1, captions=captions)])


def test_the_gpu_profile_with_a_setting_that_init_once_wrote(built, coats, servers):
    urls = ("--vlm-url", servers.vlm.url, "--edit-url", servers.editor.url)
    capped = 'max_share = { "style.presentation" = 0.33 }'

    aspects = built(coats, "--profile", "gpu", *urls, settings=capped)

    assert aspects == {"garment.colour", "garment.pattern"}


def test_the_hosted_profile(built, coats, monkeypatch):
    for name in ("CCD_VLM_API_KEY", "CCD_EDIT_API_KEY"):
        monkeypatch.setenv(name, KEY)
    with Provider() as server:
        urls = ("--vlm-url", server.url, "--edit-url", server.url)

        assert built(coats, "--profile", "hosted", *urls) == {"garment.colour", "garment.pattern"}


def test_the_cpu_profile_makes_the_edit_that_an_alias_claims(built, tmp_path):
    from PIL import Image
    from skimage import data

    (folder := tmp_path / "workwear").mkdir()
    Image.fromarray(data.astronaut()[:, 64:]).save(folder / "suit.png")
    captions = ["A woman models an orange suit.", "A smiling woman in an orange suit."]

    corpus = write_rows(folder, [{"file_name": "suit.png", "captions": captions}])

    assert built(corpus) == {"garment.colour"}
