import pytest

from tests.support.site import Forge


@pytest.fixture
def backup(tmp_path):
    """Where a backup is to go, in a folder that holds nothing else."""
    (tmp_path / "backups").mkdir()
    return tmp_path / "backups" / "today"


@pytest.fixture
def restored(tmp_path):
    """A data folder that does not exist yet, on SQLite."""
    return Forge(tmp_path / "restored")
