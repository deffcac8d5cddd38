"""A tree that is vast, too deep, or unsafe to unpack gets a quick refusal that names the cause."""

import pytest

from tests.support import trees
from tests.support.repos import Repo
from tests.support.unpack import SUFFIXES, files_of

REFUSED = {
    "billion": "more than 4,000,000 paths",
    "empty-folders": "more than 4,000,000 paths",
    "heavy": "files take more than 34,359,738,368 bytes",
    "long-names": "paths take more than 268,435,456 bytes",
    "deep": "nested more than 2,048 deep",
    "dot": "The path “.” is unsafe",
    "dot-dot": "The path “..” is unsafe",
    "dot-dot-file": "The path “..” is unsafe",
    "dot-git": "The path “.git” is unsafe",
    "absolute": "The path “/a” is unsafe",
    "inner-git": "The path “a/.GIT” is unsafe",
    "windows-git": "The path “git~1” is unsafe",
}


@pytest.fixture(scope="module")
def odd_server(module_forge, tmp_path_factory):
    repo = Repo(tmp_path_factory.mktemp("trees") / "up.git")
    repo.commit()
    text = trees.blob(repo, "text")
    wide = trees.repeating_tree(repo, levels=5)
    inner = trees.tree(repo, [(trees.FILE, ".GIT", text)])
    made = trees.malformed_trees(repo) | {
        "billion": trees.repeating_tree(repo),
        "empty-folders": trees.repeating_tree(repo, content=None),
        "heavy": trees.repeating_tree(repo, levels=5, content="x" * 1_000_000),
        "long-names": trees.tree(repo, [(trees.FOLDER, "n" * 4000, wide)]),
        "deep": trees.deep_tree(repo, 2100),
        "inner-git": trees.tree(repo, [(trees.FOLDER, "a", inner)]),
        "windows-git": trees.tree(repo, [(trees.FILE, "git~1", text)]),
        "repeats": trees.repeating_tree(repo, levels=3),
    }
    for name, tree_id in made.items():
        repo.set(f"refs/tags/v-{name}", trees.commit_tree(repo, name, tree_id))
    module_forge.run("add", repo)
    with module_forge.serve() as server:
        server.names = list(made)
        yield server


@pytest.mark.parametrize(("name", "cause"), REFUSED.items())
def test_refusals(odd_server, name, cause):
    for url in (f"/up/-/archive/{name}.zip", f"/up/archive/v-{name}.tar.gz"):
        assert cause in odd_server.page(url, 422).text
    api = odd_server.fetch(f"/api/v4/projects/up/repository/archive.tar?sha={name}", 422)
    assert "cannot be archived" in api.json()["message"]


def test_other_odd_trees_are_archived_as_git_has_them(odd_server):
    for name in set(odd_server.names) - REFUSED.keys():
        for ref in (name, f"v-{name}"):
            for suffix in SUFFIXES:
                assert files_of(odd_server.fetch(f"/up/-/archive/{ref}.{suffix}").content)


def test_the_limit_on_size_is_a_setting(forge, builds):
    with forge.serve(FORGE_ARCHIVE_MAX_SIZE="900kB") as server:
        assert "more than 900,000 bytes" in server.fetch("/up/archive/v1.zip", 422).text
