import pytest

from ccd.core.errors import InputError
from ccd.engine.build import BuildOptions
from tests.support.photos import write_corpus
from tests.support.projects import Project


@pytest.fixture
def corpus(tmp_path, monkeypatch):
    monkeypatch.setattr("ccd.engine.intake._FIRST_ROUND", 2)
    return write_corpus(tmp_path / "corpus", range(1, 21))


def taken(project, **options):
    project.build(until="ingest", **options)
    with project.workspace.reading() as ledger:
        return [group.anchor.source_image for group in ledger.groups.in_corpus_order()]


def test_a_sample_follows_from_its_seed_and_not_from_the_order(tmp_path, corpus, script, cli):
    backwards = write_corpus(tmp_path / "backwards", range(20, 0, -1))
    one, other = Project(tmp_path / "one", corpus), Project(tmp_path / "other", backwards)

    sample = taken(one, sample=4, seed=7)

    assert len(sample) == 4 and sample == taken(other, sample=4, seed=7) == taken(one)
    assert "a sample of 4 anchors (seed 7)" in cli("status", one.root).out
    assert set(taken(other, sample=4)) != set(sample)
    assert taken(one, limit=2) == ["1.png", "2.png"]
    assert len(taken(other, sample=99)) == 20


def test_a_sample_keeps_its_photos_as_it_and_the_corpus_grow(tmp_path, corpus, script):
    project = Project(tmp_path / "workspace", corpus)
    sample = taken(project, sample=3)
    write_corpus(tmp_path / "corpus", range(1, 61))

    assert taken(project) == sample
    assert taken(project, sample=6)[:3] == sample
    assert taken(Project(tmp_path / "fresh", corpus), sample=3) != sample


@pytest.mark.parametrize("options", [{"sample": 0}, {"seed": 1}, {"sample": 2, "limit": 2}])
def test_options_that_name_no_sample_are_refused(options):
    with pytest.raises(InputError, match="--sample"):
        BuildOptions.parse(**options)
