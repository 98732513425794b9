import pytest

import ccd
from tests.support.photos import write_corpus
from tests.support.projects import Project


@pytest.mark.parametrize(("photos", "splits"), [([1], 1), ([1, 2, 3, 4], 2)])
def test_a_build_names_a_split_that_got_no_photo(tmp_path, script, cli, photos, splits):
    shares = {"alpha": 0.5, "omega": 0.5, "unused": 0}
    corpus = write_corpus(tmp_path / "corpus", photos)
    project = Project(tmp_path / "w", corpus, release={"splits": shares})

    said = cli("build", project.root).err

    filled = {row.split for row in ccd.load_release(ccd.status(project.root).release).rows}
    assert len(filled) == splits
    assert {name for name in shares if name in said} == {"alpha", "omega"} - filled
