import pytest

from tfregress.tables import ReadOptions, read_table, text


@pytest.fixture
def write(tmp_path):
    """Save text or bytes, with line ends as given."""

    def write(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def read(write):
    """Read a path or a text into a list for each column, with None for missing."""

    def read(content, **options):
        path = write(content) if isinstance(content, str | bytes) else content
        frame = read_table(path, ReadOptions(**options))
        return frame.astype(object).where(frame.notna(), None).to_dict("list")

    return read


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 4096)
    monkeypatch.setattr("tfregress.tables.files.PIECE_CELLS", 400)
