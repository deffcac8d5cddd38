"""Whatever a tree holds, each address gives its page or a 4xx that names the cause."""

import random
import re
from urllib.parse import quote

import pytest

from forge.base.errors import DiffLimitError, TooLargeError
from forge.git import blame, diffs, patches
from forge.git.faults import explaining_failures
from forge.git.process import Limits
from forge.records.patches import Patch
from tests.support import trees
from tests.support.repos import Repo
from tests.support.tools import shim
from tests.support.trees import FILE, FOLDER, blob, commit_tree, repeating_tree, tree

API = "/api/v4/projects/up"
CAUSE = re.compile("malformed|is missing|nested|more than [0-9,]+ (paths|bytes)")
PATHS = {"dot-git": ".git/f", "dot-dot": "../f", "slash": "a/b", "deep": "d/" * 200 + "d"}


def diff_urls(commit):
    places = (f"commit/{commit}", f"compare/main...{commit}")
    return [
        *(f"/up/-/{place}{suffix}" for place in places for suffix in ("", ".diff", ".patch")),
        f"{API}/repository/commits/{commit}",
        f"{API}/repository/commits/{commit}/diff",
        f"{API}/repository/commits?ref_name={commit}&with_stats=true&per_page=1",
        f"{API}/repository/compare?from=main&to={commit}",
    ]


def pull_urls(number):
    return [
        *(f"/up/pull/{number}{tab}" for tab in ("", "/commits", "/files", ".diff", ".patch")),
        *(f"{API}/merge_requests/{number}{part}" for part in ("", "/changes", "/raw_diffs")),
    ]


def file_urls(commit, path):
    encoded = quote(path, safe="").replace(".", "%2E")
    views = ("blob", "blame", "raw", "commits")
    return [
        *(f"/up/-/{view}/{commit}/{encoded}" for view in views),
        f"{API}/repository/files/{encoded}?ref={commit}",
        f"/up/-/search?ref={commit}&search=o&file={encoded}",
    ]


def write_commit(repo, tree_id, parent):
    who = "A <a@example.org> 1 +0000"
    text = f"tree {tree_id}\nparent {parent}\nauthor {who}\ncommitter {who}\n\nOdd\n"
    return trees.write_object(repo, "commit", text.encode())


@pytest.fixture(scope="module")
def site(module_forge, tmp_path_factory):
    """A server, with the commits of each kind of tree by name. Vast ones are pull requests too."""
    upstream = Repo(tmp_path_factory.mktemp("trees") / "up.git")
    main = upstream.commit()
    vast = {
        "a billion files": repeating_tree(upstream),
        "a billion empty folders": repeating_tree(upstream, content=None),
        "a hundred gigabytes": repeating_tree(upstream, levels=5, content="x\n" * 2**19),
        "a billion duplicates": duplicating_tree(upstream),
        "deep": trees.deep_tree(upstream),
    }
    fetched = vast | trees.malformed_trees(upstream)
    commits = {n: commit_tree(upstream, n.replace(" ", "-"), top) for n, top in fetched.items()}
    upstream.set_many({f"refs/pull/{n}/head": commits[name] for n, name in enumerate(vast, 1)})
    module_forge.run("add", upstream, "--pulls", "--api", "none")
    mirror = module_forge.repository("up")
    commits |= {n: write_commit(mirror, t, main) for n, t in trees.unreadable_trees(mirror).items()}
    commits["missing-parent"] = write_commit(mirror, fetched["odd-mode"], trees.ABSENT)
    with module_forge.serve(FORGE_RATE_LIMIT="off") as server:
        server.commits, server.vast, server.mirror = commits, list(vast), mirror
        yield server


def duplicating_tree(repo):
    inner = tree(repo, [(FILE, "f", blob(repo, "x"))] * 1000)
    for _ in range(2):
        inner = tree(repo, [(FOLDER, "d", inner)] * 1000)
    return inner


def test_every_address_of_an_odd_tree_works_or_names_the_cause(site):
    ordinary = tree(site.mirror, [(FILE, "new", blob(site.mirror, "one\nnew\n"))])
    for name, commit in site.commits.items():
        if name in site.vast and name != "deep":
            continue
        # Blaming a new file makes git search the odd parent for its origin.
        child = write_commit(site.mirror, ordinary, commit)
        urls = [
            f"/up/-/tree/{commit}",
            f"/up/-/find_file/{commit}?search=f",
            f"/up/-/search?ref={commit}&search=o",
            f"/up/-/blame/{child}/new",
            f"/up/-/commit/{child}",
            f"{API}/repository/tree?ref={commit}&recursive=true",
            *diff_urls(commit)[:3],
            *file_urls(commit, PATHS.get(name, "f" if "dup" in name else "a")),
        ]
        for url in urls:
            answer = site.get(url)
            assert answer.status_code in (200, 302, 404, 422), (
                name,
                url,
                site.log.read_text()[-400:],
            )
            assert answer.status_code != 422 or CAUSE.search(answer.text), (name, url)
    assert "Traceback" not in site.log.read_text()


def test_the_ordinary_file_of_an_odd_tree_is_served(site):
    for name in trees.malformed_trees(site.mirror):
        assert "f" in site.page(f"/up/-/tree/{name}").select_one(".entries").text.split()
        assert site.fetch(f"/up/-/raw/{name}/f").text == "one\ntwo\n"
    assert "malformed" in site.fetch("/up/-/blame/unsorted/f", 422).text
    assert "is missing" in site.fetch(f"/up/-/raw/{site.commits['missing-file']}/a", 422).text


def test_a_vast_diff_is_refused_by_a_stated_limit_and_leaves_nothing_cached(site, module_forge):
    cached_before = set(module_forge.data.glob("cache/*/*"))
    for number, name in enumerate(site.vast, 1):
        limit = {"deep": "2,048", "a hundred gigabytes": "4,294,967,296"}.get(name, "1,000,000")
        for url in diff_urls(site.commits[name]) + pull_urls(number):
            assert f"more than {limit}" in site.fetch(url, 422).text, (name, url)
    assert set(module_forge.data.glob("cache/*/*")) == cached_before


def test_a_vast_tree_can_be_browsed_but_not_listed_whole(site):
    commit = site.commits["a billion files"]
    site.fetch(f"/up/-/tree/{commit}")
    for view in ("blob", "raw", "commits"):
        site.fetch(f"/up/-/{view}/{commit}/{'n0/' * 8}n1")
    for name in ("a billion files", "a billion empty folders"):
        url = f"{API}/repository/tree?ref={site.commits[name]}&recursive=true"
        assert "too many entries" in site.fetch(url, 422).json()["message"]


def test_a_small_change_beside_a_vast_tree_is_shown(upstream):
    def beside(text):
        return tree(upstream, [(FILE, "f", blob(upstream, text)), (FOLDER, "vast", vast)])

    vast = repeating_tree(upstream)
    old = commit_tree(upstream, "old", beside("old\n"))
    new = commit_tree(upstream, "new", beside("new\n"), parents=[old])
    assert diffs.read_diff(upstream.path, old, new, Limits(60)).file_count == 1
    assert b"+new" in b"".join(
        patches.stream_patch(upstream.path, Patch("patch", old, new), Limits(60))
    )


def test_where_a_vast_tree_cannot_be_foreseen_the_limit_on_memory_stops_git(upstream):
    main, limits = upstream.git("rev-parse", "main"), Limits(60, memory=2**27)
    vast = commit_tree(upstream, "vast", repeating_tree(upstream))
    undone = commit_tree(upstream, "undone", "main^{tree}", parents=[vast])
    with pytest.raises(TooLargeError, match="memory"), explaining_failures():
        b"".join(patches.stream_patch(upstream.path, Patch("patch", main, undone), limits))
    with pytest.raises(TooLargeError, match="memory"), explaining_failures():
        blame.read_blame(upstream.path, undone, "f", limits)


def test_the_server_limits_the_memory_of_git(forge, upstream, tmp_path):
    forge.run("add", upstream)
    limited = 'until [ "$(ulimit -d)" = 1048576 ]; do sleep 0.05; done'
    script = f'case "$1" in blame|format-patch) {limited};; esac; exec "$REAL" "$@"'
    with forge.serve(PATH=shim(tmp_path / "bin", "git", script)) as server:
        server.fetch("/up/-/blame/main/f")
        server.fetch("/up/-/compare/main...main.patch")


def test_a_patch_stops_at_its_limit(upstream, monkeypatch):
    tip = upstream.commit(files={"noise": random.Random(1).randbytes(2**20)})
    monkeypatch.setattr(patches, "MAX_PATCH_BYTES", 2**19)
    for patch in (Patch("patch", None, tip), Patch("diff", None, tip, is_legacy=True)):
        with pytest.raises(DiffLimitError, match="524,288"):
            b"".join(patches.stream_patch(upstream.path, patch, Limits(60)))
