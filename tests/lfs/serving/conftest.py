"""A repository with Git LFS files, mirrored in several ways, whose upstream is then stopped."""

from types import SimpleNamespace

import pytest

from tests.lfs.serving.game import GitLfs, make_game
from tests.support.lfs_host import lfs_host


@pytest.fixture(scope="module")
def site(module_forge, tmp_path_factory):
    forge = module_forge
    with lfs_host(tmp_path_factory.mktemp("host")) as host:
        repo, url = make_game(host), f"{host.url}/team/game.git"
        forge.run("add", url, "--lfs", "--alias", "old/name")
        forge.run("add", url, "--name", "github.com/acme/game", "--lfs")
        forge.run("add", url, "--name", "github.com/acme/plain")
        forge.run("add", url, "--name", "corp/game", "--lfs", "--private")
    token = forge.run("token", "create", "builder", "--all").strip()
    log = forge.data.with_name("access.log")
    with forge.serve(FORGE_ACCESS_LOG_FILE=str(log)) as server:
        yield SimpleNamespace(
            forge=forge, server=server, token=token, repo=repo, host=host, log=log
        )


@pytest.fixture
def server(site):
    site.server.cookies.clear()
    return site.server


@pytest.fixture
def host(tmp_path):
    with lfs_host(tmp_path / "host") as host:
        yield host


@pytest.fixture
def client(tmp_path):
    return GitLfs(tmp_path / "client")
