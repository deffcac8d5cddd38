import re
import ssl
from pathlib import Path

import httpx
import pytest

from forge.config import network
from tests.support.crawl import crawl
from tests.support.effort import LONG
from tests.support.github_api import GitHubApi
from tests.support.hosts import free_port, nginx
from tests.support.repos import Repo, git
from tests.support.site import Forge

MANUAL = Path(__file__).parents[2] / "docs/deployment.md"


@pytest.fixture(scope="module")
def proxied(tmp_path_factory):
    """A client of a real nginx, set up as the manual says, with mirrors named like its path."""
    folder, port = tmp_path_factory.mktemp("proxied"), free_port()
    repo, forge = Repo(folder / "up.git"), Forge(folder / "data")
    repo.commit(files={"README.md": "[Guide](docs/a.md) ![](f)", "docs/a.md": "", "f": ""})
    repo.git("tag", "v1")
    with GitHubApi(repo) as api:
        api.open(1, repo.commit("fix/one", message="For #1"), body="See #1").comment("git/git#1")
        forge.run("add", repo, "--name", "git-tools", *api.options)
    forge.run("add", repo, "--name", "git/git")
    origin = f"https://127.0.0.1:{port}"
    forge.configure(f'public_url = "{origin}/git/"\ntrusted_proxies = "localhost"\n')
    with forge.serve("--workers", 2) as server:
        location = re.search(r"```nginx\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1]
        with nginx(folder, port, location.replace("http://127.0.0.1:8080", server.url)) as pem:
            trust = ssl.create_default_context(cafile=pem)
            with httpx.Client(
                base_url=origin, verify=trust, trust_env=False, timeout=120
            ) as client:
                client.origin, client.certificate, client.forge = origin, pem, forge
                client.direct = server
                yield client


def test_every_link_stays_below_the_public_url(proxied):
    links = crawl(proxied, "/git", every_link=LONG)
    assert {"/git/git-tools/-/merge_requests/1/diffs", "/git/git/git/-/branches"} <= links
    ours = ("/git/", f"{proxied.origin}/git/", GitHubApi.home, "http://www.w3.org/")
    assert [link for link in links - {"/git"} if not link.startswith(ours)] == []


@pytest.mark.parametrize("name", ["git-tools", "git/git"])
def test_the_address_on_the_page_can_be_cloned(proxied, tmp_path, name):
    address = f"{proxied.origin}/git/{name}.git"
    assert f'"{address}"' in proxied.get(f"/git/{name}").text
    git("clone", "-q", address, tmp_path, GIT_SSL_CAINFO=str(proxied.certificate))
    assert (tmp_path / "docs/a.md").exists()


def test_redirects_the_api_and_headers_name_the_public_url(proxied):
    home = f"{proxied.origin}/git/git-tools"
    assert proxied.get("/git/git-tools/tree/v1").headers["Location"] == "/git/git-tools/-/tree/v1"
    assert proxied.get("/git/git-tools/archive/v1.zip").links["immutable"]["url"].startswith(home)
    assert proxied.get("/git/api/v4/projects/git-tools").json()["http_url_to_repo"] == f"{home}.git"
    branches = "/git/api/v4/projects/git%2Fgit/repository/branches"
    assert proxied.get(f"{branches}/fix%2Fone").json()["name"] == "fix/one"
    following = proxied.get(f"{branches}?per_page=1").links["next"]["url"]
    assert following.startswith(proxied.origin + branches)
    assert "Disallow: /git/api/" in proxied.get("/robots.txt").text


def test_a_request_that_lacks_the_prefix_or_lies_changes_no_link(proxied):
    lies = {"Host": "evil.example", "X-Forwarded-Host": "evil.example", "X-Forwarded-Proto": "http"}
    for url in ("/api/v4/projects/git-tools", "/git/api/v4/projects/git-tools"):
        project = proxied.direct.fetch(url, headers=lies).json()
        assert project["web_url"] == f"{proxied.origin}/git/git-tools"
    assert proxied.direct.names("/git-tools/-/tags") == ["v1"]


def test_signing_in_sets_a_secure_cookie_for_the_sub_path_alone(proxied):
    token = proxied.forge.run("token", "create", "visitor", "--all").strip()
    origin = {"Origin": proxied.origin}
    response = proxied.post("/git/-/sign-in", data={"token": token}, headers=origin)
    assert response.headers["Location"] == "/git/"
    assert {"Secure", "Path=/git"} <= set(response.headers["Set-Cookie"].split("; "))
    proxied.post("/git/-/sign-out", headers=origin)
    assert not proxied.cookies.get("forge_token")


@pytest.mark.parametrize(
    ("trusted", "origin", "clients"),
    [
        ("", None, ["127.0.0.1"] * 5),
        ("10.0.0.0/8", None, ["127.0.0.1"] * 5),
        (
            "127.0.0.1, 10.0.0.0/8",
            "https://forwarded.example",
            ["192.0.2.1", "192.0.2.2", "192.0.2.3", "2001:db8::1", "127.0.0.1"],
        ),
    ],
)
def test_forwarded_headers_count_only_from_a_trusted_proxy(
    forge, upstream, trusted, origin, clients
):
    forge.run("add", upstream)
    chains = ["192.0.2.1", "6.6.6.6, 192.0.2.2, 10.1.1.1", "192.0.2.3:80", "[2001:db8::1]:80", "x"]
    headers = {"X-Forwarded-Host": "forwarded.example", "X-Forwarded-Proto": "https"}
    with forge.serve("--access-log", "plain", FORGE_TRUSTED_PROXIES=trusted) as server:
        for chain, client in zip(chains, clients, strict=True):
            sent = {**headers, "X-Forwarded-For": chain}
            project = server.fetch("/api/v4/projects/up", headers=sent).json()
            assert project["web_url"] == f"{origin or server.url}/up"
            assert server.process.stdout.readline().split()[0] == client
    assert server.log.read_text().count("not in trusted_proxies") == (0 if origin else 1)


@pytest.mark.parametrize(
    "typed",
    ["https://example.org/git", " <HTTPS://Example.org:443//git/> ", "https://example.org/git/"],
)
def test_a_public_url_is_read_as_typed(typed):
    assert network.public_url(typed) == ("https", "example.org", "/git")


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("example.org/git", "expected an address"),
        ("https://example.org:x", "expected an address"),
        ("https://me:secret@example.org", "no login"),
        ('https://example.org/a"b', "a path may hold only"),
        ("https://example.org/..", "a path may hold only"),
    ],
)
def test_a_bad_public_url_is_named(forge, typed, message):
    error = forge.fail("list", FORGE_PUBLIC_URL=typed)
    assert re.search(f"FORGE_PUBLIC_URL: .*{message}", error)
    assert "secret" not in error
