import pytest

from tests.support.lfs_host import lfs_host


@pytest.fixture
def host(tmp_path):
    with lfs_host(tmp_path / "host") as host:
        yield host
