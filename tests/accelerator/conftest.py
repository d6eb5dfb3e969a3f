import pytest

from tfregress.rows import sizes


@pytest.fixture(autouse=True)
def _several_blocks(monkeypatch):
    monkeypatch.setattr(sizes, "to_copy", lambda width: 170)
    monkeypatch.setattr(sizes, "on_device", lambda width: 400)
