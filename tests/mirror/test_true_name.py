"""What an upstream calls itself, as a redirect or a stand-in for its API tells."""

import threading
from urllib.parse import quote

import pytest

from forge.mirror import true_name
from tests.support.gitlab_api import PROJECT_ID, GitLabApi
from tests.support.hosts import http_host
from tests.support.proxies import Proxy
from tests.support.repos import Repo
from tests.support.rest import Reply, RestApi
from tests.support.site import text_of
from tests.support.tools import wait_until
from tests.support.unpack import top_folder


class Host(RestApi):
    """One repository, which GitHub's and GitLab's APIs describe, and git finds by a redirect."""

    name = "ROCm/hip"
    description = None
    git_url = None

    def route(self, request):
        if request.path.startswith("/api/v3/repos/"):
            return Reply({"id": 5, "full_name": self.name, "description": self.description})
        if request.path.startswith("/api/v4/projects/"):
            names = {"id": 4242, "path_with_namespace": self.name}
            return Reply({**names, "description": self.description})
        location = f"{self.git_url}/{quote(self.name)}.git/info/refs?service=git-upload-pack"
        return Reply(b"", 301, {"Location": location})

    @property
    def asked(self):
        return [request for request in self.requests if request.path.startswith("/api/")]


@pytest.fixture(autouse=True)
def _patience(monkeypatch):
    """So that a busy machine does not look like a silent API."""
    monkeypatch.setattr(true_name, "PATIENCE_SECONDS", 60)


@pytest.fixture
def repo(tmp_path):
    repo = Repo(tmp_path / "ROCm" / "hip.git")
    repo.git("tag", "v1", repo.commit())
    (tmp_path / "ROCm" / "HIP.git").symlink_to(repo.path)  # GitHub ignores case
    (tmp_path / "next").symlink_to("ROCm")
    return repo


@pytest.fixture
def host(tmp_path, repo):
    with Host() as host, http_host(tmp_path) as git_host:
        host.git_url = git_host.url
        yield host


def by_api(host, version="v3"):
    return f"{host.git_url}/ROCm/HIP", "--no-pulls", "--api-url", f"{host.url}/api/{version}"


def names_of(forge):
    [mirror] = forge.mirrors().values()
    return mirror["name"], mirror["archive_name"], mirror["true_name"], mirror["aliases"]


def test_a_new_mirror_takes_the_name_of_a_redirect_and_then_keeps_it(forge, host):
    assert "named after ROCm/hip" in forge.run("add", f"{host.url}/old/name")
    assert names_of(forge) == ("old/name", "ROCm/hip", "ROCm/hip", ["ROCm/hip"])
    assert "warn" not in forge.run("doctor", "--quick")

    host.name = "next/hip"
    forge.run("sync")
    assert names_of(forge) == ("old/name", "ROCm/hip", "next/hip", ["ROCm/hip"])
    assert not host.asked  # the host is unknown
    at = host.url.removeprefix("http:/")
    with forge.serve() as server:
        for path in (
            "/old/name",
            "/rocm/hip",
            f"{at}/old/name",
            f"{at}/ROCm/hip",
            f"{at}/next/hip",
        ):
            assert top_folder(server.fetch(f"{path}/archive/v1.tar.gz").content) == "hip-1"
        [notice] = server.page("/old/name/-/tags/v1").select(".notice")
        assert "calls itself next/hip, but archives here are named after ROCm/hip" in text_of(
            notice
        )

        forge.run("edit", "old/name", "--upstream", f"{host.url}/next/hip")
        server.fetch(f"{at}/old/name")
        forge.run("edit", "old/name", "--upstream", f"{host.url}/something/else")
        server.fetch(f"{at}/old/name", 404)
    assert names_of(forge)[1:3] == ("ROCm/hip", None)


def test_the_api_tells_a_difference_of_case_and_is_then_left_alone(forge, host, repo):
    forge.run("add", *by_api(host))
    assert names_of(forge) == ("ROCm/HIP", "ROCm/hip", "ROCm/hip", [])
    repo.commit()
    forge.run("sync")
    assert len(host.asked) == 1

    host.name = "ROCm/Hip"
    forge.run("edit", "ROCm/HIP", "--no-pulls", "--api", "github")
    forge.run("sync")
    assert names_of(forge) == ("ROCm/HIP", "ROCm/hip", "ROCm/Hip", [])


def test_a_mirror_with_a_name_of_its_own_reports_the_difference(forge, host):
    added = forge.attempt("add", *by_api(host), "--name", "ROCm/HIP")
    assert added.exit_code == 0
    assert names_of(forge) == ("ROCm/HIP", "ROCm/HIP", "ROCm/hip", [])
    for output in (added.output, forge.run("list"), forge.run("doctor", "--quick")):
        assert "calls itself ROCm/hip, but archives here are named after ROCm/HIP" in output
        assert "`forge pin`" in output


def test_a_declared_mirror_takes_it_unless_named(forge, host):
    table = f"[[mirrors]]\nupstream = '{host.url}/old/name'\n"
    forge.configure(f"{table}{table}name = 'mine'\n")
    forge.run("sync")
    found = {name: (m["archive_name"], m["aliases"]) for name, m in forge.mirrors().items()}
    assert found == {"old/name": ("ROCm/hip", ["ROCm/hip"]), "mine": ("mine", [])}

    forge.configure(f"{table}{table}name = 'ROCm/hip'\n")  # the file outranks a learned alias
    assert forge.mirrors()["old/name"]["aliases"] == []


def test_a_list_does_not_add_a_mirror_again_under_its_true_name(forge, host, tmp_path):
    forge.run("add", f"{host.url}/old/name")
    (tmp_path / "list").write_text(f"{host.url}/ROCm/hip\n")
    forge.run("add", "--from", tmp_path / "list")
    assert list(forge.mirrors()) == ["old/name"]


@pytest.mark.parametrize("version", ["v3", "v4"])
def test_the_description_follows_the_upstream_unless_the_operator_gave_one(forge, host, version):
    def shown(word):
        """On the mirror's page, in both APIs, and in the list if that is searched for the word."""
        return {
            "".join(map(text_of, server.page("/ROCm/HIP/-/tags").select(".mirror h1 + p"))),
            server.fetch("/api/v3/repos/ROCm/HIP").json()["description"] or "",
            server.fetch(f"/api/v4/projects?search={word}").json()[0]["description"] or "",
            "".join(map(text_of, server.page(f"/?search={word}").select(".description"))),
        }

    host.description = "Über <b>\nportable"
    forge.run("add", *by_api(host, version))
    with forge.serve() as server:
        assert shown("über") == {"Über <b> portable"}
        host.description = "Second"
        forge.sql("UPDATE mirrors SET next_name_check_at = next_name_check_at - 86400")
        forge.run("sync")
        assert shown("second") == {"Second"}

        forge.run("edit", "ROCm/HIP", "--description", "Mine")
        host.description = "Third"
        forge.run("sync", "ROCm/HIP")
        assert shown("mine") == {"Mine"}
        assert not server.page("/?search=third").select(".row")
        forge.run("edit", "ROCm/HIP", "--description", "")
        assert shown("third") == {"Third"}

        host.description = None
        forge.run("sync", "ROCm/HIP")
        assert shown("hip") == {""}


def test_the_description_outlasts_the_file_and_bad_answers_but_not_its_upstream(forge, host):
    def descriptions():
        [mirror] = forge.mirrors().values()
        return mirror["description"], mirror["upstream_description"]

    host.description = "Theirs"
    table = f"[[mirrors]]\nname = 'hip'\napi_url = '{host.url}/api/v3'\npulls = false\n"
    forge.configure(f"{table}upstream = '{host.git_url}/ROCm/HIP'\n")
    forge.run("sync")
    forge.run("sync", "--due")
    assert forge.sql("SELECT sync_requests FROM mirrors") == [(0,)]  # the file changed nothing
    for reply in (Reply({}, 404), Reply({"full_name": "ROCm/hip"}), Reply({"description": None})):
        host.before = lambda _, reply=reply: reply
        forge.run("sync", "hip")
        assert descriptions() == ("", "Theirs")
    forge.configure(f"{table}upstream = '{host.git_url}/next/hip'\n")
    forge.run("sync")
    assert descriptions() == ("", "")


def test_gitlabs_id_is_stored(forge, host):
    forge.run("add", *by_api(host, "v4"))
    assert forge.sql("SELECT upstream_id, archive_name FROM mirrors") == [(4242, "ROCm/hip")]


def test_gitlabs_id_is_also_taken_from_its_merge_requests(forge, upstream):
    with GitLabApi(upstream) as api:
        api.before = lambda request: request.path == api.project_path and Reply({}, 500)
        api.open()
        forge.run("add", upstream, "--pulls", "--api-url", api.url + api.project_path)
    assert forge.sql("SELECT upstream_id, true_name FROM mirrors") == [(PROJECT_ID, None)]


def test_an_older_mirror_leaves_a_short_budget_to_the_imports(forge, host):
    host.allowance = 10**8  # so little of it is left
    forge.run("add", *by_api(host))
    forge.sql("UPDATE mirrors SET next_name_check_at = 0")
    forge.run("sync")
    assert len(host.asked) == 1


@pytest.mark.parametrize(
    "reply",
    [
        Reply({"message": "Server Error"}, 500),
        Reply({"message": "API rate limit exceeded"}, 429),
        Reply(b"<html>"),
        Reply([]),
        Reply({"full_name": "../../etc"}),
        Reply({"full_name": 'a/b"\r\nX: y'}),
    ],
)
def test_a_bad_answer_fails_nothing_and_a_later_one_changes_no_bytes(forge, host, reply):
    host.before = lambda _: reply
    assert forge.attempt("add", *by_api(host)).stderr == ""
    assert names_of(forge) == ("ROCm/HIP", "ROCm/HIP", None, [])
    host.requests.clear()
    forge.run("sync")
    assert not host.asked

    host.before = lambda _: None
    forge.sql("DELETE FROM api_budgets")
    forge.sql("UPDATE mirrors SET next_name_check_at = 0")
    forge.run("sync")
    assert names_of(forge) == ("ROCm/HIP", "ROCm/HIP", "ROCm/hip", [])


def test_a_silent_api_does_not_hold_up_an_add(forge, host, monkeypatch):
    monkeypatch.setattr(true_name, "PATIENCE_SECONDS", 0.5)
    is_added = threading.Event()

    def stay_silent(_request):
        is_added.wait()

    host.before = stay_silent
    try:
        forge.run("add", *by_api(host))
        wait_until(lambda: "true name" not in (each.name for each in threading.enumerate()))
    finally:
        is_added.set()
    assert names_of(forge)[1:3] == ("ROCm/HIP", None)


def test_an_upstream_cannot_claim_another_hosts_address(forge, host):
    host.name = "github.com/madler/zlib"
    forge.run("add", *by_api(host))
    assert names_of(forge)[3] == []


@pytest.mark.parametrize(
    ("site", "options", "asked"),
    [
        ("github.com", [], {"api.github.com"}),
        ("gitlab.com", [], {"gitlab.com"}),
        ("github.com", ["--api", "none"], set()),
        ("gitlab.example.org", [], set()),
    ],
)
def test_only_a_known_api_is_asked(forge, repo, tmp_path, site, options, asked):
    """Nothing leaves this machine: ssh is a script, and the proxy refuses every request."""
    ssh = tmp_path / "ssh"
    ssh.write_text(f"#!/bin/sh\nexec git upload-pack '{repo}'\n")
    ssh.chmod(0o755)
    with Proxy() as proxy:
        env = {"GIT_SSH": str(ssh), "GIT_SSH_VARIANT": "simple", "GIT_CONFIG_GLOBAL": "/dev/null"}
        env["https_proxy"] = f"http://{proxy.address}"
        forge.run("add", f"git@{site}:ROCm/HIP.git", *options, **env)
    assert {name for _, name in proxy.asked} == asked
