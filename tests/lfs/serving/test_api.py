import pytest

from forge.web.transfers.lfs_api import MAX_BATCH_BYTES, MAX_BATCH_OBJECTS, MEDIA_TYPE
from tests.build_tools.manual import GITHUB_HOSTS, HOST, snippet
from tests.lfs.serving.game import LOGO, MODEL, OLD_MODEL, GitLfs, batch, make_game
from tests.support.hosts import free_port, nginx
from tests.support.lfs_host import TRACK_BIN, oid_of, pointer_text
from tests.support.proxies import Proxy

OBJECTS = "/team/game.git/info/lfs/objects"
OBJECT = {"oid": oid_of(MODEL), "size": len(MODEL)}


@pytest.mark.parametrize("path", ["team/game", "Team/Game.git/", "old/name.git", "HOST/team/game"])
def test_a_clone_has_the_content_at_every_address(site, client, path):
    client.clone(f"{site.server.url}/{path.replace('HOST', site.host.url.partition('//')[2])}")


@pytest.mark.parametrize(
    ("instead_of", "below", "url"),
    [
        ("https://", "", "https://github.com/acme/game"),
        ("git@", "", "git@github.com:acme/game.git"),
        ("ssh://git@github.com/", "github.com/", "ssh://git@github.com/acme/game"),
    ],
)
def test_an_instead_of_rule_leads_git_lfs_here_too(server, client, instead_of, below, url):
    client.set(f"url.{server.url}/{below}.insteadOf", instead_of)
    client.env["GIT_SSH_COMMAND"] = "false"
    with Proxy() as dead_end:
        client.env["https_proxy"] = f"http://{dead_end.address}"
        client.clone(url)
    assert not dead_end.asked


def test_behind_nginx_under_a_prefix_and_under_githubs_name(site, tmp_path):
    port = free_port()
    with site.forge.serve(FORGE_PUBLIC_URL=f"https://{HOST}/git") as server, Proxy() as proxy:
        own = f"location /git/ {{ proxy_pass {server.url}; proxy_http_version 1.1; }}"
        as_github = snippet("Tools that take no rule").replace("http://127.0.0.1:8080", server.url)
        proxy.routes |= {(HOST, 443): port, ("github.com", 443): port}
        urls = f"https://x:{site.token}@{HOST}/git/corp/game", "https://github.com/acme/game"
        with nginx(tmp_path, port, own, as_github, names=(HOST, *GITHUB_HOSTS)) as certificate:
            for number, url in enumerate(urls):
                client = GitLfs(tmp_path / str(number))
                client.set("http.proxy", f"http://{proxy.address}")
                client.set("http.sslCAInfo", str(certificate))
                client.clone(url)


@pytest.mark.parametrize("way", ["url", "name alone", "helper", "header", "netrc"])
def test_a_private_mirror_takes_each_of_gits_logins(site, client, way):
    url = f"{site.server.url}/corp/game.git"
    if way == "url":
        url = url.replace("//", f"//anyone:{site.token}@")
    elif way == "name alone":
        url = url.replace("//", f"//{site.token}@")
    elif way == "helper":
        client.set("credential.helper", f"!echo username=x; echo password={site.token}; :")
    elif way == "header":
        client.set(f"http.{url}.extraHeader", f"Authorization: Bearer {site.token}")
    else:
        netrc = f"machine 127.0.0.1 login anyone password {site.token}\n"
        (client.work.parent / ".netrc").write_text(netrc)
    client.clone(url)
    logs = site.log.read_text() + site.server.log.read_text()
    assert "/corp/game.git/info/lfs/objects/batch" in logs
    assert site.token not in logs


def test_a_wrong_token_from_a_helper_ends_with_a_message(site, client):
    url = f"{site.server.url}/corp/game.git"
    client.git("clone", "-q", url.replace("//", f"//x:{site.token}@"), ".", GIT_LFS_SKIP_SMUDGE="1")
    client.git("remote", "set-url", "origin", url)
    client.set("credential.helper", "!echo username=x; echo password=revoked; :")
    assert "token" in client.fail("lfs", "pull")


def test_a_stranger_is_asked_to_log_in_and_no_link_holds_a_token(site, server):
    private, missing = (batch(server, name, MODEL) for name in ("corp/game", "corp/none"))
    assert (private.status_code, private.content) == (401, missing.content)
    assert private.headers["LFS-Authenticate"].startswith("Basic ")
    server.fetch(f"/corp/game.git/info/lfs/objects/{oid_of(MODEL)}", 401)
    for login in ({"auth": ("x", site.token)}, {"params": {"private_token": site.token}}):
        [answer] = batch(server, "corp/game", MODEL, **login).json()["objects"]
        href = f"{server.url}/corp/game.git/info/lfs/objects/{oid_of(MODEL)}"
        assert answer == {**OBJECT, "actions": {"download": {"href": href}}}


def test_a_download_has_ranges_and_git_lfs_resumes_with_them(server, client):
    url = f"{OBJECTS}/{oid_of(MODEL)}"
    assert server.fetch(url, 206, headers={"Range": "bytes=5-"}).content == MODEL[5:]
    assert server.head(url).headers["Content-Length"] == str(len(MODEL))
    client.git("clone", "-q", f"{server.url}/team/game", ".", GIT_LFS_SKIP_SMUDGE="1")
    part = client.work / f".git/lfs/incomplete/{oid_of(MODEL)}.part"
    part.parent.mkdir(parents=True, exist_ok=True)
    part.write_bytes(MODEL[:1000])
    assert "server accepted resume" in client.attempt("lfs", "pull", GIT_TRACE="1").stderr
    assert (client.work / "model.big").read_bytes() == MODEL


def test_without_the_option_git_lfs_says_that_there_is_no_content(server, client):
    said = client.fail("clone", "-q", f"{server.url}/github.com/acme/plain", ".")
    assert "This mirror has no Git LFS content" in said
    server.fetch(f"/github.com/acme/plain/info/lfs/objects/{oid_of(MODEL)}", 404)


def test_uploads_and_locks_are_refused_with_a_reason(server, client):
    client.clone(f"{server.url}/team/game")
    for command in (
        ("push", "--object-id", "origin", oid_of(MODEL)),
        ("lock", "model.big"),
        ("locks",),
        ("unlock", "--id", "1", "--force"),
    ):
        assert "This is a read-only mirror." in client.fail("lfs", *command), command
    upload = server.post(f"{OBJECTS}/batch", json={"operation": "upload", "objects": [OBJECT]})
    assert upload.status_code == server.put(f"{OBJECTS}/{oid_of(MODEL)}").status_code == 403


def test_a_pointer_to_another_mirrors_object_gets_nothing(forge, host, client):
    make_game(host)
    host.repo("thief/copy").commit(
        files={".gitattributes": TRACK_BIN, "a.bin": pointer_text(MODEL)}
    )
    for name in ("team/game", "thief/copy"):
        forge.run("add", f"{host.url}/{name}.git", "--lfs")
    with forge.serve(sync=True) as server:
        said = client.fail("clone", "-q", f"{server.url}/thief/copy", ".")
        assert "the upstream does not have this Git LFS object" in said
        for content in (MODEL, LOGO):
            server.fetch(f"/thief/copy/info/lfs/objects/{oid_of(content)}", 404)
        assert "upstream does not have" in server.page("/thief/copy/raw/main/a.bin", 404).text
        server.fetch(f"/thief/copy/raw/main/a.bin?sha256={oid_of(MODEL)}", 404)
        url = "/api/v4/projects/thief%2Fcopy/repository/files/a.bin/raw?lfs=true"
        assert "upstream does not have" in server.fetch(url, 404).json()["message"]


def test_a_batch_answers_for_each_object_alone(server):
    objects = [OBJECT, {**OBJECT, "size": 5}, {**OBJECT, "oid": "0" * 64}]
    response = server.post(f"{OBJECTS}/batch", json={"operation": "download", "objects": objects})
    assert response.headers["Content-Type"] == MEDIA_TYPE
    assert ["actions" in each for each in response.json()["objects"]] == [True, False, False]


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b"{", 400),
        (b"\xff", 400),
        (b"[" * 100_000, 400),
        (b"1" * 5000, 400),
        (b"[]", 422),
        (b" " * (MAX_BATCH_BYTES + 1), 413),
        ([b" " * MAX_BATCH_BYTES, b"{}"], 413),
        ({"objects": [OBJECT] * (MAX_BATCH_OBJECTS + 1)}, 413),
        ({"operation": "delete"}, 422),
        ({"hash_algo": "sha512"}, 409),
        ({"transfers": ["tus"]}, 422),
        ({"transfers": 1}, 422),
        ({"objects": None}, 422),
        ({"objects": [None]}, 422),
        ({"objects": [{**OBJECT, "oid": "../x"}]}, 422),
        ({"objects": [{**OBJECT, "size": -1}]}, 422),
        ({"objects": [{**OBJECT, "size": 2**63}]}, 422),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_batch_is_refused_with_a_message(server, body, status):
    valid = {"operation": "download", "objects": [OBJECT]}
    sent = {"json": valid | body} if isinstance(body, dict) else {"content": body}
    response = server.post(f"{OBJECTS}/batch", **sent)
    assert (response.status_code, response.headers["Content-Type"]) == (status, MEDIA_TYPE)
    assert response.json()["message"]


def test_an_older_object_comes_when_git_lfs_asks_for_it(forge, host, client):
    make_game(host)
    forge.run("add", f"{host.url}/team/game.git", "--lfs")
    with forge.serve(sync=True) as server:
        client.clone(f"{server.url}/team/game")
        assert oid_of(OLD_MODEL) not in host.downloads
        client.git("checkout", "-q", "HEAD^")
    assert (client.work / "model.big").read_bytes() == OLD_MODEL
    assert host.downloads.count(oid_of(OLD_MODEL)) == 1


def test_a_client_can_overrule_the_server_in_lfsconfig(forge, host, client):
    config = f"[lfs]\n\turl = {host.url}/team/game.git/info/lfs\n"
    make_game(host).commit(files={".lfsconfig": config})
    forge.run("add", f"{host.url}/team/game.git", "--lfs")
    host.stop()
    with forge.serve() as server:
        url = f"{server.url}/team/game.git"
        client.git("clone", "-q", "-c", f"lfs.url={url}/info/lfs", url, ".")
        assert (client.work / "model.big").read_bytes() == MODEL
        by_rule = GitLfs(client.work.parent / "other")
        by_rule.set(f"url.{server.url}/.insteadOf", f"{host.url}/")
        by_rule.clone(url)
