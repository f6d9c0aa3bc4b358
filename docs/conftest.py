import pytest

collect_ignore = ["docstrings.py", "figures.py"]


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    """The examples write files under plain names."""
    monkeypatch.chdir(tmp_path)
