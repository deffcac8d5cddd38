"""Releases and assets, through the unmodified PyGithub, once the upstream's API is gone."""

import github
import pytest

from tests.support.release_hosts import GitHubReleases, GitLabReleases, sha256
from tests.support.repos import Repo
from tests.support.unpack import files_from_git, files_of

API = "/api/v3/repos/hub/released"


@pytest.fixture(scope="module")
def released(shared, tmp_path_factory):
    repo = Repo(tmp_path_factory.mktemp("released") / "up.git")
    repo.commit()
    repo.git("tag", "cli/v1")
    with GitHubReleases() as host:
        host.release("withdrawn")
        host.release("cli/v1", {"a 文.bin": b"first", "b": b"b", "c": b"c"})
        host.release("v2")
        host.release("v3-rc", prerelease=True)
        host.release("v4", draft=True)
        host.first_ids = [asset["id"] for asset in host.releases["cli/v1"]["assets"]]
        for name, privacy in (("hub/released", "--public"), ("hub/secret", "--private")):
            shared.run("add", repo, "--name", name, privacy, *host.options, "--assets", "*")
        host.upload("cli/v1", "a 文.bin", b"second")
        del host.releases["withdrawn"]
        shared.run("sync", "hub/released")
    host.repo = repo
    return host


@pytest.fixture
def repo(connect, released):
    return connect(per_page=2).get_repo("hub/released")


def content_of(asset):
    return b"".join(asset.download_asset(chunk_size=None)[2])


def test_the_list_and_the_latest(repo):
    listed = [(release.tag_name, release.prerelease) for release in repo.get_releases()]
    assert listed == [("v3-rc", True), ("v2", False), ("cli/v1", False)]
    assert repo.get_latest_release().tag_name == "v2"


def test_a_release_by_its_tag_or_by_the_upstreams_id(repo, released, server):
    release = repo.get_release("cli/v1")
    assert (release.name, release.body) == ("Release cli/v1", "Notes of cli/v1")
    assert (release.id, release.author.login) == (released.releases["cli/v1"]["id"], "maintainer")
    assert repo.get_release(release.id).raw_data == release.raw_data
    server.fetch(release.html_url)
    archive = server.fetch(release.tarball_url, follow_redirects=True).content
    assert files_of(archive) == files_from_git(released.repo, "cli/v1")
    assert repo.get_release("withdrawn").name == "Release withdrawn"
    for route in ("tags/v4", "0", "7", "9" * 30, "7/assets", "assets/7", f"assets/{'9' * 30}"):
        assert server.fetch(f"{API}/releases/{route}", 404).json()["message"] == "Not Found"


def test_an_asset_keeps_its_first_bytes_and_id(repo, released, server):
    assets = list(repo.get_release("cli/v1").get_assets())
    assert [asset.id for asset in assets] == released.first_ids
    asset = repo.get_release_asset(assets[0].id)
    assert (asset.name, asset.size, asset.digest) == ("a 文.bin", 5, f"sha256:{sha256(b'first')}")
    assert content_of(asset) == server.fetch(asset.browser_download_url).content == b"first"
    part = server.fetch(
        asset.url, 206, headers={"Accept": "application/octet-stream", "Range": "bytes=2-"}
    )
    assert (part.content, part.headers["Vary"]) == (b"rst", "Accept")


def test_a_private_mirrors_asset(connect, released, shared):
    token = shared.run("token", "create", "downloader", "--mirror", "hub/secret").strip()
    assert (
        content_of(connect(token=token).get_repo("hub/secret").get_release("cli/v1").assets[1])
        == b"b"
    )
    with pytest.raises(github.UnknownObjectException):
        connect(lazy=True).get_repo("hub/secret").get_release_asset(
            released.first_ids[1]
        ).complete()


def test_a_release_from_gitlab(connect, publish, upstream):
    with GitLabReleases() as host:
        host.release("v1")
        host.link("v1", "The program", host.upload("tool.bin", b"tool"))
        host.link("v1", "Elsewhere", "http://127.0.0.1:1/page")
        repo = connect().get_repo(publish(upstream, *host.options, "--assets", "*"))
    [asset] = repo.get_release(repo.get_latest_release().id).get_assets()
    assert (asset.name, content_of(asset)) == ("tool.bin", b"tool")


def test_a_mirror_without_releases(odd_repo):
    assert list(odd_repo.get_releases()) == []
    with pytest.raises(github.UnknownObjectException):
        odd_repo.get_latest_release().complete()
