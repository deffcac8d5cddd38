import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.release_hosts import GitHubReleases, GitLabReleases
from tests.support.tools import wait_until

_numbers = itertools.count()


@pytest.fixture
def github():
    with GitHubReleases() as host:
        yield host


@pytest.fixture
def gitlab():
    with GitLabReleases() as host:
        host.project_id += next(_numbers)  # the mirrors of several hosts share one site
        yield host


class Mirrored:
    """One mirror on a server that fetches nothing itself, so a test decides when cron runs."""

    def __init__(self, forge, server, name):
        self.forge, self.server, self.name = forge, server, name
        [(self.id,)] = forge.sql("SELECT id FROM mirrors WHERE name = ?", name)

    def sync(self):
        return self.forge.run("sync", "-v", self.name)

    def cron(self):
        return self.forge.attempt("sync", "--due", self.name)

    def wishes(self):
        query = "SELECT asset_id FROM asset_fetches WHERE mirror_id = ? AND wished_at > 0"
        return self.forge.sql(query, self.id)

    def fetch(self, path, status=200, **options):
        """A path that does not start with a slash is below the mirror."""
        url = path if path.startswith(("/", "http")) else f"/{self.name}/{path}"
        return self.server.fetch(url, status, **options)

    def download(self, path, status=200, **options):
        """Runs cron while the request waits."""
        with ThreadPoolExecutor(1) as pool:
            answer = pool.submit(self.fetch, path, status, **options)
            while wait_until(lambda: answer.done() or self.wishes()) and not answer.done():
                self.cron()
            return answer.result()

    def page(self, path="-/releases", **options):
        return self.server.page(f"/{self.name}/{path}", **options)

    def end_holds(self):
        self.forge.sql("UPDATE asset_fetches SET held_until = 1 WHERE mirror_id = ?", self.id)

    @property
    def state(self):
        return self.forge.mirrors()[self.name]["releases"]


@pytest.fixture(scope="module")
def module_server(module_forge):
    module_forge.run("list")
    with module_forge.serve() as server:
        yield server


@pytest.fixture
def mirror(module_forge, module_server, upstream):
    """Mirrors `upstream` with the releases of a stand-in."""

    def add(host, *options):
        name = f"r{next(_numbers)}/up"
        module_forge.run("add", upstream, "--name", name, *host.options, *options)
        return Mirrored(module_forge, module_server, name)

    module_server.cookies.clear()
    return add


@pytest.fixture
def token_file(tmp_path):
    (tmp_path / "token").write_text("hush\n")
    return tmp_path / "token"
