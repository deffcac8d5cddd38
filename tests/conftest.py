import itertools
import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support.odd import make_odd
from tests.support.repos import Repo
from tests.support.site import Forge

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

_MAY_SKIP = not os.environ.get("TESTS_MAY_NOT_SKIP")
_numbers = itertools.count()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and not _MAY_SKIP:
        report.outcome = "failed"
    return report


@pytest.fixture(scope="session", autouse=True)
def _isolated_from_the_user(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("FORGE_", "GIT_", "SSH_")):
                patch.delenv(name)
        patch.setenv("no_proxy", "127.0.0.1,localhost")
        patch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
        patch.setenv("FORGE_DATA_DIR", str(tmp_path_factory.mktemp("never-the-real-one")))
        yield


@pytest.fixture
def forge(tmp_path):
    """An empty data folder of this test's own."""
    return Forge(tmp_path / "data")


@pytest.fixture
def upstream(tmp_path):
    """A repository named `up` with one commit on main."""
    repo = Repo(tmp_path / "up.git")
    repo.commit()
    return repo


@pytest.fixture(scope="session")
def odd(tmp_path_factory):
    return make_odd(tmp_path_factory.mktemp("odd") / "odd.git")


@pytest.fixture(scope="session")
def shared(tmp_path_factory, odd):
    """The data folder behind `server`, with the awkward upstream mirrored as `acme/odd`."""
    forge = Forge(tmp_path_factory.mktemp("shared") / "data")
    forge.run("add", odd, "--name", "acme/odd")
    return forge


@pytest.fixture(scope="session")
def _running_server(shared):
    with shared.serve() as server:
        yield server


@pytest.fixture
def server(_running_server):
    _running_server.cookies.clear()
    return _running_server


@pytest.fixture
def publish(shared):
    """Mirrors a repository on the shared server, and returns its name there."""

    def add(repo, *options):
        name = f"t{next(_numbers)}/up"
        shared.run("add", repo, "--name", name, *options)
        return name

    return add
