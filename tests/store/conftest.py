import pytest

from schwinger.store import advance, writing


@pytest.fixture(autouse=True)
def restore_limits(monkeypatch):
    """Toy chains change these."""
    monkeypatch.setattr(writing, "CHUNK_BYTES", writing.CHUNK_BYTES)
    monkeypatch.setattr(advance, "CHECKPOINT_SECONDS", advance.CHECKPOINT_SECONDS)
