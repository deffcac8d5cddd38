"""Commits and their changes, as the JSON that GitHub gives for them."""

from forge.git.diffs import FileDiff
from forge.markup.hunks import hunks_as_text
from forge.records.refs import FullCommit
from forge.web.api.values import Json, json_text
from forge.web.github_api import fields
from forge.web.github_api.fields import Urls
from forge.web.repository import Reader

_STATUSES = {"A": "added", "D": "removed", "M": "modified", "R": "renamed", "T": "changed"}


def git_commit(urls: Urls, reader: Reader, full: FullCommit) -> Json:
    """The commit object, as `git/commits/SHA` gives it."""
    return _names(urls, full, "git/commits") | _content(urls, reader, full)


def commit(urls: Urls, reader: Reader, full: FullCommit) -> Json:
    commit_id = full.summary.id
    inner = {"url": urls.api(f"git/commits/{commit_id}"), "comment_count": 0}
    return {
        **_names(urls, full, "commits"),
        "commit": inner | _content(urls, reader, full),
        "comments_url": urls.api(f"commits/{commit_id}/comments"),
        "author": None,  # these two are accounts, which a mirror does not have
        "committer": None,
    }


def _names(urls: Urls, full: FullCommit, route: str) -> Json:
    def addresses(commit_id: str) -> Json:
        return {
            "sha": commit_id,
            "url": urls.api(f"{route}/{commit_id}"),
            "html_url": urls.page(f"commit/{commit_id}"),
        }

    return {
        **addresses(full.summary.id),
        "node_id": urls.node_id("Commit", full.summary.id),
        "parents": [addresses(parent) for parent in full.parents],
    }


def _content(urls: Urls, reader: Reader, full: FullCommit) -> Json:
    tree_id = reader.repository.tree_of(full.summary.id)
    return {
        "author": fields.person(full.author),
        "committer": fields.person(full.committer),
        "message": full.message.rstrip("\n"),
        "tree": {"sha": tree_id, "url": urls.api(f"git/trees/{tree_id}")},
        "verification": fields.UNVERIFIED,
    }


def changed_file(urls: Urls, file: FileDiff, commit_id: str, parent: str | None) -> Json:
    if parent and file.status == "D":  # the links must lead to a commit that has the file
        commit_id = parent
    described: Json = {
        "sha": file.blob_id,
        "filename": json_text(file.new_path),
        "status": _STATUSES[file.status],
        "additions": file.added,
        "deletions": file.removed,
        "changes": file.added + file.removed,
        "blob_url": urls.page(f"blob/{commit_id}/{file.new_path}"),
        "raw_url": urls.page(f"raw/{commit_id}/{file.new_path}"),
        "contents_url": urls.api(f"contents/{file.new_path}") + f"?ref={commit_id}",
    }
    if file.status == "R":
        described["previous_filename"] = json_text(file.old_path)
    if patch := hunks_as_text(file.hunks or b""):
        described["patch"] = patch.removesuffix("\n")
    return described
