"""Upstreams that are shallow, lack an object, or only seem to be silent."""

import shutil

import pytest

from tests.support.hosts import http_host
from tests.support.repos import Repo, git
from tests.support.tools import shim
from tests.support.trees import FILE, commit_tree, tree


def shallow_copy(upstream, path, depth):
    shutil.rmtree(path, ignore_errors=True)
    git(
        "clone",
        "-q",
        "--bare",
        f"--depth={depth}",
        "--no-single-branch",
        f"file://{upstream}",
        path,
    )
    return Repo(path)


def history(forge):
    """The length of main's history in the repository and in the rows, and any warning."""
    in_git = int(forge.repository("up").git("rev-list", "--count", "main"))
    [(in_rows,)] = forge.sql("SELECT default_commit_count FROM mirrors")
    assert in_git == in_rows
    return in_git, forge.mirrors()["up"]["warning"]


def test_a_shallow_upstream_that_is_completed(forge, upstream, tmp_path):
    [upstream.commit() for _ in range(5)]
    copy = shallow_copy(upstream, tmp_path / "copy.git", 2)
    assert "is or was shallow" in forge.attempt("add", copy, "--name", "up").output
    count, warning = history(forge)
    assert (count, "is or was shallow" in warning) == (2, True)
    assert "warn  up: the history before" in forge.run("doctor")
    assert "warning: the history before" in forge.run("list")
    copy.git("fetch", "-q", "--depth=4", f"file://{upstream}", "main")
    forge.run("sync")
    assert history(forge)[0] == 4
    copy.git("fetch", "-q", "--unshallow", f"file://{upstream}", "main")
    forge.run("sync")
    assert history(forge) == (6, None)
    assert "warn" not in forge.run("doctor")


@pytest.mark.parametrize(("new_commits", "count"), [(1, 7), (2, 8), (4, 2)])
def test_a_whole_upstream_that_turns_shallow(forge, upstream, tmp_path, new_commits, count):
    [upstream.commit() for _ in range(5)]
    old_tip = upstream.git("rev-parse", "main")
    forge.run("add", shallow_copy(upstream, tmp_path / "copy.git", 99), "--name", "up")
    [upstream.commit() for _ in range(new_commits)]
    shallow_copy(upstream, tmp_path / "copy.git", 2)
    said = forge.attempt("sync").stderr
    assert history(forge)[0] == count
    assert bool(history(forge)[1]) == ("is or was shallow" in said) == (count == 2)
    assert forge.repository("up").git("rev-list", "--count", old_tip) == "6"
    forge.run("edit", "up", "--upstream", upstream)
    forge.run("sync")
    assert history(forge) == (6 + new_commits, None)


def test_history_that_an_earlier_sync_hid_comes_back(forge, upstream):
    boundary = [upstream.commit() for _ in range(3)][1]
    forge.run("add", upstream)
    (forge.repository("up").path / "shallow").write_text(f"{boundary}\n")
    forge.run("sync")
    assert history(forge) == (4, None)


@pytest.mark.parametrize("missing", ["commit", "file"])
@pytest.mark.parametrize("over_http", [False, True])
def test_one_broken_ref_holds_up_no_other(forge, upstream, tmp_path, missing, over_http):
    served = upstream.commit("old")
    with http_host(tmp_path) as host:
        forge.run("add", f"{host.url}/up.git" if over_http else upstream, "--name", "up")
        for number, name in enumerate(("old", "new")):
            absent = f"{number + 1}" * 40
            if missing == "file":
                commit_tree(upstream, name, tree(upstream, [(FILE, "f", absent)]))
            else:
                (upstream.path / "refs/heads" / name).write_text(f"{absent}\n")
        for _ in range(2):
            wanted = {"refs/heads/main": upstream.commit(parents=[served])}
            result = forge.attempt("sync", "up")
            assert result.exit_code == 0, result.output
            assert forge.served_refs("up") == wanted | {"refs/heads/old": served}
            assert "refs/heads/new, refs/heads/old" in forge.mirrors()["up"]["warning"]
        (upstream.path / "refs/heads/new").unlink()
        (upstream.path / "refs/heads/old").write_text(f"{served}\n")
        forge.run("sync")
    assert forge.mirrors()["up"]["warning"] is None


def test_a_mirror_with_a_broken_ref_can_be_added(forge, upstream):
    (upstream.path / "refs/tags/v1").write_text(f"{'1' * 40}\n")
    assert "refs/tags/v1" in forge.attempt("add", upstream).stderr
    assert list(forge.served_refs("up")) == ["refs/heads/main"]


@pytest.mark.parametrize(
    ("step", "is_cut_off"),
    [
        ("exec git-slow rev-list", False),
        ("timeout --foreground 2.5 git-busy", False),
        ("timeout --foreground 2.5 git-idle", True),
    ],
)
def test_only_waiting_counts_as_silence(forge, upstream, tmp_path, step, is_cut_off):
    folder = tmp_path / "bin"
    script = f'case "$1" in fetch) "$REAL" "$@" || exit; {step}; exit 0; esac; exec "$REAL" "$@"'
    path = shim(folder, "git", script)
    for name, body in (("slow", "sleep 2.5"), ("busy", "while :; do :; done"), ("idle", "sleep 9")):
        (folder / f"git-{name}").write_text(f"#!/bin/sh\n{body}\n")
        (folder / f"git-{name}").chmod(0o755)
    result = forge.attempt("add", upstream, "--branches", "*", PATH=path, FORGE_STALL_TIMEOUT="1s")
    assert ("made no progress" in result.stderr) == bool(result.exit_code) == is_cut_off
