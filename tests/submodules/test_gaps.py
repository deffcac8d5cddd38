"""A submodule that cannot be had is named, fails nothing, and counts once it is there."""

import shlex

from forge.mirror.submodules import following
from tests.support.hosts import http_host
from tests.support.lfs_host import TRACK_BIN
from tests.support.repos import Repo
from tests.support.submodules import cures, point, reasons, visitors_gaps
from tests.support.unpack import files_of


def test_each_gap_has_its_reason_and_cure(forge, host, upstream):
    host.repo("o/lib").commit()
    with http_host(upstream.path.parent) as other:
        elsewhere, tip = (
            f"http://localhost:{other.server_port}/up.git",
            upstream.refs().popitem()[1],
        )
        links = {
            "elsewhere": (elsewhere.replace("//", "//me:hunter2@"), tip),
            "gone": ("../gone", tip),
            "lost": ("../lib", "1" * 40),
            "caf\udce9": (f"file://{upstream}", tip),
            "helper": ("ext::sh -c \udcff", tip),
        }
        point(host.repo("o/app"), links)
        result = forge.attempt("add", f"{host.url}/o/app", "--submodules")
        assert result.exit_code == 0
        assert not other.logins
        assert list(reasons(forge, "o/app").values()) == [
            *("bad_address", "other_host", "unavailable", "bad_address", "no_commit")
        ]
        assert {path: cure for path, cure in cures(forge, "o/app").items() if cure} == {
            "elsewhere": f"forge add {elsewhere}",
            "gone": f"forge add {host.url}/o/gone",
            "lost": "forge sync o/app",
        }
        line = (
            f"submodule elsewhere ({elsewhere}) is missing: it is on another host than the "
            f"upstream; to mend it, run: forge add {elsewhere}\n"
        )
        assert line in result.stderr
        assert line in forge.run("list")
        assert "hunter2" not in repr(forge.sql("SELECT * FROM submodule_links"))
        assert forge.attempt("sync", "o/app").output == ""  # cron has been told once

        forge.run(*shlex.split(cures(forge, "o/app")["elsewhere"])[1:])
    assert "elsewhere" not in reasons(forge, "o/app")
    assert forge.mirrors()["up"]["submodule_of"] == ["o/app"]


def test_a_gap_is_tried_again_with_back_off_or_when_asked(forge, host):
    lib = Repo(host.root / "later.git")
    point(host.repo("o/app"), {"lib": ("../lib", lib.commit())})
    forge.run("add", f"{host.url}/o/app", "--submodules")
    [(first,)] = forge.sql("SELECT due_at FROM submodule_states")
    forge.sql("UPDATE submodule_states SET due_at = 0")
    forge.sql("UPDATE submodule_links SET retry_at = 0")
    forge.run("sync", "--due")
    assert forge.sql("SELECT due_at FROM submodule_states")[0][0] > first

    lib.path.rename(host.root / "o/lib.git")
    host.repo("o/app").commit()
    forge.run("sync")
    assert reasons(forge, "o/app") == {"lib": "unavailable"}
    forge.run("sync", "o/app")
    assert not reasons(forge, "o/app")
    assert forge.sql("SELECT due_at FROM submodule_states") == [(None,)]


def test_the_sync_that_brings_a_submodules_commit_closes_the_gap(forge, host):
    lib = host.repo("o/lib")
    lib.commit()
    unpushed = Repo(host.root / "unpushed.git")
    point(host.repo("o/app"), {"lib": ("../lib", unpushed.commit(message="Late"))})
    forge.run("add", f"{host.url}/o/app", "--submodules")
    lib.commit()
    assert forge.attempt("sync", "o/lib").output == ""
    assert reasons(forge, "o/app") == {"lib": "no_commit"}
    unpushed.git("push", lib.path, "main:late")
    forge.run("sync", "o/lib")
    assert not reasons(forge, "o/app")


def test_a_submodule_whose_mirror_lacks_its_lfs_content_is_named(forge, host):
    files = {".gitattributes": TRACK_BIN, "a.bin": host.add("o/lib", b"content")}
    lib, plain = host.repo("o/lib").commit(files=files), host.repo("o/plain").commit()
    point(host.repo("o/app"), {"lib": ("../lib", lib), "plain": ("../plain", plain)})
    for name in ("o/lib", "o/plain"):
        forge.run("add", f"{host.url}/{name}")
    forge.run("add", f"{host.url}/o/app", "--submodules", "--lfs")
    [note] = [line for line in forge.run("list").splitlines() if "pointers" in line]
    forge.run(*note.partition("run: forge ")[2].split())
    assert forge.mirrors()["o/lib"]["lfs"]
    assert "pointers" not in forge.run("list")


def test_the_cure_brings_the_lfs_content_that_the_parent_needs(forge, host):
    files = {".gitattributes": TRACK_BIN, "a.bin": host.add("o/lib", b"content")}
    point(host.repo("o/app"), {"lib": ("../lib.git", host.repo("o/lib").commit(files=files))})
    forge.run("add", f"{host.url}/o/app", "--submodules", "--lfs")
    forge.run("remove", "o/lib")
    forge.run(*shlex.split(cures(forge, "o/app")["lib"])[1:])
    with forge.serve() as server:
        archive = server.fetch("/o/app/-/archive/main/a.tar?submodules=1").content
    assert files_of(archive)["lib/a.bin"] == ("file", b"content")


def test_the_cure_for_an_ssh_address_on_the_own_host_needs_no_key(forge, host):
    point(host.repo("o/app"), {"lib": ("git@127.0.0.1:o/lib.git", "1" * 40)})
    forge.run("add", f"{host.url}/o/app", "--submodules")
    assert cures(forge, "o/app")["lib"] == f"forge add {host.url}/o/lib.git"


def test_a_gap_ends_when_no_tip_has_it(forge, host):
    app, good = host.repo("o/app"), host.repo("o/lib").commit()
    point(app, {"lib": ("../lib", "1" * 40)})
    forge.run("add", f"{host.url}/o/app", "--submodules")
    point(app, {"lib": ("../lib", good)})
    forge.run("sync")
    assert not reasons(forge, "o/app")
    assert not visitors_gaps(forge, "o/app")


def test_a_host_that_is_down_is_not_asked_for_every_submodule(forge, host):
    point(host.repo("o/app"), {name: (f"../{name}", "1" * 40) for name in "abcde"})
    forge.run("add", f"{host.url}/o/app")
    forge.run("edit", "o/app", "--submodules")
    forge.sql("UPDATE mirrors SET next_sync_at = 4000000000")
    host.stop()
    assert forge.attempt("sync", "--due").exit_code == 0
    gaps = forge.mirrors()["o/app"]["submodule_gaps"]
    assert {(gap["reason"], gap["cure"]) for gap in gaps} == {("unreachable", "forge sync o/app")}
    assert ["not tried" in gap["detail"] for gap in gaps] == [False] * 3 + [True] * 2


def test_a_failure_of_the_whole_run_fails_no_command(forge, upstream, monkeypatch):
    def fail(*_):
        raise OSError("the repository is unreadable")

    with monkeypatch.context() as patch:
        patch.setattr(following, "read_new_tips", fail)
        forge.run("add", upstream, "--submodules")
    assert "submodules: the repository is unreadable" in forge.run("list")
    forge.run("sync", "up")
    assert forge.mirrors()["up"]["submodule_error"] is None


def test_a_folder_fetches_nothing_but_finds_what_the_operator_adds(forge, tmp_path, upstream):
    lib, secret = Repo(tmp_path / "lib.git"), Repo(tmp_path / "secret.git")
    point(upstream, {"lib": ("../lib.git", lib.commit()), "s": (str(secret), secret.commit())})
    forge.run("add", upstream, "--name", "o/up", "--submodules")
    assert list(forge.mirrors()) == ["o/up"]
    assert reasons(forge, "o/up") == {"lib": "folder", "s": "bad_address"}
    assert cures(forge, "o/up")["lib"] == "forge add UPSTREAM --name=o/lib"
    assert str(tmp_path) not in repr(visitors_gaps(forge, "o/up"))
    forge.run("add", lib, "--name", "other")
    forge.run("edit", "other", "--alias", "o/lib")
    forge.run("sync", "--due")
    assert reasons(forge, "o/up") == {"s": "bad_address"}


def test_a_visitor_cannot_tell_a_private_mirror_from_none(forge, host, upstream):
    inner = point(upstream, {"secret-plan": ("https://example.org/plan", "1" * 40)})
    point(host.repo("o/app"), {"lib": ("https://example.org/o/lib", inner)})
    forge.run("add", f"{host.url}/o/app", "--submodules")
    without = visitors_gaps(forge, "o/app")
    assert [gap.reason for gap in without] == ["other_host"]
    forge.run("add", upstream, "--name", "example.org/o/lib", "--private")
    assert reasons(forge, "o/app") == {"lib/secret-plan": "other_host"}
    assert visitors_gaps(forge, "o/app") == without
    forge.run("edit", "example.org/o/lib", "--public")
    assert [gap.path for gap in visitors_gaps(forge, "o/app")] == ["lib/secret-plan"]
