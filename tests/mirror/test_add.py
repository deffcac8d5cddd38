import signal
import subprocess

import pytest

from tests.support.hosts import closed_port, git_host, http_host, silent_host
from tests.support.repos import Repo, git
from tests.support.tools import wait_until


def assert_nothing_left(forge):
    assert forge.sql("SELECT * FROM mirrors") == []
    left = [path.name for path in forge.data.rglob("*") if path.parent != forge.data]
    assert set(left) <= {"size", "building"}  # the cache's own ledger and folder of drafts


def test_every_kind_of_address_gives_the_same_mirror(forge, upstream, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with http_host(tmp_path) as host, git_host(tmp_path) as daemon:
        host.is_strict = True  # answers only to the name with .git
        addresses = [
            *(f" {upstream}/ ", "up.git", "./up", f"file://{upstream}", f"{daemon}/up"),
            *(f"{host.url}/up.git", f"{host.url}/up/", f"{host.url}/up/-/branches/all?page=2"),
        ]
        for number, address in enumerate(addresses):
            forge.run("add", address, "--name", f"m{number}")
            assert forge.served_refs(f"m{number}") == upstream.refs()
        assert forge.run("sync") == ""


def test_a_page_is_told_from_a_repository_of_the_same_shape(forge, tmp_path):
    for path in ("group/app.git", "group/sub/issues.git"):
        Repo(tmp_path / path).commit()
    with http_host(tmp_path) as host:
        forge.run("add", f"{host.url}/group/app/tree/main/docs")
        forge.run("add", f"{host.url}/group/sub/issues")
    assert list(forge.mirrors()) == ["group/app", "group/sub/issues"]


def test_https_needs_a_trusted_certificate_which_git_settings_can_give(forge, upstream, tmp_path):
    with http_host(tmp_path, tls=True) as host:
        assert "certificate is not trusted" in forge.fail("add", f"{host.url}/up.git")
        forge.run("add", f"{host.url}/up.git", GIT_SSL_CAINFO=str(host.certificate))
        settings = tmp_path / "gitconfig"
        settings.write_text(
            f'[http]\nsslCAInfo = {host.certificate}\n[url "/nowhere"]\ninsteadOf = {host.url}\n'
        )
        with forge.spawn("sync", env={"GIT_CONFIG_GLOBAL": str(settings)}) as sync:
            assert sync.wait() == 0


def test_a_failed_add_names_the_cause_and_leaves_nothing(forge, upstream, tmp_path):
    git("init", "-q", "--object-format=sha256", tmp_path / "new")
    git("commit", "-q", "--allow-empty", "-m", "x", cwd=tmp_path / "new")
    with http_host(tmp_path) as host, closed_port() as port, silent_host() as silent:
        host.cuts_packs = True
        causes = {
            tmp_path / "missing": "no git repository at that address",
            f"{host.url}/missing": "no git repository at that address",
            f"http://u:p@127.0.0.1:{port}/r": "cannot be reached",
            f"{host.url}/up.git": "was cut",
            tmp_path / "new": "SHA-256",
        }
        for address, cause in causes.items():
            assert cause in forge.fail("add", address)
            assert_nothing_left(forge)
        assert "silent" in forge.fail("add", f"{silent}/r", FORGE_STALL_TIMEOUT="1s")
    assert_nothing_left(forge)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_add_is_never_shown_and_is_cleared(forge, upstream, how):
    forge.run("list")
    with silent_host() as silent:
        address = f"{silent.replace('http', 'git')}/up"
        with forge.spawn("add", address, stderr=subprocess.DEVNULL) as add:
            wait_until(lambda: any(forge.data.glob("repos/*/HEAD")))
            assert forge.mirrors() == {}
            add.send_signal(how)
    forge.run("sync")
    assert_nothing_left(forge)
    forge.run("add", upstream)


def test_a_name_in_use_is_refused_and_its_mirror_is_untouched(forge, upstream):
    forge.run("add", upstream, "--name", "Team/App")
    assert "already a mirror named 'Team/App'" in forge.fail("add", upstream, "--name", "team/app")
    assert "cannot be a mirror's name" in forge.fail("add", upstream, "--name", "../x")
    assert forge.served_refs("Team/App") == upstream.refs()


@pytest.mark.sqlite
def test_a_repository_that_outlived_its_database_is_left_alone(forge, upstream, tmp_path):
    forge.run("add", upstream, "--private")
    orphan = forge.repository("up")
    for file in forge.data.glob("forge.db*"):
        file.unlink()
    forge.fail("add", tmp_path / "missing")
    forge.run("add", Repo(tmp_path / "other.git"))
    assert orphan.refs() == upstream.refs()
    assert forge.repository("other").refs() == {}


def test_remove_deletes_all_of_a_mirror(forge, upstream):
    forge.run("add", upstream)
    with forge.serve() as server:
        server.fetch("/up/archive/main.zip")
        assert forge.run("remove", "UP") == "Removed up\n"
        server.fetch("/up/-/branches", 404)
    assert_nothing_left(forge)
    assert "no mirror named 'up'" in forge.fail("remove", "up")


def test_a_shallow_checkout_can_be_mirrored_and_followed(forge, upstream, tmp_path):
    upstream.commit()
    checkout = tmp_path / "checkout"
    git("clone", "-q", "--depth=1", f"file://{upstream}", checkout)
    forge.run("add", checkout)
    git("commit", "-q", "--allow-empty", "-m", "More", cwd=checkout)
    forge.run("sync")
    assert forge.served_refs("checkout") == Repo(checkout / ".git").branches_and_tags()
    assert "FAIL  checkout" not in forge.attempt("doctor").stdout
