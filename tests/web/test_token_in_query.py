"""A token in the query opens what one in a header opens, and goes back to its own client only."""

import subprocess
from pathlib import Path

import pytest

from tests.support.repos import Repo
from tests.support.tools import need, wait_until

PROJECT = "/api/v4/projects/corp%2Fapp"
ARCHIVE = "/corp/app/archive/refs/tags/v1.tar.gz"


@pytest.fixture(scope="module")
def token(module_forge, tmp_path_factory):
    repo = Repo(tmp_path_factory.mktemp("query") / "app.git")
    tip = repo.commit(files={"f": "confidential\n"})
    repo.set_many({f"refs/heads/topic-{n}": tip for n in range(25)} | {"refs/tags/v1": tip})
    module_forge.run("add", repo, "--name", "corp/app", "--private")
    module_forge.run("add", repo, "--name", "open/app")
    return module_forge.run("token", "create", "builder", "--all").strip()


@pytest.fixture(scope="module")
def site(module_forge, token):
    with module_forge.serve(FORGE_ACCESS_LOG_FILE="access.log") as server:
        yield server


@pytest.mark.parametrize("name", ["private_token", "access_token", "job_token", "private%5Ftoken"])
@pytest.mark.parametrize("url", [PROJECT, ARCHIVE, "/corp/app/-/tags?format=atom"])
def test_it_opens_a_private_mirror(site, token, url, name):
    url += "&" if "?" in url else "?"
    assert site.fetch(f"{url}{name}={token}").headers["Cache-Control"] == "private, no-store"
    site.fetch(f"{url}{name}=forge_wrong", 404)


def test_it_follows_its_client_to_the_next_page_and_through_redirects(site, token):
    first = site.fetch(f"{PROJECT}/repository/branches?private_token={token}")
    assert len(first.json() + site.fetch(first.links["next"]["url"]).json()) == 26
    for url in ("/corp/app/raw/main/f?", "/corp/app/blob/main/f?raw=true&"):
        assert site.fetch(f"{url}private_token={token}", follow_redirects=True).text == (
            "confidential\n"
        )


def test_a_token_that_is_meant_for_the_upstream_is_not_sent_back(site):
    """These answers may be kept by a shared cache."""
    for url in ("/api/v4/projects/open%2Fapp/repository/branches", "/open/app/branches/all"):
        response = site.get(f"{url}?private_token=sesame")
        assert response.headers.keys() & {"link", "location"}
        assert "sesame" not in str(response.headers.raw) + response.text


@pytest.mark.parametrize(
    ("url", "status"),
    [
        ("/?search=app", 200),
        ("/corp/app?lang=en", 200),
        ("/corp/app/-/branches/all?sort=name_asc", 200),
        ("/corp/app/-/commits/main?format=atom", 200),
        ("/corp/absent?a=b", 404),
        (f"{ARCHIVE}?a=b", 200),  # Nix copies its `Link` into lock files
    ],
)
def test_no_page_feed_or_archive_repeats_it(site, token, url, status):
    for secret in (token, "sesame"):
        response = site.get(f"{url}&private_token={secret}")
        assert response.status_code == status or secret != token
        assert secret not in str(response.headers.raw) + response.text


def test_no_log_holds_it(module_forge, site, token):
    for name in ("private_token", "private_toke%6E", "misspelt"):
        url = f"{ARCHIVE}?{name}={token}"
        site.get(url, headers={"Referer": site.url + url})
    log = module_forge.data / "access.log"
    wait_until(lambda: log.read_text().count("?misspelt=REDACTED") == 2)
    assert token not in log.read_text() + site.log.read_text()


def test_wget_sends_a_login_only_with_the_flag_that_the_manual_names(site, token, tmp_path):
    command = [need("wget"), "-q", "--no-proxy", "--user=anyone", f"--password={token}"]
    command += ["-O", tmp_path / "got", site.url + ARCHIVE]
    assert subprocess.run(command, check=False).returncode == 8  # the server's 404
    subprocess.run([*command, "--auth-no-challenge"], check=True)
    assert (tmp_path / "got").read_bytes() == site.fetch(ARCHIVE, auth=("", token)).content
    assert "wget --auth-no-challenge" in (Path(__file__).parents[2] / "docs/private.md").read_text()
