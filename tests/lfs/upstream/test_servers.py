"""Which server is asked, and with which login. The judging needs no connection."""

import pytest

from forge.base.errors import Cause, SyncError
from forge.records.addresses import split_address
from forge.upstreams.lfs.servers import clean_lfs_url, committed_server, default_server
from forge.upstreams.strangers import ForbiddenAddressError
from tests.support.lfs_host import lfs_host, oid_of, pointer_text
from tests.support.repos import git

GAME = "team/game"
WEB, SSH = split_address("https://h.example/o/r"), split_address("git@h.example:o/r.git")


@pytest.mark.parametrize(
    ("upstream", "server"),
    [
        ("https://h.example/o/r", "https://h.example/o/r"),
        ("http://h.example:81/o/r.git", "http://h.example:81/o/r"),
        ("https://h.example/o/r.git/", "https://h.example/o/r"),
        ("https://h.example/a%2Fb/c%20d", "https://h.example/a%2Fb/c%20d"),
        ("git@h.example:o/r.git", "https://h.example/o/r"),
        ("ssh://git@h.example:2222/o/c++ 1", "https://h.example/o/c++%201"),
        ("git://h.example/o/r", "https://h.example/o/r"),
        ("git@h.example:./r.git", "https://h.example/r"),
        ("git@h.example:../r.git", "https://h.example/r"),
    ],
)
def test_the_default_is_what_git_lfs_would_guess(upstream, server):
    found = default_server(split_address(upstream))
    assert (found.address.url, found.is_anonymous) == (f"{server}.git/info/lfs", False)
    assert bool(found.ssh) == ("git@" in upstream)


@pytest.mark.parametrize("upstream", [WEB, SSH], ids=str)
@pytest.mark.parametrize(
    "text",
    [
        "https://h.example/o/r.git/info/lfs",
        "https://me@H.example:443/O/R/info/lfs/",
        "http://h.example/o/r.git/info/lfs",
        "ssh://git@h.example:2222/o/r.git",
        "git@h.example:o/r.git",
        "https://h.example/new/name.git/info/lfs",
    ],
)
def test_an_lfsconfig_that_names_its_own_repository_changes_nothing(upstream, text):
    assert committed_server(text, upstream, ["h.example/new/name"]) == default_server(upstream)


@pytest.mark.parametrize("upstream", [WEB, SSH], ids=str)
@pytest.mark.parametrize(
    "text", ["https://h.example/o/other.git/info/lfs?x=", "git@h.example:o/other.git"]
)
def test_another_repository_on_the_host_gets_no_login_and_no_key(upstream, text):
    server = committed_server(text, upstream)
    assert server.address.url == "https://h.example/o/other.git/info/lfs"
    assert (server.is_anonymous, server.ssh) == (True, None)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("https://lfs.example/o/r.git/info/lfs", "not on the upstream's host"),
        ("https://h.example.evil.example/o/r", "not on the upstream's host"),
        ("https://h.example@evil.example/o/r", "not on the upstream's host"),
        ("https://h.example:8443/o/r.git/info/lfs", "not on the upstream's host"),
        ("git@evil.example:o/r.git", "not on the upstream's host"),
        ("ssh://-oProxyCommand=x/o/r", "no valid host"),
        ("https://me:s3cret@h.example/o/r", "holds a login"),
        ("https://h.example/o/r.git/../other.git/info/lfs", "'..' in its path"),
        ("https://h.example/o\nr", "control character"),
        ("https://h.example/o\\r", "backslash"),
        ("file:///srv/lfs", "does not start with https"),
        ("/srv/lfs", "does not start with https"),
        ("ftp://h.example/o/r", "does not start with https"),
    ],
)
def test_any_other_address_is_refused_with_the_remedy(text, words):
    with pytest.raises(ForbiddenAddressError, match=f"{words}.*--lfs-url") as caught:
        committed_server(text, WEB)
    assert "s3cret" not in str(caught.value)


def test_the_operators_address_is_cleaned_or_refused(forge, upstream):
    assert clean_lfs_url(" <https://L.example/api/objects/batch/> ") == "https://l.example/api"
    assert clean_lfs_url("ssh://git@l.example:22/a/") == "ssh://git@l.example:22/a"
    for typed in (
        "https://me:s3cret@l.example/",
        "https://l.example/?s3cret",
        "/srv",
        "ssh://-x/y",
    ):
        said = forge.fail("add", upstream, "--lfs-url", typed)
        assert "--lfs-url" in said
        assert "s3cret" not in said


def add(forge, host, lfsconfig=None, *options, login=""):
    host.repo(GAME).commit(files=lfsconfig and {".lfsconfig": lfsconfig})
    url = f"{host.url}/{GAME}.git".replace("//", f"//{login}")
    forge.run("add", url, "--name", "game", *options)


@pytest.mark.parametrize(
    "lfsconfig",
    [
        '[remote "origin"]\nlfsurl = "{url}" ; a comment',
        '[LFS]\nURL = {url}\n[remote "origin"]\nlfsurl = https://unused.example/\n[include]\npath=/',
    ],
)
def test_lfsconfig_may_name_another_public_repository(forge, host, fetch, lfsconfig):
    add(forge, host, lfsconfig.format(url=f"{host.url}/team/art.git/info/lfs"))
    assert fetch(host.add("team/art", b"a")) == [None]


def test_lfsconfig_cannot_spend_the_login_on_another_repository(forge, host, fetch):
    host.password, url = "pa55word", f"{host.url}/team/secret.git/info/lfs"
    add(forge, host, f"[lfs]\nurl = {url}", "--public", login="me:pa55word@")
    pointer = host.add("team/secret", b"a")
    with pytest.raises(SyncError, match=r"gets no login.*--lfs-url"):
        fetch(pointer)

    # Nor on an href, which that server chooses.
    host.lfs_passwords["team/secret"], host.action = None, {"header": {}}
    assert fetch(pointer)[0].cause is Cause.DENIED
    assert not any(each["Authorization"] for each in host.batch_headers + host.download_headers)

    host.lfs_passwords, host.action = {}, {}
    forge.run("edit", "game", "--lfs-url", url)
    assert fetch(pointer) == [None]


def test_an_outside_server_needs_the_operators_word_and_gets_no_login(forge, host, storage, fetch):
    host.password, url = "pa55word", f"{storage.url}/{GAME}.git/info/lfs"
    add(forge, host, f"[lfs]\nurl = {url}", login="me:pa55word@")
    pointer = host.add(GAME, b"a")
    with pytest.raises(SyncError, match="not on the upstream's host"):
        fetch(pointer)
    assert not storage.connections
    forge.run("edit", "game", "--lfs-url", url)
    assert fetch(pointer) == [None]
    assert storage.batch_headers[0]["Authorization"] is None
    assert (forge.mirrors()["game"]["lfs"], forge.mirrors()["game"]["lfs_url"]) == (True, url)
    forge.run("edit", "game", "--lfs-url", "")
    assert forge.mirrors()["game"]["lfs_url"] is None


@pytest.mark.parametrize(
    ("lfsconfig", "words"), [("[lfs", "cannot read"), ("#" * 70_000, "over 64 KiB")], ids=[1, 2]
)
def test_an_unreadable_lfsconfig_is_named(forge, host, fetch, lfsconfig, words):
    add(forge, host, lfsconfig)
    with pytest.raises(SyncError, match=f"lfsconfig is refused: .*{words}.*--lfs-url"):
        fetch(host.add(GAME, b"a"))


@pytest.mark.parametrize("redirects_lfs", [True, False])
def test_a_renamed_repository_is_followed(forge, host, fetch, redirects_lfs):
    host.password, host.renamed = "pa55word", {"old/name": GAME}
    host.redirects_lfs = redirects_lfs
    forge.run("add", f"{host.url}/old/name.git".replace("//", "//me:pa55word@"), "--name", "game")
    assert fetch(host.add(GAME, b"a")) == [None]


def test_https_is_checked_as_for_git(forge, tmp_path, fetch, monkeypatch):
    with lfs_host(tmp_path, tls=True) as host:
        with monkeypatch.context() as patch:
            patch.setenv("GIT_SSL_CAINFO", str(host.certificate))
            add(forge, host)
            assert fetch(host.add(GAME, b"a")) == [None]
            host.next_answers = [(307, {"Location": host.url.replace("https", "http")})]
            with pytest.raises(SyncError, match="redirects to plain HTTP"):
                fetch(host.add(GAME, b"b"))
        with pytest.raises(SyncError, match="certificate is not trusted"):
            fetch(host.add(GAME, b"b"))


def test_a_bare_folder_gives_its_own_objects(forge, host, fetch):
    repo = host.repo(GAME)
    repo.commit(files={".lfsconfig": "[lfs]\nurl = https://unused.example/"})
    forge.run("add", f"file://{repo}", "--name", "game")
    pointers = host.add(GAME, b"a"), pointer_text(b"absent"), host.add(GAME, b"c")
    host.object_path(GAME, oid_of(b"c")).write_bytes(b"damaged")
    kept, absent, damaged = fetch(*pointers)
    assert (kept, absent.cause) == (None, Cause.MISSING)
    assert "other bytes" in str(damaged)
    assert not host.batches


@pytest.mark.parametrize("folder", ["clone", "worktree"])
def test_a_checkout_gives_its_own_objects(forge, host, fetch, tmp_path, folder):
    git("clone", "-q", host.repo(GAME), tmp_path / "clone")
    git("worktree", "add", "-q", tmp_path / "worktree", cwd=tmp_path / "clone")
    pointer = host.add(GAME, b"a")
    (host.repo(GAME).path / "lfs").rename(tmp_path / "clone/.git/lfs")
    forge.run("add", tmp_path / folder, "--name", "game")
    assert fetch(pointer) == [None]
