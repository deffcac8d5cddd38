import pytest

from forge.config.settings import Settings
from forge.store.folder import open_store
from tests.support.site import Forge


@pytest.fixture(scope="package")
def site(tmp_path_factory):
    """A data folder of the fuzz tests' own, so that its server's log holds only their faults."""
    return Forge(tmp_path_factory.mktemp("fuzz") / "data")


@pytest.fixture(scope="package")
def store(site):
    with open_store(Settings(site.data)) as opened:
        yield opened


@pytest.fixture(scope="package")
def client(site):
    with site.serve() as server:
        yield server
