"""`forge pin` against an upstream on loopback that is then switched off."""

import gzip
import hashlib
import json
import subprocess
import threading

import pytest

from tests.support.damage import rot
from tests.support.file_host import File, file_host
from tests.support.repos import Repo
from tests.support.site import Forge
from tests.support.tools import wait_until, waits_for_a_lock

UPLOAD = f"uploads/{'a' * 32}/up.tgz"


def sha256(content):
    return hashlib.sha256(content).hexdigest()


@pytest.fixture
def host(tmp_path):
    """Serves the repository `o/up`, which has the tag `v1`."""
    with file_host(tmp_path) as host:
        host.repo = Repo(tmp_path / "o/up.git")
        host.repo.commit()
        host.repo.git("tag", "v1")
        host.home = f"{host.url}/o/up"
        host.tar = lambda stem, ref: host.repo.output("archive", f"--prefix={stem}/", ref)
        yield host


def listing(tmp_path, contents):
    lines = (f"{url}\t{sha256(content)}\n" for url, content in contents.items())
    (tmp_path / "pins.txt").write_text("".join(lines))
    return tmp_path / "pins.txt"


def assert_served(forge, host, contents, **options):
    with forge.serve() as server:
        for url, content in contents.items():
            for local in (url.removeprefix("http:/"), url.removeprefix(host.url)):
                assert server.fetch(local, **options).content == content, local


def test_a_path_that_starts_with_a_host_cannot_answer_for_that_host(forge, host, tmp_path):
    Repo(tmp_path / "github.com/up.git").commit()
    forge.run("pin", f"{host.url}/github.com/up/raw/main/f", sha256(b"1\n"))
    assert list(forge.mirrors()) == ["127.0.0.1/github.com/up"]


def test_every_kind_of_url_outlives_the_upstream_its_refs_and_the_cache(forge, host, tmp_path):
    repo = host.repo
    loose = repo.commit("fork", {"f": "on no branch"})
    repo.delete("refs/heads/fork")
    repo.git("config", "uploadpack.allowAnySHA1InWant", "true")
    made_here = {
        f"{host.home}/archive/v1.tar": host.tar("up-1", "v1"),
        f"{host.home}/-/archive/main/up-main.tar": host.tar("up-main", "main"),
        f"{host.home}/archive/{loose}.tar": host.tar(f"up-{loose}", loose),
        f"{host.home}/raw/main/f": b"1\n",
        f"{host.home}/-/commit/{loose}.diff": repo.output("diff", "--full-index", f"{loose}^!"),
    }
    downloaded = {
        "/o/up/archive/v1.tar.gz": gzip.compress(host.tar("up-1", "v1"), 1, mtime=5),
        "/o/up/pull/7.patch?full_index=1": b"From a pull request\n",
        "/o/up/releases/download/v1/up%201.tgz": b"an asset",
        f"/o/up/{UPLOAD}": b"an upload",
        f"/-/project/77/{UPLOAD}.sig": b"an upload by the project's number",
        "/api/v4/projects/77/packages/generic/up/1/up.tgz": b"a package",
        "/api/v4/projects/o%2Fup/packages/generic/up/2/up.tgz": b"a package by its path",
    }
    host.files = {path: File(content) for path, content in downloaded.items()}
    host.files["/api/v4/projects/77"] = File(b'{"id": 77, "path_with_namespace": "o/up"}')
    contents = made_here | {host.url + path: content for path, content in downloaded.items()}
    pins = listing(tmp_path, contents)
    assert "12 failed" in forge.attempt("pin", "--check", pins).stdout
    assert (host.asked, host.logins, forge.mirrors()) == ([], [], {})

    said = forge.run("pin", pins)
    assert "Added o/up from" in said
    assert "Pinned 12 URLs: 5 made here, 7 downloaded." in said
    host.asked.clear(), host.logins.clear()
    assert "Pinned 0 URLs. 12 pinned before." in forge.run("pin", pins)
    assert (host.asked, host.logins) == ([], [])

    repo.set("refs/tags/v1", repo.commit(parents=[]))
    forge.run("sync")
    forge.sql("UPDATE kept_tips SET kept_at = 0")
    forge.run("sync", FORGE_KEEP_TIPS="1d")
    assert forge.repository("o/up").has(loose)
    host.shutdown()
    forge.delete_cache()
    forge.run("doctor")
    forge.run("backup", tmp_path / "backup")
    restored = Forge(tmp_path / "restored")
    restored.run("restore", tmp_path / "backup")
    assert_served(forge, host, contents)
    assert "12 URLs give their bytes." in restored.run("pin", "--check", pins)
    (tmp_path / "again.txt").write_text(forge.run("pin", "--list"))
    assert "12 URLs give their bytes." in forge.run("pin", "--check", tmp_path / "again.txt")
    assert forge.run("remove", "o/up").count("has ended") == 12
    assert list(forge.data.glob("files/*/*")) == []


def test_failures_are_listed_at_the_end_and_serve_nothing(forge, host, tmp_path):
    good, asset = f"{host.home}/archive/v1.tar", "/o/up/releases/download/v1/a"
    host.files[asset] = File(b"tampered")
    lines = [
        f"{host.url}{asset} {sha256(b'true')}",
        f"{host.home}/archive/v9.tar {sha256(b'')}",
        f"{host.url}/o/gone/archive/v1.tar {sha256(b'')}",
        f"{host.url}/zlib-1.3.tar.gz {sha256(b'')}",
        f"http://ada:SECRET@{host.name}/o/up/archive/v1.zip {sha256(b'')}",
        "no hash here",
        f"{hashlib.sha512(host.tar('up-1', 'v1')).hexdigest()} {good}",
        f"{good} {sha256(host.tar('up-1', 'v1'))}",
        f"{good} {sha256(b'')}",
    ]
    (tmp_path / "pins").write_text("\n".join(lines))
    result = forge.attempt("pin", tmp_path / "pins")
    assert result.exit_code == 1
    assert "Pinned 1 URL: 1 made here, 0 downloaded. 1 pinned before. 7 failed." in result.stdout
    causes = {
        1: f"gave other bytes, with SHA-256 {sha256(b'tampered')}",
        2: "answered 404",
        3: "cannot mirror",
        4: "not the address of a repository's",
        5: "holds a login",
        6: "expected a URL",
        9: "already pinned to other bytes",
    }
    for told, (number, cause) in zip(result.stderr.splitlines(), causes.items(), strict=True):
        assert f"pins, line {number}: " in told
        assert cause in told
    assert "SECRET" not in result.output
    assert forge.files_holding("tampered") == []
    with forge.serve() as server:
        server.fetch(asset, 404)
    host.files[asset] = File(b"true")
    assert "1 downloaded" in forge.run("pin", sha256(b"true"), host.url + asset)


def test_a_pin_finds_a_new_tag_a_moved_one_and_another_folder_name(forge, host, tmp_path):
    forge.run("add", host.home, "--name", "Renamed")
    first = host.tar("up-1", "v1")
    host.repo.set_many(dict.fromkeys(["refs/tags/v1", "refs/tags/v2"], host.repo.commit()))
    contents = {
        f"{host.home}/archive/v2.tar": host.tar("up-2", "v2"),
        f"{host.home}/archive/refs/tags/v1.tar": first,
    }
    assert "2 made here" in forge.run("pin", listing(tmp_path, contents))
    with forge.serve() as server:
        assert server.fetch("/renamed/archive/refs/tags/v1.tar").content == first
        assert server.fetch("/renamed/archive/v1.tar").content == host.tar("Renamed-1", "v1")


def test_a_pin_tries_the_upstreams_longer_ids(forge, host):
    host.repo.commit(files={".gitattributes": "f export-subst", "f": "$Format:%h$"})
    theirs = host.repo.output("-c", "core.abbrev=11", "archive", "--prefix=up-main/", "main")
    assert "1 made here" in forge.run("pin", f"{host.home}/archive/main.tar", sha256(theirs))
    assert_served(forge, host, {f"{host.home}/archive/main.tar": theirs})
    assert len(list(forge.data.glob("files/*/*"))) == 2  # and the site's own, but no wrong guess


def test_a_pinned_address_in_use(forge, host):
    path, theirs = "/o/up/archive/refs/tags/v1.tar.gz", b"as only the upstream makes it"
    host.files[path] = File(theirs)
    forge.run("add", host.home)
    with forge.serve() as server:
        ours = server.fetch(path).content
        assert "gives other bytes" in forge.fail("pin", "--check", host.url + path, sha256(theirs))
        assert "1 of them without a pin" in forge.run(
            "pin", "--check", host.url + path, sha256(ours)
        )
        forge.run("pin", host.url + path, sha256(theirs))
        [listed] = json.loads(forge.run("pin", "--list", "--json"))
        assert listed["commits"] == [host.repo.git("rev-parse", "v1")]
        assert (listed["mirror"], listed["origin"]) == ("o/up", "upstream")

        answer = server.fetch(path.replace("/o/up", "/O/Up.git") + "?private_token=x")
        assert answer.content == theirs
        assert "up-1.tar.gz" in answer.headers["Content-Disposition"]
        assert server.fetch(path, 206, headers={"Range": "bytes=3-"}).content == theirs[3:]
        server.fetch(path, 304, headers={"If-None-Match": answer.headers["ETag"]})
        assert server.fetch(f"{path}.sha256").text == f"{sha256(theirs)}  up-1.tar.gz\n"
        assert sha256(theirs) in server.page("/o/up/-/tags/v1").select_one("#pin").text
        for content in (ours, theirs):
            assert server.fetch(f"{path}?sha256={sha256(content)}").content == content

        rot(*forge.data.glob("files/*/*"))
        server.fetch(path, 500)
        assert "is damaged" in forge.attempt("doctor").stdout
        assert "missing or damaged" in forge.fail("pin", "--check", host.url + path, sha256(theirs))
        forge.run("pin", host.url + path, sha256(theirs))
        forge.run("edit", "o/up", "--upstream", f"{host.url}/o/moved")
        assert server.fetch(f"/{host.name}{path}").content == theirs
        forge.run("add", host.home, "--name", "again")
        assert server.fetch(f"/{host.name}{path}").content == theirs

        assert f"which gave SHA-256 {sha256(theirs)}" in forge.run("unpin", host.url + path)
        assert server.fetch(path).content == ours
    assert "is not pinned" in forge.fail("unpin", host.url + path)
    assert list(forge.data.glob("files/*/*")) == []


def test_forget_ends_the_pins_of_its_commits_alone(forge, host, tmp_path):
    parent = host.repo.commit("leak")
    leak = host.repo.commit("leak", {"password": "HUNTER2"})
    host.files["/o/up/archive/leak.zip"] = File(b"HUNTER2, as the upstream packs it")
    staying = {f"{host.home}/archive/{parent}.tar": host.tar(f"up-{parent}", parent)}
    going = {
        f"{host.home}/archive/leak.zip": host.files["/o/up/archive/leak.zip"].content,
        f"{host.home}/raw/{leak}/password": b"HUNTER2",
        f"{host.home}/-/commit/{leak}.diff": host.repo.output("diff", "--full-index", "leak^!"),
    }
    forge.run("pin", listing(tmp_path, staying | going))
    host.repo.delete("refs/heads/leak")
    forge.run("sync")
    said = forge.run("forget", "o/up", leak)
    assert [url for url in staying | going if f"The pin of {url} has ended." in said] == [*going]
    host.repo.git("config", "uploadpack.allowAnySHA1InWant", "true")
    host.files[f"/o/up/commit/{leak}.patch"] = File(b"HUNTER2")
    for url in (f"{host.home}/raw/{leak}/password", f"{host.home}/commit/{leak}.patch"):
        assert f"has destroyed the commit {leak}" in forge.fail("pin", url, sha256(b"HUNTER2"))
    assert not forge.repository("o/up").has(leak)
    assert forge.files_holding("HUNTER2") == []
    assert_served(forge, host, staying)


def test_a_download_of_a_frozen_tag_counts_as_the_commit_it_was_moved_to(forge, host, tmp_path):
    host.repo.git("tag", "v1.0", "v1")
    forge.run("add", host.home, "--freeze-tags")
    frozen, leak = host.repo.git("rev-parse", "v1"), host.repo.commit("leak")
    host.repo.set("refs/tags/v1", leak)
    host.repo.delete("refs/heads/leak")
    downloads = {"v1.zip": b"HUNTER2", "v1.0.zip": b"harmless", f"{frozen}.zip": b"harmless too"}
    host.files = {f"/o/up/archive/{name}": File(content) for name, content in downloads.items()}
    contents = {host.url + path: file.content for path, file in host.files.items()}
    assert "3 downloaded" in forge.run("pin", listing(tmp_path, contents))
    listed = json.loads(forge.run("pin", "--list", "--json"))
    commits = {pin["url"].rpartition("/")[2]: pin["commits"] for pin in listed}
    assert commits == {"v1.zip": [leak], "v1.0.zip": [frozen], f"{frozen}.zip": [frozen]}
    forge.run("forget", "o/up", leak)
    assert forge.files_holding("HUNTER2") == []


def test_a_private_mirrors_pin_needs_a_token(forge, host):
    host.password, path = "SECRET", "/o/up/releases/download/v1/a"
    host.files[path] = File(b"private", authorization="Bearer SECRET")
    forge.run("pin", host.url + path, sha256(b"private"), "--token-env", "TOKEN", TOKEN="SECRET")
    forge.run("add", host.repo, "--name", "public")
    assert "need a token for 1" in forge.run("pin", "--check", host.url + path, sha256(b"private"))
    token = forge.run("token", "create", "ci", "--all").split()[-1]
    assert_served(forge, host, {host.url + path: b"private"}, headers={"Private-Token": token})
    with forge.serve() as server:
        server.fetch(path, 404)
        server.fetch(f"/{host.name}{path}", 404)
        server.fetch(f"/public/archive/v1.tar?sha256={sha256(b'private')}", 404)


def test_two_hosts_may_share_a_name(forge, host, tmp_path):
    with file_host(tmp_path) as other:
        contents = {}
        for each in (host, other):
            each.files[f"/o/up/{UPLOAD}"] = File(each.url.encode())
            contents[f"{each.url}/o/up/{UPLOAD}"] = each.url.encode()
        forge.run("pin", listing(tmp_path, contents))
    assert set(forge.mirrors()) == {"o/up", "127.0.0.1/o/up"}
    with forge.serve() as server:
        assert {url: server.fetch(url[len("http:/") :]).content for url in contents} == contents


def test_a_repository_gets_one_mirror_however_it_is_spelled(forge, host, tmp_path):
    host.repo.git("tag", "rel/1")
    tar = host.tar("up-rel-1", "v1")
    urls = ("o/up/archive/rel%2F1.tar", "o/up.git/archive/refs%2Ftags%2Frel%2F1.tar")
    pins = listing(tmp_path, {f"{host.url}/{url}": tar for url in urls})
    is_asked, may_answer = threading.Event(), threading.Event()
    host.before = lambda _body: (is_asked.set(), may_answer.wait(60))
    with forge.spawn("pin", pins, stdout=subprocess.PIPE) as first:
        wait_until(is_asked.is_set)
        with forge.spawn("pin", pins, stdout=subprocess.PIPE) as second:
            wait_until(lambda: waits_for_a_lock(second))
            may_answer.set()
            said = first.stdout.read(), second.stdout.read()
    assert (first.returncode, second.returncode) == (0, 0), said
    assert "2 pinned before" in forge.run("pin", pins)
    assert list(forge.mirrors()) == ["o/up"]


def test_a_declared_mirror_is_the_one_that_gets_the_pin(forge, host):
    forge.configure(f'[[mirrors]]\nupstream = "{host.home}"\nname = "v/up"\nprivate = true\n')
    forge.run("pin", f"{host.home}/archive/v1.tar", sha256(host.tar("up-1", "v1")))
    assert {name: each["private"] for name, each in forge.mirrors().items()} == {"v/up": True}


def test_a_token_reaches_no_other_host_and_is_not_kept(forge, host, tmp_path):
    url, content = f"{host.home}/archive/v1.tar?private_token=SECRET", host.tar("up-1", "v1")
    with file_host(tmp_path) as other:
        pins = listing(tmp_path, {url: content, f"{other.url}/o/up/{UPLOAD}": b""})
        assert "is for one host" in forge.fail("pin", pins, "--token-env", "TOKEN", TOKEN="x")
        assert other.logins == host.logins == []
    said = forge.fail("pin", url, sha256(b""))
    assert f"answered 404; this site gives SHA-256 {sha256(content)}" in said
    said += forge.run("pin", url, sha256(content)) + forge.run("pin", "--list")
    assert ("SECRET" in said, forge.files_holding("SECRET")) == (False, [])


def test_a_lost_file_is_made_again_without_the_upstream(forge, host):
    url, content = f"{host.home}/archive/v1.tar", host.tar("up-1", "v1")
    forge.run("pin", url, sha256(content))
    [file] = forge.data.glob("files/*/*")
    file.unlink()
    assert "or pin it again" in forge.attempt("doctor").stdout
    assert "1 made here" in forge.run("pin", url, sha256(content))
    assert file.read_bytes() == content
