import contextlib
import re

import pytest

from forge.web.app import create_app
from forge.web.routing import MIRROR
from forge.web.site import Site
from tests.support.repos import Repo

# A value for each variable of a route. A new route whose variable is missing here fails the walk.
SAMPLES = {
    "downloads.gitlab": {"name": "v1/x.zip"},
    "downloads.github": {"name": "v1.zip"},
    "downloads.github_legacy": {"kind": "tarball", "ref": "v1"},
    "branches.listing": {"state": "all"},
    "tags.show": {"name": "v1"},
    "tags.compute_checksum": {"name": "v1"},
    "history.show": {"sync_id": "{sync}"},
    "webhooks.receive": {"name": "{mirror}"},
    "static": {"filename": "forge.css"},
}


@pytest.fixture(scope="module")
def token(shared, tmp_path_factory):
    repo = Repo(tmp_path_factory.mktemp("private") / "up.git")
    repo.commit(message="Confidential")
    repo.git("tag", "v1")
    for name in ("corp/hidden", "corp/second", "acme/odd/hidden"):
        shared.run("add", repo, "--name", name, "--private")
    chosen = ("--mirror", "corp/hidden", "--mirror", "acme/odd/hidden")
    return shared.run("token", "create", "builder", *chosen).strip()


def every_request(shared, mirror):
    [(sync,)] = shared.sql(
        "SELECT s.id FROM syncs s, mirrors m WHERE m.id = mirror_id AND name = 'corp/hidden'"
    )
    app = create_app(Site(None, None, contextlib.nullcontext, ""))
    for rule in app.url_map.iter_rules():
        url = re.sub(r"<(?:[^>]*:)?(\w+)>", lambda m, r=rule: SAMPLES[r.endpoint][m[1]], rule.rule)
        url = url.replace(MIRROR, f"/{mirror}").format(mirror=mirror, sync=sync)
        for method in sorted(rule.methods):
            yield method, url, rule.rule.startswith(MIRROR)


def answer(server, method, url, **options):
    response = server.request(method, url, **options)
    headers = {name: value for name, value in response.headers.items() if name != "date"}
    headers["allow"] = sorted(headers.get("allow", "").split(", "))
    body = response.text.replace("%2F", "/").replace("search=", "/")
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
        assert private == answer(server, method, missing_url, headers=headers), url
        assert private[0] >= 400 or not is_of_mirror, url


def test_with_a_token_every_route_answers_and_none_may_be_cached(shared, server, token):
    for method, url, is_of_mirror in every_request(shared, "corp/hidden"):
        if is_of_mirror:
            form = {"archive": "github-zip"} if method == "POST" else None
            response = server.request(method, url, data=form, headers={"Private-Token": token})
            assert response.status_code < 400, url
            assert response.headers["Cache-Control"] == "private, no-store", url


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
