"""Small parents of submodules, and what a data folder knows of them."""

from forge.config.settings import Settings
from forge.db.submodules import queries as submodules
from forge.store.folder import open_store
from tests.support.repos import SUBMODULE
from tests.support.whole import gitmodules


def point(repo, links, branch="main", **options):
    """A commit with these submodules. `links` gives an address and a commit for each path."""
    files = {path: (SUBMODULE, commit) for path, (_, commit) in links.items()}
    files[".gitmodules"] = gitmodules({path: url for path, (url, _) in links.items()})
    return repo.commit(branch, files, **options)


def loose_commit(repo):
    """A child of main that is on no branch."""
    commit = repo.commit("loose")
    repo.delete("refs/heads/loose")
    return commit


def reasons(forge, name):
    return {gap["path"]: gap["reason"] for gap in forge.mirrors()[name]["submodule_gaps"]}


def cures(forge, name):
    return {gap["path"]: gap["cure"] for gap in forge.mirrors()[name]["submodule_gaps"]}


def visitors_gaps(forge, name):
    mirror_id = forge.mirrors()[name]["id"]
    with open_store(Settings(forge.data, forge.database_url)) as store, store.db.reading() as rows:
        return submodules.gaps(rows, mirror_id)


def expire_kept_tips(forge, name):
    forge.sql("UPDATE kept_tips SET kept_at = 0")
    forge.run("sync", name, FORGE_KEEP_TIPS="1d")
