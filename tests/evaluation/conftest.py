import pytest

from tests.support.releases import fair_group, write_npz, write_release


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CCD_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def release(tmp_path):
    """Twelve pairs, with two captions for each image."""
    return write_release(tmp_path / "release", [fair_group(seed) for seed in range(12)])


@pytest.fixture
def npz(tmp_path):
    return write_npz(tmp_path / "vectors.npz", [2] * 24)
