"""`--submodules` adds mirrors and fetches commits, and looks only at what is new."""

import contextlib
import hashlib
import subprocess
from pathlib import Path

import pytest

from forge.git.submodules import SubmoduleReader
from forge.mirror.submodules import following, reading
from forge.records.submodules import GapReason
from tests.jobs.runners import COMMANDS, running
from tests.support import trees
from tests.support.hosts import ssh_host
from tests.support.lfs_host import TRACK_BIN
from tests.support.repos import LFS_POINTER, SUBMODULE, Repo
from tests.support.site import Forge
from tests.support.submodules import loose_commit, point, reasons
from tests.support.tools import shim, wait_until
from tests.support.whole import NAMES, make_whole


def add(forge, host, name="o/app", *options):
    return forge.run("add", f"{host.url}/{name}.git", "--submodules", *options)


def test_every_kind_of_address_is_followed_at_every_depth(forge, host):
    said = forge.run("add", make_whole(host).url, "--submodules", "--interval", "2h")
    mirrors = forge.mirrors()
    assert sorted(mirrors) == list(NAMES)
    assert f"added the submodule team/tools from {host.url}/team/tools.git: 1 branch" in said
    assert not reasons(forge, "team/app")
    for name in NAMES[1:]:
        fields = ("added_for_submodule", "submodule_of", "interval", "private", "submodules")
        assert [mirrors[name][each] for each in fields] == [True, ["team/app"], 7200, False, False]
    on_no_branch = host.repo("team/app").git("rev-parse", "main:third party/codec")
    assert list(forge.repository("vendor/codec").refs("refs/kept").values()) == [on_no_branch]
    assert not forge.repository("vendor/base").refs("refs/kept")
    forge.run("doctor")


def test_a_parent_that_may_ask_no_api_passes_that_on(forge, host):
    point(host.repo("o/app"), {"lib": ("../lib", host.repo("o/lib").commit())})
    add(forge, host, "o/app", "--api", "none")
    assert forge.sql("SELECT api FROM mirrors WHERE name = 'o/lib'") == [("none",)]


def test_only_the_commits_that_are_pointed_to_are_followed(forge, host):
    wanted = host.repo("o/lib").commit()
    point(host.repo("o/lib"), {"extra": ("../extra", host.repo("o/extra").commit())})
    point(host.repo("o/app"), {"lib": ("../lib", wanted)})
    add(forge, host)
    assert sorted(forge.mirrors()) == ["o/app", "o/lib"]


def test_tags_and_pins_count_as_branches_do(forge, host):
    app = host.repo("o/app")
    app.commit()
    tagged = point(app, {"a": ("../a", host.repo("o/a").commit())}, "gone")
    app.git("tag", "-a", "-m", "One", "v1", tagged)
    pinned = point(app, {"b": ("../b", host.repo("o/b").commit())}, "gone")
    app.delete("refs/heads/gone")
    add(forge, host)
    assert sorted(forge.mirrors()) == ["o/a", "o/app"]
    forge.run("pin", f"{host.url}/o/app/raw/{pinned}/f", hashlib.sha256(b"1\n").hexdigest())
    assert sorted(forge.mirrors()) == ["o/a", "o/app", "o/b"]


def test_a_sync_reads_only_new_tips_and_an_idle_one_nothing(forge, host, monkeypatch):
    app, lib = host.repo("o/app"), host.repo("o/lib")
    point(app, {"lib": ("../lib", lib.commit())})
    for number in range(20):
        app.commit(f"topic{number}")
    add(forge, host)
    for table in ("submodule_layouts", "submodule_links"):
        assert forge.sql(f"SELECT count(*) FROM {table}") == [(1,)]

    read, submodules = [], SubmoduleReader.submodules
    monkeypatch.setattr(
        SubmoduleReader, "submodules", lambda *given: read.append(given[2]) or submodules(*given)
    )
    newer = lib.commit()
    tip = point(app, {"lib": ("../lib", newer)}, "topic0")
    forge.sql("UPDATE mirrors SET next_sync_at = 0 WHERE name = 'o/app'")
    assert forge.run("sync", "--due") == ""
    assert read == [tip, newer]
    assert forge.served_refs("o/lib") == {"refs/heads/main": newer}

    monkeypatch.setattr(following, "follow_locked", None)
    assert forge.attempt("sync").output == ""
    assert forge.sql("SELECT due_at FROM submodule_states") == [(None,)]


def test_parents_share_a_submodule_even_when_added_at_once(forge, host):
    first, second = host.repo("o/a").commit(), host.repo("o/b").commit()
    point(host.repo("o/one"), {"1": ("../a", first), "2": ("../b", second)})
    point(host.repo("o/two"), {"1": ("git@127.0.0.1:o/b.git", second), "2": ("../a.git", first)})
    forge.run("list")
    adding = [
        forge.spawn("add", f"{host.url}/o/{name}", "--submodules", stdout=subprocess.DEVNULL)
        for name in ("one", "two")
    ]
    assert [process.wait(60) for process in adding] == [0, 0]
    users = {name: mirror["submodule_of"] for name, mirror in forge.mirrors().items()}
    assert users == {"o/a": ["o/one", "o/two"], "o/b": ["o/one", "o/two"], "o/one": [], "o/two": []}


def test_a_cycle_ends(forge, host):
    app, lib = host.repo("o/app"), host.repo("o/lib")
    app.commit()
    loose = loose_commit(app)
    point(app, {"lib": ("../lib", point(lib, {"app": ("../app", loose)}))})
    add(forge, host)
    forge.run("edit", "o/lib", "--submodules")
    forge.run("sync")
    assert sorted(forge.mirrors()) == ["o/app", "o/lib"]
    assert not reasons(forge, "o/app") | reasons(forge, "o/lib")
    assert forge.repository("o/app").has(loose)


@pytest.mark.parametrize("depth", [10, 11])
def test_depth_is_bounded(forge, host, depth):
    commit = host.repo("o/app").commit()
    for _ in range(depth):
        commit = point(host.repo("o/app"), {"s": ("../app", commit)})
    add(forge, host)
    assert reasons(forge, "o/app") == (
        {"s/" * 10 + ".gitmodules": "too_deep"} if depth > 10 else {}
    )


def test_the_numbers_of_mirrors_and_links_are_bounded(forge, host, monkeypatch):
    monkeypatch.setattr(following, "MAX_ADDED_MIRRORS", 1)
    monkeypatch.setattr(reading, "MAX_LINKS", 2)
    inner = point(host.repo("o/a"), {"c": ("../c", "1" * 40)})
    point(host.repo("o/app"), {"a": ("../a", inner), "b": ("../b", host.repo("o/b").commit())})
    add(forge, host)
    assert sorted(forge.mirrors()) == ["o/a", "o/app"]
    assert reasons(forge, "o/app") == {"a/.gitmodules": "too_many", "b": "too_many"}


@pytest.mark.parametrize("protocol", [None, "version=0"])
def test_a_commit_comes_without_the_branch_that_a_filter_leaves_out(forge, host, protocol):
    host.protocol, lib = protocol, host.repo("o/lib")
    lib.commit()
    wanted, unwanted = lib.commit("left-out"), lib.commit("left-out")
    forge.run("add", f"{host.url}/o/lib", "--branches", "main")
    point(host.repo("o/app"), {"lib": ("../lib", wanted), "lost": ("../lib", "1" * 40)})
    add(forge, host)
    mirror = forge.repository("o/lib")
    assert list(mirror.refs("refs/kept").values()) == [wanted]
    assert not mirror.has(unwanted)
    assert reasons(forge, "o/app") == {"lost": "no_commit"}
    assert not forge.mirrors()["o/lib"]["added_for_submodule"]


def test_a_name_that_is_taken_or_like_a_host_gets_the_host_before_it(forge, host, upstream):
    forge.run("add", upstream, "--name", "o/lib")
    links = {"lib": ("../lib", host.repo("o/lib").commit(message="Another"))}
    links["zlib"] = ("../../github.com/m/zlib", host.repo("github.com/m/zlib").commit())
    point(host.repo("o/app"), links)
    add(forge, host)
    added = {name for name, mirror in forge.mirrors().items() if mirror["added_for_submodule"]}
    assert added == {"127.0.0.1/o/lib", "127.0.0.1/github.com/m/zlib"}
    assert not reasons(forge, "o/app")


def test_an_ssh_parent_fetches_https_submodules_with_its_key(forge, tmp_path):
    lib, app = Repo(tmp_path / "lib.git"), Repo(tmp_path / "app.git")
    point(app, {"lib": (f"https://127.0.0.1{lib}", lib.commit())})
    with ssh_host(tmp_path) as ssh:
        forge.configure(
            f'[credentials.k]\nssh_key = "{tmp_path}/client"\n'
            f'known_hosts = "{tmp_path}/known_hosts"'
        )
        origin = f"ssh://{ssh.user}@127.0.0.1:{ssh.port}"
        forge.run("add", f"{origin}{app}", "--credential", "k", "--public", "--submodules")
    privacy = {each["upstream"]: each["private"] for each in forge.mirrors().values()}
    assert privacy == {f"{origin}{app}": False, f"{origin}{lib}": True}


@pytest.mark.parametrize("runner", COMMANDS)
def test_every_runner_follows_a_declared_mirror(request, forge, host, runner):
    if runner == "worker":
        forge = Forge(forge.data, request.getfixturevalue("migrated_database_url"))
    point(host.repo("o/app"), {"lib": ("../lib", host.repo("o/lib").commit())})
    forge.configure(f'[[mirrors]]\nupstream = "{host.url}/o/app"\nsubmodules = true\n')
    forge.run("list")
    with running(forge, runner):
        wait_until(lambda: forge.mirrors().get("o/lib", {}).get("submodule_of"))


def test_add_says_what_its_options_leave_out(forge, upstream):
    assert "To mirror" not in forge.run("add", upstream, "--name", "plain")
    point(upstream, {"lib": ("../lib", "1" * 40)})
    upstream.commit(files={"a/.gitattributes": "*.bin filter=lfs\n", "a/b.bin": LFS_POINTER})
    said = forge.run("add", upstream)
    assert "up has submodules. To mirror them too: forge edit up --submodules" in said
    assert "up has Git LFS files. To mirror them too: forge edit up --lfs" in said
    assert not forge.sql("SELECT * FROM submodule_states")
    assert "has submodules" not in forge.run("add", upstream, "--name", "all", "--submodules")


@pytest.mark.parametrize("options", [(), ("--submodules", "--lfs")])
def test_a_tree_of_a_billion_paths_is_never_unfolded(forge, upstream, tmp_path, options):
    rules = trees.blob(upstream, TRACK_BIN)
    entries = [
        (trees.FILE, ".gitattributes", rules),
        (trees.FOLDER, "n", trees.repeating_tree(upstream)),
    ]
    trees.commit_tree(upstream, "main", trees.tree(upstream, entries))
    asked = tmp_path / "asked"
    script = f"""case "$GIT_DIR $1" in */repos/*\\ read-tree | */repos/*\\ archive)
        touch {asked}; exit 1; esac; exec "$REAL" "$@" """
    path = shim(tmp_path / "bin", "git", script)
    forge.run("add", upstream, *options, PATH=path)
    with forge.serve(PATH=path) as server:
        server.fetch("/up/-/archive/main.zip?submodules=1", 422)
    assert not asked.exists()


_SECTION = '[submodule "lib"]\n\tpath = lib\n\turl = ../lib\n'
_SPELLINGS = {
    "crlf": _SECTION.replace("\n", "\r\n"),
    "byte order mark": f"\ufeff{_SECTION}",
    "no last newline": _SECTION.rstrip(),
    "comments and case": '; a\n[Submodule "x.y"] # b\nPATH=lib \nUrl = "../lib" ; c\n\n',
    "continued": _SECTION.replace("../", "..\\\n/"),
    "latin-1": b"# caf\xe9\n" + _SECTION.encode(),
    "given twice": _SECTION.replace("../lib", "../old") + '[submodule "lib"]\nurl = ../lib.git/\n',
    "stale entry": _SECTION + '[submodule "gone"]\npath = gone\nurl = ../gone\n',
    "not to be cloned": _SECTION + '[submodule "n"]\npath = n\nurl = ../n\nupdate = none\n',
}


def test_gitmodules_is_read_however_it_was_saved(forge, host):
    lib, app = host.repo("o/lib"), host.repo("o/app")
    for number, text in enumerate(_SPELLINGS.values()):
        files = {"lib": (SUBMODULE, lib.commit()), "n": (SUBMODULE, "1" * 40)}
        app.commit(f"b{number}", files | {".gitmodules": text})
    app.commit("broken", {".gitmodules": "<<<<<<< HEAD\n" + _SECTION})
    app.commit("utf-16", {".gitmodules": _SECTION.encode("utf-16")})
    add(forge, host)
    assert reasons(forge, "o/app") == {".gitmodules": "unreadable"}
    held = forge.sql("SELECT commit_id FROM submodule_links WHERE holder_id IS NOT NULL")
    assert len(held) == len(_SPELLINGS)


@pytest.mark.parametrize("when", ["at once", "later", "beside a server"])
def test_the_submodules_lfs_content_is_in_when_the_command_ends(forge, host, when):
    url = make_whole(host).url
    if when == "later":
        forge.run("add", url, "--submodules")
        forge.run("edit", "team/app", "--lfs")
        forge.run("sync", "team/app")
    else:
        with forge.serve(sync=True) if when == "beside a server" else contextlib.nullcontext():
            forge.run("add", url, "--submodules", "--lfs")
    held = {name: each["lfs_objects"]["held"] for name, each in forge.mirrors().items()}
    assert held == dict.fromkeys(NAMES, 2) | {"vendor/base": 4, "vendor/codec": 4}


def test_the_manual_states_the_reasons_of_the_code():
    manual = (Path(__file__).parents[2] / "docs/whole-source.md").read_text()
    table = manual.partition("\n### Gaps")[2].partition("\n## ")[0]
    assert [reason for reason in GapReason if f"`{reason}`" not in table] == []
