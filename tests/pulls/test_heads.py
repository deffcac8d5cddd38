"""Pull requests from git alone."""

import shutil

import pytest

from tests.support.hosts import closed_port, http_host
from tests.support.repos import Repo, git
from tests.support.site import text_of
from tests.support.unpack import files_from_git, files_of

ONE, TWO = "refs/pull/1/head", "refs/pull/2/head"
OWN_FILES = {"a": "a\n", "b.bin": b"\0b"}


def add_commit(repo, parents, files, message):
    """One that no ref leads to, as in a fork."""
    commit = repo.commit("fork", files, parents=parents, message=message, author="Proposer")
    repo.delete("refs/heads/fork")
    return commit


def propose(repo, ref=ONE, onto="main"):
    head = repo.git("rev-parse", onto)
    for path, content in OWN_FILES.items():
        head = add_commit(repo, [head], {path: content}, f"Add {path}")
    repo.set(ref, head)
    return head


def amend(repo, ref=ONE):
    head = add_commit(repo, [repo.git("rev-parse", f"{ref}^")], {"c": "c\n"}, "Add c")
    repo.set(ref, head)
    return head


def merge(repo, head, into="main", files=OWN_FILES):
    return repo.commit(into, files, parents=[repo.git("rev-parse", into), head], message="Merge")


def rows(server, name, query=""):
    """Each title and state, by number."""
    return {
        int(row.select_one(".title")["href"].rpartition("/")[2]): (
            row.select_one(".title").text,
            row.select_one(".state")["class"][1],
        )
        for row in server.page(f"/{name}/pulls{query}").select(".pulls .row")
    }


def contents(server, url, tab="files"):
    """A pull request's commits, oldest first, and the files that it changes."""
    commits = server.page(f"{url}/commits").select(".row .what p:first-child")
    files = server.page(f"{url}/{tab}").select("section.file")
    numbers = git("apply", "--numstat", stdin=server.fetch(f"{url}.diff").content, cwd="/")
    paths = [line.split("\t")[2] for line in numbers.decode().splitlines()]
    assert all(path in file.text for path, file in zip(paths, files, strict=True))
    return [text_of(commit) for commit in commits], paths


OWN = ["Add a", "Add b.bin"], ["a", "b.bin"]


@pytest.mark.parametrize(
    ("kind", "page", "tab"),
    [("pull", "pull", "files"), ("merge-requests", "-/merge_requests", "diffs")],
)
def test_a_head_can_be_read_applied_downloaded_and_fetched(
    server, publish, upstream, tmp_path, kind, page, tab
):
    ref = f"refs/{kind}/7/head"
    head = propose(upstream, ref)
    name = publish(upstream, "--pulls")
    url = f"/{name}/{page}/7"
    assert rows(server, name) == {7: ("Add b.bin", "unknown")}
    assert "2 commits, not in main" in text_of(server.page(url).select_one(".summary"))
    assert contents(server, url, tab) == OWN
    server.fetch(f"/{name}/{page}/8", 404)
    for archive in (f"archive/{ref}.zip", f"archive/{head}.tar.gz", f"-/archive/{ref}/up.tar"):
        assert files_of(server.fetch(f"/{name}/{archive}").content) == files_from_git(upstream, ref)

    clone, tree = tmp_path / "clone", upstream.output("rev-parse", f"{ref}^{{tree}}")
    git("clone", "-q", f"{server.url}/{name}.git", clone)
    assert not Repo(clone / ".git").has(head)
    # As on the hosts, a diff only names a binary file.
    git("apply", "--exclude=b.bin", stdin=server.fetch(f"{url}.diff").content, cwd=clone)
    assert (clone / "a").read_text() == OWN_FILES["a"]
    (clone / "a").unlink()
    git("am", stdin=server.fetch(f"{url}.patch").content, cwd=clone)
    assert git("write-tree", cwd=clone) == tree
    git("fetch", "-q", "origin", f"{kind}/7/head:proposed", cwd=clone)
    assert Repo(clone / ".git").git("rev-parse", "proposed") == head


def true_merge(repo, head):
    repo.commit(files={"before": "1\n"})
    merge(repo, head)


def squash(repo, _head):
    repo.commit(files=OWN_FILES)


def rebase(repo, _head):
    repo.commit(files={"before": "1\n"})
    for path, content in OWN_FILES.items():
        repo.commit(files={path: content}, message=f"Add {path}")


def merge_by_way_of_another_branch(repo, head):
    repo.commit(files={"before": "1\n"})
    merge(repo, head, "develop")
    merge(repo, repo.git("rev-parse", "develop"))


def merge_and_then_git_pull(repo, head):
    """A pull that merges makes the branch's own history a second parent."""
    true_merge(repo, head)
    behind = add_commit(repo, [repo.git("rev-list", "--max-parents=0", "main")], {"x": ""}, "X")
    repo.commit(parents=[behind, repo.git("rev-parse", "main")])


@pytest.mark.parametrize("is_seen_before", [True, False])
@pytest.mark.parametrize(
    ("land", "state"),
    [
        (true_merge, "merged"),
        (squash, "unknown"),
        (rebase, "unknown"),
        (merge_by_way_of_another_branch, "merged"),
        (merge_and_then_git_pull, "merged"),
    ],
)
def test_the_diff_stays_right_and_the_state_provable(
    shared, server, publish, upstream, land, state, is_seen_before
):
    upstream.commit(files={"earlier": "1\n"})
    if land is merge_by_way_of_another_branch:
        upstream.commit("develop", {"unreleased": "1\n"})
    head = propose(upstream, onto=next(iter(upstream.refs("refs/heads"))))
    name = is_seen_before and publish(upstream, "--pulls")
    land(upstream, head)
    upstream.commit(files={"after": "1\n"})
    name = name or publish(upstream, "--pulls")
    shared.run("sync", name)
    assert rows(server, name) == {1: ("Add b.bin", state)}
    assert contents(server, f"/{name}/pull/1") == OWN


def test_a_fast_forward_is_whole_only_if_the_head_was_seen_before(
    shared, server, publish, upstream
):
    root, head = upstream.git("rev-parse", "main"), propose(upstream)
    early = publish(upstream, "--pulls")
    upstream.set("refs/heads/main", head)
    late = publish(upstream, "--pulls")
    assert rows(server, late) == {1: ("Add b.bin", "unknown")}
    assert "cannot tell whether this was merged" in server.page(f"/{late}/pull/1").text
    assert not server.page(f"/{late}/pull/1/commits").select(".row")
    assert not server.page(f"/{late}/pull/1/files").select("section.file")
    assert "b.bin" in server.fetch(f"/{late}/pull/1.diff").text
    for _ in range(2):
        shared.run("sync", early)
        assert contents(server, f"/{early}/pull/1") == OWN
        assert rows(server, early) == {1: ("Add b.bin", "merged")}
        upstream.commit()

    upstream.set("refs/heads/main", root)
    shared.run("sync", early)
    assert rows(server, early) == {1: ("Add b.bin", "unknown")}


def test_a_head_that_is_reset_to_the_default_branch_is_not_merged(forge, upstream):
    propose(upstream)
    forge.run("add", upstream, "--pulls")
    upstream.set(ONE, upstream.commit())
    for _ in range(2):
        forge.run("sync")
        assert forge.sql("SELECT state FROM pulls") == [("unknown",)]
        upstream.commit()


def test_the_base_merged_into_the_branch_is_no_part_of_it(shared, server, publish, upstream):
    head = propose(upstream)
    base = upstream.commit(files={"theirs": "1\n"})
    head = add_commit(upstream, [head, base], {"theirs": "1\n"}, "Catch up")
    upstream.set(ONE, head)
    name = publish(upstream, "--pulls")
    for _ in ("before", "after"):
        assert contents(server, f"/{name}/pull/1") == ([*OWN[0], "Catch up"], OWN[1])
        assert "theirs" not in server.fetch(f"/{name}/pull/1.patch").text
        upstream.commit()
        merge(upstream, head)
        shared.run("sync", name)


def test_a_head_with_no_shared_history(server, publish, upstream):
    upstream.set(ONE, add_commit(upstream, [], {"a": "a\n"}, "Start over"))
    name = publish(upstream, "--pulls")
    assert contents(server, f"/{name}/pull/1") == (["Start over"], ["a"])
    assert "share no history" in server.page(f"/{name}/pull/1").text


def test_the_list_filters_sorts_and_pages(server, publish, upstream):
    merged = propose(upstream)
    other = upstream.commit("fork", message="Use 100% of Straße", author="Some One", at=10**9)
    merge(upstream, merged)
    upstream.set_many({f"refs/pull/{n}/head": other if n % 3 else merged for n in range(1, 66)})
    name, newest = publish(upstream, "--pulls"), range(65, 0, -1)
    thirds, rest = [n for n in newest if not n % 3], [n for n in newest if n % 3]
    for query, expected in {
        "": list(newest),
        "state=merged": thirds,
        "state=open": list(newest),  # git cannot tell, and a notice says so
        "sort=created_asc": list(newest)[::-1],
        "sort=updated_desc": thirds + rest,
        "state=unknown&sort=updated_asc": rest[::-1],
        "search=STRASSE+100%25": rest,
        "search=strasse&sort=updated_asc": rest[::-1],
        "search=1_0": [],
        "search=!42": [42],
        'q=is:pr+is:merged+author:"some+one"': [],
        "author=proposer&search=add": thirds,
    }.items():
        pages = range(1, max(1, -(-len(expected) // 20)) + 1)
        assert [n for p in pages for n in rows(server, name, f"?{query}&page={p}")] == expected
    tabs = server.page(f"/{name}/-/merge_requests").select(".toolbar .tabs .count")
    assert [tab.text for tab in tabs] == ["21", "44", "65"]


def test_dropped_and_rewritten_heads_survive_gc(shared, server, publish, upstream):
    rewritten = propose(upstream)
    upstream.commit()
    dropped = propose(upstream, TWO)
    name = publish(upstream, "--pulls")
    amended = amend(upstream)
    upstream.delete(TWO)
    shared.run("sync", name)
    advanced = add_commit(upstream, [amended], {"d": "d\n"}, "Add d")
    upstream.set(ONE, advanced)
    upstream.commit()
    shared.run("sync", name)
    mirror = shared.repository(name)
    mirror.git("gc", "-q", "--prune=now")

    kept = {ONE: advanced, TWO: dropped, f"refs/kept/{rewritten}": rewritten}
    assert mirror.refs("refs/pull", "refs/kept") == kept
    assert "b.bin" in files_of(server.fetch(f"/{name}/archive/{rewritten}.zip").content)
    assert server.page(f"/{name}/pull/1").select(f'a[href$="/compare/{rewritten}..{amended}"]')
    assert contents(server, f"/{name}/pull/2") == OWN
    assert "no longer lists" in server.page(f"/{name}/pull/2").text
    upstream.set(TWO, dropped)
    shared.run("sync", name)
    assert "no longer lists" not in server.page(f"/{name}/pull/2").text


def test_only_numbered_heads_that_are_commits_are_followed(forge, upstream):
    head, stray = propose(upstream), add_commit(upstream, [], {"x": "x\n"}, "Stray")
    odd = ("1/merge", "0/head", "01/head", "x/head", "3/4/head", f"{10**30}/head", "\u0663/head")
    upstream.set_many({f"refs/pull/{end}": stray for end in odd})
    upstream.set("refs/merge-requests/x/head", stray)
    upstream.git("tag", "-a", "-m", "A tag", "v1", "main")
    for number, target in ((5, "main^{tree}"), (6, "main:f"), (7, "v1")):
        upstream.set(f"refs/pull/{number}/head", target)
    forge.run("add", upstream, "--pulls")
    mirror = forge.repository("up")
    assert mirror.refs() == upstream.branches_and_tags() | {ONE: head}
    assert not mirror.has(stray)


def test_a_project_that_moves_to_gitlab_keeps_its_old_heads(forge, upstream):
    old = propose(upstream)
    forge.run("add", upstream, "--pulls")
    upstream.commit()
    new = propose(upstream, "refs/merge-requests/1/head")
    forge.run("sync")
    refs = forge.repository("up").refs("refs/pull", "refs/merge-requests", "refs/kept")
    assert refs == {"refs/merge-requests/1/head": new, f"refs/kept/{old}": old}


def test_edit_turns_it_on_and_off_and_loses_nothing(shared, server, publish, upstream):
    head = propose(upstream)
    name = publish(upstream)
    mirror = shared.repository(name)
    assert (rows(server, name), mirror.has(head)) == ({}, False)
    shared.run("edit", name, "--pulls")
    shared.run("sync", name)
    shared.run("edit", name, "--no-pulls")
    amend(upstream)
    upstream.commit()
    shared.run("sync", name)
    mirror.git("gc", "-q", "--prune=now")
    assert mirror.refs("refs/pull") == {ONE: head}
    assert contents(server, f"/{name}/pull/1") == OWN
    assert "no longer synced" in server.page(f"/{name}/pulls").text

    upstream.delete(ONE)
    shared.run("sync", name)
    shared.run("edit", name, "--pulls")
    shared.run("sync", name)
    assert "no longer lists" in server.page(f"/{name}/pull/1").text


def test_forge_toml_turns_it_on_and_off(forge, upstream):
    head = propose(upstream)
    table = f'[[mirrors]]\nupstream = "{upstream}"\n'
    with closed_port() as port:
        api = f'api_url = "http://127.0.0.1:{port}/api/v4"\n'
        forge.configure(f'{table}{api}pulls = true\napi = "none"')
        forge.run("sync")
        assert forge.mirrors()["up"]["pulls"]["unknown"] == 1
        forge.configure(f"{table}{api}pulls = false")
        amend(upstream)
        forge.run("sync")
        assert forge.repository("up").refs("refs/pull") == {ONE: head}
        forge.configure(table + api)
        assert "mirror 1: the API's options need pull requests or releases" in forge.fail("sync")


def test_a_head_that_cannot_be_fetched_holds_up_nothing_else(forge, upstream, tmp_path):
    good = propose(upstream)
    bad = add_commit(upstream, [good], {"x": "x\n"}, "Unlucky")
    upstream.set(TWO, bad)
    with http_host(tmp_path) as host:
        # Gone whenever it is asked for, as if its author kept pushing.
        def hide_it(body):
            is_wanted = bad.encode() in body
            upstream.set_many({TWO: None if is_wanted else bad})
            host.cuts_packs = is_wanted

        host.before = hide_it
        forge.run("add", f"{host.url}/up.git", "--name", "up", "--pulls")
        tip = upstream.commit()
        assert "branches and tags are up to date, but" in forge.fail("sync")
        assert forge.repository("up").refs() == {"refs/heads/main": tip, ONE: good}
        assert forge.mirrors()["up"]["failures"] == 0
        host.before, host.cuts_packs = lambda _body: None, False
        upstream.set(TWO, bad)
        forge.run("sync")
    assert forge.repository("up").refs("refs/pull") == {ONE: good, TWO: bad}
    assert forge.mirrors()["up"]["pulls"]["last_error"] is None


@pytest.mark.parametrize("lost", [".", "objects/pack", "packed-refs"])
def test_a_damaged_repository_gets_its_heads_back(forge, upstream, lost):
    propose(upstream)
    forge.run("add", upstream, "--pulls")
    mirror = forge.repository("up")
    path = mirror.path / lost
    shutil.rmtree(path) if path.is_dir() else path.unlink()
    forge.run("sync")
    assert mirror.refs() == upstream.refs()
    forge.run("doctor")


def test_forget_refuses_a_followed_head_and_erases_a_dropped_one(forge, upstream):
    head = add_commit(upstream, [propose(upstream)], {"key": "secret\n"}, "Leak a password")
    upstream.set(ONE, head)
    forge.run("add", upstream, "--pulls")
    assert f"still part of {ONE}" in forge.fail("forget", "up", head)
    upstream.delete(ONE)
    forge.run("sync")
    forge.run("forget", "up", head)
    forge.run("sync")
    mirror = forge.repository("up")
    assert (mirror.has(head), mirror.has(upstream.git("rev-parse", f"{head}^"))) == (False, True)
    assert forge.files_holding("Leak a password") == forge.files_holding(head) == []
    assert forge.mirrors()["up"]["pulls"]["unknown"] == 0


def test_forget_erases_a_rewritten_head_and_leaves_its_successor(forge, upstream):
    old = propose(upstream)
    forge.run("add", upstream, "--pulls")
    new = amend(upstream)
    forge.run("sync")
    forge.run("forget", "up", old)
    assert forge.repository("up").refs("refs/pull") == {ONE: new}
    assert not forge.repository("up").has(old)
    assert forge.files_holding(old) == []


def test_a_forgotten_head_is_not_sought_again_for_an_api_that_names_it(forge, upstream):
    head = propose(upstream)
    forge.run("add", upstream, "--pulls")
    upstream.delete(ONE)
    forge.run("sync")
    forge.sql("UPDATE pulls SET is_imported = true")
    forge.run("forget", "up", head)
    forge.sql("UPDATE pulls SET sought_id = ?", head)
    forge.run("sync")
    assert not forge.repository("up").has(head)


def test_a_branch_shows_the_pull_request_at_its_tip(shared, server, publish, upstream):
    head = propose(upstream)
    upstream.set("refs/heads/topic", head)
    upstream.commit("other")
    name = publish(upstream, "--pulls")
    for state in ("unknown", "merged"):
        for tab in ("", "/all"):
            [badge] = server.page(f"/{name}/-/branches{tab}").select(".badge.pull")
            assert (badge.parent.select_one(".ref").text, badge["class"][2]) == ("topic", state)
            assert badge["href"] == f"/{name}/-/merge_requests/1"
        upstream.set("refs/heads/main", head)
        shared.run("sync", name)
