import pytest

from schwinger.runner import advance
from schwinger.store import writing


@pytest.fixture(autouse=True)
def restore_limits(monkeypatch):
    """Toy chains change these."""
    monkeypatch.setattr(writing, "CHUNK_BYTES", writing.CHUNK_BYTES)
    monkeypatch.setattr(advance, "CHECKPOINT_SECONDS", advance.CHECKPOINT_SECONDS)
