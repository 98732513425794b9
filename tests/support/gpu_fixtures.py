from types import SimpleNamespace

import pytest

from ccd.backends.search.openverse import Openverse
from ccd.core import checker_scores, retry
from tests.support.photos import write_corpus
from tests.support.projects import Project
from tests.support.qwen_servers import EditServer, VlmServer
from tests.support.search_servers import SearchServer


@pytest.fixture
def brief_trial(monkeypatch):
    """Two known cases make a checker trusted, for tests that are not about its trial."""
    monkeypatch.setattr(checker_scores, "TRUSTED", 1.99 * checker_scores.RIGHT)
    monkeypatch.setattr(checker_scores, "_FEWEST_PAIRS", 1)


@pytest.fixture
def servers(monkeypatch):
    monkeypatch.setattr(retry, "FIRST_PAUSE_SECONDS", 0.002)
    monkeypatch.setattr(Openverse, "_per_minute", lambda self: 10_000)
    with VlmServer() as vlm, EditServer() as editor, SearchServer() as search:
        yield SimpleNamespace(vlm=vlm, editor=editor, search=search)


@pytest.fixture
def gpu_project(tmp_path, servers):
    def make(photos=1, name="w", corpus=None, **tables):
        corpus = corpus or write_corpus(tmp_path / "corpus", range(photos))
        base = {
            "profile": "gpu",
            "vlm": {"urls": [servers.vlm.url]},
            "edit": {"url": servers.editor.url},
        }
        base |= servers.search.settings | {"strategies": {"per_anchor": 2}}
        return Project(tmp_path / name, corpus, base=base, **tables)

    return make
