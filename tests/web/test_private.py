import hashlib
import itertools
import re

import pytest

from forge.web.app import create_app
from forge.web.routing import MIRROR, PROJECT
from tests.support.github_api import GitHubApi
from tests.support.release_hosts import GitHubReleases, GitLabReleases, sha256
from tests.support.repos import Repo

# A value for each variable of a route. A new route whose variable is missing here fails the walk.
SAMPLES = {
    **dict.fromkeys(("name", "ref", "tag", "sha", "spec", "ref_and_path", "rest"), "v1"),
    "path": "f",
    "commits": "HEAD",
    "suffix": "zip",
    "sync_id": "{sync}",
    "filename": "forge.css",
    **dict.fromkeys(("number", "_number"), "1"),
    **dict.fromkeys(("note_id", "release_id", "host_id"), "7"),
    **dict.fromkeys(("asset_id", "link_id"), "3"),
    "secret": sha256(b"upload")[:32],
    "oid": "a" * 64,
    "version_id": "{version}",
    "discussion_id": hashlib.sha256(b"7").hexdigest()[:40],
}
SPECIAL = {
    "assets.github": {"rest": "v1/f"},
    "api_releases.package": {"path": "up/1/f"},
    "downloads.gitlab": {"name": "v1/x.zip"},
    "downloads.github": {"name": "v1.zip"},
    "webhooks.receive": {"name": "{mirror}"},
    "api_refs.show_branch": {"name": "main"},
    **{f"api_files.{view}": {"sha": "{blob}"} for view in ("blob", "raw_blob")},
    **{f"api_github_objects.{kind}": {"sha": f"{{{kind}}}"} for kind in ("blob", "commit", "tag")},
    **{
        f"api_github_refs.{view}": {"ref": "tags/v1"}
        for view in ("show_git_ref", "show_or_list_git_refs")
    },
    "api_github_refs.show_branch": {"name": "main"},
    "api_github_contents.readme": {"folder": "docs"},
}
QUERY = "ref=v1&from=v1&to=v1&service=git-upload-pack&q=is:pr"


@pytest.fixture(scope="module")
def token(shared, tmp_path_factory):
    repo = Repo(tmp_path_factory.mktemp("private") / "up.git")
    repo.commit(files={"f": "1\n", "docs/README": "Confidential"}, message="Confidential")
    repo.git("tag", "-m", "Confidential", "v1")
    with GitHubApi(repo) as api:
        api.open(1, repo.commit("topic")).comment("Confidential")["id"] = 7
        for name in ("corp/hidden", "corp/second", "acme/odd/hidden"):
            shared.run("add", repo, "--name", name, "--private", *api.options)
    add_releases(shared, "corp/hidden")
    chosen = ("--mirror", "corp/hidden", "--mirror", "acme/odd/hidden")
    return shared.run("token", "create", "builder", *chosen).strip()


def add_releases(shared, name):
    """From one host after the other, so that each kind of address has a file."""
    with GitLabReleases() as gitlab, GitHubReleases() as github:
        gitlab.release("v0")
        gitlab.link("v0", "Upload", gitlab.upload("v1", b"upload"))
        gitlab.link("v0", "Package", gitlab.package("up/1/f", b"package"))
        github.ids = itertools.repeat(7)
        github.release("v1", {"f": b"Confidential"})
        for host in (gitlab, github):
            shared.run("edit", name, "--no-pulls", "--api", "auto", *host.options, "--assets", "*")
            shared.run("sync", name)


def every_request(shared, mirror):
    [(sync, mirror_id)] = shared.sql(
        "SELECT s.id, m.id FROM syncs s, mirrors m WHERE m.id = mirror_id AND name = 'corp/hidden'"
    )
    ids = shared.repository("corp/hidden").git("rev-parse", "v1:f", "v1^{}", "v1").split()
    objects = dict(zip(("blob", "commit", "tag"), ids, strict=True))
    version = mirror_id * 10**9 + 1
    for rule in create_app(None).url_map.iter_rules():
        url = fill_in(rule).format(mirror=mirror, sync=sync, version=version, **objects)
        url = url.replace(PROJECT, PROJECT.replace(MIRROR, "/" + mirror.replace("/", "%2F")))
        for method in sorted(rule.methods):
            yield method, f"{url.replace(MIRROR, '/' + mirror)}?{QUERY}", MIRROR in rule.rule


def fill_in(rule):
    def sample(variable):
        first_choice = re.match(r"<any\((\w+)", variable[0])
        values = SAMPLES | SPECIAL.get(rule.endpoint, {})
        return first_choice[1] if first_choice else values[variable[1]]

    return re.sub(r"<(?:[^>]*:)?(\w+)>", sample, rule.rule)


def answer(server, method, url, **options):
    response = server.request(method, url, **options)
    varying = ("date", "content-length")  # the two names compress differently
    headers = {name: value for name, value in response.headers.items() if name not in varying}
    headers["allow"] = sorted(headers.get("allow", "").split(", "))
    body = response.text.replace("%2F", "/").replace("search=", "/")
    body = re.sub(r">[^<>]*</time>", "></time>", body)  # "1 minute ago" may change meanwhile
    return response.status_code, headers, re.sub(r"/(hidden|absent)\b", "/NAME", body)


@pytest.mark.parametrize("group", ["corp", "acme/odd"])
@pytest.mark.parametrize("holder", ["nobody", "a stranger", "another mirror's"])
def test_on_every_route_a_private_mirror_answers_like_a_missing_one(
    shared, server, token, group, holder
):
    headers = {} if holder == "nobody" else {"Private-Token": "forge_wrong"}
    if holder == "another mirror's":
        created = shared.run("token", "create", f"t{len(group)}", "--mirror", "corp/second")
        headers["Private-Token"] = created.strip()
    hidden, absent = f"{group}/hidden", f"{group}/absent"
    pairs = list(zip(every_request(shared, hidden), every_request(shared, absent), strict=True))
    assert len(pairs) > 50
    for (method, url, is_of_mirror), (_, missing_url, _) in pairs:
        private = answer(server, method, url, headers=headers)
        if url.startswith("/-/metrics"):  # which count each request, so no two are alike
            assert "/NAME" not in private[2]
            continue
        assert private == answer(server, method, missing_url, headers=headers), url
        assert private[0] >= 400 or not is_of_mirror, url


def test_with_a_token_every_route_answers_and_none_may_be_cached(shared, server, token):
    for method, url, is_of_mirror in every_request(shared, "corp/hidden"):
        if is_of_mirror and not re.search("receive-pack|/info/lfs/", url):  # see tests/web/lfs
            form = {"archive": "github-zip"} if method == "POST" else None
            body = {"content": b"0000"} if "/git-upload-pack" in url else {"data": form}
            response = server.request(method, url, headers={"Private-Token": token}, **body)
            assert response.status_code < 400, url
            assert response.headers["Cache-Control"] == "private, no-store", url


def test_the_api_hides_it_by_number_and_in_the_list_too(shared, server, token):
    url = f"/api/v4/projects/{shared.mirrors()['corp/hidden']['id']}"
    assert server.fetch(url, 404).content == server.fetch("/api/v4/projects/999999", 404).content
    assert server.fetch("/api/v4/projects?search=corp").json() == []
    assert server.fetch(url, headers={"Private-Token": token}).json()["visibility"] == "private"


def test_a_token_is_accepted_in_each_usual_way(shared, server, token):
    url = "/corp/hidden/archive/v1.zip"
    server.fetch(url, headers={"Authorization": f"Bearer {token}"})
    server.fetch(url, auth=("anyone", token))
    server.fetch(url, auth=(token, ""))
    server.fetch("/acme/odd/archive/x.zip", headers={"Authorization": "Bearer meant-for-github"})
    assert shared.files_holding(token) == []


def test_the_list_shows_only_what_the_token_opens(shared, server, token):
    def names(secret):
        page = server.page("/?search=corp", headers={"Private-Token": secret})
        return [link.text for link in page.select(".title")]

    assert names("") == []
    assert names(token) == ["corp/hidden"]
    assert names(shared.run("token", "create", "all", "--all").strip()) == [
        "corp/hidden",
        "corp/second",
    ]
    assert re.search(r"builder .* acme/odd/hidden corp/hidden", shared.run("token", "list"))


def test_signing_in_and_out_and_revoking(shared, server, token):
    url = "/corp/hidden/-/branches"
    secret = shared.run("token", "create", "visitor", "--mirror", "corp/hidden")
    assert server.post("/-/sign-in", data={"token": "forge_wrong"}).status_code == 403
    foreign = {"Origin": "https://elsewhere.example"}
    assert server.post("/-/sign-in", data={"token": secret}, headers=foreign).status_code == 403
    for destination, location in (("//elsewhere.example", "/"), ("/\\elsewhere", "/"), (url, url)):
        response = server.post("/-/sign-in", data={"token": secret, "next": destination})
        assert response.headers["Location"] == location
    assert "HttpOnly" in response.headers["Set-Cookie"]
    server.fetch(url)
    server.post("/-/sign-out")
    server.fetch(url, 404)

    server.post("/-/sign-in", data={"token": secret})
    shared.run("token", "revoke", "visitor")
    server.fetch(url, 404)
    assert "no token named" in shared.fail("token", "revoke", "visitor")


def test_a_second_token_adds_its_mirror_to_the_first(shared, server, publish, upstream):
    names = [publish(upstream, "--private") for _ in range(3)]
    for n, name in enumerate(names[:2]):
        secret = shared.run("token", "create", f"holder-{n}", "--mirror", name).strip()
        form = server.page(server.page(f"/{name}", 404).select(".top nav a")[-1]["href"])
        sent = {"token": secret, "next": form.select_one("[name=next]")["value"]}
        assert server.post("/-/sign-in", data=sent).headers["Location"] == f"/{name}"
    assert [server.get(f"/{name}").status_code for name in names] == [200, 200, 404]
    shared.run("token", "revoke", "holder-0")
    assert [server.get(f"/{name}").status_code for name in names] == [404, 200, 404]
