import contextlib
import gc
import itertools
import os

import hypothesis
import pytest
from hypothesis import HealthCheck, is_hypothesis_test, settings

from forge.db.admin.migrate import migrate
from forge.db.admin.opening import postgresql_at
from tests.support import effort
from tests.support.memory_disk import temporary_files_in_memory
from tests.support.odd import make_odd
from tests.support.postgresql import find_programs, running_postgresql
from tests.support.repos import Repo
from tests.support.self_test import remember_the_self_test
from tests.support.site import Forge
from tests.support.statements import share_compiled_statements

settings.register_profile(
    "seeded",
    derandomize=not effort.LONG,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

_MAY_SKIP = not os.environ.get("TESTS_MAY_NOT_SKIP")
_ENGINE = os.environ.get("TEST_DATABASE") or "sqlite"
_numbers = itertools.count()


def pytest_configure(config):
    if _ENGINE not in ("sqlite", "postgresql"):
        raise pytest.UsageError(f"TEST_DATABASE must be sqlite or postgresql, not {_ENGINE}")
    config.addinivalue_line("markers", "sqlite: `forge` is on SQLite whatever TEST_DATABASE says")
    if not effort.LONG:
        share_compiled_statements()
        remember_the_self_test()
        whole_run = contextlib.ExitStack()
        config.add_cleanup(whole_run.close)
        whole_run.enter_context(temporary_files_in_memory())


def pytest_collection_modifyitems(items):
    if effort.LONG:
        for test in {item.function for item in items if is_hypothesis_test(item.function)}:
            hypothesis.seed(effort.seed(0))(test)


def pytest_collection_finish():
    gc.freeze()  # all that has been imported lives for good, so collections need not walk it


def pytest_terminal_summary(terminalreporter):
    if effort.LONG:
        terminalreporter.write_line(f"To repeat this run: TEST_LONG=1 TEST_SEED={effort.seed(0)}")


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
            if name.startswith(("FORGE_", "GIT_", "SSH_", "PG")):
                patch.delenv(name)
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # or each process compiles forge
        patch.setenv("no_proxy", "127.0.0.1,localhost")
        patch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
        patch.setenv("FORGE_DATA_DIR", str(tmp_path_factory.mktemp("never-the-real-one")))
        yield


@pytest.fixture(scope="session")
def postgresql():
    if not find_programs():
        pytest.skip("the PostgreSQL server is not installed")
    with running_postgresql() as server:
        yield server


@pytest.fixture
def database_url(postgresql):
    """An empty PostgreSQL database of this test's own."""
    with postgresql.database() as url:
        yield url


@pytest.fixture(scope="session")
def _migrated_postgresql(postgresql):
    """The name of a database to copy, since that is quicker than migrating."""
    with postgresql.database() as url:
        with contextlib.closing(postgresql_at(url)) as database:
            migrate(database)
        yield url.rpartition("/")[2]


@pytest.fixture
def migrated_database_url(postgresql, _migrated_postgresql):
    """A PostgreSQL database of this test's own, with forge's tables and no rows."""
    with postgresql.database(f"TEMPLATE {_migrated_postgresql}") as url:
        yield url


@contextlib.contextmanager
def _on_the_chosen_engine(request, folder):
    if _ENGINE == "sqlite" or request.node.get_closest_marker("sqlite"):
        yield Forge(folder)
    else:
        template = request.getfixturevalue("_migrated_postgresql")
        with request.getfixturevalue("postgresql").database(f"TEMPLATE {template}") as url:
            yield Forge(folder, url)


@pytest.fixture
def forge(request, tmp_path):
    """An empty data folder of this test's own."""
    with _on_the_chosen_engine(request, tmp_path / "data") as forge:
        yield forge


@pytest.fixture(scope="module")
def module_forge(request, tmp_path_factory):
    """An empty data folder for a module's tests to share."""
    with _on_the_chosen_engine(request, tmp_path_factory.mktemp("module") / "data") as forge:
        yield forge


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
def shared(request, tmp_path_factory, odd):
    """The data folder behind `server`, with the awkward upstream mirrored as `acme/odd`."""
    with _on_the_chosen_engine(request, tmp_path_factory.mktemp("shared") / "data") as forge:
        forge.run("add", odd, "--name", "acme/odd")
        yield forge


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
