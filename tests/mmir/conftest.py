import pytest

from ccd.mmir.wikidata import Wikidata
from tests.support.wikimedia import Wikimedia


@pytest.fixture
def wikimedia(world, monkeypatch):
    monkeypatch.setattr(Wikidata, "_per_minute", lambda self: 100_000)
    with Wikimedia() as server:
        world.project.configure(**server.settings)
        yield server
